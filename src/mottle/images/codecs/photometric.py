"""Brings the many ways of storing pixels to grey or RGB, as a viewer would show them."""

from typing import NamedTuple

import numpy as np

from mottle._core import limits
from mottle._core.arrays import Array, Mask
from mottle.errors import PictureError
from mottle.images.bands import (
    RGB_NAMES,
    BandChoice,
    BandLayout,
    Bands,
    is_plainly_picture,
    select_bands,
    take_bands,
)
from mottle.images.no_data import without_gaps

ORIENTATION_TAG = 274

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_FIRST_THREE = (("1-3",), ("1", "2", "3"))
_BLANK = 31 / 32
"""A picture whose darkest luma is above this share of white counts as blank."""

LOW_ALPHA = 1 / 16
"""Alpha that stays within this share of its range was written for a narrower type, as 255 is in 16 bits."""


class Decoded(NamedTuple):
    """Upright pixels from one format's reader, perhaps still with alpha."""

    pixels: Array
    value_range: tuple[float, float] | None = None
    scale: float = 1.0
    bands: Bands | None = None
    missing: Mask | None = None
    microns_per_pixel: float | None = None


def require_size(width: int, height: int, bands: int = 1) -> None:
    """Refuse a picture by the size in its header, before memory is spent on it."""
    if width < 1 or height < 1:
        raise PictureError(f"it is {width}×{height} and so has no pixels")
    if width * height > limits.PICTURE_PIXELS:
        raise PictureError(
            f"at {width}×{height} it passes the limit of {limits.PICTURE_PIXELS:,} pixels; shrink or tile it"
        )
    if width * height * bands > 4 * limits.PICTURE_PIXELS:
        raise PictureError(
            f"at {width}×{height} in {bands} bands it passes the limit of {4 * limits.PICTURE_PIXELS:,} values; "
            "shrink or tile it"
        )


def from_samples(
    pixels: Array,
    choice: BandChoice,
    value_range: tuple[float, float] | None = None,
    *,
    from_file: bool = False,
) -> Decoded:
    """The chosen bands of a whole picture that names none.

    A file's second or fourth sample is alpha unless it is asked for. An array's fourth is alpha unless it is asked
    for or is plainly a picture, and its second is a band.
    """
    if pixels.ndim not in (2, 3) or not pixels.shape[-1]:
        raise stack_error(pixels.shape)
    samples, bands, missing = np.atleast_3d(pixels), None, None
    count = samples.shape[2]
    if count not in (1, 3) or choice.chosen or choice.names:
        require_size(pixels.shape[1], pixels.shape[0], count)
        if pixels.dtype.kind not in "buif":
            standard_type(pixels)  # Raises.
        layout = BandLayout.of_ordinary(count) if count in (1, 3, 4) or from_file else None
        if count == 4 and not from_file and _is_fourth_band(samples, choice):
            layout = None
        layout = layout or BandLayout.of([None] * count)
        bands = select_bands(layout, choice, lambda: False)
    if bands:
        samples = take_bands(samples, bands.indices)
    if samples.dtype.kind == "f" and samples.size:
        samples, missing = without_gaps(samples)
    if bands and not bands.plain:
        return Decoded(standard_type(samples), None, 1.0, bands, missing)
    return Decoded(to_gray_or_rgb(samples, value_range, whole=True), value_range, 1.0, bands, missing)


def _is_fourth_band(samples: Array, choice: BandChoice) -> bool:
    if choice.total:
        return choice.total == 4 and not set(choice.names) & set(RGB_NAMES)
    by_color = any(item.casefold() in RGB_NAMES for item in choice.chosen) or choice.chosen in _FIRST_THREE
    return not (choice.plain or by_color) and is_plainly_picture(samples[..., 3])


def to_gray_or_rgb(
    pixels: Array, value_range: tuple[float, float] | None = None, *, whole: bool = False
) -> Array:
    """Grey or RGB pixels of a standard type, with any alpha removed by `composited`.

    >>> to_gray_or_rgb(np.array([[[0, 0, 0, 0], [10, 20, 30, 255]]], np.uint8)).tolist()
    [[[255, 255, 255], [10, 20, 30]]]
    """
    if pixels.ndim != 2 and (pixels.ndim != 3 or not 1 <= pixels.shape[2] <= 4):
        raise stack_error(pixels.shape)
    require_size(pixels.shape[1], pixels.shape[0])
    if pixels.dtype != np.uint8:
        pixels = standard_type(pixels)
    if pixels.ndim == 3 and pixels.shape[2] != 3:
        if pixels.shape[2] != 1:
            pixels = composited(pixels[..., :-1], pixels[..., -1:], value_range, whole=whole)
        if pixels.shape[2] == 1:
            pixels = pixels[..., 0]
    return pixels


def stack_error(shape: tuple[int, ...]) -> PictureError:
    """The error for a volume, or anything else that is not one picture."""
    return PictureError(
        f"its shape {shape} is not that of one picture; give each slice or time point of a stack as a picture of "
        "its own, or if they are bands, save them as channels"
    )


