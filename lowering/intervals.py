"""Finds an interval for each integer scalar, and decides the comparisons that follow from those.

This removes the overflow checks of index arithmetic and of counters. It rests on two limits: no axis is longer than
`MAX_ELEMENTS`, and no call takes more than `MAX_STEPS` steps one after the other, which would take months.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfc.dialects import scf, tensor
from tfc.dialects.core import DType, Function, Op, OpDef, Region, Rewriter, Size, Value, bool_, f64
from tfc.dialects.core.sizes import terms
from tfc.dialects.core.types import MAX_ELEMENTS

MAX_STEPS = 2**52


class Interval(NamedTuple):
    """Both ends are included. A bool counts as 0 or 1."""

    low: Any
    high: Any


def decide_comparisons(function: Function) -> Function:
    """Replaces each scalar condition that the intervals of its integers decide with a constant."""
    decided = {
        value: bool(low)
        for value, (low, high) in find_intervals(function.body).items()
        if value.dtype is bool_ and low == high and value.op and value.constant is None and not value.op.regions
    }
    return _Decider(decided).function(function) if decided else function


class _Decider(Rewriter):
    def __init__(self, decided: dict[Value, bool]) -> None:
        super().__init__()
        self.decided = decided

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.results and op.results[0] in self.decided:
            return [self.builder.constant(self.decided[op.result])]
        return self.copy(op)


def find_intervals(body: Region) -> dict[Value, Interval]:
    """An interval for each scalar integer or bool that an op or a loop makes, and for f64s that are made of those."""
    analysis = _Analysis(body)
    for _ in range(2):  # The first round knows nothing of a loop's body when it meets the carries.
        for op in body.walk():
            analysis.visit(op)
    return analysis.found


def size_interval(size: Size, found: Mapping[Value, Interval]) -> Interval:
    """For a polynomial, which never wraps round."""
    low = high = 0
    for monomial, factor in terms(size).items():
        least = most = factor
        for symbol in monomial:
            ends = found.get(symbol.value) or limits(symbol.value.dtype) if symbol.axis is None else (0, MAX_ELEMENTS)
            corners = [term * end for term in (least, most) for end in ends]
            least, most = min(corners), max(corners)
        low, high = low + least, high + most
    return Interval(low, high)


def _hull(intervals: Sequence[Interval]) -> Interval:
    return Interval(min(low for low, _ in intervals), max(high for _, high in intervals))


def _corners(function: Callable[..., Any]) -> Callable[..., Interval]:
    """For a function that is monotonic in each operand."""

    def rule(*operands: Interval) -> Interval:
        found = list(itertools.starmap(function, itertools.product(*operands)))
        return Interval(min(found), max(found))

    return rule


def _magnitude(x: Interval) -> Interval:
    return Interval(max(x.low, -x.high, 0), max(x.high, -x.low))


def _equal(x: Interval, y: Interval) -> Interval:
    return Interval(x.low == x.high == y.low == y.high, x.low <= y.high and y.low <= x.high)


def _unequal(x: Interval, y: Interval) -> Interval:
    return Interval(not _equal(x, y).high, not _equal(x, y).low)


def _quotient(x: Interval, y: Interval) -> Interval:
    return _corners(operator.floordiv)(x, y) if y.low > 0 else Interval(-_magnitude(x).high, _magnitude(x).high)


def _both(x: Interval, y: Interval) -> Interval | None:
    masks = [high for low, high in (x, y) if low >= 0]
    return Interval(int(x == y == (1, 1)), min(masks)) if masks else None


def _either(x: Interval, y: Interval) -> Interval | None:
    if min(x.low, y.low) < 0:
        return None
    return Interval(max(x.low, y.low), 2 ** int(max(x.high, y.high)).bit_length() - 1)


def _shifted(move: Callable[[int, int], int]) -> Callable[[Interval, Interval], Interval | None]:
    # A count is clamped to below the width, which is at least 8.
    return lambda x, count: _corners(move)(x, count) if count.low >= 0 and count.high < 8 else None


_ORDERED: dict[OpDef, Callable[..., Interval | None]] = {
    tensor.add: _corners(operator.add),
    tensor.sub: _corners(operator.sub),
    tensor.mul: _corners(operator.mul),
    tensor.neg: _corners(operator.neg),
    tensor.maximum: _corners(max),
    tensor.minimum: _corners(min),
    tensor.abs_: _magnitude,
    tensor.lt: _corners(operator.lt),
    tensor.le: _corners(operator.le),
    tensor.gt: _corners(operator.gt),
    tensor.ge: _corners(operator.ge),
}
"""These hold for f64 too, since Python's floats round as it does and rounding keeps the order."""

