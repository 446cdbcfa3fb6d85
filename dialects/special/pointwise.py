"""How a special function becomes an op: a formula for its value, and a closed form for its slope."""

from __future__ import annotations

from collections.abc import Callable, Mapping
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
    """`formula` works in f64, or with `takes_single` in f32 too. Each slope gets the operands, then the result."""

    def expand(*operands: Value, **attrs: Any) -> Value:
        dtype = operands[0].dtype
        working = f32 if takes_single and dtype is not f64 else f64
        return tensor.cast(formula(*(tensor.cast(x, dtype=working) for x in operands), **attrs), dtype=dtype)

    def vjp(op: Op, cotangent: Value, position: int) -> Value:
        return tensor.scale(cotangent, slopes[position](*op.operands, op.result, **op.attrs))

    return Elementwise(
        f"special.{name}", summary, _rule, len(slopes), attributes or {}, expand=expand, vjp=vjp, kinds=FLOAT, cost=COST
    )
