"""Reductions and running totals."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tfc.dialects import scans, scf, tensor
from tfc.dialects.core import OpDef, Value, bool_, i64, product, u64
from tfc.dialects.core.types import number_kind
from tfc.frontends.python.context import refuse
from tfc.frontends.python.control import scan
from tfc.frontends.python.dispatch import FUNCTIONS, UFUNC_METHODS, implements, public_name, unsupported
from tfc.frontends.python.numpy.shapes import at_least
from tfc.frontends.python.numpy.ufuncs import ELEMENTWISE, LOGIC, loop_types
from tfc.frontends.python.operands import (
    along,
    array_of,
    cast,
    choose,
    dtype_of,
    lift,
    require,
    to_axes,
    to_axis,
    truth,
)
from tfc.frontends.python.tracer import Tracer

REDUCTIONS: dict[str, tensor.Reduction] = {
    "add": tensor.reduce_sum,
    "multiply": tensor.reduce_prod,
    "maximum": tensor.reduce_max,
    "minimum": tensor.reduce_min,
    "logical_or": tensor.reduce_max,
    "logical_and": tensor.reduce_min,
}
RUNNING: dict[str, OpDef] = {"add": scans.cumsum, "multiply": scans.cumprod}


def _operand(ufunc: np.ufunc, a: Any, dtype: Any) -> Value:
    """The array in the element type that the ufunc reduces it in. Sums and products widen integers."""
    if ufunc.__name__.startswith("logical"):
        return truth(a)
    x = lift(a, dtype)
    if ufunc.__name__ not in REDUCTIONS:
        return cast(x, loop_types(ufunc, [Tracer(x)] * 2)[0])
    if dtype is not None or x.dtype.is_inexact or ufunc.__name__ not in RUNNING:
        return x
    return cast(x, i64 if x.dtype.is_signed or x.dtype is bool_ else u64)


def _running(ufunc: np.ufunc, method: str, x: Value, axis: int) -> Value:
    """Applies any ufunc along an axis, one element after the other."""
    if ufunc.nin != 2 or ufunc.__name__ not in ELEMENTWISE | LOGIC:
        raise unsupported(f"{public_name(ufunc)}.{method}")

    def step(index: Value, totals: Value) -> list[Value]:
        before, row = tensor.row(totals, index - 1, axis), tensor.row(x, index, axis)
        return [tensor.update_row(totals, index, ufunc(Tracer(before), Tracer(row)).value, axis)]

    return scf.for_(x.builder.size(1), x.builder.size(x.shape[axis]), [x], step)[0]


def _in_order(ufunc: np.ufunc, x: Value, axes: list[int], start: Any) -> Value:
    """A reduction that the IR lacks, as the last of its running totals."""
    if len(axes) > 1 and ufunc.identity is None and ufunc not in (np.fmax, np.fmin):
        raise refuse(f"{public_name(ufunc)} reduces along one axis only, since the order matters")
    others = [axis for axis in range(x.rank) if axis not in axes]
    shape = [product(x.shape[axis] for axis in axes), *(x.shape[axis] for axis in others)]
    rows = tensor.reshape(tensor.transpose(x, axes=axes + others), shape=shape)
    if start is not None:
        rows = tensor.pad(rows, [(1, 0), *[(0, 0)] * len(others)], cast(lift(start), rows.dtype))
    return tensor.row(_running(ufunc, "reduce", rows, 0), rows.shape[0] - 1)


def reduce(
    ufunc: np.ufunc,
    a: Any,
    axis: Any = 0,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    reduction, x = REDUCTIONS.get(ufunc.__name__), _operand(ufunc, a, dtype)
    axes = [] if not x.rank and axis in (0, -1) else sorted(to_axes(axis, x.rank))
    if ufunc.identity is None and initial is None:
        if where is not True:
            raise refuse(f"{public_name(ufunc)} has no identity, so `where` needs `initial` as well")
        for at in axes:
            tensor.assert_(x.builder.size(x.shape[at]) > 0, f"an empty axis has no {ufunc.__name__}: axis {at}")
    if reduction is None:
        choose("where", where is True, True)
        result = _in_order(ufunc, x, axes, ufunc.identity if initial is None else initial)
        return Tracer(tensor.expand_dims(result, *axes) if keepdims else result)
    if x.dtype is bool_ and ufunc.__name__ in RUNNING:
        reduction = tensor.reduce_max if ufunc is np.add else tensor.reduce_min
    if where is not True:
        x = tensor.select(tensor.broadcast_to(truth(where), x.shape), x, tensor.identity(reduction.combine, x.dtype))
    result = reduction(x, axes=axes)
    total = Tracer(tensor.expand_dims(result, *axes) if keepdims else result)
    return total if initial is None else ufunc(total, Tracer(lift(initial, x.dtype)))


def accumulate(ufunc: np.ufunc, a: Any, axis: Any = 0, dtype: Any = None) -> Tracer:
    x, axis = along(at_least(1, _operand(ufunc, a, dtype)), axis)
    if ufunc.__name__ in RUNNING and x.dtype is not bool_:
        return Tracer(RUNNING[ufunc.__name__](x, axis=axis))
    return Tracer(_running(ufunc, "accumulate", x, axis))


UFUNC_METHODS.update(reduce=reduce, accumulate=accumulate)


def _over_all_axes(method: Callable[..., Any], ufunc: np.ufunc, nan: float | None = None) -> Callable[..., Any]:
    """The function form of a ufunc's method, which counts each NaN as `nan` if that is given."""

    def function(a: Any, axis: Any = None, *args: Any, out: None = None, **kwargs: Any) -> Any:
        if nan is not None and number_kind(dtype_of(a)) in "fc":
            a = np.where(np.isnan(a), nan, a)
        return method(ufunc, a, axis, *args, **kwargs)

    return function


