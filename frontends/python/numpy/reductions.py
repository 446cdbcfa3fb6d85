"""Reductions, running totals and differences."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tfc.dialects import scans, tensor
from tfc.dialects.core import OpDef, Value, bool_, f16, f32, i64, product, u64
from tfc.frontends.python.dispatch import FUNCTIONS, UFUNC_METHODS, implements, public_name, unsupported
from tfc.frontends.python.numpy.complex_numbers import squared_magnitude
from tfc.frontends.python.numpy.ufuncs import ELEMENTWISE
from tfc.frontends.python.operands import align, along, cast, dtype_of, inexact, lift, to_axes, to_axis, traced, truth
from tfc.frontends.python.tracer import Tracer, from_size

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
    if dtype is not None or x.dtype.is_inexact or ufunc.__name__ not in RUNNING:
        return x
    return cast(x, i64 if x.dtype.is_signed or x.dtype is bool_ else u64)


def _reduction(ufunc: np.ufunc, method: str) -> tensor.Reduction:
    if ufunc.__name__ not in REDUCTIONS:
        raise unsupported(f"{public_name(ufunc)}.{method}")
    return REDUCTIONS[ufunc.__name__]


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
    reduction, x = _reduction(ufunc, "reduce"), _operand(ufunc, a, dtype)
    axes = sorted(to_axes(axis, x.rank))
    if where is not True:
        x = tensor.select(*align(truth(where), x), tensor.identity(reduction.combine, x.dtype))
    result = reduction(x, axes=axes)
    total = Tracer(tensor.expand_dims(result, *axes) if keepdims else result)
    return total if initial is None else ufunc(total, Tracer(lift(initial, x.dtype)))


def accumulate(ufunc: np.ufunc, a: Any, axis: Any = 0, dtype: Any = None) -> Tracer:
    combine = _reduction(ufunc, "accumulate").combine
    x, axis = along(_operand(ufunc, a, dtype), axis)
    if ufunc.__name__ in RUNNING:
        return Tracer(RUNNING[ufunc.__name__](x, axis=axis))
    return Tracer(scans.accumulate(ELEMENTWISE[f"{combine}imum"], tensor.identity(combine, x.dtype), x, axis))


UFUNC_METHODS.update(reduce=reduce, accumulate=accumulate)


def _over_all_axes(method: Callable[..., Any], ufunc: np.ufunc, nan: float | None = None) -> Callable[..., Any]:
    """The function form of a ufunc's method, which counts each NaN as `nan` if that is given."""

    def function(a: Any, axis: Any = None, *args: Any, **kwargs: Any) -> Any:
        if nan is not None and dtype_of(a).kind in "fc":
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
    }
)


