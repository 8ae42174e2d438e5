"""Gabor filters, and the mean and spread of their magnitudes in cells.

A filter is a round Gaussian of sum 1 times a complex wave, less as much of the Gaussian as makes its sum zero.
The Gaussian's σ is 0.4 wavelengths, and it is cut off one wavelength from its centre. Orientation k is a wave
that travels at the angle πk/orientations, anticlockwise from east, so orientation 0 answers to upright stripes.
"""

import math
from functools import lru_cache

import numpy as np

from mottle._core.arrays import Array, Floats, Mask
from mottle._numba.jit import kernel
from mottle._numba.vectors import LANES, load, multiply_add, repeat, square_root, store
from mottle.descriptors.cells import Cells
from mottle.descriptors.pooling import count_pixels
from mottle.descriptors.separable import flat_run, fold, wave_taps
from mottle.imageops.checks import kernel_mask
from mottle.imageops.color import white_of

_SIGMA = 0.4


def energies(
    stack: Array, wavelengths: list[float], orientations: int, cells: Cells, inside: Mask | None
) -> Floats:
    """Means and deviations, of shape (n, cell rows, cell columns, wavelengths, 2, orientations).

    Pixels count if they are ``inside``, and no nearer the border than the last wavelength, which is the longest.
    """
    count, height, width = stack.shape
    reach = math.ceil(wavelengths[-1])
    out = np.zeros((count, *cells.shape, len(wavelengths), 2, orientations), np.float32)
    if min(height, width) <= 2 * reach:
        return out
    pixels = count_pixels((height, width), cells, inside, margin=reach)
    rows, columns, open_rows = _inner_spans(cells, height, width, reach)
    run, region = flat_run(stack, np.float32), kernel_mask(inside, (height, width))
    layout = (height, width, reach, rows, columns, region, pixels, float(white_of(stack)))
    sums = np.zeros((3, width + 2 * LANES), np.float32)
    magnitudes = np.empty((orientations, width + LANES), np.float32)
    totals = np.empty((open_rows, orientations, 2, width - 2 * reach))
    for scale, wavelength in enumerate(wavelengths):
        down, across, gains = _bank(wavelength, orientations)
        _energies(run, down, across, gains, *layout, sums, magnitudes, totals, scale, out)
    return out


@lru_cache(maxsize=128)
def _bank(wavelength: float, orientations: int) -> tuple[Floats, Floats, Floats]:
    """Taps down and across, and the sum to take away, for each orientation up to a quarter turn."""
    window = np.exp(-0.5 * (np.arange(math.ceil(wavelength) + 1) / (_SIGMA * wavelength)) ** 2)
    window /= 2 * window.sum() - window[0]
    angles = np.pi * np.arange(orientations // 2 + 1) / orientations
    down = np.stack([wave_taps(window, -math.sin(angle) / wavelength) for angle in angles])
    across = np.stack([wave_taps(window, math.cos(angle) / wavelength) for angle in angles])
    gains = [2 * taps[:, :, 1].sum(axis=1, dtype=np.float64) - taps[:, 0, 1] for taps in (down, across)]
    return down, across, (gains[0] * gains[1]).astype(np.float32)


@lru_cache(maxsize=256)
def _inner_spans(cells: Cells, height: int, width: int, reach: int) -> tuple[Array, Array, int]:
    """The cells' rows and columns counted from the margin, and the most rows of cells that overlap."""
    rows = np.clip(cells.rows - reach, 0, height - 2 * reach)
    columns = np.clip(cells.columns - reach, 0, width - 2 * reach)
    overlaps = np.searchsorted(rows[:, 0], rows[:, 1]) - np.arange(len(rows))
    return rows, columns, max(int(overlaps.max()), 1)


@kernel
def _filter_row(
    run: Array,
    start: int,
    count: int,
    width: int,
    down: Array,
    across: Array,
    gains: Array,
    sums: Array,
    out: Array,
) -> None:
    """Every orientation's magnitude at ``count`` pixels from ``start``."""
    reach, line, out_line = down.shape[1] - 1, sums.shape[1], out.shape[1]
    orientations = len(out)
    for turn in range(len(gains)):
        down_taps, across_taps = down[turn], across[turn]
        for x in range(0, count + 2 * reach, LANES):
            _, even, odd = fold(run, start - reach + x, width, down_taps)
            store(sums, x, even)
            store(sums, line + x, odd)
        for x in range(0, count, LANES):
            plain, cos_cos, sin_cos = fold(sums, reach + x, 1, across_taps)
            _, cos_sin, sin_sin = fold(sums, line + reach + x, 1, across_taps)
            if turn == 0:
                # This wave is constant down the columns, so its plain sum is the Gaussian blur that all need.
                store(sums, 2 * line + x, plain)
            cos_cos = multiply_add(load(sums, 2 * line + x), repeat(-gains[turn]), cos_cos)
            real, imaginary = cos_cos - sin_sin, sin_cos + cos_sin
            store(out, turn * out_line + x, square_root(real * real + imaginary * imaginary))
            if 0 < 2 * turn < orientations:
                real, imaginary = cos_cos + sin_sin, sin_cos - cos_sin
                store(
                    out,
                    (orientations - turn) * out_line + x,
                    square_root(real * real + imaginary * imaginary),
                )


@kernel
def _energies(
    run: Array,
    down: Array,
    across: Array,
    gains: Array,
    height: int,
    width: int,
    reach: int,
    rows: Array,
    columns: Array,
    mask: Mask,
    pixels: Array,
    white: float,
    sums: Array,
    magnitudes: Array,
    totals: Array,
    scale: int,
    out: Array,
) -> None:
    """Filter each row once, and add it to the column totals of every row of cells that holds it.

    Each cell is summed afresh in one fixed order, so its rounding does not depend on its neighbours.
    """
    slots, orientations, _, count = totals.shape
    for picture in range(len(out)):
        first = 0
        for y in range(rows[0, 0], rows[-1, 1]):
            while rows[first, 1] <= y:
                first += 1
            if rows[first, 0] > y:
                continue
            start = (picture * height + reach + y) * width + reach
            _filter_row(run, start, count, width, down, across, gains, sums, magnitudes)
            if mask.size:
                for turn in range(orientations):
                    for x in range(count):
                        magnitudes[turn, x] *= mask[reach + y, np.uint64(reach + x)]
            for row in range(first, len(rows)):
                if rows[row, 0] > y:
                    break
                slot = totals[row % slots]
                if rows[row, 0] == y:
                    slot.fill(0)
                for turn in range(orientations):
                    for x in range(count):
                        magnitude = np.float64(magnitudes[turn, x])
                        slot[turn, 0, x] += magnitude
                        slot[turn, 1, x] += magnitude * magnitude
                if rows[row, 1] == y + 1:
                    _write_cells(slot, columns, pixels[row], white, scale, out[picture, row])


@kernel
def _write_cells(totals: Array, columns: Array, pixels: Array, white: float, scale: int, out: Array) -> None:
    for cell in range(len(columns)):
        if pixels[cell] == 0:
            continue
        for turn in range(len(totals)):
            total = squares = 0.0
            for x in range(np.uint64(columns[cell, 0]), np.uint64(columns[cell, 1])):
                total += totals[turn, 0, x]
                squares += totals[turn, 1, x]
            mean = total / pixels[cell]
            out[cell, scale, 0, turn] = mean / white
            out[cell, scale, 1, turn] = math.sqrt(max(squares / pixels[cell] - mean * mean, 0.0)) / white
