"""Quantised products, weights of a few bits, and the layers that go from integers to integers."""

from __future__ import annotations

from tfc.dialects import linalg, nn, quant, tensor
from tfc.dialects.core import Size, Value, f32, u8
from tfc.frontends.onnx.items import Item, Packed
from tfc.frontends.onnx.nodes import Node, widened
from tfc.frontends.onnx.ops.convolution import channels_first, channels_last
from tfc.frontends.onnx.ops.microsoft.fused import WINDOW_ATTRIBUTES, embed, microsoft, total
from tfc.frontends.onnx.ops.quantisation import (
    dequantize_linear,
    integer_product,
    quantize_linear,
    requantized,
    whole,
)
from tfc.frontends.onnx.ops.reductions import normalised_axes

microsoft("QuantizeLinear", widens=False, takes_items=True, axis=1)(quantize_linear)
microsoft("DequantizeLinear", widens=False, takes_items=True, axis=1)(dequantize_linear)


def _dequantized(x: Value, scale: Value, zero: Value | None) -> Value:
    return quant.dequantize(x, whole(scale), whole(zero) if zero else x.builder.constant(0, x.dtype))


def _quantized(x: Value, scale: Value, zero: Value | None, like: Value) -> Value:
    return quant.quantize(x, whole(scale), whole(zero) if zero else x.builder.constant(0, like.dtype))


