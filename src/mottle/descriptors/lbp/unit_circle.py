"""Sign bits for 8 points at radius 1, all in one pass.

Twice a diagonal sample's difference is ``(corner - centre) + (√2 - 1)·sides``, where ``sides`` sums the
differences of the two pixels beside the corner. On 8- and 16-bit input every bit is exact.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from mottle._core.arrays import Array
from mottle._numba.integers import add, multiply_high, subtract
from mottle._numba.jit import kernel

_SLOPE = math.sqrt(2) - 1


def _bits(centre: Any, beside: Any, following: Any, corner: Any, slack: Any) -> tuple[bool, bool]:
    """The bits of a side sample and of the diagonal one after it. Exists only in kernels."""
    raise TypeError("only kernels can call this")


@overload(_bits)
def _bits_for(centre: Any, beside: Any, following: Any, corner: Any, slack: Any) -> Callable[..., Any]:
    def of_bytes(centre: Any, beside: Any, following: Any, corner: Any, slack: Any) -> Any:
        # The other term is whole, so the product may be rounded down, and 27146 / 2¹⁶ rounds down as √2 - 1
        # does for all possible sides.
        level = np.int16(centre)
        sides = add(subtract(np.int16(beside), level), subtract(np.int16(following), level))
        return beside >= centre, multiply_high(sides, np.int16(27146)) >= subtract(level, np.int16(corner))

    def of_words(centre: Any, beside: Any, following: Any, corner: Any, slack: Any) -> Any:
        level = np.int32(centre)
        sides = add(subtract(np.int32(beside), level), subtract(np.int32(following), level))
        return beside >= centre, _SLOPE * sides >= subtract(level, np.int32(corner))

    real: Any = np.float32 if centre == types.float32 else np.float64
    slope, two = real(_SLOPE), real(2)

    def of_floats(centre: Any, beside: Any, following: Any, corner: Any, slack: Any) -> Any:
        twice = (corner - centre) + slope * ((beside - centre) + (following - centre))
        largest = max(abs(centre), abs(beside), abs(following), abs(corner))
        return beside - centre >= -slack * abs(beside), twice >= -two * slack * largest

    return {types.uint8: of_bytes, types.uint16: of_words}.get(centre, of_floats)


@kernel
def unit_circle_bits(width: int, weights: Array, pixels: Array, start: int, planes: Array) -> None:
    """Fill the one plane of bits. ``weights`` is a `Sampler`'s, of which only the slack is used."""
    above, level, below = pixels[start - width - 1 :], pixels[start - 1 :], pixels[start + width - 1 :]
    slack = weights[0, 4]
    for x in range(planes.shape[1]):
        centre, east, north, west, south = level[x + 1], level[x + 2], above[x + 1], level[x], below[x + 1]
        bit0, bit1 = _bits(centre, east, north, above[x + 2], slack)
        bit2, bit3 = _bits(centre, north, west, above[x], slack)
        bit4, bit5 = _bits(centre, west, south, below[x], slack)
        bit6, bit7 = _bits(centre, south, east, below[x + 2], slack)
        planes[0, x] = (
            bit0 | bit1 << 1 | bit2 << 2 | bit3 << 3 | bit4 << 4 | bit5 << 5 | bit6 << 6 | bit7 << 7
        )
