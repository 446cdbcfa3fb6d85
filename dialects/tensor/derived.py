"""Familiar functions that are a few primitives each."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tfc.dialects.core import Builder, DType, OpDef, Operand, Size, Value, f32, i64, product
from tfc.dialects.tensor import arithmetic, basics, indexing, layout, reductions, shapes


def mean(x: Value, axes: Sequence[int]) -> Value:
    """NaN over nothing. The mean of integers rounds towards zero, and is 0 over nothing."""
    count = x.builder.size(product(x.shape[axis] for axis in axes))
    wide = f32 if x.dtype.is_half else i64 if x.dtype.is_integer and x.dtype.bits < 64 else x.dtype
    total = reductions.reduce_sum(arithmetic.cast(x, dtype=wide), axes=axes)
    divisor = count if wide.is_inexact else arithmetic.maximum(count, 1)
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


def unravel(offsets: Value, shape: Sequence[Size]) -> list[Value]:
    """The index along each axis, for row-major offsets into a shape."""
    coordinates: list[Value] = []
    for size in reversed(shape[1:]):
        divisor = arithmetic.maximum(offsets.builder.constant(size, offsets.dtype), 1)
        offsets, coordinates = offsets // divisor, [offsets % divisor, *coordinates]
    return [offsets, *coordinates] if shape else []


def take_along_last(x: Value, indices: Value) -> Value:
    """For each row of `x`, the elements that the same row of `indices` names."""
    return indexing.gather(x, indices, axis=x.rank - 1, batch=x.rank - 1)


def bit_length(builder: Builder, size: Size) -> Value:
    powers = builder.constant(1 << np.arange(62, dtype=np.int64))
    return reductions.reduce_sum(arithmetic.cast(powers <= size, dtype=i64), axes=[0])


def equal_ranks(first: Value, second: Value) -> list[Value]:
    """Two shapes, as vectors, with 1s in front of the shorter."""
    rank = shapes.compute_size(first.builder, arithmetic.maximum, first.shape[0], second.shape[0])
    return [indexing.pad(shape, [(rank - shape.shape[0], 0)], 1) for shape in (first, second)]


def round_half_up(x: Value) -> Value:
    """For numbers that are not negative, C's `round`."""
    below = arithmetic.floor(x)
    return arithmetic.select(x - below < 0.5, below, below + 1)


def clamp(x: Value, low: Operand, high: Operand) -> Value:
    """`high` wins where the bounds cross."""
    return arithmetic.minimum(arithmetic.maximum(x, low), high)


def ramp(builder: Builder, count: Size, dtype: DType) -> Value:
    """0, 1, ..., count - 1 in any element type."""
    return arithmetic.cast(basics.arange(builder, count), dtype=dtype)


def along_rows(x: Value, rank: int) -> Value:
    """`x` with 1s after its axes, up to this rank."""
    return layout.expand_dims(x, *range(x.rank, rank))


def merge_leading(x: Value, count: int) -> Value:
    return layout.reshape(x, shape=[product(x.shape[:count]), *x.shape[count:]])


def shift_out(move: OpDef, x: Value, count: Value) -> Value:
    """`shl` or `shr`, where a count that is negative or past the width shifts everything out."""
    beyond = x >> (x.dtype.bits - 1) if move is arithmetic.shr and x.dtype.is_signed else 0
    return arithmetic.select((count >= 0) & (count < x.dtype.bits), move(x, count), beyond)
