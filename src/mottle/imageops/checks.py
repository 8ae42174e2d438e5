"""Checks a user's array and brings it to the forms that kernels take.

The channel rule: a picture is (height, width), or (height, width, channels) with 1 (grey), 3 (RGB) or
4 (RGBA) channels last. Alpha is ignored, unless the colour is uniform: then alpha is the picture. Where one
channel is needed, RGB becomes grey by BT.601: 0.299 R + 0.587 G + 0.114 B, rounded for integers. Any other
shape is refused.
"""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arguments import checked_range
from mottle._core.arrays import Array, Mask, Range
from mottle.errors import DataError, PictureError

_NO_MASK = np.empty((0, 0), np.bool_)
"""Stands for None in a kernel."""

_OPENCV_TYPES = (np.dtype(np.uint8), np.dtype(np.uint16), np.dtype(np.float32))


def kernel_ready(array: Array) -> Array:
    """The array itself, or a copy if its layout would make Numba compile a kernel anew or refuse it."""
    if array.flags.carray and array.dtype.isnative:
        return array
    return np.array(array, dtype=array.dtype.newbyteorder("="), order="C")


def checked_image(image: ArrayLike) -> Array:
    """A user's picture as a contiguous (height, width) or (height, width, 3) array of finite numbers.

    Values and their type are kept, except that bool becomes uint8 0 and 255.

    >>> checked_image(np.ones((2, 5, 4), bool))[0, 0].tolist()
    [255, 255, 255]
    """
    pixels = image if type(image) is np.ndarray else as_array(image, "image")
    kind = pixels.dtype.kind
    if kind not in "buif":
        raise PictureError(
            f"the image is a {type(image).__name__} of {pixels.dtype}: "
            "pass its pixels as an array of integers, floats or bools"
        )
    if pixels.ndim != 2:
        if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4):
            raise PictureError(
                f"the image has shape {pixels.shape}, but a picture is (height, width) or has 1, 3 (RGB) or "
                "4 (RGBA) channels last: pass the slices of a volume or stack one at a time"
            )
        if pixels.shape[2] != 3:
            pixels = pixels[..., 0] if pixels.shape[2] == 1 else _without_alpha(pixels)
    if pixels.size == 0:
        raise PictureError(f"the image is empty, with shape {pixels.shape}: check how it was read or cropped")
    if not pixels.flags.carray or not pixels.dtype.isnative:
        pixels = _rearranged(pixels)
    if kind == "f" and not np.isfinite(pixels).all():
        raise PictureError("the image holds NaN or infinity: replace those values, as np.nan_to_num does")
    return pixels * np.uint8(255) if kind == "b" else pixels


def _rearranged(pixels: Array) -> Array:
    """`kernel_ready`, with quicker ways for the views that NumPy would copy a value or a pixel at a time."""
    if pixels.dtype in _OPENCV_TYPES and pixels.flags.aligned:
        if pixels.ndim == 2 and pixels.flags.f_contiguous:
            return cv2.transpose(pixels.T)
        if pixels.ndim == 3 and pixels[..., ::-1].flags.c_contiguous:
            return cv2.cvtColor(pixels[..., ::-1], cv2.COLOR_BGR2RGB)
    if pixels.ndim == 2 or pixels[0].flags.c_contiguous:
        return kernel_ready(pixels)
    copy = np.empty(pixels.shape, pixels.dtype.newbyteorder("="))
    for channel in range(3):
        copy[..., channel] = pixels[..., channel]
    return copy


def _without_alpha(pixels: Array) -> Array:
    color, alpha = pixels[..., :3], pixels[..., 3:]
    # A sample of the pixels shows most pictures to have several colours.
    is_uniform = all((part == color[:1, :1]).all() for part in (color[::16, ::16], color))
    if is_uniform and (alpha != alpha[:1, :1]).any():
        return alpha.repeat(3, axis=2)
    if pixels.size and pixels.dtype in _OPENCV_TYPES and pixels.flags.carray:
        return cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB)
    return color


def to_gray(stack: Array) -> Array:
    """BT.601 grey of one RGB picture or a stack of them: (..., 3) becomes (...), in the same type.

    >>> to_gray(np.array([[[255, 0, 0], [9, 9, 9]]], np.uint8)).tolist()
    [[76, 9]]
    """
    if stack.dtype in (np.uint8, np.uint16):
        rows = stack.reshape(-1, *stack.shape[-2:])
        return cv2.cvtColor(rows, cv2.COLOR_RGB2GRAY).reshape(stack.shape[:-1])
    from mottle.imageops.gray import weighted_gray  # Reading files needs no Numba otherwise.

    return weighted_gray(stack)


