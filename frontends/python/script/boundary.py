"""Where objects cross between a scripted function and other code: NumPy, the caller, and the function's globals."""

from __future__ import annotations

import array
import dataclasses
import itertools
import operator
from collections.abc import Callable, Iterator, MutableSequence
from typing import Any

import numpy as np

from tfc.dialects.core import Array, type_of
from tfc.frontends.python.context import refuse
from tfc.frontends.python.operands import as_array, lift
from tfc.frontends.python.script.flow.boxes import present, with_content
from tfc.frontends.python.script.flow.iteration import Indexed, Iteration, collect
from tfc.frontends.python.script.objects.rows import Rows
from tfc.frontends.python.script.objects.values import Box, Maybe, rebuilt
from tfc.frontends.python.script.objects.views import View
from tfc.frontends.python.script.state import Cell, state
from tfc.frontends.python.tracer import Tracer

MAX_LISTED = 100_000
OUTER_CONTAINER = "a list, dict or object from outside the function cannot be changed; make a copy, and return that"
OUTER_ARRAY = "under a transform or in a module, an array from outside the function cannot be changed; pass it in"


def plain(x: Any) -> Any:
    """What traced NumPy code would have in place of the object: immutable arrays, in Python's own containers."""
    if isinstance(x, Maybe):
        return plain(present(x))
    if isinstance(x, View):
        return Tracer(x.read())
    if isinstance(x, tuple):
        return rebuilt(x, map(plain, x))
    if isinstance(x, slice):
        return slice(plain(x.start), plain(x.stop), plain(x.step))
    if isinstance(x, Iteration):
        return plain(collect(x))
    if not isinstance(x, Box):
        return x
    content = with_content(x, lambda box, content: _stacked(content) if isinstance(content, Rows) else box)
    if not isinstance(content, Box):
        return plain(content)
    content = content.cell.load()
    if isinstance(content, Rows):
        return Tracer(content.stacked())
    if not isinstance(content, dict):
        return x.kind(map(plain, content))
    entries = {key: plain(item) for key, item in content.items()}
    return entries if issubclass(x.kind, dict) else instance(x.kind, entries)


def _stacked(rows: Rows) -> View:
    return View.new(rows.stacked())


def instance(kind: type, attributes: dict[str, Any]) -> Any:
    made: Any = object.__new__(kind)
    for name, value in attributes.items():
        object.__setattr__(made, name, value)
    return made


def adopt(x: Any, read_only: str = "") -> Any:
    """The object for a value that other code has just made. `read_only` is for its containers."""
    if isinstance(x, np.ndarray) or (isinstance(x, Tracer) and x.ndim):
        return View.new(lift(x)) if x.ndim else x[()]
    if isinstance(x, Iterator):
        items = list(itertools.islice(x, MAX_LISTED + 1))
        if len(items) > MAX_LISTED:
            raise refuse(f"this iterator gives over {MAX_LISTED:,} items, too many to unroll; loop over a `range`")
        return Indexed.of_items([adopt(item) for item in items]).once()
    return _container(x, lambda item: adopt(item, read_only), read_only)


def _container(x: Any, take: Callable[[Any], Any], read_only: str) -> Any:
    if isinstance(x, tuple):
        return rebuilt(x, map(take, x)) if type(x) is tuple or hasattr(x, "_make") else x
    if type(x) is list:
        return Box(Cell(tuple(map(take, x)), read_only=read_only), list)
    if type(x) is set:
        return Box(Cell(frozenset(x), read_only=read_only), set)
    if isinstance(x, dict) and not hasattr(x, "__missing__"):
        return Box(Cell({key: take(item) for key, item in x.items()}, read_only=read_only), dict)
    if dataclasses.is_dataclass(x) and not isinstance(x, type) and not type(x).__module__.startswith("tfc."):
        names = [*(field.name for field in dataclasses.fields(x)), *getattr(x, "__dict__", ())]
        return Box(Cell({name: take(getattr(x, name)) for name in names}, read_only=read_only), type(x))
    return x


