"""Ops that rearrange a whole tensor: broadcast, reshape, transpose and concat."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tfc.dialects.core import (
    Builder,
    DType,
    Op,
    OpDef,
    Reader,
    Shape,
    Size,
    TensorType,
    Typing,
    Value,
    as_size,
    at_least,
    axis_by_axis,
    by_index_map,
    i64,
    lanewise,
    linear_in,
    product,
)
from tfc.dialects.core.attributes import INT, INTS, SHAPE
from tfc.dialects.tensor import arithmetic, indexing, lanes, reductions


def _broadcast_rule(typing: Typing) -> TensorType:
    source, shape = typing.tensor(0), typing.shape(typing.attrs["shape"])
    typing.require(source.rank <= len(shape), f"the operand's rank must be at most {len(shape)}")
    for found, wanted in zip(reversed(source.shape), reversed(shape)):
        typing.need("cannot broadcast the size {} to {}", found, wanted, unless_zero=(found - wanted, found - 1))
    return source.with_shape(shape)


def _locate_broadcast(op: Op, index: Shape, read: Reader) -> Shape:
    source = op.operands[0]
    skipped = len(index) - source.rank

    def stride(found: Size, wanted: Size) -> Size:
        if found == wanted or isinstance(found, int):
            return int(found != 1)
        return as_size(arithmetic.cast(arithmetic.ne(source.builder.size(found), 1), dtype=i64))

    return tuple(at * stride(*sizes) for at, *sizes in zip(index[skipped:], source.shape, op.result.shape[skipped:]))


def _fold_broadcast(op: Op) -> Value | None:
    source = op.operands[0]
    if source.type == op.result.type:
        return source
    inner = source.made_by(broadcast)
    return broadcast(inner.operands[0], **op.attrs) if inner and not inner.needs and not op.needs else None


def sum_to(x: Value, shape: Shape) -> Value:
    """Undoes a broadcast from `shape` by summing. A size that is 1 only at run time is summed only then."""
    skipped = x.rank - len(shape)
    stretched = [skipped + axis for axis, size in enumerate(shape) if size == 1 and x.shape[skipped + axis] != 1]
    if skipped or stretched:
        kept = [1 if axis in stretched else x.shape[axis] for axis in range(skipped, x.rank)]
        x = reshape(reductions.reduce_sum(x, axes=[*range(skipped), *stretched]), shape=kept)
    for axis, size in enumerate(shape):
        if x.shape[axis] != size:
            # Either all of the axis is summed or none of it is.
            summed = arithmetic.select(arithmetic.eq(x.builder.size(size), 1), x.builder.size(x.shape[axis]), 1)
            split = reshape(x, shape=[*x.shape[:axis], summed, size, *x.shape[axis + 1 :]])
            x = reductions.reduce_sum(split, axes=[axis])
    return x


broadcast = OpDef(
    "tensor.broadcast",
    "x stretched to a shape, as NumPy would; an unknown size stretches if it is 1 at run time",
    _broadcast_rule,
    attributes={"shape": SHAPE},
    evaluate=np.broadcast_to,
    symbolic=np.broadcast_to,
    locate=_locate_broadcast,
    fold=_fold_broadcast,
    vjp=lambda op, cotangent, position: sum_to(cotangent, op.operands[0].shape),
    linear=linear_in([0]),
    batch=lanes.broadcast,
    links=lambda op: () if op.needs else by_index_map(op),
)


def broadcast_to(x: Value, shape: Sequence[Size]) -> Value:
    return x if x.shape == tuple(shape) else broadcast(x, shape=shape)


def full(builder: Builder, shape: Sequence[Size], number: float, dtype: DType) -> Value:
    return broadcast_to(builder.constant(number, dtype), shape)


def zeros_like(x: Value) -> Value:
    return full(x.builder, x.shape, 0, x.dtype)


def _reshape_rule(typing: Typing) -> TensorType:
    source, shape = typing.tensor(0), typing.shape(typing.attrs["shape"])
    count = product(shape)
    typing.need("cannot reshape {} elements into {}", source.count, count, unless_zero=(source.count - count,))
    return source.with_shape(shape)


def flat_index(index: Shape, shape: Shape) -> Size:
    """Where an element lies in row-major order."""
    offset: Size = 0
    for at, size in zip(index, shape, strict=True):
        offset = offset * size + at
    return offset


def split_groups(source: Shape, result: Shape) -> list[slice] | None:
    """For a reshape that only splits axes, or adds or drops 1s: the result's axes that make each of the source's."""
    groups, end = [], 0
    for size in source:
        start = end
        while product(result[start:end]) != size:
            if end == len(result):
                return None
            end += 1
        groups.append(slice(start, end))
    return groups if product(result[end:]) == 1 else None


def _locate_reshape(op: Op, index: Shape, read: Reader) -> Shape:
    """Where axes merge, the whole offset goes in the last index, which only a tensor in memory can take."""
    source, shape = op.operands[0].shape, op.result.shape
    groups = split_groups(source, shape)
    if groups is None:
        return (*[0] * (len(source) - 1), flat_index(index, shape)) if source else ()
    return tuple(flat_index(index[group], shape[group]) for group in groups)


def _fold_reshape(op: Op) -> Value | None:
    source = op.operands[0]
    if source.type == op.result.type:
        return source
    inner = source.made_by(reshape)
    if inner and not inner.needs:
        return reshape(inner.operands[0], **op.attrs)
    inner = source.made_by(broadcast)
    if inner and not inner.operands[0].rank and not op.needs:
        return broadcast(inner.operands[0], **op.attrs)
    return None


reshape: OpDef = OpDef(
    "tensor.reshape",
    "the same elements, in row-major order, under another shape",
    _reshape_rule,
    attributes={"shape": SHAPE},
    evaluate=lambda x, shape: x.reshape(shape),
    symbolic=lambda x, shape: x.reshape(shape),
    locate=_locate_reshape,
    fold=_fold_reshape,
    vjp=lambda op, cotangent, position: reshape(cotangent, shape=op.operands[0].shape),
    linear=linear_in([0]),
    batch=lanes.reshape,
    links=lambda op: (),  # What it keeps is a stride, not an axis.
)


def _transpose_rule(typing: Typing) -> TensorType:
    source, axes = typing.tensor(0), typing.attrs["axes"]
    typing.require(sorted(axes) == list(range(source.rank)), f"{list(axes)} must list each axis once")
    return source.with_shape(tuple(source.shape[axis] for axis in axes))


def _inverse(axes: Sequence[int]) -> list[int]:
    return [axes.index(axis) for axis in range(len(axes))]


def _fold_transpose(op: Op) -> Value | None:
    source, axes = op.operands[0], op.attrs["axes"]
    moved = [axis for axis in axes if source.shape[axis] != 1]
    if moved == sorted(moved):
        return reshape(source, shape=op.result.shape)
    inner = source.made_by(transpose)
    return transpose(inner.operands[0], axes=[inner.attrs["axes"][axis] for axis in axes]) if inner else None


transpose: OpDef = OpDef(
    "tensor.transpose",
    "x with its axes in the given order",
    _transpose_rule,
    attributes={"axes": INTS},
    evaluate=np.transpose,
    symbolic=np.transpose,
    fold=_fold_transpose,
    locate=lambda op, index, read: tuple(index[axis] for axis in _inverse(op.attrs["axes"])),
    vjp=lambda op, cotangent, position: transpose(cotangent, axes=_inverse(op.attrs["axes"])),
    linear=linear_in([0]),
    batch=lanes.transpose,
)


def _concat_rule(typing: Typing) -> TensorType:
    parts, joined, first = range(len(typing.operands)), typing.attrs["axis"], typing.tensor(0)
    typing.same_dtype(*parts)
    typing.require(all(typing.tensor(part).rank == first.rank for part in parts), "ranks must agree")
    typing.axes([joined], first.rank)
    total = sum(typing.tensor(part).shape[joined] for part in parts)
    sizes = (total if axis == joined else typing.agree([(part, axis) for part in parts]) for axis in range(first.rank))
    return first.with_shape(tuple(sizes))


def _concat_vjp(op: Op, cotangent: Value, position: int) -> Value:
    axis = op.attrs["axis"]
    start = sum(part.shape[axis] for part in op.operands[:position])
    return indexing.slice_axis(cotangent, axis, start, op.operands[position].shape[axis])


def _fold_concat(op: Op) -> Value | None:
    parts = [part for part in op.operands if part.shape[op.attrs["axis"]] != 0] or [op.operands[0]]
    if len(parts) == 1:
        return parts[0]
    return concat(*parts, **op.attrs) if len(parts) < len(op.operands) else None


concat = OpDef(
    "tensor.concat",
    "the operands joined along an axis",
    _concat_rule,
    at_least(1),
    {"axis": INT},
    evaluate=lambda *parts, axis: np.concatenate(parts, axis),
    symbolic=lambda *parts, axis: np.concatenate(parts, axis),
    vjp=_concat_vjp,
    fold=_fold_concat,
    linear=lambda op: [range(len(op.operands))],
    batch=lanewise("axis"),
    links=lambda op: axis_by_axis(op, op.attrs["axis"]),
)


def expand_dims(x: Value, *axes: int) -> Value:
    """`x` with a size of 1 at each of these axes of the result."""
    sizes = iter(x.shape)
    return reshape(x, shape=[1 if axis in axes else next(sizes) for axis in range(x.rank + len(axes))])


def squeeze(x: Value, *axes: int) -> Value:
    return reshape(x, shape=[size for axis, size in enumerate(x.shape) if axis not in axes])


def stack(parts: Sequence[Value], axis: int = 0) -> Value:
    return concat(*(expand_dims(part, axis) for part in parts), axis=axis)
