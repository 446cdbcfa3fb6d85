"""Convolutions and their gradients, morphological dilation, and patches."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from tfc.dialects import ad, nn, tensor
from tfc.dialects.core import Shape, Value, product
from tfc.frontends.tensorflow.ops.layers import along, channel_axis, counted, padding, ranked
from tfc.frontends.tensorflow.ops.registry import Node, converts


class _Layer:
    """A node's attributes, in the terms of `nn.Convolution`: channels last, and a depthwise filter as groups."""

    def __init__(self, node: Node, rank: int = 4, is_depthwise: bool = False, is_given_tensor: bool = False) -> None:
        """With `is_given_tensor`, a gradient op has the tensor whose gradient it computes, and not just its shape."""
        self.node, self.rank, self.is_depthwise, self.is_given_tensor = node, rank, is_depthwise, is_given_tensor
        self.channels = channel_axis(node, self.rank)
        self.space = [axis for axis in range(1, self.rank) if axis != self.channels]

    def image(self, position: int) -> Value:
        return self.channels_last(ranked(self.node, position, self.rank))

    def channels_last(self, x: Value) -> Value:
        return tensor.move_axis(x, self.channels, self.rank - 1)

    def restore(self, x: Value) -> Value:
        return tensor.move_axis(x, self.rank - 1, self.channels)

    def given_shape(self, position: int) -> Shape:
        node = self.node
        return ranked(node, position, self.rank).shape if self.is_given_tensor else counted(node, position, self.rank)

    def grouped(self, filter: Shape) -> Shape:
        return nn.depthwise_as_grouped(filter) if self.is_depthwise else filter

    def convolution(self, image: Shape, filter: Shape) -> nn.Convolution:
        node, space, rank = self.node, self.space, self.rank
        strides = along(node, "strides", space, rank)
        dilations = along(node, "dilations", space, rank, node.attr("dilations", ()) or [1] * rank)
        groups = filter[-2] if self.is_depthwise else None
        margins = padding(node, space, rank)
        return nn.Convolution.of(node.builder, image, self.grouped(filter), strides, dilations, margins, groups)

    def apply(self, image: Value, filter: Value) -> Value:
        grouped = tensor.reshape(filter, shape=self.grouped(filter.shape))
        return self.restore(self.convolution(image.shape, filter.shape).apply(image, grouped))


@converts("Conv2D")
@converts("Conv3D", rank=5)
@converts("DepthwiseConv2dNative", is_depthwise=True)
def _convolve(node: Node, **form: Any) -> Value:
    layer = _Layer(node, **form)
    return layer.apply(layer.image(0), ranked(node, 1, layer.rank))


@converts("Conv")
def _convolve_batches(node: Node) -> Value:
    filter, count = ranked(node, 1, 3, 4, 5), node.attr("batch_dims", 1)
    layer, image = _Layer(node, filter.rank), ranked(node, 0, filter.rank - 1 + count)
    batch = image.shape[:count]
    result = layer.apply(
        layer.channels_last(tensor.reshape(image, shape=[product(batch), *image.shape[count:]])), filter
    )
    return tensor.reshape(result, shape=[*batch, *result.shape[1:]])


@converts("Conv2DBackpropInput")
@converts("Conv2DBackpropInputV2", is_given_tensor=True)
@converts("Conv3DBackpropInput", rank=5, is_given_tensor=True)
@converts("Conv3DBackpropInputV2", rank=5)
@converts("DepthwiseConv2dNativeBackpropInput", is_depthwise=True)
def _image_gradient(node: Node, **form: Any) -> Value:
    layer = _Layer(node, **form)
    filter, cotangent = ranked(node, 1, layer.rank), layer.image(2)
    if node.op == "Conv2DBackpropInput" and node.inputs[0].shape == (2,):
        space, channels = node.sizes(0), filter.shape[-2]
    else:
        given = layer.given_shape(0)
        space, channels = tuple(given[axis] for axis in layer.space), given[layer.channels]
        cotangent = tensor.expect(cotangent, axis=0, size=given[0])
    shape = (cotangent.shape[0], *space, channels)
    grouped = tensor.reshape(filter, shape=layer.grouped(filter.shape))
    return layer.restore(layer.convolution(shape, filter.shape).image_gradient(grouped, cotangent, shape))


@converts("Conv2DBackpropFilter")
@converts("Conv2DBackpropFilterV2", is_given_tensor=True)
@converts("Conv3DBackpropFilter", rank=5, is_given_tensor=True)
@converts("Conv3DBackpropFilterV2", rank=5)
@converts("DepthwiseConv2dNativeBackpropFilter", is_depthwise=True)
def _filter_gradient(node: Node, **form: Any) -> Value:
    layer = _Layer(node, **form)
    image, shape = layer.image(0), layer.given_shape(1)
    gradient = layer.convolution(image.shape, shape).filter_gradient(image, layer.image(2), layer.grouped(shape))
    return tensor.reshape(gradient, shape=shape)


def _sampled_windows(node: Node, image: Value, sizes: Sequence[int] | Shape) -> nn.Windows:
    space, rank = range(1, image.rank - 1), image.rank
    strides, rates = (
        along(node, "strides", space, rank),
        along(node, "rates", space, rank, node.attr("rates", [1] * rank)),
    )
    return nn.Windows.over(node.builder, image.shape, space, sizes, strides, rates, padding(node, space, rank))


@converts("ExtractImagePatches", "ExtractVolumePatches")
def _patches(node: Node) -> Value:
    image = ranked(node, 0, 4 if node.op == "ExtractImagePatches" else 5)
    last = image.rank - 1
    patches = _sampled_windows(node, image, along(node, "ksizes", range(1, last), image.rank)).read(image)
    ordered = tensor.move_axis(patches, last, patches.rank - 1)
    return tensor.reshape(ordered, shape=[*ordered.shape[:last], product(ordered.shape[last:])])


def _dilate(node: Node, image: Value, filter: Value) -> Value:
    patches = _sampled_windows(node, image, filter.shape[:2]).read(image, tensor.identity("max", image.dtype))
    sums = patches + tensor.move_axis(filter, 2, 0)
    if not image.dtype.is_float:
        is_inside = _sampled_windows(node, image, filter.shape[:2]).read(tensor.eq(image, image), False)
        sums = tensor.select(is_inside, sums, patches)
    # Pooling, unlike a reduction, gives all of the gradient to the first maximum.
    whole = nn.Windows.over(node.builder, sums.shape, [4, 5], filter.shape[:2])
    return tensor.squeeze(nn.max_pool(sums, whole), 4, 5)


@converts("Dilation2D")
def _dilation(node: Node) -> Value:
    return _dilate(node, ranked(node, 0, 4), ranked(node, 1, 3))


@converts("Dilation2DBackpropInput")
def _dilation_image_gradient(node: Node) -> Value:
    return ad.pull_back(partial(_dilate, node, filter=ranked(node, 1, 3)), ranked(node, 0, 4), ranked(node, 2, 4))


@converts("Dilation2DBackpropFilter")
def _dilation_filter_gradient(node: Node) -> Value:
    return ad.pull_back(partial(_dilate, node, ranked(node, 0, 4)), ranked(node, 1, 3), ranked(node, 2, 4))
