"""Means of the first powers of interleaved channels, in cells."""

import numpy as np

from mottle._core.arrays import Array, Floats, Mask
from mottle._numba.jit import kernel
from mottle.descriptors.cells import Cells
from mottle.descriptors.pooling import count_pixels
from mottle.imageops.checks import kernel_ready

_LANES, _RUNS = 192, 256
"""Bytes are summed side by side in runs of whole pixels. The cubes of this many runs fit in 32 bits."""


def mean_powers(values: Array, powers: int, cells: Cells, mask: Mask | None) -> Floats:
    """The means of the first power or first three, of shape (powers, n, cell rows, cell columns, channels)."""
    count, height, width, channels = values.shape
    if cells.only_from_corner == (height, width) and mask is None and values.dtype == np.uint8:
        means = np.zeros((powers, count, 1, 1, channels))
        _mean_byte_powers(kernel_ready(values).reshape(count, -1), np.empty(3 * _LANES, np.uint32), means)
        return means
    pixels = count_pixels((height, width), cells, mask)
    if mask is not None:
        values = values * mask[..., None]
    fits_integers = values.dtype == np.uint8 and powers == 1 and height < 2**23
    totals = np.empty((powers, width * channels), np.int32 if fits_integers else np.float64)
    sums = np.empty((powers, count, *cells.shape, channels))
    lines = kernel_ready(values).reshape(count, height, -1)
    _sum_powers(lines, kernel_ready(cells.rows), kernel_ready(cells.columns), totals, sums)
    return np.asarray(sums / np.maximum(pixels, 1)[..., None])


@kernel
def _mean_byte_powers(pictures: Array, lanes: Array, means: Array) -> None:
    """`mean_powers` of whole three-channel pictures, each one flat run of bytes, in exact integers."""
    size, powers = pictures.shape[1], len(means)
    for picture in range(len(pictures)):
        for first in range(0, size, _LANES * _RUNS):
            lanes.fill(0)
            for start in range(first, min(first + _LANES * _RUNS, size), _LANES):
                run = pictures[picture, start : start + _LANES]
                if powers == 1:
                    for at in range(len(run)):
                        lanes[at] += run[at]
                else:
                    for at in range(len(run)):
                        value = np.uint32(run[at])
                        lanes[at] += value
                        lanes[_LANES + at] += value * value
                        lanes[2 * _LANES + at] += value * value * value
            for power in range(powers):
                for channel in range(3):
                    total = 0
                    for pixel in range(_LANES // 3):
                        total += lanes[power * _LANES + 3 * pixel + channel]
                    means[power, picture, 0, 0, channel] += total
        for power in range(powers):
            for channel in range(3):
                means[power, picture, 0, 0, channel] /= max(size // 3, 1)


@kernel
def _sum_powers(lines: Array, rows: Array, columns: Array, totals: Array, sums: Array) -> None:
    """Sum down the interleaved columns of each row of cells, which vectorises, and then across each cell."""
    channels = sums.shape[4]
    for picture in range(len(lines)):
        for row in range(len(rows)):
            totals.fill(0)
            for y in range(rows[row, 0], min(rows[row, 1], lines.shape[1])):
                if len(totals) == 1:
                    for x in range(lines.shape[2]):
                        totals[0, x] += lines[picture, y, x]
                else:
                    for x in range(lines.shape[2]):
                        value = np.float64(lines[picture, y, x])
                        totals[0, x] += value
                        totals[1, x] += value * value
                        totals[2, x] += value * value * value
            for power, cell, channel in np.ndindex(len(totals), len(columns), channels):
                total = 0.0
                for x in range(columns[cell, 0], min(columns[cell, 1], lines.shape[2] // channels)):
                    total += totals[power, np.uint64(x * channels + channel)]
                sums[power, picture, row, cell, channel] = total
