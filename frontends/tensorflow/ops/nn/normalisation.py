"""Batch normalisation and local response normalisation, and their gradients."""

from __future__ import annotations

from tfc.dialects import ad, nn, tensor
from tfc.dialects.core import Value, product
from tfc.frontends.tensorflow.ops.layers import channel_axis, other_axes, per_channel, ranked, with_channels_of
from tfc.frontends.tensorflow.ops.registry import Node, converts

EPSILON = 1e-4
BATCH_NORM_OUTPUTS = ("y", "batch_mean", "batch_variance", "reserve_space_1", "reserve_space_2", "reserve_space_3")
BATCH_NORM_GRADIENTS = ("x_backprop", "scale_backprop", "offset_backprop")


@converts("FusedBatchNorm", "FusedBatchNormV2", outputs=BATCH_NORM_OUTPUTS[:5])
def _batch_norm(node: Node) -> list[Value]:
    """The statistics that are given, and those that are returned, are constants to TensorFlow's gradient."""
    given, scale, offset = ranked(node, 0, 4, 5), ranked(node, 1, 1), ranked(node, 2, 1)
    x, axis = tensor.cast(given, dtype=scale.dtype), channel_axis(node, given.rank)
    x, axes = with_channels_of(scale, x, axis), other_axes(x, axis)
    used = running = [ad.stop(statistic) for statistic in node.inputs[3:5]]
    if node.attr("is_training", True):
        used = [tensor.flatten(statistic) for statistic in nn.moments(x, axes)]
        count = node.builder.constant(product(x.shape[other] for other in axes), x.dtype)
        unbiased = [ad.stop(used[0]), ad.stop(used[1]) * (count / tensor.maximum(count - 1, 1))]
        share = node.attr("exponential_avg_factor", 1.0)
        running = unbiased if share == 1 else [old * (1 - share) + new * share for old, new in zip(running, unbiased)]
    centre, variance, scale, offset = (per_channel(vector, x, axis) for vector in (*used, scale, offset))
    y = nn.batch_norm(x, centre, variance, scale, offset, node.attr("epsilon", EPSILON))
    return [tensor.cast(y, dtype=given.dtype), *running, *used]


@converts("FusedBatchNormV3", outputs=BATCH_NORM_OUTPUTS)
def _batch_norm_v3(node: Node) -> list[Value]:
    results = _batch_norm(node)
    return [*results, node.builder.constant(0, results[1].dtype)]


@converts("FusedBatchNormGradV3", outputs=(*BATCH_NORM_GRADIENTS, "reserve_space_4", "reserve_space_5"))
@converts(
    "FusedBatchNormGrad", "FusedBatchNormGradV2", outputs=(*BATCH_NORM_GRADIENTS, "reserve_space_3", "reserve_space_4")
)
def _batch_norm_gradient(node: Node) -> list[Value]:
    given, dtype = ranked(node, 1, 4, 5), node.inputs[2].dtype
    x, cotangent = tensor.cast(given, dtype=dtype), tensor.cast(ranked(node, 0, given.rank), dtype=dtype)
    axis = channel_axis(node, x.rank)
    axes, (scale, centre, variance) = other_axes(x, axis), (per_channel(item, x, axis) for item in node.inputs[2:5])
    precision = 1 / tensor.sqrt(variance + node.attr("epsilon", EPSILON))
    standard = (x - centre) * precision
    d_scale, d_offset = (tensor.reduce_sum(terms, axes=axes) for terms in (cotangent * standard, cotangent))
    if node.attr("is_training", True):
        count = product(x.shape[other] for other in axes)
        cotangent = (
            cotangent - per_channel(d_offset / count, x, axis) - standard * per_channel(d_scale / count, x, axis)
        )
    unused = tensor.full(node.builder, [0], 0, dtype)
    return [tensor.cast(cotangent * (scale * precision), dtype=given.dtype), d_scale, d_offset, unused, unused]


@converts("BatchNormWithGlobalNormalization")
def _global_norm(node: Node) -> Value:
    x, centre, variance, offset, scale = node.inputs
    factor = scale if node.attr("scale_after_normalization") else 1
    return nn.batch_norm(x, centre, variance, factor, offset, node.attr("variance_epsilon"))


@converts("BatchNormWithGlobalNormalizationGrad", outputs=("dx", "dm", "dv", "db", "dg"))
def _global_norm_gradient(node: Node) -> list[Value]:
    x, centre, variance, scale, cotangent = node.inputs
    is_scaled, widened = node.attr("scale_after_normalization"), variance + node.attr("variance_epsilon")
    precision = 1 / tensor.sqrt(widened)
    slope = precision * scale if is_scaled else precision
    total, moment = (tensor.reduce_sum(terms, axes=[0, 1, 2]) for terms in (cotangent, cotangent * (x - centre)))
    d_scale = moment * precision if is_scaled else tensor.zeros_like(scale)
    return [cotangent * slope, -total * slope, -0.5 * moment * slope / widened, total, d_scale]


def _sum_neighbours(node: Node, x: Value) -> Value:
    return nn.sum_neighbours(x, 3, 2 * node.attr("depth_radius", 5) + 1)


def _response(node: Node, x: Value) -> Value:
    return tensor.add(node.attr("bias", 1.0), _sum_neighbours(node, x * x) * node.attr("alpha", 1.0))


@converts("LRN")
def _local_norm(node: Node) -> Value:
    x = ranked(node, 0, 4)
    return x * tensor.pow_(_response(node, x), -node.attr("beta", 0.5))


@converts("LRNGrad")
def _local_norm_gradient(node: Node) -> Value:
    cotangent, x, y = (ranked(node, position, 4) for position in range(3))
    response, alpha, beta = _response(node, x), node.attr("alpha", 1.0), node.attr("beta", 0.5)
    through_neighbours = x * _sum_neighbours(node, cotangent * y / response)
    return tensor.sub(cotangent * tensor.pow_(response, -beta), through_neighbours * (2 * alpha * beta))
