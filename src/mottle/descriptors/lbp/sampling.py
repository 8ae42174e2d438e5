"""LBP's ring: where its samples lie, and how they are interpolated and compared with the centre.

    3 2 1       Sample i lies at the angle 2πi/points, starting east and going anticlockwise.
    4 c 0       It is a weighted sum of four *taps*: the corner of its square of pixels that is
    5 6 7       nearest the centre, the two beside that, and the farthest.

Samples that are turns or mirrors of one another get the same weights, in that order.

Kernels see a picture, or a whole stack, as one flat run, in which a tap is a fixed step from its centre.
Rings near a border wrap into the next row or picture, and callers leave those pixels out.

A sample is *at least* its centre when their difference is at least minus a *tolerance*, which is as large as
the arithmetic's worst error. So a tie is never lost:

    uint8           int32, with weights scaled by 2²³ that sum to exactly that; a fixed tolerance
    other integers  float64 on exact differences; a tolerance in proportion to the largest of them
    floats          the input's own type; a tolerance in proportion to the largest tap
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any, Literal, NamedTuple, get_args

import cv2
import numpy as np
from numba import types
from numba.extending import overload

from mottle._core.arguments import cache_by_options, is_number, require_choice, require_whole
from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._numba.intrinsics import add, multiply, shift_down, subtract
from mottle._numba.jit import kernel
from mottle.errors import OptionError, PictureError

RingShape = Literal["circle", "square"]

_MOST_POINTS = 8192
LARGEST_RADIUS = 1024
WEIGHT_BITS = 23
"""Differences of uint8 pixels come in units of 2 to the minus this power."""

FIXED_ONE = 256
"""One 8-bit grey level in the fixed point that magnitudes have."""

_BLOCK = 2048
"""Pixels that get a pass for each sample before the next ones do, so that they stay in the nearest cache."""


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


@cache_by_options
def make_ring(points: Any, radius: Any, neighborhood: RingShape = "circle") -> Ring:
    """The ring for some options, which are checked here.

    >>> make_ring(8, 1).weights[1].round(3).tolist()
    [0.086, 0.207, 0.207, 0.5]
    """
    points = require_whole("points", points, 1, _MOST_POINTS)
    if not is_number(radius) or not 0 < radius <= LARGEST_RADIUS:
        raise OptionError(f"radius={radius!r} is out of range: use a number above 0, up to {LARGEST_RADIUS}")
    require_choice("neighborhood", neighborhood, get_args(RingShape))
    if neighborhood == "square" and (points, radius) != (8, 1):
        raise OptionError(
            f"points={points}, radius={radius} do not fit the square neighborhood, which is the 3×3 pixels: "
            "use points=8 and radius=1, or the circle"
        )
    places = [_sample_position(Fraction(sample, points), float(radius)) for sample in range(points)]
    if neighborhood == "square":
        places = [(round(row), round(column)) for row, column in places]
    taps, weights = zip(*(_bilinear(*place) for place in places), strict=True)
    return Ring(np.array(taps, np.int64), np.array(weights, np.float64), math.ceil(radius))


@lru_cache(maxsize=16)
def center_ring(points: int) -> Ring:
    """A ring of radius 0, whose samples are all the centre itself."""
    return Ring(np.zeros((points, 4, 2), np.int64), np.tile([1.0, 0, 0, 0], (points, 1)), 0)


def _sample_position(turn: Fraction, radius: float) -> tuple[float, float]:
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
    (near_row, far_row, down), (near_column, far_column, across) = _bracket(row), _bracket(column)
    taps = [(near_row, near_column), (near_row, far_column), (far_row, near_column), (far_row, far_column)]
    return taps, [(1 - down) * (1 - across), (1 - down) * across, down * (1 - across), down * across]


def _bracket(offset: float) -> tuple[int, int, float]:
    """The pixels on the near and far side of an offset, and the far one's share."""
    near = math.trunc(offset)
    share = abs(offset - near)
    return near, near + (int(math.copysign(1, offset)) if share else 0), share


class Sampler(NamedTuple):
    """A ring laid out for pictures of one width and type."""

    steps: Integers
    """(points, 4) distances from a centre to its taps in the flat run."""

    weights: Array
    """(points, 5): the taps' weights and then the tolerance, in the type that differences have."""

    border: int
    """Pixels at each end of a flat run that cannot be centres."""


