"""Haar wavelets on integral images, and SURF's sums of them.

Wavelets are centred on the corners between pixels: corner (i, j) is the top left of pixel (i, j). ``dx`` is the
right half less the left, and ``dy`` the lower half less the upper.
"""

import numpy as np

from mottle.arrays import Floats, Integers
from mottle.descriptors.dense.points import CELLS
from mottle.descriptors.dense.sums import CHANNELS, Taps, blank_maps
from mottle.descriptors.dense.tiles import Tile
from mottle.jit import kernel

SAMPLES = 20
"""Wavelets along a window's side. The paper's scale s is the distance between them."""

_SAMPLES_IN_CELL = SAMPLES // CELLS
_STEPS = np.arange(SAMPLES) - (SAMPLES - 1) / 2
_WEIGHTS = np.exp(-0.5 * (_STEPS / 3.3) ** 2)

_COMPASS_RADIUS = 6
_COMPASS_WEIGHTS = np.exp(-0.5 * (np.arange(_COMPASS_RADIUS + 1) / 2) ** 2)
_SECTORS = 72
_SECTORS_IN_SWEEP = _SECTORS // 6


def half_side(window: int, scales: int = 1) -> int:
    """Whole pixels in half the side of a wavelet that is ``2 * scales`` times the paper's s."""
    return max((scales * window + SAMPLES // 2) // SAMPLES, 1)


def profile(window: int) -> Taps:
    """The corners nearest an upright window's samples, as offsets from its point, and their weights."""
    outward = np.floor(_STEPS[SAMPLES // 2 :] * window / SAMPLES).astype(np.int64)
    return np.concatenate([-outward[::-1], outward + 1]).reshape(CELLS, -1), _WEIGHTS.reshape(CELLS, -1)


def upright_maps(tile: Tile, half: int) -> Floats:
    """The eight terms of SURF's sums at each corner of a tile whose margin is ``half``."""
    maps = blank_maps(len(tile.pixels), tile.rows.length + 1, tile.columns.length + 1)
    _respond(_integrals(tile.pixels), half, np.empty((2, tile.columns.length + 1), np.float32), maps)
    return maps


def sum_oriented(tile: Tile, window: int, values: Floats) -> None:
    """Write into ``values`` the sums in turned windows, for a tile whose margin is ``half_side(window, 2)``."""
    rows, columns = np.array(tile.rows.positions), np.array(tile.columns.positions)
    picture, row, column = tile.origin
    sums = np.zeros((len(tile.pixels), len(rows), len(columns), CELLS * CELLS, CHANNELS), np.float32)
    halves = half_side(window), half_side(window, 2)
    sectors = np.empty((_SECTORS, 2))
    _sum_oriented(_integrals(tile.pixels), rows, columns, window / SAMPLES, halves, sectors, sums)
    target = values[picture : picture + len(sums), row : row + len(rows), column : column + len(columns)]
    target[:] = sums.reshape(target.shape)


def _integrals(pixels: Floats) -> Integers:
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
def _haar(integral: Integers, row: int, column: int, half: int) -> tuple[np.float32, np.float32]:
    # Unsigned indices spare the test for negative ones, which would stop the caller's loop from vectorising.
    top, middle, bottom = np.uint64(row - half), np.uint64(row), np.uint64(row + half)
    left, centre, right = np.uint64(column - half), np.uint64(column), np.uint64(column + half)
    falling = integral[bottom, right] - integral[top, left]
    rising = integral[bottom, left] - integral[top, right]
    dx = falling + rising - 2 * (integral[bottom, centre] - integral[top, centre])
    dy = falling - rising - 2 * (integral[middle, right] - integral[middle, left])
    return np.float32(np.int32(dx)), np.float32(np.int32(dy))


@kernel
def _first_channels(dx: float, dy: float) -> tuple[int, int]:
    """Where dx and dy go among a cell's eight sums, by the other's sign. Their magnitudes go in the next."""
    return 2 * (dy >= 0), 4 + 2 * (dx >= 0)


@kernel
def _respond(integrals: Integers, half: int, scratch: Floats, maps: Floats) -> None:
    across, down = scratch[0], scratch[1]
    for picture in range(len(maps)):
        integral = integrals[picture]
        for row in range(maps.shape[1]):
            for column in range(len(across)):
                across[column], down[column] = _haar(integral, row + half, column + half, half)
            terms = maps[picture, row]
            for column in range(len(across)):
                dx, dy = across[column], down[column]
                first, second = _first_channels(dx, dy)
                terms[column, first], terms[column, first + 1] = dx, abs(dx)
                terms[column, second], terms[column, second + 1] = dy, abs(dy)


@kernel
def _sample(integral: Integers, y: float, x: float, half: int, margin: int) -> tuple[np.float32, np.float32]:
    """The wavelet at the corner nearest a place in a tile, or zeros if that is outside."""
    row, column = int(np.floor(y)) + 1 + margin, int(np.floor(x)) + 1 + margin
    near_row = min(max(row, margin), integral.shape[0] - margin - 1)
    near_column = min(max(column, margin), integral.shape[1] - margin - 1)
    # A wavelet of no size is zero. With a branch round the call, Numba would count references at every sample.
    return _haar(integral, near_row, near_column, half * ((row == near_row) & (column == near_column)))


@kernel
def _direction(
    integral: Integers, y: int, x: int, scale: float, half: int, sectors: Floats
) -> tuple[float, float]:
    """The cosine and sine of the longest sum of responses within any 60°."""
    sectors.fill(0)
    for down in range(-_COMPASS_RADIUS, _COMPASS_RADIUS + 1):
        for across in range(-_COMPASS_RADIUS, _COMPASS_RADIUS + 1):
            if down * down + across * across < _COMPASS_RADIUS**2:
                dx, dy = _sample(integral, y + down * scale, x + across * scale, half, half)
                weight = _COMPASS_WEIGHTS[abs(down)] * _COMPASS_WEIGHTS[abs(across)]
                # Sectors are centred on the axes and diagonals, where many responses lie exactly.
                sector = round(np.arctan2(dy, dx) * (_SECTORS / (2 * np.pi))) % _SECTORS
                sectors[sector, 0] += weight * dx
                sectors[sector, 1] += weight * dy
    longest, cosine, sine = 0.0, 1.0, 0.0
    for first in range(_SECTORS):
        # Responses within 60° only lengthen each other, so the best sweep may start at one.
        if sectors[first, 0] == 0 and sectors[first, 1] == 0:
            continue
        sum_x = sum_y = 0.0
        for sector in range(first - _SECTORS, first - _SECTORS + _SECTORS_IN_SWEEP):
            sum_x += sectors[sector, 0]
            sum_y += sectors[sector, 1]
        length = np.sqrt(sum_x * sum_x + sum_y * sum_y)
        if length > longest:
            longest, cosine, sine = length, sum_x / length, sum_y / length
    return cosine, sine


@kernel
def _sum_oriented(
    integrals: Integers,
    rows: Integers,
    columns: Integers,
    scale: float,
    halves: tuple[int, int],
    sectors: Floats,
    sums: Floats,
) -> None:
    half, margin = halves
    for picture in range(len(integrals)):
        integral = integrals[picture]
        for point in range(len(rows) * len(columns)):
            row, column = divmod(point, len(columns))
            cells = sums[picture, row, column]
            cosine, sine = _direction(integral, rows[row], columns[column], scale, margin, sectors)
            for down in range(SAMPLES):
                for across in range(SAMPLES):
                    y = rows[row] + scale * (_STEPS[across] * sine + _STEPS[down] * cosine)
                    x = columns[column] + scale * (_STEPS[across] * cosine - _STEPS[down] * sine)
                    east, south = _sample(integral, y, x, half, margin)
                    weight = _WEIGHTS[down] * _WEIGHTS[across]
                    dx, dy = weight * (east * cosine + south * sine), weight * (south * cosine - east * sine)
                    cell = down // _SAMPLES_IN_CELL * CELLS + across // _SAMPLES_IN_CELL
                    first, second = _first_channels(dx, dy)
                    cells[cell, first] += np.float32(dx)
                    cells[cell, first + 1] += np.float32(abs(dx))
                    cells[cell, second] += np.float32(dy)
                    cells[cell, second + 1] += np.float32(abs(dy))
