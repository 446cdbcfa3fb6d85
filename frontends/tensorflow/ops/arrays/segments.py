"""Reductions over segments, and counts by bin."""

from __future__ import annotations

import numpy as np

from tfc.dialects import nn, scans, tensor
from tfc.dialects.core import Value, as_size, f64, i32, i64
from tfc.frontends.tensorflow.ops import operands
from tfc.frontends.tensorflow.ops.operands import expands
from tfc.frontends.tensorflow.ops.registry import Node

COMBINES = {"Sum": "add", "Prod": "mul", "Max": "max", "Min": "min"}
AVERAGES = ("Sum", "Mean", "SqrtN")


def _combine_of(node: Node) -> str:
    return next((combine for name, combine in COMBINES.items() if name in node.op), "add")


def _averaged(node: Node, totals: Value, ids: Value) -> Value:
    if "Mean" not in node.op and "SqrtN" not in node.op:
        return totals
    divisor = tensor.cast(tensor.maximum(nn.segment_sizes(ids, totals.shape[0], totals.rank), 1), dtype=totals.dtype)
    return totals / (divisor if "Mean" in node.op else tensor.sqrt(divisor))


@expands(*(f"Segment{name}" for name in (*COMBINES, "Mean")))
def _sorted(node: Node, x: Value, ids: Value) -> Value:
    count, combine = nn.segment_count(ids), _combine_of(node)
    reduced = nn.reduce_segments(x, ids, count, combine)
    if combine in ("max", "min"):
        return tensor.select(nn.segment_sizes(ids, count, reduced.rank) > 0, reduced, 0)
    return _averaged(node, reduced, ids)


@expands(*(f"UnsortedSegment{name}" for name in COMBINES), *(f"Segment{name}V2" for name in COMBINES))
def _unsorted(node: Node, x: Value, ids: Value, count: Value) -> Value:
    operands.require_rank(node, x, ids.rank)
    combine, x = _combine_of(node), tensor.expect_shape(x, ids.shape)
    start = neutral = tensor.identity(combine, x.dtype)
    if x.dtype.is_float:
        start = float(np.nan_to_num(x.dtype.numpy.type(neutral)))  # An empty segment stays finite.
    kept = tensor.select(tensor.along_rows(ids >= 0, x.rank), x, neutral)
    return nn.reduce_segments(kept, tensor.maximum(ids, 0), operands.size(node, count), combine, start)


@expands(*(f"SparseSegment{name}{suffix}" for name in AVERAGES for suffix in ("", "WithNumSegments")))
def _sparse(node: Node, x: Value, indices: Value, ids: Value, count: Value | None = None) -> Value:
    totals = nn.reduce_segments(
        tensor.gather(x, indices), ids, operands.size(node, count) if count else nn.segment_count(ids)
    )
    return _averaged(node, totals, ids)


@expands(*(f"SparseSegment{name}Grad" for name in AVERAGES))
def _sparse_gradient(node: Node, dy: Value, indices: Value, ids: Value, count: Value) -> Value:
    operands.require_rank(node, dy, 1)
    return nn.reduce_segments(tensor.gather(_averaged(node, dy, ids), ids), indices, operands.size(node, count))


@expands(*(f"SparseSegment{name}GradV2" for name in AVERAGES), outputs=("output", "sorted_unique_indices"))
def _sparse_gradient_rows(node: Node, dy: Value, indices: Value, ids: Value, count: Value) -> list[Value]:
    used = scans.nonzero(nn.segment_sizes(indices, operands.size(node, count), 1) > 0)
    return [
        tensor.gather(_sparse_gradient(node, dy, indices, ids, count), used),
        tensor.cast(used, dtype=indices.dtype),
    ]


@expands("Bincount", "DenseBincount")
def _count_bins(node: Node, x: Value, bins: Value, weights: Value) -> Value:
    """Values past the last bin are left out. Empty weights are all 1."""
    builder, count, is_binary = node.builder, operands.size(node, bins), node.attr("binary_output", False)
    x = x if node.op == "DenseBincount" and x.rank == 2 else tensor.flatten(x)
    if is_binary or weights.type.leaf.count == 0:
        weights = tensor.full(builder, x.shape, 1, weights.dtype)
    elif weights.type.leaf.count != x.type.leaf.count:
        absent = tensor.eq(builder.size(weights.type.leaf.count), 0)
        missing = as_size(tensor.select(absent, builder.size(x.type.leaf.count), 0))
        weights = tensor.pad(tensor.flatten(weights), [(0, missing)], 1)
    last, empty = x.rank - 1, tensor.full(builder, [*x.shape[:-1], count + 1], 0, weights.dtype)
    weights, slots = tensor.reshape(weights, shape=x.shape), tensor.minimum(tensor.cast(x, dtype=i64), count)
    totals = tensor.scatter(empty, weights, slots, axis=last, batch=last, combine="set" if is_binary else "add")
    return tensor.slice_axis(totals, last, 0, count)


@expands("HistogramFixedWidth")
def _histogram(node: Node, x: Value, limits: Value, bins: Value) -> Value:
    count, (low, high) = operands.size(node, bins), operands.unstack(limits, 0, 2)
    width = tensor.cast(high - low, dtype=f64) / tensor.cast(node.builder.size(count), dtype=f64)
    slots = tensor.cast(tensor.cast(tensor.maximum(x, low) - low, dtype=f64) / width, dtype=i64)
    counts = nn.segment_sizes(tensor.flatten(tensor.minimum(slots, count - 1)), count, 1)
    return tensor.cast(counts, dtype=operands.element_type(node, "dtype", i32))