def comparable(pixels: Array) -> Array:
    """Pixels in one of the five types that kernels are compiled for, with their differences kept."""
    if pixels.dtype.char in "BHfd":
        return pixels
    if pixels.dtype.kind == "f":
        return pixels.astype(np.float32 if pixels.itemsize < 4 else np.float64)
    low, high = int(pixels.min()), int(pixels.max())
    if high - low > 2**53:
        raise PictureError(
            f"the image spans {low} to {high}, too far to compare exactly: convert it to floats"
        )
    # Wrapping round in a signed subtraction is undone by reading the result as unsigned.
    shifted: Array = (pixels - pixels.dtype.type(low)).view(f"u{pixels.itemsize}")
    return shifted if shifted.itemsize == 1 else shifted.astype(np.uint16 if high - low < 2**16 else np.int64)


@lru_cache(maxsize=256)
def make_sampler(ring: Ring, width: int, dtype: np.dtype[Any]) -> Sampler:
    """The sampler for pixels that had `dtype` before `comparable`."""
    steps = ring.taps[..., 0] * width + ring.taps[..., 1]
    if dtype.itemsize == 1:
        exact = ring.weights * 2**WEIGHT_BITS
        weights = 4 * np.rint(exact / 4)  # Multiples of 4, which mirrored samples' shared factors need.
        weights[:, 0] += 2**WEIGHT_BITS - weights.sum(axis=1)
        # The errors sum to zero, so half their sizes bound the result's. Sorting gives mirrors one sum.
        tolerance = np.ceil(255 * np.sort(np.abs(weights - exact), axis=1).sum(axis=1) / 2)
        table = np.column_stack([weights, tolerance]).astype(np.int32)
    else:
        # A sample's place is rounded to float64, the more coarsely the farther out it lies.
        share = 2.0**-49 * ring.reach + _float_tolerance(dtype)
        table = np.column_stack([ring.weights, np.full(ring.points, share)])
        table = table.astype(np.float32 if dtype.char in "ef" else np.float64)
    return Sampler(steps, table, ring.reach * (width + 1))


def _float_tolerance(dtype: np.dtype[Any]) -> float:
    if dtype.kind != "f":
        return 0
    # float16 is compared in float32, so only its own rounding needs room; four units would be a grey level.
    return float(np.finfo(dtype).eps) * (1 if dtype.itemsize == 2 else 4)


def _compare(center: Any, taps: Any, weights: Any) -> tuple[Any, Any]:
    """A sample minus its centre, and the tolerance. Exists only in kernels, where the pixel type picks a form."""
    raise TypeError("only kernels can call this")


@overload(_compare)
def _compare_for(center: Any, taps: Any, weights: Any) -> Callable[..., Any]:
    def in_fixed_point(center: Any, taps: Any, weights: Any) -> Any:
        upper = add(multiply(weights[0], np.int32(taps[0])), multiply(weights[1], np.int32(taps[1])))
        lower = add(multiply(weights[2], np.int32(taps[2])), multiply(weights[3], np.int32(taps[3])))
        return subtract(add(upper, lower), multiply(np.int32(center), 1 << WEIGHT_BITS)), weights[4]

    def in_integers(center: Any, taps: Any, weights: Any) -> Any:
        level = np.float64(center)  # Exact, as are the differences, for any pixels that are `comparable`.
        near, across, down, far = taps[0] - level, taps[1] - level, taps[2] - level, taps[3] - level
        # A mirror swaps the middle two terms, so they are added to each other first.
        difference = weights[0] * near + (weights[1] * across + weights[2] * down) + weights[3] * far
        return difference, weights[4] * max(abs(near), abs(across), abs(down), abs(far))

    def in_floats(center: Any, taps: Any, weights: Any) -> Any:
        near, across, down, far = taps[0] - center, taps[1] - center, taps[2] - center, taps[3] - center
        difference = weights[0] * near + (weights[1] * across + weights[2] * down) + weights[3] * far
        return difference, weights[4] * max(abs(taps[0]), abs(taps[1]), abs(taps[2]), abs(taps[3]))

    if center == types.uint8:
        return in_fixed_point
    return in_integers if isinstance(center, types.Integer) else in_floats


@kernel
def _tap_runs(pixels: Array, start: int, steps: Array) -> tuple[Array, Array, Array, Array]:
    return (
        pixels[start + steps[0] :],
        pixels[start + steps[1] :],
        pixels[start + steps[2] :],
        pixels[start + steps[3] :],
    )


@kernel
def differences(pixels: Array, start: int, steps: Array, weights: Array, out: Array) -> None:
    """One sample minus the centre, for the centres from `start` on; a tie gives exactly zero.

    `steps` and `weights` are that sample's rows of a `Sampler`.
    """
    centers = pixels[start:]
    near, across, down, far = _tap_runs(pixels, start, steps)
    shares = (weights[0], weights[1], weights[2], weights[3], weights[4])
    for x in range(len(out)):
        difference, tolerance = _compare(centers[x], (near[x], across[x], down[x], far[x]), shares)
        out[x] = difference if abs(difference) > tolerance else 0


