"""Attention and rotary embeddings. Heads are held as [batch, heads, time, width]."""

from __future__ import annotations

import math
from typing import Any

from tfc.dialects import nn, tensor
from tfc.dialects.core import Size, Value, i64
from tfc.frontends.onnx.nodes import Node
from tfc.frontends.onnx.ops.microsoft.fused import microsoft, total
from tfc.frontends.onnx.ops.quantisation import integer_product, whole

SHARED: dict[str, Any] = {"num_heads": None, "scale": None, "mask_filter_value": -10000.0, "unidirectional": 0}
UNSUPPORTED: dict[str, Any] = {"do_rotary": 0, "past_present_share_buffer": 0, "rotary_embedding_dim": 0}


def _require_defaults(node: Node, *names: str) -> None:
    for name in names:
        if node.attr(name):
            node.refuse(f"the attribute '{name}' is supported only as 0")


def _visible_keys(node: Node, mask: Value, batch: Size, keys: Size) -> Value:
    """From a mask of ones and zeros, or from where each row's keys end, which may be followed by where they start."""
    if mask.rank in (2, 3):
        return tensor.expand_dims(mask > 0, *range(1, 5 - mask.rank))
    node.require_rank(mask, 1)
    builder, bounds = node.builder, tensor.cast(mask, dtype=i64)
    count, places = builder.size(mask.shape[0]), tensor.arange(builder, keys)
    tensor.assert_(tensor.eq(count, batch) | tensor.eq(count, 2 * batch), "the mask must have 1 or 2 numbers a row")
    padded = tensor.pad(bounds, [(0, batch)])
    ends, starts = (tensor.along_rows(tensor.slice_axis(padded, 0, at, batch), 4) for at in (0, batch))
    return (places >= starts) & (places < ends)


def _attend(node: Node, query: Value, key: Value, value: Value, mask: Value | None, bias: Value | None) -> Value:
    builder, (batch, _, queries, _), keys = node.builder, query.shape, key.shape[2]
    terms = [bias]
    if mask:
        hidden = builder.constant(node.attr("mask_filter_value"), query.dtype)
        terms.append(tensor.select(_visible_keys(node, mask, batch, keys), 0, hidden))
    if node.attr("unidirectional"):
        is_past = tensor.arange(builder, keys) <= tensor.positions(builder, queries, 0, 2) + (keys - queries)
        terms.append(tensor.select(is_past, 0, builder.constant(-math.inf, query.dtype)))
    return nn.join_heads(nn.attention(query, key, value, total(*terms) if any(terms) else None, node.attr("scale")))


def _self_attention(
    node: Node, joined: Value, mask: Value | None, past: Value | None, bias: Value | None
) -> list[Value | None]:
    _require_defaults(node, "do_rotary", "past_present_share_buffer")
    widths = node.attr("qkv_hidden_sizes") or [tensor.remaining_size(node.builder, joined.shape[2:], [3])] * 3
    query, key, value = (nn.split_heads(part, node.attr("num_heads")) for part in tensor.split(joined, 2, widths))
    if past:
        key, value = (tensor.concat(tensor.row(past, at), new, axis=2) for at, new in enumerate((key, value)))
    return [_attend(node, query, key, value, mask, bias), tensor.stack([key, value]) if node.wants(1) else None]


@microsoft("Attention", qkv_hidden_sizes=None, **SHARED, **UNSUPPORTED)
def _attention(
    node: Node,
    x: Value,
    weights: Value,
    offset: Value | None = None,
    mask: Value | None = None,
    past: Value | None = None,
    bias: Value | None = None,
) -> list[Value | None]:
    return _self_attention(node, total(x @ weights, offset), mask, past, bias)


@microsoft("QAttention", **SHARED, **UNSUPPORTED)
def _quantized_attention(
    node: Node,
    x: Value,
    weights: Value,
    offset: Value,
    x_scale: Value,
    w_scale: Value,
    mask: Value | None = None,
    x_zero: Value | None = None,
    w_zero: Value | None = None,
    past: Value | None = None,
) -> list[Value | None]:
    sums = tensor.cast(integer_product(node, x, weights, x_zero, w_zero), dtype=offset.dtype)
    return _self_attention(node, sums * (whole(x_scale) * whole(w_scale)) + offset, mask, past, None)


