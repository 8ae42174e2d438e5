"""Resizing one picture."""

import math
from typing import Any

import cv2
import numpy as np

from mottle.arrays import Array
from mottle.descriptors.pixels import kernel_ready
from mottle.jit import kernel

_STEEP = 4
"""OpenCV has a quick way for whole ratios, but from this one adding whole rows first is quicker still."""


def resized(pixels: Array, shape: tuple[int, int]) -> Array:
    """Average areas to shrink, so that fine texture does not alias; interpolate linearly to enlarge.

    The picture is grey or colour, and ``shape`` is (height, width). Each axis follows the rule by itself.
    An 8-bit result is within one level of the exact average.

    >>> resized(np.array([[0, 10, 20, 40]], np.uint8), (2, 2)).tolist()
    [[5, 30], [5, 30]]
    """
    if pixels.shape[:2] == shape:
        return pixels
    height, width = min(shape[0], pixels.shape[0]), min(shape[1], pixels.shape[1])
    whole = pixels.shape[0] % height == 0 and pixels.shape[1] % width == 0
    if pixels.dtype == np.uint8 and (not whole or pixels.shape[0] >= _STEEP * height):
        # Only whole rows add up in vectors, so the columns take their turn as rows.
        pixels = cv2.transpose(_lowered(cv2.transpose(_lowered(pixels, height)), width))
    elif pixels.shape[:2] != (height, width):
        pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    if pixels.shape[:2] != shape:
        pixels = cv2.resize(pixels, shape[::-1], interpolation=cv2.INTER_LINEAR)
    return pixels


def _lowered(pixels: Array, height: int) -> Array:
    rows = kernel_ready(pixels).reshape(len(pixels), -1)
    out = np.empty((height, rows.shape[1]), np.uint8)
    _average_rows(rows, np.zeros(rows.shape[1], np.float32), out)
    return out.reshape(height, *pixels.shape[1:])


@kernel
def _average_rows(rows: Array, sums: Array, out: Array) -> None:
    ratio = len(rows) / len(out)
    for row in range(len(out)):
        top, bottom = row * ratio, (row + 1) * ratio
        for y in range(int(top), min(math.ceil(bottom), len(rows))):
            share: Any = np.float32((min(y + 1, bottom) - max(y, top)) / ratio)
            for x in range(rows.shape[1]):
                sums[x] += share * np.float32(rows[y, x])
        for x in range(rows.shape[1]):
            out[row, x] = np.int32(np.rint(sums[x]))
            sums[x] = 0
