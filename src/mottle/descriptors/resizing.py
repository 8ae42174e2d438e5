"""Resizing one picture."""

import math
from typing import Any

import cv2
import numpy as np

from mottle.arrays import Array
from mottle.descriptors.pixels import kernel_ready
from mottle.jit import kernel

_STEEP = 4
"""From this ratio of heights, adding whole rows first beats OpenCV, which narrows every row first."""


def resized(pixels: Array, shape: tuple[int, int]) -> Array:
    """Average areas to shrink, so that fine texture does not alias; interpolate linearly to enlarge.

    The picture is grey or colour, and ``shape`` is (height, width). Each axis follows the rule by itself.

    >>> resized(np.array([[0, 10, 20, 40]], np.uint8), (2, 2)).tolist()
    [[5, 30], [5, 30]]
    """
    height, width = min(shape[0], pixels.shape[0]), min(shape[1], pixels.shape[1])
    if pixels.dtype == np.uint8 and pixels.shape[0] >= _STEEP * height:
        pixels = _shrunk_steeply(pixels, height, width)
    elif pixels.shape[:2] != (height, width):
        pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    if pixels.shape[:2] != shape:
        pixels = cv2.resize(pixels, shape[::-1], interpolation=cv2.INTER_LINEAR)
    return pixels


def _shrunk_steeply(pixels: Array, height: int, width: int) -> Array:
    rows = kernel_ready(pixels).reshape(len(pixels), -1)
    low = np.zeros((height, rows.shape[1]), np.float32)
    _average_rows(rows, low)
    small = cv2.resize(low.reshape(height, *pixels.shape[1:]), (width, height), interpolation=cv2.INTER_AREA)
    return cv2.convertScaleAbs(small)


@kernel
def _average_rows(rows: Array, out: Array) -> None:
    ratio = len(rows) / len(out)
    for row in range(len(out)):
        top, bottom = row * ratio, (row + 1) * ratio
        for y in range(int(top), min(math.ceil(bottom), len(rows))):
            share: Any = np.float32((min(y + 1, bottom) - max(y, top)) / ratio)
            for x in range(rows.shape[1]):
                out[row, x] += share * np.float32(rows[y, x])
