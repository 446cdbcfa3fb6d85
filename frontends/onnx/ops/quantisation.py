"""Linear quantisation, and the products and convolutions of 8-bit integers."""

from __future__ import annotations

from tfc.dialects import quant, tensor
from tfc.dialects.core import Value, f32, u8
from tfc.frontends.onnx.items import Item, Packed
from tfc.frontends.onnx.nodes import Node, converts, widened
from tfc.frontends.onnx.ops.arithmetic import matmul
from tfc.frontends.onnx.ops.convolution import as_filter, channels_first, channels_last, convolve
from tfc.frontends.onnx.tensors import PACKED


def whole(parameter: Value) -> Value:
    """A scale or a zero point with one element, as a scalar."""
    return tensor.reshape(parameter, shape=[]) if parameter.type.leaf.count == 1 else parameter


def _against(node: Node, parameter: Value, x: Value) -> Value:
    """A scale or a zero point for the whole tensor, for each slice along an axis, or for each block along one."""
    if parameter.type.leaf.count == 1:
        return whole(parameter)
    axis = node.axis(node.attr("axis", 1), x.rank)
    if block := node.attr("block_size"):
        return quant.spread_blocks(parameter, axis, block, x.shape[axis])
    node.require_rank(parameter, 1)
    return tensor.along_rows(parameter, x.rank - axis)


@converts("QuantizeLinear", takes_items=True)
def quantize_linear(node: Node, x: Value, scale: Value, zero: Item | None = None) -> Item:
    if zero is None and node.attr("output_dtype") in PACKED:
        dtype, bits = PACKED[node.attr("output_dtype")]
        zero = Packed(node.builder.constant(0, dtype), bits)
    point = node.unpacked(zero) if zero else node.builder.constant(0, node.element_type("output_dtype", u8))
    precision = node.element_type("precision", scale.dtype if scale.dtype.is_float else f32)
    x, scale = (tensor.cast(value, dtype=precision) for value in (x, scale))
    width = zero.bits if isinstance(zero, Packed) else None
    result = quant.quantize(x, _against(node, scale, x), _against(node, point, x), width)
    return Packed(result, width) if width else result


@converts("DequantizeLinear", takes_items=True)
def dequantize_linear(node: Node, given: Item, scale: Value, zero: Item | None = None) -> Value:
    x, dtype = node.unpacked(given), node.element_type("output_dtype", scale.dtype)
    point = node.unpacked(zero) if zero else node.builder.constant(0, x.dtype)
    return tensor.cast(quant.dequantize(x, _against(node, widened(scale), x), _against(node, point, x)), dtype=dtype)


@converts("DynamicQuantizeLinear")
def _quantize_dynamically(node: Node, x: Value) -> list[Value]:
    scale, zero = quant.covering_range(x)
    return [quant.quantize(x, scale, zero), scale, zero]


def centred(x: Value, zero: Value | None) -> Value:
    return quant.centred(x, whole(zero) if zero else x.builder.constant(0, x.dtype))


def _per_row(parameter: Value) -> Value:
    return tensor.expand_dims(parameter, 1) if whole(parameter).rank == 1 else whole(parameter)


@converts("MatMulInteger")
def integer_product(node: Node, x: Value, y: Value, x_zero: Value | None = None, y_zero: Value | None = None) -> Value:
    return matmul(centred(x, x_zero and _per_row(x_zero)), centred(y, y_zero))


def _integer_convolution(node: Node, x: Value, weights: Value, x_zero: Value | None, w_zero: Value | None) -> Value:
    return convolve(node, centred(channels_last(x), x_zero), centred(as_filter(weights), w_zero))


@converts("ConvInteger")
def _conv_integer(
    node: Node, x: Value, weights: Value, x_zero: Value | None = None, w_zero: Value | None = None
) -> Value:
    return channels_first(_integer_convolution(node, x, weights, x_zero, w_zero))


def requantized(sums: Value, x_scale: Value, y_scale: Value, scale: Value, zero: Value) -> Value:
    x_scale, y_scale, scale = (whole(tensor.cast(value, dtype=f32)) for value in (x_scale, y_scale, scale))
    return quant.quantize(
        tensor.cast(sums, dtype=f32) * (x_scale * y_scale / scale), sums.builder.constant(1, f32), whole(zero)
    )


@converts("QLinearMatMul")
def _quantized_product(
    node: Node,
    x: Value,
    x_scale: Value,
    x_zero: Value,
    y: Value,
    y_scale: Value,
    y_zero: Value,
    scale: Value,
    zero: Value,
) -> Value:
    sums = integer_product(node, x, y, x_zero, y_zero)
    return requantized(sums, _per_row(x_scale), y_scale, _per_row(scale), _per_row(zero))


@converts("QLinearConv")
def _quantized_convolution(
    node: Node,
    x: Value,
    x_scale: Value,
    x_zero: Value,
    weights: Value,
    w_scale: Value,
    w_zero: Value,
    scale: Value,
    zero: Value,
    bias: Value | None = None,
) -> Value:
    sums = _integer_convolution(node, x, weights, x_zero, w_zero)
    return channels_first(requantized(sums + bias if bias else sums, x_scale, w_scale, scale, zero))
