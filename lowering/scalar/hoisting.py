"""Replaces a check that a loop makes on every trip with checks of its first and last trips, ahead of it.

That is done for the checks of ops, such as those of bounds and overflow, where they compare sizes that move by a fixed
step. One such failure may so get ahead of another, but never of an assertion of the program's own.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tfc.dialects import scf, tensor
from tfc.dialects.core import Function, Op, Rewriter, Size, Value, as_size, f64, i64
from tfc.lowering.loops.analysis import coefficient, index_of, is_outside, loops_in, replaced
from tfc.lowering.loops.counting import COMPARISONS
from tfc.lowering.scalar.facts import Facts
from tfc.lowering.scalar.registers import is_scalar_loop
from tfc.lowering.simplify import simplify


def hoist_checks(function: Function) -> Function:
    """Moves bounds and overflow checks out of loops of scalars, by one loop in each round."""
    while movable := {op: loop for loop in loops_in(function.body) for op in _movable(loop)}:
        facts, moved = Facts(function.body), dict[Op, list[_Check]]()
        for op in facts.walk(function.body):
            if (loop := movable.get(op)) and all(
                bound.dtype is i64 or facts.exact(bound) is not None for bound in loop.bounds
            ):
                moving = _moving(op.operands[0], loop) or ()
                if not any(map(facts.is_doubtful, moving)):
                    wild = [as_size(value) for value in moving if facts.exact(value) is None]
                    moved.setdefault(loop.op, []).append(_Check(op, list(dict.fromkeys(wild))))
        if not moved:
            break
        function = simplify(_Hoister(moved).function(function))
    return function


@dataclass(frozen=True)
class _Check:
    assertion: Op
    wild: list[Size]
    """The sizes that it compares which could wrap round between the two ends."""


def _movable(loop: scf.Loop) -> Iterator[Op]:
    assertions = [op for op in loop.body.ops if op.definition is tensor.assertion]
    if not assertions or not index_of(loop) or not is_scalar_loop(loop):
        return
    if all(op.attrs.get("blame") for op in loop.body.walk() if op.definition.has_effects):
        for op in assertions:
            condition, *shown = op.operands
            if _moving(condition, loop) is not None and all(_is_linear(value, loop) for value in shown):
                yield op


def _is_inside(value: Value, loop: scf.Loop) -> bool:
    return value.region is loop.body


def _is_linear(value: Value, loop: scf.Loop) -> bool:
    index = index_of(loop)
    if not _is_inside(value, loop):
        return True
    if value.dtype is not i64 or not index or (step := coefficient(as_size(value), index)) is None:
        return False
    return is_outside(step, loop.body) and is_outside(replaced(as_size(value), index, 0), loop.body)


def _moving(condition: Value, loop: scf.Loop) -> list[Value] | None:
    """If the condition holds on all trips between two on which it does, the integers in it that move."""
    op = condition.op
    if not _is_inside(condition, loop):
        return []
    if not op or op.regions:
        return None
    inside = [operand for operand in op.operands if _is_inside(operand, loop)]
    if op.definition is tensor.and_ or (op.definition is tensor.or_ and len(inside) == 1):
        parts = [_moving(operand, loop) for operand in inside]
        return None if None in parts else [value for part in parts for value in part or ()]
    return inside if op.definition in COMPARISONS and all(_is_linear(value, loop) for value in inside) else None


class _Hoister(Rewriter):
    def __init__(self, moved: dict[Op, list[_Check]]) -> None:
        super().__init__()
        self.moved = moved
        self.gone = {check.assertion for checks in moved.values() for check in checks}

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.gone:
            return []
        for check in self.moved.get(op, ()):
            with self.builder.at(check.assertion.location):
                self.check_ends(check, scf.Loop(op))
        return self.copy(op)

    def check_ends(self, check: _Check, loop: scf.Loop) -> None:
        builder, index, (condition, *shown) = self.builder, index_of(loop), check.assertion.operands
        assert index
        first, last = as_size(loop.bounds[0]), as_size(loop.bounds[1]) - 1
        is_skipped = tensor.ge(*map(self.value, loop.bounds))

        def size_at(size: Size, trip: Size) -> Value:
            return builder.size(self.size(replaced(size, index, trip)))

        def value_at(value: Value, trip: Size) -> Value:
            if not _is_inside(value, loop):
                return self.value(value)
            if value.dtype is i64 or not value.op:
                return size_at(as_size(value), trip)
            return value.op.definition(*(value_at(operand, trip) for operand in value.op.operands))

        def real(size: Size, trip: Size) -> Value:
            return tensor.cast(size_at(size, trip), dtype=f64)

        conditions = {value_at(condition, trip): trip for trip in (last, first)}
        for size in check.wild:
            # A size that has wrapped round is 2**64 or more from where its steps lead.
            travel = real(coefficient(size, index) or 0, first) * (real(index.size, last) - real(index.size, first))
            conditions[tensor.abs_(real(size, last) - real(size, first) - travel) < 2.0**62] = last
        for holds, trip in sorted(conditions.items(), key=lambda pair: pair[1] != first):
            operands = [is_skipped | holds, *(value_at(value, trip) for value in shown)]
            builder.emit(tensor.assertion, operands, check.assertion.attrs)
