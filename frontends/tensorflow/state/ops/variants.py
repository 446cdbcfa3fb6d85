"""Version 2 TensorLists, which are values, and the arithmetic on lists and optionals that gradients need."""

from __future__ import annotations

import functools
from dataclasses import replace

from tfc.dialects import lists, tensor
from tfc.dialects.core import UNKNOWN, Size, Value, VerifyError, as_size, i32, i64
from tfc.frontends.tensorflow.control_flow import regions
from tfc.frontends.tensorflow.items import Item, Known, describe
from tfc.frontends.tensorflow.ops import operands
from tfc.frontends.tensorflow.state.ops.optionals import Optional
from tfc.frontends.tensorflow.state.sequences import NOTHING, TensorList
from tfc.frontends.tensorflow.state.store import StatefulNode, stateful


def _list(node: StatefulNode, position: int = 0) -> TensorList:
    return node.item(position, TensorList, "a TensorList")


def _shape(node: StatefulNode, position: int) -> Known:
    """An `element_shape` input, in which -1 stands for an unknown size, or alone for an unknown rank."""
    if position >= len(node.inputs) or (shape := node.tensor(position)).rank != 1 or not shape.type.leaf.is_static:
        return NOTHING
    return Known(tuple(UNKNOWN if size == -1 else size for size in operands.sizes(node, shape)))


def _reserve(node: StatefulNode, length: Size, shape: int) -> TensorList:
    return TensorList.reserve(node.builder, length, node.attr("element_dtype"), _shape(node, shape))


def _set_growing(target: TensorList, index: Size, element: Item) -> TensorList:
    return target.set(index, element).grown(index + 1)


def _trimmed(source: TensorList) -> TensorList:
    """The list without the elements that were popped, which must not come back when it grows."""
    return source.resized(source.count)


@stateful("EmptyTensorList", is_result=False)
def _empty(node: StatefulNode) -> Item:
    return _reserve(node, 0, shape=0)


@stateful("TensorListReserve", is_result=False)
def _reserved(node: StatefulNode) -> Item:
    return _reserve(node, node.size(1), shape=0)


@stateful("TensorListFromTensor", is_result=False)
def _from_tensor(node: StatefulNode) -> Item:
    rows = TensorList.of_rows(node.tensor(0))
    return replace(rows, declared=_shape(node, 1))


@stateful("TensorListLength", is_result=False)
def _length(node: StatefulNode) -> Item:
    return tensor.cast(_list(node).length, dtype=i32)


@stateful("TensorListElementShape", is_result=False)
def _element_shape(node: StatefulNode) -> Item:
    sizes, dtype = _list(node).declared.sizes, operands.element_type(node, "shape_type", i32)
    if sizes is None:
        return node.builder.constant(-1, dtype)
    return tensor.size_vector(node.builder, [-1 if size == UNKNOWN else size for size in sizes], dtype)


@stateful("TensorListGetItem")
def _get(node: StatefulNode) -> Item:
    return _list(node).read(node.size(1), _shape(node, 2))


@stateful("TensorListSetItem", is_result=False)
def _set(node: StatefulNode) -> Item:
    target, index, element = _list(node), node.size(1), node.item(2, object, "an element")
    if node.attr("resize_if_index_out_of_bounds", False):
        return _set_growing(_trimmed(target), index, element)
    target.check_index(index)
    return target.set(index, element)


@stateful("TensorListPushBack", is_result=False)
def _push(node: StatefulNode) -> Item:
    return _list(node).push(node.item(1, object, "an element"))


@stateful("TensorListPopBack", outputs=("output_handle", "tensor"), is_result=False)
def _pop(node: StatefulNode) -> Item:
    return _list(node).pop(_shape(node, 1))


@stateful("TensorListResize", is_result=False)
def _resize(node: StatefulNode) -> Item:
    return _list(node).resized(node.size(1))


@stateful("TensorListStack")
def _stack(node: StatefulNode) -> Item:
    source, count = _list(node), node.attr("num_elements", -1)
    if count < 0:
        return source.stack(source.count, _shape(node, 1))
    tensor.assert_(tensor.eq(source.length, count), "expected a list of {} elements, found {}", count, source.length)
    return source.stack(count, _shape(node, 1))


@stateful("TensorListGather")
def _gather(node: StatefulNode) -> Item:
    return _list(node).gather(node.tensor(1), _shape(node, 2))


@stateful("TensorListScatter", "TensorListScatterV2", is_result=False)
def _scatter(node: StatefulNode) -> Item:
    length = tensor.compute_size(node.builder, tensor.maximum, node.size(3), 0) if node.inputs[3:] else 0
    return _reserve(node, length, shape=2).scatter(node.tensor(1), node.tensor(0), _set_growing, grows=True)


@stateful("TensorListScatterIntoExistingList", is_result=False)
def _scatter_into(node: StatefulNode) -> Item:
    target = _list(node)
    target = target if target.slots is None else _trimmed(target)
    return target.scatter(node.tensor(2), node.tensor(1), _set_growing, grows=True)


