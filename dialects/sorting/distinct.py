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
from tfc.dialects.sorting.sort import sort


def runs(x: Value, equal_nan: bool = False) -> tuple[Value, Value]:
    """For a vector: the index where each distinct value first occurs, from the least value up, and which of them each
    element is."""
    ordered, order = sort(x)
    before = tensor.roll(ordered, 0, 1)
    differs = tensor.ne(ordered, before)
    differs = differs & tensor.eq(before, before) if equal_nan else differs
    starts_run = differs | tensor.eq(tensor.arange(x.builder, x.shape[0]), 0)
    numbers = scans.cumsum(tensor.cast(starts_run, dtype=i64), axis=0) - 1
    return tensor.gather(order, scans.nonzero(starts_run)), tensor.scatter(tensor.zeros_like(order), numbers, order)


def slice_runs(x: Value, axis: int) -> tuple[Value, Value]:
    """Like `runs`, for the slices of `x` along an axis. Their numbers are refined one column at a time."""
    if x.rank == 1:
        return runs(x)
    builder, count, width = x.builder, x.shape[axis], product(size for at, size in enumerate(x.shape) if at != axis)
    rows = tensor.reshape(tensor.move_axis(x, axis, 0), shape=[count, width])

    def refine(column: Value, numbers: Value) -> list[Value]:
        return [runs(numbers * count + runs(tensor.row(rows, column, 1))[1])[1]]

    return runs(scf.for_(builder.size(0), builder.size(width), [tensor.full(builder, [count], 0, i64)], refine)[0])


def unique_slices(x: Value, axis: int) -> tuple[Value, Value]:
    """Like `slice_runs`, but the distinct slices come in the order in which they first occur."""
    firsts, groups = slice_runs(x, axis)
    first_equal = tensor.gather(firsts, groups)
    is_first = tensor.eq(first_equal, tensor.arange(x.builder, x.shape[axis]))
    numbers = scans.cumsum(tensor.cast(is_first, dtype=i64), axis=0) - 1
    return scans.nonzero(is_first), tensor.gather(numbers, first_equal)


def unique(x: Value) -> tuple[Value, Value]:
    return unique_slices(x, 0)


def populations(groups: Value, count: Size) -> Value:
    """How often each number below `count` occurs in a vector."""
    ones = tensor.full(groups.builder, groups.shape, 1, i64)
    return tensor.scatter(tensor.full(groups.builder, [count], 0, i64), ones, groups, combine="add")


def is_in(x: Value, members: Value) -> Value:
    """Whether each element of `x` equals one in the vector `members`."""
    if x.constant is not None and members.constant is not None:
        return x.builder.constant(np.isin(x.constant, members.constant), bool_)
    ordered = sort(members)[0]
    return tensor.ne(*(searchsorted(ordered, x, side) for side in ("left", "right"))) & tensor.eq(x, x)
