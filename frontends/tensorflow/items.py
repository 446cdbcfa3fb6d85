"""What a TensorFlow tensor can be during import, besides a plain `Value`.

An item is a tree: dataclasses, tuples and dicts, with `Value`s and `Atom`s for leaves. Only the `Value`s exist at run
time. None marks a part that does not exist on this path, such as the elements of a list that nothing has written.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeAlias

from tfc.dialects import lists, tensor
from tfc.dialects.core import UNKNOWN, Builder, ListType, Region, Shape, Type, Value, bool_
from tfc.dialects.core.content import MAX_TRACKED
from tfc.dialects.core.sizes import is_nonnegative, symbols

Item: TypeAlias = Any
Path: TypeAlias = tuple[Hashable, ...]


class Unreachable(Exception):
    """The code being imported fails whenever it runs, which in a branch or a loop may be never."""


class Atom:
    """A leaf that is settled at import."""

    def join(self, other: Item) -> Atom:
        """What is left of it where a branch or a loop may give `other` instead."""
        return self if self == other else Unusable(f"it is {self} on one path, and {describe(other)} on another")


@dataclass(frozen=True)
class Unusable(Atom):
    reason: str

    def join(self, other: Item) -> Atom:
        return self


@dataclass(frozen=True)
class Text(Atom):
    """A string tensor. Strings serve only as the messages of assertions."""

    text: str = "..."

    def __str__(self) -> str:
        return "a string"

    def join(self, other: Item) -> Atom:
        return self if self == other else Text()


@dataclass(frozen=True)
class Known(Atom):
    """What is known of some integers: each is a size or UNKNOWN. With None, not even their number is known."""

    sizes: Shape | None = None

    def join(self, other: Item) -> Known:
        if not isinstance(other, Known) or self.sizes is None or other.sizes is None:
            return Known()
        if len(self.sizes) != len(other.sizes):
            return Known()
        return Known(tuple(a if a == b else UNKNOWN for a, b in zip(self.sizes, other.sizes)))

    def seen_outside(self, region: Region) -> Known:
        if self.sizes is None:
            return self
        hidden = [size == UNKNOWN or any(s.value.region is region for s in symbols(size)) for size in self.sizes]
        return Known(tuple(UNKNOWN if is_hidden else size for size, is_hidden in zip(self.sizes, hidden)))

    @property
    def is_complete(self) -> bool:
        return self.sizes is not None and UNKNOWN not in self.sizes

    @staticmethod
    def of(value: Value) -> Known:
        """The elements of a small tensor. Shapes and axes must stay known on their way through lists and branches."""
        if value.elements is not None:
            return Known(value.elements)
        flags = value.constant if value.dtype is bool_ else None
        return Known(tuple(map(int, flags.flat))) if flags is not None and flags.size <= MAX_TRACKED else Known()

    def build(self, builder: Builder, type: Type) -> Value | None:
        """The tensor itself, if all of it is known."""
        if not self.sizes or not self.is_complete or not self._fits(type):
            return None
        if not type.leaf.rank:
            return builder.constant(self.sizes[0], type.leaf.dtype)
        return tensor.reshape(tensor.size_vector(builder, self.sizes, type.leaf.dtype), shape=type.leaf.shape)

    def refine(self, value: Value) -> Value:
        """`value`, with what is known of its elements made evident."""
        if not self.sizes or set(self.sizes) == {UNKNOWN} or not self._fits(value.type):
            return value
        if self.is_complete or value.dtype is bool_:
            return self.build(value.builder, value.type) or value
        sizes = (own if known == UNKNOWN else known for known, own in zip(self.sizes, tensor.sizes_of(value)))
        return Known(tuple(sizes)).build(value.builder, value.type) or value

    def _fits(self, type: Type) -> bool:
        return not isinstance(type, ListType) and type.is_static and type.count == len(self.sizes or ())


def describe(item: Item) -> str:
    if isinstance(item, Value):
        return str(item.type)
    return (
        str(item)
        if isinstance(item, Atom)
        else "nothing"
        if item is None
        else f"a value of the kind {type(item).__name__}"
    )


def map_items(change: Callable[..., Item], *items: Item, path: Path = ()) -> Item:
    """Walks items of one structure together, calling `change(path, *leaves)`. A part that one lacks is None there."""
    present = [item for item in items if item is not None]
    if not present:
        return None
    kind = type(present[0])
    if issubclass(kind, Value | Atom) or any(type(item) is not kind for item in present):
        return change(path, *items)

    def part(key: Any, get: Callable[[Item, Any], Item]) -> Item:
        return map_items(change, *(None if item is None else get(item, key) for item in items), path=(*path, key))

    if kind is dict:
        return {key: part(key, dict.get) for key in dict.fromkeys(key for item in present for key in item)}
    if kind is tuple and len({len(item) for item in present}) == 1:
        return tuple(part(position, tuple.__getitem__) for position in range(len(present[0])))
    if dataclasses.is_dataclass(kind):
        return kind(*(part(field.name, getattr) for field in dataclasses.fields(kind)))
    return change(path, *items)


def map_values(change: Callable[[Value], Item], item: Item) -> Item:
    return map_items(lambda path, leaf: change(leaf) if isinstance(leaf, Value) else leaf, item)


def join_atoms(first: Item, *others: Item) -> Item:
    """What is left of leaves that are not all `Value`s, where any of them may be the one."""
    for other in others:
        if isinstance(other, Unusable) or (isinstance(other, Atom) and not isinstance(first, Atom)):
            first, other = other, first
        if isinstance(first, Atom):
            first = first.join(other)
        elif first != other:
            first = Unusable(f"it is {describe(first)} on one path, and {describe(other)} on another")
    return first


def stand_in(builder: Builder, type: Type) -> Value:
    """A value of the type, for a path on which nobody looks at it."""
    if isinstance(type, ListType):
        return lists.empty(builder, type.element)
    shape = [size if size != UNKNOWN and is_nonnegative(size) else 0 for size in type.shape]
    return tensor.full(builder, shape, 0, type.dtype)
