"""Ops that ask for shapes, change them, or make tensors from them."""

from __future__ import annotations

from tfc.dialects import tensor
from tfc.dialects.core import Value, as_size, i32, i64, product
from tfc.frontends.tensorflow.ops import operands
from tfc.frontends.tensorflow.ops.operands import element_type, expands, from_front, scalar, sizes
from tfc.frontends.tensorflow.ops.registry import Node


@expands("Shape", "ShapeN")
def _shape(node: Node, first: Value, *others: Value) -> list[Value]:
    return [tensor.size_vector(node.builder, x.shape, element_type(node, "out_type", i32)) for x in (first, *others)]


@expands("Size")
def _size(node: Node, x: Value) -> Value:
    return node.builder.constant(product(x.shape), element_type(node, "out_type", i32))


@expands("Rank")
def _rank(node: Node, x: Value) -> Value:
    return node.builder.constant(x.rank, i32)


@expands("Reshape")
def _reshape(node: Node, x: Value, shape: Value) -> Value:
    return tensor.infer_reshape(x, sizes(node, shape))


@expands("ExpandDims")
def _expand_dims(node: Node, x: Value, axis: Value) -> Value:
    return tensor.expand_dims(x, operands.axis_of(node, axis, x.rank + 1))


@expands("Squeeze")
def _squeeze(node: Node, x: Value) -> Value:
    axes = [from_front(node, axis, x.rank) for axis in node.attr("squeeze_dims", ())]
    if axes:
        return tensor.squeeze(tensor.expect_shape(x, [1 if at in axes else n for at, n in enumerate(x.shape)]), *axes)
    return tensor.squeeze_all(x)


@expands("EnsureShape")
def _ensure_shape(node: Node, x: Value) -> Value:
    wanted = node.attr("shape", None)
    if wanted is None:
        return x
    operands.require_rank(node, x, len(wanted), exactly=True)
    return tensor.expect_shape(x, [own if size is None else size for own, size in zip(x.shape, wanted)])


@expands("Transpose", "ConjugateTranspose")
def _transpose(node: Node, x: Value, order: Value) -> Value:
    x = tensor.conjugate(x) if node.op == "ConjugateTranspose" else x
    return tensor.transpose(x, axes=[from_front(node, axis, x.rank) for axis in operands.integers(node, order)])


@expands("BroadcastTo")
def _broadcast_to(node: Node, x: Value, shape: Value) -> Value:
    return tensor.broadcast_to(x, sizes(node, shape))


@expands("BroadcastArgs")
def _broadcast_shapes(node: Node, first: Value, second: Value) -> Value:
    if not (first.type.leaf.is_static and second.type.leaf.is_static) and first.rank == second.rank == 1:
        first, second = tensor.equal_ranks(first, second)
        fits = tensor.eq(first, second) | tensor.eq(first, 1) | tensor.eq(second, 1)
        tensor.assert_(tensor.all_(fits), "the shapes do not broadcast together")
        return tensor.meet(first, second)
    stand_ins = (tensor.full(node.builder, sizes(node, shape), 0, i32) for shape in (first, second))
    return tensor.size_vector(node.builder, tensor.add(*tensor.align(*stand_ins)).shape, first.dtype)


@expands("Tile")
def _tile(node: Node, x: Value, multiples: Value) -> Value:
    return tensor.tile(x, operands.per_axis(node, multiples, x.rank))


@expands("TileGrad")
def _sum_tiles(node: Node, x: Value, multiples: Value) -> Value:
    pairs = zip(x.shape, operands.per_axis(node, multiples, x.rank))
    split = [part for size, count in pairs for part in (count, tensor.remaining_size(node.builder, [size], [count]))]
    return tensor.reduce_sum(tensor.reshape(x, shape=split), axes=range(0, len(split), 2))


@expands("Fill")
def _fill(node: Node, shape: Value, value: Value) -> Value:
    return tensor.broadcast_to(scalar(node, value), sizes(node, shape))


@expands("Empty")
def _empty(node: Node, shape: Value) -> Value:
    return tensor.full(node.builder, sizes(node, shape), 0, element_type(node, "dtype"))


@expands("ZerosLike", "OnesLike")
def _fill_like(node: Node, x: Value) -> Value:
    return tensor.full(node.builder, x.shape, int(node.op == "OnesLike"), x.dtype)


@expands("Range")
def _range(node: Node, start: Value, limit: Value, delta: Value) -> Value:
    builder, (start, limit, delta) = node.builder, (scalar(node, x) for x in (start, limit, delta))
    if delta.constant is not None and delta.dtype.is_integer and abs(step := int(delta.constant)) == 1:
        count = (as_size(limit) - as_size(start)) * step
    else:
        leads = ((delta > 0) & (start <= limit)) | ((delta < 0) & (start >= limit))
        tensor.assert_(leads, "a range's step must lead from its start towards its limit")
        if delta.dtype.is_float:
            count = as_size(tensor.cast(tensor.ceil(tensor.abs_((limit - start) / delta)), dtype=i64))
        else:
            count = -tensor.compute_size(builder, tensor.floordiv, as_size(start) - as_size(limit), as_size(delta))
    return tensor.cast(tensor.arange(builder, count), dtype=start.dtype) * delta + start


@expands("LinSpace")
def _linear_space(node: Node, start: Value, stop: Value, count: Value) -> Value:
    places = tensor.arange(node.builder, operands.size(node, count))
    last = tensor.maximum(node.builder.size(places.shape[0] - 1), 1)
    step = (scalar(node, stop) - scalar(node, start)) / tensor.cast(last, dtype=start.dtype)
    between = start + step * tensor.cast(places, dtype=start.dtype)
    return tensor.select(tensor.eq(places, 0), start, tensor.select(tensor.eq(places, last), stop, between))


@expands("OneHot")
def _one_hot(node: Node, indices: Value, depth: Value, on: Value, off: Value) -> Value:
    hot = tensor.one_hot(indices, operands.size(node, depth), from_front(node, node.attr("axis", -1), indices.rank + 1))
    return tensor.select(hot, scalar(node, on), scalar(node, off))


def _format_order(node: Node) -> tuple[str, str]:
    source, target = node.attr("src_format", "NHWC"), node.attr("dst_format", "NCHW")
    if sorted(source) != sorted(target) or len(set(source)) != len(source):
        node.refuse(f"the attribute 'dst_format' must reorder {source!r}, found {target!r}")
    return source, target


@expands("DataFormatDimMap")
def _map_format_axes(node: Node, axes: Value) -> Value:
    source, target = _format_order(node)
    return tensor.gather(node.builder.constant([*map(target.index, source)], axes.dtype), axes % len(source))


@expands("DataFormatVecPermute")
def _permute_format(node: Node, x: Value) -> Value:
    source, target = _format_order(node)
    if x.shape[:1] == (len(source) - 2,):
        source, target = (word.replace("N", "").replace("C", "") for word in (source, target))
    rows = operands.unstack(x, 0, len(source))
    return tensor.stack([rows[source.index(label)] for label in target])
