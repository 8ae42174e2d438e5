"""Float32 vector steps that the compiler does not find by itself.

LLVM splits the vectors to suit the processor. Arrays are contiguous, and places count their elements.
"""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mottle._numba.vectors import LANES, vector_address

SLOTS = 4
"""Weighted copies of a histogram that one vote updates. They lie side by side within each bin."""

BLOCKS = 4
"""Neighbouring blocks that `add_columns` serves at once, so that no sum waits for the one before."""

_FUSED = ("contract",)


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


def _add_vote(
    typing_context: Any, columns: Any, place: Any, lower: Any, upper: Any, pixel: Any, weights: Any, row: Any
) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        columns, place, lower, upper, pixel, weights, row = _arguments(context, builder, signature, values)
        shares = [_load(builder, share, pixel, 1) for share in (lower, upper)]
        votes = _shuffle(builder, shares[0], shares[1], [0] * SLOTS + [1] * SLOTS)
        slots = _load(builder, weights, row, SLOTS)
        twice = _shuffle(builder, slots, slots, [*range(SLOTS)] * 2)
        total = _multiply_add(builder, votes, twice, _load(builder, columns, place, 2 * SLOTS))
        builder.store(total, columns(place, 2 * SLOTS), align=4)

    return types.void(columns, place, lower, upper, pixel, weights, row), emit


def _add_columns(typing_context: Any, sums: Any, keep: Any, columns: Any, weights: Any, layout: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        sums, keep, columns, weights = _arguments(
            context, builder, types.void(*signature.args[:4]), values[:4]
        )
        place, sum_step, first, block_step, step, start, count = cgutils.unpack_tuple(builder, values[4])

        def stepped(origin: Any, distance: Any) -> list[Any]:
            return [builder.add(origin, builder.mul(distance, distance.type(i))) for i in range(BLOCKS)]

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


def _copy_slot(typing_context: Any, sums: Any, place: Any, slot: Any, target: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        sums, place, slot, target, start = _arguments(context, builder, signature, values)
        vector = _load(builder, sums, place, LANES)
        chosen = _shuffle(builder, vector, vector, [*range(0, LANES, SLOTS)])
        for other in range(1, SLOTS):
            offered = _shuffle(builder, vector, vector, [*range(other, LANES, SLOTS)])
            chosen = builder.select(builder.icmp_signed("==", slot, slot.type(other)), offered, chosen)
        builder.store(chosen, target(start, LANES // SLOTS), align=4)

    return types.void(sums, place, slot, target, start), emit


add_vote: Any = intrinsic(_add_vote)
"""Add a pixel's lower and upper share, times the `SLOTS` weights at ``row``, to the two bins at ``place``."""

add_columns: Any = intrinsic(_add_columns)
"""Multiply one vector of each of `BLOCKS` blocks' sums by ``keep``, and add weighted columns to it.

``layout`` is the first sum's place and the step to the next block's; the first column's place, the step to the
next block's and the step to the next column; the first weight's place and the number of weights.
"""

copy_slot: Any = intrinsic(_copy_slot)
"""Copy one slot of the four bins at ``place`` to ``target``, from ``start`` on."""