_RULES: dict[OpDef, Callable[..., Interval | None]] = {
    **_ORDERED,
    tensor.eq: _equal,
    tensor.ne: _unequal,
    tensor.floordiv: _quotient,
    tensor.mod: lambda x, y: Interval(min(y.low + 1, 0), max(y.high - 1, 0)),
    tensor.and_: _both,
    tensor.or_: _either,
    tensor.shl: _shifted(operator.lshift),
    tensor.shr: lambda x, count: _shifted(operator.rshift)(x, count) or _hull([x, Interval(0, 0)]),
    tensor.select: lambda condition, x, y: _hull([x, y]),
    tensor.meet: lambda x, y: _hull([x, y]),
}


@functools.cache
def limits(dtype: DType) -> Interval:
    return Interval(0, 1) if dtype is bool_ else Interval(np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max)


def _is_whole(value: Value) -> bool:
    return not value.is_list and not value.rank and (value.dtype.is_integer or value.dtype is bool_)


class _Analysis:
    def __init__(self, body: Region) -> None:
        self.found: dict[Value, Interval] = {}
        self.sources: dict[Value, Sequence[Value]] = {}
        """For a value that is always one of several others, those."""
        for op in body.walk():
            if loop := scf.Loop.of(op):
                for carries in (op.results, *map(loop.carries_in, op.regions)):
                    self.sources.update(zip(carries, zip(loop.initial, loop.yields)))
            elif scf.is_branch(op):
                self.sources.update(zip(op.results, zip(*(region.results for region in op.regions))))
            elif op.definition in (tensor.select, tensor.maximum, tensor.minimum):
                self.sources[op.result] = op.operands[-2:]

    def of(self, value: Value) -> Interval:
        return self.found.get(value) or limits(value.dtype)

    def visit(self, op: Op) -> None:
        if not op.regions:
            if len(op.results) == 1 and not op.result.is_list and not op.result.rank:
                self.record(op.result, self.result(op))
            return
        if (loop := scf.Loop.of(op)) and loop.bounds:
            start, stop = map(self.of, loop.bounds)
            last = min(stop.high - 1, start.high + MAX_STEPS)
            self.record(loop.body.arguments[0], Interval(start.low, max(start.low, last)))
        for value in (*op.results, *(argument for region in op.regions for argument in region.arguments)):
            if value in self.sources and _is_whole(value):
                self.record(value, self.drift(value))

    def record(self, value: Value, interval: Interval | None) -> None:
        """An integer that may wrap round, or a float that may not be finite, may be anything."""
        if interval and (value.dtype is f64 or _is_whole(value)):
            low, high = Interval(-1e300, 1e300) if value.dtype is f64 else limits(value.dtype)
            if low <= interval.low <= interval.high <= high:
                self.found[value] = interval

    def result(self, op: Op) -> Interval | None:
        if (known := op.result.constant) is not None:
            return Interval(known.item(), known.item())
        if op.definition is tensor.size:
            return size_interval(op.attrs["value"], self.found)
        if not all(_is_whole(operand) or operand in self.found for operand in op.operands):
            return None
        operands, is_whole = map(self.of, op.operands), all(map(_is_whole, op.operands))
        if op.definition is tensor.cast and is_whole and op.result.dtype is not bool_:
            return _corners(float if op.result.dtype is f64 else int)(*operands)
        rule = (_RULES if is_whole else _ORDERED).get(op.definition)
        return rule(*operands) if rule else None

    def drift(self, value: Value) -> Interval:
        """A value that is passed round loops is one that entered them, moved by the steps added on the way."""
        entered, steps, seen, pending = [], [Interval(0, 0)], {value}, [value]
        while pending:
            item = pending.pop()
            sources = self.sources.get(item, ())
            if not sources and (moved := self.step(item)):
                sources = [moved[0]]
                steps.append(moved[1])
            elif not sources:
                entered.append(self.of(item))
            pending += set(sources) - seen
            seen.update(sources)
        start, step = _hull(entered), _hull(steps)
        return Interval(start.low + step.low * MAX_STEPS, start.high + step.high * MAX_STEPS)

    def step(self, value: Value) -> tuple[Value, Interval] | None:
        """For a sum or a difference that comes from a carry: the operand that it moves, and by how much."""
        if not value.op or value.op.definition not in (tensor.add, tensor.sub):
            return None
        moved, step = value.op.operands
        if value.op.definition is tensor.sub:
            by = Interval(-self.of(step).high, -self.of(step).low)
        else:
            step, moved = sorted((step, moved), key=lambda operand: _magnitude(self.of(operand)).high)
            by = self.of(step)
        is_carried = moved in self.sources or (moved.op is not None and moved.op.definition in (tensor.add, tensor.sub))
        return (moved, by) if is_carried and _magnitude(by).high * MAX_STEPS < 2**62 else None
