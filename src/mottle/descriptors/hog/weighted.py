"""OpenCV's block histograms: votes are shared between bins and cells, under a Gaussian over the block.

A pixel's weight is one factor for its row times one for its column. So each band of ``stride`` rows is first
summed down into a histogram for every pixel column, and those are then summed across into cells.

A row feeds every row of cells in every row of blocks that covers it: four in the classic layout. Each of these
has a *slot*, and one vector step updates four slots. A finished row of blocks hands its slots to the next
one to start. Layouts with more than four slots take several passes.
"""

from functools import lru_cache

import numpy as np

from mottle.arrays import Array, Floats, Integers
from mottle.descriptors.gradients import gradient_space, shared_votes, strip_gradients, strip_rows
from mottle.descriptors.hog.vectors import LANES, SLOTS, add_columns, add_vote
from mottle.jit import kernel

_CHUNK = 64
"""Columns whose histograms are filled together, so that they stay in the first cache."""


@lru_cache(maxsize=64)
def _weights(cell: int, block: int, stride: int) -> tuple[Floats, Integers, Floats]:
    """Weights across (cell, pixel), the span in which each cell's are not zero, and down (pass, row, slot)."""
    pixels, cells = np.arange(block), np.arange(block // cell)[:, None]
    shares = np.maximum(0, 1 - np.abs((pixels + 0.5) / cell - 0.5 - cells))
    across = (shares * np.exp(-0.5 * ((pixels - block / 2) / (block / 4)) ** 2)).astype(np.float32)
    spans = np.array([(used[0], used[-1] + 1) for used in map(np.flatnonzero, across)], np.int64)
    overlap = -(-block // stride)
    padded = np.pad(across, ((0, 0), (0, overlap * stride - block)))
    down = np.concatenate([np.roll(padded, phase * stride, axis=1) for phase in range(overlap)])
    down = np.pad(down, ((0, -len(down) % SLOTS), (0, 0)))
    return across, spans, down.reshape(-1, SLOTS, overlap * stride).swapaxes(1, 2).copy()


def _aligned_zeros(rows: int, length: int) -> Floats:
    """Zeros that start on a cache line, so that whole vectors do not straddle two."""
    room = np.zeros(rows * length + LANES, np.float32)
    start = -room.ctypes.data // room.itemsize % LANES
    return room[start : start + rows * length].reshape(rows, length)


@kernel
def _sum_down(lower_bin: Array, votes: Floats, top: int, rows: int, weights: Floats, columns: Floats) -> None:
    width, length = columns.shape
    lower, upper = votes[0], votes[1]
    for left in range(0, width, _CHUNK):
        for row in range(rows):
            start = (top + row) * width
            for x in range(left, min(left + _CHUNK, width)):
                place = x * length + lower_bin[np.uint64(start + x)] * SLOTS
                add_vote(columns, place, lower, upper, start + x, weights, row * SLOTS)


@kernel
def _sum_across(columns: Floats, weights: Floats, spans: Integers, stride: int, sums: Floats) -> None:
    cells, block = weights.shape
    length = columns.shape[1]
    for cell in range(cells):
        start, stop = spans[cell, 0], spans[cell, 1]
        span = (cell * block + start, cell * block + stop)
        for column in range(len(sums) // cells):
            place, first = (column * cells + cell) * length, (column * stride + start) * length
            for lane in range(0, length, LANES):
                add_columns(sums, place + lane, columns, first + lane, length, weights, span)
    _clear(columns.reshape(-1))


@kernel
def _clear(values: Floats) -> None:
    for i in range(len(values)):
        values[i] = 0


@kernel
def _hand_over(sums: Floats, first_slot: int, overlap: int, block_row: int, blocks: Floats) -> None:
    """Move a finished row of blocks out of its slots. Rows above the picture only empty theirs."""
    block_columns, _, cells, _, bins = blocks.shape
    for slot in range(SLOTS):
        cell_row = first_slot + slot - block_row % overlap * cells
        if not 0 <= cell_row < cells:
            continue
        # Unsigned indices spare Numba its test for negative ones.
        row, within = np.uint64(max(block_row, 0)), np.uint64(cell_row)
        spare = np.uint64(bins * SLOTS + slot)
        for column in range(block_columns):
            for cell in range(cells):
                source = np.uint64(column * cells + cell)
                for number in range(bins):
                    place = np.uint64(number * SLOTS + slot)
                    blocks[column, row, cell, within, number] = sums[source, place]
                    sums[source, place] = 0
                blocks[column, row, cell, within, 0] += sums[source, spare]
                sums[source, spare] = 0


@kernel
def _fill_blocks(
    stack: Array,
    options: tuple[int, int, bool, bool],
    tables: tuple[Floats, Integers, Floats],
    room: tuple[Array, Array, Floats, Floats, Floats],
    blocks: Floats,
) -> None:
    stride, strip, signed, gamma = options
    across, spans, down = tables
    space, lower_bin, votes, columns, sums = room
    overlap = down.shape[1] // stride
    height = (blocks.shape[2] - 1) * stride + across.shape[1]
    for index in range(len(stack)):
        for group in range(len(down)):
            _clear(sums.reshape(-1))
            for top in range(0, height, strip):
                rows = min(strip, height - top)
                strip_gradients(stack[index], top, rows, gamma, False, space)
                shared_votes(space, rows * len(columns), blocks.shape[5], signed, lower_bin, votes)
                for row in range(0, rows, stride):
                    band = (top + row) // stride
                    weights = down[group, band % overlap * stride :]
                    _sum_down(lower_bin, votes, row, min(stride, rows - row), weights, columns)
                    _sum_across(columns, across, spans, stride, sums)
                    _hand_over(sums, group * SLOTS, overlap, band - overlap + 1, blocks[index])


def weighted_blocks(
    stack: Array, *, bins: int, cell: int, block: int, stride: int, signed: bool, gamma: bool
) -> Floats:
    """Histograms of an (n, height, width, channels) stack whose pictures hold at least one block.

    The axes are picture, block column, block row, cell column, cell row and bin.
    """
    count, height, width, _ = stack.shape
    rows, columns, cells = (height - block) // stride + 1, (width - block) // stride + 1, block // cell
    strip = strip_rows((height, width), stride)
    held = min(strip, height)
    # One spare bin after the last saves wrapping round for each pixel.
    length = -(-(bins + 1) * SLOTS // LANES) * LANES
    histograms = _aligned_zeros(width + columns * cells, length)
    room = (
        gradient_space(held, width),
        np.empty(held * width, np.int32),
        np.empty((2, held * width), np.float32),
        histograms[:width],
        histograms[width:],
    )
    blocks = np.empty((count, columns, rows, cells, cells, bins), np.float32)
    _fill_blocks(stack, (stride, strip, signed, gamma), _weights(cell, block, stride), room, blocks)
    return blocks
