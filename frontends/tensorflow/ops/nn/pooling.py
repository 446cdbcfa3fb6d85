"""Maximum and average pooling, and their gradients."""

from __future__ import annotations

from tfc.dialects import ad, nn, tensor
from tfc.dialects.core import Shape, Value, i64, product
from tfc.frontends.tensorflow.ops.layers import along, counted, padding, ranked
from tfc.frontends.tensorflow.ops.registry import Node, converts

TIE = 1e-5


def _windows(node: Node, shape: Shape, has_window_inputs: bool = False) -> nn.Windows:
    """Windows over the axes that are pooled at all, which makes the data format irrelevant."""
    rank, count = len(shape), len(node.inputs)
    given = [node.integers(count - 2), node.integers(count - 1)] if has_window_inputs else [None, None]
    sizes, steps = (along(node, name, range(rank), rank, items) for name, items in zip(("ksize", "strides"), given))
    margins = padding(node, range(rank), rank)
    is_padded = [not isinstance(margins, str) and margins[axis] != (0, 0) for axis in range(rank)]
    axes = [axis for axis in range(rank) if sizes[axis] > 1 or steps[axis] > 1 or is_padded[axis]]
    kept = margins if isinstance(margins, str) else [margins[axis] for axis in axes]
    return nn.Windows.over(node.builder, shape, axes, [sizes[a] for a in axes], [steps[a] for a in axes], None, kept)


def _pooled(node: Node, position: int, shape: Shape, windows: nn.Windows) -> Value:
    return tensor.expect_shape(ranked(node, position, len(shape)), windows.spread(windows.counts, shape))


@converts("MaxPool")
@converts("MaxPoolV2", has_window_inputs=True)
def _max_pool(node: Node, has_window_inputs: bool = False) -> Value:
    x = ranked(node, 0, 4)
    return nn.max_pool(x, _windows(node, x.shape, has_window_inputs))


@converts("MaxPoolGrad")
@converts("MaxPoolGradV2", has_window_inputs=True)
def _max_pool_gradient(node: Node, has_window_inputs: bool = False) -> Value:
    x = ranked(node, 0, 4)
    windows = _windows(node, x.shape, has_window_inputs)
    return nn.max_pool_gradient(x, nn.max_pool(x, windows), _pooled(node, 2, x.shape, windows), windows)


def _is_tied(x: Value, pooled: Value, windows: nn.Windows) -> Value:
    """In three dimensions, every element that is close to its window's maximum gets the whole cotangent."""
    return tensor.abs_(windows.read(x) - tensor.expand_dims(pooled, *windows.inner_axes(x.rank))) < TIE


@converts("MaxPool3D")
def _volume_max_pool(node: Node) -> Value:
    x = ranked(node, 0, 5)
    windows = _windows(node, x.shape)
    pooled = nn.max_pool(x, windows)

    def slope(tangent: Value) -> list[Value]:
        tied = tensor.select(_is_tied(x, pooled, windows), windows.read(tangent), 0)
        return [tensor.reduce_sum(tied, axes=windows.inner_axes(x.rank))]

    return node.builder.emit(ad.custom_jvp_op, [pooled, x], {"outputs": 1}, [slope])[0]


@converts("MaxPool3DGrad")
def _volume_max_pool_gradient(node: Node) -> Value:
    x = ranked(node, 0, 5)
    windows = _windows(node, x.shape)
    pooled, cotangent = (_pooled(node, position, x.shape, windows) for position in (1, 2))
    spread = tensor.expand_dims(cotangent, *windows.inner_axes(x.rank))
    return windows.add_back(tensor.select(_is_tied(x, pooled, windows), spread, 0), x.shape)


@converts("MaxPoolGradGrad")
@converts("MaxPoolGradGradV2", has_window_inputs=True)
@converts("MaxPool3DGradGrad", rank=5)
def _max_pool_tangent(node: Node, rank: int = 4, has_window_inputs: bool = False) -> Value:
    x = ranked(node, 0, rank)
    windows, tangent = _windows(node, x.shape, has_window_inputs), tensor.expect_shape(ranked(node, 2, x.rank), x.shape)
    picked = tensor.select(nn.is_first_maximum(x, nn.max_pool(x, windows), windows), windows.read(tangent), 0)
    return tensor.reduce_sum(picked, axes=windows.inner_axes(x.rank))


@converts("AvgPool", rank=4)
@converts("AvgPool3D", rank=5)
def _average_pool(node: Node, rank: int) -> Value:
    x = ranked(node, 0, rank)
    return nn.average_pool(x, _windows(node, x.shape))


@converts("AvgPoolGrad", rank=4)
@converts("AvgPool3DGrad", rank=5)
def _average_pool_gradient(node: Node, rank: int) -> Value:
    shape = counted(node, 0, rank)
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
