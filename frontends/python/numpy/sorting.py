"""Sorting, and the functions that need sorted data."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfc.dialects import sorting, tensor
from tfc.frontends.python.dispatch import implements
from tfc.frontends.python.numpy.indexing import take_along_axis
from tfc.frontends.python.operands import along, choose, lift, promote_arrays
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


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left") -> Tracer:
    choose("side", side, "left", "right")
    table, values = promote_arrays([a, v])
    return Tracer(tensor.reshape(sorting.searchsorted(table, tensor.flatten(values), side), shape=values.shape))
