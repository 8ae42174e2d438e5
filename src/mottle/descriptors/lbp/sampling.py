"""Compares a ring's samples with their centre, for a run of pixels at a time.

Kernels see a picture, or a whole stack, as one flat run, in which a tap is a fixed step from its centre.
Rings near a border wrap into the next row or picture, and callers leave those pixels out.

A sample is *at least* its centre when their difference is at least minus the *slack*, which is as large as
the arithmetic's worst error. So a tie is never lost:

    uint8           int32, with weights scaled by 2²³ that sum to exactly that; a fixed slack
    other integers  float64 on exact differences; slack in proportion to the largest of them
    floats          the input's own type; slack in proportion to the largest tap
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from mottle._core.arrays import Array, Integers
from mottle._numba.integers import add, multiply, shift_down, subtract
from mottle._numba.jit import kernel
from mottle.descriptors.lbp.ring import Ring
from mottle.errors import PictureError

WEIGHT_BITS = 23
"""Differences of uint8 pixels come in units of 2 to the minus this power."""

STEPS = 256
"""Magnitudes are whole numbers of steps, this many to an 8-bit grey level."""

_BLOCK = 2048
"""Pixels that get a pass for each sample before the next ones do, so that they stay in the nearest cache."""


class Sampler(NamedTuple):
    """A ring laid out for pictures of one width and type."""

    steps: Integers
    """(points, 4) distances from a centre to its taps in the flat run."""

    weights: Array
    """(points, 5): the taps' weights and then the slack, in the type that differences have."""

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
    """The sampler for pixels that had ``dtype`` before `comparable`."""
    steps = ring.taps[..., 0] * width + ring.taps[..., 1]
    if dtype.itemsize == 1:
        exact = ring.weights * 2**WEIGHT_BITS
        weights = 4 * np.rint(exact / 4)  # Multiples of 4, which mirrored samples' shared factors need.
        weights[:, 0] += 2**WEIGHT_BITS - weights.sum(axis=1)
        # The errors sum to zero, so half their sizes bound the result's. Sorting gives mirrors one sum.
        slack = np.ceil(255 * np.sort(np.abs(weights - exact), axis=1).sum(axis=1) / 2)
        table = np.column_stack([weights, slack]).astype(np.int32)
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
    """A sample minus its centre, and the slack. Exists only in kernels, where the pixel type picks a form."""
    raise TypeError("only kernels can call this")


@overload(_compare)
def _compare_for(center: Any, taps: Any, weights: Any) -> Callable[..., Any]:
    def in_fixed_point(center: Any, taps: Any, weights: Any) -> Any:
        upper = add(multiply(weights[0], np.int32(taps[0])), multiply(weights[1], np.int32(taps[1])))
        lower = add(multiply(weights[2], np.int32(taps[2])), multiply(weights[3], np.int32(taps[3])))
        return subtract(add(upper, lower), multiply(np.int32(center), 1 << WEIGHT_BITS)), weights[4]

    whole: Any = np.int32 if center == types.uint16 else np.int64

    def in_integers(center: Any, taps: Any, weights: Any) -> Any:
        near, across = whole(whole(taps[0]) - whole(center)), whole(whole(taps[1]) - whole(center))
        down, far = whole(whole(taps[2]) - whole(center)), whole(whole(taps[3]) - whole(center))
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
    """One sample minus the centre, for the centres from ``start`` on; a tie gives exactly zero.

    ``steps`` and ``weights`` are that sample's rows of a `Sampler`.
    """
    centers = pixels[start:]
    near, across, down, far = _tap_runs(pixels, start, steps)
    shares = (weights[0], weights[1], weights[2], weights[3], weights[4])
    for x in range(len(out)):
        difference, slack = _compare(centers[x], (near[x], across[x], down[x], far[x]), shares)
        out[x] = difference if abs(difference) > slack else 0


@kernel
def ring_bits(steps: Array, weights: Array, pixels: Array, start: int, planes: Array) -> None:
    """Fill the planes of bits for the centres from ``start`` on, one sample at a time."""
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
                    difference, slack = _compare(centers[x], (near[x], across[x], down[x], far[x]), shares)
                    plane[x] |= bit if difference >= -slack else np.uint8(0)


@kernel
def signs_and_magnitudes(
    steps: Array, weights: Array, pixels: Array, start: int, planes: Array, magnitudes: Array
) -> None:
    """`ring_bits` into zeroed planes, and each difference's size in `STEPS`. For uint8 and float32."""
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
                    sizes[x] = in_steps(_distance(pixel, center))
            else:
                for x in range(len(plane)):
                    difference, slack = _compare(centers[x], (near[x], across[x], down[x], far[x]), shares)
                    plane[x] |= bit if difference >= -slack else np.uint8(0)
                    sizes[x] = in_steps(abs(difference))


def _distance(pixel: Any, center: Any) -> Any:
    """How far apart two pixels are, in their own type. Exists only in kernels."""
    raise TypeError("only kernels can call this")


@overload(_distance, strict=False)
def _distance_for(pixel: Any, center: Any) -> Callable[..., Any]:
    if isinstance(pixel, types.Integer):
        return lambda pixel, center: subtract(max(pixel, center), min(pixel, center))
    return lambda pixel, center: abs(pixel - center)


def in_steps(size: Any) -> Any:
    """A pixel, or the size of a difference, to the nearest of `STEPS` as uint16. Exists only in kernels."""
    raise TypeError("only kernels can call this")


@overload(in_steps, strict=False)
def _in_steps_for(size: Any) -> Callable[..., Any]:
    if size == types.uint8:
        return lambda size: multiply(np.uint16(size), STEPS)
    if size == types.int32:
        shift = WEIGHT_BITS - STEPS.bit_length() + 1
        return lambda size: np.uint16(shift_down(add(size, 1 << shift - 1), shift))
    white, half = np.float32(255 * STEPS), np.float32(0.5)
    return lambda size: np.uint16(np.int32(min(size * white, white) + half))


def _at_least(pixel: Any, center: Any, slack: Any) -> bool:
    """Whether a sample that lies on a pixel is at least the centre. Exists only in kernels."""
    raise TypeError("only kernels can call this")


@overload(_at_least, strict=False)
def _at_least_for(pixel: Any, center: Any, slack: Any) -> Callable[..., Any]:
    if isinstance(pixel, types.Integer):
        return lambda pixel, center, slack: pixel >= center
    return lambda pixel, center, slack: pixel - center >= -slack * abs(pixel)
