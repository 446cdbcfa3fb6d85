"""Stable sorting along the last axis."""

from __future__ import annotations

import numpy as np

from tfc.dialects import scf, tensor
from tfc.dialects.core import (
    Array,
    OpDef,
    TensorType,
    Typing,
    Value,
    i64,
)
from tfc.dialects.sorting.keys import order_keys
from tfc.dialects.sorting.search import bisect


def _merge_sort(x: Value) -> Value:
    """Each round merges pairs of sorted runs. An element finds its new place by bisecting the other run."""
    builder, size, last = x.builder, x.shape[-1], x.rank - 1
    places = tensor.arange(builder, size)

    def merge(level: Value, keys: Value, order: Value) -> list[Value]:
        width = tensor.shl(1, level)
        other = (places & -width) ^ width
        is_second, end = other < places, tensor.minimum(other + width, size)

        def precedes(probe: Value) -> Value:
            return (probe < keys) | (is_second & tensor.eq(probe, keys))

        passed = bisect(keys, tensor.broadcast_to(other, x.shape), end, level + 1, precedes) - other
        merged = (places & ~width) + passed
        return [tensor.scatter(tensor.zeros_like(y), y, merged, axis=last, batch=last) for y in (keys, order)]

    initial = [order_keys(x), tensor.broadcast_to(places, x.shape)]
    return scf.for_(builder.size(0), tensor.bit_length(builder, size - 1), initial, merge)[1]


def _argsort_rule(typing: Typing) -> TensorType:
    typing.require(typing.tensor(0).rank, "the operand must have an axis to sort along")
    return TensorType(i64, typing.tensor(0).shape)


def _argsort(x: Array) -> Array:
    return np.argsort(x, kind="stable").astype(np.int64)


argsort = OpDef(
    "tensor.argsort",
    "the i64 indices that sort the last axis; equal elements keep their order, and NaN goes last",
    _argsort_rule,
    evaluate=_argsort,
    expand=_merge_sort,
    vjp=lambda op, cotangent, position: None,
)
