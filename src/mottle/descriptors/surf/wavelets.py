"""Haar wavelets on integral images, and the terms of upright SURF's sums.

Wavelets are centred on the corners between pixels: corner (i, j) is the top left of pixel (i, j). ``dx`` is the
right half less the left, and ``dy`` the lower half less the upper.
"""

import numpy as np

from mottle._core.arrays import Floats, Integers
from mottle._numba.jit import kernel
from mottle.descriptors.dense.points import CELLS
from mottle.descriptors.dense.sums import Taps, blank_maps
from mottle.descriptors.dense.tiles import Tile

SAMPLES = 20
"""Wavelets along a window's side. The paper's scale s is the distance between them."""

STEPS = np.arange(SAMPLES) - (SAMPLES - 1) / 2
WEIGHTS = np.exp(-0.5 * (STEPS / 3.3) ** 2)


def half_side(window: int, scales: int = 1) -> int:
    """Whole pixels in half the side of a wavelet that is ``2 * scales`` times the paper's s."""
    return max((scales * window + SAMPLES // 2) // SAMPLES, 1)


def profile(window: int) -> Taps:
    """The corners nearest an upright window's samples, as offsets from its point, and their weights."""
    outward = np.floor(STEPS[SAMPLES // 2 :] * window / SAMPLES).astype(np.int64)
    return np.concatenate([-outward[::-1], outward + 1]).reshape(CELLS, -1), WEIGHTS.reshape(CELLS, -1)


def upright_maps(tile: Tile, half: int) -> Floats:
    """The eight terms of SURF's sums at each corner of a tile whose margin is ``half``."""
    maps = blank_maps(len(tile.pixels), tile.rows.length + 1, tile.columns.length + 1)
    _respond(integral_images(tile.pixels), half, np.empty((2, tile.columns.length + 1), np.float32), maps)
    return maps


def integral_images(pixels: Floats) -> Integers:
    """Integers, so that flat regions cancel exactly. They may wrap round, since any wavelet's response fits."""
    integrals = np.zeros((len(pixels), pixels.shape[1] + 1, pixels.shape[2] + 1), np.int32)
    _integrate(pixels, integrals)
    return integrals


@kernel
def _integrate(pixels: Floats, integrals: Integers) -> None:
    for picture in range(len(pixels)):
        for row in range(pixels.shape[1]):
            total = 0
            for column in range(pixels.shape[2]):
                total += int(pixels[picture, row, column] + np.float32(0.5))
                integrals[picture, row + 1, column + 1] = integrals[picture, row, column + 1] + total


@kernel
def haar(integral: Integers, row: int, column: int, half: int) -> tuple[np.float32, np.float32]:
    # Unsigned indices spare the test for negative ones, which would stop the caller's loop from vectorising.
    top, middle, bottom = np.uint64(row - half), np.uint64(row), np.uint64(row + half)
    left, centre, right = np.uint64(column - half), np.uint64(column), np.uint64(column + half)
    falling = integral[bottom, right] - integral[top, left]
    rising = integral[bottom, left] - integral[top, right]
    dx = falling + rising - 2 * (integral[bottom, centre] - integral[top, centre])
    dy = falling - rising - 2 * (integral[middle, right] - integral[middle, left])
    return np.float32(np.int32(dx)), np.float32(np.int32(dy))


@kernel
def _respond(integrals: Integers, half: int, scratch: Floats, maps: Floats) -> None:
    across, down = scratch[0], scratch[1]
    for picture in range(len(maps)):
        integral = integrals[picture]
        for row in range(maps.shape[1]):
            for column in range(len(across)):
                across[column], down[column] = haar(integral, row + half, column + half, half)
            terms = maps[picture, row]
            for column in range(len(across)):
                dx, dy = across[column], down[column]
                # Each goes among the eight sums by the other's sign, with its magnitude after it.
                first, second = 2 * (dy >= 0), 4 + 2 * (dx >= 0)
                terms[column, first], terms[column, first + 1] = dx, abs(dx)
                terms[column, second], terms[column, second + 1] = dy, abs(dy)
