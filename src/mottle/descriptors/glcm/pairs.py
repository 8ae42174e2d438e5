"""Grey levels, and the offsets that pair them. An offset is (rows down, columns right)."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mottle._core import limits
from mottle._core.arguments import require_whole
from mottle._core.arrays import Array, Integers
from mottle.errors import OptionError, PictureError

Offset = tuple[int, int]

DIRECTIONS: tuple[Offset, ...] = ((0, 1), (1, 1), (1, 0), (1, -1))
"""East, south-east, south and south-west: mahotas' order."""

MOST_LEVELS = 256
_MOST_OFFSETS = 1024


def checked_offsets(offsets: ArrayLike) -> list[Offset]:
    """A user's (row, column) pair or sequence of them, as a list.

    >>> checked_offsets((0, 2))
    [(0, 2)]
    """
    pairs = np.atleast_2d(np.array(offsets, dtype=object))
    if pairs.shape[1:] != (2,) or not 0 < len(pairs) <= _MOST_OFFSETS:
        raise OptionError(
            f"offsets={offsets!r} is not usable: give 1 to {_MOST_OFFSETS} (row, column) pairs, such as [(0, 1)]"
        )
    far = limits.PICTURE_PIXELS
    checked = [
        (require_whole("offset", row, -far, far), require_whole("offset", column, -far, far))
        for row, column in pairs.tolist()
    ]
    if (0, 0) in checked:
        raise OptionError(
            "the offset (0, 0) pairs each pixel with itself: move by at least one row or column"
        )
    return checked


def require_room(shape: tuple[int, ...], offset: Offset) -> None:
    """Refuse a picture that holds no pair at an offset."""
    if abs(offset[0]) >= shape[0] or abs(offset[1]) >= shape[1]:
        raise PictureError(
            f"too small: it is {shape[1]}×{shape[0]} pixels, and pairs at the offset {offset} need "
            f"{abs(offset[1]) + 1}×{abs(offset[0]) + 1}"
        )


def quantised(stack: Array, levels: int) -> Integers:
    """Which of ``levels`` equal steps from black to white each pixel lies in, as uint8.

    >>> quantised(np.array([[[0, 63, 64, 255]]], np.uint8), 4).tolist()
    [[[0, 0, 1, 3]]]
    """
    if stack.dtype != np.uint8:
        # The nudge keeps a value on a step's edge from falling short by rounding.
        steps = stack * np.float32(levels)
        steps += np.float32(1e-4)
        return np.asarray(np.clip(steps, 0, levels - 1, out=steps), dtype=np.uint8)
    if levels == MOST_LEVELS:
        return stack
    rows = cv2.LUT(stack.reshape(-1, stack.shape[2]), _byte_levels(levels))
    return np.asarray(rows, dtype=np.uint8).reshape(stack.shape)


@lru_cache
def _byte_levels(levels: int) -> Integers:
    return quantised(np.arange(256, dtype=np.float32) / 255, levels)
