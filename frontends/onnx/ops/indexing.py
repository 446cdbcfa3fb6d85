"""Gathers and scatters, selection by a mask, and the greatest or the distinct elements."""

from __future__ import annotations

from collections.abc import Callable

from tfc.dialects import scans, sorting, tensor
from tfc.dialects.core import Size, Value, as_size, bool_, i64
from tfc.frontends.onnx.nodes import Node, converts

COMBINES = {"none": "set", "add": "add", "mul": "mul", "max": "max", "min": "min", "mean": "add"}


def _from_start(indices: Value, size: Size) -> Value:
    if indices.constant is not None and (indices.constant >= 0).all():
        return indices
    if not indices.rank:
        return indices.builder.size(tensor.from_start(indices.builder, as_size(indices), size))
    indices = tensor.cast(indices, dtype=i64)
    return tensor.select(indices < 0, indices + size, indices)


@converts("Gather")
def _gather(node: Node, x: Value, given: Value) -> Value:
    axis = node.axis(node.attr("axis"), x.rank)
    indices = _from_start(given, x.shape[axis])
    if x.rank == 1 == indices.rank and x.elements is not None and indices.elements:
        # A piece of a shape keeps its symbols.
        return tensor.stack([tensor.row(x, index) for index in indices.elements])
    return tensor.gather(x, indices, axis=axis)


def _reached(x: Value, indices: Value, axis: int) -> Value:
    """The part of `x` that element-wise indices along an axis can reach, with that axis last."""
    sizes = [whole if at == axis else size for at, (whole, size) in enumerate(zip(x.shape, indices.shape, strict=True))]
    return tensor.move_axis(tensor.slice(x, starts=[0] * x.rank, sizes=sizes), axis, x.rank - 1)


@converts("GatherElements")
def _gather_elements(node: Node, x: Value, indices: Value) -> Value:
    axis, last = node.axis(node.attr("axis"), x.rank), x.rank - 1
    moved = tensor.move_axis(_from_start(indices, x.shape[axis]), axis, last)
    return tensor.move_axis(tensor.take_along_last(_reached(x, indices, axis), moved), last, axis)


def _reduce_into(node: Node, x: Value, updates: Value, write: Callable[[Value, Value, str], Value]) -> Value:
    reduction = node.option("reduction", *COMBINES)
    combine = COMBINES[reduction]
    written = write(x, updates, {"add": "max", "mul": "min"}.get(combine, combine) if x.dtype is bool_ else combine)
    if reduction != "mean":
        return written
    counts = write(tensor.full(node.builder, x.shape, 1, i64), tensor.full(node.builder, updates.shape, 1, i64), "add")
    return (tensor.div if x.dtype.is_float else tensor.floordiv)(written, tensor.cast(counts, dtype=x.dtype))


@converts("Scatter", "ScatterElements")
def _scatter_elements(node: Node, x: Value, indices: Value, updates: Value) -> Value:
    axis, last = node.axis(node.attr("axis"), x.rank), x.rank - 1
    moved = tensor.move_axis(_from_start(indices, x.shape[axis]), axis, last)

    def write(target: Value, values: Value, combine: str) -> Value:
        part, values = _reached(target, indices, axis), tensor.move_axis(values, axis, last)
        written = tensor.scatter(part, values, moved, axis=last, batch=last, combine=combine)
        return tensor.update(target, tensor.move_axis(written, last, axis), starts=[0] * x.rank)

    return _reduce_into(node, x, updates, write)


def _coordinates(node: Node, x: Value, indices: Value, batch: int = 0) -> list[Value]:
    last, depth = indices.rank - 1, node.static(indices, -1)
    if not 0 <= batch <= min(last, x.rank - depth):
        node.refuse(f"{indices.type} cannot index {x.type} after {batch} batch axes")
    shared = [tensor.positions(node.builder, indices.shape[axis], axis, last) for axis in range(batch)]
    return [*shared, *(_from_start(tensor.row(indices, at, last), x.shape[batch + at]) for at in range(depth))]


@converts("GatherND")
def _gather_nd(node: Node, x: Value, indices: Value) -> Value:
    return tensor.gather_nd(x, _coordinates(node, x, indices, node.attr("batch_dims", 0)))


@converts("ScatterND")
def _scatter_nd(node: Node, x: Value, indices: Value, updates: Value) -> Value:
    found, shape = _coordinates(node, x, indices), x.shape
    if not found:
        x, found = tensor.expand_dims(x, 0), [tensor.full(node.builder, indices.shape[:-1], 0, i64)]
    written = _reduce_into(node, x, updates, lambda into, values, how: tensor.scatter_nd(into, found, values, how))
    return tensor.reshape(written, shape=shape)


@converts("TensorScatter")
def _write_cache(node: Node, cache: Value, update: Value, starts: Value | None = None) -> Value:
    axis = node.axis(node.attr("axis"), cache.rank)
    first = starts or tensor.full(node.builder, cache.shape[:1], 0, i64)
    places = tensor.expand_dims(first, 1) + tensor.arange(node.builder, update.shape[axis])
    if node.option("mode", "linear", "circular") == "circular":
        places %= cache.shape[axis]
    return tensor.scatter(cache, update, places, axis=axis, batch=1)


@converts("Compress")
def _compress(node: Node, x: Value, condition: Value) -> Value:
    x = tensor.flatten(x) if node.attr("axis") is None else x
    return tensor.gather(x, scans.nonzero(condition), axis=node.axis(node.attr("axis", 0), x.rank))


@converts("NonZero")
def _nonzero(node: Node, x: Value) -> Value:
    offsets = scans.nonzero(tensor.flatten(tensor.cast(x, dtype=bool_)))
    return tensor.stack(tensor.unravel(offsets, x.shape or (1,)))


@converts("TopK")
def _top(node: Node, x: Value, count: Value | None = None) -> list[Value]:
    axis, last = node.axis(node.attr("axis"), x.rank), x.rank - 1
    rows = tensor.move_axis(x, axis, last)
    keys = rows if node.attr("largest", 1) else -rows if x.dtype.is_float else ~rows
    indices = sorting.top_indices(keys, node.size(count) if count else node.attr("k"))
    return [tensor.move_axis(result, last, axis) for result in (tensor.take_along_last(rows, indices), indices)]


@converts("Unique")
def _unique(node: Node, x: Value) -> list[Value]:
    x = tensor.flatten(x) if node.attr("axis") is None else x
    axis = node.axis(node.attr("axis", 0), x.rank)
    firsts, groups = (sorting.slice_runs if node.attr("sorted") else sorting.unique_slices)(x, axis)
    return [tensor.gather(x, firsts, axis=axis), firsts, groups, sorting.populations(groups, firsts.shape[0])]
