"""Gaussian blur whose result does not depend on a pixel's position, so that tiles agree exactly."""

import math
from functools import lru_cache
from typing import Any, Literal, TypeAlias

import numpy as np

from mottle._core.arguments import require_between
from mottle._core.arrays import Array, Floats, Integers
from mottle._numba.intrinsics import LANES, load, repeat, store
from mottle._numba.jit import kernel
from mottle.imageops.checks import kernel_ready

Border: TypeAlias = Literal["reflect", "edge"]

LARGEST_SIGMA = 64


def blur_reach(sigma: float) -> int:
    """How many pixels `blurred` looks beyond a pixel: three times `sigma`, rounded up.

    >>> blur_reach(0), blur_reach(0.5), blur_reach(2)
    (0, 2, 6)
    """
    require_between("blur", sigma, 0, LARGEST_SIGMA)
    return math.ceil(3 * sigma)


def blurred(stack: Array, sigma: float) -> Array:
    """Each grey or colour picture under a Gaussian, mirrored about its outermost pixels.

    Flat regions keep their exact value, and a tile with a margin of `blur_reach` gives exactly what the
    whole picture gives.

    >>> blurred(np.array([[[0, 0, 0, 100, 0, 0, 0]]], np.uint8), 0.5).tolist()
    [[[0, 0, 11, 79, 11, 0, 0]]]
    """
    reach = blur_reach(sigma)
    if reach == 0 or stack.size == 0:
        return stack
    return gaussian(stack, sigma, reach, "reflect", np.empty(stack.shape, stack.dtype.newbyteorder("=")))


def gaussian(stack: Array, sigma: float, reach: int, border: Border, out: Array) -> Array:
    """Fill a contiguous `out` as `blurred` does, with any reach, and a border in the words of `np.pad`."""
    count, height, width = stack.shape[:3]
    channels = math.prod(stack.shape[3:])
    rows, columns = _sources(height, reach, 1, border), _sources(width, reach, channels, border)
    band = min(height, max(32, 4 * reach))
    # Zeros, since stray subnormal numbers in the spare lanes would be slow.
    padded = np.zeros((band + 2 * reach) * len(columns) + 2 * LANES, np.float32)
    halfway = np.zeros(band * len(columns) + 2 * LANES, np.float32)
    pictures = kernel_ready(stack).reshape(count, height, -1)
    rounding = 0.5 if stack.dtype.kind == "u" else 0.0
    weights, lines = _weights(float(sigma), reach), out.reshape(pictures.shape)
    _blur(pictures, weights, rows, columns, channels, rounding, padded, halfway, lines)
    return out


def guided(planes: Floats, guide: Floats, sigma: float, flat_variance: float) -> Floats:
    """The guided filter (He, Sun and Tang, 2010) in Gaussian windows: a blur that stops at the edges of `guide`.

    `planes` are (n, height, width). Where `guide` varies less than `flat_variance`, they are blurred twice.
    It looks twice as far as `blurred`.

    >>> step = np.array([[0, 0, 1, 1]], np.float32)
    >>> guided(step[None], step, 2, 1e-6).round(2).tolist()
    [[[0.0, 0.0, 1.0, 1.0]]]
    """
    mean, square = blurred(np.stack([guide, guide * guide]), sigma)
    means = blurred(planes, sigma)
    slopes = (blurred(planes * guide, sigma) - means * mean) / (
        square - mean * mean + np.float32(flat_variance)
    )
    return np.asarray(blurred(slopes, sigma) * guide + blurred(means - slopes * mean, sigma))


@lru_cache(maxsize=64)
def _weights(sigma: float, reach: int) -> Floats:
    """The weights at distances 1 to the reach. The centre has what they leave of 1."""
    bell = np.exp(-0.5 * (np.arange(1, reach + 1) / max(sigma, 0.01)) ** 2)
    return np.asarray(bell / (1 + 2 * bell.sum()), np.float32)


@lru_cache(maxsize=1024)
def _sources(length: int, reach: int, channels: int, border: Border) -> Integers:
    """Where each value of a padded line comes from."""
    places = np.pad(np.arange(length), reach, mode=border)
    return (places[:, None] * channels + np.arange(channels)).astype(np.uint32).ravel()


@kernel
def _convolve(values: Array, weights: Array, step: Any, count: Any, out: Array) -> None:
    """Blur a flat run along neighbours `step` apart. `out[0]` is centred on the first with all its taps.

    Both arrays need room for two vectors beyond the run.
    """
    middle = len(weights) * step
    # Two vectors at a time, so that neither sum waits for its own last term.
    for at in range(0, count, 2 * LANES):
        left, right = load(values, middle + at), load(values, middle + at + LANES)
        twice_left, twice_right = left + left, right + right
        before = after = middle + at
        for tap in range(len(weights)):
            before, after, weight = before - step, after + step, repeat(weights[tap])
            left = left + weight * ((load(values, before) + load(values, after)) - twice_left)
            right = right + weight * (
                (load(values, before + LANES) + load(values, after + LANES)) - twice_right
            )
        store(out, at, left)
        store(out, at + LANES, right)


@kernel
def _blur(
    pictures: Array,
    weights: Array,
    rows: Array,
    columns: Array,
    channels: int,
    rounding: float,
    padded: Array,
    halfway: Array,
    out: Array,
) -> None:
    height, width = pictures.shape[1:]
    reach, stride = len(weights), len(columns)
    margin, band, half = reach * channels, (len(halfway) - 2 * LANES) // stride, np.float32(rounding)
    for picture in range(len(pictures)):
        for top in range(0, height, band):
            lines = min(band, height - top)
            for y in range(lines + 2 * reach):
                # Unsigned indices skip Numba's check for negative ones.
                row, line = rows[top + y], np.uint64(y * stride)
                inner, beyond = line + np.uint64(margin), np.uint64(margin + width)
                for x in range(np.uint64(width)):
                    padded[inner + x] = pictures[picture, row, x]
                for x in range(np.uint64(margin)):
                    padded[line + x] = pictures[picture, row, columns[x]]
                    padded[line + beyond + x] = pictures[picture, row, columns[beyond + x]]
            _convolve(padded, weights, stride, lines * stride, halfway)
            _convolve(halfway, weights, channels, lines * stride - 2 * margin, padded)
            for y in range(lines):
                line = np.uint64(y * stride)
                for x in range(np.uint64(width)):
                    out[picture, top + y, x] = padded[line + x] + half
