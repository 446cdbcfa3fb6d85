"""What a `for` can run over. An iteration calls a body with each item, in a loop of the IR or unrolled."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, TypeAlias

from tfc.dialects import tensor
from tfc.dialects.core import Size, TraceError
from tfc.frontends.python.context import refuse
from tfc.frontends.python.operands import lift, to_size
from tfc.frontends.python.script.flow.boxes import append, new_list, present, with_content
from tfc.frontends.python.script.flow.branches import branch
from tfc.frontends.python.script.flow.loops import Loop
from tfc.frontends.python.script.objects import rows
from tfc.frontends.python.script.objects.rows import Rows
from tfc.frontends.python.script.objects.values import Box, Kind, common_kind, describe, is_number
from tfc.frontends.python.script.objects.views import Flat, View
from tfc.frontends.python.script.state import Cell, NeedsConstant, Variable, fail, state, tick
from tfc.frontends.python.tracer import Tracer, from_size

Body: TypeAlias = Callable[[Any], None]

# A comprehension over so few items gives a list whose length is known, which can then hold anything.
SHORT = 8
# A longer list of numbers is looped over, as an array is.
LONG = 32
# A loop whose body needs its index as a number, say for an axis, is unrolled up to this count.
MAX_UNROLLED = 256


@dataclass(frozen=True, eq=False, kw_only=True)
class Iteration:
    is_spent: Variable | None = None
    """For an iterator, which gives its items once, whether it has."""

    def once(self) -> Self:
        return replace(self, is_spent=Variable("an iterator", False))

    def take(self) -> Self:
        if self.is_spent:
            if self.is_spent.load() is not False:
                raise refuse("this iterator may already have been used up; make it again here, or make it a list")
            self.is_spent.store(True)
        return replace(self, is_spent=None) if self.is_spent else self

    def each(self, loop: Loop, body: Body, unrolls: int = -1) -> None:
        """Runs the body for each item, until it takes an exit. A known count of at most `unrolls` is unrolled."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Indexed(Iteration):
    count: Size
    item: Callable[[Any], Any]
    """Takes an index from 0 to below the count: a Python int, traced or not."""
    limit: int | None = None
    """If the index must be known while tracing, a number that the count does not pass."""
    lists: Sequence[Cell] = field(default=(), kw_only=True)
    """The lists behind it, which must keep their lengths meanwhile."""

    @staticmethod
    def of_items(items: Sequence[Any]) -> Indexed:
        if len(items) > LONG and all(map(is_number, items)) and len(set(map(Kind.of, items))) == 1:
            return Indexed(len(items), partial(number_at, items))
        return Indexed(len(items), items.__getitem__, len(items))

    def each(self, loop: Loop, body: Body, unrolls: int = -1) -> None:
        start = tick()
        if self.limit is not None or (isinstance(self.count, int) and self.count <= unrolls):
            self._unrolled(loop, body)
        else:
            try:
                self._looped(loop, body)
            except TraceError as error:
                needs_number = isinstance(error, NeedsConstant) or error is state().trace.refusal
                if not (needs_number and isinstance(self.count, int) and self.count <= MAX_UNROLLED):
                    raise
                self._unrolled(loop, body)
        if any(cell.resized_at > start for cell in self.lists):
            raise refuse("this list changes its length while it is looped over; use a `while` loop with an index")

    def _looped(self, loop: Loop, body: Body) -> None:
        loop.counted(0, self.count, lambda index: body(self.item(index)))

    def _unrolled(self, loop: Loop, body: Body) -> None:
        def trip(index: int) -> None:
            is_within = isinstance(self.count, int) or state().builder.size(self.count) > index
            branch(is_within, lambda: body(self.item(index)))

        for index in range(self.count if isinstance(self.count, int) else self.limit or 0):
            with state().along(index):
                loop.if_running(partial(trip, index), loop.tidy)


