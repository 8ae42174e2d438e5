"""Two fast paths for LBP's sign bits. The general path, one sample at a time, is `ring_bits`.

`MirroredSamples`, for uint8: four samples that mirror each other weigh a square of pixels alike, each from its
own corner, so three products serve all four. A centre is a whole number, so a sample may be rounded down to a
byte before the two are compared.

`unit_circle_bits`, for 8 points at radius 1, in one pass: twice a diagonal sample's difference is
`(corner - centre) + (√2 - 1)·sides`, where `sides` sums the differences of the two pixels beside the corner.
On 8- and 16-bit input every bit is exact.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from mottle._core.arrays import Array, Integers
from mottle._numba.intrinsics import add, multiply, multiply_high, shift_down, subtract
from mottle._numba.jit import kernel
from mottle.descriptors.lbp.sampling import WEIGHT_BITS, Ring, Sampler

BLOCK = 2**17
"""Centres handled at once. A block also interpolates the rows that its rings reach above and below it."""

_ON_PIXEL = 4
"""In place of a corner, for a sample that needs no interpolation."""

_SLOPE = math.sqrt(2) - 1


@dataclass(frozen=True, eq=False)
class MirroredSamples:
    """A ring's samples, gathered into groups with equal weights, for pictures of one width."""

    width: int
    border: int

    groups: Integers
    """For each: its span of `members`, their least and greatest step, three factors, and the tolerance."""

    members: Integers
    """For each: the sample's number, its near corner in reading order, and the step to its square."""

    def bits(self, pixels: Array, start: int, planes: Array) -> None:
        """Fill the planes of bits for the centres from `start` on."""
        squares = np.empty((4, min(BLOCK, planes.shape[1]) + 2 * self.border), np.uint8)
        planes.fill(0)
        _mirrored_bits(self.width, self.groups, self.members, squares, pixels, start, planes)


