"""Bringing pictures of any depth to one scale."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from mottle.arrays import Array, Range
from mottle.errors import OptionError, PictureError
from mottle.images.decode import Picture
from mottle.tags import stored

_USUAL_WHITES = (2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
_FLOAT_SLACK = 0.25
_MOST_CLIPPED = 0.25
_BAND_VALUES = 2**15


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

    def settled(self) -> "Depth":
        """The same, but never asking for a survey."""
        return Depth(self.given, self.learnt or {})

    def scaled(self, picture: Picture) -> Array:
        """The pixels as uint8, or as float32 from 0 to 1 if 8 bits cannot hold them."""
        pixels = picture.pixels
        if pixels.dtype == np.uint8 and picture.value_range is None:
            return pixels
        if not (self.given or picture.value_range):
            levels = unwidened(pixels)
            # One or two values may lie on the 8-bit steps by chance.
            if levels is not None and ((levels > levels.min()) & (levels < levels.max())).any():
                return levels
        unit = self._unit(pixels, picture.value_range, lenient=self.given is not None)
        ends = self._range(pixels.dtype, picture.value_range)
        is_vast = not self.given and pixels.dtype.kind != "f" and ends[1] - ends[0] >= 2**32 - 1
        if is_vast and 0 < int(pixels.max()) - int(pixels.min()) < 2**16:
            raise _unsuited(pixels, "would all be one shade in", ends)
        levels = _narrowed(unit, pixels.dtype, ends)
        return unit if levels is None else levels

    def is_doubtful(self, picture: Picture, scaled: Array) -> bool:
        """Whether a picture fills little of a range that only its type gave, as 12 bits in 16 do."""
        if scaled.dtype == np.uint8 or self.given or picture.value_range:
            return False
        pixels = picture.pixels
        guessed = pixels.dtype.kind != "f" and pixels.dtype.name not in (self.learnt or {})
        return guessed and max(-int(pixels.min()), int(pixels.max())) < _nominal(pixels.dtype)[1] / 8

    def scaled_tile(self, pixels: Array, stated: Range | None) -> Array:
        """Like `scaled`, but a pixel's value never depends on the others, so that all tiles of a slide agree."""
        if pixels.dtype == np.uint8 and stated is None:
            return pixels
        return self._unit(
            pixels, stated, lenient=self.given is not None or pixels.dtype.name in (self.learnt or {})
        )

    def _unit(self, pixels: Array, stated: Range | None, *, lenient: bool) -> Array:
        ends = self._range(pixels.dtype, stated)
        unit = _rescaled(pixels, ends)
        if unit.min() < 0 or unit.max() > 1:
            if not lenient and np.mean(np.abs(unit - 0.5) > 0.5 + _FLOAT_SLACK) > _MOST_CLIPPED:
                raise _unsuited(pixels, "lie far outside", ends)
            np.clip(unit, 0, 1, out=unit)
        return unit

    def _range(self, dtype: np.dtype, stated: Range | None) -> Range:
        stated = stated if dtype == np.uint8 else self.given or stated
        if stated:
            return stated
        if self.learnt is None:
            raise RangeNeededError
        return self.learnt.get(dtype.name) or _nominal(dtype)


def _nominal(dtype: np.dtype) -> Range:
    if dtype.kind == "f":
        return 0.0, 1.0
    if dtype == np.int64:  # What NumPy makes of a list of ordinary grey levels.
        return 0.0, 255.0
    return float(np.iinfo(dtype).min), float(np.iinfo(dtype).max)


def _unsuited(pixels: Array, fault: str, ends: Range) -> PictureError:
    return PictureError(
        f"its values, {pixels.min():g} to {pixels.max():g}, {fault} the range {ends[0]:.10g} to "
        f"{ends[1]:.10g}: state black and white with --range (value_range in Python)"
    )


def _rescaled(pixels: Array, ends: Range) -> Array:
    low, high = ends
    unit = pixels.astype(np.result_type(pixels, np.float32))
    unit -= low
    unit /= high - low
    return unit.astype(np.float32, copy=False)


def _narrowed(unit: Array, stored: np.dtype, ends: Range) -> Array | None:
    """An 8-bit picture stored in a deeper form becomes that 8-bit picture again, and so gets its features."""
    rounding = 0.0 if stored.kind == "f" else min(0.5 * 255 / (ends[1] - ends[0]), 0.13)
    for part in (unit[len(unit) // 2], unit):  # One row settles most truly deep pictures.
        levels = np.rint(part * 255)
        if np.abs(part * 255 - levels).max() > rounding + 1e-4:
            return None
    return np.asarray(levels, np.uint8)


def unwidened(pixels: Array) -> Array | None:
    """The 8-bit picture that gives exactly these values when spread over their type's range, if there is one.

    >>> unwidened(np.array([[0, 257, 2570]], np.uint16)).tolist(), unwidened(np.array([[0, 256]], np.uint16))
    ([[0, 1, 10]], None)
    """
    low, high = ends = _nominal(pixels.dtype)
    if pixels.dtype == np.int64:  # Any dark picture would pass.
        return None
    levels = np.empty(pixels.shape, np.uint8)
    step = max(1, _BAND_VALUES // pixels[0].size)
    for top in range(0, len(pixels), step):
        band = pixels[top : top + step]
        if not low <= band.min() <= band.max() <= high:
            return None
        if (narrow := _narrowed(_rescaled(band, ends), pixels.dtype, ends)) is None:
            return None
        levels[top : top + step] = narrow
    # 32 bits are finer than float32, in which small values would all pass for one level.
    return None if levels.min() == levels.max() and pixels.min() != pixels.max() else levels


def learn_ranges(extremes: Iterable[tuple[str, float, float]]) -> dict[str, Range]:
    """For each pixel type, the usual range that holds the lowest and highest values of a set's pictures.

    A type seen in only one picture is left out, since that picture may simply be dark.

    >>> learn_ranges([("uint16", 7, 3000), ("uint16", 0, 900), ("float32", 0.2, 0.4)])
    {'uint16': (0.0, 4095.0)}
    """
    seen: dict[str, list[Range]] = {}
    for kind, low, high in extremes:
        seen.setdefault(kind, []).append((low, high))
    return {
        kind: _usual_range(kind, float(np.min(ends)), float(np.max(ends)))
        for kind, ends in seen.items()
        if len(ends) > 1
    }


def _usual_range(kind: str, low: float, high: float) -> Range:
    if kind.startswith("float") and low >= -_FLOAT_SLACK and high <= 1 + _FLOAT_SLACK:
        return 0.0, 1.0
    if low < 0:
        return low, max(high, low + 1) if low == high else high
    return 0.0, float(next((white for white in _USUAL_WHITES if high <= white), high))