def with_color(stack: Array, color: bool) -> Array:
    """A stack in RGB if `color`, and otherwise in grey."""
    if color == (stack.ndim == 4):
        return stack
    if not color:
        return to_gray(stack)
    if stack.size and stack.dtype in (np.uint8, np.float32):  # OpenCV is several times faster.
        return cv2.cvtColor(stack.reshape(-1, stack.shape[2]), cv2.COLOR_GRAY2RGB).reshape(*stack.shape, 3)
    return np.repeat(stack[..., None], 3, axis=3)


def gray_image(image: ArrayLike) -> Array:
    """A user's picture, checked, as one channel of its own type."""
    pixels = checked_image(image)
    return pixels if pixels.ndim == 2 else to_gray(pixels)


def kernel_mask(mask: Mask | None, shape: tuple[int, ...]) -> Mask:
    """A mask as kernels take it. They trust its shape."""
    if mask is None:
        return _NO_MASK
    _require_shape(mask, shape)
    return kernel_ready(mask)


def _require_shape(mask: Array, shape: tuple[int, ...]) -> None:
    if mask.shape != shape:
        raise DataError(f"the mask has shape {mask.shape}: give it the image's height and width, {shape}")


def checked_mask(mask: ArrayLike | None, shape: tuple[int, ...]) -> Mask | None:
    """A user's mask for a picture of (height, width) `shape`, as bools: true where it is not zero."""
    if mask is None:
        return None
    values = as_array(mask, "mask")
    _require_shape(values, shape)
    if values.dtype.kind not in "buif" or not np.isfinite(values).all():
        raise DataError(f"the mask holds NaN, infinity or non-numbers ({values.dtype}): pass bools")
    if not values.any():
        raise DataError("the mask is empty: make it true where pixels should count")
    return kernel_ready(values != 0)


def unit_stack(image: ArrayLike, *, color: bool | None, value_range: Range | None = None) -> Array:
    """A user's picture as the stack of one that a `Descriptor` takes: RGB or grey by `color`; as it is if None.

    `value_range` gives black and white, and values beyond them are clipped. Without it the type decides,
    never the picture's content: uint8 stays as it is, uint16 spans 0..65535, floats span 0..1 and other
    integers 0..255. A picture that plainly leaves that span is refused.

    >>> unit_stack(np.array([[0, 1000, 4000]], np.uint16), color=False, value_range=(0, 4000)).tolist()
    [[[0.0, 0.25, 1.0]]]
    """
    pixels = checked_image(image)
    if value_range is not None:
        pixels = _clipped_to_unit(pixels, *checked_range(value_range))
    elif (char := pixels.dtype.char) == "H":
        pixels = _clipped_to_unit(pixels, 0, 65535)
    elif char in "efdg":
        # Resampling and sharpening overshoot a little, which is no sign of another scale.
        _require_within(pixels, 0, 1, overshoot=0.25)
        pixels = _clipped_to_unit(pixels, 0, 1)
    elif char != "B":
        _require_within(pixels, 0, 255, overshoot=0)
        pixels = pixels.astype(np.uint8)
    return pixels[None] if color is None else with_color(pixels[None], color)


def as_array(values: ArrayLike, what: str) -> Array:
    """A user's image or mask as an array of any shape and type."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise PictureError(f"the {what} is a masked array: pass its .filled() values, and any mask apart")
    try:
        return np.asarray(values)
    except ValueError as error:
        raise PictureError(f"the {what} is not rectangular: give each row the same length") from error


def _require_within(pixels: Array, black: float, white: float, overshoot: float) -> None:
    low, high = float(pixels.min()), float(pixels.max())
    if low < black - overshoot or high > white + overshoot:
        raise PictureError(
            f"the image's {pixels.dtype} values run from {low:g} to {high:g}, outside {black}..{white}: "
            "give the range from black to white, or convert the image to uint8"
        )


def rescaled(pixels: Array, black: float, white: float) -> Array:
    """A new float32 array with `black` at 0 and `white` at 1. Values beyond them are not clipped."""
    fits_float32 = 1e-30 < white - black < 1e30 and abs(black) < 1e30
    dtype = np.result_type(pixels.dtype, np.float32 if fits_float32 else np.float64)
    with np.errstate(over="ignore"):  # Callers clip what overflows.
        unit: Array = np.subtract(pixels, black, dtype=dtype)
        unit /= white - black
        return unit.astype(np.float32, copy=False)


def _clipped_to_unit(pixels: Array, black: float, white: float) -> Array:
    if pixels.dtype == np.uint8 and (black, white) == (0, 255):
        return pixels
    unit = rescaled(pixels, black, white)
    return np.clip(unit, 0, 1, out=unit)