def _extreme_of_numbers(ufunc: np.ufunc, fill: float, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    result = _over_all_axes(reduce, ufunc, fill)(a, axis, keepdims=keepdims)
    if result.dtype.kind != "f":
        return result
    return np.where(np.all(np.isnan(a), axis, keepdims=keepdims), math.nan, result)


def _position(find: Callable[[Value, int], Value], a: Any, axis: Any = None, *, keepdims: bool = False) -> Tracer:
    x = lift(a)
    found = find(*along(x, axis))
    return Tracer(tensor.expand_dims(found, *to_axes(axis, x.rank)) if keepdims else found)


FUNCTIONS[np.nanmax] = partial(_extreme_of_numbers, np.maximum, -math.inf)
FUNCTIONS[np.nanmin] = partial(_extreme_of_numbers, np.minimum, math.inf)
FUNCTIONS[np.argmax] = partial(_position, tensor.argmax)
FUNCTIONS[np.argmin] = partial(_position, tensor.argmin)


def _average(x: Value, axis: Any, keepdims: bool, where: Any, ddof: Any = 0) -> Any:
    """The sum over the number of its terms, less `ddof`."""
    wide = Tracer(cast(x, f32) if x.dtype is f16 else x)
    if where is True:
        count = from_size(product(x.shape[at] for at in to_axes(axis, x.rank)))
    else:
        count = reduce(np.add, Tracer(tensor.broadcast_to(truth(where), x.shape)), axis, keepdims=keepdims)
    divisor = np.maximum(count - ddof, 0) if ddof else count
    total = reduce(np.add, wide, axis, keepdims=keepdims, where=where)
    return (total / Tracer(lift(divisor, wide.dtype))).astype(x.dtype.numpy)


@implements(np.mean)
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    return _average(inexact(a) if dtype is None else lift(a, dtype), axis, keepdims, where)


@implements(np.nanmean)
def nanmean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return mean(a, axis, dtype, keepdims=keepdims, where=~np.isnan(a))


@implements(np.var)
def var(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False, where: Any = True
) -> Any:
    deviation = Tracer(lift(traced(a) - mean(a, axis, dtype, keepdims=True, where=where), dtype))
    return _average(squared_magnitude(deviation), axis, keepdims, where, ddof)


@implements(np.std)
def std(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False, where: Any = True
) -> Any:
    return np.sqrt(var(a, axis, dtype, ddof=ddof, keepdims=keepdims, where=where))


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    x, w = inexact(a), lift(weights)
    if w.rank != x.rank:
        w = tensor.expand_dims(w, *set(range(x.rank)) - {to_axis(axis, x.rank)})
    spread: Any = Tracer(tensor.broadcast_to(cast(w, np.result_type(x.dtype.numpy, w.dtype.numpy)), x.shape))
    return np.sum(spread * a, axis, keepdims=keepdims) / np.sum(spread, axis, keepdims=keepdims)


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return reduce(np.add, Tracer(truth(a)), axis, keepdims=keepdims)


@implements(np.cov)
def cov(m: Any, *, rowvar: bool = True, bias: bool = False, ddof: int | None = None) -> Any:
    rows = np.atleast_2d(m if rowvar else m.T).astype(np.result_type(dtype_of(m), float))
    centred = rows - mean(rows, 1, keepdims=True)
    return np.squeeze(centred @ centred.T.conj() / (rows.shape[1] - (int(not bias) if ddof is None else ddof)))


def _part(x: Any, axis: int, start: int | None, stop: int | None) -> Any:
    return x[(*[slice(None)] * axis, slice(start, stop))]


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    x: Any = traced(a)
    axis = to_axis(axis, x.ndim)
    edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    parts = [traced(part) for part in (prepend, x, append) if part is not None]
    x = np.concatenate([part if part.ndim else np.broadcast_to(part, edge) for part in parts], axis)
    for _ in range(n):
        x = (np.not_equal if x.dtype == bool else np.subtract)(_part(x, axis, 1, None), _part(x, axis, None, -1))
    return x


@implements(np.gradient)
def gradient(f: Any, *spacings: Any, axis: Any = None) -> Any:
    """Central differences inside, and one-sided ones at the ends, for evenly spaced points."""
    x = Tracer(inexact(f))
    axes = to_axes(axis, x.ndim)
    steps = list(spacings or [1.0])
    if any(np.ndim(step) for step in steps):
        raise unsupported("np.gradient with coordinates in place of a spacing")
    slopes = []
    for at, step in zip(axes, steps * len(axes) if len(steps) == 1 else steps, strict=True):
        inside = (_part(x, at, 2, None) - _part(x, at, None, -2)) / 2
        parts = [diff(_part(x, at, None, 2), axis=at), inside, diff(_part(x, at, -2, None), axis=at)]
        slopes.append(Tracer(tensor.expect_shape(lift(np.concatenate(parts, at) / step, x.dtype), x.value.shape)))
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    heights: Any = traced(y)
    heights = np.moveaxis(heights, axis, -1)
    if x is not None:
        dx = diff(x) if np.ndim(x) == 1 else np.moveaxis(diff(x, axis=axis), axis, -1)
    return np.sum(dx * (heights[..., 1:] + heights[..., :-1]) / 2.0, -1)
