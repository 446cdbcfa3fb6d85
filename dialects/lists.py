"""The `list` dialect, for TensorArrays and tapes.

A list is a value: an op that changes one gives a new list, which a backend makes in place at the old one's last
use. A slot may be empty. In the reference a list is a tuple, with None for an empty slot.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfc.dialects import scf, tensor
from tfc.dialects.core import (
    UNKNOWN,
    Array,
    Batching,
    Builder,
    DType,
    ListType,
    Op,
    OpDef,
    RunError,
    Shape,
    Size,
    TensorType,
    Type,
    Typing,
    Value,
    VerifyError,
    always,
    axis_by_axis,
    bool_,
    i64,
    lanewise,
)
from tfc.dialects.core.attributes import ELEMENT, INT, SHAPE, SIZE
from tfc.dialects.core.types import join, with_dtype

Slots = tuple[Any, ...]

MISSING = "the list has no element {}"


def _joined(typing: Typing, position: int) -> Type:
    element, given = typing.list(0).element, typing.operands[position].type
    if (both := join(element, given)) is None:
        raise VerifyError(f"a list of {element} cannot hold {given}")
    return both


def _empty_rule(typing: Typing) -> Type:
    typing.shape((typing.attrs["length"],))
    return ListType(typing.attrs["element"])


def _asks(result: TensorType, typing: Typing) -> Type:
    typing.list(0)
    return result


def _has(slots: Slots, index: int) -> Array:
    return np.asarray(0 <= index < len(slots) and slots[index] is not None)


def _get(slots: Slots, *default: Any, index: int) -> Any:
    if not default and not _has(slots, index):
        raise RunError(MISSING.format(index))
    return slots[index] if _has(slots, index) else default[0]


def _resize(slots: Slots, length: int) -> Slots:
    return slots[:length] + (None,) * (length - len(slots))


def _set_rule(typing: Typing) -> Type:
    index = typing.attrs["index"]
    typing.need("the list index {} is negative", index, nonnegative=[index])
    return ListType(_joined(typing, 1))


def _resize_rule(typing: Typing) -> Type:
    typing.shape((typing.attrs["length"],))
    return typing.list(0)


def _fold_length(op: Op) -> Value | None:
    source = op.operands[0]
    if made := source.made_by(empty_op) or source.made_by(resize):
        return source.builder.size(made.attrs["length"])
    made = source.made_by(unstack)
    return source.builder.size(made.operands[0].shape[0]) if made else None


def _fold_get(op: Op) -> Value | None:
    source, index = op.operands[0], op.attrs["index"]
    if (made := source.made_by(unstack)) and len(op.operands) == 1:
        return tensor.row(made.operands[0], index)
    if source.made_by(empty_op) and len(op.operands) == 2:
        return op.operands[1]
    made = source.made_by(set_)
    return made.operands[1] if made and made.attrs["index"] == index else None


def _clear(slots: Slots, index: int) -> Slots:
    return (*slots[:index], None, *slots[index + 1 :]) if _has(slots, index) else slots


def _get_vjp(op: Op, cotangent: Value, position: int) -> Value:
    """A list's cotangent is a list whose empty slots stand for zeros. A read with a default becomes a branch first."""
    return set_(zero(cotangent.builder, op.operands[0].type), cotangent, **op.attrs)


def _set_vjp(op: Op, cotangent: Value, position: int) -> Value:
    if position:
        return get(cotangent, zero(cotangent.builder, op.operands[1].type), **op.attrs)
    return clear(cotangent, **op.attrs)


def _same_vjp(op: Op, cotangent: Value, position: int) -> Value:
    return op.definition(cotangent, **op.attrs)


def _all_operands(op: Op) -> list[range]:
    return [range(len(op.operands))]


empty_op = OpDef(
    "list.empty",
    "a list of `length` empty slots; elements may differ in the sizes that `element` gives as `?`",
    _empty_rule,
    0,
    {"element": ELEMENT, "length": SIZE.optional(0)},
    evaluate=lambda element, length: (None,) * length,
    links=axis_by_axis,
)
length = OpDef(
    "list.length",
    "the number of slots",
    lambda typing: _asks(TensorType(i64), typing),
    evaluate=lambda slots: np.asarray(len(slots), np.int64),
    fold=_fold_length,
    links=axis_by_axis,
)
has = OpDef(
    "list.has",
    "whether there is an element at `index`",
    lambda typing: _asks(TensorType(bool_), typing),
    attributes={"index": SIZE},
    evaluate=_has,
    fold=lambda op: op.result.builder.constant(False) if op.operands[0].made_by(empty_op) else None,
    links=axis_by_axis,
)
get = OpDef(
    "list.get",
    "the element at `index`; if there is none, the second operand, or without one an error",
    lambda typing: _joined(typing, 1) if typing.operands[1:] else typing.list(0).element,
    range(1, 3),
    {"index": SIZE},
    evaluate=_get,
    can_fail=lambda op: len(op.operands) == 1,
    fold=_fold_get,
    vjp=_get_vjp,
    linear=_all_operands,
    batch=lanewise(),
    links=axis_by_axis,
)
set_ = OpDef(
    "list.set",
    "the list with an element at `index`, grown to reach it",
    _set_rule,
    2,
    {"index": SIZE},
    evaluate=lambda slots, element, index: (*_resize(slots, index), element, *slots[index + 1 :]),
    vjp=_set_vjp,
    linear=_all_operands,
    batch=lanewise(),
    links=axis_by_axis,
    consumes=True,
)
clear = OpDef(
    "list.clear",
    "the list, as long as before, with no element at `index`",
    lambda typing: typing.list(0),
    attributes={"index": SIZE},
    evaluate=_clear,
    consumes=True,
    vjp=_same_vjp,
    linear=_all_operands,
    batch=lanewise(),
    links=axis_by_axis,
)
resize = OpDef(
    "list.resize",
    "the list cut, or grown with empty slots, to `length`",
    _resize_rule,
    attributes={"length": SIZE},
    evaluate=_resize,
    consumes=True,
    vjp=_same_vjp,
    linear=_all_operands,
    batch=lanewise(),
    links=axis_by_axis,
)


