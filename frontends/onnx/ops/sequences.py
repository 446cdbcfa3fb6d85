"""Sequences and optionals. A sequence stays a Python tuple for as long as its positions are known."""

from __future__ import annotations

from collections.abc import Callable

from tfc.dialects import lists, scf, tensor
from tfc.dialects.core import UNKNOWN, ListType, Size, TensorType, Value, VerifyError, as_size, i64
from tfc.frontends.onnx.items import Item, Listed, Optional, as_list, blank, describe
from tfc.frontends.onnx.nodes import MAX_LISTED, Node, converts

MAX_UNROLLED = 64
"""A tensor that is split into more parts than this is split by a loop."""


@converts("Identity", takes_items=True)
def _identity(node: Node, item: Item) -> Item:
    return item


def _sequence(node: Node, item: Item) -> Value | Listed:
    if isinstance(item, Listed) or (isinstance(item, Value) and item.is_list):
        return item
    return node.refuse(f"expected a sequence, found {describe(item)}")


def _length(sequence: Value | Listed) -> Size:
    return len(sequence.elements) if isinstance(sequence, Listed) else as_size(lists.length(sequence))


def _position(node: Node, given: Value | None, length: Size, last: Size) -> Size:
    """Counted from the start, and at most `last`, which it is by default."""
    index = tensor.from_start(node.builder, node.size(given), length) if given else last
    fits = (node.builder.size(index) >= 0) & (node.builder.size(index) <= last)
    if fits.constant is not None and not fits.constant:
        raise VerifyError(f"{node.op}: the position {index} is out of range for a sequence of {length}")
    tensor.assert_(fits, "the position {} is out of range for a sequence of {}", index, length)
    return index


def _fill(target: Value, start: Size, stop: Size, element: Callable[[Size], Value]) -> Value:
    """The list with `element(i)` at each position i from `start` to below `stop`."""
    first, end = map(target.builder.size, (start, stop))
    return scf.for_(first, end, [target], lambda at, so_far: [lists.set_(so_far, element(as_size(at)), index=at)])[0]


@converts("SequenceEmpty")
def _empty(node: Node) -> Listed:
    return Listed(node.element_type("dtype"))


@converts("SequenceConstruct")
def _construct(node: Node, first: Value, *others: Value) -> Listed:
    return Listed(first.dtype, (first, *others))


@converts("SequenceLength", takes_items=True)
def _sequence_length(node: Node, sequence: Item) -> Value:
    return node.builder.size(_length(_sequence(node, sequence)))


@converts("SequenceAt", takes_items=True)
def _element(node: Node, given: Item, position: Value) -> Value:
    sequence = _sequence(node, given)
    index = _position(node, position, _length(sequence), _length(sequence) - 1)
    if isinstance(sequence, Listed) and isinstance(index, int):
        return sequence.elements[index]
    if isinstance(sequence, Listed) and not sequence.elements:
        raise VerifyError("SequenceAt: the sequence is empty")
    return lists.get(as_list(node.builder, sequence), index=index)


@converts("SequenceInsert", takes_items=True)
def _insert(node: Node, given: Item, element: Value, position: Value | None = None) -> Value | Listed:
    sequence = _sequence(node, given)
    length = _length(sequence)
    index = _position(node, position, length, length) if position else length
    if isinstance(sequence, Listed) and isinstance(index, int):
        return Listed(sequence.dtype, (*sequence.elements[:index], element, *sequence.elements[index:]))
    old = as_list(node.builder, sequence, ListType(element.type))
    moved = old if index == length else _fill(old, index + 1, length + 1, lambda at: lists.get(old, index=at - 1))
    return lists.set_(moved, element, index=index)


@converts("SequenceErase", takes_items=True)
def _erase(node: Node, given: Item, position: Value | None = None) -> Value | Listed:
    sequence = _sequence(node, given)
    length = _length(sequence)
    index = _position(node, position, length, length - 1)
    if isinstance(sequence, Listed) and isinstance(index, int):
        return Listed(sequence.dtype, (*sequence.elements[:index], *sequence.elements[index + 1 :]))
    old = as_list(node.builder, sequence)
    return lists.resize(_fill(old, index, length - 1, lambda at: lists.get(old, index=at + 1)), length=length - 1)


