"""What an ONNX value is while a graph is imported, and how it passes through a loop or out of a branch.

Most are IR values: a tensor, or a list for a sequence. The rest exist only here.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

from tfc.dialects import lists, scf, tensor
from tfc.dialects.core import UNKNOWN, Builder, DType, ListType, LoadError, Region, TensorType, Type, Value, bool_
from tfc.dialects.core.types import join


@dataclass(frozen=True)
class Listed:
    """A sequence whose elements are known one by one. They may differ in rank, and an empty one has no rank yet."""

    dtype: DType
    elements: tuple[Value, ...] = ()


@dataclass(frozen=True)
class Optional:
    is_present: Value
    content: Value | Listed | None


@dataclass(frozen=True)
class Packed:
    """Integers of fewer bits than a byte, each unpacked into one."""

    value: Value
    bits: int


Item: TypeAlias = Value | Listed | Optional | Packed


def describe(item: Item | None) -> str:
    if isinstance(item, Value):
        return str(item.type)
    if isinstance(item, Packed):
        return f"a tensor of {'' if item.value.dtype.is_signed else 'u'}int{item.bits}"
    return "nothing" if item is None else "a sequence" if isinstance(item, Listed) else "an optional"


def _type_of(item: Value | Listed | None) -> Type | None:
    if not isinstance(item, Listed):
        return item.type if item else None
    element = item.elements[0].type if item.elements else None
    for other in item.elements[1:]:
        if element is None or (element := join(element, other.type)) is None:
            raise LoadError("a sequence whose elements differ in rank cannot be indexed or passed on at run time")
    return ListType(element) if element else None


def as_list(builder: Builder, sequence: Value | Listed, type: Type | None = None) -> Value:
    """The sequence as a value. An empty one takes the type given."""
    if isinstance(sequence, Value):
        return sequence
    type = _type_of(sequence) or type or ListType(TensorType(sequence.dtype))
    assert isinstance(type, ListType)
    return reduce(lists.push, sequence.elements, lists.empty(builder, type.element))


@dataclass(frozen=True)
class Form:
    """How an item is laid out as values. Without a type, it is an empty sequence of `dtype` or an empty optional."""

    type: Type | None
    is_optional: bool = False
    dtype: DType | None = None

    def __str__(self) -> str:
        return f"{'optional ' * self.is_optional}{self.type or ('an empty sequence' if self.dtype else 'nothing')}"

    @staticmethod
    def of(item: Item, region: Region | None = None) -> Form:
        """As it is seen from outside the region."""
        if isinstance(item, Packed):
            raise LoadError(f"{describe(item)} cannot pass through a loop or out of a branch")
        content = item.content if isinstance(item, Optional) else item
        type = _type_of(content)
        type = scf.seen_outside(type, region) if type and region else type
        return Form(type, isinstance(item, Optional), content.dtype if content else None)

    def join(self, other: Form) -> Form | None:
        """The form that holds both, if there is one."""
        if self.dtype and other.dtype and self.dtype is not other.dtype:
            return None
        if self.type and other.type:
            type = join(self.type, other.type)
            fits = type is not None
        else:
            type = self.type or other.type
            fits = not (self.dtype and other.dtype and isinstance(type, TensorType))
        return Form(type, self.is_optional or other.is_optional, self.dtype or other.dtype) if fits else None

    @property
    def types(self) -> list[Type]:
        return [*([TensorType(bool_)] if self.is_optional else []), *([self.type] if self.type else [])]

    def flatten(self, builder: Builder, item: Item) -> list[Value]:
        assert not isinstance(item, Packed)
        held = item if isinstance(item, Optional) else Optional(builder.constant(True), item)
        flags = [held.is_present] if self.is_optional else []
        if self.type is None:
            return flags
        return [*flags, as_list(builder, held.content, self.type) if held.content else blank(builder, self.type)]

    def rebuild(self, values: Iterator[Value]) -> Item:
        """The item, from the next of the values."""
        is_present = next(values) if self.is_optional else None
        content = next(values) if self.type else Listed(self.dtype) if self.dtype else None
        if is_present:
            return Optional(is_present, content)
        assert content is not None
        return content


def blank(builder: Builder, type: Type) -> Value:
    """A value of the type that holds as little as it can."""
    if isinstance(type, ListType):
        return lists.empty(builder, type.element)
    return tensor.full(builder, [0 if size == UNKNOWN else size for size in type.shape], 0, type.dtype)
