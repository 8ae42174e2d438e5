"""Bit depth: choosing black and white for pictures of more than 8 bits, and scaling them to 0..1.

`Depth` scales one picture. Where no range is stated, `robust_range` surveys each picture of a set and `learn_ranges`
chooses one range for them all, so that differences in brightness between pictures survive.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from mottle._core.arrays import Array, Range
from mottle._core.tags import stored
from mottle.errors import OptionError, PictureError
from mottle.imageops.checks import rescaled
from mottle.images.decode import Picture

_STANDARD_WHITES = (2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
_FLOAT_SLACK = 0.25
"""How far, as a share of the range, resampling may overshoot black or white."""

_MOST_CLIPPED = 0.25
"""The share of a picture that may lie farther out before its range is taken to be wrong."""

_BAND_VALUES = 2**15
_SAMPLE_VALUES = 2**12
_LEAST_FILLED = 1 / 16
"""A set that fills less of its standard range gets a range of its own."""

# The gaps that set outliers apart, in spans of the other values.
_PIXEL_GAP, _OUTLIER_GAP, _EXTREME_GAP = 2, 4, 1000
_OUTLIER_ONE_IN, _LEAST_SET = 20, 8
"""One picture in so many may be an outlier, or a single one in a set of at least this size."""

RobustRange = tuple[str, float, float]
"""The name of a pixel type, and a picture's lowest and highest values."""


class RangeNeededError(Exception):
    """A deep picture states no range, and the set it belongs to has not been surveyed yet."""


@stored("depth")
@dataclass(frozen=True)
class Depth:
    """Which values are black and white in pictures deeper than 8 bits.

    The user's range comes first, then the file's own, then the one learnt from a set, then the type's.
    An 8-bit picture that was only widened shows the type's range by its values, and needs no set.
    """

    given: Range | None = None
    learnt: dict[str, Range] | None = field(default=None, hash=False)
    """By the name of the pixel type. None until a set has been surveyed."""

    def __post_init__(self) -> None:
        for low, high in filter(None, [self.given, *(self.learnt or {}).values()]):
            if not -np.inf < low < high < np.inf:
                raise OptionError(f"the range {low} to {high} is empty: give black, then white, as in 0 4095")

    @classmethod
    def of_picture(cls, picture: Picture) -> "Depth":
        """A range learnt from one picture alone."""
        return cls(learnt=learn_ranges([robust_range(picture.pixels)], slides=True))

    def with_default_range(self) -> "Depth":
        """A copy that falls back on the type's range, where this one would raise `RangeNeededError`."""
        return Depth(self.given, self.learnt or {})

    def scaled(self, picture: Picture) -> Array:
        """The pixels as uint8, or as float32 from 0 to 1 if 8 bits cannot hold them."""
        pixels = picture.pixels
        if pixels.dtype == np.uint8 and picture.value_range is None:
            return pixels
        if not (self.given or picture.value_range):
            levels = original_uint8(pixels)
            # One or two values may lie on the 8-bit steps by chance.
            if levels is not None and ((levels > levels.min()) & (levels < levels.max())).any():
                return levels
        unit = self._to_unit(pixels, picture.value_range, lenient=self.given is not None)
        ends = self._range(pixels.dtype, picture.value_range)
        if self._would_be_flat(picture, ends):
            raise _range_error(pixels, "would all be one shade in", ends)
        levels = _exact_uint8(unit, pixels.dtype, ends)
        return unit if levels is None else levels

    def underfills_range(self, picture: Picture, scaled: Array) -> bool:
        """Whether a picture fills little of a range that only its type gave, as 12 bits in 16 do."""
        if scaled.dtype == np.uint8 or not self._uses_dtype_range(picture):
            return False
        _, low, high = robust_range(picture.pixels)
        return max(-low, high) < _dtype_range(picture.pixels.dtype)[1] / 8

    def _uses_dtype_range(self, picture: Picture) -> bool:
        """Whether nothing but its type gives a picture's range."""
        return not (self.given or picture.value_range or picture.pixels.dtype.name in (self.learnt or {}))

    def _would_be_flat(self, picture: Picture, ends: Range) -> bool:
        """Whether a picture of 32 bits or more would be flat in its type's range even at 16 bits."""
        if picture.pixels.dtype.itemsize < 4 or not self._uses_dtype_range(picture):
            return False
        _, low, high = robust_range(picture.pixels)
        # Floats that are nearly equal, but not tiny, are a flat picture with errors of rounding.
        size = max(-low, high) if picture.pixels.dtype.kind == "f" else high - low
        return low < high and size < (ends[1] - ends[0]) / 2**16

    def scaled_tile(self, pixels: Array, stated: Range | None) -> Array:
        """Like `scaled`, but a pixel's value never depends on the others, so that all tiles of a slide agree."""
        if pixels.dtype == np.uint8 and stated is None:
            return pixels
        return self._to_unit(
            pixels, stated, lenient=self.given is not None or pixels.dtype.name in (self.learnt or {})
        )

    def _to_unit(self, pixels: Array, stated: Range | None, *, lenient: bool) -> Array:
        ends = self._range(pixels.dtype, stated)
        unit = rescaled(pixels, *ends)
        if unit.min() < 0 or unit.max() > 1:
            if not lenient and np.mean(np.abs(unit - 0.5) > 0.5 + _FLOAT_SLACK) > _MOST_CLIPPED:
                raise _range_error(pixels, "lie far outside", ends)
            np.clip(unit, 0, 1, out=unit)
        return unit

    def _range(self, dtype: np.dtype, stated: Range | None) -> Range:
        stated = stated if dtype == np.uint8 else self.given or stated
        if stated:
            return stated
        if self.learnt is None:
            raise RangeNeededError
        return self.learnt.get(dtype.name) or _dtype_range(dtype)


