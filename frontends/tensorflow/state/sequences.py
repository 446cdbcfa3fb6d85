"""The one kind of list behind TensorLists, TensorArrays and stacks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tfc.dialects import lists, tensor
from tfc.dialects.core import UNKNOWN, Builder, DType, ListType, Shape, Size, Value, VerifyError, as_size, i64
from tfc.dialects.core.sizes import is_nonnegative
from tfc.frontends.tensorflow.control_flow import regions
from tfc.frontends.tensorflow.items import Item, Known, Path, Unreachable, join_atoms, map_items, map_values, stand_in

FULL = Known((1,))
NOTHING = Known()


@dataclass(frozen=True)
class TensorList:
    """A list whose length and element sizes stay symbolic for as long as the graph allows."""

    length: Value
    dtype: DType | str
    declared: Known = NOTHING
    """The shape that the graph gives for the elements."""
    fullness: Known = NOTHING
    """FULL if every slot below the length has been written."""
    slots: Item = None
    """An element's structure, with a list in place of each value. Before the first write, there is none."""
    contents: Item = None
    """The same structure, with what is known of every value that was pushed."""
    last_shape: tuple[Value, ...] | None = None
    """The sizes of the last tensor written, for where the type of `slots` does not show them."""

    @staticmethod
    def reserve(builder: Builder, length: Size, dtype: DType | str, declared: Known = NOTHING) -> TensorList:
        return TensorList(builder.size(length), dtype, declared, FULL if length == 0 else NOTHING)

    @staticmethod
    def of_rows(rows: Value) -> TensorList:
        length, *shape = map(rows.builder.size, rows.shape)
        return TensorList(length, rows.dtype, Known(rows.shape[1:]), FULL, lists.unstack(rows), NOTHING, tuple(shape))

    @property
    def builder(self) -> Builder:
        return self.length.builder

    @property
    def count(self) -> Size:
        return as_size(self.length)

    @property
    def holds_tensors(self) -> bool:
        return isinstance(self.slots, Value) or (self.slots is None and isinstance(self.dtype, DType))

    def known_shape(self, hint: Known = NOTHING) -> Known:
        """The shape that all the elements share, as far as types and declarations show it."""
        return _prefer(self._typed_shape(), hint, self.declared)

    def _typed_shape(self) -> Known:
        return Known(self.slots.shape) if isinstance(self.slots, Value) else NOTHING

    def check_index(self, index: Size) -> None:
        if not (is_nonnegative(index) and is_nonnegative(self.count - 1 - index)):
            at = self.builder.size(index)
            message = "the index {} is out of range for a list of {} elements"
            tensor.assert_((at >= 0) & (at < self.length), message, at, self.length)

    @property
    def is_rows(self) -> bool:
        """Whether it is evidently all the rows of one tensor, so that reading an element is reading a row."""
        rows = self.slots.made_by(lists.unstack) if isinstance(self.slots, Value) else None
        return rows is not None and rows.operands[0].shape[0] == self.count

    def read(self, index: Size, hint: Known = NOTHING) -> Item:
        """The element, after a check of the index."""
        if not self.is_rows:
            self.check_index(index)
        return self.get(index, hint)

    def get(self, index: Size, hint: Known = NOTHING) -> Item:
        """The element, or zeros where none was written."""
        if not self.holds_tensors:
            if self.slots is None:
                raise Unreachable("an element is read from a list that nothing has written")
            return map_values(lambda slots: lists.get(slots, _blank(slots), index=index), self.slots)
        if self.is_rows or (self.slots and self.fullness == FULL):
            return lists.get(self.slots, index=index)
        shape = _prefer(hint, self.declared, self._typed_shape())
        if not self.slots:
            return self._zeros(shape)
        return lists.get(self.slots, self._zeros(self._measured(shape)), index=index)

    def _zeros(self, shape: Known) -> Value:
        if shape.sizes is None or not shape.is_complete or not isinstance(self.dtype, DType):
            raise Unreachable("an element is read that nothing has written, and whose shape is not known")
        return tensor.full(self.builder, shape.sizes, 0, self.dtype)

    def _measured(self, shape: Known) -> Known:
        """The shape, with each unknown size taken from the last element written, or 0 if there is none."""
        if shape.sizes is None:
            return shape
        sizes = self.last_shape or ()
        if isinstance(self.slots, Value):
            # A later pass may learn the elements' sizes, and then they need no measuring.
            sizes = tuple(lists.element_size(self.slots, size, axis=axis) for axis, size in enumerate(sizes))
        return _prefer(shape, Known(tuple(map(as_size, sizes)) or (0,) * len(shape.sizes)))

    def element_shape(self, hint: Known = NOTHING) -> Shape:
        """The shape of the elements, which must all have the same."""
        shape = self._measured(self.known_shape(hint))
        if shape.sizes is None:
            raise Unreachable("the rank of a list's elements is not known, since nothing writes one")
        return shape.sizes

    def set(self, index: Size, element: Item) -> TensorList:
        """The list with the element in that slot. The length stays as it is."""
        if isinstance(element, Value):
            element = self._conforming(element)

        def write(path: Path, slots: Item, leaf: Item) -> Item:
            if not isinstance(slots, Value | None) or not isinstance(leaf, Value | None):
                return join_atoms(*(part for part in (slots, leaf) if part is not None))
            leaf = _blank(slots) if slots and not leaf else leaf
            return lists.set_(slots or lists.empty(self.builder, leaf.type, self._room()), leaf, index=index)

        def note(path: Path, *parts: Item) -> Item:
            return join_atoms(*(part for part in parts if part is not None))

        contents = map_items(note, self.contents, map_values(Known.of, element))
        shape = tuple(map(self.builder.size, element.shape)) if isinstance(element, Value) else None
        return replace(self, slots=map_items(write, self.slots, element), contents=contents, last_shape=shape)

    def _room(self) -> Size:
        return self.count if is_nonnegative(self.count) else 0

    def _conforming(self, element: Value) -> Value:
        declared = self.declared.sizes
        if element.dtype != self.dtype or (declared is not None and len(declared) != element.rank):
            shape = "" if declared is None else f" and the shape {list(declared)}"
            raise VerifyError(f"the list's elements have the type {self.dtype}{shape}, found {element.type}")
        pairs = zip(element.shape, declared or ())
        return tensor.expect_shape(element, [wanted if isinstance(wanted, int) else own for own, wanted in pairs])

    def grown(self, length: Size) -> TensorList:
        """The list with at least this length."""
        if is_nonnegative(self.count - length):
            return self
        longer = self.builder.size(length)
        return replace(self, length=tensor.maximum(self.length, longer), fullness=NOTHING)

    def resized(self, length: Size) -> TensorList:
        kept = tensor.minimum(self.length, self.builder.size(length))
        slots = map_values(lambda slots: lists.resize(slots, length=kept), self.slots)
        return replace(self, length=self.builder.size(length), slots=slots, fullness=NOTHING)

    def push(self, element: Item) -> TensorList:
        return replace(self.set(self.count, element), length=self.length + 1)

    def pop(self, hint: Known = NOTHING) -> tuple[TensorList, Item]:
        """The slot keeps its element, so that a loop that only pops leaves the list itself alone."""
        last, rest = self.count - 1, replace(self, length=self.length - 1)
        if self.fullness != FULL or not isinstance(self.slots, Value):
            tensor.assert_(self.length > 0, "an element is taken from an empty list")
        element = self.get(last, hint)
        if self.fullness != FULL or self.slots is None:
            return rest, element

        def refine(path: Path, leaf: Item, known: Item) -> Item:
            return known.refine(leaf) if isinstance(leaf, Value) and isinstance(known, Known) else leaf

        return rest, map_items(refine, element, self.contents)

    def stack(self, count: Size, hint: Known = NOTHING) -> Value:
        """The first `count` elements, as the rows of a tensor."""
        self._check_measurable(count, hint)
        shape = (count, *self.element_shape(hint))
        return lists.stack(self.slots, shape=shape) if self.slots else self._zeros(Known(shape))

    def _check_measurable(self, count: Size, hint: Known, first_axis: int = 0) -> None:
        """As in TensorFlow, it is an error to join no elements if only an element could show the result's shape."""
        is_inherited = self.slots is None and self.last_shape is not None
        if UNKNOWN in (self.known_shape(hint).sizes or ())[first_axis:] and not is_inherited:
            message = "an empty list cannot become a tensor, since the shape of its elements is not fully defined"
            tensor.assert_(self.builder.size(count) > 0, message)

    def gather(self, indices: Value, hint: Known = NOTHING) -> Value:
        count = _vector_size(indices)
        if _counts_up(indices):
            self._check_count(count)
            return self.stack(count, hint)

        def pick(position: Value, picked: TensorList) -> TensorList:
            return picked.push(self.read(as_size(tensor.row(indices, position)), hint))

        start = TensorList.reserve(self.builder, 0, self.dtype)
        picked: TensorList = regions.repeat(self.builder.size(count), start, pick)
        return picked.stack(count, self.known_shape(hint))

    def _check_count(self, count: Size) -> None:
        if not is_nonnegative(self.count - count):
            message = "{} elements are out of range for a list of {}"
            tensor.assert_(self.builder.size(count) <= self.length, message, count, self.length)

    def scatter(self, indices: Value, rows: Value, write: Writer, grows: bool) -> TensorList:
        """The list after `write(list, index, row)` for each of the rows."""
        if not rows.rank:
            raise VerifyError(f"the elements to write must be the rows of a tensor, found {rows.type}")
        rows = tensor.expect_shape(rows, [_vector_size(indices)]) if indices.shape[0] != rows.shape[0] else rows
        count = rows.shape[0]
        if self.slots is None and _counts_up(indices):
            whole = TensorList.of_rows(rows)
            if count == self.count or (grows and self.count == 0):
                return replace(whole, declared=self.declared)
            if not grows:
                self._check_count(count)
            return replace(
                whole, length=(self.grown(count) if grows else self).length, declared=self.declared, fullness=NOTHING
            )

        def step(position: Value, target: TensorList) -> TensorList:
            return write(target, as_size(tensor.row(indices, position)), tensor.row(rows, position))

        written: TensorList = regions.repeat(self.builder.size(count), self, step)
        return written

    def split(self, whole: Value, lengths: Value, write: Writer) -> TensorList:
        """The list after `write(list, index, piece)` for each piece of the first axis."""
        count, lengths = self.builder.size(_vector_size(lengths)), tensor.cast(lengths, dtype=i64)
        total = tensor.reduce_sum(lengths, axes=[0])
        whole = tensor.expect(whole, axis=0, size=total)

        def step(index: Value, state: tuple[TensorList, Value]) -> Item:
            (target, start), size = state, tensor.row(lengths, index)
            return write(target, as_size(index), tensor.slice_axis(whole, 0, start, size)), start + size

        written: TensorList = regions.repeat(count, (self, self.builder.size(0)), step)[0]
        return written

    def concat(self, element: Callable[[Value], Value], hint: Known = NOTHING) -> list[Value]:
        """`element(index)` for each slot, joined along the first axis; and the size of each along it."""
        builder, known = self.builder, self.known_shape(hint).sizes
        if known == ():
            raise VerifyError("scalars cannot be concatenated")
        if known and self.slots and self.fullness == FULL and self.slots.shape[0] != UNKNOWN:
            rows = self.stack(self.count, hint)
            joined = tensor.reshape(rows, shape=[self.count * known[0], *rows.shape[2:]])
            return [joined, tensor.broadcast_to(builder.size(known[0]), [self.count])]

        def measure(index: Value, sizes: Value) -> Value:
            return tensor.update_row(sizes, index, builder.size(element(index).shape[0]))

        def copy(index: Value, state: tuple[Value, Value]) -> Item:
            (joined, start), part = state, element(index)
            part = tensor.expect_shape(part, [part.shape[0], *joined.shape[1:]])
            return tensor.update(joined, part, starts=[start, *[0] * (part.rank - 1)]), start + part.shape[0]

        self._check_measurable(self.count, hint, first_axis=1)
        rest = self.element_shape(hint)[1:]
        sizes = regions.repeat(self.length, tensor.full(builder, [self.count], 0, i64), measure)
        blank = self._zeros(Known((as_size(tensor.reduce_sum(sizes, axes=[0])), *rest)))
        return [regions.repeat(self.length, (blank, builder.size(0)), copy)[0], sizes]


