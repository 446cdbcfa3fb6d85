"""Reductions over segments, and counts by bin."""

from __future__ import annotations

from tfc.dialects import nn, scans, tensor
from tfc.dialects.core import Value, as_size, f64, i32, i64
from tfc.dialects.core.types import float_limits
from tfc.frontends.tensorflow.ops import operands
from tfc.frontends.tensorflow.ops.operands import expands
from tfc.frontends.tensorflow.ops.registry import Node

ROWS = ("output", "sorted_unique_indices")


def _averaged(totals: Value, ids: Value, power: float) -> Value:
    """Each total over a power of its segment's size."""
    if not power:
        return totals
    divisor = tensor.cast(tensor.maximum(nn.segment_sizes(ids, totals.shape[0], totals.rank), 1), dtype=totals.dtype)
    return totals / (divisor if power == 1 else tensor.sqrt(divisor))


def _require_sorted(node: Node, ids: Value) -> None:
    operands.require_rank(node, ids, 1, exactly=True)
    before = tensor.slice_axis(tensor.pad(ids, [(1, 0)], 0), 0, 0, ids.shape[0])
    tensor.assert_(tensor.all_(before <= ids), "the segments' ids must be in order, and not negative")


@expands("SegmentSum", combine="add")
@expands("SegmentProd", combine="mul")
@expands("SegmentMax", combine="max")
@expands("SegmentMin", combine="min")
@expands("SegmentMean", combine="add", power=1)
def _sorted(node: Node, x: Value, ids: Value, *, combine: str, power: float = 0) -> Value:
    _require_sorted(node, ids)
    count = nn.segment_count(ids)
    reduced = nn.reduce_segments(x, ids, count, combine)
    if combine in ("max", "min"):
        return tensor.select(nn.segment_sizes(ids, count, reduced.rank) > 0, reduced, 0)
    return _averaged(reduced, ids, power)


@expands("UnsortedSegmentSum", "SegmentSumV2", combine="add")
@expands("UnsortedSegmentProd", "SegmentProdV2", combine="mul")
@expands("UnsortedSegmentMax", "SegmentMaxV2", combine="max")
@expands("UnsortedSegmentMin", "SegmentMinV2", combine="min")
def _unsorted(node: Node, x: Value, ids: Value, count: Value, *, combine: str) -> Value:
    """Rows with a negative id are left out: they go to a spare segment, since there may be no other."""
    operands.require_rank(node, x, ids.rank)
    x, ids, segments = tensor.expect_shape(x, ids.shape), tensor.cast(ids, dtype=i64), operands.size(node, count)
    start = tensor.identity(combine, x.dtype)
    if x.dtype.is_float:
        largest = float(float_limits(x.dtype.numpy).max)
        start = min(max(start, -largest), largest)  # An empty segment stays finite.
    tensor.assert_(tensor.all_(ids < segments), "a segment's id is out of range for {} segments", segments)
    reduced = nn.reduce_segments(x, tensor.select(ids < 0, segments, ids), segments + 1, combine, start)
    return tensor.slice_axis(reduced, 0, 0, segments)


@expands("SparseSegmentSum", "SparseSegmentSumWithNumSegments")
@expands("SparseSegmentMean", "SparseSegmentMeanWithNumSegments", power=1)
@expands("SparseSegmentSqrtN", "SparseSegmentSqrtNWithNumSegments", power=0.5)
def _sparse(node: Node, x: Value, indices: Value, ids: Value, count: Value | None = None, *, power: float = 0) -> Value:
    _require_sorted(node, ids)
    segments = operands.size(node, count) if count else nn.segment_count(ids)
    return _averaged(nn.reduce_segments(tensor.gather(x, indices), ids, segments), ids, power)


@expands("SparseSegmentSumGrad")
@expands("SparseSegmentMeanGrad", power=1)
@expands("SparseSegmentSqrtNGrad", power=0.5)
def _sparse_gradient(node: Node, dy: Value, indices: Value, ids: Value, count: Value, *, power: float = 0) -> Value:
    operands.require_rank(node, dy, 1)
    return nn.reduce_segments(tensor.gather(_averaged(dy, ids, power), ids), indices, operands.size(node, count))


@expands("SparseSegmentSumGradV2", outputs=ROWS)
@expands("SparseSegmentMeanGradV2", outputs=ROWS, power=1)
@expands("SparseSegmentSqrtNGradV2", outputs=ROWS, power=0.5)
def _sparse_gradient_rows(
    node: Node, dy: Value, indices: Value, ids: Value, count: Value, *, power: float = 0
) -> list[Value]:
    used = scans.nonzero(nn.segment_sizes(indices, operands.size(node, count), 1) > 0)
    whole = _sparse_gradient(node, dy, indices, ids, count, power=power)
    return [tensor.gather(whole, used), tensor.cast(used, dtype=indices.dtype)]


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
    tensor.assert_((low < high) & (node.builder.size(count) > 0), "a histogram needs a rising range, and a bin")
    tensor.assert_(tensor.all_(tensor.eq(x, x)), "a histogram's values must not hold a NaN")
    width = tensor.cast(high - low, dtype=f64) / tensor.cast(node.builder.size(count), dtype=f64)
    slots = tensor.cast(tensor.cast(tensor.maximum(x, low) - low, dtype=f64) / width, dtype=i64)
    counts = nn.segment_sizes(tensor.flatten(tensor.minimum(slots, count - 1)), count, 1)
    return tensor.cast(counts, dtype=operands.element_type(node, "dtype", i32))
