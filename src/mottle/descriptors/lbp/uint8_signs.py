"""Two fast paths for LBP's sign bits. The general path, one sample at a time, is `ring_bits`.

`MirroredSamples`, for uint8: four samples that mirror each other weigh a square of pixels alike, each from its
own corner, so three products serve all four. A centre is a whole number, so a sample may be rounded down to a
byte before the two are compared. Samples are made just ahead of the centres, and wait in circular buffers.

`unit_circle_bits`, for 8 points at radius 1, in one pass: twice a diagonal sample's difference is
`(corner - centre) + (√2 - 1)·sides`, where `sides` sums the differences of the two pixels beside the corner.
On 8- and 16-bit input every bit is exact.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from mottle._core.arrays import Array, Integers
from mottle._numba.integer_vectors import (
    BYTES,
    append_at_least,
    byte_of,
    load_bytes,
    repeat_integer,
    store_bytes,
    top_bytes,
)
from mottle._numba.intrinsics import add, multiply_high, subtract
from mottle._numba.jit import kernel
from mottle.descriptors.lbp.sampling import WEIGHT_BITS, Ring, Sampler

_LEAD = 4 * BYTES
"""How far ahead of their first use samples are made. A load that spans two recent stores would wait for both."""

_MEAN_FACTOR = np.int32(1 << WEIGHT_BITS - 1)
_SLOPE = math.sqrt(2) - 1

_SLOPE_HEAD, _SLOPE_REST = np.float32(53 / 128), np.float32(_SLOPE - 53 / 128)
"""In float32, the head's product with 16-bit sides is exact, and the rest's is near enough to decide every bit."""


@dataclass(frozen=True, eq=False)
class MirroredSamples:
    """A ring's samples, gathered into groups with equal weights, for pictures of one width.

    The first circular buffer holds the pixels themselves. Each group then has one for each corner, in reading order.
    """

    width: int
    border: int
    points: int

    period: int
    """The length of a buffer, a power of two. A copy of its first vector follows, so that no load need wrap."""

    factors: Integers
    """For each group: three factors and the tolerance. They are doubled, which puts a sample in the top byte."""

    sources: Integers
    """For each bit of each plane: where its buffer starts, and the step to its square from `border` before the centre."""

    @property
    def buffer_bytes(self) -> int:
        return (1 + 4 * len(self.factors)) * (self.period + BYTES)

    def bits(self, pixels: Array, start: int, planes: Array) -> None:
        """Fill the planes of bits for the centres from `start` on."""
        count = planes.shape[1]
        whole = planes if count >= BYTES else np.empty((len(planes), BYTES), np.uint8)
        run = pixels[start - self.border :]
        reached = count + 2 * self.border + self.width + _LEAD + 2 * BYTES
        if len(run) < reached:
            run = np.concatenate([run, np.empty(reached - len(run), np.uint8)])
        buffers = np.empty(self.buffer_bytes + BYTES, np.uint8)
        sizes = (self.width, self.border, self.points, self.period)
        _mirrored_bits(*sizes, self.factors, self.sources, buffers, run, whole)
        if whole is not planes:
            planes[:] = whole[:, :count]


def group_mirrored_samples(ring: Ring, sampler: Sampler, width: int) -> MirroredSamples:
    """Group the samples of a sampler for uint8."""
    period = 1 << (2 * sampler.border + _LEAD + 2 * BYTES).bit_length()
    groups: dict[tuple[int, ...], int] = {}
    sources = np.zeros((-(-ring.points // 8) * 8, 2), np.int64)
    for sample, (near, across, down, far, tolerance) in enumerate(sampler.weights.tolist()):
        (row, column), _, _, (far_row, far_column) = ring.taps[sample].tolist()
        if (row, column) != (far_row, far_column):
            sums = (near - across + down - far, near + across - down - far, near - across - down + far)
            group = groups.setdefault((*(each // 2 for each in sums), 2 * tolerance), len(groups))
            corner = 2 * (row > far_row) + (column > far_column)
            sources[sample, 0] = (1 + 4 * group + corner) * (period + BYTES)
        sources[sample, 1] = sampler.border + min(row, far_row) * width + min(column, far_column)
    factors = np.array(list(groups), np.int32).reshape(-1, 4)
    return MirroredSamples(width, sampler.border, ring.points, period, factors, sources)


@kernel
def _square_terms(upper: Any, upper_right: Any, lower: Any, lower_right: Any, place: int) -> tuple[Any, ...]:
    """For every fourth square of pixels: the mean in fixed point, and differences across, down and crosswise."""
    left, right = byte_of(upper, place), byte_of(upper_right, place)
    low_left, low_right = byte_of(lower, place), byte_of(lower_right, place)
    left_sum, left_rise, right_sum, right_rise = (
        left + low_left,
        left - low_left,
        right + low_right,
        right - low_right,
    )
    mean = (left_sum + right_sum) * repeat_integer(_MEAN_FACTOR)
    return mean, left_sum - right_sum, left_rise + right_rise, left_rise - right_rise


@kernel
def _corners(terms: tuple[Any, ...], factors: Array) -> tuple[Any, ...]:
    """The sample near each corner of some squares, plus the tolerance."""
    mean, rise = terms[0] + repeat_integer(factors[3]), terms[2] * repeat_integer(factors[1])
    slope, turn = terms[1] * repeat_integer(factors[0]), terms[3] * repeat_integer(factors[2])
    top, low, top_lean, low_lean = mean + rise, mean - rise, slope + turn, slope - turn
    return top + top_lean, top - top_lean, low + low_lean, low - low_lean


@kernel
def _mirrored_bits(
    width: int,
    border: int,
    points: int,
    period: int,
    factors: Array,
    sources: Array,
    buffers: Array,
    pixels: Array,
    planes: Array,
) -> None:
    """The first centre is `pixels[border]`."""
    count, pitch = planes.shape[1], period + BYTES
    origin, made = -np.int64(buffers.ctypes.data) & BYTES - 1, 0
    for first in range(0, count, BYTES):
        while made < first + 2 * border + _LEAD:
            upper, lower = load_bytes(pixels, made), load_bytes(pixels, made + width)
            upper_right, lower_right = load_bytes(pixels, made + 1), load_bytes(pixels, made + width + 1)
            terms0 = _square_terms(upper, upper_right, lower, lower_right, 0)
            terms1 = _square_terms(upper, upper_right, lower, lower_right, 1)
            terms2 = _square_terms(upper, upper_right, lower, lower_right, 2)
            terms3 = _square_terms(upper, upper_right, lower, lower_right, 3)
            at = origin + (made & period - 1)
            store_bytes(buffers, at, upper)
            for group in factors:
                one, two = _corners(terms0, group), _corners(terms1, group)
                three, four = _corners(terms2, group), _corners(terms3, group)
                for corner in range(4):
                    at += pitch
                    store_bytes(buffers, at, top_bytes(one[corner], two[corner], three[corner], four[corner]))
            if made & period - 1 == 0:
                for start in range(origin, at + 1, pitch):
                    store_bytes(buffers, start + period, load_bytes(buffers, start))
            made += BYTES
        x = min(first, count - BYTES)  # The last vector overlaps the one before.
        centers = load_bytes(pixels, border + x)
        for plane in range(len(planes)):
            bits = repeat_integer(np.uint8(0))
            for bit in range(8):
                sample = np.uint64(8 * plane + 7 - bit)
                at = origin + sources[sample, 0] + (x + sources[sample, 1] & period - 1)
                bits = append_at_least(bits, load_bytes(buffers, at), centers)
            used = np.uint8((1 << min(points - 8 * plane, 8)) - 1)
            store_bytes(planes, plane * count + x, bits & repeat_integer(used))


def _bits(center: Any, beside: Any, following: Any, corner: Any, tolerance: Any, bit: int) -> Any:
    """`bit` for a side sample that is set, plus the next bit for the diagonal one after it. Exists only in kernels."""
    raise TypeError("only kernels can call this")


@overload(_bits)
def _bits_for(center: Any, beside: Any, following: Any, corner: Any, tolerance: Any, bit: int) -> Any:
    def of_bytes(center: Any, beside: Any, following: Any, corner: Any, tolerance: Any, bit: int) -> Any:
        # The other term is whole, so the product may be rounded down, and 27146 / 2¹⁶ rounds down as √2 - 1
        # does for all possible sides.
        level = np.int16(center)
        sides = add(subtract(np.int16(beside), level), subtract(np.int16(following), level))
        diagonal = multiply_high(sides, np.int16(27146)) >= subtract(level, np.int16(corner))
        return (bit if beside >= center else 0) | (2 * bit if diagonal else 0)

    # Bits are summed as floats, since LLVM would narrow each of eight whole numbers to bytes by itself.
    real: Any = np.float64 if center == types.float64 else np.float32
    slope, zero, two = real(_SLOPE), real(0), real(2)

    def of_words(center: Any, beside: Any, following: Any, corner: Any, tolerance: Any, bit: int) -> Any:
        level = real(center)
        side = real(beside) - level
        sides = side + (real(following) - level)
        diagonal = _SLOPE_REST * sides >= (level - real(corner)) - _SLOPE_HEAD * sides
        return (real(bit) if side >= zero else zero) + (real(2 * bit) if diagonal else zero)

    def of_floats(center: Any, beside: Any, following: Any, corner: Any, tolerance: Any, bit: int) -> Any:
        twice = (corner - center) + slope * ((beside - center) + (following - center))
        largest = max(abs(center), abs(beside), abs(following), abs(corner))
        side, diagonal = beside - center >= -tolerance * abs(beside), twice >= -two * tolerance * largest
        return (real(bit) if side else zero) + (real(2 * bit) if diagonal else zero)

    return {types.uint8: of_bytes, types.uint16: of_words}.get(center, of_floats)


@kernel
def unit_circle_bits(width: int, weights: Array, pixels: Array, start: int, planes: Array) -> None:
    """Fill the one plane of bits. `weights` is a `Sampler`'s, of which only the tolerance is used."""
    above, level, below = pixels[start - width - 1 :], pixels[start - 1 :], pixels[start + width - 1 :]
    tolerance = weights[0, 4]
    for x in range(planes.shape[1]):
        center, east, north, west, south = level[x + 1], level[x + 2], above[x + 1], level[x], below[x + 1]
        planes[0, x] = np.int32(
            _bits(center, east, north, above[x + 2], tolerance, 1)
            + _bits(center, north, west, above[x], tolerance, 4)
            + _bits(center, west, south, below[x], tolerance, 16)
            + _bits(center, south, east, below[x + 2], tolerance, 64)
        )
