"""Gathers, scatters, partitions and stitches."""

from __future__ import annotations

from functools import reduce

import numpy as np

from tfc.dialects import nn, scans, tensor
from tfc.dialects.core import Value, bool_, i64, product
from tfc.frontends.tensorflow.ops import operands
from tfc.frontends.tensorflow.ops.operands import expands, from_sizes, is_symbolic
from tfc.frontends.tensorflow.ops.registry import Node


@expands("Gather", "GatherV2")
def _gather(node: Node, x: Value, indices: Value, along: Value | None = None) -> Value:
    batch = node.attr("batch_dims", 0)
    batch += indices.rank * (batch < 0)
    axis = operands.axis_of(node, along, x.rank) if along else 0
    axis = axis or batch
    picked = tensor.gather(x, indices, axis=axis, batch=batch)
    if is_symbolic(x) and indices.constant is not None and not batch and picked.op and not picked.op.can_fail:
        return from_sizes(node.builder, np.take(np.asarray(x.content), indices.constant, axis), x.dtype)
    return picked


def coordinates(node: Node, indices: Value) -> list[Value]:
    """The columns of a tensor whose last axis runs through an index into several axes."""
    operands.require_rank(node, indices, 1)
    depth = indices.shape[-1]
    if not isinstance(depth, int):
        node.refuse(f"the last size of the indices settles a rank, and so must be known, found {indices.type}")
    return operands.unstack(indices, indices.rank - 1, depth)


def _addressed(node: Node, x: Value, indices: Value) -> tuple[Value, list[Value], Value | None]:
    """The tensor and the coordinates to use, and which are in range if the others are to be ignored."""
    found = coordinates(node, indices)
    if not found:
        return tensor.expand_dims(x, 0), [tensor.full(node.builder, indices.shape[:-1], 0, i64)], None
    if operands.option(node, "bad_indices_policy", ["", "DEFAULT", "ERROR", "IGNORE"], "") != "IGNORE":
        return x, found, None
    inside = reduce(tensor.and_, [(at >= 0) & (tensor.cast(at, dtype=i64) < n) for at, n in zip(found, x.shape)])
    return x, [tensor.select(inside, at, 0) for at in found], inside


@expands("GatherNd")
def _gather_nd(node: Node, x: Value, indices: Value) -> Value:
    x, found, inside = _addressed(node, x, indices)
    picked = tensor.gather_nd(x, found)
    return tensor.select(tensor.along_rows(inside, picked.rank), picked, 0) if inside else picked


def _scatter_nd(node: Node, x: Value, indices: Value, values: Value, combine: str) -> Value:
    if x.dtype is bool_ and combine == "add":
        combine = "max"
    if indices.rank == 1 and values.shape == (*indices.shape, *x.shape[1:]):
        indices = tensor.expand_dims(indices, 1)  # TensorFlow reads a vector as a column.
    target, found, inside = _addressed(node, x, indices)
    if inside:
        kept = scans.nonzero(tensor.flatten(inside))
        found = [tensor.gather(tensor.flatten(at), kept) for at in found]
        values = tensor.gather(tensor.merge_leading(values, inside.rank), kept)
    return tensor.reshape(tensor.scatter_nd(target, found, values, combine), shape=x.shape)


@expands("ScatterNd")
def _scatter_into_zeros(node: Node, indices: Value, values: Value, shape: Value) -> Value:
    zeros = tensor.full(node.builder, operands.sizes(node, shape), 0, values.dtype)
    return _scatter_nd(node, zeros, indices, values, "add")


@expands("TensorScatterUpdate", combine="set")
@expands("TensorScatterAdd", "ScatterNdNonAliasingAdd", combine="add")
@expands("TensorScatterSub", combine="add", negates=True)
@expands("TensorScatterMax", combine="max")
@expands("TensorScatterMin", combine="min")
def _scatter_into_tensor(
    node: Node, x: Value, indices: Value, values: Value, *, combine: str, negates: bool = False
) -> Value:
    return _scatter_nd(node, x, indices, -values if negates else values, combine)


@expands("InplaceUpdate", combine="set")
@expands("InplaceAdd", combine="add")
@expands("InplaceSub", combine="add", negates=True)
def _scatter_rows(node: Node, x: Value, rows: Value, values: Value, *, combine: str, negates: bool = False) -> Value:
    operands.require_rank(node, x, 1)
    return tensor.scatter(x, -values if negates else values, rows % x.shape[0], combine=combine)


@expands("DynamicPartition")
def _partition(node: Node, x: Value, partitions: Value) -> list[Value]:
    operands.require_rank(node, x, partitions.rank)
    count, flat = node.attr("num_partitions"), tensor.flatten(partitions)
    tensor.assert_(tensor.all_((flat >= 0) & (flat < count)), f"a partition is out of range for {count} of them")
    rows = tensor.merge_leading(tensor.expect_shape(x, partitions.shape), partitions.rank)
    return [tensor.gather(rows, scans.nonzero(tensor.eq(flat, number))) for number in range(count)]


@expands("DynamicStitch", "ParallelDynamicStitch")
def _stitch(node: Node, first: Value, second: Value, *others: Value) -> Value:
    half = len(node.inputs) // 2
    pairs = list(zip(node.inputs[:half], node.inputs[-half:]))
    indices = tensor.concat(*(tensor.flatten(at) for at, _ in pairs), axis=0)
    rows = tensor.concat(*(tensor.merge_leading(part, at.rank) for at, part in pairs), axis=0)
    zeros = tensor.full(node.builder, [nn.segment_count(indices), *rows.shape[1:]], 0, rows.dtype)
    stitched = tensor.scatter(zeros, rows, indices)
    if is_symbolic(rows) and stitched.op and not stitched.op.can_fail and (content := zeros.content) is not None:
        content[indices.constant] = rows.content
        return from_sizes(node.builder, content, rows.dtype)
    return stitched


@expands("InvertPermutation")
def _invert_permutation(node: Node, order: Value) -> Value:
    operands.require_rank(node, order, 1, exactly=True)
    places = tensor.cast(tensor.arange(node.builder, order.shape[0]), dtype=order.dtype)
    return tensor.scatter(tensor.zeros_like(order), places, order)


@expands("UnravelIndex")
def _unravel(node: Node, offsets: Value, dimensions: Value) -> Value:
    shape = operands.sizes(node, dimensions)
    if not shape:
        node.refuse("input 1 must hold at least one size")
    tensor.assert_(tensor.all_(offsets < product(shape)), "an index is out of range for the size {}", product(shape))
    return tensor.stack(tensor.unravel(offsets, shape))


@expands("Where")
def _where(node: Node, x: Value) -> Value:
    operands.require_rank(node, x, 1)
    offsets = scans.nonzero(tensor.flatten(tensor.cast(x, dtype=bool_)))
    return tensor.stack(tensor.unravel(offsets, x.shape), 1)
