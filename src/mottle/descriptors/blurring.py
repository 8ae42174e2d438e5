"""Gaussian blur whose result does not depend on a pixel's position, so that tiles agree exactly."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from mottle.arrays import Array, Floats, Integers
from mottle.descriptors.pixels import kernel_ready
from mottle.errors import require_between
from mottle.jit import kernel

LARGEST_SIGMA = 128
_PIECE = 2048
"""Values that take all their taps together, while they are in the processor's cache."""


def blur_reach(sigma: float) -> int:
    """How many pixels `blurred` looks beyond a pixel: three times ``sigma``, rounded up.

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
    count, height, width = stack.shape[:3]
    channels = math.prod(stack.shape[3:])
    rows, columns = _mirrored(height, reach, 1), _mirrored(width, reach, channels)
    band = min(height, max(32, 4 * reach))
    padded = np.empty((band + 2 * reach, len(columns)), np.float32)
    halfway = np.empty(band * len(columns), np.float32)
    pictures = kernel_ready(stack).reshape(count, height, -1)
    out = np.empty_like(pictures)
    rounding = np.float32(0.5 if stack.dtype.kind == "u" else 0)
    _blur(pictures, _weights(float(sigma)), rows, columns, channels, rounding, padded, halfway, out)
    return out.reshape(stack.shape)


@lru_cache(maxsize=64)
def _weights(sigma: float) -> Floats:
    """The weights at distances 1 to the reach. The centre has what they leave of 1."""
    bell = np.exp(-0.5 * (np.arange(1, blur_reach(sigma) + 1) / max(sigma, 0.01)) ** 2)
    return np.asarray(bell / (1 + 2 * bell.sum()), np.float32)


@lru_cache(maxsize=64)
def _mirrored(length: int, reach: int, channels: int) -> Integers:
    """Where each value of a padded line comes from."""
    places = np.pad(np.arange(length), reach, mode="reflect")
    return (places[:, None] * channels + np.arange(channels)).astype(np.uint32).ravel()


@kernel
def _convolve(values: Array, weights: Array, step: Any, count: Any, out: Array) -> None:
    """Blur a flat run along neighbours ``step`` apart. ``out[0]`` is centred on the first with all its taps."""
    for start in range(0, count, _PIECE):
        middle = start + len(weights) * step
        piece, centre = out[start : min(start + _PIECE, count)], values[middle:]
        for at in range(len(piece)):
            piece[at] = centre[at]
        for tap in range(len(weights)):
            before, after = values[middle - (tap + 1) * step :], values[middle + (tap + 1) * step :]
            weight = weights[tap]
            for at in range(len(piece)):
                piece[at] += weight * ((before[at] + after[at]) - (centre[at] + centre[at]))


@kernel
def _blur(
    pictures: Array,
    weights: Array,
    rows: Array,
    columns: Array,
    channels: int,
    rounding: Any,
    padded: Array,
    halfway: Array,
    out: Array,
) -> None:
    height, width = pictures.shape[1:]
    reach, stride = len(weights), len(columns)
    margin, band = reach * channels, len(padded) - 2 * reach
    flat = padded.reshape(padded.size)
    for picture in range(len(pictures)):
        for top in range(0, height, band):
            lines = min(band, height - top)
            for y in range(lines + 2 * reach):
                source, inner = pictures[picture, rows[top + y]], padded[y, margin:]
                for x in range(width):
                    inner[x] = source[x]
                for x in range(margin):
                    padded[y, x] = source[columns[x]]
                    inner[width + x] = source[columns[margin + width + x]]
            _convolve(flat, weights, stride, lines * stride, halfway)
            _convolve(halfway, weights, channels, lines * stride - 2 * margin, flat)
            for y in range(lines):
                for x in range(width):
                    out[picture, top + y, x] = padded[y, x] + rounding