FUNCTIONS.update(
    {
        np.sum: _over_all_axes(reduce, np.add),
        np.prod: _over_all_axes(reduce, np.multiply),
        np.max: _over_all_axes(reduce, np.maximum),
        np.amax: _over_all_axes(reduce, np.maximum),
        np.min: _over_all_axes(reduce, np.minimum),
        np.amin: _over_all_axes(reduce, np.minimum),
        np.any: _over_all_axes(reduce, np.logical_or),
        np.all: _over_all_axes(reduce, np.logical_and),
        np.nansum: _over_all_axes(reduce, np.add, nan=0),
        np.nanprod: _over_all_axes(reduce, np.multiply, nan=1),
        np.cumsum: _over_all_axes(accumulate, np.add),
        np.cumprod: _over_all_axes(accumulate, np.multiply),
        np.nancumsum: _over_all_axes(accumulate, np.add, nan=0),
        np.nancumprod: _over_all_axes(accumulate, np.multiply, nan=1),
    }
)


def _extreme_of_numbers(ufunc: np.ufunc, fill: float, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    result = _over_all_axes(reduce, ufunc, fill)(a, axis, keepdims=keepdims)
    if number_kind(result.dtype) != "f":
        return result
    return np.where(np.all(np.isnan(a), axis, keepdims=keepdims), math.nan, result)


def _position(find: Callable[[Value, int], Value], a: Any, axis: Any = None, *, keepdims: bool = False) -> Tracer:
    x = lift(a)
    found = find(*along(x, axis))
    return Tracer(tensor.expand_dims(found, *to_axes(axis, x.rank)) if keepdims else found)


def _position_of_number(find: Any, fill: float, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    if number_kind(a.dtype) == "f":
        require(~np.any(np.all(np.isnan(a), axis)), "a slice holds nothing but NaN")
        a = np.where(np.isnan(a), fill, a)
    return find(a, axis, keepdims=keepdims)


def _cumulative(ufunc: np.ufunc, x: Any, *, axis: Any = None, dtype: Any = None, include_initial: bool = False) -> Any:
    if axis is None and x.ndim > 1:
        raise refuse(f"an axis must be given for {x.value.type}")
    totals = accumulate(ufunc, x, axis, dtype).value
    at = to_axis(axis or 0, totals.rank)
    margins = [(int(include_initial and each == at), 0) for each in range(totals.rank)]
    return Tracer(tensor.pad(totals, margins, ufunc.identity))


FUNCTIONS[np.nanmax] = partial(_extreme_of_numbers, np.maximum, -math.inf)
FUNCTIONS[np.nanmin] = partial(_extreme_of_numbers, np.minimum, math.inf)
FUNCTIONS[np.argmax] = partial(_position, tensor.argmax)
FUNCTIONS[np.argmin] = partial(_position, tensor.argmin)
FUNCTIONS[np.nanargmax] = partial(_position_of_number, np.argmax, -math.inf)
FUNCTIONS[np.nanargmin] = partial(_position_of_number, np.argmin, math.inf)
FUNCTIONS[np.cumulative_sum] = partial(_cumulative, np.add)
FUNCTIONS[np.cumulative_prod] = partial(_cumulative, np.multiply)


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return reduce(np.add, Tracer(truth(a)), axis, keepdims=keepdims)


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    x = lift(arr)
    at = to_axis(axis, x.rank)
    others = (*x.shape[:at], *x.shape[at + 1 :])
    rows = tensor.reshape(tensor.move_axis(x, at, x.rank - 1), shape=[product(others), x.shape[at]])
    results = scan(lambda _, row: (None, array_of(func1d(row, *args, **kwargs))), None, Tracer(rows))[1].value
    added = range(results.rank - 1)
    stacked: Any = Tracer(tensor.reshape(results, shape=(*others, *results.shape[1:])))
    return np.moveaxis(stacked, [len(others) + each for each in added], [at + each for each in added])
