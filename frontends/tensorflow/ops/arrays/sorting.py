"""Ranking, searching and finding distinct values."""

from __future__ import annotations

import numpy as np

from tfc.dialects import scans, sorting, tensor
from tfc.dialects.core import Size, Value, i32
from tfc.frontends.tensorflow.ops import operands
from tfc.frontends.tensorflow.ops.operands import element_type, expands, require_rank
from tfc.frontends.tensorflow.ops.registry import Node


def _top_indices(x: Value, k: Size) -> Value:
    if x.dtype.is_float:
        # TensorFlow starts from the first k elements, and no NaN displaces one. For k = 1 it passes over them all.
        kept = tensor.select(x.builder.size(k) > 1, x.builder.size(k), 0)
        x = tensor.select(tensor.ne(x, x) & (tensor.arange(x.builder, x.shape[-1]) >= kept), -np.inf, x)
    return sorting.top_indices(x, k)


@expands("TopK", "TopKV2", outputs=("values", "indices"))
def _top(node: Node, x: Value, count: Value | None = None) -> list[Value]:
    require_rank(node, x, 1)
    indices = _top_indices(x, operands.size(node, count) if count else node.attr("k"))
    return [tensor.take_along_last(x, indices), tensor.cast(indices, dtype=element_type(node, "index_type", i32))]


@expands("ApproxTopK", outputs=("values", "indices"))
def _approximate_top(node: Node, x: Value) -> list[Value]:
    if not node.attr("aggregate_to_topk", True):
        node.refuse("the attribute 'aggregate_to_topk' must be true")
    axis, last = operands.from_front(node, node.attr("reduction_dimension", -1), x.rank), x.rank - 1
    rows = tensor.move_axis(x, axis, last)
    indices = _top_indices(rows if node.attr("is_max_k", True) else -rows, node.attr("k"))
    found = tensor.take_along_last(rows, indices), tensor.cast(indices, dtype=i32)
    return [tensor.move_axis(part, last, axis) for part in found]


@expands("NthElement")
def _nth_element(node: Node, x: Value, position: Value) -> Value:
    require_rank(node, x, 1)
    last, place = x.rank - 1, operands.size(node, position)
    place = x.shape[last] - 1 - place if node.attr("reverse", False) else place
    found = tensor.take_along_last(x, tensor.slice_axis(sorting.argsort(x), last, place, 1))
    # As a reduction, the elements that tie share the gradient.
    ties = tensor.eq(x, found) | (tensor.ne(x, x) & tensor.ne(found, found))
    return tensor.reduce_max(tensor.select(ties, x, tensor.identity("max", x.dtype)), axes=[last])


@expands("LowerBound", "UpperBound")
def _search(node: Node, rows: Value, values: Value) -> Value:
    require_rank(node, rows, 2, exactly=True)
    found = sorting.searchsorted(rows, values, "left" if node.op == "LowerBound" else "right")
    if node.op == "LowerBound" and values.dtype.is_float:  # Nothing is less than a NaN.
        found = tensor.select(tensor.eq(values, values), found, 0)
    return tensor.cast(found, dtype=element_type(node, "out_type", i32))


@expands("Bucketize")
def _bucketize(node: Node, x: Value) -> Value:
    boundaries = node.builder.constant(np.array(node.attr("boundaries"), np.float32))
    dtype = x.dtype if x.dtype.is_float else boundaries.dtype
    found = sorting.searchsorted(tensor.cast(boundaries, dtype=dtype), tensor.cast(x, dtype=dtype), "right")
    return tensor.cast(found, dtype=i32)


@expands("Unique", "UniqueV2", outputs=("y", "idx"), counts=False)
@expands("UniqueWithCounts", "UniqueWithCountsV2", outputs=("y", "idx", "count"), counts=True)
def _unique(node: Node, x: Value, axes: Value | None = None, *, counts: bool) -> list[Value]:
    axis = 0
    if axes and axes.shape != (0,):
        axis = operands.axis_of(node, axes, x.rank)
    else:
        require_rank(node, x, 1, exactly=True)
    firsts, groups = sorting.unique_slices(x, axis)
    numbers = [groups, sorting.populations(groups, firsts.shape[0])] if counts else [groups]
    dtype = element_type(node, "out_idx", i32)
    return [tensor.gather(x, firsts, axis=axis), *(tensor.cast(part, dtype=dtype) for part in numbers)]


@expands("ListDiff", outputs=("out", "idx"))
def _difference(node: Node, x: Value, removed: Value) -> list[Value]:
    for vector in (x, removed):
        require_rank(node, vector, 1, exactly=True)
    kept = scans.nonzero(~sorting.is_in(x, removed))
    return [tensor.gather(x, kept), tensor.cast(kept, dtype=element_type(node, "out_idx", i32))]
