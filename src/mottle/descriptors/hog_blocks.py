"""OpenCV's block histograms: votes are shared between bins and cells, under a Gaussian over the block.

A pixel's weight is one factor for its row times one for its column. So each band, of one stride's rows, is first
summed down into a histogram for every pixel column, and those are then summed across into cells.

A row feeds every row of cells in every row of blocks that covers it: four in the classic layout. Each of these
has a *slot*, and one vector step updates four slots. A finished row of blocks hands its slots to the next
one to start. Layouts with more than four slots take several passes.

The innermost steps are intrinsics, since LLVM does not find these vectors by itself. Their arrays are
contiguous, and a *place* is a flat index.
"""

from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mottle._core.arrays import Array, Floats, Integers
from mottle._numba.intrinsics import LANES, vector_address
from mottle._numba.jit import kernel
from mottle.descriptors.gradients import soft_votes, strip_gradients, strip_rows

_SLOTS = 4
"""Weighted copies of a histogram that one vote updates. They lie side by side within each bin."""

_BLOCKS = 4
"""Neighbouring blocks that `_add_columns` serves at once, so that no sum waits for the one before."""

_FUSED = ("contract",)
_CHUNK = 64
"""Columns whose histograms are filled together, so that they stay in the first cache."""


class BlockLayout(NamedTuple):
    """How votes are gathered into blocks. Sizes are (rows, columns) in pixels, and `sigma` is the Gaussian's."""

    bins: int
    cell: tuple[int, int]
    block: tuple[int, int]
    stride: tuple[int, int]
    sigma: float
    signed: bool
    gamma: bool


def weighted_blocks(stack: Array, layout: BlockLayout, margin: int = 0, tail: int | None = None) -> Floats:
    """Histograms of an (n, height, width, channels) stack whose pictures hold at least one block.

    The axes are picture, block column, block row, cell column, cell row and bin.

    A crop gets the values that it has within its picture from a `margin` of pixels, which serve only for gradients,
    and a `tail`. OpenCV takes a row's pixels in fours, and breaks ties between channels the other way in the tail
    that is left over.
    """
    count, height, width, _ = stack.shape
    shape, (plan, across, spans, down) = _plan(
        height, width, layout, margin, width % 4 if tail is None else tail
    )
    blocks = np.empty((count, *shape), np.float32)
    _fill_blocks(stack, plan, across, spans, down, blocks)
    return blocks


