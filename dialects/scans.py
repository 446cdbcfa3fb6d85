"""Running totals along an axis, and the compaction that they make possible."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from tfc.dialects import scf, tensor
from tfc.dialects.core import (
    UNKNOWN,
    Op,
    OpDef,
    TensorType,
    Typing,
    Value,
    as_size,
    bool_,
    i64,
    lanewise,
    linear_in,
)
from tfc.dialects.core.attributes import INT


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
    linear=linear_in([0]),
    batch=lanewise("axis"),
)


cumprod = OpDef(
    "tensor.cumprod",
    "the running products along an axis",
    _running_rule,
    attributes={"axis": INT},
    evaluate=lambda x, axis: np.cumprod(x, axis, x.dtype),
    expand=partial(accumulate, tensor.mul, 1),
)


def directed(scan: Callable[..., Value], start: float, x: Value, axis: int, reverse: bool, exclusive: bool) -> Value:
    """Running totals that may run from the end, and may leave each element out of its own total."""
    flipped = [axis] if reverse else []
    totals = scan(tensor.reverse(x, flipped), axis=axis)
    if exclusive:
        shifted = tensor.pad(totals, [(int(at == axis), 0) for at in range(x.rank)], start)
        totals = tensor.slice_axis(shifted, axis, 0, x.shape[axis])
    return tensor.reverse(totals, flipped)


def nonzero(mask: Value) -> Value:
    """The i64 indices at which a vector of bools is true, in order."""
    builder, (size,), flags = mask.builder, mask.shape, tensor.cast(mask, dtype=i64)
    slots = tensor.select(mask, cumsum(flags, axis=0) - 1, size)  # The rest go to a spare slot.
    packed = tensor.scatter(tensor.full(builder, [size + 1], 0, i64), tensor.arange(builder, size), slots)
    return tensor.slice_axis(packed, 0, 0, as_size(tensor.reduce_sum(flags, axes=[0])))


def _expand_stretched_axes(shape: Value, other: Value) -> Value:
    own, others = tensor.equal_ranks(shape, other)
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
