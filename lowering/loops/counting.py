"""Turns a `while` that only counts into a `for`, and each carry that steps by a number into a function of the index.

Comparisons that the index's range decides, such as the bounds checks of an imported graph, become constants.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from tfc.dialects import scf, tensor
from tfc.dialects.core import DType, Function, Op, Region, Rewriter, Size, Value, as_size, i32, i64
from tfc.dialects.core.sizes import as_symbol, is_nonnegative, symbols, terms
from tfc.lowering.loops.analysis import Ranges, index_of, loops_in, slope
from tfc.lowering.simplify import simplify

# A carry that takes larger steps is likely to wrap round, which sizes do not.
MAX_STEP = 2**16
# `x <op> y` holds if `sign * (y - x) + slack` is positive.
COMPARISONS = {tensor.lt: (1, 0), tensor.le: (1, 1), tensor.gt: (-1, 0), tensor.ge: (-1, 1)}


def count_trips(function: Function) -> Function:
    if not any(counter_steps(loop) or index_of(loop) for loop in loops_in(function.body)):
        return function
    return simplify(_Counter().function(function))


@dataclass(frozen=True)
class Term:
    """One of the conditions that must all hold. Its margin falls by `fall` a trip; with no fall it never changes."""

    holds: Value
    fall: int = 0


def _margin(comparison: Op, operands: Sequence[Value]) -> Size | None:
    if comparison.definition not in COMPARISONS or comparison.result.rank or operands[0].dtype not in (i32, i64):
        return None
    sign, slack = COMPARISONS[comparison.definition]
    return sign * (as_size(operands[1]) - as_size(operands[0])) + slack


def counter_steps(loop: scf.Loop) -> dict[int, int]:
    """The step of each counter, by its position among the carries."""
    steps = {}
    for position, (carry, yielded) in enumerate(zip(loop.carries, loop.yields)):
        if not carry.is_list and not carry.rank and carry.dtype in (i32, i64):
            step = as_size(yielded) - as_size(carry)
            if isinstance(step, int) and abs(step) <= MAX_STEP:
                steps[position] = step
    return steps


def _terms(condition: Region, steps: dict[int, int]) -> list[Term] | None:
    """None unless every part of the condition is a countdown or never changes, and some part is a countdown."""
    changing = set(condition.arguments)
    for op in condition.ops:
        if op.has_effects:
            return None
        if not changing.isdisjoint(op.inputs):
            changing.update(op.results)
    counters = {as_symbol(as_size(condition.arguments[at])): step for at, step in steps.items()}
    found: dict[Value, Term] = {}
    pending, seen = list(condition.results), set()
    while pending:
        holds = pending.pop()
        if holds in seen:
            continue
        seen.add(holds)
        if holds not in changing:
            found[holds] = Term(holds)
        elif both := holds.made_by(tensor.and_):
            pending += both.operands
        elif holds.op and (margin := _margin(holds.op, holds.op.operands)) is not None:
            moving = [symbol for symbol in symbols(margin) if symbol.value in changing]
            if not all(symbol in counters and slope(margin, symbol) for symbol in moving):
                return None
            fall = -sum(counters[symbol] * terms(margin)[symbol,] for symbol in moving)
            if fall <= 0:
                return None
            found[holds] = Term(holds, fall)
        else:
            return None
    return [*found.values()] if any(term.fall for term in found.values()) else None


class _Counter(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.ranges = Ranges()

    def rewrite(self, op: Op) -> Sequence[Value]:
        if loop := scf.Loop.of(op):
            if index_of(loop):
                return self.counted(loop, *map(self.value, loop.bounds))
            if not loop.bounds and (trips := self.trips(loop)):
                return self.counted(loop, self.builder.size(0), trips)
        elif (margin := _margin(op, self.operands(op))) is not None and self.cannot_wrap(margin, op.operands[0].dtype):
            for holds, excess in ((True, margin - 1), (False, -margin)):
                if self.ranges.is_nonnegative(excess):
                    return [self.builder.constant(holds)]
        return self.copy(op)

    def cannot_wrap(self, size: Size, dtype: DType) -> bool:
        """Whether it is a plain sum of a few indices, sizes and small numbers, with an index among them."""
        limits = {0: MAX_STEP, 1: MAX_STEP if dtype is i64 else 1}
        small = all(abs(factor) <= limits.get(len(monomial), 0) for monomial, factor in terms(size).items())
        return small and any(symbol in self.ranges.bounds for symbol in symbols(size))

    def trips(self, loop: scf.Loop) -> Value | None:
        """A `while` tests its condition at least once, so the count may be worked out from that first test."""
        condition = loop.op.regions[0]
        if not (found := _terms(condition, counter_steps(loop))):
            return None
        self.inline(condition, *map(self.value, loop.initial))
        counts, gates = [], [self.value(term.holds) for term in found if not term.fall]
        countdowns = [(term, term.holds.op) for term in found if term.fall and term.holds.op]
        for term, comparison in countdowns:
            margin = _margin(comparison, self.operands(comparison))
            assert margin is not None
            if any(abs(factor) >= 2**63 for factor in terms(margin).values()):
                return None
            if comparison.operands[0].dtype is i64 and len(terms(margin)) > 1 and not is_nonnegative(margin):
                # The margin may overflow: upwards if the bound stands for no limit, downwards if it is long past.
                if len(countdowns) > 1:
                    return None
                gates.append(self.value(term.holds))
            count = self.builder.size(margin)
            counts.append(count if term.fall == 1 else (tensor.maximum(count, 0) - 1) // term.fall + 1)
        return reduce(lambda count, gate: tensor.select(gate, count, 0), gates, reduce(tensor.minimum, counts))

    def counted(self, loop: scf.Loop, start: Value, stop: Value) -> Sequence[Value]:
        steps, initial = counter_steps(loop), [self.value(value) for value in loop.initial]

        def after(trips: Value) -> dict[int, Value]:
            return {at: initial[at] + tensor.cast(trips, dtype=initial[at].dtype) * step for at, step in steps.items()}

        def merged(counters: dict[int, Value], carries: Sequence[Value]) -> list[Value]:
            others = iter(carries)
            return [counters[at] if at in counters else next(others) for at in range(len(initial))]

        def uncounted(values: Sequence[Value]) -> list[Value]:
            return [value for at, value in enumerate(values) if at not in steps]

        def body(index: Value, *carries: Value) -> list[Value]:
            self.ranges.add(index, start, stop)
            counters = after(tensor.cast(index, dtype=i64) - first)
            return uncounted(self.inline(loop.body, *[index][: len(loop.bounds)], *merged(counters, carries)))

        first = tensor.cast(start, dtype=i64)
        final = after(tensor.maximum(tensor.cast(stop, dtype=i64), first) - first)
        return merged(final, scf.for_(start, stop, uncounted(initial), body))
