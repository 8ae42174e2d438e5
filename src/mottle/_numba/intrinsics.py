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
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
# Near-minimax fits from 0 to 1: of log2(1 + x) / x, and of 2 ** x.
_LOG2_TERMS = (0.045266, -0.19351, 0.415241, -0.708864, 1.44188)
_EXP2_TERMS = (0.077909, 0.22623, 0.695778, 0.999928)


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


def repeated(builder: Any, value: Any, vector: Any) -> Any:
    """For intrinsics: a value in every lane of a type of vector."""
    first = builder.insert_element(vector(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))


def _repeat(typing_context: Any, value: Any) -> Any:
    return _VECTOR(types.float32), lambda context, builder, _, values: repeated(builder, values[0], _FLOATS)


def _call_llvm(builder: Any, name: str, values: Any) -> Any:
    floats = values[0].type
    kind, lanes = ir.FunctionType(floats, [floats] * len(values)), f"v{LANES}" if floats == _FLOATS else ""
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{lanes}f32")
    return builder.call(function, values)


def _multiply_add(typing_context: Any, left: Any, right: Any, total: Any) -> Any:
    return _VECTOR(left, right, total), lambda context, builder, _, values: _call_llvm(
        builder, "fmuladd", values
    )


def _square_root(typing_context: Any, vector: Any) -> Any:
    return _VECTOR(vector), lambda context, builder, _, values: _call_llvm(builder, "sqrt", values)


def _absolute(typing_context: Any, vector: Any) -> Any:
    return _VECTOR(vector), lambda context, builder, _, values: _call_llvm(builder, "fabs", values)


def _polynomial(builder: Any, x: Any, coefficients: tuple[float, ...]) -> Any:
    """Horner's rule, from the highest power down."""
    total = x.type(coefficients[0])
    for coefficient in coefficients[1:]:
        total = _call_llvm(builder, "fmuladd", [total, x, x.type(coefficient)])
    return total


def _integers_like(value: Any) -> Any:
    return ir.VectorType(ir.IntType(32), LANES) if value.type == _FLOATS else ir.IntType(32)


def _log2(typing_context: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats, whole = values[0].type, _integers_like(values[0])
        bits = builder.bitcast(values[0], whole)
        exponent = builder.sitofp(builder.sub(builder.ashr(bits, whole(23)), whole(127)), floats)
        mantissa = builder.bitcast(
            builder.or_(builder.and_(bits, whole(2**23 - 1)), whole(127 << 23)), floats
        )
        fraction = builder.fsub(mantissa, floats(1.0))
        return builder.fadd(exponent, builder.fmul(fraction, _polynomial(builder, fraction, _LOG2_TERMS)))

    return (value(value), emit) if value in (_VECTOR, types.float32) else None


def _exp2(typing_context: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats, whole = values[0].type, _integers_like(values[0])
        exponent = builder.fptosi(values[0], whole)
        fraction = builder.fsub(values[0], builder.sitofp(exponent, floats))
        bits = builder.bitcast(_polynomial(builder, fraction, _EXP2_TERMS), whole)
        return builder.bitcast(builder.add(bits, builder.shl(exponent, whole(23))), floats)

    return types.float32(types.float32), emit


def _at_least(typing_context: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.uitofp(builder.fcmp_ordered(">=", *values), _FLOATS)

    return _VECTOR(left, right), emit


def define_operator(name: str, kind: type, emit: Callable[[Any, Any, Any], Any]) -> None:
    """Give an operator, and its form in place, to two vectors of one type. Unlike an overload, it compiles nothing."""

    def typed(left: Any, right: Any) -> Any:
        return left if isinstance(left, kind) and left == right else None

    for operation in (getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")):
        type_callable(operation)(lambda context: typed)
        lower_builtin(operation, kind, kind)(lambda context, builder, _, values: emit(builder, *values))


define_operator("add", _Vector, ir.IRBuilder.fadd)
define_operator("sub", _Vector, ir.IRBuilder.fsub)
define_operator("mul", _Vector, ir.IRBuilder.fmul)

load: Any = intrinsic(_load)
"""`load(array, index)`, from float32 or unsigned integers."""

store: Any = intrinsic(_store)
"""`store(array, index, vector)`, to float32, or to unsigned integers that hold the values."""

repeat: Any = intrinsic(_repeat)
"""One number in every lane."""

multiply_add: Any = intrinsic(_multiply_add)
"""`left * right + total`, fused where the processor can."""

square_root: Any = intrinsic(_square_root)
absolute: Any = intrinsic(_absolute)

log2: Any = intrinsic(_log2)
"""Of a positive vector or float32, to within 1e-4. Unlike the C library's, it does not stop a loop from vectorising."""

exp2: Any = intrinsic(_exp2)
"""Likewise 2 to the power of a float32 from 0 to 127, to within 1e-4 of the result."""

at_least: Any = intrinsic(_at_least)
"""1 where `left >= right`, and 0 elsewhere."""


def _choice(comparison: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(comparison, *values), *values)

    return intrinsic(lambda typing_context, left, right: (_VECTOR(left, right), emit))


maximum, minimum = _choice(">"), _choice("<")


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
