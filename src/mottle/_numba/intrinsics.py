"""Intrinsics that let kernels use the processor's vectors, where LLVM would not by itself.

Float vectors: sixteen float32 values act as one value, with `+`, `-` and `*`. LLVM vectorises only innermost
loops, so a filter whose length is an option would keep its running sums in memory. With explicit vectors they
stay in registers, on any processor. Every pixel also meets the same instructions, so its result cannot depend
on where it lies in a row. `load` and `store` take contiguous arrays and a flat index, and check bounds only
under NUMBA_BOUNDSCHECK.

Narrow integers: `add`, `subtract`, `multiply` and the rest stay in their first argument's type, and wrap round.
Numba widens `a + b` to 64 bits, and LLVM often fails to narrow it again, which leaves a vector with a quarter
of the lanes that 16-bit values would fill.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__("mottle.vector")


def _model(manager: Any, kind: Any) -> Any:
    return models.PrimitiveModel(manager, kind, _FLOATS)


register_model(_Vector)(_model)
_VECTOR = _Vector()


def vector_address(context: Any, builder: Any, kind: Any, array: Any, index: Any, lanes: int) -> Any:
    """For intrinsics: a pointer to the `lanes` elements from a flat index of a contiguous array."""
    held = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        # Numba's own check would let a negative index count from the end.
        last = builder.add(index, index.type(lanes - 1))
        outside = builder.or_(
            builder.icmp_signed("<", index, index.type(0)), builder.icmp_signed(">=", last, held.nitems)
        )
        with cgutils.if_unlikely(builder, outside):
            context.call_conv.return_user_exc(builder, IndexError, ("a vector is out of bounds",))
    vector = ir.VectorType(context.get_data_type(kind.dtype), lanes)
    return builder.bitcast(builder.gep(held.data, [index]), vector.as_pointer())


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return vector_address(context, builder, signature.args[0], values[0], values[1], LANES)


def _load(typing_context: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = builder.load(_address(context, builder, signature, values), align=1)
        return loaded if array.dtype == types.float32 else builder.uitofp(loaded, _FLOATS)

    return _VECTOR(array, types.intp), emit


def _store(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        stored = values[2]
        if array.dtype != types.float32:
            stored = builder.fptoui(stored, ir.VectorType(context.get_data_type(array.dtype), LANES))
        builder.store(stored, _address(context, builder, signature, values), align=1)

    return types.void(array, types.intp, _VECTOR), emit


def _repeat(typing_context: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(_FLOATS(None), values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _VECTOR(types.float32), emit


def _call_llvm(builder: Any, name: str, values: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(values))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, values)


def _multiply_add(typing_context: Any, left: Any, right: Any, total: Any) -> Any:
    return _VECTOR(left, right, total), lambda context, builder, _, values: _call_llvm(
        builder, "fmuladd", values
    )


def _square_root(typing_context: Any, vector: Any) -> Any:
    return _VECTOR(vector), lambda context, builder, _, values: _call_llvm(builder, "sqrt", values)


def _at_least(typing_context: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.uitofp(builder.fcmp_ordered(">=", *values), _FLOATS)

    return _VECTOR(left, right), emit


def _overload_operator(operation: Callable[[Any, Any], Any], emit: Callable[[Any, Any, Any], Any]) -> None:
    def typed(typing_context: Any, left: Any, right: Any) -> Any:
        return _VECTOR(left, right), lambda context, builder, _, values: emit(builder, *values)

    apply: Any = intrinsic(typed)

    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba wants the lambda's very signature.
        return (lambda left, right: apply(left, right)) if left == right == _VECTOR else None

    overload(operation)(choose)


_overload_operator(operator.add, ir.IRBuilder.fadd)
_overload_operator(operator.sub, ir.IRBuilder.fsub)
_overload_operator(operator.mul, ir.IRBuilder.fmul)

load: Any = intrinsic(_load)
"""`load(array, index)`, from float32 or unsigned integers."""

store: Any = intrinsic(_store)
"""`store(array, index, vector)`, to float32, or to unsigned integers that hold the values."""

repeat: Any = intrinsic(_repeat)
"""One number in every lane."""

multiply_add: Any = intrinsic(_multiply_add)
"""`left * right + total`, fused where the processor can."""

square_root: Any = intrinsic(_square_root)

at_least: Any = intrinsic(_at_least)
"""1 where `left >= right`, and 0 elsewhere."""


def _integer_operation(emit: Callable[[Any, Any, Any], Any]) -> Any:
    def typed(typing_context: Any, left: Any, right: Any) -> Any:
        return left(left, left), lambda context, builder, signature, values: emit(builder, *values)

    return intrinsic(typed)


def _high_half(builder: Any, left: Any, right: Any) -> Any:
    wide = ir.IntType(2 * left.type.width)
    product = builder.mul(builder.sext(left, wide), builder.sext(right, wide))
    return builder.trunc(builder.ashr(product, wide(left.type.width)), left.type)


def _bit_count(typing_context: Any, value: Any) -> Any:
    return value(value), lambda context, builder, signature, values: builder.ctpop(values[0])


add = _integer_operation(ir.IRBuilder.add)
subtract = _integer_operation(ir.IRBuilder.sub)
multiply = _integer_operation(ir.IRBuilder.mul)

shift_down = _integer_operation(ir.IRBuilder.lshr)
"""A shift to the right that fills with zeros."""

multiply_high = _integer_operation(_high_half)
"""The upper half of a signed product."""

bit_count: Any = intrinsic(_bit_count)
"""The number of set bits."""
