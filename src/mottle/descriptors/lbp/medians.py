"""Median filters for stacks of uint8 or uint16."""

import cv2
import numpy as np

from mottle._core.arrays import Array, Integers
from mottle._numba.integers import add
from mottle._numba.jit import kernel

WIDEST = 15
"""The widest window whose pixels a byte can count."""

_BLOCK = 2048
_WIDE = 80
"""The width from which OpenCV is quicker."""


def inner_medians(stack: Integers, window: int) -> Integers:
    """The median of each pixel's square window. Those whose window crosses a border mean nothing.

    >>> print(inner_medians(np.arange(49, dtype=np.uint8).reshape(1, 7, 7), 7)[0, 3, 3])
    24
    """
    width = stack.shape[2]
    if window == 1:
        return stack
    # OpenCV's sorting networks stop at 5, and take the ends of each row one pixel at a time.
    if window <= 5 and width >= _WIDE:
        return np.asarray(cv2.medianBlur(stack.reshape(-1, width), window), stack.dtype).reshape(stack.shape)
    medians = np.zeros_like(stack)
    border = window // 2 * (width + 1)
    trials, counts = np.empty(_BLOCK, stack.dtype), np.empty(_BLOCK, np.uint8)
    _select(stack.ravel(), width, int(window), trials, counts, medians.ravel()[border:-border])
    return medians


@kernel
def _select(pixels: Array, width: int, window: int, trials: Array, counts: Array, out: Array) -> None:
    """Build medians from the top bit down: a bit stays if over half of the window is at least the result."""
    half = np.uint8(window * window // 2)
    for first in range(0, len(out), _BLOCK):
        medians = out[first : first + _BLOCK]
        for place in range(8 * pixels.itemsize - 1, -1, -1):
            bit = 1 << place
            for x in range(len(medians)):
                trials[x], counts[x] = medians[x] | bit, 0
            for row in range(window):
                at = first + row * width
                values = pixels[at:]
                for x in range(len(medians)):
                    counts[x] = add(counts[x], np.uint8(values[x] >= trials[x]))
                for column in range(1, window, 2):
                    values = pixels[at + column :]
                    for x in range(len(medians)):
                        pair = add(np.uint8(values[x] >= trials[x]), np.uint8(values[x + 1] >= trials[x]))
                        counts[x] = add(counts[x], pair)
            for x in range(len(medians)):
                medians[x] = max(medians[x], trials[x] * (counts[x] > half))
