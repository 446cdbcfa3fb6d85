"""Activations and their gradients, biases, softmax and the losses."""

from __future__ import annotations

import math
from collections.abc import Callable

from tfc.dialects import ad, nn, tensor
from tfc.dialects.core import Value, f32, i64
from tfc.dialects.nn.activations import SELU_ALPHA, SELU_SCALE
from tfc.frontends.tensorflow.ops.layers import channel_axis, masked, other_axes, per_channel, ranked, with_channels_of
from tfc.frontends.tensorflow.ops.registry import Node, converts

ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "Relu": nn.relu,
    "Relu6": nn.relu6,
    "Elu": nn.elu,
    "Selu": nn.selu,
    "Softplus": nn.softplus,
    "Softsign": nn.softsign,
}

# Each takes the cotangent, and the activation's input x or its output y.
GRADIENTS: dict[str, Callable[[Value, Value], Value]] = {
    "ReluGrad": lambda dy, x: masked(dy, x > 0),
    "Relu6Grad": lambda dy, x: masked(dy, (x > 0) & (x < 6)),
    "EluGrad": lambda dy, y: tensor.select(y < 0, dy * (y + 1), dy),
    "SeluGrad": lambda dy, y: dy * tensor.select(y >= 0, SELU_SCALE, y + SELU_SCALE * SELU_ALPHA),
    "SoftplusGrad": lambda dy, x: dy * tensor.sigmoid(x),
    "SoftsignGrad": lambda dy, x: dy / tensor.pow_(1 + tensor.abs_(x), 2),
}


@converts(*ACTIVATIONS)
def _activation(node: Node) -> Value:
    return ACTIVATIONS[node.op](node.inputs[0])


@converts(*GRADIENTS)
def _activation_gradient(node: Node) -> Value:
    return GRADIENTS[node.op](node.inputs[0], node.inputs[1])


@converts("LeakyRelu")
def _leaky_relu(node: Node) -> Value:
    return nn.leaky_relu(node.inputs[0], node.attr("alpha", 0.2))


@converts("LeakyReluGrad")
def _leaky_relu_gradient(node: Node) -> Value:
    cotangent, x = node.inputs
    return tensor.select(x > 0, cotangent, cotangent * node.attr("alpha", 0.2))


@converts("BiasAdd", "BiasAddV1")
def _bias_add(node: Node) -> Value:
    x: Value = node.inputs[0]
    bias, axis = ranked(node, 1, 1), channel_axis(node, x.rank)
    x = with_channels_of(bias, x, axis)
    return x + per_channel(bias, x, axis)


@converts("BiasAddGrad")
def _bias_gradient(node: Node) -> Value:
    (cotangent,) = node.inputs
    return tensor.reduce_sum(cotangent, axes=other_axes(cotangent, channel_axis(node, cotangent.rank)))


@converts("Softmax", "LogSoftmax")
def _softmax(node: Node) -> Value:
    (x,) = node.inputs
    wide = tensor.cast(x, dtype=f32) if x.dtype.is_half else x
    return tensor.cast((nn.softmax if node.op == "Softmax" else nn.log_softmax)(wide, axes=[x.rank - 1]), dtype=x.dtype)


@converts("SoftmaxCrossEntropyWithLogits", outputs=("loss", "backprop"))
def _cross_entropy(node: Node) -> list[Value]:
    logits, labels = tensor.align(*node.inputs)
    shape = (logits - labels).shape
    if len(shape) != 2:
        node.refuse(f"the logits and labels must broadcast to a matrix, found {logits.type} and {labels.type}")
    logits, labels = tensor.broadcast_to(logits, shape), tensor.broadcast_to(labels, shape)
    # TensorFlow's gradient is softmax - labels even where the labels do not sum to 1. This zero supplies the rest.
    surplus = ad.stop(1 - tensor.reduce_sum(labels, axes=[1])) * nn.logsumexp(logits, axes=[1])
    rest = ad.with_slope_of(surplus, tensor.zeros_like(surplus))
    # TensorFlow's 0 * log(0) is NaN, too.
    is_undefined = tensor.reduce_max(tensor.eq(labels, 0) & ~(nn.log_softmax(logits, axes=[1]) > -math.inf), axes=[1])
    rest = tensor.select(is_undefined, math.nan, rest)
    return [nn.cross_entropy(logits, labels) + rest, nn.softmax(logits, axes=[1]) - labels]


@converts("SparseSoftmaxCrossEntropyWithLogits", outputs=("loss", "backprop"))
def _sparse_cross_entropy(node: Node) -> list[Value]:
    logits, labels = ranked(node, 0, 2), ranked(node, 1, 1)
    wanted = tensor.cast(tensor.one_hot(labels, logits.shape[1]), dtype=logits.dtype)
    return [nn.sparse_cross_entropy(logits, labels), nn.softmax(logits, axes=[1]) - wanted]


@converts("L2Loss")
def _l2_loss(node: Node) -> Value:
    (x,) = node.inputs
    return tensor.reduce_sum(x * x, axes=range(x.rank)) * 0.5


@converts("InTopK", "InTopKV2")
def _in_top_k(node: Node) -> Value:
    """False where the target is no class, or where a score is not finite."""
    scores, targets = ranked(node, 0, 2), ranked(node, 1, 1)
    k = node.attr("k") if node.op == "InTopK" else tensor.cast(ranked(node, 2, 0), dtype=i64)
    own = tensor.reduce_max(tensor.select(tensor.one_hot(targets, scores.shape[1]), scores, -math.inf), axes=[1])
    better = tensor.reduce_sum(tensor.cast(scores > tensor.expand_dims(own, 1), dtype=i64), axes=[1])
    return (better < k) & (own > -math.inf) & tensor.reduce_min(tensor.abs_(scores) < math.inf, axes=[1])
