"""Stable sorting along the last axis."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tfc.dialects import scf, tensor
from tfc.dialects.core import Array, Op, OpDef, Tangents, TensorType, Typing, Value, i64, lanewise, product
from tfc.dialects.sorting.counting import sort_by_counting
from tfc.dialects.sorting.radix import sort_by_digits

MAX_COUNTED = 64
"""Longer rows are sorted by their digits."""


def _rule(typing: Typing) -> list[TensorType]:
    source = typing.tensor(0)
    typing.require(source.rank, "the operand must have an axis to sort along")
    typing.require(not source.dtype.is_complex, "complex numbers have no order")
    return [source, TensorType(i64, source.shape)]


def _order(x: Array) -> Array:
    return np.argsort(x, kind="stable").astype(np.int64)


def _evaluate(x: Array) -> tuple[Array, Array]:
    return np.take_along_axis(x, order := _order(x), -1), order


def _sort_rows(rows: Value) -> Sequence[Value]:
    is_short = rows.builder.size(rows.shape[1]) <= MAX_COUNTED
    if is_short.constant is not None:
        return sort_by_counting(rows) if is_short.constant else sort_by_digits(rows)
    return scf.if_(is_short, lambda: sort_by_counting(rows), lambda: sort_by_digits(rows))


def _expand(x: Value) -> list[Value]:
    rows = tensor.reshape(x, shape=[product(x.shape[:-1]), x.shape[-1]])
    return [tensor.reshape(each, shape=x.shape) for each in _sort_rows(rows)]


def _jvp(op: Op, tangents: Tangents) -> Tangents:
    assert tangents[0]
    return [tensor.take_along_last(tangents[0], op.results[1]), None]


sort_op = OpDef(
    "tensor.sort",
    "x sorted along its last axis, and the i64 indices that sort it; equals keep their order, and NaN goes last",
    _rule,
    evaluate=_evaluate,
    expand=_expand,
    jvp=_jvp,
    batch=lanewise(),
)
argsort = OpDef(
    "tensor.argsort",
    "the second result of `tensor.sort` alone",
    lambda typing: _rule(typing)[1],
    evaluate=_order,
    expand=lambda x: sort(x)[1],
    vjp=lambda op, cotangent, position: None,
    batch=lanewise(),
)


def lexsort(keys: Sequence[Value]) -> Value:
    """The order by the last of several keys, and among equals by the one before it, and so on."""
    order = argsort(keys[0])
    for key in keys[1:]:
        order = tensor.take_along_last(order, argsort(tensor.take_along_last(key, order)))
    return order


def sort(x: Value) -> Sequence[Value]:
    """The sorted rows and their order. Complex numbers go by their real parts first, and those with a NaN last."""
    if not x.dtype.is_complex:
        return x.builder.emit(sort_op, [x])
    real, imag = tensor.real(x), tensor.imag(x)
    order = lexsort([imag, real, tensor.ne(imag, imag), tensor.ne(real, real)])
    return [tensor.take_along_last(x, order), order]
