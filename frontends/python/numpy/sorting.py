"""Sorting, and the functions that need sorted data."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfc.dialects import sorting, tensor
from tfc.frontends.python.context import refuse
from tfc.frontends.python.dispatch import implements
from tfc.frontends.python.operands import along, choose, lift, promote_arrays, to_axis
from tfc.frontends.python.tracer import Tracer


def _sorted(a: Any, axis: Any, result: int) -> Tracer:
    given = lift(a)
    x, axis = along(given, axis if given.rank or not result else None)
    found = sorting.sort(tensor.move_axis(x, axis, x.rank - 1))[result]
    return Tracer(tensor.move_axis(found, x.rank - 1, axis))


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Tracer:
    """Every kind of sort is stable."""
    return _sorted(a, axis, 0)


@implements(np.argsort)
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Tracer:
    return _sorted(a, axis, 1)


def _partitioned(a: Any, kth: Any, axis: Any, result: int) -> Tracer:
    """A sorted array is partitioned at every place."""
    (x, at), places = along(lift(a), axis), lift(kth, int)
    size = x.shape[at]
    is_inside = tensor.all_((places >= -size) & (places < size)) | tensor.eq(x.builder.size(size), 0)
    tensor.assert_(is_inside, "`kth` is out of range for the size {}", size)
    return _sorted(a, axis, result)


@implements(np.partition)
def partition(a: Any, kth: Any, axis: Any = -1, kind: Any = None) -> Tracer:
    return _partitioned(a, kth, axis, 0)


@implements(np.argpartition)
def argpartition(a: Any, kth: Any, axis: Any = -1, kind: Any = None) -> Tracer:
    return _partitioned(a, kth, axis, 1)


@implements(np.lexsort)
def lexsort(keys: Any, axis: Any = -1) -> Tracer:
    if not (given := [lift(key) for key in keys]):
        raise refuse("there must be a key to sort by")
    axis, last = to_axis(axis, given[0].rank), given[0].rank - 1
    if any(key.rank != last + 1 for key in given):
        raise refuse(f"the keys must have one shape, found {', '.join(str(key.type) for key in given)}")
    rows = [tensor.move_axis(tensor.expect_shape(key, given[0].shape), axis, last) for key in given]
    return Tracer(tensor.move_axis(sorting.lexsort(rows), last, axis))


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left") -> Tracer:
    choose("side", side, "left", "right")
    table, values = promote_arrays([a, v])
    return Tracer(tensor.reshape(sorting.searchsorted(table, tensor.flatten(values), side), shape=values.shape))
