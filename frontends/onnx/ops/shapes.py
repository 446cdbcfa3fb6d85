"""Ops that make tensors, ask for shapes, or rearrange, slice, join and pad."""

from __future__ import annotations

from typing import Any

from tfc.dialects import linalg, tensor
from tfc.dialects.core import Poly, Value, as_size, f32, i64, product
from tfc.frontends.onnx.items import Item
from tfc.frontends.onnx.nodes import Node, converts, settled

TO_THE_END = 2**31 - 1
"""Exporters that count in 32 bits end an open slice here."""


@converts("Constant")
def _constant(node: Node) -> Item:
    if len(node.attrs) != 1:
        node.refuse(f"it needs exactly one attribute, found {len(node.attrs)}")
    ((name, value),) = node.attrs.items()
    if name in ("value", "sparse_value"):
        return node.scope.constant(value)
    if name.startswith("value_string"):
        node.refuse("the element type string is not supported")
    return node.builder.constant(value, f32 if name.startswith("value_float") else i64)


@converts("ConstantOfShape")
def _fill(node: Node, shape: Value) -> Value:
    fill = node.scope.constant(node.attr("value")) if "value" in node.attrs else node.builder.constant(0, f32)
    if not isinstance(fill, Value):
        node.refuse("integers of fewer than 8 bits are not supported")
    return tensor.broadcast_to(node.scalar(fill), node.sizes(shape))


@converts("Range", widens=True)
def _range(node: Node, *bounds: Value) -> Value:
    builder, (start, limit, delta) = node.builder, map(node.scalar, bounds)
    first, end, step = map(settled, (start, limit, delta))
    if start.dtype.is_float:
        count = as_size(tensor.cast(tensor.ceil((end - first) / step), dtype=i64))
    else:
        span, stride = node.size(end) - node.size(first), node.size(step)
        count = span * stride if stride in (1, -1) else -tensor.compute_size(builder, tensor.floordiv, -span, stride)
    return (
        tensor.ramp(
            builder, count if node.is_extent(count) else tensor.if_negative(builder, count, 0, count), start.dtype
        )
        * delta
        + start
    )


@converts("EyeLike")
def _eye(node: Node, x: Value) -> Value:
    node.require_rank(x, 2)
    rows, columns = linalg.grid(node.builder, *x.shape)
    return tensor.cast(tensor.eq(columns - rows, node.attr("k")), dtype=node.element_type("dtype", x.dtype))


@converts("Trilu")
def _triangle(node: Node, x: Value, diagonal: Value | None = None) -> Value:
    rows, columns = linalg.grid(node.builder, *x.shape[-2:])
    compare = tensor.ge if node.attr("upper") else tensor.le
    return tensor.select(compare(columns - rows, node.scalar(diagonal) if diagonal else 0), x, 0)


@converts("Shape")
def _shape(node: Node, x: Value) -> Value:
    node.scope.extents.update(x.shape)
    return tensor.size_vector(node.builder, x.shape[node.attr("start") : node.attr("end")])


@converts("Size")
def _size(node: Node, x: Value) -> Value:
    return node.builder.size(product(x.shape))


@converts("Reshape")
def _reshape(node: Node, x: Value, shape: Value) -> Value:
    """A 0 stands for the input's size, unless it is computed from sizes: then the tensor is empty anyway."""
    sizes = node.sizes(shape)
    for axis, (size, own) in enumerate(zip(sizes, () if node.attr("allowzero") else x.shape)):
        if size == 0:
            sizes[axis] = own
        elif isinstance(size, Poly) and size != own and not node.is_extent(size):
            given = node.builder.size(size)
            sizes[axis] = as_size(tensor.select(tensor.eq(given, 0), node.builder.size(own), given))
    return tensor.reshape(x, shape=sizes) if all(map(node.is_extent, sizes)) else tensor.infer_reshape(x, sizes)


@converts("Flatten")
def _flatten(node: Node, x: Value) -> Value:
    axis = x.rank if node.attr("axis") == x.rank else node.axis(node.attr("axis"), x.rank)
    return tensor.reshape(x, shape=[product(x.shape[:axis]), product(x.shape[axis:])])


@converts("Squeeze")
def _squeeze(node: Node, x: Value, given: Value | None = None) -> Value:
    if not (listed := node.listed(given, "axes")):
        # Whether a size that is known only at run time is 1 decides the rank, so it is guessed, and then checked.
        guesses, place = node.scope.shared.guesses, node.scope.place
        is_kept = [isinstance(n, int) or guesses.setdefault(f"{place} {at}", True) for at, n in enumerate(x.shape)]
        return tensor.squeeze_all(tensor.expect_shape(x, [n if keeps else 1 for n, keeps in zip(x.shape, is_kept)]))
    axes = {node.axis(axis, x.rank) for axis in listed}
    return tensor.squeeze(tensor.expect_shape(x, [1 if at in axes else n for at, n in enumerate(x.shape)]), *axes)


@converts("Unsqueeze")
def _unsqueeze(node: Node, x: Value, given: Value | None = None) -> Value:
    listed = node.listed(given, "axes") or []
    return tensor.expand_dims(x, *node.axes(listed, x.rank + len(listed)))