@microsoft("MatMulIntegerToFloat")
def _product_to_float(
    node: Node,
    x: Value,
    y: Value,
    x_scale: Value,
    y_scale: Value,
    x_zero: Value | None = None,
    y_zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    sums = tensor.cast(integer_product(node, x, y, x_zero, y_zero), dtype=f32)
    scaled = sums * (whole(widened(x_scale)) * whole(widened(y_scale)))
    return total(tensor.cast(scaled, dtype=x_scale.dtype), bias)


@microsoft("DynamicQuantizeMatMul")
def _dynamic_product(
    node: Node, x: Value, y: Value, y_scale: Value, y_zero: Value | None = None, bias: Value | None = None
) -> Value:
    scale, zero = quant.covering_range(x)
    return _product_to_float(node, quant.quantize(x, scale, zero), y, scale, y_scale, zero, y_zero, bias)


@microsoft("QGemm", alpha=1.0, transA=0, transB=0)
def _quantized_gemm(
    node: Node,
    x: Value,
    x_scale: Value,
    x_zero: Value | None,
    y: Value,
    y_scale: Value,
    y_zero: Value | None,
    bias: Value | None = None,
    scale: Value | None = None,
    zero: Value | None = None,
) -> Value:
    x, y = (linalg.transposed(side) if node.attr(name) else side for side, name in ((x, "transA"), (y, "transB")))
    sums, x_scale = total(integer_product(node, x, y, x_zero, y_zero), bias), x_scale * node.attr("alpha")
    if scale and zero:
        return requantized(sums, x_scale, y_scale, scale, zero)
    return tensor.cast(sums, dtype=f32) * (whole(x_scale) * whole(y_scale))


@microsoft("QLinearAdd", "QLinearMul")
def _quantized_binary(
    node: Node,
    x: Value,
    x_scale: Value,
    x_zero: Value | None,
    y: Value,
    y_scale: Value,
    y_zero: Value | None,
    scale: Value,
    zero: Value | None = None,
) -> Value:
    operands = _dequantized(x, x_scale, x_zero), _dequantized(y, y_scale, y_zero)
    return _quantized(node.convert(node.op.removeprefix("QLinear"), *operands), scale, zero, x)


@microsoft("QLinearSigmoid", "QLinearLeakyRelu", alpha=0.01)
@microsoft("QLinearGlobalAveragePool", channels_last=0)
@microsoft("QLinearAveragePool", ceil_mode=0, channels_last=0, count_include_pad=0, **WINDOW_ATTRIBUTES)
def _quantized_layer(
    node: Node, x: Value, x_scale: Value, x_zero: Value | None, scale: Value, zero: Value | None = None
) -> Value:
    is_last, real = node.attr("channels_last"), _dequantized(x, x_scale, x_zero)
    # Unlike the standard's average, this one counts the overhang of `ceil_mode` as padding.
    y = node.convert(node.op.removeprefix("QLinear"), channels_first(real) if is_last else real, pads_overhang=True)
    return _quantized(channels_last(y) if is_last else y, scale, zero, x)


@microsoft("QLinearSoftmax", axis=-1, opset=13)
def _quantized_softmax(node: Node, x: Value, x_scale: Value, x_zero: Value | None, scale: Value, zero: Value) -> Value:
    axes = normalised_axes(node, x, node.attr("opset"))
    return _quantized(nn.softmax(_dequantized(x, x_scale, x_zero), axes=axes), scale, zero, x)


@microsoft("QLinearConcat", widens=False, axis=None)
def _quantized_concat(node: Node, scale: Value, zero: Value, *triples: Value) -> Value:
    parts = map(_dequantized, triples[::3], triples[1::3], triples[2::3])
    return _quantized(node.convert("Concat", *parts), scale, zero, zero)


@microsoft("QLinearWhere")
def _quantized_where(node: Node, condition: Value, *inputs: Value) -> Value:
    chosen, other = _dequantized(*inputs[:3]), _dequantized(*inputs[3:6])
    return _quantized(node.convert("Where", condition, chosen, other), inputs[6], inputs[7], inputs[0])


@microsoft(
    "DynamicQuantizeLSTM",
    activation_alpha=None,
    activation_beta=None,
    activations=None,
    clip=None,
    direction=None,
    hidden_size=None,
    input_forget=0,
)
def _quantized_lstm(node: Node, x: Value, weights: Value, recurrence: Value, *others: Value) -> list[Value]:
    """The matrices are transposed. After the standard's inputs come a scale and a zero point for each."""

    def matrix(codes: Value, *parameters: Value) -> Value:
        scale, zero = (tensor.infer_reshape(given, [codes.shape[0], 1, -1]) for given in parameters)
        return linalg.transposed(quant.dequantize(codes, scale, zero))

    matrices = matrix(weights, *others[5:7]), matrix(recurrence, *others[7:])
    return list(node.convert("LSTM", x, *matrices, *others[:5], rounds_operands=True))


@microsoft("QEmbedLayerNormalization", widens=False, epsilon=1e-12)
def _quantized_embedding(node: Node, ids: Value, segment_ids: Value | None, *others: Value) -> list[Value]:
    """Three tables and the norm's two vectors come first, then the mask, their scales and their zero points."""
    triples = zip(others[:5], others[6:11], others[11:], strict=True)
    words, positions, segments, scale, offset = (codes and _dequantized(codes, *rest) for codes, *rest in triples)
    return embed(node, ids, segment_ids, words, positions, segments, scale, offset, others[5])[:2]


def _fields(x: Value, bits: int, count: Size) -> Value:
    return tensor.slice_axis(quant.unpack_bits(x, bits), x.rank - 1, 0, count)


@microsoft("MatMulNBits", K=None, N=None, bits=4, block_size=None, accuracy_level=0)
def _low_bit_product(
    node: Node,
    x: Value,
    packed: Value,
    scales: Value,
    zeros: Value | None = None,
    groups: Value | None = None,
    bias: Value | None = None,
) -> Value:
    """The weights are [N, K], in blocks along K. Zero points are packed like them, or are floats."""
    depth, columns, bits, block = map(node.attr, ("K", "N", "bits", "block_size"))
    blocks = -(-depth // block)

    def spread(parameter: Value) -> Value:
        if groups:
            return tensor.gather(parameter, tensor.slice_axis(groups, 0, 0, depth), axis=1)
        return quant.spread_blocks(parameter, 1, block, depth)

    codes, points = _fields(tensor.infer_reshape(packed, [columns, -1]), bits, depth), None
    if zeros:
        rows = tensor.infer_reshape(zeros, [columns, -1])
        points = spread(tensor.cast(_fields(rows, bits, blocks) if rows.dtype is u8 else rows, dtype=x.dtype))
    weights = (tensor.cast(codes, dtype=x.dtype) - (points or 2 ** (bits - 1))) * spread(
        tensor.reshape(scales, shape=[columns, blocks])
    )
    return total(x @ linalg.transposed(weights), bias)


@microsoft("GatherBlockQuantized", takes_items=True, bits=4, block_size=128, gather_axis=0, quantize_axis=1)
def _gather_low_bit(node: Node, table: Item, indices: Value, scales: Value, zeros: Item | None = None) -> Value:
    """A table of bytes holds several codes in each, along its last axis."""
    codes, points, bits = node.unpacked(table), zeros and node.unpacked(zeros), node.attr("bits")
    along, axis = node.axes([node.attr("gather_axis"), node.attr("quantize_axis")], codes.rank)
    codes, scales = (node.convert("Gather", x, indices, axis=along) for x in (codes, scales))
    points, axis = (
        points and node.convert("Gather", points, indices, axis=along),
        axis + (indices.rank - 1) * (axis > along),
    )
    if not isinstance(table, Packed):
        codes, points = quant.unpack_bits(codes, bits), points and _fields(points, bits, scales.shape[-1])
    middle = node.builder.constant(0 if isinstance(table, Packed) else 2 ** (bits - 1), codes.dtype)

    def spread(parameter: Value) -> Value:
        return quant.spread_blocks(parameter, axis, node.attr("block_size"), codes.shape[axis])

    return tensor.cast(
        quant.dequantize(codes, spread(widened(scales)), spread(points) if points else middle), dtype=scales.dtype
    )
