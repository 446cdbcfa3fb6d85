"""Removes the tests of loops that the ranges of their indices decide: negative indices, clamped slices, overflow."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import scf, tensor
from tfc.dialects.core import Attrs, Function, Op, Rewriter, Shape, Value, bool_
from tfc.dialects.core.ir import map_attribute
from tfc.lowering.loops.analysis import loops_in
from tfc.lowering.scalar.facts import Facts, is_integer
from tfc.lowering.simplify import simplify


def prove_ranges(function: Function) -> Function:
    """Decides the comparisons, clamps and negative-index wraps that follow from the ranges of loops and branches."""
    if not any(loops_in(function.body)):
        return function
    facts, prover = Facts(function.body), _Prover()
    for op in facts.walk(function.body):
        # Scalar ops stand as far out as they can, so more may be known where one is used than where it is made.
        if op.definition in (tensor.assertion, scf.if_op):
            if op.operands[0].constant is None and (decided := facts.decide(op.operands[0])) is not None:
                prover.decided[op] = decided
        elif chosen := facts.choice(op):
            prover.chosen[op] = chosen
        elif op.operands and all(map(is_integer, op.operands)) and not op.regions and op.result.dtype is bool_:
            if (decided := facts.decide(op.result)) is not None:
                prover.decided[op] = decided
        elif op.definition in (tensor.slice, tensor.update):
            starts = map_attribute(op.attrs["starts"], facts.simplified)
            prover.starts |= {op: starts} if starts != op.attrs["starts"] else {}
    return simplify(prover.function(function)) if prover.decided or prover.chosen or prover.starts else function


class _Prover(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.decided: dict[Op, bool] = {}
        self.chosen: dict[Op, Value] = {}
        self.starts: dict[Op, Shape] = {}

    def attrs(self, op: Op) -> Attrs:
        attrs = super().attrs(op)
        return {**attrs, "starts": tuple(map(self.size, self.starts[op]))} if op in self.starts else attrs

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.chosen:
            return [self.value(self.chosen[op])]
        if op not in self.decided:
            return self.copy(op)
        if op.regions:
            return self.inline(op.regions[0 if self.decided[op] else 1])
        if op.results:
            return [self.builder.constant(self.decided[op])]
        return [] if self.decided[op] else self.copy(op)
