"""Where a pixel's samples lie, and which pixels each is interpolated from.

    3 2 1       Sample i lies at the angle 2πi/points, starting east and going anticlockwise.
    4 c 0       It is a weighted sum of four *taps*: the corner of its square of pixels that is
    5 6 7       nearest the centre, the two beside that, and the farthest.

Samples that are turns or mirrors of one another get the very same weights, in that order.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any, Literal, get_args

import cv2
import numpy as np

from mottle._core.arguments import is_number, remembered, require_choice, require_whole
from mottle._core.arrays import Floats, Integers, Mask
from mottle.errors import OptionError

Neighborhood = Literal["circle", "square"]

MOST_POINTS = 8192
LARGEST_RADIUS = 1024


@dataclass(frozen=True, eq=False)
class Ring:
    """The samples round a pixel."""

    taps: Integers
    """(points, 4, 2) offsets as (row, column). A tap without weight repeats one that has some."""

    weights: Floats
    """(points, 4) bilinear weights."""

    reach: int
    """The radius, rounded up."""

    @property
    def points(self) -> int:
        return len(self.taps)

    def inside(self, mask: Mask) -> Mask:
        """The pixels that lie in a mask together with all their taps."""
        footprint = np.zeros((2 * self.reach + 1,) * 2, np.uint8)
        footprint[self.reach, self.reach] = 1
        footprint[self.taps[..., 0] + self.reach, self.taps[..., 1] + self.reach] = 1
        return np.asarray(cv2.erode(mask.astype(np.uint8), footprint), dtype=np.bool_)


@remembered
def make_ring(points: Any, radius: Any, neighborhood: Neighborhood = "circle") -> Ring:
    """The ring for some options, which are checked here.

    >>> make_ring(8, 1).weights[1].round(3).tolist()
    [0.086, 0.207, 0.207, 0.5]
    """
    points = require_whole("points", points, 1, MOST_POINTS)
    if not is_number(radius) or not 0 < radius <= LARGEST_RADIUS:
        raise OptionError(f"radius={radius!r} is out of range: use a number above 0, up to {LARGEST_RADIUS}")
    require_choice("neighborhood", neighborhood, get_args(Neighborhood))
    if neighborhood == "square" and (points, radius) != (8, 1):
        raise OptionError(
            f"points={points}, radius={radius} do not fit the square neighborhood, which is the 3×3 pixels: "
            "use points=8 and radius=1, or the circle"
        )
    places = [_place(Fraction(sample, points), float(radius)) for sample in range(points)]
    if neighborhood == "square":
        places = [(round(row), round(column)) for row, column in places]
    taps, weights = zip(*(_bilinear(*place) for place in places), strict=True)
    return Ring(np.array(taps, np.int64), np.array(weights, np.float64), math.ceil(radius))


@lru_cache(maxsize=16)
def center_ring(points: int) -> Ring:
    """A ring of radius 0, whose samples are all the centre itself."""
    return Ring(np.zeros((points, 4, 2), np.int64), np.tile([1.0, 0, 0, 0], (points, 1)), 0)


def _place(turn: Fraction, radius: float) -> tuple[float, float]:
    """A sample's (row, column), from angles folded exactly into the first quarter turn."""
    folded = abs((turn + Fraction(1, 4)) % Fraction(1, 2) - Fraction(1, 4))
    up, right = radius * _sine(folded), radius * _sine(Fraction(1, 4) - folded)
    return -up if turn < Fraction(1, 2) else up, -right if Fraction(1, 4) < turn < Fraction(3, 4) else right


def _sine(turn: Fraction) -> float:
    """The sine of up to a quarter turn, correctly rounded, where C libraries differ in the last place."""
    one = 1 << 128
    angle = int(turn * 0x6_487ED511_0B4611A6_2633145C_06E0E689)  # 2π, in units of 1 / one
    total, term = 0, angle
    for power in range(1, 40, 2):
        total += term
        term = -term * angle * angle // (one * one * (power + 1) * (power + 2))
    return total / one


def _bilinear(row: float, column: float) -> tuple[list[tuple[int, int]], list[float]]:
    (near_row, far_row, down), (near_column, far_column, across) = _between(row), _between(column)
    taps = [(near_row, near_column), (near_row, far_column), (far_row, near_column), (far_row, far_column)]
    return taps, [(1 - down) * (1 - across), (1 - down) * across, down * (1 - across), down * across]


def _between(offset: float) -> tuple[int, int, float]:
    """The pixels on the near and far side of an offset, and the far one's share."""
    near = math.trunc(offset)
    share = abs(offset - near)
    return near, near + (int(math.copysign(1, offset)) if share else 0), share
