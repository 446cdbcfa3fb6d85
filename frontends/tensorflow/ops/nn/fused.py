"""The ops that TensorFlow's graph optimisers make out of several. Each is converted as the ops that it replaced."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from tfc.dialects import nn, tensor
from tfc.dialects.core import Value
from tfc.frontends.tensorflow.ops.layers import channel_axis, per_channel
from tfc.frontends.tensorflow.ops.nn.activations import ACTIVATIONS
from tfc.frontends.tensorflow.ops.nn.normalisation import BATCH_NORM_OUTPUTS, EPSILON
from tfc.frontends.tensorflow.ops.operands import option
from tfc.frontends.tensorflow.ops.registry import CONVERTERS, Node, converts

TAILS: dict[str, Callable[[Value], Value]] = {
    **ACTIVATIONS,
    "GeluApproximate": partial(nn.gelu, approximate=True),
    "GeluExact": nn.gelu,
    "Sigmoid": tensor.sigmoid,
    "Tanh": tensor.tanh,
    "_FusedHardSwish": lambda x: x * nn.relu6(x + 3) / 6,
    "_MklSwish": nn.silu,
}
# How many further inputs each of these takes.
ARGUMENTS = {"Add": 1, "BiasAdd": 1, "FusedBatchNorm": 4, "LeakyRelu": 0}


def _convert(node: Node, op: str, *inputs: Value, **attrs: Any) -> Any:
    return CONVERTERS[op](replace(node, op=op, inputs=inputs, attrs=attrs or node.attrs))


@converts("_FusedConv2D", product="Conv2D")
@converts("_FusedConv3D", product="Conv3D")
@converts("_FusedDepthwiseConv2dNative", product="DepthwiseConv2dNative")
@converts("_FusedMatMul", product="MatMul")
def _product_and_tail(node: Node, product: str) -> Value:
    option(node, "filter_format", ["HWIO"], "HWIO")
    steps, arguments = list(node.attr("fused_ops", ())), node.inputs[2:]
    if set(steps) - {*TAILS, *ARGUMENTS} or sum(ARGUMENTS.get(step, 0) for step in steps) != len(arguments):
        node.refuse(f"the attribute 'fused_ops' is {steps}, which is not supported with {len(arguments)} arguments")
    x: Value = _convert(node, product, *node.inputs[:2])
    for step in steps:
        own, arguments = arguments[: ARGUMENTS.get(step, 0)], arguments[ARGUMENTS.get(step, 0) :]
        if step == "FusedBatchNorm":
            scale, offset, centre, variance = (per_channel(vector, x, channel_axis(node, x.rank)) for vector in own)
            x = nn.batch_norm(x, centre, variance, scale, offset, node.attr("epsilon", EPSILON))
        elif step == "LeakyRelu":
            x = nn.leaky_relu(x, node.attr("leakyrelu_alpha", 0.2))
        else:
            x = _convert(node, step, x, *own) if own else TAILS[step](x)
    return x


@converts("_FusedBatchNormEx", outputs=BATCH_NORM_OUTPUTS)
def _batch_norm_and_tail(node: Node) -> list[Value]:
    y, *statistics = _convert(node, "FusedBatchNormV3", *node.inputs[:5])
    y = sum(node.inputs[5:], y)
    is_rectified = option(node, "activation_mode", ["Identity", "Relu"], "Identity") == "Relu"
    return [nn.relu(y) if is_rectified else y, *statistics]


@converts("FusedPadConv2D", "FusedResizeAndPadConv2D")
def _padded_convolution(node: Node) -> Any:
    image, *size, margins, filter = node.inputs
    if size:
        resized = _convert(node, "ResizeBilinear", image, *size, align_corners=node.attr("resize_align_corners", False))
        image = tensor.cast(resized, dtype=filter.dtype)
    return _convert(node, "Conv2D", _convert(node, "MirrorPad", image, margins), filter)
