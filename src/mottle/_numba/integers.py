"""Integer arithmetic for kernels that stays in its first argument's type, wrapping round.

Numba widens ``a + b`` to 64 bits, and LLVM often fails to narrow it again, which leaves a vector with a
quarter of the lanes that 16-bit values would fill.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.extending import intrinsic


def _binary(emit: Callable[[Any, Any, Any], Any]) -> Any:
    def typed(typing_context: Any, left: Any, right: Any) -> Any:
        return left(left, left), lambda context, builder, signature, values: emit(builder, *values)

    return intrinsic(typed)


def _high_half(builder: Any, left: Any, right: Any) -> Any:
    wide = ir.IntType(2 * left.type.width)
    product = builder.mul(builder.sext(left, wide), builder.sext(right, wide))
    return builder.trunc(builder.ashr(product, wide(left.type.width)), left.type)


def _bit_count(typing_context: Any, value: Any) -> Any:
    return value(value), lambda context, builder, signature, values: builder.ctpop(values[0])


add = _binary(ir.IRBuilder.add)
subtract = _binary(ir.IRBuilder.sub)
multiply = _binary(ir.IRBuilder.mul)

shift_down = _binary(ir.IRBuilder.lshr)
"""A shift to the right that fills with zeros."""

multiply_high = _binary(_high_half)
"""The upper half of a signed product."""

bit_count: Any = intrinsic(_bit_count)
"""The number of set bits."""
