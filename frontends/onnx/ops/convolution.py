"""Convolution and pooling. Each moves the channels last and back, and the layout pass cancels the moves."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from tfc.dialects import image, nn, tensor
from tfc.dialects.core import Shape, Size, Value, i64, product
from tfc.frontends.onnx.nodes import Node, converts


def channels_last(x: Value) -> Value:
    return tensor.move_axis(x, 1, x.rank - 1)


def channels_first(x: Value) -> Value:
    return tensor.move_axis(x, x.rank - 1, 1)


def as_filter(weights: Value) -> Value:
    """[*window, input channels of a group, output channels], from the reverse order of the channels in front."""
    return tensor.transpose(weights, axes=[*range(2, weights.rank), 1, 0])


def _per_axis(node: Node, name: str, count: int, default: int) -> list[int]:
    items: list[int] = node.attr(name) or [default] * count
    if len(items) != count or min(items, default=default) < default:
        node.refuse(f"the attribute '{name}' must be {count} numbers of at least {default}, found {items}")
    return items


def _stated_margins(node: Node, count: int) -> list[tuple[Size, Size]]:
    pads = _per_axis(node, "pads", 2 * count, 0)
    return list(zip(pads[:count], pads[count:]))


def _auto_pad(node: Node) -> str:
    return node.option("auto_pad", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID") if node.attr("auto_pad") else "NOTSET"


def windows_over(node: Node, shape: Shape, sizes: Sequence[Size]) -> nn.Windows:
    """The windows that a node's attributes describe, on an image with its channels last."""
    count, mode = len(shape) - 2, _auto_pad(node)
    steps, dilations = _per_axis(node, "strides", count, 1), _per_axis(node, "dilations", count, 1)
    padding = _stated_margins(node, count) if mode == "NOTSET" else mode.partition("_")[0]
    windows = nn.Windows.over(node.builder, shape, range(1, count + 1), sizes, steps, dilations, padding)
    return replace(windows, before=windows.after, after=windows.before) if mode == "SAME_LOWER" else windows


def convolve(node: Node, x: Value, filter: Value) -> Value:
    """For an image with its channels last."""
    return nn.Convolution(windows_over(node, x.shape, filter.shape[:-2]), node.attr("group", 1)).apply(x, filter)


@converts("Conv", widens=True)
def _conv(node: Node, x: Value, weights: Value, bias: Value | None = None) -> Value:
    result = convolve(node, channels_last(x), as_filter(weights))
    return channels_first(result + bias if bias else result)


@converts("ConvTranspose", widens=True)
def _conv_transpose(node: Node, x: Value, weights: Value, bias: Value | None = None) -> Value:
    builder, count, mode = node.builder, x.rank - 2, _auto_pad(node)
    steps, dilations = _per_axis(node, "strides", count, 1), _per_axis(node, "dilations", count, 1)
    spans = zip(x.shape[2:], steps, weights.shape[2:], dilations, _per_axis(node, "output_padding", count, 0))
    whole = [(size - 1) * step + (width - 1) * dilation + 1 + extra for size, step, width, dilation, extra in spans]
    margins = _stated_margins(node, count) if mode == "NOTSET" else [(0, 0)] * count
    starts, sizes = [before for before, _ in margins], [size - sum(pair) for size, pair in zip(whole, margins)]
    if node.attr("output_shape") or mode.startswith("SAME"):
        sizes = node.attr("output_shape", [])[-count:] or [size * step for size, step in zip(x.shape[2:], steps)]
        excess = [tensor.compute_size(builder, tensor.maximum, full - size, 0) for full, size in zip(whole, sizes)]
        starts = [tensor.compute_size(builder, tensor.floordiv, cut + (mode != "SAME_UPPER"), 2) for cut in excess]
    result = nn.convolve_transposed(
        channels_last(x), as_filter(weights), steps, dilations, node.attr("group"), starts, sizes
    )
    return channels_first(result + bias if bias else result)


