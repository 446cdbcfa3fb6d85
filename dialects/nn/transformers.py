"""Attention and rotary embeddings, on heads that are held as [batch, heads, time, width]."""

from __future__ import annotations

from tfc.dialects import tensor
from tfc.dialects.core import Size, Value
from tfc.dialects.nn.exponentials import softmax


def split_heads(x: Value, count: Size) -> Value:
    """From [batch, time, heads * width]."""
    width = tensor.remaining_size(x.builder, x.shape[2:], [count])
    return tensor.transpose(tensor.reshape(x, shape=[*x.shape[:2], count, width]), axes=[0, 2, 1, 3])


def join_heads(x: Value) -> Value:
    batch, heads, times, width = x.shape
    return tensor.reshape(tensor.transpose(x, axes=[0, 2, 1, 3]), shape=[batch, times, heads * width])


def attention(
    query: Value, key: Value, value: Value, bias: Value | None, scale: float | None = None, cap: float = 0
) -> Value:
    """Neighbouring query heads share a key head, if there are fewer of those. `cap` bounds the scores softly."""
    builder, (batch, heads, times, width), shared = query.builder, query.shape, key.shape[1]
    grouped = tensor.reshape(
        query, shape=[batch, shared, tensor.remaining_size(builder, [heads], [shared]), times, width]
    )
    scores = tensor.contract(grouped, key, spec="bhgqw,bhkw->bhgqk")
    split, scores = scores.shape, tensor.reshape(scores, shape=[batch, heads, times, key.shape[2]])
    scores *= scale or 1 / tensor.sqrt(builder.constant(width, query.dtype))
    if cap:
        scores = tensor.tanh(scores / cap) * cap
    if bias:
        sizes = zip(bias.shape, scores.shape[4 - bias.rank :])
        scores += tensor.broadcast_to(bias, [1 if own == 1 else whole for own, whole in sizes])
    mixed = tensor.contract(tensor.reshape(softmax(scores, axes=[3]), shape=split), value, spec="bhgqk,bhkw->bhgqw")
    return tensor.reshape(mixed, shape=[batch, heads, times, value.shape[3]])


def rotate_pairs(x: Value, cosines: Value, sines: Value, is_interleaved: bool) -> Value:
    """Turns pairs of the first elements of the last axis: neighbours, or else those half of the way apart."""
    last, half = x.rank - 1, cosines.shape[-1]
    first, second = (
        tensor.slice_axis(x, last, at, half, 2) if is_interleaved else tensor.slice_axis(x, last, at * half, half)
        for at in (0, 1)
    )
    turned = [first * cosines - second * sines, first * sines + second * cosines]
    if is_interleaved:
        turned = [tensor.reshape(tensor.stack(turned, x.rank), shape=[*x.shape[:-1], 2 * half])]
    return tensor.concat(*turned, tensor.slice_axis(x, last, 2 * half, x.shape[-1] - 2 * half), axis=last)