@lru_cache(maxsize=64)
def _plan(
    height: int, width: int, layout: BlockLayout, margin: int, tail: int
) -> tuple[tuple[int, ...], tuple[Array, ...]]:
    """The shape of a picture's blocks, and `_fill_blocks`' tables. Numba takes arrays sooner than tuples."""
    bins, cell, block, (band, stride), _, signed, gamma = layout
    rows, columns = (
        (height - 2 * margin - block[0]) // band + 1,
        (width - 2 * margin - block[1]) // stride + 1,
    )
    cell_rows, cell_columns = block[0] // cell[0], block[1] // cell[1]
    # One spare bin after the last saves wrapping round for each pixel.
    length = -(-(bins + 1) * _SLOTS // LANES) * LANES
    # Blocks are summed across in whole groups. The extra ones read zeros beyond the last column.
    extra = -columns % _BLOCKS
    counts = (length, (columns + extra) * cell_columns, width + extra * stride)
    extent = (band, stride, strip_rows((height, width), band), (rows - 1) * band + block[0], margin, tail)
    plan = np.array([*counts, *extent, signed, gamma], np.int64)
    return (columns, rows, cell_columns, cell_rows, bins), (plan, *_weights(layout, margin))


@lru_cache(maxsize=64)
def _weights(layout: BlockLayout, margin: int) -> tuple[Floats, Integers, Floats]:
    """Weights across (cell, pixel), the span of pixels that vote in each cell, and weights down (pass, row, slot)."""

    def along(axis: int) -> tuple[Floats, Floats]:
        cell, block = layout.cell[axis], layout.block[axis]
        pixels, cells = np.arange(block), np.arange(block // cell)[:, None]
        shares = np.maximum(0, 1 - np.abs((pixels + 0.5) / cell - 0.5 - cells))
        return shares, (shares * np.exp(-0.5 * ((pixels - block / 2) / layout.sigma) ** 2)).astype(np.float32)

    shares, across = (np.pad(each, ((0, 0), (margin, 0))) for each in along(1))
    spans = np.array([(used[0], used[-1] + 1) for used in map(np.flatnonzero, shares)], np.int64)
    block, band = layout.block[0], layout.stride[0]
    overlap = -(-block // band)
    padded = np.pad(along(0)[1], ((0, 0), (0, overlap * band - block)))
    down = np.concatenate([np.roll(padded, phase * band, axis=1) for phase in range(overlap)])
    down = np.pad(down, ((0, -len(down) % _SLOTS), (0, 0)))
    return across, spans, down.reshape(-1, _SLOTS, overlap * band).swapaxes(1, 2).copy()


def _arguments(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The arguments, with each array replaced by a function from a place and lanes to their address."""
    return [
        partial(vector_address, context, builder, kind, value)
        if isinstance(kind, types.Array)
        else context.cast(builder, value, kind, types.intp)
        for kind, value in zip(signature.args, values, strict=True)
    ]


def _load(builder: Any, array: Any, place: Any, lanes: int) -> Any:
    return builder.load(array(place, lanes), align=4)


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(
        first, second, ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    )


def _multiply_add(builder: Any, left: Any, right: Any, total: Any) -> Any:
    return builder.fadd(builder.fmul(left, right, flags=_FUSED), total, flags=_FUSED)


def _typed_add_vote(
    typing_context: Any, columns: Any, place: Any, lower: Any, upper: Any, pixel: Any, weights: Any, row: Any
) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        columns, place, lower, upper, pixel, weights, row = _arguments(context, builder, signature, values)
        shares = [_load(builder, share, pixel, 1) for share in (lower, upper)]
        votes = _shuffle(builder, shares[0], shares[1], [0] * _SLOTS + [1] * _SLOTS)
        slots = _load(builder, weights, row, _SLOTS)
        twice = _shuffle(builder, slots, slots, [*range(_SLOTS)] * 2)
        total = _multiply_add(builder, votes, twice, _load(builder, columns, place, 2 * _SLOTS))
        builder.store(total, columns(place, 2 * _SLOTS), align=4)

    return types.void(columns, place, lower, upper, pixel, weights, row), emit


def _typed_add_columns(
    typing_context: Any, sums: Any, keep: Any, columns: Any, weights: Any, layout: Any
) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        sums, keep, columns, weights = _arguments(
            context, builder, types.void(*signature.args[:4]), values[:4]
        )
        place, sum_step, first, block_step, step, start, count = cgutils.unpack_tuple(builder, values[4])

        def stepped(origin: Any, distance: Any) -> list[Any]:
            return [builder.add(origin, builder.mul(distance, distance.type(i))) for i in range(_BLOCKS)]

        kept = _load(builder, keep, place.type(0), LANES)
        places = stepped(place, sum_step)
        totals = [
            cgutils.alloca_once_value(builder, builder.fmul(_load(builder, sums, at, LANES), kept))
            for at in places
        ]
        with cgutils.for_range(builder, count) as loop:
            weight = _load(builder, weights, builder.add(start, loop.index), 1)
            spread = _shuffle(builder, weight, weight, [0] * LANES)
            sources = stepped(builder.add(first, builder.mul(loop.index, step)), block_step)
            for total, source in zip(totals, sources, strict=True):
                column = _load(builder, columns, source, LANES)
                builder.store(_multiply_add(builder, spread, column, builder.load(total)), total)
        for total, at in zip(totals, places, strict=True):
            builder.store(builder.load(total), sums(at, LANES), align=4)

    return types.void(sums, keep, columns, weights, layout), emit


def _typed_copy_slot(typing_context: Any, sums: Any, place: Any, slot: Any, target: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        sums, place, slot, target, start = _arguments(context, builder, signature, values)
        vector = _load(builder, sums, place, LANES)
        chosen = _shuffle(builder, vector, vector, [*range(0, LANES, _SLOTS)])
        for other in range(1, _SLOTS):
            offered = _shuffle(builder, vector, vector, [*range(other, LANES, _SLOTS)])
            chosen = builder.select(builder.icmp_signed("==", slot, slot.type(other)), offered, chosen)
        builder.store(chosen, target(start, LANES // _SLOTS), align=4)

    return types.void(sums, place, slot, target, start), emit


_add_vote: Any = intrinsic(_typed_add_vote)
"""Add a pixel's lower and upper share, times the `_SLOTS` weights at `row`, to the two bins at `place`."""

_add_columns: Any = intrinsic(_typed_add_columns)
"""Multiply one vector of each of `_BLOCKS` blocks' sums by `keep`, and add weighted columns to it.

`layout` is the first sum's place and the step to the next block's; the first column's place, the step to the
next block's and the step to the next column; the first weight's place and the number of weights.
"""

_copy_slot: Any = intrinsic(_typed_copy_slot)
"""Copy one slot of the four bins at `place` to `target`, from `start` on."""


@kernel
def _aligned(scratch: Floats, rows: int, length: int) -> Floats:
    """Rows that start on a cache line, so that whole vectors do not straddle two."""
    start = -(np.int64(scratch.ctypes.data) // scratch.itemsize) % LANES
    return scratch[start : start + rows * length].reshape(rows, length)


@kernel
def _sum_down(lower_bin: Array, votes: Floats, top: int, rows: int, weights: Floats, columns: Floats) -> None:
    """Add a band's votes to a histogram for each pixel column."""
    width, length = columns.shape
    lower, upper = votes[0], votes[1]
    for left in range(0, width, _CHUNK):
        for row in range(rows):
            start = (top + row) * width
            for x in range(left, min(left + _CHUNK, width)):
                place = x * length + lower_bin[np.uint64(start + x)] * _SLOTS
                _add_vote(columns, place, lower, upper, start + x, weights, row * _SLOTS)


@kernel
def _sum_across(
    columns: Floats, weights: Floats, spans: Integers, stride: int, keep: Floats, sums: Floats
) -> None:
    """Add the columns' histograms to the cells of each block, and clear them."""
    cells, block = weights.shape
    length = columns.shape[1]
    for cell in range(cells):
        start, count = spans[cell, 0], spans[cell, 1] - spans[cell, 0]
        for column in range(0, len(sums) // cells, _BLOCKS):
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
                _add_columns(sums, keep, columns, weights, layout)
    _clear(columns.reshape(-1))


@kernel
def _clear(values: Floats) -> None:
    for i in range(len(values)):
        values[i] = 0


@kernel
def _emit_block_row(
    sums: Floats, first_slot: int, overlap: int, block_row: int, keep: Floats, blocks: Floats
) -> None:
    """Copy out a finished row of blocks, unless it starts above the picture, and free its slots in `keep`."""
    block_columns, block_rows, cells, cell_rows, bins = blocks.shape
    values, held, length = blocks.reshape(-1), sums.reshape(-1), sums.shape[1]
    first_cell_row = first_slot - block_row % overlap * cell_rows
    for slot in range(_SLOTS):
        cell_row = first_cell_row + slot
        finished = 0 <= cell_row < cell_rows
        for lane in range(slot, LANES, _SLOTS):
            keep[lane] = 0 if finished else 1
        if not finished or block_row < 0:
            continue
        for cell in range(cells):
            for column in range(block_columns):
                source = (column * cells + cell) * length
                target = (((column * block_rows + block_row) * cells + cell) * cell_rows + cell_row) * bins
                if bins >= 4:
                    # The last four may overlap the four before, which is quicker than a remainder.
                    for four in range((bins + 3) >> 2):
                        number = min(4 * four, bins - 4)
                        _copy_slot(held, source + number * _SLOTS, slot, values, target + number)
                else:
                    for number in (0, min(1, bins - 1), bins - 1):
                        values[target + number] = held[source + number * _SLOTS + slot]
                # Unsigned indices skip Numba's check for negative ones.
                first, spare = np.uint64(source + slot), np.uint64(source + bins * _SLOTS + slot)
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
    """Write every block's histograms, a strip of rows at a time. `plan` and the tables come from `_plan`."""
    length, sum_count, column_count, band, stride = plan[0], plan[1], plan[2], plan[3], plan[4]
    strip, height, margin, tail, signed, gamma = (
        plan[5],
        plan[6],
        plan[7],
        plan[8],
        plan[9] != 0,
        plan[10] != 0,
    )
    width = stack.shape[2]
    held = min(strip, stack.shape[1]) * width
    # One allocation, since several would show in a tiny picture's time.
    gradients = 5 * (held + 2 * width)
    scratch = np.empty(gradients + 3 * held + (1 + sum_count + column_count) * length + LANES, np.float32)
    space, rest = scratch[:gradients].reshape(5, -1), scratch[gradients:]
    lower_bin, votes = rest[:held].view(np.int32), rest[held : 3 * held].reshape(2, held)
    _clear(rest[3 * held :])
    histograms = _aligned(rest[3 * held :], 1 + sum_count + column_count, length)
    keep, sums, columns = histograms[0], histograms[1 : 1 + sum_count], histograms[1 + sum_count :]
    overlap = down.shape[1] // band
    for index in range(len(stack)):
        for group in range(len(down)):
            _clear(sums.reshape(-1))
            for top in range(0, height, strip):
                rows = min(strip, height - top)
                strip_gradients(stack[index], margin + top, rows, gamma, False, tail, space)
                soft_votes(space, rows * width, blocks.shape[5], signed, lower_bin, votes)
                for row in range(0, rows, band):
                    number = (top + row) // band
                    weights = down[group, number % overlap * band :]
                    _sum_down(lower_bin, votes, row, min(band, rows - row), weights, columns[:width])
                    _sum_across(columns, across, spans, stride, keep, sums)
                    _emit_block_row(sums, group * _SLOTS, overlap, number - overlap + 1, keep, blocks[index])
