"""Lists whose length is known only at run time, as `list` values of the IR: one for each field of their items."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from tfc.dialects import lists, scf, tensor
from tfc.dialects.core import UNKNOWN, ListType, Region, Shape, Size, TensorType, Type, Value, as_size, bool_
from tfc.dialects.core.types import join
from tfc.frontends.python.context import here, refuse
from tfc.frontends.python.operands import cast, lift
from tfc.frontends.python.script.objects.values import (
    Alias,
    Box,
    Kind,
    Maybe,
    Reference,
    common_kind,
    describe,
    is_number,
    rebuilt,
)
from tfc.frontends.python.script.objects.views import View
from tfc.frontends.python.script.state import Cell, state, tick
from tfc.frontends.python.tracer import Tracer

SHARED = (
    "this changes an item of a list of run-time length, and that item may be held elsewhere too; "
    "fill the list with new objects, such as a `.copy()` each"
)


@dataclass(frozen=True)
class Leaf:
    kind: Kind
    shape: Shape = ()


@dataclass(frozen=True)
class Record:
    kind: type
    fields: tuple[Form, ...]


@dataclass(frozen=True)
class Nested:
    item: Form | None
    """None for a list that has never held anything."""


Form: TypeAlias = Leaf | Record | Nested
"""The type of a list's items: a number or an array, a tuple, or a list."""


def types_of(form: Form | None) -> list[Type]:
    if isinstance(form, Record):
        return [type for field in form.fields for type in types_of(field)]
    if isinstance(form, Nested):
        return [ListType(type) for type in types_of(form.item)]
    return [TensorType(bool_) if form is None else TensorType(form.kind.dtype, form.shape)]


def seen_outside(form: Any, region: Region) -> Any:
    if isinstance(form, Record):
        return Record(form.kind, tuple(seen_outside(field, region) for field in form.fields))
    if isinstance(form, Nested):
        return Nested(seen_outside(form.item, region))
    return form and Leaf(form.kind, scf.seen_outside(types_of(form)[0], region).leaf.shape)


def widen(first: Any, second: Any) -> Any:
    """The form that holds the items of both."""
    if first is None or second is None:
        return first or second
    if isinstance(first, Nested) and isinstance(second, Nested):
        return Nested(widen(first.item, second.item))
    if isinstance(first, Record) and isinstance(second, Record) and len(first.fields) == len(second.fields):
        return Record(first.kind, tuple(map(widen, first.fields, second.fields)))
    if isinstance(first, Leaf) and isinstance(second, Leaf):
        both = join(TensorType(bool_, first.shape), TensorType(bool_, second.shape))
        if both is not None:
            return Leaf(common_kind([first.kind, second.kind]), both.leaf.shape)
    found = " and ".join(", ".join(map(str, types_of(form))) for form in (first, second))
    raise refuse(f"a list of run-time length holds items of one kind and rank, found {found}; use a list for each")


def split(values: Sequence[Any], record: Record) -> Iterator[list[Any]]:
    rest = iter(values)
    return ([next(rest) for _ in types_of(field)] for field in record.fields)


def convert(values: Sequence[Value], form: Any, wanted: Any) -> list[Value]:
    """One item's values, in a wider form."""
    builder = state().builder
    if isinstance(form, Leaf):
        return [lift(Tracer(values[0], form.kind.weak), wanted.kind.dtype)]
    if isinstance(form, Record):
        return [x for parts in zip(split(values, form), form.fields, wanted.fields) for x in convert(*parts)]
    if [value.type.with_shape(()) for value in values] == [type.with_shape(()) for type in types_of(wanted)]:
        return list(values)
    empty = [lists.empty(builder, type) for type in types_of(wanted.item)]

    def copy_item(at: Value, *columns: Value) -> list[Value]:
        item = convert([lists.get(column, index=at) for column in values], form.item, wanted.item)
        return [lists.set_(column, value, index=at) for column, value in zip(columns, item)]

    return empty if form.item is None else list(scf.for_(builder.size(0), lists.length(values[0]), empty, copy_item))


def encode(item: Any) -> tuple[Form, list[Value], bool]:
    """An item's form and values, and whether it is a list with shared items. Its objects may not change afterwards."""
    if isinstance(item, Maybe):
        return encode(item.require("a list of run-time length cannot hold None"))
    if is_number(item):
        return Leaf(Kind.of(item)), [lift(item)], False
    if isinstance(item, tuple) and item:
        forms, values, shared = zip(*map(encode, item))
        return Record(type(item), forms), [value for part in values for value in part], any(shared)
    if isinstance(item, Reference):
        for _, option in item.alternatives():
            if option:
                option.cell.listed_at = here()
    if isinstance(item, View):
        return Leaf(Kind(item.dtype, False), item.shape), [item.read()], False
    if isinstance(item, Box) and item.kind is list and not isinstance(item.cell.peek(), Alias):
        rows = Rows.of(item.cell.load())
        return Nested(rows.form), list(rows.columns), rows.is_shared
    raise refuse(
        f"a list of run-time length holds numbers, arrays, and tuples or lists of these; found {describe(item)}"
    )


