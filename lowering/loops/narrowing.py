"""Computes only the part of a contraction that is used, such as the state's half of the gradient of `[x, h] @ W`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tfc.dialects import tensor
from tfc.dialects.core import Function, Op, Region, Rewriter, Value
from tfc.dialects.tensor.contraction import labels
from tfc.lowering.loops.analysis import Uses
from tfc.lowering.simplify import simplify


def narrow_contractions(function: Function) -> Function:
    slices = (op for op in function.body.walk() if op.definition is tensor.slice)
    products = {op.operands[0].made_by(tensor.contract) for op in slices} - {None}
    if not products:
        return function
    uses = Uses(function)
    spans = {op: span for op in products if op and (span := _used_span(op.result, uses.of[op.result]))}
    return simplify(_Narrower(spans).function(function)) if spans else function


@dataclass(frozen=True)
class Span:
    axis: int
    start: int
    stop: int


def _used_span(value: Value, users: Sequence[Op | Region]) -> Span | None:
    slices = [user for user in users if isinstance(user, Op) and user.definition is tensor.slice]
    if len(slices) < len(users) or any(op.needs or set(op.attrs["steps"]) - {1} for op in slices):
        return None
    for axis, whole in enumerate(value.shape):
        ends = [op.attrs["starts"][axis] + size for op in slices for size in (0, op.result.shape[axis])]
        is_static = isinstance(whole, int) and all(isinstance(end, int) and 0 <= end <= whole for end in ends)
        if is_static and max(ends) - min(ends) < whole:
            return Span(axis, min(ends), max(ends))
    return None


class _Narrower(Rewriter):
    def __init__(self, spans: dict[Op, Span]) -> None:
        super().__init__()
        self.spans = spans

    def rewrite(self, op: Op) -> Sequence[Value]:
        if span := self.spans.get(op):
            *words, result = labels(op.attrs["spec"])
            label, size = result[span.axis], span.stop - span.start
            operands = (
                tensor.slice_axis(operand, word.index(label), span.start, size) if label in word else operand
                for operand, word in zip(self.operands(op), words)
            )
            return [tensor.contract(*operands, **op.attrs)]
        if op.definition is tensor.slice and (source := op.operands[0].op) and (span := self.spans.get(source)):
            attrs = self.attrs(op)
            starts = [start - span.start * (axis == span.axis) for axis, start in enumerate(attrs["starts"])]
            return [tensor.slice(*self.operands(op), **{**attrs, "starts": starts})]
        return self.copy(op)
