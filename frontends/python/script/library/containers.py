"""Items and methods of tuples, lists, dicts and sets."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from tfc.dialects import lists, tensor
from tfc.dialects.core import Size
from tfc.frontends.python.context import refuse
from tfc.frontends.python.operands import lift, to_size
from tfc.frontends.python.script.boundary import adopt, is_traced, known, plain
from tfc.frontends.python.script.flow.boxes import append, is_new, new_list, with_content
from tfc.frontends.python.script.flow.iteration import (
    LONG,
    Indexed,
    Range,
    choose,
    collect,
    item_at,
    known_items,
    length,
)
from tfc.frontends.python.script.library.written import prelude
from tfc.frontends.python.script.objects.rows import Leaf, Rows
from tfc.frontends.python.script.objects.values import Box, Kind, is_number
from tfc.frontends.python.script.state import Cell, state, tick
from tfc.frontends.python.tracer import from_size

# The methods of a list that are written in terms of its others.
WRITTEN = ("extend", "insert", "remove", "index", "count", "reverse", "sort")


def position(index: Any, count: Size) -> Any:
    """An index counted from the start, after a check that it is in range."""
    builder, at = state().builder, to_size(known(plain(index)))
    if isinstance(at, int) and isinstance(count, int):
        if not -count <= at < count:
            raise IndexError(f"the index {at} is out of range for {count} items")
        return at % count
    start = at if state().trace.is_nonnegative(at) else tensor.from_start(builder, at, count)
    holds = (builder.size(start) >= 0) & (builder.size(start) < builder.size(count))
    tensor.assert_(holds, "IndexError: the index {} is out of range for {} items", at, count)
    return from_size(start)


def sliced_range(source: Range, span: slice) -> Range:
    bounds = slice(*(None if bound is None else to_size(bound) for bound in (span.start, span.stop, span.step)))
    first, count, step = tensor.slice_span(state().builder, bounds, source.count)
    if step == 1:
        first = tensor.compute_size(state().builder, tensor.minimum, first, source.count)
    start = source.start + first * source.step
    return Range.of(start, start + count * step * source.step, step * source.step)


def read_tuple(items: tuple[Any, ...], index: Any) -> Any:
    index = known(plain(index))
    return items[index] if isinstance(index, slice) else choose(items, position(index, len(items)))


def read_item(box: Box, index: Any) -> Any:
    index = known(plain(index))
    if box.kind is not list:
        return with_content(box, lambda _, content: content[index])
    if not isinstance(index, slice):
        return item_at(box, position(index, length(box)))
    content = box.cell.peek()
    if isinstance(content, tuple) and not is_traced(index):
        return new_list(content[index])
    taken = sliced_range(Range.of(0, length(box)), index)
    return collect(Indexed(taken.count, lambda at: item_at(box, taken.item(at))))


def _change(box: Box, change: Callable[[Any], Any], resizes: bool = True) -> None:
    def store(target: Box, content: Any) -> None:
        target.cell.store(change(content))
        target.cell.root.rearranged_at = tick() if target.cell.root is target.cell else target.cell.root.rearranged_at
        target.cell.resized_at = tick() if resizes else target.cell.resized_at

    with_content(box, store, to_write=True)


def write_item(box: Box, index: Any, item: Any) -> None:
    index = known(plain(index))
    if box.kind is not list:
        _change(box, lambda content: content | {index: item})
    elif isinstance(index, slice):
        if index.step is not None:
            raise refuse("a slice of a list cannot be assigned with a step; loop over its indices")
        spliced = state().follow(prelude.spliced, [box, index, item], {})
        _change(box, lambda _: spliced.cell.load())
    else:
        at, is_sole = position(index, length(box)), is_new(item)

        def replaced(content: Any) -> Any:
            if isinstance(content, tuple) and isinstance(at, int):
                return (*content[:at], item, *content[at + 1 :])
            return Rows.of(content).set(to_size(at), item, is_sole)

        _change(box, replaced, resizes=False)


def delete_item(box: Box, index: Any) -> None:
    if box.kind is list and isinstance(index, slice):
        write_item(box, index, ())
    else:
        method(box, "pop", index)


def pop(box: Box, index: Any = -1) -> Any:
    count = length(box)
    at = position(index, count)
    item = item_at(box, at)
    if to_size(at) == count - 1:
        _change(box, lambda content: content.resized(count - 1) if isinstance(content, Rows) else content[:-1])
    else:
        write_item(box, slice(at, at + 1), ())
    return item


def copied(box: Box) -> Box:
    def copy(source: Box, content: Any) -> Box:
        if isinstance(content, Rows) and not (isinstance(content.form, Leaf) and not content.form.shape):
            # The two lists have the same mutable items, so neither may change them.
            content = replace(content, is_shared=True)
            if not source.cell.read_only:
                source.cell.store(content)
        return Box(Cell(content), box.kind)

    made: Box = with_content(box, copy)
    return made


def repeated(box: Box, count: Any) -> Box:
    content = box.cell.peek()
    if isinstance(content, tuple) and not is_traced(count) and len(content) * count <= LONG:
        return new_list(content * count)
    if isinstance(content, tuple) and len(content) == 1 and is_number(content[0]):
        size = Range.of(0, to_size(count)).count
        return new_list(Rows(Leaf(Kind.of(content[0])), [lists.unstack(tensor.broadcast_to(lift(content[0]), [size]))]))
    made: Box = state().follow(prelude.repeated, [box, count], {})
    return made


def method(box: Box, name: str, /, *args: Any, **kwargs: Any) -> Any:
    if name == "copy":
        return copied(box)
    if box.kind is not list:
        return with_content(box, partial(_native_method, name, args, kwargs))
    if name in WRITTEN:
        return state().follow(getattr(prelude, name), [box, *args], kwargs)
    own: dict[str, Callable[..., Any]] = {"append": append, "pop": pop, "clear": partial(_change, change=lambda _: ())}
    if name not in own:
        raise refuse(f"a list's `{name}` cannot be compiled")
    return own[name](box, *args, **kwargs)


def _native_method(name: str, args: Any, kwargs: Any, box: Box, content: Any) -> Any:
    """A dict or a set is known while tracing, so its own method runs, on a copy."""
    changed = box.kind(content)
    takes_entries = name == "update" or box.kind is set
    given = [entries(x) if isinstance(x, Box) and takes_entries else x for x in args]
    result = getattr(changed, name)(*given, **kwargs)
    items = [*changed.items()] if box.kind is dict else [*changed]
    is_same = len(changed) == len(content) and (
        all(map(operator.is_, changed.values(), content.values())) if box.kind is dict else changed == content
    )
    if not is_same:
        box.cell.store(dict(items) if box.kind is dict else frozenset(items))
    return tuple(result) if name in ("keys", "values", "items") else adopt(result) if type(result) is set else result


def entries(x: Any) -> Any:
    """What Python's own `dict` or `set` takes for the object."""
    if isinstance(x, Box) and x.kind is dict:
        keys = known_items(x)
        return dict(zip(keys, with_content(x, lambda _, content: tuple(content.values()))))
    return known_items(x)
