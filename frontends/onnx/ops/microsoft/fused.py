"""Ops that stand for a few standard ones: products with activations, GELUs, and norms with what comes before them."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

from tfc.dialects import linalg, nn, tensor
from tfc.dialects.core import Value, i32
from tfc.frontends.onnx.nodes import Build, Node, converts, widened
from tfc.frontends.onnx.ops.arithmetic import ACTIVATIONS, matmul
from tfc.frontends.onnx.ops.convolution import channels_first, channels_last

WINDOW_ATTRIBUTES: dict[str, Any] = dict.fromkeys(["auto_pad", "dilations", "kernel_shape", "pads", "strides"])


def microsoft(*ops: str, widens: bool = True, takes_items: bool = False, **attributes: Any) -> Callable[[Build], Build]:
    """Like `converts`. A node with an attribute that is not listed here, with its default, is refused."""
    return converts(*ops, domain="com.microsoft", attributes=attributes, widens=widens, takes_items=takes_items)


def total(*terms: Value | None) -> Value:
    return reduce(lambda x, y: tensor.broadcasting(tensor.add, x, y), filter(None, terms))


def _activated(node: Node, x: Value, alpha: float, beta: float) -> Value:
    return ACTIVATIONS[node.option("activation", *ACTIVATIONS)](x, alpha, beta) if node.attr("activation") else x


@microsoft("FusedConv", activation="", activation_params=(), group=1, **WINDOW_ATTRIBUTES)
def _conv(node: Node, x: Value, weights: Value, bias: Value | None = None, residual: Value | None = None) -> Value:
    alpha, beta, *_ = [*list(node.attr("activation_params")), 0.0, 0.0]
    return _activated(node, total(node.convert("Conv", x, weights, bias), residual), alpha, beta)


ACTIVATION: dict[str, Any] = dict.fromkeys(["activation", "activation_alpha", "activation_beta", "activation_gamma"])


@microsoft("FusedGemm", alpha=1.0, beta=1.0, transA=0, transB=0, **ACTIVATION)
def _gemm(node: Node, x: Value, y: Value, addend: Value | None = None) -> Value:
    alpha, beta = node.attr("activation_alpha"), node.attr("activation_beta", node.attr("activation_gamma"))
    return _activated(node, node.convert("Gemm", x, y, addend), alpha, beta)


@microsoft("FusedMatMul", "TransposeMatMul", alpha=1.0, transA=0, transB=0, transBatchA=0, transBatchB=0)
def _matmul(node: Node, x: Value, y: Value) -> Value:
    def arranged(x: Value, side: str) -> Value:
        x = tensor.move_axis(x, 0, x.rank - 2) if node.attr(f"transBatch{side}") else x
        return linalg.transposed(x) if node.attr(f"trans{side}") and x.rank > 1 else x

    return matmul(arranged(x, "A"), arranged(y, "B")) * float(node.attr("alpha"))


@microsoft("Gelu", "BiasGelu", "FastGelu")
def _gelu(node: Node, x: Value, bias: Value | None = None) -> Value:
    return nn.gelu(total(x, bias), approximate=node.op == "FastGelu", keeps_tail=False)


@microsoft("QuickGelu", alpha=1.702)
def _quick_gelu(node: Node, x: Value) -> Value:
    return ACTIVATIONS["Swish"](x, node.attr("alpha"), 0)


@microsoft("BiasSplitGelu")
def _gated_gelu(node: Node, x: Value, bias: Value) -> Value:
    half = tensor.remaining_size(node.builder, x.shape[-1:], [2])
    value, gate = tensor.split(x + bias, x.rank - 1, [half, half])
    return value * nn.gelu(gate, keeps_tail=False)


@microsoft("BiasAdd")
def _bias_add(node: Node, x: Value, bias: Value, residual: Value) -> Value:
    return total(x, bias, residual)


@microsoft("GroupNorm", activation=0, channels_last=1, epsilon=1e-5, groups=None)
def _group_norm(node: Node, x: Value, scale: Value, offset: Value) -> Value:
    is_last = node.attr("channels_last")
    y = node.convert(
        "GroupNormalization", channels_first(x) if is_last else x, scale, offset, num_groups=node.attr("groups")
    )
    y = nn.silu(y) if node.attr("activation") else y
    return channels_last(y) if is_last else y


def _layer_norm(node: Node, x: Value, scale: Value, offset: Value | None) -> Value:
    return total(nn.layer_norm(x, [x.rank - 1], node.attr("epsilon")) * scale, offset)


@microsoft("SkipLayerNormalization", epsilon=1e-12)
def _skip_norm(
    node: Node, x: Value, skip: Value, scale: Value, offset: Value | None = None, bias: Value | None = None
) -> list[Value | None]:
    summed = total(x, skip, bias)
    return [_layer_norm(node, summed, scale, offset), None, None, summed]


@microsoft("SkipSimplifiedLayerNormalization", epsilon=1e-12)
def _skip_rms_norm(node: Node, x: Value, skip: Value, scale: Value, bias: Value | None = None) -> list[Value | None]:
    summed = total(x, skip, bias)
    return [nn.rms_norm(summed, [x.rank - 1], node.attr("epsilon")) * scale, None, None, summed]


@microsoft("EmbedLayerNormalization", widens=False, epsilon=1e-12, mask_index_type=None)
def embed(
    node: Node,
    ids: Value,
    segment_ids: Value | None,
    words: Value,
    positions: Value,
    segments: Value | None,
    scale: Value,
    offset: Value,
    mask: Value | None = None,
    position_ids: Value | None = None,
) -> list[Value]:
    """The normalised sum of the embeddings, how many tokens of each row the mask keeps, and the sum itself."""
    node.require_rank(ids, 2)
    places = tensor.broadcast_to(position_ids, ids.shape) if position_ids else tensor.arange(node.builder, ids.shape[1])
    summed = tensor.gather(words, ids) + tensor.gather(positions, places)
    if segments and segment_ids:
        summed += tensor.gather(segments, tensor.expect_shape(segment_ids, ids.shape))
    is_kept = (
        tensor.eq(tensor.expect_shape(mask, ids.shape), 1) if mask else tensor.full(node.builder, ids.shape, 0, i32)
    )
    normal = _layer_norm(node, widened(summed), widened(scale), widened(offset))
    return [
        tensor.cast(normal, dtype=words.dtype),
        tensor.reduce_sum(tensor.cast(is_kept, dtype=i32), axes=[1]),
        summed,
    ]