@converts("SplitToSequence")
def _split(node: Node, x: Value, split: Value | None = None) -> Value | Listed:
    builder, axis = node.builder, node.axis(node.attr("axis"), x.rank)
    if split and split.rank and isinstance(split.shape[0], int) and split.shape[0] <= MAX_LISTED:
        return Listed(x.dtype, tuple(tensor.split(x, axis, node.sizes(split))))
    whole, width = x.shape[axis], node.size(split) if split and not split.rank else 1
    count = (
        split.shape[0]
        if split and split.rank
        else tensor.compute_size(builder, tensor.floordiv, whole + width - 1, width)
    )

    def part(at: Size) -> Value:
        if not split:
            return tensor.slice_axis(x, axis, at, 1) if node.attr("keepdims") else tensor.row(x, at, axis)
        if split.rank:
            sizes = tensor.cast(split, dtype=i64)
            start = tensor.reduce_sum(tensor.slice_axis(sizes, 0, 0, at), axes=[0])
            return tensor.slice_axis(x, axis, start, tensor.row(sizes, at))
        return tensor.slice_axis(
            x, axis, at * width, tensor.compute_size(builder, tensor.minimum, width, whole - at * width)
        )

    if isinstance(count, int) and 0 < count <= MAX_UNROLLED:
        return Listed(x.dtype, tuple(map(part, range(count))))
    along = [UNKNOWN] if split else [1] * bool(node.attr("keepdims"))
    element = TensorType(x.dtype, (*x.shape[:axis], *along, *x.shape[axis + 1 :]))
    return _fill(lists.empty(builder, element), 0, count, part)


@converts("ConcatFromSequence", takes_items=True)
def _concat(node: Node, given: Item) -> Value:
    builder, sequence, stacks = node.builder, _sequence(node, given), node.attr("new_axis")
    if isinstance(sequence, Listed):
        if not sequence.elements:
            raise VerifyError("ConcatFromSequence: the sequence is empty")
        axis = node.axis(node.attr("axis"), sequence.elements[0].rank + stacks)
        return tensor.stack(sequence.elements, axis) if stacks else tensor.concat(*sequence.elements, axis=axis)
    length, axis = _length(sequence), node.axis(node.attr("axis"), sequence.rank + stacks)
    shape = lists.get(sequence, blank(builder, sequence.type.leaf), index=0).shape
    if stacks or sequence.shape[axis] != UNKNOWN:
        stacked = tensor.move_axis(lists.stack(sequence, shape=[length, *shape]), 0, axis)
        return (
            stacked
            if stacks
            else tensor.reshape(stacked, shape=[*shape[:axis], length * shape[axis], *shape[axis + 1 :]])
        )

    def measure(at: Value, total: Value) -> list[Value]:
        return [total + lists.get(sequence, index=at).shape[axis]]

    def copy(at: Value, start: Value, joined: Value) -> list[Value]:
        part = lists.get(sequence, index=at)
        part = tensor.expect_shape(part, [*shape[:axis], part.shape[axis], *shape[axis + 1 :]])
        starts = [as_size(start) if other == axis else 0 for other in range(part.rank)]
        return [start + part.shape[axis], tensor.update(joined, part, starts=starts)]

    zero, count = builder.size(0), builder.size(length)
    total = as_size(scf.for_(zero, count, [zero], measure)[0])
    empty = tensor.full(builder, [*shape[:axis], total, *shape[axis + 1 :]], 0, sequence.dtype)
    return scf.for_(zero, count, [zero, empty], copy)[1]


@converts("Optional", takes_items=True)
def _optional(node: Node, content: Value | Listed | None = None) -> Optional:
    return Optional(node.builder.constant(content is not None), content)


@converts("OptionalHasElement", takes_items=True)
def _has_element(node: Node, item: Item | None = None) -> Value:
    return item.is_present if isinstance(item, Optional) else node.builder.constant(item is not None)


@converts("OptionalGetElement", takes_items=True)
def _get_element(node: Node, item: Item) -> Item:
    if not isinstance(item, Optional):
        return item
    if item.content is None:
        raise VerifyError("OptionalGetElement: the optional is empty")
    tensor.assert_(item.is_present, "the optional is empty")
    return item.content
