"""Follows a tensor through a loop's body, and asks whether the parts that different trips touch can meet."""

from __future__ import annotations

from dataclasses import dataclass, field

from tfc.dialects import scf, tensor
from tfc.dialects.core import Op, Region, Size, Symbol, Value, as_size
from tfc.lowering.loops.analysis import coefficient, index_of, is_outside, replaced
from tfc.lowering.scalar.facts import Facts


@dataclass
class History:
    """The versions of a carry within one trip, and the ops that read or write them, in order."""

    versions: list[Value]
    accesses: list[Op] = field(default_factory=list)

    @property
    def writes(self) -> list[Op]:
        return [op for op in self.accesses if self.is_write(op)]

    @property
    def reads(self) -> list[Op]:
        return [op for op in self.accesses if not self.is_write(op)]

    def is_write(self, op: Op) -> bool:
        return op.definition.writes and op.operands[0] in self.versions


def follow(loop: scf.Loop, position: int) -> History | None:
    """None unless each op sees the carry's latest version, and the last is what the trip yields in its place."""
    carry, tests = loop.carries[position], loop.op.regions[:-1]
    if carry.is_list or not carry.rank or carry.bound_symbols():
        return None
    history = History([carry])
    if _run(loop.body, carry, history) is not loop.yields[position]:
        return None
    is_alone = sum(value in history.versions for value in loop.yields) == 1
    is_tested = any(loop.carries_in(test)[position] in op.inputs for test in tests for op in test.ops)
    return history if is_alone and not is_tested and all(v.type == carry.type for v in history.versions) else None


def _run(region: Region, latest: Value, history: History) -> Value | None:
    for op in region.ops:
        used = [value for value in op.inputs if value in history.versions]
        if not used:
            continue
        if used != [latest] or (after := _step(op, latest, history)) is None:
            return None
        if after is not latest:
            history.versions.append(latest := after)
    return latest


def _step(op: Op, latest: Value, history: History) -> Value | None:
    loop = scf.Loop.of(op)
    if loop and latest in loop.initial:
        is_captured = any(latest in region.captures() for region in op.regions)
        position = loop.initial.index(latest)
        if is_captured or loop.initial.count(latest) > 1 or not (inner := follow(loop, position)):
            return None
        history.versions += inner.versions
        history.accesses += inner.accesses
        return op.results[position]
    if not loop and not scf.is_branch(op):
        history.accesses.append(op)
        if op.definition.writes and op.operands[0] is latest:
            return None if latest in op.operands[1:] else op.result
        return latest
    ends = [_run(region, latest, history) for region in op.regions]
    passed = [[at for at, value in enumerate(region.results) if value in history.versions] for region in op.regions]
    if not any(passed):
        return latest if all(end is latest for end in ends) else None
    if loop or any(len(each) != 1 or each != passed[0] for each in passed):
        return None
    ((position, *_), *_) = passed
    return op.results[position] if all(r.results[position] is end for r, end in zip(op.regions, ends)) else None


def spans(op: Op) -> list[tuple[Size, Size]]:
    """The least and greatest index along each axis, for a slice or an update. Other ops may touch anything."""
    if op.definition not in (tensor.slice, tensor.update):
        return []
    part, steps = op.operands[1] if op.definition.writes else op.result, op.attrs["steps"] or [1] * op.result.rank
    ends = [(start, start + (size - 1) * step) for start, size, step in zip(op.attrs["starts"], part.shape, steps)]
    return [pair if step > 0 else (pair[1], pair[0]) for pair, step in zip(ends, steps)]


def step_of(size: Size, loop: scf.Loop) -> Size | None:
    """How much the size grows in each trip, if that is the same on all."""
    index = index_of(loop)
    if not index or (step := coefficient(size, index)) is None:
        return None
    return step if is_outside(step, loop.body) and is_outside(size - step * index.size, loop.body) else None


class Dependences:
    """For a counted loop. The facts must be those that hold where its body starts."""

    def __init__(self, loop: scf.Loop, facts: Facts) -> None:
        index = index_of(loop)
        assert index
        self.loop, self.facts, self.start = loop, facts, as_size(loop.bounds[0])
        self.index: Symbol = index

    def may_meet(self, later: Op, earlier: Op, history: History) -> bool:
        """Whether the first op could touch an element that the second touched on an earlier trip."""
        if not all(op.operands[0] in history.versions for op in (later, earlier)):
            return True
        with self.facts.scope():
            self.facts.add(self.index.size - self.start - 1)
            return not any(self._are_apart(*pair) for pair in zip(spans(later), spans(earlier)))

    def _are_apart(self, now: tuple[Size, Size], before: tuple[Size, Size]) -> bool:
        def on_earlier_trips(size: Size) -> list[Size]:
            return [replaced(size, self.index, trip) for trip in (self.start, self.index.size - 1)]

        def is_below(lows: list[Size], highs: list[Size]) -> bool:
            gaps = dict.fromkeys(high - low - 1 for low in lows for high in highs)
            return all(self.facts.holds(gap) and self.facts.fits(gap) for gap in gaps)

        def is_steady(*sizes: Size) -> bool:
            return all(step_of(size, self.loop) is not None for size in sizes)

        if is_steady(now[0], before[1]) and is_below(on_earlier_trips(before[1]), [now[0]]):
            return True
        return is_steady(now[1], before[0]) and is_below([now[1]], on_earlier_trips(before[0]))

    def allow_lockstep(self, history: History) -> bool:
        """Whether each access may be made for all trips before the next is made for any."""
        for place, first in enumerate(history.accesses):
            for second in history.accesses[place:]:
                ways = [op.attrs["combine"] if history.is_write(op) else None for op in (first, second)]
                commute = ways[0] == ways[1] != "set"
                if not commute and self.may_meet(first, second, history):
                    return False
        return True

    def allow_any_order(self, history: History) -> bool:
        """Whether no trip touches what another writes."""
        pairs = {pair for write in history.writes for op in history.accesses for pair in ((write, op), (op, write))}
        return not any(self.may_meet(*pair, history) for pair in pairs)