def is_traced(x: Any) -> bool:
    """Whether a plain value holds anything that is known only at run time."""
    if isinstance(x, tuple | list | dict):
        return any(map(is_traced, x.values() if isinstance(x, dict) else x))
    return isinstance(x, Tracer) or (isinstance(x, slice) and is_traced((x.start, x.stop, x.step)))


def known(x: Any) -> Any:
    """A plain value, with NumPy's own arrays for those of its traced ones that are constant."""
    if isinstance(x, Tracer) and (constant := x.value.constant) is not None:
        return constant.item() if x.weak else constant.copy()[()]
    if isinstance(x, tuple):
        return rebuilt(x, map(known, x))
    return [known(item) for item in x] if isinstance(x, list) else x


class Globals:
    """What a function reads from outside: globals, closed-over variables, and attributes of objects.

    Each is a constant of the program, with a guard that tells whether it still is as it was. In a direct call arrays
    are further arguments instead, so they may change between calls, and writes reach them.
    """

    def __init__(self, takes_arrays: bool) -> None:
        self.takes_arrays = takes_arrays
        self.guards: list[Callable[[], bool]] = []
        self.arrays: list[tuple[Callable[[], Array], View]] = []
        self._taken: dict[int, tuple[Any, Callable[[], Any], Any]] = {}
        self._guarded: set[Any] = set()

    def read(self, get: Callable[[], Any], key: Any = None) -> Any:
        """`key` names the place that is read, so that it gets one guard."""
        x = get()
        if id(x) not in self._taken:
            with state().outermost():
                self._taken[id(x)] = x, get, self._take(x, get)
        _, first, taken = self._taken[id(x)]
        if key is None or key not in self._guarded:
            self._guarded.add(key)
            if not isinstance(taken, View):
                self.guards.append(lambda: (now := get()) is x or _is_equal(now, x))
            elif first is not get:
                self.guards.append(lambda: get() is first())
        return taken

    def _take(self, x: Any, get: Callable[[], Any]) -> Any:
        if isinstance(x, Tracer):
            return View.new(x.value, OUTER_ARRAY) if x.ndim else x
        if isinstance(x, Iterator):
            raise refuse(f"an iterator from outside the function cannot be compiled, found {x!r:.60}; make it a list")
        if isinstance(x, np.ndarray):
            return self._array(x, get)
        if isinstance(x, MutableSequence | dict | set) or dataclasses.is_dataclass(x):
            # A bytearray or an `array` makes its items anew for each read.
            items, same = _parts(x), _is_equal if isinstance(x, bytearray | array.array) else operator.is_
            self.guards.append(lambda: len(now := _parts(x)) == len(items) and all(map(same, now, items)))
        return _container(x, lambda item: self.read(lambda: item, id(item)), OUTER_CONTAINER)

    def _array(self, x: Array, get: Callable[[], Any]) -> View:
        layout = _layout(x)
        if self.takes_arrays:
            view = View.new(state().builder.argument(type_of(as_array(x)), "an array from outside"))
            self.arrays.append((get, view))
            self.guards.append(lambda: _layout(get()) == layout)
        else:
            view, copy = View.new(lift(x), OUTER_ARRAY), x.copy()
            self.guards.append(lambda: _layout(now := get()) == layout and np.array_equal(now, copy, equal_nan=True))
        view.cell.is_row_major = x.flags.c_contiguous
        return view


def _parts(x: Any) -> list[Any]:
    if isinstance(x, dict):
        return [*x, *x.values()]
    return (
        list(x)
        if isinstance(x, MutableSequence | set)
        else [getattr(x, field.name, None) for field in dataclasses.fields(x)]
    )


def _layout(x: Any) -> object:
    return isinstance(x, np.ndarray) and (type(x), x.dtype, x.shape, x.flags.c_contiguous)


def _is_equal(now: Any, before: Any) -> bool:
    """Numbers and methods are made anew by many a read."""
    if type(now) is not type(before):
        return False
    if isinstance(before, int | float | complex | str | np.generic):
        return repr(now) == repr(before)
    return callable(before) and bool(now == before)
