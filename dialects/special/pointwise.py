"""How a special function becomes an op: a formula for its value, and a closed form for its slope."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tfc.dialects import tensor
from tfc.dialects.core import Op, TensorType, Typing, Value, f32, f64
from tfc.dialects.core.attributes import Kind
from tfc.dialects.tensor.elementwise import FLOAT, Elementwise, broadcast_shape

COST = 60


def _rule(typing: Typing) -> TensorType:
    typing.same_dtype(*range(len(typing.operands)))
    typing.require(typing.tensor(0).dtype.is_float, "operands must be floats")
    return TensorType(typing.tensor(0).dtype, broadcast_shape(typing))


def define(
    name: str,
    summary: str,
    formula: Callable[..., Value],
    *slopes: Callable[..., Value],
    attributes: Mapping[str, Kind] | None = None,
    takes_single: bool = False,
) -> Elementwise:
    """`formula` and `slopes` work in f64, or with `takes_single` in f32 too. A slope gets the result last."""

    def widened(operands: Sequence[Value]) -> list[Value]:
        return [tensor.cast(x, dtype=f32 if takes_single and x.dtype is not f64 else f64) for x in operands]

    def expand(*operands: Value, **attrs: Any) -> Value:
        return tensor.cast(formula(*widened(operands), **attrs), dtype=operands[0].dtype)

    def vjp(op: Op, cotangent: Value, position: int) -> Value:
        wide, dtype = widened(op.operands), op.result.dtype
        # A slope that cancels would magnify the rounding of a narrow result.
        result = op.result if wide[0].dtype is dtype else op.definition(*wide, **op.attrs)
        pulled = tensor.scale(tensor.cast(cotangent, dtype=result.dtype), slopes[position](*wide, result, **op.attrs))
        return tensor.cast(pulled, dtype=dtype)

    return Elementwise(
        f"special.{name}", summary, _rule, len(slopes), attributes or {}, expand=expand, vjp=vjp, kinds=FLOAT, cost=COST
    )
