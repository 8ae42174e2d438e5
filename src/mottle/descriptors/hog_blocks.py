"""OpenCV's block histograms: votes are shared between bins and cells, under a Gaussian over the block.

A pixel's weight is one factor for its row times one for its column. So each band, of one stride's rows, is first
summed down into a histogram for every pixel column, and those are then summed across into cells.

A row feeds every row of cells in every row of blocks that covers it: four in the classic layout. Each of these
has a *slot*, and one vector step updates four slots. A finished row of blocks hands its slots to the next
one to start. Layouts with more than four slots take several passes.

The innermost steps are intrinsics, since LLVM does not find these vectors by itself. Their arrays are
contiguous, and a *place* is a flat index.
"""

import math
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mottle._core import limits
from mottle._core.arrays import Array, Floats, Integers
from mottle._numba.intrinsics import LANES, vector_address
from mottle._numba.jit import kernel
from mottle.descriptors.gradients import soft_votes, strip_gradients, strip_rows
from mottle.descriptors.pooling import sliding_cells
from mottle.errors import PictureError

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
    """Histograms of an (n, height, width, channels) stack whose pictures must hold a block.

    Each row is a block. They run by picture, block column and block row, and hold cell columns, cell rows and bins.

    A crop gets the values that it has within its picture from a `margin` of pixels, which serve only for gradients,
    and a `tail`. OpenCV takes a row's pixels in fours, and breaks ties between channels the other way in the tail
    that is left over.
    """
    count, height, width, channels = stack.shape
    tail = None if channels == 1 else width % 4 if tail is None else min(tail, width)
    (each, length), room, (plan, across, spans, down) = _plan(height, width, layout, margin)
    require_hog_memory(count * each * length)
    blocks = np.empty((count * each, length), np.float32)
    _fill_blocks(stack, tail, plan, across, spans, down, np.empty(room, np.float32), blocks)
    return blocks


def require_hog_memory(values: int) -> None:
    """Refuse features that would not fit in memory."""
    if 4 * values > limits.MATRIX_BYTES:
        raise PictureError(f"HOG would give {values:,} values: use larger cells, fewer bins or fewer pixels")


