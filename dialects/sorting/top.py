"""The greatest elements of each row."""

from __future__ import annotations

from tfc.dialects import scf, tensor
from tfc.dialects.core import (
    Size,
    Value,
    i64,
)
from tfc.dialects.sorting.keys import order_keys
from tfc.dialects.sorting.sort import argsort

# Up to this many of the greatest elements are picked one by one, which is quicker than a sort.
MAX_PICKED = 32


def top_indices(x: Value, count: Size) -> Value:
    """The i64 indices of the greatest elements along the last axis, greatest first, and the earlier among equals."""
    builder, size, last, keys = x.builder, x.shape[-1], x.rank - 1, order_keys(x)
    if not isinstance(count, int) or count > MAX_PICKED:
        return tensor.slice_axis(argsort(~keys), last, 0, count)
    tensor.assert_(builder.size(size) >= count, "cannot take the greatest {} of {} elements", count, size)
    places, column = tensor.arange(builder, size), [*x.shape[:-1], 1]

    def pick(rank: Value, key: Value, place: Value, picked: Value) -> list[Value]:
        remains = (keys < key) | (tensor.eq(keys, key) & (places > place))
        best = tensor.reduce_max(tensor.select(remains, keys, tensor.identity("max", keys.dtype)), axes=[last])
        key = tensor.reshape(best, shape=column)
        found = tensor.reduce_min(tensor.select(remains & tensor.eq(keys, key), places, size), axes=[last])
        return [key, tensor.reshape(found, shape=column), tensor.update_row(picked, rank, found, last)]

    above_all = tensor.full(builder, column, tensor.identity("min", keys.dtype), keys.dtype)
    initial = [above_all, tensor.full(builder, column, -1, i64), tensor.full(builder, [*x.shape[:-1], count], 0, i64)]
    return scf.for_(builder.size(0), builder.size(count), initial, pick)[2]
