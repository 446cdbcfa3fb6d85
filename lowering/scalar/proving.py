"""Removes the tests of loops that the ranges of their indices decide: negative indices, clamped slices, overflow."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import scf, tensor
from tfc.dialects.core import Attrs, Function, Op, Rewriter, Shape, Value, bool_, f64, i64
from tfc.dialects.core.ir import map_attribute
from tfc.lowering.loops.analysis import loops_in
from tfc.lowering.scalar.facts import Facts, is_integer
from tfc.lowering.simplify import simplify


def prove_ranges(function: Function) -> Function:
    """Decides the comparisons, clamps and negative-index wraps that follow from the ranges of loops and branches."""
    if not any(loops_in(function.body)):
        return function
    facts, prover = Facts(function.body), _Prover()
    convertible = set[Value]()
    for op in facts.walk(function.body):
        # Scalar ops stand as far out as they can, so more may be known where one is used than where it is made.
        if op.definition in (tensor.assertion, scf.if_op):
            convertible.update(_convertible(op))
            if op.operands[0].constant is None and (decided := facts.decide(op.operands[0])) is not None:
                prover.decided[op] = decided
        elif (whole := _round_trip(op)) and whole in convertible:
            prover.rounded[op] = whole
        elif chosen := facts.choice(op):
            prover.chosen[op] = chosen
        elif (
            op.operands
            and all(map(is_integer, op.operands))
            and not op.regions
            and op.results
            and op.result.dtype is bool_
        ):
            if (decided := facts.decide(op.result)) is not None:
                prover.decided[op] = decided
        elif op.definition in (tensor.slice, tensor.update):
            starts = map_attribute(op.attrs["starts"], facts.simplified)
            prover.starts |= {op: starts} if starts != op.attrs["starts"] else {}
    is_changed = prover.decided or prover.chosen or prover.starts or prover.rounded
    return simplify(prover.function(function)) if is_changed else function


def _convertible(check: Op) -> list[Value]:
    """The float that an assertion shows to be within the range of i64, as `int(x)` has one do."""
    both = check.operands[0].made_by(tensor.and_) if check.definition is tensor.assertion else None
    above, below = (both.operands[0].made_by(tensor.ge), both.operands[1].made_by(tensor.lt)) if both else (None, None)
    if not above or not below or above.operands[0] is not below.operands[0] or above.operands[0].dtype is not f64:
        return []
    limits = [above.operands[1].constant, below.operands[1].constant]
    rounded = above.operands[0].made_by(tensor.trunc)
    is_within = all(limit is not None and abs(limit) <= 2.0**63 for limit in limits)
    return [rounded.operands[0]] if rounded and is_within and check in rounded.result.region.ops else []


def _round_trip(op: Op) -> Value | None:
    """The f64 that the op converts back from an i64."""
    there = op.operands[0].made_by(tensor.cast) if op.definition is tensor.cast and op.result.dtype is f64 else None
    return there.operands[0] if there and there.result.dtype is i64 and there.operands[0].dtype is f64 else None


class _Prover(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.decided: dict[Op, bool] = {}
        self.chosen: dict[Op, Value] = {}
        self.rounded: dict[Op, Value] = {}
        self.starts: dict[Op, Shape] = {}

    def attrs(self, op: Op) -> Attrs:
        attrs = super().attrs(op)
        return {**attrs, "starts": tuple(map(self.size, self.starts[op]))} if op in self.starts else attrs

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.chosen:
            return [self.value(self.chosen[op])]
        if op in self.rounded:
            return [tensor.trunc(self.value(self.rounded[op])) + 0]  # An integer has no -0.
        if op not in self.decided:
            return self.copy(op)
        if op.regions:
            return self.inline(op.regions[0 if self.decided[op] else 1])
        if op.results:
            return [self.builder.constant(self.decided[op])]
        return [] if self.decided[op] else self.copy(op)