@microsoft("MultiHeadAttention", **SHARED)
def _multi_head_attention(
    node: Node,
    query: Value,
    key: Value | None = None,
    value: Value | None = None,
    offset: Value | None = None,
    mask: Value | None = None,
    bias: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
) -> list[Value]:
    """Keys and values may be packed with each other or with the queries, or be split into heads already."""
    packed = value is None and (key or query)
    parts = (
        [x for x in (query, key, value) if x and x is not packed] if packed else [query, *filter(None, (key, value))]
    )
    if packed:
        node.require_rank(packed, 5)
        rows = (tensor.row(packed, at, 3) for at in range(3 - len(parts)))
        parts += [tensor.infer_reshape(row, [*row.shape[:2], -1]) for row in rows]
    if offset:
        widths = [x.shape[2] if x.rank == 3 else x.shape[1] * x.shape[3] for x in parts]
        parts = [x + own if x.rank == 3 else x for x, own in zip(parts, tensor.split(offset, 0, widths))]
    query, key, value = (nn.split_heads(x, node.attr("num_heads")) if x.rank == 3 else x for x in parts)
    if past_key and past_value:
        key, value = tensor.concat(past_key, key, axis=2), tensor.concat(past_value, value, axis=2)
    return [_attend(node, query, key, value, mask, bias), key, value]


def _rotated(x: Value, positions: Value, cosines: Value, sines: Value, interleaved: bool) -> Value:
    angles = [tensor.expand_dims(tensor.gather(table, positions), 1) for table in (cosines, sines)]
    return nn.rotate_pairs(x, angles[0], angles[1], interleaved)


@microsoft("RotaryEmbedding", interleaved=0, num_heads=0, rotary_embedding_dim=0, scale=1.0, is_packed_batching=0)
def _rotary_embedding(node: Node, x: Value, positions: Value, cosines: Value, sines: Value) -> Value:
    """A single position is that of the first token."""
    node.require_rank(x, 3, 4)
    count = node.attr("num_heads") or tensor.remaining_size(node.builder, x.shape[-1:], [2 * cosines.shape[1]])
    heads = x if x.rank == 4 else nn.split_heads(x, count)
    if positions.rank < 2:
        positions = tensor.positions(node.builder, heads.shape[2], 1, 2) + node.scalar(positions)
    if half := node.attr("rotary_embedding_dim") // 2:
        cosines, sines = (tensor.slice_axis(table, 1, 0, half) for table in (cosines, sines))
    positions = tensor.broadcast_to(positions, [heads.shape[0], heads.shape[2]])
    rotated = _rotated(heads, positions, cosines, sines, node.attr("interleaved"))
    return rotated if x.rank == 4 else nn.join_heads(rotated)


@microsoft(
    "GroupQueryAttention",
    num_heads=None,
    kv_num_heads=None,
    scale=None,
    softcap=0.0,
    local_window_size=-1,
    do_rotary=0,
    rotary_interleaved=0,
    smooth_softmax=0,
    qk_output=0,
)
def _grouped_query_attention(
    node: Node,
    query: Value,
    key: Value | None,
    value: Value | None,
    past_key: Value | None,
    past_value: Value | None,
    last_positions: Value,
    total_length: Value,
    cosines: Value | None = None,
    sines: Value | None = None,
    position_ids: Value | None = None,
    bias: Value | None = None,
) -> list[Value]:
    """Each row writes its new keys after its own earlier ones, of which a first prompt has none."""
    if node.attr("smooth_softmax") == 1:
        node.refuse("the attribute 'smooth_softmax' is not supported")
    builder, heads, shared = node.builder, node.attr("num_heads"), node.attr("kv_num_heads")
    if not (key and value):
        width = tensor.remaining_size(builder, query.shape[2:], [heads + 2 * shared])
        query, key, value = tensor.split(query, 2, [heads * width, shared * width, shared * width])
    query, key, value = nn.split_heads(query, heads), nn.split_heads(key, shared), nn.split_heads(value, shared)
    (batch, _, times, _), length = query.shape, node.size(total_length)
    ends = tensor.reshape(tensor.cast(last_positions, dtype=i64), shape=[batch, 1]) + 1
    places = tensor.select(tensor.eq(builder.size(length), times), 0, ends - times) + tensor.arange(builder, times)
    if node.attr("do_rotary") and cosines and sines:
        positions = tensor.broadcast_to(position_ids, places.shape) if position_ids else places
        query, key = (_rotated(x, positions, cosines, sines, node.attr("rotary_interleaved")) for x in (query, key))

    def appended(past: Value | None, new: Value) -> Value:
        past = past or tensor.slice_axis(new, 2, 0, 0)
        missing = tensor.compute_size(builder, tensor.maximum, length - past.shape[2], 0)
        return tensor.scatter(tensor.pad(past, [(0, 0), (0, 0), (0, missing), (0, 0)]), new, places, axis=2, batch=1)

    key, value = appended(past_key, key), appended(past_value, value)
    ages = tensor.expand_dims(places, 1, 3) - tensor.arange(builder, length)
    is_visible = (
        (ages >= 0) & (ages < node.attr("local_window_size")) if node.attr("local_window_size") > 0 else ages >= 0
    )
    bias = total(tensor.select(is_visible, 0, builder.constant(-math.inf, query.dtype)), bias)
    used = [tensor.slice_axis(x, 2, 0, length) for x in (key, value)]
    return [
        nn.join_heads(nn.attention(query, used[0], used[1], bias, node.attr("scale"), node.attr("softcap"))),
        key,
        value,
    ]