def group_mirrored_samples(ring: Ring, sampler: Sampler, width: int) -> MirroredSamples:
    """Group the samples of a sampler for uint8."""
    alike: dict[tuple[int, ...], list[tuple[int, int, int]]] = {}
    for sample, weights in enumerate(sampler.weights.tolist()):
        (row, column), _, _, (far_row, far_column) = ring.taps[sample].tolist()
        corner = (
            _ON_PIXEL
            if (row, column) == (far_row, far_column)
            else 2 * (row > far_row) + (column > far_column)
        )
        step = min(row, far_row) * width + min(column, far_column)
        alike.setdefault((corner == _ON_PIXEL, *weights), []).append((sample, corner, step))
    groups, members = [], list[tuple[int, int, int]]()
    for (_, near, across, down, far, tolerance), group in alike.items():
        steps = [step for _, _, step in group]
        factors = (near - across + down - far, near + across - down - far, near - across - down + far)
        span = (len(members), len(members) + len(group))
        groups.append((*span, min(steps), max(steps), *(factor // 4 for factor in factors), tolerance))
        members += group
    return MirroredSamples(width, sampler.border, np.array(groups, np.int64), np.array(members, np.int64))


@kernel
def _sum_and_difference(left: Any, right: Any) -> tuple[Any, Any]:
    return add(left, right), subtract(left, right)


@kernel
def _interpolate(upper: Array, lower: Array, count: int, factors: Array, squares: Array) -> None:
    """For each square of pixels, the sample near each of its corners, plus the tolerance, rounded down."""
    across, down, twist = np.int32(factors[0]), np.int32(factors[1]), np.int32(factors[2])
    tolerance = np.int32(factors[3])
    for x in range(count):
        top_sum, top_step = _sum_and_difference(np.int32(upper[x]), np.int32(upper[x + 1]))
        low_sum, low_step = _sum_and_difference(np.int32(lower[x]), np.int32(lower[x + 1]))
        total, rise = _sum_and_difference(top_sum, low_sum)
        slope, turn = _sum_and_difference(top_step, low_step)
        mean = add(multiply(total, 1 << WEIGHT_BITS - 2), tolerance)
        top, low = _sum_and_difference(mean, multiply(rise, down))
        top_lean, low_lean = _sum_and_difference(multiply(slope, across), multiply(turn, twist))
        squares[0, x] = shift_down(add(top, top_lean), WEIGHT_BITS)
        squares[1, x] = shift_down(subtract(top, top_lean), WEIGHT_BITS)
        squares[2, x] = shift_down(add(low, low_lean), WEIGHT_BITS)
        squares[3, x] = shift_down(subtract(low, low_lean), WEIGHT_BITS)


@kernel
def _mirrored_bits(
    width: int, groups: Array, members: Array, squares: Array, pixels: Array, start: int, planes: Array
) -> None:
    for first in range(0, planes.shape[1], BLOCK):
        at, count = start + first, min(BLOCK, planes.shape[1] - first)
        centers = pixels[at:]
        for group in groups:
            least, greatest = group[2], group[3]
            if members[group[0], 1] != _ON_PIXEL:
                upper, lower = pixels[at + least :], pixels[at + least + width :]
                _interpolate(upper, lower, count + greatest - least, group[4:], squares)
            for member in range(group[0], group[1]):
                sample, corner, step = members[member, 0], members[member, 1], members[member, 2]
                values = pixels[at + step :] if corner == _ON_PIXEL else squares[corner, step - least :]
                plane, bit = planes[sample // 8, first:], np.uint8(1 << sample % 8)
                for x in range(count):
                    plane[x] |= bit if values[x] >= centers[x] else np.uint8(0)


def _bits(center: Any, beside: Any, following: Any, corner: Any, tolerance: Any) -> tuple[bool, bool]:
    """The bits of a side sample and of the diagonal one after it. Exists only in kernels."""
    raise TypeError("only kernels can call this")


@overload(_bits)
def _bits_for(center: Any, beside: Any, following: Any, corner: Any, tolerance: Any) -> Callable[..., Any]:
    def of_bytes(center: Any, beside: Any, following: Any, corner: Any, tolerance: Any) -> Any:
        # The other term is whole, so the product may be rounded down, and 27146 / 2¹⁶ rounds down as √2 - 1
        # does for all possible sides.
        level = np.int16(center)
        sides = add(subtract(np.int16(beside), level), subtract(np.int16(following), level))
        return beside >= center, multiply_high(sides, np.int16(27146)) >= subtract(level, np.int16(corner))

    def of_words(center: Any, beside: Any, following: Any, corner: Any, tolerance: Any) -> Any:
        level = np.int32(center)
        sides = add(subtract(np.int32(beside), level), subtract(np.int32(following), level))
        return beside >= center, _SLOPE * sides >= subtract(level, np.int32(corner))

    real: Any = np.float32 if center == types.float32 else np.float64
    slope, two = real(_SLOPE), real(2)

    def of_floats(center: Any, beside: Any, following: Any, corner: Any, tolerance: Any) -> Any:
        twice = (corner - center) + slope * ((beside - center) + (following - center))
        largest = max(abs(center), abs(beside), abs(following), abs(corner))
        return beside - center >= -tolerance * abs(beside), twice >= -two * tolerance * largest

    return {types.uint8: of_bytes, types.uint16: of_words}.get(center, of_floats)


@kernel
def unit_circle_bits(width: int, weights: Array, pixels: Array, start: int, planes: Array) -> None:
    """Fill the one plane of bits. `weights` is a `Sampler`'s, of which only the tolerance is used."""
    above, level, below = pixels[start - width - 1 :], pixels[start - 1 :], pixels[start + width - 1 :]
    tolerance = weights[0, 4]
    for x in range(planes.shape[1]):
        center, east, north, west, south = level[x + 1], level[x + 2], above[x + 1], level[x], below[x + 1]
        bit0, bit1 = _bits(center, east, north, above[x + 2], tolerance)
        bit2, bit3 = _bits(center, north, west, above[x], tolerance)
        bit4, bit5 = _bits(center, west, south, below[x], tolerance)
        bit6, bit7 = _bits(center, south, east, below[x + 2], tolerance)
        planes[0, x] = (
            bit0 | bit1 << 1 | bit2 << 2 | bit3 << 3 | bit4 << 4 | bit5 << 5 | bit6 << 6 | bit7 << 7
        )