def _dtype_range(dtype: np.dtype) -> Range:
    if dtype.kind == "f":
        return 0.0, 1.0
    if dtype == np.int64:  # What NumPy makes of a list of ordinary grey levels.
        return 0.0, 255.0
    return float(np.iinfo(dtype).min), float(np.iinfo(dtype).max)


def _range_error(pixels: Array, fault: str, ends: Range) -> PictureError:
    return PictureError(
        f"its values, {pixels.min():g} to {pixels.max():g}, {fault} the range {ends[0]:.10g} to "
        f"{ends[1]:.10g}: state black and white with --range (value_range in Python)"
    )


def _exact_uint8(unit: Array, stored: np.dtype, ends: Range) -> Array | None:
    """An 8-bit picture stored in a deeper form becomes that 8-bit picture again, and so gets its features."""
    rounding = 0.0 if stored.kind == "f" else min(0.5 * 255 / (ends[1] - ends[0]), 0.13)
    for part in (unit[len(unit) // 2], unit):  # One row is enough to rule out most truly deep pictures.
        levels = np.rint(part * 255)
        if np.abs(part * 255 - levels).max() > rounding + 1e-4:
            return None
    return np.asarray(levels, np.uint8)


def original_uint8(pixels: Array) -> Array | None:
    """The 8-bit picture that gives exactly these values when spread over their type's range, if there is one.

    >>> original_uint8(np.array([[0, 257, 2570]], np.uint16)).tolist(), original_uint8(np.array([[0, 256]], np.uint16))
    ([[0, 1, 10]], None)
    """
    low, high = ends = _dtype_range(pixels.dtype)
    if pixels.dtype == np.int64:  # Any dark picture would pass.
        return None
    levels = np.empty(pixels.shape, np.uint8)
    step = max(1, _BAND_VALUES // pixels[0].size)
    for top in range(0, len(pixels), step):
        band = pixels[top : top + step]
        if not low <= band.min() <= band.max() <= high:
            return None
        if (narrow := _exact_uint8(rescaled(band, *ends), pixels.dtype, ends)) is None:
            return None
        levels[top : top + step] = narrow
    # 32 bits are finer than float32, in which small values would all pass for one level.
    return None if levels.min() == levels.max() and pixels.min() != pixels.max() else levels


def robust_range(pixels: Array) -> RobustRange:
    """A picture's type, and its lowest and highest values other than outliers.

    An outlier lies beyond a gap in the values, and the gap is extreme, or what lies beyond it is a fill value or
    hot or dead pixels. Rarity alone would not do, since a few bright spots may be all the signal there is.

    >>> robust_range(np.array([[-9999, 290, 293, 295, 298, 300, 1e30]], np.float32))
    ('float32', 290.0, 300.0)
    >>> robust_range(np.array([[0, 3, 1, 3000, 2, 0]], np.uint16))
    ('uint16', 0.0, 3000.0)
    """
    values, least_span = _distinct_values(pixels), _least_span(pixels.dtype.name)
    quarter = (len(values) + 1) // 4
    near, far = (
        _trim_outliers(values, values, quarter, gap, least_span) for gap in (_PIXEL_GAP, _EXTREME_GAP)
    )
    if near == far or _has_pixel_defects(pixels, near, far):
        return pixels.dtype.name, *near
    values = values[(far[0] <= values) & (values <= far[1])]
    # Fill values are 0 or less, or the highest that the type holds.
    if values[0] <= 0 and values[1] == near[0]:
        values = values[1:]
    if pixels.dtype.kind != "f" and values[-1] == np.iinfo(pixels.dtype).max and values[-2] == near[1]:
        values = values[:-1]
    return pixels.dtype.name, float(values[0]), float(values[-1])


def _has_pixel_defects(pixels: Array, near: Range, far: Range) -> bool:
    """Whether the values outside `near` are mostly lone pixels, in a picture that is more than white noise."""
    plane = np.atleast_3d(pixels)
    beyond = ((plane < near[0]) | (plane > near[1])) & (far[0] <= plane) & (plane <= far[1])
    outside = np.asarray(beyond.any(axis=2))
    touching = (outside[1:] & outside[:-1]).sum() + (outside[:, 1:] & outside[:, :-1]).sum()
    rest = np.clip(plane[:: 1 + len(plane) // 64, :, 0].astype(np.float64), *near).ravel()
    if rest.size < 2:
        return False
    # In white noise, the squared difference of neighbours averages twice the variance.
    return bool(4 * touching < outside.sum() and np.mean(np.diff(rest) ** 2) < 1.5 * rest.var())


def _distinct_values(pixels: Array) -> Array:
    """In ascending order: all of those near either end, and a sample of the rest, which spares a full sort."""
    values = pixels.ravel()
    if len(values) > 2 * _SAMPLE_VALUES:
        sample = np.unique(values[np.linspace(0, len(values) - 1, _SAMPLE_VALUES).astype(np.intp)])
        tail = min(len(sample) // 100 + 1, len(sample) // 2)
        low, high = sample[tail], sample[-1 - tail]
        # The tails are cut so short that they cannot outnumber the sample.
        tails = [np.unique(values[beyond]) for beyond in (values < low, values > high)]
        ranks = [np.linspace(0, len(each) - 1, min(len(each), _SAMPLE_VALUES // 16)) for each in tails]
        values = np.concatenate([sample, *(t[r.astype(np.intp)] for t, r in zip(tails, ranks, strict=True))])
    ordered = np.sort(values)
    return np.asarray(ordered[np.append(True, ordered[1:] != ordered[:-1])], np.float64)


def _least_span(kind: str) -> float:
    """The smallest span that gaps are measured in: 255 for integers, whose range is never under 8 bits."""
    return 0.0 if kind.startswith("float") else _STANDARD_WHITES[0]


def _trim_outliers(lows: Array, highs: Array, most: int, gap: float, least_span: float) -> Range:
    """The range of ascending values, without up to `most` at each end that lie `gap` spans past the rest."""
    lows, highs = lows[most::-1], highs[len(highs) - 1 - most :]
    if highs[0] <= lows[0] and not least_span:
        return float(lows[-1]), float(highs[-1])
    below = np.append(-np.diff(lows) > gap * np.maximum(highs[0] - lows[:-1], least_span), True)
    low = lows[below.argmax()]
    above = np.append(np.diff(highs) > gap * np.maximum(highs[:-1] - low, least_span), True)
    return float(low), float(highs[above.argmax()])


def learn_ranges(pictures: Iterable[RobustRange], *, slides: bool = False) -> dict[str, Range]:
    """For each pixel type, a range that holds the `robust_range` of a set's pictures, other than a few outliers.

    A type seen in only one picture is left out, since that picture may simply be dark. With `slides`, one is
    enough, and a slide is an outlier only past `_EXTREME_GAP`, since outside the range it would be clipped silently.

    >>> learn_ranges([("uint16", 7, 3000), ("uint16", 0, 900), ("float32", 0.2, 0.4)])
    {'uint16': (0.0, 4095.0)}
    >>> learn_ranges([("float32", 290, 298), ("float32", 291, 300), ("float32", 290, 1e9)])
    {'float32': (285.0, 305.0)}
    """
    seen: dict[str, list[Range]] = {}
    for kind, low, high in pictures:
        seen.setdefault(kind, []).append((low, high))
    return {kind: _range_of_set(kind, ends, slides) for kind, ends in seen.items() if slides or len(ends) > 1}


def _range_of_set(kind: str, ends: list[Range], slides: bool) -> Range:
    lows, highs = np.sort(np.array(ends, np.float64), axis=0).T
    few = 0 if slides else max(len(ends) // _OUTLIER_ONE_IN, len(ends) >= _LEAST_SET)
    near = _trim_outliers(lows, highs, few, _OUTLIER_GAP, _least_span(kind))
    far = _trim_outliers(lows, highs, (len(ends) + 1) // 4, _EXTREME_GAP, _least_span(kind))
    low, high = max(near[0], far[0]), min(near[1], far[1])
    black, white = _standard_range(kind, low, high)
    is_eight_bit = white == _least_span(kind)
    if 0 < high - low < _LEAST_FILLED * (white - black) and not is_eight_bit:
        margin = (high - low) / 2  # Room for later pictures.
        return low - margin if low < 0 else max(low - margin, 0.0), high + margin
    return black, white


def _standard_range(kind: str, low: float, high: float) -> Range:
    """The conventional range that holds some values: 0..1 for floats, or that of 8 to 16 bits."""
    if kind.startswith("float") and low >= -_FLOAT_SLACK * min(high, 1) and high <= 1 + _FLOAT_SLACK:
        return 0.0, 1.0
    if low < 0:
        return low, max(high, low + 1) if low == high else high
    return 0.0, float(next((white for white in _STANDARD_WHITES if high <= white), high))
