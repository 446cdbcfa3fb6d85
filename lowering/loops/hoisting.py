"""Moves work that is the same on every trip to before its loop.

An op that can fail, or that may need far more memory than its operands, moves only into a branch that is taken if
the loop has a first trip, and never past an assertion.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from tfc.dialects import scf
from tfc.dialects.core import Function, Op, Region, Rewriter, Value
from tfc.dialects.core.sizes import UNKNOWN, terms
from tfc.lowering.loops.analysis import loops_in

MAX_UNGUARDED_ELEMENTS = 2**24


def hoist_invariants(function: Function) -> Function:
    """Moves ops that no trip changes out of their loops, by one loop in each round."""
    while True:
        found = {loop.op: _find_invariants(loop) for loop in loops_in(function.body)}
        if not any(invariants.safe or invariants.guarded for invariants in found.values()):
            return function
        function = _Hoister(found).function(function)


@dataclass
class Invariants:
    safe: list[Op] = field(default_factory=list)
    guarded: list[Op] = field(default_factory=list)


def _find_invariants(loop: scf.Loop) -> Invariants:
    found = Invariants()
    for region in loop.op.regions:
        may_guard = region is loop.body and not any(
            op.has_effects for other in loop.op.regions[:-1] for op in other.ops
        )
        _search(region, found, may_guard)
    # Views and scalars cost too little to be worth a branch.
    if all(op.definition.locate or not any(result.rank for result in op.results) for op in found.guarded):
        found.guarded.clear()
    return found


def _search(region: Region, found: Invariants, may_guard: bool) -> None:
    staying, guarded = set(region.arguments), set[Value]()
    for op in region.ops:
        may_guard &= not op.has_effects
        is_safe = not (op.can_fail or op.regions or _may_be_huge(op)) and guarded.isdisjoint(op.inputs)
        if op.has_effects or not staying.isdisjoint(op.inputs) or not (is_safe or may_guard):
            staying.update(op.results)
        elif is_safe:
            found.safe.append(op)
        else:
            found.guarded.append(op)
            guarded.update(op.results)


def _may_be_huge(op: Op) -> bool:
    def extent(value: Value) -> tuple[int, int]:
        """The degree of its element count, and the largest factor in it."""
        count = terms(0 if value.is_list or UNKNOWN in value.shape else value.type.leaf.count)
        return max(map(len, count), default=0), max(count.values(), default=0)

    degrees, factors = zip((1, MAX_UNGUARDED_ELEMENTS), *map(extent, op.operands))
    return any(degree > max(degrees) or factor > max(factors) for degree, factor in map(extent, op.results))


class _Hoister(Rewriter):
    def __init__(self, found: dict[Op, Invariants]) -> None:
        super().__init__()
        self.found = found
        self.moved = {op for invariants in found.values() for op in (*invariants.safe, *invariants.guarded)}

    def visit(self, op: Op) -> None:
        if op not in self.moved:
            super().visit(op)

    def place(self, ops: Sequence[Op]) -> None:
        for op in ops:
            super().visit(op)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.found:
            return self.copy(op)
        loop, invariants = scf.Loop(op), self.found[op]
        self.place(invariants.safe)
        if not invariants.guarded:
            return self.copy(op)

        def entered() -> Sequence[Value]:
            self.place(invariants.guarded)
            return self.copy(op)

        initial = [self.value(value) for value in loop.initial]
        if loop.bounds:
            enters = self.value(loop.bounds[0]) < self.value(loop.bounds[1])
        else:
            (enters,) = self.inline(op.regions[0], *initial)
        if enters.constant is not None:
            return entered() if enters.constant else initial
        return scf.if_(enters, entered, lambda: initial)
