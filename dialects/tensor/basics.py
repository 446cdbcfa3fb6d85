"""Ops that make tensors from nothing, and ops that check them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tfc.dialects.core import (
    Array,
    Builder,
    Op,
    OpDef,
    RunError,
    Size,
    TensorType,
    Typing,
    Value,
    always,
    at_least,
    axis_by_axis,
    bool_,
    i64,
    lanewise,
    linear_in,
    type_of,
)
from tfc.dialects.core.attributes import ARRAY, INT, POSITION, SIZE, TEXT
from tfc.dialects.core.sizes import as_symbol
from tfc.dialects.tensor import lanes


def _wrapped(value: int | Array) -> Array:
    """A size that is made of run-time integers overflows as they do."""
    return np.asarray((value + 2**63) % 2**64 - 2**63 if isinstance(value, int) else value, np.int64)


def _fold_size(op: Op) -> Value | None:
    symbol = as_symbol(op.attrs["value"])
    return symbol.value if symbol and symbol.axis is None and symbol.value.dtype is i64 else None


constant = OpDef(
    "tensor.constant",
    "a fixed tensor",
    lambda typing: type_of(typing.attrs["value"]),
    0,
    {"value": ARRAY},
    evaluate=lambda value: value,
    symbolic=lambda value: value,
    is_constant=True,
)
size = OpDef(
    "tensor.size",
    "a size, such as `2*N + 1`, as an i64 scalar",
    lambda typing: TensorType(i64),
    0,
    {"value": POSITION},
    evaluate=_wrapped,
    symbolic=lambda value: value,
    fold=_fold_size,
    batch=lambda batching: batching.attrs["value"],
)
iota = OpDef(
    "tensor.iota",
    "the i64 vector 0, 1, ..., count - 1",
    lambda typing: TensorType(i64, typing.shape((typing.attrs["count"],))),
    0,
    {"count": SIZE},
    evaluate=lambda count: np.arange(count, dtype=np.int64),
)


def arange(builder: Builder, count: Size | Value) -> Value:
    return builder.emit(iota, (), {"count": count})[0]


def _expect_rule(typing: Typing) -> TensorType:
    source, axis = typing.tensor(0), typing.attrs["axis"]
    typing.axes([axis], source.rank)
    (wanted,), found = typing.shape((typing.attrs["size"],)), source.shape[axis]
    typing.need(f"expected the size {{}} along axis {axis}, found {{}}", wanted, found, unless_zero=(wanted - found,))
    return source.with_shape((*source.shape[:axis], wanted, *source.shape[axis + 1 :]))


expect = OpDef(
    "tensor.expect",
    "x itself, after a run-time check of its size along one axis",
    _expect_rule,
    attributes={"axis": INT, "size": SIZE},
    evaluate=lambda x, axis, size: x,
    fold=lambda op: None if op.needs else op.operands[0],
    locate=lambda op, index, read: index,
    vjp=lambda op, cotangent, position: expect_shape(cotangent, op.operands[0].shape),
    linear=linear_in([0]),
    batch=lanewise("axis"),
    links=lambda op: axis_by_axis(op, op.attrs["axis"]),
)


def expect_shape(x: Value, shape: Sequence[Size]) -> Value:
    """`x` with this shape in its type, checked at run time where that is not evident."""
    for axis, wanted in enumerate(shape):
        if x.shape[axis] != wanted:
            x = expect(x, axis=axis, size=wanted)
    return x


def _assert_rule(typing: Typing) -> list[TensorType]:
    typing.require(typing.tensor(0) == TensorType(bool_), "the condition must be a bool scalar")
    shown = [typing.tensor(index) for index in range(1, len(typing.operands))]
    typing.require(all(type == TensorType(i64) for type in shown), "the values to show must be i64 scalars")
    return []


def fill_message(message: str, shown: Sequence[object]) -> str:
    """Puts each shown value in place of the next `{}`. The message may hold any other text."""
    for item in shown:
        message = message.replace("{}", str(item), 1)
    return message


def _check(condition: Array, *shown: Array, message: str, blame: str) -> None:
    if not condition:
        raise RunError(fill_message(message, shown))


assertion = OpDef(
    "tensor.assert",
    "fails with the message unless the condition holds; further operands fill each `{}` in it, and `blame` "
    "names the op that it checks for",
    _assert_rule,
    at_least(1),
    {"message": TEXT.optional("assertion failed"), "blame": TEXT.optional("")},
    evaluate=_check,
    has_effects=True,
    can_fail=always,
    batch=lanes.assertion,
    blame=lambda op: op.attrs["blame"],
)


def assert_(condition: Value, message: str, *shown: Value | Size, blame: str = "") -> None:
    builder = condition.builder
    if condition.constant is None or not condition.constant.all():
        values = [item if isinstance(item, Value) else builder.size(item) for item in shown]
        builder.emit(assertion, [condition, *values], {"message": message, "blame": blame})
