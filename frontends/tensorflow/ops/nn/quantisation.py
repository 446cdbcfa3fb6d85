"""Fake quantisation: the `FakeQuant` and `QuantizeAndDequantize` families."""

from __future__ import annotations

from tfc.dialects import ad, quant, tensor
from tfc.dialects.core import (
    Value,
    f32,
)
from tfc.frontends.tensorflow.ops import operands
from tfc.frontends.tensorflow.ops.layers import masked
from tfc.frontends.tensorflow.ops.operands import expands
from tfc.frontends.tensorflow.ops.registry import Node, converts


def _grid(node: Node, has_bound_inputs: bool) -> quant.Grid:
    stated = [node.builder.constant(node.attr(name, bound), f32) for name, bound in (("min", -6), ("max", 6))]
    (low, high), bits = node.inputs[-2:] if has_bound_inputs else stated, node.attr("num_bits", 8)
    if not 2 <= bits <= 16:
        node.refuse(f"the attribute 'num_bits' must be from 2 to 16, found {bits}")
    if not has_bound_inputs and node.attr("min", -6) >= node.attr("max", 6):
        node.refuse("the attribute 'min' must be less than 'max'")
    return quant.Grid(low, high, bits, node.attr("narrow_range", False))


@converts("FakeQuantWithMinMaxArgs", has_bound_inputs=False)
@converts("FakeQuantWithMinMaxVars", divides=True)
@converts("FakeQuantWithMinMaxVarsPerChannel")
def _quantise(node: Node, has_bound_inputs: bool = True, divides: bool = False) -> Value:
    return _grid(node, has_bound_inputs).round(node.inputs[0], divides)


@converts("FakeQuantWithMinMaxArgsGradient", outputs=("backprops",), has_bound_inputs=False)
@converts(
    "FakeQuantWithMinMaxVarsGradient",
    "FakeQuantWithMinMaxVarsPerChannelGradient",
    outputs=("backprops_wrt_input", "backprop_wrt_min", "backprop_wrt_max"),
)
def _quantise_gradients(node: Node, has_bound_inputs: bool = True) -> list[Value]:
    (cotangent, x), grid = node.inputs[:2], _grid(node, has_bound_inputs)
    sides = (x < grid.low, x > grid.high) if has_bound_inputs else ()
    bounds = [tensor.sum_to(masked(cotangent, side), grid.low.shape) for side in sides]
    return [masked(cotangent, ((x >= grid.low) & (x <= grid.high)) | grid.is_unset), *bounds]


def _shared_axes(node: Node, x: Value) -> list[int]:
    """The axes along which one range serves. The attribute -1 names no axis."""
    return [axis for axis in range(x.rank) if axis != node.attr("axis", -1)]


def _per_channel(node: Node, x: Value, bound: Value) -> Value:
    return tensor.expand_dims(bound, *_shared_axes(node, x)) if bound.rank else bound


def _rounded(node: Node, x: Value, low: Value, high: Value, bits: int, is_given: bool, mode: str) -> Value:
    """`is_given` and `mode` are the op's defaults for `range_given` and `round_mode`."""
    if not x.dtype.is_float:
        node.refuse(f"input 0 must hold floats, found {x.type}")
    is_given = node.attr("range_given", is_given)
    if not is_given:
        low, high = (extreme(x, axes=_shared_axes(node, x)) for extreme in (tensor.reduce_min, tensor.reduce_max))
    low, high = _per_channel(node, x, low), _per_channel(node, x, high)
    is_signed = node.attr("signed_input", True)
    if not is_signed < bits < 62:
        node.refuse(f"the attribute 'num_bits' is out of range, found {bits}")
    first = int(node.attr("narrow_range", False)) - 2 ** (bits - 1) if is_signed else 0
    last = 2 ** (bits - is_signed) - 1
    mode = operands.option(node, "round_mode", ["HALF_TO_EVEN", "HALF_UP"], mode)
    return quant.round_to_range(x, low, high, (first, last), is_given, mode == "HALF_UP")


def _is_inside(node: Node, x: Value, low: Value, high: Value) -> Value:
    return (x >= _per_channel(node, x, low)) & (x <= _per_channel(node, x, high))


@expands("QuantizeAndDequantize")
def _round_to_stated_range(node: Node, x: Value) -> Value:
    low, high = (node.builder.constant(node.attr(name, 0), x.dtype) for name in ("input_min", "input_max"))
    return ad.with_slope_of(x, _rounded(node, x, low, high, node.attr("num_bits", 8), False, "HALF_UP"))


@expands("QuantizeAndDequantizeV2")
@expands("QuantizeAndDequantizeV3", is_given=True)
@expands("QuantizeAndDequantizeV4", clips_gradient=True)
def _round_to_range(
    node: Node,
    x: Value,
    low: Value,
    high: Value,
    bits: Value | None = None,
    *,
    is_given: bool = False,
    clips_gradient: bool = False,
) -> Value:
    count = operands.integer(node, bits) if bits else node.attr("num_bits", 8)
    passed = tensor.select(_is_inside(node, x, low, high), x, ad.stop(x)) if clips_gradient else x
    return ad.with_slope_of(passed, _rounded(node, x, low, high, count, is_given, "HALF_TO_EVEN"))


@expands("QuantizeAndDequantizeV4Grad", outputs=("input_backprop", "input_min_backprop", "input_max_backprop"))
def _rounding_gradient(node: Node, dy: Value, x: Value, low: Value, high: Value) -> list[Value]:
    return [tensor.select(_is_inside(node, x, low, high), dy, 0), tensor.zeros_like(low), tensor.zeros_like(high)]