def standard_type(pixels: Array) -> Array:
    """uint8 for 8 bits or fewer, float32 for floats, and other integers in native byte order."""
    kind = pixels.dtype.kind
    if kind == "b":
        return np.where(pixels, np.uint8(255), np.uint8(0))
    if pixels.dtype.itemsize == 2 and kind == "f":
        # Half floats miss the 8-bit levels by so much that they would not be known as such later.
        levels = np.rint(np.clip(pixels.astype(np.float32), 0, 1) * 255) / np.float32(255)
        pixels = np.where(levels.astype(np.float16) == pixels, levels, pixels)
    if kind == "f":
        with np.errstate(over="ignore"):
            single = pixels.astype(np.float32, copy=False)
        if (finite := np.isfinite(single)).all():
            return single
        if not finite.any():
            raise PictureError("it holds only NaN, infinite or huge values; give a picture that has data")
        return np.nan_to_num(single)  # Fill values such as -1.8e308 become the ends of float32.
    if kind not in "iu":
        raise PictureError(f"its values are of type {pixels.dtype}; convert them to integers or floats")
    if pixels.dtype == np.int8:
        return pixels.view(np.uint8) ^ np.uint8(128)
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)


def full_scale(pixels: Array, value_range: tuple[float, float] | None = None) -> float:
    """The value that stands for white, for full ink, or for opaque."""
    if value_range:
        return value_range[1]
    if pixels.dtype.kind == "f":
        return 1.0
    return float(np.iinfo(pixels.dtype).max)


def composited(
    color: Array,
    alpha: Array,
    value_range: tuple[float, float] | None = None,
    *,
    premultiplied: bool = False,
    whole: bool = False,
) -> Array:
    """Lay (h, w, channels) colour with (h, w, 1) alpha over white.

    In a ``whole`` picture, alpha that is low throughout is stretched to opaque, and a drawing that would be blank
    is laid over black. Tiles get neither, since those of one picture must agree.

    >>> letter = np.full((1, 3, 1), 255, np.uint8), np.array([[[0], [255], [0]]], np.uint8)
    >>> composited(*letter).ravel().tolist(), composited(*letter, whole=True).ravel().tolist()
    ([255, 255, 255], [0, 255, 0])
    """
    white = full_scale(alpha, value_range)
    if alpha.dtype.itemsize > 2 and value_range is None:
        # Wide types mostly hold narrow pictures, as after ``astype(float)``.
        highest = max(alpha.max(), color.max())
        white = next((top for top in (1.0, 255.0, 65535.0) if highest <= top), max(white, float(highest)))
    if alpha.min() >= white:
        return color

    def over(ground: float, opaque: float) -> Array:
        opacity = np.clip(_as_float(alpha) / opaque, 0, 1)
        ink = color * (white / opaque) if premultiplied else color * opacity
        return _as_type(np.minimum(ink + ground * (1 - opacity), white), color)

    if not whole:
        return over(white, white)
    if (top := float(alpha.max())) <= 0:  # Nothing was drawn, or alpha was never filled in.
        return over(white, white) if (color == color[0, 0]).all() else color
    opaque = top if top <= LOW_ALPHA * white else white
    if not is_lighter(shown := over(white, opaque), _BLANK * white):
        return shown
    is_drawing = alpha.min() <= 0 or (color == color[0, 0]).all() or shown.min() == white
    return over(0.0, opaque) if is_drawing and alpha.min() < (1 - LOW_ALPHA) * top else over(white, white)


def is_lighter(pixels: Array, level: float) -> bool:
    """Whether the BT.601 luma of a grey or RGB picture is nowhere below a level."""
    parts = (pixels[::8, ::8], pixels)  # A sample settles most pictures.
    return all((part @ _LUMA if part.shape[2:] == (3,) else part).min() >= level for part in parts)


def from_ycbcr(samples: Array) -> Array:
    """RGB from full-range YCbCr of 8 or 16 bits, as in JPEG.

    >>> from_ycbcr(np.array([[[90, 128, 128], [76, 85, 255]]], np.uint8)).tolist()
    [[[90, 90, 90], [254, 0, 0]]]
    """
    if samples.dtype == np.uint8:
        from PIL import Image

        size = (samples.shape[1], samples.shape[0])
        return np.asarray(Image.frombytes("YCbCr", size, samples.tobytes()).convert("RGB"))
    if samples.dtype != np.uint16:
        raise PictureError(f"YCbCr of type {samples.dtype} is not supported; save it as RGB")
    import cv2

    return cv2.cvtColor(samples[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)


def from_cmyk(inks: Array, value_range: tuple[float, float] | None = None) -> Array:
    """RGB from four inks, with no colour profile.

    >>> from_cmyk(np.array([[[255, 0, 0, 0], [0, 0, 0, 55]]], np.uint8)).tolist()
    [[[0, 255, 255], [200, 200, 200]]]
    """
    white = full_scale(inks, value_range)
    light = white - _as_float(inks)
    return _as_type(light[..., :3] * light[..., 3:] / white, inks)


def to_eight_bits(pixels: Array, highest: int) -> Array:
    """Stretch ``0..highest`` over ``0..255``.

    >>> to_eight_bits(np.array([0, 1, 3]), 3).tolist()
    [0, 85, 255]
    """
    levels = np.rint(np.arange(highest + 1) * 255 / highest).astype(np.uint8)
    return levels[pixels]


def upright(pixels: Array, orientation: object) -> Array:
    """Undo an EXIF orientation. Values other than 2 to 8 change nothing.

    >>> upright(np.array([[1, 2]]), 6).tolist()
    [[1], [2]]
    """
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels


def _as_float(values: Array) -> Array:
    return values.astype(np.float32 if values.dtype.itemsize == 1 else np.float64)


def _as_type(values: Array, like: Array) -> Array:
    return (values if like.dtype.kind == "f" else np.rint(values)).astype(like.dtype)
