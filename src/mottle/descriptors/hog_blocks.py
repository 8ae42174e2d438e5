"""OpenCV's block histograms: votes are shared between bins and cells, under a Gaussian over the block.

A pixel's weight is one factor for its row times one for its column. So each band of ``stride`` rows is first
summed down into a histogram for every pixel column, and those are then summed across into cells.

A row feeds every row of cells in every row of blocks that covers it: four in the classic layout. Each of these
has a *slot*, and one vector step updates four slots. A finished row of blocks hands its slots to the next
one to start. Layouts with more than four slots take several passes.
"""

from functools import lru_cache
from typing import Literal

import numpy as np

from mottle._core.arrays import Array, Floats, Integers
from mottle._numba.jit import kernel, summing_kernel
from mottle._numba.vectors import LANES
from mottle.descriptors.gradients import shared_votes, strip_gradients, strip_rows
from mottle.descriptors.hog_intrinsics import BLOCKS, SLOTS, add_columns, add_vote, copy_slot

_CHUNK = 64
"""Columns whose histograms are filled together, so that they stay in the first cache."""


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


@kernel
def _aligned(room: Floats, rows: int, length: int) -> Floats:
    """Rows that start on a cache line, so that whole vectors do not straddle two."""
    start = -(np.int64(room.ctypes.data) // room.itemsize) % LANES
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
def _sum_across(
    columns: Floats, weights: Floats, spans: Integers, stride: int, keep: Floats, sums: Floats
) -> None:
    cells, block = weights.shape
    length = columns.shape[1]
    for cell in range(cells):
        start, count = spans[cell, 0], spans[cell, 1] - spans[cell, 0]
        for column in range(0, len(sums) // cells, BLOCKS):
            place, first = (column * cells + cell) * length, (column * stride + start) * length
            for lane in range(0, length, LANES):
                layout = (
                    place + lane,
                    cells * length,
                    first + lane,
                    stride * length,
                    length,
                    cell * block + start,
                    count,
                )
                add_columns(sums, keep, columns, weights, layout)
    _clear(columns.reshape(-1))


@kernel
def _clear(values: Floats) -> None:
    for i in range(len(values)):
        values[i] = 0


@kernel
def _hand_over(
    sums: Floats, first_slot: int, overlap: int, block_row: int, keep: Floats, blocks: Floats
) -> None:
    """Copy out a finished row of blocks, unless it starts above the picture, and free its slots in ``keep``."""
    block_columns, block_rows, cells, _, bins = blocks.shape
    values, held, length = blocks.reshape(-1), sums.reshape(-1), sums.shape[1]
    first_cell_row = first_slot - block_row % overlap * cells
    for slot in range(SLOTS):
        cell_row = first_cell_row + slot
        finished = 0 <= cell_row < cells
        for lane in range(slot, LANES, SLOTS):
            keep[lane] = 0 if finished else 1
        if not finished or block_row < 0:
            continue
        for cell in range(cells):
            for column in range(block_columns):
                source = (column * cells + cell) * length
                target = (((column * block_rows + block_row) * cells + cell) * cells + cell_row) * bins
                if bins >= 4:
                    # The last four may overlap the four before, which is quicker than a remainder.
                    for four in range((bins + 3) >> 2):
                        number = min(4 * four, bins - 4)
                        copy_slot(held, source + number * SLOTS, slot, values, target + number)
                else:
                    for number in (0, min(1, bins - 1), bins - 1):
                        values[target + number] = held[source + number * SLOTS + slot]
                # Unsigned indices spare Numba its test for negative ones.
                first, spare = np.uint64(source + slot), np.uint64(source + bins * SLOTS + slot)
                values[np.uint64(target)] = held[first] + held[spare]


@kernel
def _fill_blocks(
    stack: Array,
    plan: Integers,
    across: Floats,
    spans: Integers,
    down: Floats,
    blocks: Floats,
) -> None:
    stride, strip, length, sum_count, column_count, signed, gamma = (
        plan[0],
        plan[1],
        plan[2],
        plan[3],
        plan[4],
        plan[5] != 0,
        plan[6] != 0,
    )
    width = stack.shape[2]
    held = min(strip, stack.shape[1]) * width
    # One allocation, since several would show in a tiny picture's time.
    gradients = 5 * (held + 2 * width)
    room = np.empty(gradients + 3 * held + (1 + sum_count + column_count) * length + LANES, np.float32)
    space, rest = room[:gradients].reshape(5, -1), room[gradients:]
    lower_bin, votes = rest[:held].view(np.int32), rest[held : 3 * held].reshape(2, held)
    _clear(rest[3 * held :])
    histograms = _aligned(rest[3 * held :], 1 + sum_count + column_count, length)
    keep, sums, columns = histograms[0], histograms[1 : 1 + sum_count], histograms[1 + sum_count :]
    # OpenCV takes pixels in fours, and breaks ties between channels the other way in those left over.
    tail = width % 4
    overlap = down.shape[1] // stride
    height = (blocks.shape[2] - 1) * stride + across.shape[1]
    for index in range(len(stack)):
        for group in range(len(down)):
            _clear(sums.reshape(-1))
            for top in range(0, height, strip):
                rows = min(strip, height - top)
                strip_gradients(stack[index], top, rows, gamma, False, tail, space)
                shared_votes(space, rows * width, blocks.shape[5], signed, lower_bin, votes)
                for row in range(0, rows, stride):
                    band = (top + row) // stride
                    weights = down[group, band % overlap * stride :]
                    _sum_down(lower_bin, votes, row, min(stride, rows - row), weights, columns[:width])
                    _sum_across(columns, across, spans, stride, keep, sums)
                    _hand_over(sums, group * SLOTS, overlap, band - overlap + 1, keep, blocks[index])


@lru_cache(maxsize=64)
def _layout(
    height: int, width: int, bins: int, cell: int, block: int, stride: int, signed: bool, gamma: bool
) -> tuple[tuple[int, ...], tuple[Array, ...]]:
    """The shape of a picture's blocks, and `_fill_blocks`' tables. Numba takes arrays sooner than tuples."""
    rows, columns, cells = (height - block) // stride + 1, (width - block) // stride + 1, block // cell
    # One spare bin after the last saves wrapping round for each pixel.
    length = -(-(bins + 1) * SLOTS // LANES) * LANES
    # Blocks are summed across in whole groups. The extra ones read zeros beyond the last column.
    extra = -columns % BLOCKS
    strip = strip_rows((height, width), stride)
    plan = np.array(
        [stride, strip, length, (columns + extra) * cells, width + extra * stride, signed, gamma], np.int64
    )
    return (columns, rows, cells, cells, bins), (plan, *_weights(cell, block, stride))


def weighted_blocks(
    stack: Array, bins: int, cell: int, block: int, stride: int, signed: bool, gamma: bool
) -> Floats:
    """Histograms of an (n, height, width, channels) stack whose pictures hold at least one block.

    The axes are picture, block column, block row, cell column, cell row and bin.
    """
    count, height, width, _ = stack.shape
    shape, (plan, across, spans, down) = _layout(height, width, bins, cell, block, stride, signed, gamma)
    blocks = np.empty((count, *shape), np.float32)
    _fill_blocks(stack, plan, across, spans, down, blocks)
    return blocks


# MERGED Contrast normalisation of blocks, one to a row, in place.

Norm = Literal["l2-hys", "l2", "l1", "l1-sqrt", "none"]

_BATCH = 32


@summing_kernel
def _divide_by_length(blocks: Floats, added: float, floor: float, limit: float) -> None:
    """v / (√(Σv² + floor²) + added), clipped at ``limit``."""
    scales = np.empty(_BATCH, np.float32)
    # In batches, so that no block waits for its own square root and division.
    for start in range(0, len(blocks), _BATCH):
        batch = blocks[start : start + _BATCH]
        for block in range(len(batch)):
            total = np.float32(0)
            for i in range(batch.shape[1]):
                total += batch[block, i] * batch[block, i]
            scales[block] = total
        for block in range(len(batch)):
            scales[block] = np.float32(1) / (
                np.sqrt(scales[block] + np.float32(floor * floor)) + np.float32(added)
            )
        for block in range(len(batch)):
            scale = scales[block]
            for i in range(batch.shape[1]):
                batch[block, i] = min(batch[block, i] * scale, np.float32(limit))


@kernel
def _divide_twice(blocks: Floats, added: float, floor: float, then_added: float, then_floor: float) -> None:
    """L2-Hys, on as many blocks at a time as stay in the nearest cache."""
    for start in range(0, len(blocks), 4 * _BATCH):
        _divide_by_length(blocks[start : start + 4 * _BATCH], added, floor, 0.2)
        _divide_by_length(blocks[start : start + 4 * _BATCH], then_added, then_floor, 1.0)


@summing_kernel
def _divide_by_sum(blocks: Floats, added: float) -> None:
    for block in range(len(blocks)):
        total = np.float32(0)
        for i in range(blocks.shape[1]):
            total += blocks[block, i]
        scale = np.float32(1 / (total + added))
        for i in range(blocks.shape[1]):
            blocks[block, i] *= scale


def _normalize(rows: Floats, norm: Norm, first: tuple[float, float], second: tuple[float, float]) -> None:
    """``first`` and ``second`` are the terms that keep each division away from zero: (added, floor)."""
    if norm == "l2-hys":
        _divide_twice(rows, first[0], first[1], second[0], second[1])
    elif norm == "l2":
        _divide_by_length(rows, *first, 1.0)
    elif norm != "none":
        _divide_by_sum(rows, sum(first))
        if norm == "l1-sqrt":
            np.sqrt(rows, out=rows)


def normalize_as_opencv(rows: Floats, norm: Norm, unit: float) -> None:
    """``unit`` is what a vote of 1 from an 8-bit picture comes to in these blocks."""
    if norm == "none":
        rows /= np.float32(unit)
    _normalize(rows, norm, (0.1 * rows.shape[1] * unit, 0.0), (1e-3, 0.0))


def normalize_as_skimage(rows: Floats, norm: Norm, unit: float) -> None:
    """``unit`` is what a vote of 1 from the caller's picture comes to in these blocks."""
    if norm == "none" and unit != 1:
        rows /= np.float32(unit)
    _normalize(rows, norm, (0.0, max(1e-5 * unit, 1e-18)), (0.0, 1e-5))
