"""Gives a loop that stores elements its own copy of each tensor beforehand, so that no trip asks who else holds it."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import kernel, scf
from tfc.dialects.core import Function, Op, Rewriter, Value
from tfc.lowering.liveness import find_live, reach
from tfc.lowering.loops.analysis import loops_in
from tfc.lowering.memory.uniqueness import Uniqueness


def make_unique(function: Function) -> Function:
    """Puts `buffer.unique` before each loop that stores into a tensor which may be shared. It must follow `fuse`."""
    if not _stored_in_loops(function):
        return function
    live = find_live(function.body)
    # A view that only loads went through is dead, but would count as a holder.
    if dead := {op for op in function.body.walk() if op.definition is kernel.view and op not in live}:
        function = _Unsharer(set(), dead).function(function)

    loops = list(loops_in(function.body))
    written = reach(_stored_in_loops(function), Uniqueness(function.body).sources)
    hoped = Uniqueness(function.body, owned=written)
    needy = {
        carry
        for loop in loops
        for initial, carry in zip(loop.initial, loop.carries)
        if carry in written and not hoped.is_shared(carry) and not hoped.is_handed_over(loop.op, initial)
    }
    return _Unsharer(needy, set()).function(function) if needy else function


def _stored_in_loops(function: Function) -> list[Value]:
    loops = list(loops_in(function.body))
    stored = [op.operands[0] for op in function.body.walk() if op.definition is kernel.store and op.result.region.depth]
    shared_out = [carry for loop in loops if loop.op.attrs.get("parallel") for carry in loop.carries if carry.rank]
    return [*stored, *shared_out] if loops else []


class _Unsharer(Rewriter):
    def __init__(self, needy: set[Value], dead: set[Op]) -> None:
        super().__init__()
        self.needy, self.dead = needy, dead

    def visit(self, op: Op) -> None:
        if op not in self.dead:
            super().visit(op)

    def operands(self, op: Op) -> list[Value]:
        operands = super().operands(op)
        carries: Sequence[Value] = loop.carries if (loop := scf.Loop.of(op)) else ()
        for position, carry in enumerate(carries, len(operands) - len(carries)):
            if carry in self.needy:
                operands[position] = kernel.unique(operands[position])
        return operands