def empty(builder: Builder, element: Type, length: Size | Value = 0) -> Value:
    return builder.emit(empty_op, (), {"element": element, "length": length})[0]


def zero(builder: Builder, type: Type) -> Value:
    """What adds nothing to a value of this type: zeros, or an empty list."""
    if isinstance(type, ListType):
        return empty(builder, type.element)
    return tensor.full(builder, type.shape, 0, type.dtype)


def push(source: Value, element: Value) -> Value:
    return set_(source, element, index=length(source))


def map_tensors(x: Value, shape: Shape, change: Callable[[Value], Value], dtype: DType | None = None) -> Value:
    """Changes a tensor, or each tensor in a nest of lists, to one of this shape and `dtype`. Empty slots stay empty."""
    if not isinstance(x.type, ListType):
        return change(x)
    blank = empty(x.builder, with_dtype(x.type.element, dtype or x.dtype).with_shape(shape), length(x))
    if x.made_by(empty_op):
        return blank

    def change_slot(at: Value, changed: Value) -> Sequence[Value]:
        def filled() -> list[Value]:
            return [set_(changed, map_tensors(get(x, index=at), shape, change, dtype), index=at)]

        return scf.if_(has(x, index=at), filled, lambda: [changed])

    return scf.for_(x.builder.size(0), length(x), [blank], change_slot)[0]


def _unstack_rule(typing: Typing) -> Type:
    source = typing.tensor(0)
    typing.require(source.rank, "the operand must have an axis")
    return ListType(source.with_shape(source.shape[1:]))


def _expand_unstack(x: Value) -> Sequence[Value]:
    builder, count = x.builder, x.shape[0]
    start = empty(builder, TensorType(x.dtype, x.shape[1:]), count)
    return scf.for_(
        builder.size(0), builder.size(count), [start], lambda at, rows: [set_(rows, tensor.row(x, at), index=at)]
    )


def _stack_rule(typing: Typing) -> Type:
    element, shape = typing.list(0).element, typing.shape(typing.attrs["shape"])
    typing.require(isinstance(element, TensorType), "the list must hold tensors")
    typing.require(len(shape) == element.leaf.rank + 1, "the shape must have one axis more than the elements")
    return element.with_shape(shape)


def _expand_stack(source: Value, shape: Shape) -> Sequence[Value]:
    builder = source.builder
    blank = tensor.full(builder, shape[1:], 0, source.dtype)

    def copy_row(at: Value, rows: Value) -> list[Value]:
        return [tensor.update_row(rows, at, get(source, blank, index=at))]

    return scf.for_(builder.size(0), builder.size(shape[0]), [tensor.full(builder, shape, 0, source.dtype)], copy_row)


def _fold_stack(op: Op) -> Value | None:
    made = op.operands[0].made_by(unstack)
    return made.operands[0] if made and made.operands[0].type == op.result.type else None


def _batch_stack(lanes: Batching) -> Value:
    rows, *rest = lanes.attrs["shape"]
    return tensor.move_axis(stack(lanes.operands[0], shape=[rows, lanes.count, *rest]), 1, 0)


unstack: OpDef = OpDef(
    "list.unstack",
    "the list of a tensor's rows",
    _unstack_rule,
    expand=_expand_unstack,
    vjp=lambda op, cotangent, position: stack(cotangent, shape=op.operands[0].shape),
    linear=_all_operands,
    batch=lambda lanes: unstack(tensor.move_axis(lanes.operands[0], 0, 1)),
)
stack: OpDef = OpDef(
    "list.stack",
    "the tensor of that shape whose rows are the first elements, with zeros for missing ones",
    _stack_rule,
    attributes={"shape": SHAPE},
    expand=_expand_stack,
    can_fail=always,
    fold=_fold_stack,
    vjp=lambda op, cotangent, position: unstack(cotangent),
    linear=_all_operands,
    batch=_batch_stack,
)


def _element_size_rule(typing: Typing) -> Type:
    typing.axes([typing.attrs["axis"]], typing.list(0).leaf.rank)
    typing.require(typing.tensor(1) == TensorType(i64), "the size must be an i64 scalar")
    return TensorType(i64)


def _fold_element_size(op: Op) -> Value | None:
    size = op.operands[0].shape[op.attrs["axis"]]
    return None if size == UNKNOWN else op.result.builder.size(size)


element_size = OpDef(
    "list.element_size",
    "the elements' size along `axis` if the list's type gives it, or else the second operand",
    _element_size_rule,
    2,
    {"axis": INT},
    expand=lambda source, measured, axis: measured,
    fold=_fold_element_size,
    batch=lambda lanes: lanes.stacked(1),
)


def is_ragged(type: Type) -> bool:
    return UNKNOWN in type.leaf.shape
