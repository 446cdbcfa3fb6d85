"""Tensor algorithms that need loops: running totals, compaction, sorting and searching."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tfc.dialects import scf, tensor
from tfc.dialects.core import (
    DTYPES,
    UNKNOWN,
    Array,
    Builder,
    Op,
    OpDef,
    Size,
    TensorType,
    Typing,
    Value,
    as_size,
    bool_,
    i64,
    u8,
)
from tfc.dialects.core.attributes import INT

# Up to this many of the greatest elements are picked one by one, which is quicker than a sort.
MAX_PICKED = 32


def _running_rule(typing: Typing) -> TensorType:
    source = typing.tensor(0)
    typing.axes([typing.attrs["axis"]], source.rank)
    typing.require(source.dtype is not bool_, "the operand must hold numbers")
    return source


def accumulate(combine: Callable[[Value, Value], Value], start: float, x: Value, axis: int) -> Value:
    """Each element along the axis, combined in order with `start` and all those before it."""
    builder = x.builder

    def step(index: Value, total: Value, totals: Value) -> list[Value]:
        total = combine(total, tensor.row(x, index, axis))
        return [total, tensor.update_row(totals, index, total, axis)]

    first = tensor.full(builder, [*x.shape[:axis], *x.shape[axis + 1 :]], start, x.dtype)
    return scf.for_(builder.size(0), builder.size(x.shape[axis]), [first, tensor.zeros_like(x)], step)[1]


def _cumsum_vjp(op: Op, cotangent: Value, position: int) -> Value:
    axes = [op.attrs["axis"]]
    return tensor.reverse(cumsum(tensor.reverse(cotangent, axes), **op.attrs), axes)


cumsum: OpDef = OpDef(
    "tensor.cumsum",
    "the running sums along an axis",
    _running_rule,
    attributes={"axis": INT},
    evaluate=lambda x, axis: np.cumsum(x, axis, x.dtype),
    expand=partial(accumulate, tensor.add, -0.0),
    vjp=_cumsum_vjp,
)
cumprod = OpDef(
    "tensor.cumprod",
    "the running products along an axis",
    _running_rule,
    attributes={"axis": INT},
    evaluate=lambda x, axis: np.cumprod(x, axis, x.dtype),
    expand=partial(accumulate, tensor.mul, 1),
)


def nonzero(mask: Value) -> Value:
    """The i64 indices at which a vector of bools is true, in order."""
    builder, (size,), flags = mask.builder, mask.shape, tensor.cast(mask, dtype=i64)
    slots = tensor.select(mask, cumsum(flags, axis=0) - 1, size)  # The rest go to a spare slot.
    packed = tensor.scatter(tensor.full(builder, [size + 1], 0, i64), tensor.arange(builder, size), slots)
    return tensor.slice_axis(packed, 0, 0, as_size(tensor.reduce_sum(flags, axes=[0])))


def equal_ranks(first: Value, second: Value) -> list[Value]:
    """Two shapes, as vectors, with 1s in front of the shorter."""
    rank = tensor.compute_size(first.builder, tensor.maximum, first.shape[0], second.shape[0])
    return [tensor.pad(shape, [(rank - shape.shape[0], 0)], 1) for shape in (first, second)]


def _expand_stretched_axes(shape: Value, other: Value) -> Value:
    own, others = equal_ranks(shape, other)
    same = tensor.all_(tensor.eq(own, others)) & tensor.eq(shape.builder.size(shape.shape[0]), other.shape[0])
    return tensor.cast(nonzero(tensor.eq(own, 1) & ~same), dtype=shape.dtype)


def _stretched_axes_rule(typing: Typing) -> TensorType:
    typing.same_dtype(0, 1)
    for shape in map(typing.tensor, (0, 1)):
        typing.require(shape.dtype.is_integer and shape.rank == 1, "the operands must be shapes")
    return TensorType(typing.tensor(0).dtype, (UNKNOWN,))


stretched_axes = OpDef(
    "tensor.stretched_axes",
    "the axes along which the first shape is 1 or absent when it is broadcast with the second; none if they are equal",
    _stretched_axes_rule,
    2,
    expand=_expand_stretched_axes,
)


def unravel(offsets: Value, shape: Sequence[Size]) -> list[Value]:
    """The index along each axis, for row-major offsets into a shape."""
    coordinates: list[Value] = []
    for size in reversed(shape[1:]):
        divisor = tensor.maximum(offsets.builder.constant(size, offsets.dtype), 1)
        offsets, coordinates = offsets // divisor, [offsets % divisor, *coordinates]
    return [offsets, *coordinates] if shape else []


def _keys(x: Value) -> Value:
    """Integers in the same order as the elements, with the two zeros equal and NaN above all."""
    if not x.dtype.is_float:
        return tensor.cast(x, dtype=u8) if x.dtype is bool_ else x
    dtype = DTYPES[f"i{x.dtype.bits}"]
    bits, highest = tensor.bitcast(x + 0.0, dtype=dtype), tensor.identity("min", dtype)
    return tensor.select(tensor.ne(x, x), highest, bits ^ ((bits >> (dtype.bits - 1)) & highest))


def take_along_last(x: Value, indices: Value) -> Value:
    """For each row of `x`, the elements that the same row of `indices` names."""
    return tensor.gather(x, indices, axis=x.rank - 1, batch=x.rank - 1)


def bit_length(builder: Builder, size: Size) -> Value:
    powers = builder.constant(1 << np.arange(62, dtype=np.int64))
    return tensor.reduce_sum(tensor.cast(powers <= size, dtype=i64), axes=[0])


def _bisect(rows: Value, start: Value, end: Value, steps: Value, precedes: Callable[[Value], Value]) -> Value:
    """Advances each of `start` past the elements of its row that `precedes` accepts, by under `2**steps`."""

    def halve(step: Value, at: Value) -> list[Value]:
        further = at + tensor.shl(1, steps - 1 - step)
        probe = take_along_last(rows, tensor.minimum(further, rows.shape[-1]) - 1)
        return [tensor.select((further <= end) & precedes(probe), further, at)]

    return scf.for_(rows.builder.size(0), steps, [start], halve)[0]


def searchsorted(rows: Value, values: Value, side: str = "left") -> Value:
    """Where each value would go in its own sorted row, as i64: before its equals, or after them for "right"."""
    builder, size, wanted = rows.builder, rows.shape[-1], _keys(values)
    start, compare = tensor.full(builder, values.shape, 0, i64), tensor.lt if side == "left" else tensor.le
    return _bisect(_keys(rows), start, builder.size(size), bit_length(builder, size), lambda at: compare(at, wanted))


def _merge_sort(x: Value) -> Value:
    """Each round merges pairs of sorted runs. An element finds its new place by bisecting the other run."""
    builder, size, last = x.builder, x.shape[-1], x.rank - 1
    places = tensor.arange(builder, size)

    def merge(level: Value, keys: Value, order: Value) -> list[Value]:
        width = tensor.shl(1, level)
        other = (places & -width) ^ width
        is_second, end = other < places, tensor.minimum(other + width, size)

        def precedes(probe: Value) -> Value:
            return (probe < keys) | (is_second & tensor.eq(probe, keys))

        passed = _bisect(keys, tensor.broadcast_to(other, x.shape), end, level + 1, precedes) - other
        merged = (places & ~width) + passed
        return [tensor.scatter(tensor.zeros_like(y), y, merged, axis=last, batch=last) for y in (keys, order)]

    initial = [_keys(x), tensor.broadcast_to(places, x.shape)]
    return scf.for_(builder.size(0), bit_length(builder, size - 1), initial, merge)[1]


def _argsort_rule(typing: Typing) -> TensorType:
    typing.require(typing.tensor(0).rank, "the operand must have an axis to sort along")
    return TensorType(i64, typing.tensor(0).shape)


def _argsort(x: Array) -> Array:
    return np.argsort(x, kind="stable").astype(np.int64)


argsort = OpDef(
    "tensor.argsort",
    "the i64 indices that sort the last axis; equal elements keep their order, and NaN goes last",
    _argsort_rule,
    evaluate=_argsort,
    expand=_merge_sort,
    vjp=lambda op, cotangent, position: None,
)


def top_indices(x: Value, count: Size) -> Value:
    """The i64 indices of the greatest elements along the last axis, greatest first, and the earlier among equals."""
    builder, size, last, keys = x.builder, x.shape[-1], x.rank - 1, _keys(x)
    if not isinstance(count, int) or count > MAX_PICKED:
        return tensor.slice_axis(argsort(~keys), last, 0, count)
    tensor.assert_(builder.size(size) >= count, "cannot take the greatest {} of {} elements", count, size)
    places, column = tensor.arange(builder, size), [*x.shape[:-1], 1]

    def pick(rank: Value, key: Value, place: Value, picked: Value) -> list[Value]:
        remains = (keys < key) | (tensor.eq(keys, key) & (places > place))
        best = tensor.reduce_max(tensor.select(remains, keys, tensor.identity("max", keys.dtype)), axes=[last])
        key = tensor.reshape(best, shape=column)
        found = tensor.reduce_min(tensor.select(remains & tensor.eq(keys, key), places, size), axes=[last])
        return [key, tensor.reshape(found, shape=column), tensor.update_row(picked, rank, found, last)]

    above_all = tensor.full(builder, column, tensor.identity("min", keys.dtype), keys.dtype)
    initial = [above_all, tensor.full(builder, column, -1, i64), tensor.full(builder, [*x.shape[:-1], count], 0, i64)]
    return scf.for_(builder.size(0), builder.size(count), initial, pick)[2]


def unique(x: Value) -> tuple[Value, Value]:
    """For a vector: the index where each distinct value first occurs, in order, and which of them each element is."""
    builder, (size,) = x.builder, x.shape
    order, places = argsort(x), tensor.arange(builder, size)
    ordered = tensor.gather(x, order)
    starts_run = tensor.eq(places, 0) | tensor.ne(ordered, tensor.gather(ordered, tensor.maximum(places - 1, 0)))
    leaders = tensor.gather(order, accumulate(tensor.maximum, 0, tensor.select(starts_run, places, 0), 0))
    first_equal = tensor.scatter(tensor.zeros_like(order), leaders, order)
    is_first = tensor.eq(first_equal, places)
    return nonzero(is_first), tensor.gather(cumsum(tensor.cast(is_first, dtype=i64), axis=0) - 1, first_equal)
