"""The `QuantizeAndDequantize` family: floats rounded to a grid that is symmetric about zero, or starts there."""

from __future__ import annotations

import numpy as np

from tfc.dialects import ad, tensor
from tfc.dialects.core import Value
from tfc.frontends.tensorflow.ops import operands
from tfc.frontends.tensorflow.ops.layers import with_slope_of
from tfc.frontends.tensorflow.ops.operands import expands
from tfc.frontends.tensorflow.ops.registry import Node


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
    is_signed, largest = node.attr("signed_input", True), float(np.finfo(x.dtype.numpy).max)
    if not is_signed < bits < 62:
        node.refuse(f"the attribute 'num_bits' is out of range, found {bits}")
    first = int(node.attr("narrow_range", False)) - 2 ** (bits - 1) if is_signed else 0
    last = 2 ** (bits - is_signed) - 1
    from_low, from_high = (tensor.select(n * end > 0, n / end, largest) for n, end in ((first, low), (last, high)))
    low_binds = from_low < from_high
    scale, step = tensor.minimum(from_low, from_high), tensor.select(low_binds, low / first, high / last)
    if is_given:
        x = tensor.maximum(tensor.minimum(x, last * step), first * step)
    default = "HALF_UP" if node.op == "QuantizeAndDequantize" else "HALF_TO_EVEN"
    if operands.option(node, "round_mode", ["HALF_TO_EVEN", "HALF_UP"], default) == "HALF_UP":
        return tensor.floor(x * scale + 0.5) * step
    return tensor.round_(x * scale) * step


def _is_inside(node: Node, x: Value, low: Value, high: Value) -> Value:
    return (x >= _per_channel(node, x, low)) & (x <= _per_channel(node, x, high))


@expands("QuantizeAndDequantize")
def _round_to_stated_range(node: Node, x: Value) -> Value:
    low, high = (node.builder.constant(node.attr(name, 0), x.dtype) for name in ("input_min", "input_max"))
    return with_slope_of(x, _rounded(node, x, low, high, node.attr("num_bits", 8)))


@expands("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3", "QuantizeAndDequantizeV4")
def _round_to_range(node: Node, x: Value, low: Value, high: Value, bits: Value | None = None) -> Value:
    count = operands.integer(node, bits) if bits else node.attr("num_bits", 8)
    passed = tensor.select(_is_inside(node, x, low, high), x, ad.stop(x)) if node.op.endswith("V4") else x
    return with_slope_of(passed, _rounded(node, x, low, high, count))


@expands("QuantizeAndDequantizeV4Grad", outputs=("input_backprop", "input_min_backprop", "input_max_backprop"))
def _rounding_gradient(node: Node, dy: Value, x: Value, low: Value, high: Value) -> list[Value]:
    return [tensor.select(_is_inside(node, x, low, high), dy, 0), tensor.zeros_like(low), tensor.zeros_like(high)]