@kernel
def ring_bits(steps: Array, weights: Array, pixels: Array, start: int, planes: Array) -> None:
    """Fill the planes of bits for the centres from `start` on, one sample at a time."""
    for first in range(0, planes.shape[1], _BLOCK):
        centers = pixels[start + first :]
        for sample in range(len(steps)):
            plane = planes[sample // 8, first : first + _BLOCK]
            bit = np.uint8(1 << sample % 8)
            if sample % 8 == 0:
                for x in range(len(plane)):
                    plane[x] = 0
            near, across, down, far = _tap_runs(pixels, start + first, steps[sample])
            row = weights[sample]
            shares = (row[0], row[1], row[2], row[3], row[4])
            if steps[sample, 0] == steps[sample, 3]:
                # On a pixel itself, so there is nothing to interpolate.
                for x in range(len(plane)):
                    plane[x] |= bit if _at_least(near[x], centers[x], shares[4]) else np.uint8(0)
            else:
                for x in range(len(plane)):
                    difference, tolerance = _compare(
                        centers[x], (near[x], across[x], down[x], far[x]), shares
                    )
                    plane[x] |= bit if difference >= -tolerance else np.uint8(0)


@kernel
def signs_and_magnitudes(
    steps: Array, weights: Array, pixels: Array, start: int, planes: Array, magnitudes: Array
) -> None:
    """`ring_bits` into zeroed planes, and each difference's size in fixed point. For uint8 and float32."""
    for first in range(0, planes.shape[1], _BLOCK):
        centers = pixels[start + first :]
        for sample in range(len(steps)):
            plane, sizes = planes[sample // 8, first : first + _BLOCK], magnitudes[sample, first:]
            bit = np.uint8(1 << sample % 8)
            near, across, down, far = _tap_runs(pixels, start + first, steps[sample])
            row = weights[sample]
            shares = (row[0], row[1], row[2], row[3], row[4])
            if steps[sample, 0] == steps[sample, 3]:
                for x in range(len(plane)):
                    pixel, center = near[x], centers[x]
                    plane[x] |= bit if _at_least(pixel, center, shares[4]) else np.uint8(0)
                    sizes[x] = to_fixed(_distance(pixel, center))
            else:
                for x in range(len(plane)):
                    difference, tolerance = _compare(
                        centers[x], (near[x], across[x], down[x], far[x]), shares
                    )
                    plane[x] |= bit if difference >= -tolerance else np.uint8(0)
                    sizes[x] = to_fixed(abs(difference))


def _distance(pixel: Any, center: Any) -> Any:
    """How far apart two pixels are, in their own type. Exists only in kernels."""
    raise TypeError("only kernels can call this")


@overload(_distance, strict=False)
def _distance_for(pixel: Any, center: Any) -> Callable[..., Any]:
    if isinstance(pixel, types.Integer):
        return lambda pixel, center: subtract(max(pixel, center), min(pixel, center))
    return lambda pixel, center: abs(pixel - center)


def to_fixed(size: Any) -> Any:
    """A pixel, or the size of a difference, rounded to uint16 fixed point. Exists only in kernels."""
    raise TypeError("only kernels can call this")


@overload(to_fixed, strict=False)
def _to_fixed_for(size: Any) -> Callable[..., Any]:
    if size == types.uint8:
        return lambda size: multiply(np.uint16(size), FIXED_ONE)
    if size == types.int32:
        shift = WEIGHT_BITS - FIXED_ONE.bit_length() + 1
        return lambda size: np.uint16(shift_down(add(size, 1 << shift - 1), shift))
    white, half = np.float32(255 * FIXED_ONE), np.float32(0.5)
    return lambda size: np.uint16(np.int32(min(size * white, white) + half))


def _at_least(pixel: Any, center: Any, tolerance: Any) -> bool:
    """Whether a sample that lies on a pixel is at least the centre. Exists only in kernels."""
    raise TypeError("only kernels can call this")


@overload(_at_least, strict=False)
def _at_least_for(pixel: Any, center: Any, tolerance: Any) -> Callable[..., Any]:
    if isinstance(pixel, types.Integer):
        return lambda pixel, center, tolerance: pixel >= center
    return lambda pixel, center, tolerance: pixel - center >= -tolerance * abs(pixel)