@stateful("TensorListSplit", is_result=False)
def _split(node: StatefulNode) -> Item:
    whole, lengths = node.tensor(0), node.tensor(2)
    start = TensorList.reserve(node.builder, 0, whole.dtype, _shape(node, 1))
    pieces = start.split(whole, lengths, lambda target, index, piece: target.push(piece))
    return replace(pieces, length=node.builder.size(lengths.shape[0]))


@stateful("TensorListConcat", "TensorListConcatV2", outputs=("tensor", "lengths"))
def _concat(node: StatefulNode) -> Item:
    source, hint = _list(node), _shape(node, 1)
    leading = node.tensor(2) if node.inputs[2:] and node.tensor(2).shape != (0,) else None

    def element(index: Value) -> Value:
        """`leading` gives the first size of each element that was never written."""
        known = source.known_shape(hint).sizes
        shape = Known((as_size(tensor.row(leading, index)), *known[1:])) if leading and known else hint
        found: Value = source.get(as_size(index), shape)
        return found

    joined, lengths = source.concat(element, hint)
    return [joined, tensor.cast(lengths, dtype=i64)]


def zeros_like(item: Item) -> Item:
    if isinstance(item, Optional):
        return Optional(item.way, {way: tuple(map(zeros_like, held)) for way, held in item.contents.items()})
    if not isinstance(item, TensorList):
        return tensor.zeros_like(item) if isinstance(item, Value) else item
    blank = TensorList(item.length, item.dtype, item.declared, last_shape=item.last_shape)
    if item.slots is None:
        return blank
    if item.holds_tensors and not lists.is_ragged(item.slots.type):
        return replace(blank, slots=lists.empty(item.builder, item.slots.type.element), contents=NOTHING)

    def clear(index: Value, zeros: TensorList) -> Item:
        return _where_written(item, index, zeros, lambda element: zeros.set(as_size(index), zeros_like(element)))

    return regions.repeat(item.length, blank, clear)


def _where_written(source: TensorList, index: Value, otherwise: Item, then: Item) -> Item:
    """`then(element)` if the list has an element there."""
    if not source.holds_tensors:
        return then(source.get(as_size(index)))
    bodies = [lambda: then(lists.get(source.slots, index=index)), lambda: otherwise]
    return regions.branch(lists.has(source.slots, index=index), bodies)


def add(first: Item, second: Item) -> Item:
    if isinstance(first, Value) and isinstance(second, Value):
        return first + second
    if isinstance(first, Optional) and isinstance(second, Optional):
        return _add_optionals(first, second)
    if isinstance(first, TensorList) and isinstance(second, TensorList):
        return _add_lists(*sorted((first, second), key=lambda source: bool(_only_write(source))))
    raise VerifyError(f"cannot add {describe(first)} and {describe(second)}")


def _add_optionals(first: Optional, second: Optional) -> Item:
    def both(way: int) -> Optional:
        pairs = zip(first.contents[way], second.contents[way], strict=True)
        return Optional(first.way, {way: tuple(add(*pair) for pair in pairs)})

    total = regions.choose(first.way >= 0, first, second)
    for way in sorted(first.contents.keys() & second.contents.keys()):
        shared = tensor.eq(first.way, way) & tensor.eq(second.way, way)
        total = regions.branch(shared, [functools.partial(both, way), functools.partial(_itself, total)])
    return total


def _itself(item: Item) -> Item:
    return item


def _only_write(source: TensorList) -> tuple[Size, Value] | None:
    """The index and the element, if the list evidently holds just one."""
    write = source.slots.made_by(lists.set_) if isinstance(source.slots, Value) else None
    return (write.attrs["index"], write.operands[1]) if write and write.operands[0].made_by(lists.empty_op) else None


def _add_lists(first: TensorList, second: TensorList) -> Item:
    if first.slots is None or second.slots is None:
        return second if first.slots is None else first

    def add_at(total: TensorList, index: Size, element: Item) -> TensorList:
        shape = Known(element.shape) if isinstance(element, Value) else NOTHING
        return total.set(index, add(total.get(index, shape), element))

    # The gradient of a read is such a list. Walking all of it would make a loop of reads quadratic.
    if write := _only_write(second):
        return add_at(first, *write)

    def step(index: Value, total: TensorList) -> Item:
        return _where_written(second, index, total, functools.partial(add_at, total, as_size(index)))

    return regions.repeat(first.length, first, step)


def convert_arithmetic(node: StatefulNode) -> Item:
    """`AddN` or `ZerosLike`, where the inputs are lists or optionals."""
    if node.op not in ("AddN", "ZerosLike"):
        node.refuse("its inputs must be tensors, found a list or an optional")
    return functools.reduce(add, node.inputs) if node.op == "AddN" else zeros_like(node.inputs[0])
