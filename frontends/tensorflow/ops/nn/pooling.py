"""Maximum and average pooling, and their gradients."""

from __future__ import annotations

from tfc.dialects import nn, tensor
from tfc.dialects.core import Shape, Value, i64, product
from tfc.frontends.tensorflow.ops.layers import along, counted, padding, ranked
from tfc.frontends.tensorflow.ops.registry import Node, converts


def _rank(node: Node) -> int:
    return 5 if "3D" in node.op else 4


def _windows(node: Node, shape: Shape) -> nn.Windows:
    """Windows over the axes that are pooled at all, which makes the data format irrelevant."""
    rank, count = len(shape), len(node.inputs)
    given = [node.integers(count - 2), node.integers(count - 1)] if node.op.endswith("V2") else [None, None]
    sizes, steps = (along(node, name, range(rank), rank, items) for name, items in zip(("ksize", "strides"), given))
    margins = padding(node, range(rank), rank)
    is_padded = [not isinstance(margins, str) and margins[axis] != (0, 0) for axis in range(rank)]
    axes = [axis for axis in range(rank) if sizes[axis] > 1 or steps[axis] > 1 or is_padded[axis]]
    kept = margins if isinstance(margins, str) else [margins[axis] for axis in axes]
    return nn.Windows.over(node.builder, shape, axes, [sizes[a] for a in axes], [steps[a] for a in axes], None, kept)


def _pooled(node: Node, position: int, shape: Shape, windows: nn.Windows) -> Value:
    return tensor.expect_shape(ranked(node, position, len(shape)), windows.spread(windows.counts, shape))


@converts("MaxPool", "MaxPoolV2", "MaxPool3D")
def _max_pool(node: Node) -> Value:
    x = ranked(node, 0, _rank(node))
    return nn.max_pool(x, _windows(node, x.shape))


@converts("MaxPoolGrad", "MaxPoolGradV2", "MaxPool3DGrad")
def _max_pool_gradient(node: Node) -> Value:
    x = ranked(node, 0, _rank(node))
    windows = _windows(node, x.shape)
    return nn.max_pool_gradient(x, nn.max_pool(x, windows), _pooled(node, 2, x.shape, windows), windows)


@converts("MaxPoolGradGrad", "MaxPoolGradGradV2", "MaxPool3DGradGrad")
def _max_pool_tangent(node: Node) -> Value:
    x = ranked(node, 0, _rank(node))
    windows, tangent = _windows(node, x.shape), tensor.expect_shape(ranked(node, 2, x.rank), x.shape)
    picked = tensor.select(nn.is_first_maximum(x, nn.max_pool(x, windows), windows), windows.read(tangent), 0)
    return tensor.reduce_sum(picked, axes=windows.inner_axes(x.rank))


@converts("AvgPool", "AvgPool3D")
def _average_pool(node: Node) -> Value:
    x = ranked(node, 0, _rank(node))
    return nn.average_pool(x, _windows(node, x.shape))


@converts("AvgPoolGrad", "AvgPool3DGrad")
def _average_pool_gradient(node: Node) -> Value:
    shape = counted(node, 0, _rank(node))
    windows = _windows(node, shape)
    return nn.average_pool_gradient(_pooled(node, 1, shape, windows), shape, windows)


def _first_indexed_axis(node: Node) -> int:
    return 0 if node.attr("include_batch_in_index", False) else 1


@converts("MaxPoolWithArgmax", outputs=("output", "argmax"))
def _max_pool_with_indices(node: Node) -> list[Value]:
    x = ranked(node, 0, 4)
    windows = _windows(node, x.shape)
    pooled = nn.max_pool(x, windows)
    places = tensor.cast(nn.first_maxima(x, pooled, windows), dtype=i64)
    unmoved = [tensor.positions(node.builder, size, axis, 4) for axis, size in enumerate(pooled.shape)]
    index = windows.spread(tensor.unravel(places, [x.shape[axis] for axis in windows.axes]), unmoved)
    offsets = tensor.zeros_like(places)
    for axis in range(_first_indexed_axis(node), 4):
        offsets = offsets * x.shape[axis] + index[axis]
    return [pooled, tensor.cast(offsets, dtype=node.attr("Targmax", i64))]


def _indexed_rows(node: Node, position: int) -> Value:
    """An input as a matrix, each of whose rows has its own run of indices."""
    x, first = ranked(node, position, 4), _first_indexed_axis(node)
    return tensor.reshape(x, shape=[product(x.shape[:first]), product(x.shape[first:])])


@converts("MaxPoolGradWithArgmax")
def _unpool(node: Node) -> Value:
    x, cotangent, indices = (_indexed_rows(node, position) for position in range(3))
    sums = tensor.scatter(tensor.zeros_like(x), cotangent, indices, axis=1, batch=1, combine="add")
    return tensor.reshape(sums, shape=node.inputs[0].shape)


@converts("MaxPoolGradGradWithArgmax")
def _pick(node: Node) -> Value:
    picked = tensor.take_along_last(_indexed_rows(node, 1), _indexed_rows(node, 2))
    return tensor.reshape(picked, shape=node.inputs[2].shape)
