"""Proves inequalities between sizes, from what must be true wherever an op runs.

A fact is a polynomial that is at least 0. Facts come from the bounds of loops, the conditions of branches, the checks
that have passed, and the meaning of ops such as `max` and `mod`. A proof replaces the latest symbol by one of its
bounds, again and again. Integers wrap round and polynomials do not, so one stands for the other only where it fits.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from tfc.dialects import scf, tensor
from tfc.dialects.core import DType, Need, Op, Region, Size, Symbol, Value, as_size, bool_, i64
from tfc.dialects.core.sizes import as_symbol, substitute, symbols
from tfc.lowering.intervals import find_intervals, limits, size_interval
from tfc.lowering.loops.analysis import coefficient, replaced
from tfc.lowering.loops.counting import COMPARISONS, counter_steps

MAX_STEPS = 60
"""A proof that takes longer is given up."""
MAX_BOUNDS = 6
"""How many of the facts about one symbol are tried, the latest first."""


def is_integer(value: Value) -> bool:
    return not value.is_list and not value.rank and value.dtype.is_integer


class Facts:
    def __init__(self, body: Region) -> None:
        self.intervals = find_intervals(body)
        made = (
            value
            for op in body.walk()
            for values in (*(r.arguments for r in op.regions), op.results)
            for value in values
        )
        self._order = {value: position for position, value in enumerate((*body.arguments, *made))}
        self._known: dict[Symbol, list[Size]] = defaultdict(list)
        """Each fact is kept under its latest symbol."""
        self._trail: list[Symbol] = []
        self._same: dict[Symbol, Size] = {}
        self._doubtful: set[Value] = set()
        """The integers that come from a narrower one which may have wrapped round."""
        self._steps = self._depth = 0

    def walk(self, region: Region) -> Iterator[Op]:
        """As `Region.walk`. While the caller looks at an op, the facts are those that hold just before it."""
        for op in region.ops:
            yield op
            for inner in op.regions:
                with self.inside(op, inner):
                    yield from self.walk(inner)
            self._pass(op)

    @contextmanager
    def inside(self, op: Op, region: Region) -> Iterator[None]:
        """The facts at the start of one of the op's regions."""
        with self.scope():
            self._enter(op, region)
            yield

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is learnt inside is forgotten at the end."""
        mark = len(self._trail)
        yield
        while len(self._trail) > mark:
            self._known[self._trail.pop()].pop()

    def holds(self, size: Size) -> bool:
        """Whether `size >= 0`. False means only that it could not be shown."""
        self._steps = self._steps if self._depth else MAX_STEPS
        self._depth += 1
        found = self._prove(self._resolved(size))
        self._depth -= 1
        return found

    def fits(self, size: Size, dtype: DType = i64) -> bool:
        low, high = limits(dtype)
        return self.holds(size - low) and self.holds(high - size)

    def exact(self, value: Value) -> Size | None:
        """The polynomial that an integer scalar equals, if it cannot have wrapped round."""
        return None if self._floor(value) is None else self._ceiling(value)

    def is_doubtful(self, value: Value) -> bool:
        """Whether the integer may differ from its polynomial by more than its own wrapping round."""
        return value in self._doubtful

    def decide(self, condition: Value) -> bool | None:
        """The value of a bool scalar, if it follows from the facts."""
        op = condition.op
        if condition.constant is not None:
            return bool(condition.constant)
        if not op or self._depth > MAX_BOUNDS:
            return None
        if op.definition in (tensor.and_, tensor.or_, tensor.not_):
            self._depth += 1
            parts = [self._decide_afresh(operand) for operand in op.operands]
            self._depth -= 1
            if op.definition is tensor.not_:
                return None if parts[0] is None else not parts[0]
            winner = op.definition is tensor.or_
            return winner if winner in parts else None if None in parts else not winner
        if op.definition not in (*COMPARISONS, tensor.eq, tensor.ne) or not is_integer(op.operands[0]):
            return None
        left, right = map(self.exact, op.operands)
        if left is None or right is None:
            return None
        if op.definition in COMPARISONS:
            sign, slack = COMPARISONS[op.definition]
            margin = sign * (right - left) + slack
            return True if self.holds(margin - 1) else False if self.holds(-margin) else None
        if self.holds(left - right - 1) or self.holds(right - left - 1):
            return op.definition is tensor.ne
        return op.definition is tensor.eq if self.holds(left - right) and self.holds(right - left) else None

    def _decide_afresh(self, condition: Value) -> bool | None:
        self._steps = max(self._steps, MAX_STEPS // self._depth**2)
        return self.decide(condition)

    def choice(self, op: Op) -> Value | None:
        """The operand that a `select`, `max` or `min` of integer scalars gives, if that follows from the facts."""
        if op.definition not in (tensor.select, tensor.maximum, tensor.minimum) or not is_integer(op.result):
            return None
        if op.definition is tensor.select:
            decided = self.decide(op.operands[0])
            return None if decided is None else op.operands[1 if decided else 2]
        left, right = map(self.exact, op.operands)
        if left is None or right is None:
            return None
        lead = left - right if op.definition is tensor.maximum else right - left
        return op.operands[0] if self.holds(lead) else op.operands[1] if self.holds(-lead) else None

    def simplified(self, size: Size) -> Size:
        """The size without the choices that are settled here, though they may not be where they are made."""

        def meaning(symbol: Symbol) -> Size:
            chosen = self.choice(symbol.value.op) if symbol.axis is None and symbol.value.op else None
            found = self.exact(chosen) if chosen else None
            return symbol.size if found is None else self.simplified(found)

        found: Size = substitute(size, meaning)
        return found

    def check(self, op: Op) -> list[Need]:
        """Those of the op's needs that are not known to hold. The caller will check them, so they become facts.

        No other need is taken for a fact, since its op may yet turn out to be unused, and go.
        """
        left = []
        for need in op.needs:
            is_void = any(self.holds(size) and self.holds(-size) for size in need.unless_zero)
            with self.scope():
                # A size that is not 0, and is known not to be negative, is at least 1.
                for size in filter(self.holds, need.unless_zero):
                    self.add(size - 1)
                doubts = [size for size in need.nonnegative if not (self.holds(size) and self.fits(size))]
            if doubts and not is_void:
                left.append(replace(need, nonnegative=tuple(doubts)))
                self._require(need)
        return left

    def add(self, fact: Size, rounds: int = 2) -> None:
        """Learns that `fact >= 0`, and some of what follows for earlier symbols."""
        fact = self._resolved(fact)
        if not (symbol := self._latest(fact)) or not isinstance(factor := coefficient(fact, symbol), int):
            return
        if fact in self._known[symbol] or size_interval(fact, self.intervals).low >= 0:
            return
        opposed = [*self._bounds(symbol, lower=factor < 0)] if rounds else []
        self._known[symbol].append(fact)
        self._trail.append(symbol)
        for other, weight in opposed:
            self.add(weight * fact + abs(factor) * other, rounds - 1)
        cases = self._cases(symbol) if rounds else ()
        possible = [case for case in cases if not self.holds(-1 - replaced(fact, symbol, case))]
        if len(possible) == 1:
            self.add(symbol.size - possible[0], 0)
            self.add(possible[0] - symbol.size, 0)
            self.add(replaced(fact, symbol, possible[0]), rounds - 1)

    def assume(self, condition: Value, truth: bool = True, renamed: dict[Symbol, Size] | None = None) -> None:
        op = condition.op
        if not op:
            return
        if op.definition is tensor.not_ or op.definition is (tensor.and_ if truth else tensor.or_):
            for operand in op.operands:
                self.assume(operand, truth != (op.definition is tensor.not_), renamed)
        elif op.definition is scf.if_op:
            # This is how `and` and `or` stop short: one branch gives the opposite at once.
            (selector,), position = op.operands, op.results.index(condition)
            then, otherwise = (region.results[position] for region in op.regions)
            for taken, arm, other in ((True, then, otherwise), (False, otherwise, then)):
                if (not taken if other is selector else other.constant) == (not truth):
                    self.assume(selector, taken, renamed)
                    self.assume(arm, truth, renamed)
        elif op.definition in (*COMPARISONS, tensor.eq, tensor.ne) and is_integer(op.operands[0]):
            for fact in self._consequences(op, truth):
                self.add(substitute(fact, lambda symbol: (renamed or {}).get(symbol, symbol.size)))

    def _consequences(self, comparison: Op, truth: bool) -> list[Size]:
        left, right = comparison.operands
        if comparison.definition in COMPARISONS:
            sign, slack = COMPARISONS[comparison.definition]
            lesser, greater = (left, right) if (sign > 0) == truth else (right, left)
            return self._gap(lesser, greater, 1 - slack if truth else slack)
        gaps = [*self._gap(left, right, 0), *self._gap(right, left, 0)]
        if truth == (comparison.definition is tensor.eq):
            return gaps
        return [gap - 1 for gap in gaps if len(gaps) == 2 and self.holds(gap)]

    def _gap(self, lesser: Value, greater: Value, least: int) -> list[Size]:
        low, high = self._floor(lesser), self._ceiling(greater)
        return [] if low is None or high is None else [high - low - least]

    def _floor(self, value: Value) -> Size | None:
        """The value's polynomial, if the value is no less: only a sum that is too large wraps downwards."""
        return self._unwrapped(value, limits(value.dtype).high - as_size(value))

    def _ceiling(self, value: Value) -> Size | None:
        return self._unwrapped(value, as_size(value) - limits(value.dtype).low)

    def _unwrapped(self, value: Value, room: Size) -> Size | None:
        return as_size(value) if value not in self._doubtful and self.holds(room) else None

    def _enter(self, op: Op, region: Region) -> None:
        loop = scf.Loop.of(op)
        if op.definition is scf.if_op:
            self.assume(op.operands[0], region is op.regions[0])
        elif loop and loop.bounds:
            index, (start, stop) = region.arguments[0], loop.bounds
            for fact in (*self._gap(start, index, 0), *self._gap(index, stop, 1)):
                self.add(fact)
        elif loop and region is loop.body:
            for position, step in counter_steps(loop).items():
                first, counter = loop.initial[position], loop.carries[position]
                if counter in self.intervals:  # Then it never wraps round.
                    for fact in self._gap(*((first, counter) if step >= 0 else (counter, first)), 0):
                        self.add(fact)
            test = op.regions[0]
            pairs = [(tested, carry) for tested, carry in zip(test.arguments, loop.carries) if is_integer(carry)]
            self.assume(test.results[0], True, {symbols(as_size(tested))[0]: as_size(carry) for tested, carry in pairs})

    def _pass(self, op: Op) -> None:
        if op.definition is tensor.assertion:
            self.assume(op.operands[0])
        elif len(op.results) == 1 and is_integer(op.result):
            symbol = as_symbol(as_size(op.result))
            if symbol and symbol.value is op.result:
                if (chosen := self.choice(op)) and (same := self.exact(chosen)) is not None:
                    self._same[symbol] = self._resolved(same)
            elif op.operands and op.operands[0].dtype.bits < op.result.dtype.bits:
                self._doubtful.update(op.results if self.exact(op.operands[0]) is None else ())
            elif not self._doubtful.isdisjoint(op.operands):
                self._doubtful.add(op.result)

    def _require(self, need: Need) -> None:
        if need.nonnegative == (-1,):
            if len(need.unless_zero) == 1 and self.fits(gap := need.unless_zero[0]):
                self.add(gap)
                self.add(-gap)
        elif all(isinstance(size, int) for size in need.unless_zero):
            for size in need.nonnegative:
                if self.holds(size - limits(i64).low):
                    self.add(size)

    def _resolved(self, size: Size) -> Size:
        if self._same.keys().isdisjoint(symbols(size)):
            return size
        found: Size = substitute(size, lambda symbol: self._same.get(symbol, symbol.size))
        return found

    def _latest(self, size: Size) -> Symbol | None:
        return max(symbols(size), key=lambda symbol: (self._order.get(symbol.value, -1), symbol.serial), default=None)

    def _prove(self, size: Size) -> bool:
        low, high = size_interval(size, self.intervals)
        self._steps -= 1
        if low >= 0 or high < 0 or self._steps < 0 or not (symbol := self._latest(size)):
            return bool(low >= 0)
        if size in self._known[symbol]:
            return True
        if (factor := coefficient(size, symbol)) is None:
            return False
        sign = 1 if self.holds(factor) else -1 if self.holds(-factor) else 0
        for fact, weight in self._bounds(symbol, lower=sign > 0) if sign else ():
            # Among integers, `weight * size + weight - 1 >= 0` is enough.
            if self.holds(weight * size + weight - 1 - sign * factor * fact):
                return True
        cases = self._cases(symbol)
        return bool(cases) and all(self.holds(replaced(size, symbol, case)) for case in cases)

    def _bounds(self, symbol: Symbol, lower: bool) -> Iterator[tuple[Size, int]]:
        """The facts that bound the symbol on one side, each with the size of its coefficient there."""
        low, high = size_interval(symbol.size, self.intervals)

        def candidates() -> Iterator[Size]:
            yield from self._known[symbol][: -MAX_BOUNDS - 1 : -1]
            yield from self._meaning(symbol)
            yield symbol.size - low if lower else high - symbol.size

        for fact in candidates():
            factor = coefficient(fact, symbol)
            if isinstance(factor, int) and (factor > 0) == lower:
                yield fact, abs(factor)

    def _operands(self, symbol: Symbol, *definitions: object) -> list[Size]:
        """The integers that the symbol is made from, if one of these ops makes it, and all are exact."""
        op = symbol.value.op
        if symbol.axis is not None or not op or op.definition not in definitions:
            return []
        found = [self.exact(operand) for operand in op.operands if operand.dtype is not bool_]
        return [] if None in found else [self._resolved(size) for size in found if size is not None]

    def _meaning(self, symbol: Symbol) -> Iterator[Size]:
        own = symbol.size
        yield from (own - each for each in self._operands(symbol, tensor.maximum))
        yield from (each - own for each in self._operands(symbol, tensor.minimum))
        # A divisor of 0 has failed by now.
        if (pair := self._operands(symbol, tensor.mod)) and self.holds(pair[1]):
            yield from (own, pair[1] - 1 - own)
        if pair := self._operands(symbol, tensor.floordiv):
            whole, divisor = pair
            if isinstance(divisor, int) and divisor > 0:
                yield from (whole - divisor * own, divisor * own + divisor - 1 - whole)
            elif self.holds(whole) and self.holds(divisor):
                yield from (own, whole - own)

    def _cases(self, symbol: Symbol) -> list[Size]:
        """Sizes of which the symbol equals one."""
        return self._operands(symbol, tensor.maximum, tensor.minimum, tensor.select, tensor.meet)
