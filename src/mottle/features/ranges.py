"""Finding the range of a picture's values, and of a set's, that no few pixels or pictures can sway."""

from collections.abc import Iterable

import numpy as np

from mottle._core.arrays import Array, Range
from mottle.imageops.checks import rescaled

_STANDARD_WHITES = (2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
FLOAT_SLACK = 0.25
"""How far, as a share of the range, resampling may overshoot black or white."""

_STRIP_VALUES = 2**15
_SAMPLE_VALUES = 2**12
_LEAST_FILLED = 1 / 16
"""A set that fills less of its standard range gets a range of its own."""

# The gaps that set outliers apart, in spans of the other values.
_PIXEL_GAP, _OUTLIER_GAP, _EXTREME_GAP = 2, 4, 1000
_OUTLIER_ONE_IN, _LEAST_SET = 20, 8
"""One picture in so many may be an outlier, or a single one in a set of at least this size."""

RobustRange = tuple[str, float, float]
"""The name of a pixel type, and a picture's lowest and highest values."""


def dtype_range(dtype: np.dtype) -> Range:
    if dtype.kind == "f":
        return 0.0, 1.0
    if dtype == np.int64:  # What NumPy makes of a list of ordinary grey levels.
        return 0.0, 255.0
    return float(np.iinfo(dtype).min), float(np.iinfo(dtype).max)


def exact_uint8(unit: Array, stored: np.dtype, ends: Range) -> Array | None:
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
    low, high = ends = dtype_range(pixels.dtype)
    if pixels.dtype == np.int64:  # Any dark picture would pass.
        return None
    levels = np.empty(pixels.shape, np.uint8)
    step = max(1, _STRIP_VALUES // pixels[0].size)
    for top in range(0, len(pixels), step):
        strip = pixels[top : top + step]
        if not low <= strip.min() <= strip.max() <= high:
            return None
        if (narrow := exact_uint8(rescaled(strip, *ends), pixels.dtype, ends)) is None:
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


def ends_of_set(kind: str, ends: list[Range], slides: bool) -> Range:
    """The lowest and highest of some pictures' ``ends``, without those of a few outlying pictures."""
    lows, highs = np.sort(np.array(ends, np.float64), axis=0).T
    few = 0 if slides else max(len(ends) // _OUTLIER_ONE_IN, len(ends) >= _LEAST_SET)
    near = _trim_outliers(lows, highs, few, _OUTLIER_GAP, _least_span(kind))
    far = _trim_outliers(lows, highs, (len(ends) + 1) // 4, _EXTREME_GAP, _least_span(kind))
    return max(near[0], far[0]), min(near[1], far[1])


def _range_of_set(kind: str, ends: list[Range], slides: bool) -> Range:
    low, high = ends_of_set(kind, ends, slides)
    black, white = _standard_range(kind, low, high)
    is_eight_bit = white == _least_span(kind)
    if 0 < high - low < _LEAST_FILLED * (white - black) and not is_eight_bit:
        margin = (high - low) / 2  # Room for later pictures.
        return low - margin if low < 0 else max(low - margin, 0.0), high + margin
    return black, white


def _standard_range(kind: str, low: float, high: float) -> Range:
    """The conventional range that holds some values: 0..1 for floats, or that of 8 to 16 bits."""
    if kind.startswith("float") and low >= -FLOAT_SLACK * min(high, 1) and high <= 1 + FLOAT_SLACK:
        return 0.0, 1.0
    if low < 0:
        return low, max(high, low + 1) if low == high else high
    return 0.0, float(next((white for white in _STANDARD_WHITES if high <= white), high))
