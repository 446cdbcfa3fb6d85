"""Sorting, and the functions that need sorted data."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tfc.dialects import sorting, tensor
from tfc.frontends.python.dispatch import implements
from tfc.frontends.python.numpy.indexing import take_along_axis
from tfc.frontends.python.operands import along, choose, inexact, lift, promote_arrays
from tfc.frontends.python.tracer import Tracer


@implements(np.argsort)
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Tracer:
    """Every kind of sort is stable."""
    x, axis = along(lift(a), axis)
    order = sorting.argsort(tensor.move_axis(x, axis, x.rank - 1))
    return Tracer(tensor.move_axis(order, x.rank - 1, axis))


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Tracer:
    return take_along_axis(a, argsort(a, axis), axis)


@implements(np.median)
def median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    x, at = along(inexact(a), axis)
    ordered = sort(Tracer(tensor.move_axis(x, at, 0)), 0)
    count = ordered.shape[0]
    middle = (ordered[(count - 1) // 2] + ordered[count // 2]) / 2
    result = np.where(ordered[-1] != ordered[-1], math.nan, middle)
    return np.expand_dims(result, tuple(range(a.ndim)) if axis is None else at) if keepdims else result


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left") -> Tracer:
    choose("side", side, "left", "right")
    table, values = promote_arrays([a, v])
    return Tracer(tensor.reshape(sorting.searchsorted(table, tensor.flatten(values), side), shape=values.shape))


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    at, knots, heights = (Tracer(lift(given, float)) for given in (x, xp, fp))
    upper = searchsorted(knots, at, "right").clip(1, knots.shape[0] - 1)
    low, high = knots[upper - 1], knots[upper]
    inside = heights[upper - 1] + (heights[upper] - heights[upper - 1]) / (high - low) * (at - low)
    ends = [heights[0] if left is None else left, heights[-1] if right is None else right, heights[-1]]
    conditions: list[Any] = [at < knots[0], at > knots[-1], (at == high) & (high == low)]
    return np.select(conditions, ends, inside)