@dataclass(frozen=True, eq=False)
class Rows:
    """The content of a list of run-time length."""

    form: Form | None
    columns: Sequence[Value]
    is_shared: bool = False
    """Whether a mutable item may have another name, or be in the list twice."""

    @staticmethod
    def of(content: Any) -> Rows:
        if isinstance(content, Rows):
            return content
        if len(content) > 1 and all(map(is_number, content)):
            kind = common_kind(content)
            return Rows(Leaf(kind), [lists.unstack(lift(list(content), kind.dtype))])
        rows = Rows(None, [lists.empty(state().builder, TensorType(bool_))])
        for position, item in enumerate(content):
            rows = rows.set(position, item)
        return rows

    @property
    def count(self) -> Size:
        return as_size(lists.length(self.columns[0]))

    def widened(self, form: Form | None) -> Rows:
        return Rows(form, convert(self.columns, Nested(self.form), Nested(form)), self.is_shared)

    def set(self, index: Size, item: Any, is_new: bool = False) -> Rows:
        """The list with an item at the index, which may be its length. `is_new` says that nothing else holds it."""
        form, values, is_shared = encode(item)
        is_shared |= isinstance(item, Reference) and not is_new
        return replace(self.set_values(index, form, values), is_shared=self.is_shared or is_shared)

    def set_values(self, index: Size, form: Form, values: Sequence[Value]) -> Rows:
        rows = self.widened(widen(self.form, form))
        pairs = zip(rows.columns, convert(values, form, rows.form))
        return replace(rows, columns=[lists.set_(column, value, index=index) for column, value in pairs])

    def values_at(self, index: Size) -> list[Value]:
        return [lists.get(column, index=index) for column in self.columns]

    def resized(self, count: Size) -> Rows:
        return replace(self, columns=[lists.resize(column, length=count) for column in self.columns])

    def stacked(self) -> Any:
        """The list as an array, as `np.array` makes it."""
        if self.form is None:
            return tensor.full(state().builder, [0], 0, Kind.of(0.0).dtype)
        return _stack(self.form, self.columns)


def _stack(form: Form | None, columns: Sequence[Value]) -> Value:
    builder, count = state().builder, lists.length(columns[0])
    if isinstance(form, Record):
        parts = [_stack(*pair) for pair in zip(form.fields, split(columns, form))]
        dtype = common_kind([Kind(part.dtype, False) for part in parts]).dtype
        return tensor.stack([cast(part, dtype) for part in parts], 1)
    column = columns[0]
    if isinstance(form, Nested):

        def stack_item(at: Value, done: Value) -> list[Value]:
            return [lists.set_(done, _stack(form.item, [lists.get(each, index=at) for each in columns]), index=at)]

        with builder.nested() as trial:
            sample = _stack(form.item, [lists.get(each, index=0) for each in columns])
        start = lists.empty(builder, scf.seen_outside(sample.type, trial))
        column = scf.for_(builder.size(0), count, [start], stack_item)[0]
    blank = tensor.full(builder, [0 if size == UNKNOWN else size for size in column.shape], 0, column.dtype)
    return lists.stack(column, shape=(as_size(count), *lists.get(column, blank, index=0).shape))


def _content(form: Leaf | Nested, values: Sequence[Value], is_shared: bool) -> Any:
    return values[0] if isinstance(form, Leaf) else Rows(form.item, values, is_shared)


def decode(form: Any, values: Sequence[Value], place: tuple[Cell, Size] | None = None) -> Any:
    """The item with these values. A mutable one can be changed if its place in a list is given."""
    if isinstance(form, Record):
        return rebuilt(form.kind, map(decode, form.fields, split(values, form)))
    if isinstance(form, Leaf) and not form.shape:
        return Tracer(values[0], form.kind.weak)
    cell = Item(*place, _content(form, values, False)) if place else Cell(_content(form, values, True), None, SHARED)
    return View(cell) if isinstance(form, Leaf) else Box(cell, list)


class Item(Cell):
    """An array or a list inside a list of run-time length. Changing it changes that list."""

    def __init__(self, owner: Cell, index: Size, content: Any) -> None:
        super().__init__(content)
        self.owner, self.index, self.taken = owner, index, content

    @property
    def root(self) -> Cell:
        return self.owner.root

    @property
    def _has_moved(self) -> bool:
        return isinstance(self.root.peek(), Alias)

    def _fetch(self) -> tuple[Rows, Any]:
        if self.root.rearranged_at > self.created_at or self._has_moved:
            raise refuse("this item is changed in place after its list was rearranged; index the list again here")
        rows = self.owner.load()
        content = _content(rows.form, rows.values_at(self.index), rows.is_shared)
        return rows, tensor.expect_shape(content, self.type.shape) if self.type else content

    def load(self) -> Any:
        may_differ = self.root.written_through_at > self.created_at or self._has_moved
        return self._fetch()[1] if may_differ else self.taken

    def load_to_write(self) -> Any:
        """Takes the item out of its list, so that it has one holder and changes in place."""
        rows, content = self._fetch()
        self._hand_back(replace(rows, columns=[lists.clear(column, index=self.index) for column in rows.columns]))
        return content

    def store(self, content: Any) -> None:
        self.require_writable()
        rows = self.owner.load()
        if isinstance(content, Value):
            self._hand_back(rows.set_values(self.index, Leaf(Kind(content.dtype, False), content.shape), [content]))
        else:
            inner = Rows.of(content)
            changed = rows.set_values(self.index, Nested(inner.form), inner.columns)
            self._hand_back(replace(changed, is_shared=rows.is_shared or inner.is_shared))

    def _hand_back(self, rows: Rows) -> None:
        if self.owner.load().is_shared:
            raise refuse(SHARED)
        self.owner.store(rows)
        self.root.written_through_at = tick()
