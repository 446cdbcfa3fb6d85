"""Moves work that is the same on every trip to before its loop.

An op that can fail, or that may need far more memory than its operands, moves only into a branch that is taken if
the loop has a first trip, and never past an assertion. Under a gradient, a product or a softmax could make a NaN of
the zero cotangent that a loop of no trips gives it, so its operands get a cotangent only if there is a first trip.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

from tfc.dialects import ad, scf, tensor
from tfc.dialects.core import Function, Op, Region, Rewriter, Size, Symbol, Value, as_size
from tfc.dialects.core.sizes import UNKNOWN, symbols, terms
from tfc.lowering.loops.analysis import loops_in

MAX_UNGUARDED_ELEMENTS = 2**24
_NOT_GROWING = (tensor.maximum, tensor.minimum, tensor.meet, tensor.select, tensor.floordiv, tensor.div, tensor.mod)


def hoist_invariants(function: Function) -> Function:
    """Moves ops that no trip changes out of their loops, by one loop in each round."""
    while True:
        gradients = (op for op in function.body.walk() if op.definition is ad.grad_op)
        differentiated = {op for outer in gradients for op in outer.regions[0].walk()}
        found = {loop.op: _find_invariants(loop, loop.op in differentiated) for loop in loops_in(function.body)}
        if not any(invariants.safe or invariants.guarded for invariants in found.values()):
            return function
        function = _Hoister(found).function(function)


@dataclass
class Invariants:
    safe: list[Op] = field(default_factory=list)
    guarded: list[Op] = field(default_factory=list)
    gated: set[Op] = field(default_factory=set)
    """The safe ones whose operands must get no cotangent from a loop of no trips."""


def _find_invariants(loop: scf.Loop, is_differentiated: bool) -> Invariants:
    found = Invariants()
    for region in loop.op.regions:
        may_guard = region is loop.body and not any(
            op.has_effects for other in loop.op.regions[:-1] for op in other.ops
        )
        if may_guard or region is not loop.body or not is_differentiated:
            _search(region, found, may_guard, keeps_lists=scf.is_parallel(loop.op))
    if is_differentiated:
        found.gated = {op for op in found.safe if op in loop.body.ops and _may_spoil_zero(op)}
    # Views and scalars cost too little to be worth a branch.
    if all(op.definition.locate or not any(result.rank for result in op.results) for op in found.guarded):
        found.guarded.clear()
    return found


def _search(region: Region, found: Invariants, may_guard: bool, keeps_lists: bool) -> None:
    staying, guarded = set(region.arguments), set[Value]()
    for op in region.ops:
        may_guard &= not op.has_effects
        is_safe = not (op.can_fail or op.regions or _may_be_huge(op)) and guarded.isdisjoint(op.inputs)
        # Threads cannot share a list.
        is_held = op.has_effects or (keeps_lists and any(result.is_list for result in op.results))
        if is_held or not staying.isdisjoint(op.inputs) or not (is_safe or may_guard):
            staying.update(op.results)
        elif is_safe:
            found.safe.append(op)
        else:
            found.guarded.append(op)
            guarded.update(op.results)


def _may_spoil_zero(op: Op) -> bool:
    """Whether its derivative multiplies a zero cotangent by a number. Those of elementwise ops keep it zero."""
    floats = {at for at, x in enumerate(op.operands) if x.dtype.is_float and not x.is_list}
    is_linear = any(floats <= set(group) for group in op.definition.linear(op))
    return bool(floats) and not is_linear and not isinstance(op.definition, tensor.Elementwise)


def _may_be_huge(op: Op) -> bool:
    counts = [[_count(value) for value in values] for values in (op.operands, op.results)]
    given, made = ({symbol for count in each for symbol in symbols(count)} for each in counts)
    degrees, factors = zip((1, MAX_UNGUARDED_ELEMENTS), *map(_extent, counts[0]))
    grows = any(degree > max(degrees) or factor > max(factors) for degree, factor in map(_extent, counts[1]))
    return grows or not all(map(_is_like_an_axis, made - given))


def _count(value: Value) -> Size:
    return 0 if value.is_list or UNKNOWN in value.shape else value.type.leaf.count


def _extent(size: Size) -> tuple[int, int]:
    """Its degree, and the largest factor in it."""
    return max(map(len, terms(size)), default=0), max(map(abs, terms(size).values()), default=0)


def _is_like_an_axis(symbol: Symbol, lookback: int = 6) -> bool:
    """Whether it is an axis, or is made from axes and is about as long. An integer from the data may be anything."""
    op = symbol.value.op
    if symbol.axis is not None:
        return True
    if not lookback or not op or op.definition not in _NOT_GROWING:
        return False
    sizes = [as_size(operand) for operand in op.operands[-2:]]
    is_linear = all(degree <= 1 and factor <= MAX_UNGUARDED_ELEMENTS for degree, factor in map(_extent, sizes))
    return is_linear and all(_is_like_an_axis(inner, lookback - 1) for size in sizes for inner in symbols(size))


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

    def place_gated(self, op: Op, enters: Value) -> None:
        plain = {x: self.value(x) for x in op.operands if x.dtype.is_float and not x.is_list and x.constant is None}
        self.values |= {old: tensor.select(enters, x, ad.stop(x)) for old, x in plain.items()}
        self.place([op])
        self.values |= plain

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.found:
            return self.copy(op)
        loop, invariants = scf.Loop(op), self.found[op]
        initial = [self.value(value) for value in loop.initial]

        @cache
        def enters() -> Value:
            if loop.bounds:
                return self.value(loop.bounds[0]) < self.value(loop.bounds[1])
            return self.inline(op.regions[0], *initial)[0]

        for inner in invariants.safe:
            if inner in invariants.gated:
                self.place_gated(inner, enters())
            else:
                self.place([inner])
        if not invariants.guarded:
            return self.copy(op)

        def entered() -> Sequence[Value]:
            self.place(invariants.guarded)
            return self.copy(op)

        if (known := enters().constant) is not None:
            return entered() if known else initial
        return scf.if_(enters(), entered, lambda: initial)