@converts("DeformConv", widens=True)
def _deformable_conv(
    node: Node, x: Value, weights: Value, offsets: Value, bias: Value | None = None, mask: Value | None = None
) -> Value:
    x, filter, mask = channels_last(x), as_filter(weights), mask and channels_last(mask)
    convolution = nn.Convolution(windows_over(node, x.shape, filter.shape[:-2]), node.attr("group", 1))
    result = image.convolve_deformed(convolution, x, filter, channels_last(offsets), mask, node.attr("offset_group", 1))
    return channels_first(result + bias if bias else result)


def _pooling_windows(node: Node, x: Value) -> tuple[nn.Windows, nn.Windows]:
    """The windows, and those that there would be without `ceil_mode`, under which the last may overhang."""
    plain = windows_over(node, x.shape, node.attr("kernel_shape"))
    return plain.rounded_up(node.builder, x.shape) if node.attr("ceil_mode") else plain, plain


@converts("MaxPool")
def _max_pool(node: Node, given: Value) -> list[Value]:
    x = channels_last(given)
    windows, _ = _pooling_windows(node, x)
    pooled = nn.max_pool(x, windows)
    if not node.wants(1):
        return [channels_first(pooled)]
    places, space = tensor.cast(nn.first_maxima(x, pooled, windows), dtype=i64), given.shape[2:]
    if node.attr("storage_order"):
        places = tensor.flat_indices(tensor.unravel(places, space)[::-1], space[::-1])
    planes = tensor.reshape(tensor.arange(node.builder, product(given.shape[:2])), shape=given.shape[:2])
    return [channels_first(pooled), channels_first(places) + tensor.along_rows(planes, x.rank) * product(space)]


@converts("AveragePool", widens=True)
def _average_pool(node: Node, given: Value) -> Value:
    x = channels_last(given)
    windows, plain = _pooling_windows(node, x)
    if node.attr("count_include_pad"):
        plain = windows if node.attr("pads_overhang") else plain
        overhang = tuple(whole - stated for whole, stated in zip(windows.after, plain.after))
        if any(dilation > 1 and width != 0 for dilation, width in zip(windows.dilations, overhang)):
            node.refuse("a dilated window that overhangs under count_include_pad has no mean that runtimes agree on")
        x, windows = plain.pad(x), replace(windows, before=(0,) * len(overhang), after=overhang)
    return channels_first(nn.average_pool(x, windows))


@converts("LpPool", widens=True)
def _norm_pool(node: Node, given: Value) -> Value:
    x = channels_last(given)
    windows, _ = _pooling_windows(node, x)
    return channels_first(nn.lp_norm(windows.read(x), node.attr("p"), windows.inner_axes(x.rank)))


@converts("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool", widens=True)
def _global_pool(node: Node, x: Value) -> Value:
    space = range(2, x.rank)
    if node.op == "GlobalLpPool":
        return tensor.expand_dims(nn.lp_norm(x, node.attr("p"), space), *space)
    reducer: Callable[..., Value] = tensor.mean if node.op == "GlobalAveragePool" else tensor.reduce_max
    return tensor.expand_dims(reducer(x, axes=space), *space)


@converts("MaxUnpool")
def _max_unpool(node: Node, x: Value, indices: Value, given: Value | None = None) -> Value:
    count = x.rank - 2
    spans = zip(
        x.shape[2:], _per_axis(node, "strides", count, 1), node.attr("kernel_shape"), _stated_margins(node, count)
    )
    shape = [*x.shape[:2], *((size - 1) * step + width - sum(pair) for size, step, width, pair in spans)]
    shape = node.sizes(given, x.rank) if given else shape
    zeros = tensor.full(node.builder, [product(shape)], 0, x.dtype)
    return tensor.reshape(tensor.scatter(zeros, x, indices), shape=shape)


@converts("Col2Im")
def _fold_patches(node: Node, patches: Value, space: Value, block: Value) -> Value:
    sizes = node.sizes(block)
    channels = tensor.remaining_size(node.builder, patches.shape[1:2], sizes)
    shape = (patches.shape[0], *node.sizes(space), channels)
    windows, count = windows_over(node, shape, sizes), len(sizes)
    split = tensor.reshape(patches, shape=[shape[0], channels, *sizes, *windows.counts])
    ordered = tensor.transpose(split, axes=[0, *range(2 + count, split.rank), *range(1, 2 + count)])
    return channels_first(windows.add_back(ordered, shape))
