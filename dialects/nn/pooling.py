"""Maximum and average pooling over any axes, and their gradients. Padding never counts as an element."""

from __future__ import annotations

from typing import Any

from tfc.dialects import tensor
from tfc.dialects.core import Builder, DType, Op, OpDef, Shape, TensorType, Typing, Value, i32, i64, lanewise, product
from tfc.dialects.nn.windows import ATTRIBUTES, Windows


def _rule(typing: Typing) -> TensorType:
    source, windows = typing.tensor(0), Windows.checked(typing)
    return source.with_shape(windows.spread(windows.counts, source.shape))


def _candidates(x: Value, windows: Windows) -> Value:
    return windows.read(x, tensor.identity("max", x.dtype))


def _expand(x: Value, **attrs: Any) -> Value:
    windows = Windows(**attrs)
    return tensor.reduce_max(_candidates(x, windows), axes=windows.inner_axes(x.rank))


def _vjp(op: Op, cotangent: Value, position: int) -> Value:
    return max_pool_gradient(op.operands[0], op.result, cotangent, Windows(**op.attrs))


max_pool_op = OpDef(
    "nn.max_pool",
    "the greatest element of each window; its gradient goes to the first that is so great",
    _rule,
    attributes=ATTRIBUTES,
    expand=_expand,
    vjp=_vjp,
    batch=lanewise("axes"),
)


def max_pool(x: Value, windows: Windows) -> Value:
    return max_pool_op(x, **vars(windows))


def _pooled_axes_only(shape: Shape, windows: Windows) -> Shape:
    return windows.spread([shape[axis] for axis in windows.axes], [1] * len(shape))


def _places(x: Value, windows: Windows) -> Value:
    """For each element of each window, its row-major position among the pooled axes. Padding comes last."""
    shape = _pooled_axes_only(x.shape, windows)
    count = product(shape)
    dtype = i32 if isinstance(count, int) and count < 2**31 else i64
    places = tensor.reshape(tensor.cast(tensor.arange(x.builder, count), dtype=dtype), shape=shape)
    return windows.read(places, tensor.identity("min", dtype))


def first_maxima(x: Value, pooled: Value, windows: Windows) -> Value:
    """The row-major position, among the pooled axes, of each window's first maximum. A NaN is a maximum."""
    places, inner, candidates = _places(x, windows), windows.inner_axes(x.rank), _candidates(x, windows)
    wins = tensor.eq(candidates, tensor.expand_dims(pooled, *inner)) | tensor.ne(candidates, candidates)
    return tensor.reduce_min(tensor.select(wins, places, tensor.identity("min", places.dtype)), axes=inner)


def is_first_maximum(x: Value, pooled: Value, windows: Windows) -> Value:
    """For each element of each window, whether it is the one that the gradient goes to."""
    winners = tensor.expand_dims(first_maxima(x, pooled, windows), *windows.inner_axes(x.rank))
    return tensor.eq(_places(x, windows), winners)


def max_pool_gradient(x: Value, pooled: Value, cotangent: Value, windows: Windows) -> Value:
    spread = tensor.expand_dims(cotangent, *windows.inner_axes(x.rank))
    return windows.add_back(tensor.select(is_first_maximum(x, pooled, windows), spread, 0), x.shape)


def _window_counts(builder: Builder, shape: Shape, dtype: DType, windows: Windows) -> Value:
    """How many elements each window holds, apart from padding."""
    if not windows.is_padded:
        return builder.constant(product(windows.sizes), dtype)
    ones = tensor.full(builder, _pooled_axes_only(shape, windows), 1, dtype)
    return tensor.reduce_sum(windows.read(ones), axes=windows.inner_axes(len(shape)))


def average_pool(x: Value, windows: Windows) -> Value:
    sums = tensor.reduce_sum(windows.read(x), axes=windows.inner_axes(x.rank))
    return sums / _window_counts(x.builder, x.shape, x.dtype, windows)


def average_pool_gradient(cotangent: Value, shape: Shape, windows: Windows) -> Value:
    shares = cotangent / _window_counts(cotangent.builder, shape, cotangent.dtype, windows)
    spread = tensor.expand_dims(shares, *windows.inner_axes(len(shape)))
    return windows.add_back(tensor.broadcast_to(spread, (*shares.shape, *windows.sizes)), shape)
