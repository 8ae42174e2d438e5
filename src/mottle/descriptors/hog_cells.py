"""scikit-image's HOG histograms: each pixel votes for one bin of one cell, and blocks are groups of cells.

A pixel is *ambiguous* if its bin depends on the arctangent's last digit. The kernel sets these few aside, and
NumPy bins them afterwards, as it does in scikit-image.
"""

import math

import numpy as np

from mottle._core.arrays import Array, Floats
from mottle._numba.jit import kernel
from mottle.descriptors.gradients import (
    bin_edges,
    gradient_space,
    hard_votes,
    numpy_bins,
    strip_gradients,
    strip_rows,
)
from mottle.errors import PictureError


def cell_histograms(stack: Array, *, bins: int, cell: tuple[int, int], signed: bool, gamma: bool) -> Floats:
    """Mean votes in an (n, height, width, channels) stack, as (n, cell rows, cell columns, bins)."""
    count, height, width, _ = stack.shape
    strip = strip_rows((height, width), cell[0])
    is_integer = stack.dtype == np.uint8 and not gamma
    # Rounding decides the bin of an angle on an edge, so gradients need scikit-image's precision.
    precision = np.float32 if is_integer or stack.dtype == np.float32 else np.float64
    cells = np.empty((count, height // cell[0], width // cell[1], bins), np.float32)
    scratch = (
        gradient_space(strip, width, precision),
        np.empty(strip * width, np.int32),
        np.empty(strip * width, np.float32),
        np.zeros((cells.shape[2], bins + 1), np.float32),
    )
    options, edges = (strip, signed, gamma, not is_integer), bin_edges(bins, signed)
    ambiguous = np.empty((0 if is_integer else count * height * width // 32, 5))
    while (found := _fill_cells(stack, cell, options, edges, scratch, ambiguous, cells)) > len(ambiguous):
        ambiguous = np.empty((found, 5))
    if found:
        _add_ambiguous(ambiguous[:found], edges, signed, cell, cells)
    return cells


def grouped_blocks(cells: Floats, block: tuple[int, int], step: int = 1) -> Floats:
    """Every `step`-th block of cells. The axes are picture, block row and column, cell row and column, bin."""
    count, height, width, bins = cells.shape
    places = (count, (height - block[0]) // step + 1, (width - block[1]) // step + 1)
    blocks = np.empty((*places, block[0], block[1] * bins), np.float32)
    _copy_blocks(cells.reshape(count, height, width * bins), step, bins, blocks)
    return blocks.reshape(*places, *block, bins)


def unscaled_stack(pixels: Array, gamma: bool) -> tuple[Array, float]:
    """A checked picture as a stack of one in scikit-image's working type, and the factor its gradients gain.

    The factor is 1 unless squares would overflow. Then it is a power of two, which changes no rounding.
    """
    if pixels.dtype == np.uint8:
        return pixels[None], 1.0
    single = pixels.dtype in (np.float16, np.float32)
    pixels = pixels.astype(np.float32 if single else np.float64, copy=False)
    low, high = float(pixels.min()), float(pixels.max())
    if gamma and low < 0:
        raise PictureError(
            f"the image goes down to {low:g}, which has no square root: shift it or turn gamma off"
        )
    excess = math.frexp(max(-low, high))[1] // 2 - 20
    if excess <= 0:
        return pixels[None], 1.0
    return pixels[None] * 4.0**-excess, (2.0 if gamma else 4.0) ** -excess


def _add_ambiguous(
    ambiguous: Array, edges: Array, signed: bool, cell: tuple[int, int], cells: Floats
) -> None:
    index, row, column = ambiguous[:, :3].T.astype(np.intp) // [[1], [cell[0]], [cell[1]]]
    across, down = ambiguous[:, 3:].T.copy()
    chosen = numpy_bins(across, down, edges, signed)
    counted = (column < cells.shape[2]) & (chosen < cells.shape[3])
    votes = np.hypot(across, down) / (cell[0] * cell[1])
    np.add.at(
        cells,
        (index[counted], row[counted], column[counted], chosen[counted]),
        votes[counted].astype(np.float32),
    )


@kernel
def _add_band(chosen: Array, votes: Floats, width: int, cell: tuple[int, int], sums: Floats) -> None:
    for row in range(cell[0]):
        for offset in range(cell[1]):
            # Going from cell to cell keeps successive additions from waiting on the same bin.
            for column in range(len(sums)):
                pixel = np.uint64(row * width + offset + column * cell[1])
                sums[column, np.uint32(chosen[pixel])] += votes[pixel]


@kernel
def _collect_ambiguous(
    space: Array, chosen: Array, origin: tuple[int, int, int], spare_bin: int, ambiguous: Array, found: int
) -> int:
    """Note each ambiguous pixel as (picture, row, column, across, down) while there is room, and count on."""
    index, top, width = origin
    for i in range(len(chosen)):
        if chosen[i] < 0:
            chosen[i] = spare_bin
            if found < len(ambiguous):
                ambiguous[found, 0], ambiguous[found, 1], ambiguous[found, 2] = (
                    index,
                    top + i // width,
                    i % width,
                )
                ambiguous[found, 3], ambiguous[found, 4] = space[0, i], space[1, i]
            found += 1
    return found


@kernel
def _fill_cells(
    stack: Array,
    cell: tuple[int, int],
    options: tuple[int, bool, bool, bool],
    edges: Array,
    scratch: tuple[Array, Array, Floats, Floats],
    ambiguous: Array,
    cells: Floats,
) -> int:
    """Returns the number of ambiguous pixels, which are left out of `cells`."""
    found = 0
    strip, signed, gamma, exact_ties = options
    space, chosen, votes, sums = scratch
    height, width = cells.shape[1] * cell[0], stack.shape[2]
    share = np.float32(1 / (cell[0] * cell[1]))
    for index in range(len(stack)):
        for top in range(0, height, strip):
            rows = min(strip, height - top)
            strip_gradients(stack[index], top, rows, gamma, exact_ties, 0, space)
            if hard_votes(space, rows * width, edges, signed, chosen, votes):
                found = _collect_ambiguous(
                    space, chosen[: rows * width], (index, top, width), len(edges) - 1, ambiguous, found
                )
            for row in range(0, rows, cell[0]):
                _add_band(chosen[row * width :], votes[row * width :], width, cell, sums)
                means = cells[index, (top + row) // cell[0]]
                for column in range(len(sums)):
                    for number in range(means.shape[1]):
                        means[column, number] = sums[column, number] * share
                        sums[column, number] = 0
    return found


@kernel
def _copy_blocks(cells: Floats, step: int, bins: int, blocks: Floats) -> None:
    count, rows, columns, block_rows, length = blocks.shape
    for index in range(count):
        for row in range(rows):
            for column in range(columns):
                for within in range(block_rows):
                    source, start = np.uint64(row * step + within), column * step * bins
                    for i in range(length):
                        blocks[index, row, column, within, i] = cells[index, source, np.uint64(start + i)]