Writer = Callable[[TensorList, Size, Value], TensorList]


def _blank(slots: Value) -> Value:
    assert isinstance(slots.type, ListType)
    return stand_in(slots.builder, slots.type.element)


def _prefer(*shapes: Known) -> Known:
    """Each size from the first of the shapes that knows it."""
    ranked = [shape.sizes for shape in shapes if shape.sizes is not None]
    if len({len(sizes) for sizes in ranked}) > 1:
        raise VerifyError(f"a list's elements cannot have the shapes {' and '.join(str([*s]) for s in ranked)}")
    columns = zip(*ranked)
    return Known(tuple(next((s for s in sizes if s != UNKNOWN), UNKNOWN) for sizes in columns)) if ranked else NOTHING


def _vector_size(vector: Value) -> Size:
    if vector.rank != 1 or not vector.dtype.is_integer:
        raise VerifyError(f"expected a vector of integers, found {vector.type}")
    return vector.shape[0]


def _counts_up(indices: Value) -> bool:
    """Whether the vector is evidently 0, 1, 2 and so on."""
    if cast := indices.made_by(tensor.cast):
        indices = cast.operands[0]
    known: Any = indices.constant
    return bool(indices.made_by(tensor.iota)) or (known is not None and np.array_equal(known, np.arange(len(known))))
