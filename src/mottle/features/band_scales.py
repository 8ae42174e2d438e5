"""Each band's own black and white, learnt from a set, and the composite in which bands are shown."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mottle._core.arrays import Array, Floats, Range
from mottle.imageops.color import as_bytes, as_floats
from mottle.images.bands import Bands, Color, true_color

_MARGIN = 1 / 8
"""Room at each end for later pictures, as a share of the set's span."""

_SHOWN_SHARES = (0.01, 0.99)
_SAMPLED_PIXELS = 2**14
_OVERLAPPING_CHANNELS = 2
"""So many fluorescence channels of one colour can be bright together before the composite is clipped."""


class BandScale(NamedTuple):
    """How one band is scaled and shown. Levels are in the file's own units."""

    black: float
    white: float
    shown_black: float
    shown_white: float
    color: tuple[float, float, float]
    """What it adds to the composite at `shown_white`."""

    @classmethod
    def of(cls, ends: Range, shown: Range, color: Color, dtype: np.dtype) -> "BandScale":
        """The scale of a band whose values run between some ``ends``, and mostly within ``shown``."""
        low, high = ends
        margin = _MARGIN * (high - low) or max(abs(low) * _MARGIN, 1.0)
        black, white = low - margin if low < 0 else max(low - margin, 0.0), high + margin
        if dtype.kind != "f":
            white = min(white, float(np.iinfo(dtype).max))
        darkest, lightest = max(shown[0], low), min(shown[1], high)
        if lightest - darkest < (white - black) / 255:
            darkest, lightest = black, white
        red, green, blue = map(float, color)
        return cls(black, white, darkest, lightest, (red, green, blue))


def usual_ranges(pixels: Array) -> Floats:
    """Of shape (bands, 2): the levels between which nearly all of each band lies."""
    flat = pixels.reshape(-1, pixels.shape[2])
    ordered = np.sort(flat[:: 1 + len(flat) // _SAMPLED_PIXELS].T, axis=1)
    return np.asarray(
        ordered[:, [round(share * (ordered.shape[1] - 1)) for share in _SHOWN_SHARES]], np.float64
    )


def composite_colors(bands: Bands) -> Floats:
    """Of shape (bands, 3): what each band adds to red, green and blue.

    That is true colour if the names say which bands those are, and else the colours that the file gives. Without
    either, two bands are magenta and green, three are red, green and blue, and more are averaged in thirds, from
    blue to red, as bands are listed by wavelength.
    """
    count = len(bands.names)
    colors = np.array([color or (0, 0, 0) for color in bands.colors], np.float64)
    if np.count_nonzero(colors.any(axis=1)) >= min(count, 3) and len(np.unique(colors, axis=0)) > 1:
        return np.asarray(colors / np.maximum(colors.sum(axis=0) / _OVERLAPPING_CHANNELS, 1))
    colors[:] = 0
    if places := true_color(bands.names):
        colors[places] = np.eye(3)
    elif count <= 3:
        colors[:] = np.eye(3) if count == 3 else [(1, 0, 1), (0, 1, 0)]
    else:
        for channel, third in zip((2, 1, 0), np.array_split(np.arange(count), 3), strict=True):
            colors[third, channel] = 1 / len(third)
    return colors


def scaled_bands(pixels: Array, ranges: Sequence[Range]) -> Floats:
    """New float32 (h, w, bands) pixels, with each band's black at 0 and its white at 1. Nothing is clipped."""
    black, white = np.array(ranges, np.float64).T
    is_modest = max(np.abs(black).max(), np.abs(white).max()) < 1e30 and (white - black).min() > 1e-30
    exact = np.result_type(pixels.dtype, np.float32 if is_modest else np.float64)
    # Whole rows make a long inner loop, which a few bands would not.
    shift, factor = (np.tile(each, pixels.shape[1]).astype(exact) for each in (black, 1 / (white - black)))
    with np.errstate(over="ignore"):
        unit = np.subtract(pixels.reshape(len(pixels), -1), shift, dtype=exact)
        unit *= factor
        return np.asarray(unit, np.float32).reshape(pixels.shape)


def composite(scaled: Array, scales: Sequence[BandScale], ranges: Sequence[Range]) -> Array:
    """uint8 RGB of (h, w, bands) pixels that were scaled by these ``ranges``. No pixel depends on another."""
    used = [index for index, scale in enumerate(scales) if any(scale.color)]
    windows = []
    for index in used:
        (black, white), scale = ranges[index], scales[index]
        own = (black, white) == scale[:2]  # Otherwise the user has said what is black and what white.
        windows.append([(level - black) / (white - black) for level in scale[2:4]] if own else [0, 1])
    shown = scaled_bands(as_floats(scaled[..., used]), [(low, high) for low, high in windows]).clip(0, 1)
    colors = np.array([scales[index].color for index in used], np.float32)
    return as_bytes(np.ascontiguousarray(np.einsum("yxb,bc->yxc", shown, colors, optimize=True).clip(0, 1)))
