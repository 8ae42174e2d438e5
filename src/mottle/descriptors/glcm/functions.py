"""GLCM as plain functions of a user's image."""

import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arguments import checked_switch, require_whole
from mottle._core.arrays import Floats, Integers, Range
from mottle.descriptors.cells import grid_cells
from mottle.descriptors.glcm.pairs import (
    DIRECTIONS,
    MOST_LEVELS,
    Offset,
    checked_offsets,
    quantised,
    require_room,
)
from mottle.descriptors.glcm.statistics import Properties, property_names, statistics
from mottle.errors import PictureError
from mottle.imageops.checks import checked_mask, unit_stack


def glcm(
    image: ArrayLike,
    offsets: ArrayLike = DIRECTIONS,
    levels: int = MOST_LEVELS,
    *,
    properties: Properties = "haralick",
    average: bool = False,
    mask: ArrayLike | None = None,
    value_range: Range | None = None,
) -> Floats:
    """Statistics of the symmetric co-occurrence matrix at each offset (Haralick and others, 1973).

    Args:
        image: (height, width), or RGB or RGBA with channels last, which is made grey.
        offsets: (rows down, columns right) from a pixel to its partner: one pair, or a sequence of them.
        levels: Equal steps from black to white, 2 to 256.
        properties: "haralick" for his 13 features, "skimage" for scikit-image's 10, or "all".
            ``GLCM(properties=..., average=True).names()`` lists them.
        average: Give the mean over the offsets.
        mask: (height, width). A pair counts only if the mask is true at both its pixels.
        value_range: Black and white, if not those of the image's type.

    Returns:
        float64 of shape (offsets, properties), or (properties,) with ``average``.

    >>> asm, contrast, correlation = glcm([[0, 3, 0]], (0, 1))[0, :3]
    >>> print(asm, contrast, correlation)
    0.5 9.0 -1.0
    """
    steps, levels = checked_offsets(offsets), require_whole("levels", levels, 2, MOST_LEVELS)
    property_names(properties)
    stack = unit_stack(image, colour=False, value_range=value_range)
    shape = stack.shape[1:]
    values = statistics(stack, grid_cells(shape), checked_mask(mask, shape), steps, levels, properties)[
        :, 0, 0, 0
    ]
    if mask is not None:
        _require_pairs(steps, values)
    return np.asarray(values.mean(axis=0) if checked_switch("average", average) else values)


def cooccurrence(
    image: ArrayLike,
    offsets: ArrayLike = DIRECTIONS,
    levels: int = MOST_LEVELS,
    *,
    symmetric: bool = False,
    mask: ArrayLike | None = None,
    value_range: Range | None = None,
) -> Integers:
    """int64 counts of shape (offsets, levels, levels): how often level i has level j at the offset from it.

    ``symmetric`` counts each pair both ways, as `glcm` does. The other arguments are those of `glcm`.

    >>> cooccurrence([[0, 0, 255]], (0, 1), levels=2).tolist()
    [[[1, 1], [0, 0]]]
    """
    steps, levels = checked_offsets(offsets), require_whole("levels", levels, 2, MOST_LEVELS)
    pixels = quantised(unit_stack(image, colour=False, value_range=value_range), levels)[0]
    region = checked_mask(mask, pixels.shape)
    counts = np.empty((len(steps), levels, levels), np.int64)
    for matrix, (down, right) in zip(counts, steps, strict=True):
        require_room(pixels.shape, (down, right))
        here, there = _overlap(down, right), _overlap(-down, -right)
        codes = pixels[here] * np.uint16(levels) + pixels[there]
        if region is not None:
            codes = codes[region[here] & region[there]]
        matrix[:] = np.bincount(codes.ravel(), minlength=levels**2).reshape(levels, levels)
    _require_pairs(steps, counts)
    return counts + counts.swapaxes(1, 2) if checked_switch("symmetric", symmetric) else counts


def _overlap(down: int, right: int) -> tuple[slice, ...]:
    """The pixels whose partner at an offset is inside the picture."""
    return tuple(slice(None, -step) if step > 0 else slice(-step, None) for step in (down, right))


def _require_pairs(offsets: list[Offset], results: Floats | Integers) -> None:
    for offset, result in zip(offsets, results, strict=True):
        if not result.any():
            raise PictureError(
                f"nothing to count: no pair at the offset {offset} lies wholly inside the mask; "
                "use a shorter offset or a larger region"
            )