@converts("Transpose")
def _transpose(node: Node, x: Value) -> Value:
    return tensor.transpose(x, axes=node.attr("perm") or range(x.rank)[::-1])


@converts("Expand")
def _expand(node: Node, x: Value, given: Value) -> Value:
    sizes = node.sizes(given)
    rank = max(x.rank, len(sizes))
    own, wanted = ([*[1] * (rank - len(shape)), *shape] for shape in (x.shape, sizes))
    common = [tensor.common_size(node.builder, *pair) for pair in zip(own, wanted)]
    for size, result in zip(wanted, common):
        if size not in (1, result):
            fits = tensor.eq(node.builder.size(size), result) | tensor.eq(node.builder.size(size), 1)
            tensor.assert_(fits, "cannot broadcast the size {} to {}", result, size)
    return tensor.broadcast_to(x, common)


@converts("Tile")
def _tile(node: Node, x: Value, repeats: Value) -> Value:
    return tensor.tile(x, node.sizes(repeats, x.rank))


@converts("Concat")
def _concat(node: Node, first: Value, *others: Value) -> Value:
    """A part with nothing along the axis need not agree in its other sizes."""
    axis = node.axis(node.attr("axis"), first.rank)
    parts = [part for part in (first, *others) if part.rank != first.rank or part.shape[axis] != 0]
    return tensor.concat(*parts or [first], axis=axis)


@converts("Split")
def _split(node: Node, x: Value, given: Value | None = None) -> list[Value]:
    axis, count = node.axis(node.attr("axis"), x.rank), len(node.outputs)
    sizes = node.sizes(given, count) if given else node.attr("split")
    if not sizes:
        whole = x.shape[axis]
        width = tensor.compute_size(node.builder, tensor.floordiv, whole, count)
        if node.attr("num_outputs") and width * count != whole:
            width = tensor.compute_size(node.builder, tensor.floordiv, whole + count - 1, count)
        sizes = [*[width] * (count - 1), whole - width * (count - 1) if node.attr("num_outputs") else width]
    return tensor.split(x, axis, sizes)


@converts("Slice")
def _slice(node: Node, x: Value, *given: Value | None) -> Value:
    first, last, listed, strides = [*given, *[None] * 4][:4]
    starts, ends = (
        node.sizes(value) if value else node.attr(name) for value, name in ((first, "starts"), (last, "ends"))
    )
    axes = node.axes(node.listed(listed, "axes") or range(len(starts)), x.rank)
    items: list[Any] = [slice(None)] * x.rank
    for axis, start, end, step in zip(
        axes, starts, ends, node.sizes(strides) if strides else [1] * len(axes), strict=True
    ):
        if not tensor.never_negative(step) and not tensor.never_negative(start + 1):
            # Going backwards from before the first element, Python takes nothing, and ONNX that element.
            start = tensor.compute_size(node.builder, tensor.maximum, start, -x.shape[axis])
        items[axis] = slice(start, None if end == TO_THE_END and tensor.never_negative(step) else end, step)
    return tensor.subscript(x, items)


@converts("Pad")
def _pad(
    node: Node, x: Value, pads: Value | None = None, fill: Value | None = None, listed: Value | None = None
) -> Value:
    """A negative margin crops."""
    builder, axes = node.builder, node.axes(node.integers(listed), x.rank) if listed else range(x.rank)
    flat = node.sizes(pads, 2 * len(axes)) if pads else node.attr("pads")
    given = dict(zip(axes, zip(flat[: len(axes)], flat[len(axes) :], strict=True), strict=True))
    margins = [given.get(axis, (0, 0)) for axis in range(x.rank)]
    widths = [
        (tensor.if_negative(builder, first, 0, first), tensor.if_negative(builder, last, 0, last))
        for first, last in margins
    ]

    def cropped(x: Value) -> Value:
        cuts = [(before - first, after - last) for (before, after), (first, last) in zip(widths, margins)]
        return tensor.slice(x, starts=[cut[0] for cut in cuts], sizes=[n - sum(cut) for n, cut in zip(x.shape, cuts)])

    if (mode := node.option("mode", "constant", "reflect", "edge", "wrap")) != "constant":
        return tensor.pad_from_edges(cropped(x), widths, mode)
    return cropped(tensor.pad(x, widths, node.scalar(fill) if fill and fill.shape != (0,) else node.attr("value", 0)))


@converts("ReverseSequence")
def _reverse_sequences(node: Node, x: Value, lengths: Value) -> Value:
    return tensor.reverse_sequences(x, lengths, *node.axes([node.attr("batch_axis"), node.attr("time_axis")], x.rank))


@converts("OneHot")
def _one_hot(node: Node, given: Value, depth: Value, values: Value) -> Value:
    indices, count = tensor.cast(given, dtype=i64), node.size(depth)
    indices = tensor.select(indices < 0, indices + count, indices)
    hot = tensor.one_hot(indices, count, node.axis(node.attr("axis"), given.rank + 1))
    return tensor.select(hot, tensor.row(values, 1), tensor.row(values, 0))
