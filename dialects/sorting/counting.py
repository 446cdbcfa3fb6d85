"""Sorts short rows by comparing every pair of elements, which runs in vectors."""

from __future__ import annotations

from tfc.dialects import tensor
from tfc.dialects.core import Value, i64
from tfc.dialects.sorting.keys import order_keys


def ranks(x: Value) -> Value:
    """Where each element would go if its row were sorted."""
    keys, last, size = order_keys(x), x.rank - 1, x.shape[-1]
    own, other = tensor.expand_dims(keys, last), tensor.expand_dims(keys, last + 1)
    is_earlier = tensor.positions(x.builder, size, 0, 2) < tensor.arange(x.builder, size)
    precedes = (other < own) | (is_earlier & tensor.eq(other, own))
    return tensor.reduce_sum(tensor.cast(precedes, dtype=i64), axes=[last])


def sort_by_counting(rows: Value) -> list[Value]:
    places, unmoved = ranks(rows), tensor.broadcast_to(tensor.arange(rows.builder, rows.shape[1]), rows.shape)
    return [tensor.scatter(tensor.zeros_like(x), x, places, axis=1, batch=1) for x in (rows, unmoved)]
