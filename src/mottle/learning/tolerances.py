"""What is usual in each zone of a grid, and how far from it good samples stray.

A picture's rim is often unlike its middle, and varies more. So the cells along each side have zones of their own:

    cell    0  1  2  3  4  5  6  7  8
    zone    0  1  2  2  2  2  2  3  4        with five zones and a border of two
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, NamedTuple

import numpy as np

from mottle._core.arrays import Floats, Integers
from mottle._core.tags import stored

BORDER = 2
ZONES = 2 * BORDER + 1
_PRIOR_CELLS = 20
"""A zone with few samples is drawn toward the whole, as by this many more."""

_POWER = 6
"""A spread is a high moment, which heeds the tail."""

_COMMON, _HEADROOM = 0.85, 1.5
"""Samples are clipped a little above the highest of all but a few pictures, so that stray defects widen no spread."""


class ZonedValues(NamedTuple):
    """Some cells of one picture: their (cells, planes) values, and their zones in reading order, which never fall."""

    values: Floats
    zones: Integers


@lru_cache(maxsize=256)
def zones(cells: int, count: int = ZONES, border: int = BORDER) -> Integers:
    """The zone of each cell along one side. The zones between the borders share the other cells evenly.

    >>> zones(7).tolist(), zones(4, count=2, border=0).tolist()
    ([0, 1, 2, 2, 2, 3, 4], [0, 0, 1, 1])
    """
    index = np.arange(cells)
    inner = border + (2 * (index - border) + 1) * (count - 2 * border) // (2 * max(cells - 2 * border, 1))
    return np.select(
        [index < min(border, cells / 2), index >= cells - border], [index, index + count - cells], inner
    )


@stored("tolerance")
@dataclass(frozen=True, eq=False)
class Tolerance:
    center: Annotated[Floats, "planes rows columns"]
    spread: Annotated[Floats, "planes rows columns"]
    border: int

    def __post_init__(self) -> None:
        if not 0 <= 2 * self.border < min(self.center.shape[1:]) or self.spread.min() <= 0:
            raise ValueError("a tolerance has too few zones, or no spread")

    @classmethod
    def of_upper_tail(cls, pictures: Sequence[ZonedValues], least: float) -> "Tolerance":
        """The mean, and how far values rise above it. No spread is below ``least``."""
        values, zone = map(np.concatenate, zip(*pictures, strict=True))
        members = np.eye(ZONES**2, dtype=np.float32)[zone].T

        def mean(each: Floats) -> Floats:
            sums = members @ each
            prior = _PRIOR_CELLS * sums.sum(axis=0) / len(each)
            return np.asarray((sums + prior) / (members.sum(axis=1, keepdims=True) + _PRIOR_CELLS))

        center = mean(values)
        highest = np.zeros((len(pictures), *center.shape), np.float32)
        for own, each in zip(highest, pictures, strict=True):
            present, starts = np.unique(each.zones, return_index=True)
            own[present] = np.maximum.reduceat(each.values, starts) - center[present]
        ceilings = _HEADROOM * np.quantile(highest, _COMMON, axis=0)
        ceilings = np.maximum(ceilings, np.maximum(ceilings[ZONES**2 // 2], least), dtype=np.float32)
        squares = np.clip(values - center[zone], 0, ceilings[zone]) ** 2
        spread = np.maximum(mean(squares * squares * squares) ** (1 / _POWER), least)
        center, spread = (each.T.reshape(-1, ZONES, ZONES).copy() for each in (center, spread))
        return cls(center, spread, BORDER)

    def for_cells(self, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
        """The centre and the spread at each of (planes, rows, columns) cells."""
        rows, columns = (
            zones(cells, count, self.border)
            for cells, count in zip(shape[1:], self.center.shape[1:], strict=True)
        )
        center, spread = (
            each.take(columns, axis=2).take(rows, axis=1) for each in (self.center, self.spread)
        )
        return center, spread

    def deviations(self, planes: Floats) -> Floats:
        """How many spreads each value lies above its zone's centre."""
        center, spread = self.for_cells(planes.shape)
        return np.asarray(np.divide(np.subtract(planes, center, out=center), spread, out=spread))
