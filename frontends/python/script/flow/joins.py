"""Merges the contents that several paths have given to places, where those paths meet.

A join plans each place as a function of its holes, which are the results of a branch or the carries of a loop. What is
the same on every path needs no hole. An object that differs by path becomes a new one, which is a copy. That is right
until either is written, which raises `NeedsAliases`; `aliases.py` has the join that then takes over.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

from tfc.dialects import lists, tensor
from tfc.dialects.core import UNKNOWN, Size, TensorType, TraceError, Type, Value, bool_
from tfc.dialects.core.sizes import symbols
from tfc.dialects.core.types import join, map_sizes
from tfc.frontends.python.context import here
from tfc.frontends.python.operands import cast, lift
from tfc.frontends.python.script.objects import rows
from tfc.frontends.python.script.objects.rows import Rows
from tfc.frontends.python.script.objects.values import (
    DEAD,
    UNBOUND,
    Alias,
    Box,
    Conflict,
    Flow,
    Kind,
    Maybe,
    Reference,
    common_kind,
    describe,
    is_number,
    rebuilt,
)
from tfc.frontends.python.script.objects.views import Computed, View
from tfc.frontends.python.script.state import Cell, Frame, NeedsAliases, Place, Variable, state
from tfc.frontends.python.tracer import Tracer

Plan: TypeAlias = Callable[[], Any]
"""Gives a merged value, once the holes have theirs."""
ByPath: TypeAlias = Mapping[int, Any]
"""What each path has, by its number. A path on which it is dead is left out."""

# A longer list of numbers is merged as one value, and not item by item.
MAX_ITEMS = 32


@dataclass(eq=False)
class Slot:
    """An object that a join makes, and the one that it stands for on each path."""

    number: int
    sources: ByPath
    content: Plan = lambda: None
    copied_at: frozenset[Hashable] = frozenset()
    cells: dict[int, list[Cell]] = field(default_factory=dict)
    is_row_major: bool = True


class Join:
    def __init__(self, paths: Sequence[Frame], site: Hashable) -> None:
        self.paths, self.site = paths, site
        self.frame = state().frames[-1]
        self.types: list[Type] = []
        self.signature: list[object] = []
        """All that was decided. A loop has settled once its body leads to the signature that it started from."""
        self.plans: dict[Place, Plan] = {}
        self.slots: dict[Hashable, Slot] = {}
        self.name = ""
        self._getters: list[Mapping[int, Callable[[], Value]]] = []
        self._values: Sequence[Value] = ()
        self._made: dict[Slot, Reference] = {}

    def plan(self, places: Iterable[Place], since: int | None = None) -> None:
        """Plans these places. For a loop, `since` is the moment at which it began."""
        for place in sorted(places, key=lambda place: (isinstance(place, Cell), place.created_at)):
            self.plan_place(place)
        self._mark_copies(since)

    def plan_place(self, place: Place) -> None:
        before = len(self.signature)
        if isinstance(place, Variable):
            self.name = place.name
            self.plans[place] = self.value(self.on_each(place.peek))
        elif isinstance(place, Cell):
            self.name = "an item"
            if any(isinstance(content, Alias) for content in self.on_each(place.peek).values()):
                raise NeedsAliases(frozenset([self.site]))
            self.plans[place] = self.content(dict.fromkeys(range(len(self.paths)), reference_to(place)))
        if len(self.signature) > before:
            self.signature.append(place)

    def results(self, path: int) -> list[Value]:
        """What a path gives the holes, built in its region."""
        with self.on(path):
            return [
                getters[path]() if path in getters else _filler(type)
                for type, getters in zip(self.types, self._getters)
            ]

    def apply(self, values: Sequence[Value]) -> None:
        """Gives the places their merged contents, in the innermost frame."""
        self._values, self._made = values, {}
        state().frames[-1].contents.update({place: plan() for place, plan in self.plans.items()})

    def on(self, path: int) -> AbstractContextManager[None]:
        return state().reopened(self.paths[path])

    def on_each(self, read: Callable[[], Any]) -> dict[int, Any]:
        found = {}
        for path, frame in enumerate(self.paths):
            with state().inside(frame):
                found[path] = read()
        return found

    def hole(self, type: Type, getters: Mapping[int, Callable[[], Value]]) -> Callable[[], Value]:
        position = len(self.types)
        self.types.append(type)
        self.signature.append(type)
        self._getters.append(getters)
        return lambda: self._values[position]

    def is_old(self, place: Place) -> bool:
        return place.depth <= self.frame.depth

    def sees(self, size: Size) -> bool:
        """Whether a size means something where the paths meet."""
        return all(symbol.value.region.depth <= self.frame.region.depth for symbol in symbols(size))

    def seen(self, type: Type) -> Type:
        return map_sizes(type, lambda size: size if self.sees(size) else UNKNOWN)

    def value(self, given: ByPath) -> Plan:
        items = {path: item for path, item in given.items() if item is not DEAD}
        found = list(items.values())
        first: Any = next((item for item in found if isinstance(item, Conflict)), found[0] if found else DEAD)
        if isinstance(first, Conflict):
            self.signature.append(Conflict)
            return lambda: first
        if all(self._is_kept(item, first) for item in found):
            return (lambda: Tracer(first._value, first.weak)) if isinstance(first, Tracer) else lambda: first
        for absent in (UNBOUND, None):
            if any(item is absent or (isinstance(item, Maybe) and item.otherwise is absent) for item in found):
                return self._maybe(items, absent)
        if isinstance(first, Flow):
            possible = frozenset().union(*(flow.possible for flow in found))
            code = self.value({path: flow.code for path, flow in items.items()})
            return lambda: Flow.of(*possible, code=code())
        if all(is_number(item) or isinstance(item, Kind) for item in found):
            return self._number(items)
        if all(isinstance(item, tuple) and type(item) is type(first) and len(item) == len(first) for item in found):
            fields = [self.value({path: item[at] for path, item in items.items()}) for at in range(len(first))]
            return lambda: rebuilt(first, (field() for field in fields))
        if isinstance(first, Reference) and all(describe(item) == describe(first) for item in found):
            return self.reference(items)
        kinds = " on one path and ".join(list(dict.fromkeys(map(describe, found)))[:2])
        advice = "a variable keeps its rank and its kind, so start it as it will end, or use another name"
        return self.conflict(f"{self.name} is {kinds} on another; {advice}")

    def conflict(self, message: str) -> Plan:
        self.signature.append(Conflict)
        return partial(Conflict, message, here())

    def _is_kept(self, item: Any, first: Any) -> bool:
        """Whether the item is the same as the first, and outlives the paths' regions."""
        if isinstance(item, Tracer):
            is_same = isinstance(first, Tracer) and (item._value, item.weak) == (first._value, first.weak)
            return is_same and item._value.region.depth <= self.frame.region.depth
        if isinstance(item, Reference):
            steps = item.steps if isinstance(item, View) else ()
            is_same = isinstance(first, Reference) and vars(item) == vars(first)
            return is_same and self.is_old(item.cell) and all(map(self.sees_step, steps))
        if isinstance(item, tuple | Maybe | Flow | Kind):
            return False
        is_plain = is_number(item) or isinstance(item, str)
        return item is first or (is_plain and type(item) is type(first) and repr(item) == repr(first))

    def sees_step(self, step: Any) -> bool:
        if isinstance(step, Computed):
            return step.depth <= self.frame.region.depth
        return all(map(self.sees, (*step.source, *step.starts, *step.shape)))

    def _maybe(self, items: ByPath, absent: Any) -> Plan:
        def split(item: Any) -> tuple[Any, Any]:
            if isinstance(item, Maybe) and item.otherwise is absent:
                return item.is_present, item.value
            return (False, DEAD) if item is absent else (True, item)

        def flag(is_present: Any) -> Value:
            return is_present if isinstance(is_present, Value) else lift(is_present)

        pairs = {path: split(item) for path, item in items.items()}
        self.signature.append(absent)
        is_present = self.hole(TensorType(bool_), {path: partial(flag, pair[0]) for path, pair in pairs.items()})
        inner = self.value({path: pair[1] for path, pair in pairs.items()})
        return lambda: Maybe(is_present(), inner(), absent)

    def _number(self, items: ByPath) -> Plan:
        kind = common_kind(list(items.values()))
        self.signature.append(kind)
        value = self.hole(TensorType(kind.dtype), {path: partial(lift, x, kind.dtype) for path, x in items.items()})
        return lambda: Tracer(value(), kind.weak)

    def reference(self, items: ByPath) -> Plan:
        for path, item in items.items():
            with state().inside(self.paths[path]):
                if isinstance(item, Box) and isinstance(item.cell.peek(), Alias):
                    raise NeedsAliases(frozenset([self.site]))
        return partial(self.made, self.slot(items))

    def slot(self, items: ByPath) -> Slot:
        key = tuple((path, *vars(item).values()) for path, item in items.items())
        if key not in self.slots:
            slot = self.slots[key] = Slot(len(self.slots), items)
            for path, item in items.items():
                with self.on(path):
                    slot.cells[path] = [option.cell for _, option in item.alternatives() if option]
                    slot.is_row_major &= not isinstance(item, View) or item.is_contiguous
            cells = [cell for cells in slot.cells.values() for cell in cells]
            slot.copied_at = frozenset().union(*(cell.copied_at for cell in cells))
            slot.content = self.content(items)
            self.signature.append((slot.copied_at - {self.site}, slot.is_row_major, any(c.listed_at for c in cells)))
        self.signature.append(self.slots[key].number)
        return self.slots[key]

    def made(self, slot: Slot) -> Any:
        """A reference to the object that is made for a slot."""
        source = next(iter(slot.sources.values()))
        if slot not in self._made:
            # A container's cell comes first, since its items may lead back to it.
            cell = Cell(slot.content() if isinstance(source, View) else None)
            self._made[slot] = View(cell) if isinstance(source, View) else Box(cell, source.kind)
            if isinstance(source, Box):
                state().frames[-1].contents[cell] = slot.content()
            cell.copied_at, cell.is_row_major = slot.copied_at, slot.is_row_major
            cell.listed_at = next((c.listed_at for cells in slot.cells.values() for c in cells if c.listed_at), None)
        return self._made[slot]

    def _mark_copies(self, since: int | None) -> None:
        """Notes which slots are copies of something that has another name, so that a write to either is noticed."""
        uses = Counter((path, cell) for s in self.slots.values() for path, cells in s.cells.items() for cell in cells)
        for slot in self.slots.values():
            sources = [(path, cell) for path, cells in slot.cells.items() for cell in cells]
            if any(self.is_old(c) or c.root is not c or c.read_only or uses[path, c] > 1 for path, c in sources):
                roots = [cell.root for _, cell in sources]
                if since and any(self.is_old(root) and root.written_at > since for root in roots):
                    raise NeedsAliases(frozenset([self.site]))
                slot.copied_at |= {self.site}
                for root in roots:
                    root.copied_at |= {self.site}
                self.signature.append(slot.number)

    def content(self, items: ByPath) -> Plan:
        """What the objects hold."""
        if all(isinstance(item, View) for item in items.values()):
            dtype = common_kind([Kind(view.dtype, False) for view in items.values()]).dtype
            type, *others = (self.seen(TensorType(dtype, view.shape)) for view in items.values())
            for other in others:
                type = join(type, other) or type
            return self.hole(type, {path: partial(_read, view, dtype) for path, view in items.items()})
        contents = {}
        for path, box in items.items():
            with self.on(path):
                contents[path] = box.cell.load()
        found = list(contents.values())
        if any(isinstance(content, Conflict) for content in found):
            return self.value(contents)
        if all(isinstance(content, dict) for content in found):
            return self._entries(contents)
        if all(isinstance(content, frozenset) for content in found):
            return (lambda: found[0]) if len(set(found)) == 1 else self.conflict("a set cannot change at run time")
        if all(isinstance(content, tuple) and len(content) == len(found[0]) for content in found):
            changed = [at for at, item in enumerate(found[0]) if any(other[at] is not item for other in found)]
            if len(changed) <= MAX_ITEMS or not all(is_number(item) for content in found for item in content):
                return self.value(contents)
        return self._rows(contents)

    def _entries(self, contents: ByPath) -> Plan:
        keys, *others = map(list, contents.values())
        if any(other != keys for other in others):
            return self.conflict(
                "a dict or an object gains or loses entries on only some paths; give it all of them beforehand"
            )
        values = self.value({path: tuple(content.values()) for path, content in contents.items()})
        return lambda: dict(zip(keys, values()))

    def _rows(self, contents: ByPath) -> Plan:
        found: dict[int, Rows] = {}
        form = None
        try:
            for path, content in contents.items():
                with self.on(path):
                    found[path] = Rows.of(content)
                is_inner = self.paths[path] is not self.frame
                own = rows.seen_outside(found[path].form, self.paths[path].region) if is_inner else found[path].form
                form = rows.widen(form, own)
        except TraceError as error:
            return self.conflict(error.message)
        is_shared = any(each.is_shared for each in found.values())
        self.signature.append((form, is_shared))
        widened: dict[int, Rows] = {}

        def column(path: int, position: int) -> Value:
            if path not in widened:
                widened[path] = found[path].widened(form)
            return widened[path].columns[position]

        types = rows.types_of(rows.Nested(form))
        columns = [
            self.hole(type, {path: partial(column, path, at) for path in found}) for at, type in enumerate(types)
        ]
        return lambda: Rows(form, [column() for column in columns], is_shared)


def reference_to(cell: Cell) -> Reference:
    return View(cell) if cell.type else Box(cell, object)


def _read(view: View, dtype: Any) -> Value:
    return cast(view.read(), dtype)


def _filler(type: Type) -> Value:
    """What a path gives a hole that it has nothing for."""
    builder = state().builder
    if not isinstance(type, TensorType):
        return lists.empty(builder, type.element)
    return tensor.full(builder, [0 if size == UNKNOWN else size for size in type.shape], 0, type.dtype)
