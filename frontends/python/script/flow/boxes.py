"""Reaches the content of a container, which may be one of several, and grows lists."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from tfc.dialects.core import TraceError
from tfc.frontends.python.script.flow.branches import branch
from tfc.frontends.python.script.objects.rows import Rows
from tfc.frontends.python.script.objects.values import Alias, Box, Conflict, Maybe, Reference
from tfc.frontends.python.script.state import Cell, fail, state, tick

NOT_KEPT = "this container was replaced by another under a different name in a loop, and was not kept; use a copy of it"


def present(x: Any) -> Any:
    """The value, where None will not do."""
    return x.require("TypeError: this value is None here") if isinstance(x, Maybe) else x


def with_content(box: Box, use: Callable[[Box, Any], Any], to_write: bool = False) -> Any:
    """Calls `use` with the container that the reference leads to, and with its content."""

    def visit(alternatives: list[tuple[Any, Box | None]]) -> Any:
        (condition, chosen), *others = alternatives
        if others:
            return branch(condition, lambda: visit([(None, chosen)]), lambda: visit(others))
        if chosen is None:
            fail(NOT_KEPT)
        if to_write:
            chosen.cell.require_writable()
        content = chosen.cell.load_to_write() if to_write else chosen.cell.load()
        if isinstance(content, Conflict):
            raise content.error()
        return use(Box(chosen.cell, box.kind), content)

    return visit(list(box.alternatives()))


def new_list(items: Any = ()) -> Box:
    return Box(Cell(items if isinstance(items, Rows) else tuple(items)), list)


def append(box: Box, item: Any) -> None:
    def grow(target: Box, content: Any) -> None:
        target.cell.resized_at = tick()
        if isinstance(content, tuple) and target.cell.depth < state().frames[-1].depth:
            # Its length will differ by path. Only items that no run-time list can hold keep it as it is.
            with suppress(TraceError):
                return grow(target, Rows.of(content))
        is_rows = isinstance(content, Rows)
        return target.cell.store(content.set(content.count, item, is_new(item)) if is_rows else (*content, item))

    with_content(box, grow, to_write=True)


def is_new(item: Any) -> bool:
    """Whether an object was made on this trip, and nothing that is still to be used refers to it."""
    if not isinstance(item, Reference):
        return False
    cell = item.cell
    if cell.depth < state().frames[-1].depth or cell.root is not cell or cell.listed_at or cell.copied_at:
        return False
    roots = tuple(value for call in state().calls for value in call.live_values())
    return not isinstance(cell.peek(), Alias) and cell not in _reachable(roots, set())


def _reachable(x: Any, seen: set[Cell]) -> Iterator[Cell]:
    if isinstance(x, Reference) and x.cell not in seen:
        seen.add(x.cell)
        yield x.cell
        yield from _reachable(x.cell.peek(), seen)
    elif isinstance(x, Maybe | Alias):
        yield from _reachable(x.value if isinstance(x, Maybe) else tuple(x.options), seen)
    elif isinstance(x, tuple | dict):
        for item in x.values() if isinstance(x, dict) else x:
            yield from _reachable(item, seen)
