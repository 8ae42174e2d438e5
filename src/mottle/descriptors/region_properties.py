"""The plain functions as `extra_properties` of scikit-image's `regionprops`."""

from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any, cast

import numpy as np

from mottle._core.arguments import require_choice
from mottle._core.arrays import Array, Floats, Mask
from mottle.errors import DataError, OptionError, PictureError
from mottle.imageops.checks import checked_image, unit_stack

_PROBE_SIDES = (32, 128, 512, 2560)
"""Blank pictures on which a function is tried, until one is large enough. The last holds the largest ring."""


def region_property(
    function: Callable[..., Any], *, name: str | None = None, **options: Any
) -> Callable[[Mask, Array], Floats]:
    """Wrap a plain function for the `extra_properties` of `regionprops` and `regionprops_table`.

    An object's values are `function(crop, mask=mask, **options)`, flattened. For `sift` and `surf` they are
    the mean of the descriptors at the points inside the object. An object that is too small or too thin for
    any pixel to count gets NaN throughout.

    scikit-image passes a colour image one channel at a time, so each is described as a grey picture. For
    joint colour, call the result yourself with a region's `image` and `image_intensity`.

    Args:
        function: Any plain function that takes a `mask`, such as `lbp_histogram` or `glcm`.
        name: The property's name, which its columns start with; by default the function's.
        **options: The function's options. Sliding cells are refused, since their number would vary.

    Returns:
        A function of an object's mask and its crop of the image, which gives a vector of one length for every
        object: float32 if `function` gives that, and otherwise float64.

    Raises:
        OptionError: If the function takes no mask, or the options do not suit it.

    Examples:
        >>> import mottle
        >>> from skimage.measure import regionprops
        >>> labels = np.array([[1, 1, 1, 2]] * 3)
        >>> texture = region_property(mottle.lbp_histogram, name="lbp", points=4, mapping="riu2")
        >>> for region in regionprops(labels, np.ones((3, 4)), extra_properties=[texture]):
        ...     print(region.lbp.tolist())
        [0.0, 0.0, 0.0, 0.0, 1.0, 0.0]
        [nan, nan, nan, nan, nan, nan]
    """
    if not callable(function) or "mask" not in signature(function).parameters:
        raise OptionError(
            f"{getattr(function, '__name__', repr(function))} takes no mask, so it cannot describe an object: "
            "pass a function such as mottle.lbp_histogram or mottle.glcm"
        )
    known = [option for option in list(signature(function).parameters)[1:] if option != "mask"]
    for option in options:
        require_choice("option", option, known)
    # scikit-image counts the required arguments, and reads `__name__`. Unlike a closure, this also pickles.
    measure: Any = partial(_measure, function, options, _missing_values(function, options))
    measure.__name__ = name or getattr(function, "__name__", "features")
    return cast(Callable[[Mask, Array], Floats], measure)


def _missing_values(function: Callable[..., Any], options: dict[str, Any]) -> Floats:
    """NaN in the length and type that the function gives. Finding those also checks the options."""

    def probe(side: int) -> Array:
        blank = np.zeros((side, side), np.uint8)
        return _vector(function(blank, mask=blank == 0, **options))

    for side in _PROBE_SIDES:
        try:
            values = probe(side)
            break
        except PictureError:
            if side == _PROBE_SIDES[-1]:
                raise
    if options.get("stride") is not None or len(probe(2 * side)) != len(values):
        raise OptionError("the number of sliding cells would vary from object to object: use grid instead")
    return np.full(len(values), np.nan, np.result_type(values, np.float32))


def _measure(
    function: Callable[..., Any], options: dict[str, Any], missing: Floats, mask: Mask, crop: Array
) -> Floats:
    if mask.ndim != 2:
        raise DataError(f"the label image has {mask.ndim} dimensions: pass its slices one at a time")
    # scikit-image blanks the background by multiplying, which leaves NaN as it is.
    if crop.dtype.kind == "f":
        crop = np.where(mask if crop.ndim == 2 else mask[..., None], crop, 0)
    try:
        return _vector(function(crop, mask=mask, **options)).astype(missing.dtype, copy=False)
    except PictureError:
        # Only a lack of pixels may become NaN. If their values are at fault, these checks raise again.
        if "value_range" in signature(function).parameters:
            unit_stack(crop, color=None, value_range=options.get("value_range"))
        else:
            checked_image(crop)
        return missing.copy()


def _vector(result: Array | tuple[Array, Array]) -> Array:
    """A function's result as one row. Local descriptors come with their points, and are averaged."""
    return np.ravel(result[1].mean(axis=0) if isinstance(result, tuple) else result)