@dataclass(frozen=True, eq=False)
class Range(Indexed):
    start: Size = 0
    stop: Size = 0
    step: Size = 1

    @staticmethod
    def of(start: Size, stop: Size, step: Size = 1) -> Range:
        builder = state().builder
        if step == 0:
            fail("ValueError: range() arg 3 must not be zero")
        if all(isinstance(bound, int) for bound in (start, stop, step)):
            count: Size = max(-((start - stop) // step), 0)  # type: ignore[operator]
        else:
            tensor.assert_(tensor.ne(builder.size(step), 0), "ValueError: range() arg 3 must not be zero")
            span = (stop - start) * step if step in (1, -1) else None
            if span is None:
                span = -tensor.compute_size(builder, tensor.floordiv, start - stop, step)
            count = (
                span if state().trace.is_nonnegative(span) else tensor.compute_size(builder, tensor.maximum, span, 0)
            )
        return Range(count, lambda index: from_size(start + step * to_size(index)), None, start, stop, step)

    def reversed(self) -> Range:
        last = self.stop - self.step if self.step in (1, -1) else self.start + (self.count - 1) * self.step
        return Range.of(last, self.start - self.step, -self.step)

    def _looped(self, loop: Loop, body: Body) -> None:
        if self.step == 1:
            loop.counted(self.start, self.stop, body)
        else:
            # A loop with a negative count does not run, so the count needs no clamping, which would hide its range.
            loop.counted(0, self.start - self.stop if self.step == -1 else self.count, lambda i: body(self.item(i)))


@dataclass(frozen=True, eq=False)
class Generated(Iteration):
    """Items that come from loops of their own, such as a generator's."""

    run: Callable[[Loop, Body, int], None]

    def each(self, loop: Loop, body: Body, unrolls: int = -1) -> None:
        self.run(loop, body, unrolls)


def number_at(numbers: Sequence[Any], index: Any) -> Any:
    if not isinstance(index, Tracer):
        return numbers[index]
    kind = common_kind(numbers)
    return Tracer(Tracer(lift(list(numbers), kind.dtype))[index].value, kind.weak)


def row_at(view: View, index: Any) -> Any:
    row = view.select([to_size(index), *[slice(None)] * (view.ndim - 1)])
    return row if row.ndim else Tracer(row.read())


def item_at(box: Box, index: Any) -> Any:
    """A list's item, at an index that is in range and counts from the start."""

    def read(source: Box, content: Any) -> Any:
        if isinstance(content, Rows):
            if content.form is None:
                fail("IndexError: list index out of range")
            return rows.decode(content.form, content.values_at(to_size(index)), (source.cell, to_size(index)))
        return choose(content, index)

    return with_content(box, read)


def choose(items: Sequence[Any], index: Any) -> Any:
    """One of the items, by an index that is in range and counts from the start."""
    if not items:
        fail("IndexError: list index out of range")
    if not isinstance(index, Tracer) or all(map(is_number, items)):
        return number_at(items, index)

    def among(low: int, high: int) -> Any:
        middle = (low + high) // 2
        if high - low == 1:
            return items[low]
        return branch(lift(index < middle), partial(among, low, middle), partial(among, middle, high))

    try:
        return among(0, len(items))
    except TraceError:
        found = " and ".join(list(dict.fromkeys(map(describe, items)))[:2])
        message = f"an index that is known only at run time cannot choose between {found}; loop over the items instead"
        raise NeedsConstant(message, state().trace.here()) from None


def length(box: Box) -> Size:
    def count(_: Box, content: Any) -> Any:
        return from_size(content.count) if isinstance(content, Rows) else len(content)

    return to_size(with_content(box, count))


def iteration(x: Any) -> Iteration:
    """What looping over the object gives. An iterator is used up by this."""
    x = present(x)
    if isinstance(x, Iteration):
        return x.take()
    if isinstance(x, range):
        return Range.of(x.start, x.stop, x.step)
    x = x.line if isinstance(x, Flat) else x
    if isinstance(x, View) and x.ndim:
        return Indexed(x.shape[0], partial(row_at, x))
    if isinstance(x, Box) and x.kind is list:
        content = x.cell.peek()
        is_short = isinstance(content, tuple) and Indexed.of_items(content).limit is not None
        cells = [option.cell for _, option in x.alternatives() if option]
        return Indexed(length(x), partial(item_at, x), len(content) if is_short else None, lists=cells)
    if isinstance(x, Box) and x.kind in (dict, set):
        return Indexed.of_items(with_content(x, lambda _, content: tuple(content)))
    if isinstance(x, Iterable) and not isinstance(x, Tracer):
        return Indexed.of_items(list(x))
    raise refuse(f"a loop cannot run over {describe(x)}")


def indexed(x: Any) -> Indexed:
    found = iteration(x)
    return found if isinstance(found, Indexed) else indexed(collect(found))


def collect(x: Any) -> Box:
    """`list(x)`."""
    made, source = new_list(), iteration(x)
    source.each(Loop.alone(), partial(append, made), SHORT)
    return made


def known_items(x: Any, count: int | None = None) -> list[Any]:
    """The items, whose number must be known while tracing, or be the one that is given."""
    if type(x) is tuple and count in (None, len(x)):
        return list(x)
    source = indexed(x)
    if count is not None:
        message = f"ValueError: expected {count} values to unpack, found {{}}"
        if isinstance(source.count, int) and source.count != count:
            fail(message, source.count)
        tensor.assert_(tensor.eq(state().builder.size(source.count), count), message, source.count)
    else:
        found = from_size(source.count)
        reason = "the number of these items must be known while compiling; keep them in a list or an array"
        count = found if isinstance(found, int) else int(found.concrete(reason))
    return [source.item(index) for index in range(count)]
