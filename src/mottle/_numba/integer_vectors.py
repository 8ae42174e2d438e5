"""Vectors of 64 bytes, taken as unsigned integers of 8, 16 or 32 bits, whose arithmetic wraps round.

`+`, `-`, `*` and `&` join two vectors of one type. Widening and narrowing move no value far, since shuffles
between the halves of a register are slow without AVX-512: each 32-bit lane serves the four bytes that it covers.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from mottle._numba.intrinsics import define_operator, repeated, vector_address

BYTES = 64


class _Integers(types.Type):
    def __init__(self, bits: int) -> None:
        super().__init__(f"mottle.vector{bits}")
        self.bits = bits

    @property
    def llvm(self) -> Any:
        return ir.VectorType(ir.IntType(self.bits), 8 * BYTES // self.bits)


register_model(_Integers)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))
_BYTES, _WORDS = _Integers(8), _Integers(32)

define_operator("add", _Integers, ir.IRBuilder.add)
define_operator("sub", _Integers, ir.IRBuilder.sub)
define_operator("mul", _Integers, ir.IRBuilder.mul)
define_operator("and", _Integers, ir.IRBuilder.and_)


def _load_bytes(typing_context: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(vector_address(context, builder, array, values[0], values[1], BYTES), align=1)

    return _BYTES(array, types.intp), emit


def _store_bytes(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = vector_address(context, builder, array, values[0], values[1], BYTES)
        builder.store(values[2], address, align=1)

    return types.void(array, types.intp, _BYTES), emit


def _repeat_integer(typing_context: Any, value: Any) -> Any:
    kind = _Integers(value.bitwidth)
    return kind(value), lambda context, builder, _, values: repeated(builder, values[0], kind.llvm)


def _byte_of(typing_context: Any, vector: Any, place: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shift = repeated(builder, builder.mul(values[1], values[1].type(8)), _WORDS.llvm)
        return builder.and_(builder.lshr(builder.bitcast(values[0], _WORDS.llvm), shift), _WORDS.llvm(255))

    return _WORDS(_BYTES, types.int32), emit


def _top_bytes(typing_context: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    def upper_halves(builder: Any, left: Any, right: Any) -> Any:
        halves = _Integers(left.type.element.width // 2).llvm
        order = [side * halves.count + lane for lane in range(1, halves.count, 2) for side in (0, 1)]
        places = ir.VectorType(ir.IntType(32), halves.count)(order)
        return builder.shuffle_vector(builder.bitcast(left, halves), builder.bitcast(right, halves), places)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        even, odd = upper_halves(builder, *values[::2]), upper_halves(builder, *values[1::2])
        return upper_halves(builder, even, odd)

    return _BYTES(*[_WORDS] * 4), emit


def _append_at_least(typing_context: Any, bits: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        minus_one = builder.sext(builder.icmp_unsigned(">=", *values[1:]), _BYTES.llvm)
        return builder.sub(builder.add(values[0], values[0]), minus_one)

    return _BYTES(*[_BYTES] * 3), emit


load_bytes: Any = intrinsic(_load_bytes)
"""`load_bytes(array, index)`, at a flat index of a contiguous uint8 array."""

store_bytes: Any = intrinsic(_store_bytes)
"""`store_bytes(array, index, vector)`."""

repeat_integer: Any = intrinsic(_repeat_integer)
"""One integer in every lane. Its type gives their size."""

byte_of: Any = intrinsic(_byte_of)
"""`byte_of(vector, place)`: every fourth byte from `place` on, each in 32 bits."""

top_bytes: Any = intrinsic(_top_bytes)
"""The reverse: the highest bytes of four vectors of 32 bits, interleaved."""

append_at_least: Any = intrinsic(_append_at_least)
"""`append_at_least(bits, left, right)`: `2 * bits + (left >= right)`, in bytes."""
