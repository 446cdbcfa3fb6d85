"""Makes one write of `x[i] = x[i] + v`. It needs no copy of the part, and trips that only add to x commute."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import tensor
from tfc.dialects.core import Function, Op, OpDef, Rewriter, Value
from tfc.lowering.nesting import differentiated_ops
from tfc.lowering.simplify import simplify

WAYS: dict[OpDef, str] = {tensor.add: "add", tensor.sub: "add", tensor.mul: "mul"}


def accumulate_in_place(function: Function) -> Function:
    """Turns a write of a part's own sum, difference or product with something into a write that combines."""
    writes = [op for op in function.body.walk() if op.definition is tensor.update and op.attrs["combine"] == "set"]
    found = {op: change for op in writes if (change := _change(op))}
    # The derivative of a write that multiplies goes through the whole tensor.
    costly = differentiated_ops(function.body) if found else ()
    found = {op: change for op, change in found.items() if change[0].definition is not tensor.mul or op not in costly}
    return simplify(_Accumulator(found).function(function)) if found else function


def _unshaped(value: Value) -> Value:
    while value.op and value.op.definition is tensor.reshape and not value.op.needs:
        value = value.op.operands[0]
    return value


def _change(write: Op) -> tuple[Op, Value] | None:
    """The op that makes the new part from the old, and its other operand."""
    target, values = write.operands
    if not (op := _unshaped(values).op) or op.definition not in WAYS or op.result.dtype.is_complex:
        return None
    for old, other in [op.operands, op.operands[::-1]][: 1 if op.definition is tensor.sub else 2]:
        read = _unshaped(old).made_by(tensor.slice)
        is_same_part = read and all(read.attrs[name] == write.attrs[name] for name in ("starts", "steps"))
        if (
            read
            and is_same_part
            and (read.operands[0], read.result.shape, old.shape) == (target, values.shape, op.result.shape)
        ):
            return op, other
    return None


class _Accumulator(Rewriter):
    def __init__(self, changes: dict[Op, tuple[Op, Value]]) -> None:
        super().__init__()
        self.changes = changes

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.changes:
            return self.copy(op)
        (change, other), (target, values) = self.changes[op], self.operands(op)
        term = -self.value(other) if change.definition is tensor.sub else self.value(other)
        part = tensor.reshape(tensor.broadcast_to(term, self.value(change.result).shape), shape=values.shape)
        return [tensor.update(target, part, **{**self.attrs(op), "combine": WAYS[change.definition]})]
