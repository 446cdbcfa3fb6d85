"""Multiplies quantised tensors as the integers that they are.

A product or a convolution of two dequantised operands becomes one of 8-bit integers, summed exactly in i32 and then
scaled. That needs scales that are the same along every summed axis.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tfc.dialects import nn, quant, tensor
from tfc.dialects.core import Function, Op, Rewriter, Value, product
from tfc.dialects.core.sizes import typical

MAX_TERMS = (2**31 - 1) // 255**2
"""A longer sum could overflow."""


def form_integer_products(function: Function) -> Function:
    """Turns products and convolutions of dequantised tensors into ones of integers."""
    if any(op.definition is quant.dequantize for op in function.body.walk()):
        return _Former().function(function)
    return function


@dataclass(frozen=True)
class _Quantised:
    codes: Value
    scale: Value
    zero: Value


def _quantised(x: Value) -> _Quantised | None:
    """The integers behind a value, through any views. Each parameter is a scalar, or has the value's rank."""
    op = x.op
    if op and op.definition is quant.dequantize:
        codes, *parameters = op.operands
        scale, zero = (
            tensor.expand_dims(item, *range(x.rank - item.rank)) if item.rank else item for item in parameters
        )
        return _Quantised(codes, scale, zero) if codes.dtype.bits == 8 and codes.shape == x.shape else None
    if not op or not op.definition.locate or len(op.operands) != 1 or not (inner := _quantised(op.operands[0])):
        return None
    if op.definition is not tensor.transpose and (inner.scale.rank or inner.zero.rank):
        return None
    scale, zero = (op.definition(item, **op.attrs) if item.rank else item for item in (inner.scale, inner.zero))
    return _Quantised(op.definition(inner.codes, **op.attrs), scale, zero)


def _with_zeros(x: Value, axis: int) -> Value:
    return tensor.pad(x, [(0, int(each == axis)) for each in range(x.rank)])


class _Former(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.definition not in (nn.conv, tensor.matmul) or op.operands[1].rank < 2:
            return self.copy(op)
        left, right = map(_quantised, self.operands(op))
        if not left or not right or left.scale.rank or product(right.scale.shape[:-1]) != 1:
            return self.copy(op)
        terms = product(right.codes.shape[:-1]) if op.definition is nn.conv else right.codes.shape[-2]
        if not isinstance(terms, int) or terms > MAX_TERMS:
            return self.copy(op)
        x, weights = (quant.centred(side.codes, side.zero) for side in (left, right))
        if op.definition is nn.conv and op.attrs["groups"] == 1 and typical(x.shape[-1]) % 2:
            # The tiles take channels in pairs, and a colour image has three.
            x, weights = _with_zeros(x, x.rank - 1), _with_zeros(weights, weights.rank - 2)
        sums = op.definition(x, weights, **self.attrs(op))
        scale = left.scale * tensor.reshape(right.scale, shape=right.scale.shape[-1:])
        return [tensor.cast(sums, dtype=scale.dtype) * scale]
