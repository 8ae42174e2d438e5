"""Float32 vector steps that the compiler does not find by itself. None checks its bounds.

LLVM splits the vectors to suit the processor. Arrays are contiguous, and places count their elements.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

SLOTS = 4
"""Weighted copies of a histogram that one vote updates. They lie side by side within each bin."""

LANES = 16
"""Values that `add_columns` sums at once."""

_FUSED = ("contract",)


def _pointers(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The arguments, with each array replaced by the address of its first element."""
    return [
        context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.Array)
        else context.cast(builder, value, kind, types.intp)
        for kind, value in zip(signature.args, values, strict=True)
    ]


def _address(builder: Any, array: Any, place: Any, lanes: int) -> Any:
    return builder.bitcast(builder.gep(array, [place]), ir.VectorType(ir.FloatType(), lanes).as_pointer())


def _load(builder: Any, array: Any, place: Any, lanes: int) -> Any:
    return builder.load(_address(builder, array, place, lanes), align=4)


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
        columns, place, lower, upper, pixel, weights, row = _pointers(context, builder, signature, values)
        shares = [_load(builder, share, pixel, 1) for share in (lower, upper)]
        votes = _shuffle(builder, shares[0], shares[1], [0] * SLOTS + [1] * SLOTS)
        slots = _load(builder, weights, row, SLOTS)
        twice = _shuffle(builder, slots, slots, [*range(SLOTS)] * 2)
        total = _multiply_add(builder, votes, twice, _load(builder, columns, place, 2 * SLOTS))
        builder.store(total, _address(builder, columns, place, 2 * SLOTS), align=4)

    return types.void(columns, place, lower, upper, pixel, weights, row), emit


def _add_columns(
    typing_context: Any,
    sums: Any,
    place: Any,
    keep: Any,
    columns: Any,
    first: Any,
    step: Any,
    weights: Any,
    start: Any,
    count: Any,
) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        sums, place, keep, columns, first, step, weights, start, count = _pointers(
            context, builder, signature, values
        )
        kept = builder.fmul(_load(builder, sums, place, LANES), _load(builder, keep, place.type(0), LANES))
        total = cgutils.alloca_once_value(builder, kept)
        with cgutils.for_range(builder, count) as loop:
            weight = _load(builder, weights, builder.add(start, loop.index), 1)
            column = _load(builder, columns, builder.add(first, builder.mul(loop.index, step)), LANES)
            spread = _shuffle(builder, weight, weight, [0] * LANES)
            builder.store(_multiply_add(builder, spread, column, builder.load(total)), total)
        builder.store(builder.load(total), _address(builder, sums, place, LANES), align=4)

    return types.void(sums, place, keep, columns, first, step, weights, start, count), emit


def _copy_slot(typing_context: Any, sums: Any, place: Any, slot: Any, target: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        sums, place, slot, target, start = _pointers(context, builder, signature, values)
        vector = _load(builder, sums, place, LANES)
        chosen = _shuffle(builder, vector, vector, [*range(0, LANES, SLOTS)])
        for other in range(1, SLOTS):
            offered = _shuffle(builder, vector, vector, [*range(other, LANES, SLOTS)])
            chosen = builder.select(builder.icmp_signed("==", slot, slot.type(other)), offered, chosen)
        builder.store(chosen, _address(builder, target, start, LANES // SLOTS), align=4)

    return types.void(sums, place, slot, target, start), emit


add_vote: Any = intrinsic(_add_vote)
"""Add a pixel's lower and upper share, times the `SLOTS` weights at ``row``, to the two bins at ``place``."""

add_columns: Any = intrinsic(_add_columns)
"""Multiply the sums at ``place`` by ``keep``, and add ``count`` weighted columns: from ``first``, ``step`` apart."""

copy_slot: Any = intrinsic(_copy_slot)
"""Copy one slot of the four bins at ``place`` to ``target``, from ``start`` on."""
