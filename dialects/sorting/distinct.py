"""Distinct values, and membership."""

from __future__ import annotations

import numpy as np

from tfc.dialects import scans, scf, tensor
from tfc.dialects.core import (
    Size,
    Value,
    bool_,
    i64,
    product,
)
from tfc.dialects.sorting.search import searchsorted
from tfc.dialects.sorting.sort import argsort


def unique(x: Value) -> tuple[Value, Value]:
    """For a vector: the index where each distinct value first occurs, in order, and which of them each element is."""
    builder, (size,) = x.builder, x.shape
    order, places = argsort(x), tensor.arange(builder, size)
    ordered = tensor.gather(x, order)
    starts_run = tensor.eq(places, 0) | tensor.ne(ordered, tensor.gather(ordered, tensor.maximum(places - 1, 0)))
    leaders = tensor.gather(order, scans.accumulate(tensor.maximum, 0, tensor.select(starts_run, places, 0), 0))
    first_equal = tensor.scatter(tensor.zeros_like(order), leaders, order)
    is_first = tensor.eq(first_equal, places)
    return scans.nonzero(is_first), tensor.gather(
        scans.cumsum(tensor.cast(is_first, dtype=i64), axis=0) - 1, first_equal
    )


def _row_labels(rows: Value) -> Value:
    """A number for each row of a matrix, equal where the rows are. It is refined one column at a time."""
    builder, (count, width) = rows.builder, rows.shape

    def refine(column: Value, labels: Value) -> list[Value]:
        return [unique(labels * count + unique(tensor.row(rows, column, 1))[1])[1]]

    return scf.for_(builder.size(0), builder.size(width), [tensor.full(builder, [count], 0, i64)], refine)[0]


def unique_slices(x: Value, axis: int) -> tuple[Value, Value]:
    """Like `unique`, for the slices of `x` along an axis."""
    if x.rank == 1:
        return unique(x)
    others = product(size for at, size in enumerate(x.shape) if at != axis)
    return unique(_row_labels(tensor.reshape(tensor.move_axis(x, axis, 0), shape=[x.shape[axis], others])))


def populations(groups: Value, count: Size) -> Value:
    """How often each number below `count` occurs in a vector."""
    ones = tensor.full(groups.builder, groups.shape, 1, i64)
    return tensor.scatter(tensor.full(groups.builder, [count], 0, i64), ones, groups, combine="add")


def is_in(x: Value, members: Value) -> Value:
    """Whether each element of `x` equals one in the vector `members`."""
    if x.constant is not None and members.constant is not None:
        return x.builder.constant(np.isin(x.constant, members.constant), bool_)
    ordered = tensor.gather(members, argsort(members))
    return tensor.ne(*(searchsorted(ordered, x, side) for side in ("left", "right"))) & tensor.eq(x, x)
