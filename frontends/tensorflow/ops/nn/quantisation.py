"""Fake quantisation: the `FakeQuant` and `QuantizeAndDequantize` families."""

from __future__ import annotations

from tfc.dialects import ad, quant, tensor
from tfc.dialects.core import (
    Value,
    f32,
)
from tfc.frontends.tensorflow.ops import operands
from tfc.frontends.tensorflow.ops.operands import expands
from tfc.frontends.tensorflow.ops.registry import Node, converts


def _grid(node: Node) -> quant.Grid:
    stated = [node.builder.constant(node.attr(name, bound), f32) for name, bound in (("min", -6), ("max", 6))]
    (low, high), bits = stated if "Args" in node.op else node.inputs[-2:], node.attr("num_bits", 8)
    if not 2 <= bits <= 16:
        node.refuse(f"the attribute 'num_bits' must be from 2 to 16, found {bits}")
    return quant.Grid(low, high, bits, node.attr("narrow_range", False))


@converts("FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def _quantise(node: Node) -> Value:
    return _grid(node).round(node.inputs[0])


@converts("FakeQuantWithMinMaxArgsGradient", outputs=("backprops",))
@converts(
    "FakeQuantWithMinMaxVarsGradient",
    "FakeQuantWithMinMaxVarsPerChannelGradient",
    outputs=("backprops_wrt_input", "backprop_wrt_min", "backprop_wrt_max"),
)
def _quantise_gradients(node: Node) -> list[Value]:
    (cotangent, x), grid = node.inputs[:2], _grid(node)
    sides = x < grid.low, x > grid.high
    bounds = [tensor.sum_to(tensor.select(side, cotangent, 0), grid.low.shape) for side in sides]
    return [tensor.select(sides[0] | sides[1], 0, cotangent), *([] if "Args" in node.op else bounds)]


def _shared_axes(node: Node, x: Value) -> list[int]:
    """The axes along which one range serves. The attribute -1 names no axis."""
    return [axis for axis in range(x.rank) if axis != node.attr("axis", -1)]


def _per_channel(node: Node, x: Value, bound: Value) -> Value:
    return tensor.expand_dims(bound, *_shared_axes(node, x)) if bound.rank else bound


def _rounded(node: Node, x: Value, low: Value, high: Value, bits: int) -> Value:
    if not x.dtype.is_float:
        node.refuse(f"input 0 must hold floats, found {x.type}")
    is_given = node.attr("range_given", node.op.endswith("V3"))
    if not is_given:
        low, high = (extreme(x, axes=_shared_axes(node, x)) for extreme in (tensor.reduce_min, tensor.reduce_max))
    low, high = _per_channel(node, x, low), _per_channel(node, x, high)
    is_signed = node.attr("signed_input", True)
    if not is_signed < bits < 62:
        node.refuse(f"the attribute 'num_bits' is out of range, found {bits}")
    first = int(node.attr("narrow_range", False)) - 2 ** (bits - 1) if is_signed else 0
    last = 2 ** (bits - is_signed) - 1
    default = "HALF_UP" if node.op == "QuantizeAndDequantize" else "HALF_TO_EVEN"
    mode = operands.option(node, "round_mode", ["HALF_TO_EVEN", "HALF_UP"], default)
    return quant.round_to_range(x, low, high, (first, last), is_given, mode == "HALF_UP")


def _is_inside(node: Node, x: Value, low: Value, high: Value) -> Value:
    return (x >= _per_channel(node, x, low)) & (x <= _per_channel(node, x, high))


@expands("QuantizeAndDequantize")
def _round_to_stated_range(node: Node, x: Value) -> Value:
    low, high = (node.builder.constant(node.attr(name, 0), x.dtype) for name in ("input_min", "input_max"))
    return ad.with_slope_of(x, _rounded(node, x, low, high, node.attr("num_bits", 8)))


@expands("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3", "QuantizeAndDequantizeV4")
def _round_to_range(node: Node, x: Value, low: Value, high: Value, bits: Value | None = None) -> Value:
    count = operands.integer(node, bits) if bits else node.attr("num_bits", 8)
    passed = tensor.select(_is_inside(node, x, low, high), x, ad.stop(x)) if node.op.endswith("V4") else x
    return ad.with_slope_of(passed, _rounded(node, x, low, high, count))


@expands("QuantizeAndDequantizeV4Grad", outputs=("input_backprop", "input_min_backprop", "input_max_backprop"))
def _rounding_gradient(node: Node, dy: Value, x: Value, low: Value, high: Value) -> list[Value]:
    return [tensor.select(_is_inside(node, x, low, high), dy, 0), tensor.zeros_like(low), tensor.zeros_like(high)]