@lru_cache(maxsize=64)
def _plan(
    height: int, width: int, layout: BlockLayout, margin: int
) -> tuple[tuple[int, int], int, tuple[Array, ...]]:
    """The shape of a picture's blocks, the floats that `_fill_blocks` works in, and its tables."""
    bins, cell, block, (band, stride), _, signed, gamma = layout
    rows, columns = sliding_cells((height - 2 * margin, width - 2 * margin), block, (band, stride)).shape
    shape = (columns, rows, block[1] // cell[1], block[0] // cell[0], bins)
    # One spare bin after the last saves wrapping round for each pixel.
    length = -(-(bins + 1) * _SLOTS // LANES) * LANES
    # Blocks are summed across in whole groups. The extra ones read zeros beyond the last column.
    extra = -columns % _BLOCKS
    sums, strip = (columns + extra) * shape[2] * length, strip_rows((height, width), band)
    extent = (band, stride, strip, (rows - 1) * band + block[0], margin)
    run = (min(strip, height) + 2) * width
    # Numba takes an array sooner than a tuple.
    plan = np.array([*shape, length, sums, *extent, signed, gamma, run], np.int64)
    room = 6 * run + 2 * LANES + sums + (width + extra * stride) * length
    return (columns * rows, math.prod(shape[2:])), room, (plan, *_weights(layout, margin))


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


def _arrays(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """For each array among the arguments, a function from a place and lanes to their address."""
    return [
        partial(vector_address, context, builder, kind, value)
        for kind, value in zip(signature.args, values, strict=True)
        if isinstance(kind, types.Array)
    ]


def _load(builder: Any, array: Any, place: Any, lanes: int) -> Any:
    return builder.load(array(place, lanes), align=4)


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(
        first, second, ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    )


def _multiply_add(builder: Any, left: Any, right: Any, total: Any) -> Any:
    return builder.fadd(builder.fmul(left, right, flags=_FUSED), total, flags=_FUSED)


def _typed_add_votes(typing_context: Any, columns: Any, space: Any, weights: Any, layout: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        columns, space, weights = _arrays(context, builder, signature, values)
        first, step, pixel, count, run, row = cgutils.unpack_tuple(builder, values[3])
        slots = _load(builder, weights, row, _SLOTS)
        twice = _shuffle(builder, slots, slots, [*range(_SLOTS)] * 2)
        with cgutils.for_range(builder, count) as loop:
            at = builder.add(pixel, loop.index)
            lower, upper, bits = (
                _load(builder, space, builder.add(at, builder.mul(run, run.type(part))), 1)
                for part in (2, 3, 5)
            )
            number = builder.zext(builder.bitcast(bits, ir.IntType(32)), at.type)
            column = builder.add(first, builder.mul(loop.index, step))
            place = builder.add(column, builder.mul(number, at.type(_SLOTS)))
            spread = _shuffle(builder, lower, upper, [0] * _SLOTS + [1] * _SLOTS)
            total = _multiply_add(builder, spread, twice, _load(builder, columns, place, 2 * _SLOTS))
            builder.store(total, columns(place, 2 * _SLOTS), align=4)

    return types.void(columns, space, weights, layout), emit


def _typed_add_columns(
    typing_context: Any, sums: Any, keep: Any, columns: Any, weights: Any, layout: Any
) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        sums, keep, columns, weights = _arrays(context, builder, signature, values)
        place, sum_step, first, block_step, step, start, count = cgutils.unpack_tuple(builder, values[4])

        def stepped(origin: Any, distance: Any) -> list[Any]:
            return [builder.add(origin, builder.mul(distance, distance.type(i))) for i in range(_BLOCKS)]

        slots = _load(builder, keep, place.type(0), _SLOTS)
        kept = _shuffle(builder, slots, slots, [*range(_SLOTS)] * (LANES // _SLOTS))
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
        (sums, target), (_, place, slot, _, start) = _arrays(context, builder, signature, values), values
        vector = _load(builder, sums, place, LANES)
        chosen = _shuffle(builder, vector, vector, [*range(0, LANES, _SLOTS)])
        for other in range(1, _SLOTS):
            offered = _shuffle(builder, vector, vector, [*range(other, LANES, _SLOTS)])
            chosen = builder.select(builder.icmp_signed("==", slot, slot.type(other)), offered, chosen)
        builder.store(chosen, target(start, LANES // _SLOTS), align=4)

    return types.void(sums, types.intp, types.intp, target, types.intp), emit


_add_votes: Any = intrinsic(_typed_add_votes)
"""Add the `soft_votes` of some pixels in a row, times `_SLOTS` weights, to two bins of their columns.

`layout` is the first column's place and the step to the next; the first pixel's place and the number of pixels;
the length of a row of `space`; and the weights' place.
"""

_add_columns: Any = intrinsic(_typed_add_columns)
"""Multiply one vector of each of `_BLOCKS` blocks' sums by `keep`, and add weighted columns to it.

`layout` is the first sum's place and the step to the next block's; the first column's place, the step to the
next block's and the step to the next column; the first weight's place and the number of weights.
"""

_copy_slot: Any = intrinsic(_typed_copy_slot)
"""Copy one slot of the four bins at `place` to `target`, from `start` on."""


@kernel
def _sum_across(
    columns: Floats, weights: Floats, spans: Integers, stride: int, length: int, keep: Floats, sums: Floats
) -> None:
    """Add the columns' histograms, of `length` values each, to the cells of each block."""
    cells, block = weights.shape
    for cell in range(cells):
        start, count = spans[cell, 0], spans[cell, 1] - spans[cell, 0]
        place, first = cell * length, start * length
        while place < len(sums):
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
            place, first = place + _BLOCKS * cells * length, first + _BLOCKS * stride * length


@kernel
def _clear(values: Floats, count: int) -> None:
    for i in range(count):
        values[i] = 0


@kernel
def _emit_slot(sums: Floats, slot: int, plan: Integers, first: int, cell_row: int, blocks: Floats) -> None:
    """Copy out a finished row of cells of the row of blocks that starts with block `first`."""
    block_columns, block_rows, cells, cell_rows, bins, length = (
        plan[0],
        plan[1],
        plan[2],
        plan[3],
        plan[4],
        plan[5],
    )
    for cell in range(cells):
        within = (cell * cell_rows + cell_row) * bins
        for column in range(block_columns):
            # Unsigned indices skip Numba's check for negative ones.
            source, block = (column * cells + cell) * length, np.uint64(first + column * block_rows)
            if bins >= 4:
                # The last four may overlap the four before, which is quicker than a remainder.
                for four in range((bins + 3) >> 2):
                    number = min(4 * four, bins - 4)
                    _copy_slot(sums, source + number * _SLOTS, slot, blocks[block], within + number)
            else:
                for number in (bins >> 1, bins - 1):
                    blocks[block, np.uint64(within + number)] = sums[
                        np.uint64(source + number * _SLOTS + slot)
                    ]
            lowest, spare = np.uint64(source + slot), np.uint64(source + bins * _SLOTS + slot)
            blocks[block, np.uint64(within)] = sums[lowest] + sums[spare]


@kernel
def _fill_blocks(
    stack: Array,
    tail: int | None,
    plan: Integers,
    across: Floats,
    spans: Integers,
    down: Floats,
    room: Floats,
    blocks: Floats,
) -> None:
    """Write every block's histograms, a strip of rows at a time. `plan` and the tables come from `_plan`."""
    cell_rows, bins, length, sum_count, band, stride = plan[3], plan[4], plan[5], plan[6], plan[7], plan[8]
    strip, height, margin, signed, gamma = plan[9], plan[10], plan[11], plan[12] != 0, plan[13] != 0
    width, overlap, run = stack.shape[2], down.shape[1] // band, plan[14]
    # One allocation, since several would show in a tiny picture's time.
    space, rest = room[: 6 * run].reshape(6, run), room[6 * run :]
    _clear(rest, len(rest))
    keep = rest[
        -np.int64(rest.ctypes.data) >> 2 & LANES - 1 :
    ]  # So that no vector straddles two cache lines.
    sums, columns = keep[LANES : LANES + sum_count], keep[LANES + sum_count :]
    for index in range(len(stack)):
        for group in range(len(down)):
            _clear(sums, sum_count)
            block_row, phase, top = 1 - overlap, 0, 0
            while top < height:
                rows, row = min(strip, height - top), 0
                strip_gradients(stack[index], margin + top, rows, gamma, False, tail, space)
                soft_votes(space, rows * width, bins, signed)
                while row < rows:
                    for left in range(0, width, _CHUNK):
                        for line in range(min(band, rows - row)):
                            pixel, count = (row + line) * width + left, min(_CHUNK, width - left)
                            weights = ((group * overlap + phase) * band + line) * _SLOTS
                            layout = (left * length, length, pixel, count, run, weights)
                            _add_votes(columns, space, down, layout)
                    _sum_across(columns, across, spans, stride, length, keep, sums)
                    _clear(columns, width * length)
                    phase = phase + 1 if phase + 1 < overlap else 0
                    for slot in range(_SLOTS):
                        cell_row = group * _SLOTS + slot - phase * cell_rows
                        finished = 0 <= cell_row < cell_rows
                        keep[slot] = not finished
                        if finished and block_row >= 0:
                            _emit_slot(
                                sums, slot, plan, index * plan[0] * plan[1] + block_row, cell_row, blocks
                            )
                    row, block_row = row + band, block_row + 1
                top += strip
