"""Bringing pictures of any depth to one scale."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from mottle.arrays import Array
from mottle.errors import OptionError, PictureError
from mottle.images.decode import Picture

Range = tuple[float, float]
_USUAL_WHITES = (2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
_FLOAT_SLACK = 0.25
_MOST_CLIPPED = 0.25


class RangeNeededError(Exception):
    """A deep picture states no range, and the set it belongs to has not been surveyed yet."""


@dataclass(frozen=True)
class Depth:
    """Which values are black and white in pictures deeper than 8 bits.

    The user's range comes first, then the file's own, then the one learnt from a set, then the type's.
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
        unit = self._unit(pixels, picture.value_range, lenient=self.given is not None)
        low, high = self._range(pixels.dtype, picture.value_range)
        rounding = 0.0 if pixels.dtype.kind == "f" else min(0.5 * 255 / (high - low), 0.13)
        return _narrowed(unit, rounding + 1e-4)

    def scaled_tile(self, pixels: Array, stated: Range | None) -> Array:
        """Like `scaled`, but a pixel's value never depends on the others, so that all tiles of a slide agree."""
        if pixels.dtype == np.uint8 and stated is None:
            return pixels
        return self._unit(
            pixels, stated, lenient=self.given is not None or pixels.dtype.name in (self.learnt or {})
        )

    def _unit(self, pixels: Array, stated: Range | None, *, lenient: bool) -> Array:
        low, high = self._range(pixels.dtype, stated)
        unit = ((pixels.astype(np.result_type(pixels, np.float32)) - low) / (high - low)).astype(np.float32)
        if unit.min() < 0 or unit.max() > 1:
            if not lenient and np.mean(np.abs(unit - 0.5) > 0.5 + _FLOAT_SLACK) > _MOST_CLIPPED:
                raise PictureError(
                    f"its values, {pixels.min():g} to {pixels.max():g}, lie far outside the range {low:g} to "
                    f"{high:g}: state black and white with --range (value_range in Python)"
                )
            np.clip(unit, 0, 1, out=unit)
        return np.asarray(unit)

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


def _narrowed(unit: Array, tolerance: float) -> Array:
    """An 8-bit picture stored in a deeper form becomes that 8-bit picture again, and so gets its features."""
    for part in (unit[len(unit) // 2], unit):  # One row settles most truly deep pictures.
        levels = np.rint(part * 255)
        if np.abs(part * 255 - levels).max() > tolerance:
            return unit
    return np.asarray(levels, np.uint8)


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
