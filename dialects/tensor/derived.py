"""Familiar functions that are a few primitives each."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects.core import OpDef, Size, Value, f16, f32, i64, product
from tfc.dialects.tensor import arithmetic, basics, layout, reductions, shapes


def mean(x: Value, axes: Sequence[int]) -> Value:
    """NaN over nothing. The mean of integers rounds towards zero, and is 0 over nothing."""
    count = x.builder.size(product(x.shape[axis] for axis in axes))
    wide = f32 if x.dtype is f16 else i64 if x.dtype.is_integer and x.dtype.bits < 64 else x.dtype
    total = reductions.reduce_sum(arithmetic.cast(x, dtype=wide), axes=axes)
    divisor = count if wide.is_float else arithmetic.maximum(count, 1)
    return arithmetic.cast(total / arithmetic.cast(divisor, dtype=wide), dtype=x.dtype)


def _first_extreme(reduction: OpDef, x: Value, axis: int) -> Value:
    extreme, count = layout.expand_dims(reduction(x, axes=[axis]), axis), x.shape[axis]
    basics.assert_(x.builder.size(count) > 0, f"an empty axis has no greatest or least element: axis {axis}")
    wins = arithmetic.eq(x, extreme) | arithmetic.ne(x, x) if x.dtype.is_float else arithmetic.eq(x, extreme)
    candidates = arithmetic.select(wins, shapes.positions(x.builder, count, axis, x.rank), count)
    return reductions.reduce_min(candidates, axes=[axis])


def argmax(x: Value, axis: int) -> Value:
    """The i64 index of the first greatest element along an axis; NaN wins."""
    return _first_extreme(reductions.reduce_max, x, axis)


def argmin(x: Value, axis: int) -> Value:
    """The i64 index of the first least element along an axis; NaN wins."""
    return _first_extreme(reductions.reduce_min, x, axis)


def tile(x: Value, multiples: Sequence[Size]) -> Value:
    """`x` repeated whole, so many times along each axis."""
    source: list[Size] = []
    spread: list[Size] = []
    for size, multiple in zip(x.shape, multiples, strict=True):
        is_split = size != 1 and multiple != 1
        source += [1, size] if is_split else [size]
        spread += [multiple, size] if is_split else [multiple * size]
    repeated = layout.broadcast_to(layout.reshape(x, shape=source), spread)
    return layout.reshape(repeated, shape=[size * multiple for size, multiple in zip(x.shape, multiples)])


def one_hot(indices: Value, depth: Size, axis: int = -1) -> Value:
    """Bools along a new axis, true at each index. An index out of range gives a row of false."""
    axis %= indices.rank + 1
    wide = layout.expand_dims(arithmetic.cast(indices, dtype=i64), axis)
    return arithmetic.eq(wide, shapes.positions(indices.builder, depth, axis, wide.rank))


def move_axis(x: Value, source: int, destination: int) -> Value:
    axes = [axis for axis in range(x.rank) if axis != source]
    axes.insert(destination, source)
    return layout.transpose(x, axes=axes)


def flatten(x: Value) -> Value:
    return layout.reshape(x, shape=[product(x.shape)])
