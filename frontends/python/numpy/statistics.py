"""Means, variances, quantiles and covariances."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from tfc.dialects import ad, tensor
from tfc.dialects.core import Value, f32, product
from tfc.dialects.core.types import number_kind
from tfc.frontends.python.context import refuse
from tfc.frontends.python.dispatch import FUNCTIONS, implements
from tfc.frontends.python.numpy.complex_numbers import squared_magnitude
from tfc.frontends.python.numpy.reductions import reduce
from tfc.frontends.python.operands import (
    array_of,
    cast,
    choose,
    common_dtype,
    dtype_of,
    inexact,
    lift,
    require,
    to_axes,
    truth,
)
from tfc.frontends.python.tracer import Tracer, from_size, is_weak


def _average(x: Value, axis: Any, keepdims: bool, where: Any, ddof: Any = 0) -> Any:
    """The sum over the number of its terms, less `ddof`."""
    wide = Tracer(cast(x, f32) if x.dtype.is_half else x)
    if where is True:
        count = from_size(product(x.shape[at] for at in to_axes(axis, x.rank)))
    else:
        count = reduce(np.add, Tracer(tensor.broadcast_to(truth(where), x.shape)), axis, keepdims=keepdims)
    divisor = count if type(ddof) is int and not ddof else np.maximum(count - array_of(ddof, float), 0)
    total = reduce(np.add, wide, axis, wide.dtype, keepdims=keepdims, where=where)
    return (total / array_of(divisor, wide.dtype if x.dtype.is_inexact else float)).astype(x.dtype.numpy)


@implements(np.mean)
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    return _average(inexact(a) if dtype is None else lift(a, dtype), axis, keepdims, where)


@implements(np.var)
def var(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False, where: Any = True
) -> Any:
    deviation = array_of(a) - mean(a, axis, dtype, keepdims=True, where=where)
    return _average(squared_magnitude(array_of(deviation, dtype)), axis, keepdims, where, ddof)


@implements(np.std)
def std(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False, where: Any = True
) -> Any:
    return Tracer(tensor.root(var(a, axis, dtype, ddof=ddof, keepdims=keepdims, where=where).value))


@implements(np.nanmean)
def nanmean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return mean(a, axis, dtype, keepdims=keepdims, where=~np.isnan(a))


@implements(np.nanvar)
def nanvar(a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    if a.dtype.kind in "biu":
        return var(a, axis, dtype, ddof=ddof, keepdims=keepdims)
    is_number = ~np.isnan(a)
    spread = var(a, axis, dtype, ddof=ddof, keepdims=keepdims, where=is_number)
    return np.where(np.sum(is_number, axis, keepdims=keepdims) > ddof, spread, math.nan)


@implements(np.nanstd)
def nanstd(a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return Tracer(tensor.root(nanvar(a, axis, dtype, ddof=ddof, keepdims=keepdims).value))


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False) -> Any:
    x = array_of(a)
    if weights is None:
        result = mean(x, axis, keepdims=keepdims)
        total = array_of(from_size(product(x.value.shape[at] for at in to_axes(axis, x.ndim))), result.dtype)
    else:
        w = lift(weights, common_dtype(Tracer(inexact(x)), array_of(weights)))
        if w.rank != x.ndim:
            axes = to_axes(axis, x.ndim)
            if axis is None or w.rank != len(axes):
                raise refuse(f"the weights must have the shape of {x.value.type}, or of its `axis`; found {w.type}")
            w = tensor.expect_shape(w, [x.value.shape[at] for at in axes])
            w = tensor.expand_dims(tensor.transpose(w, axes=np.argsort(axes)), *set(range(x.ndim)) - set(axes))
        else:
            w = tensor.expect_shape(w, x.value.shape)
        total = reduce(np.add, Tracer(w), axis, keepdims=keepdims)
        require(total != 0, "the weights of an average sum to zero")
        result = np.sum(x * Tracer(w), axis, keepdims=keepdims) / total
    return (result, np.broadcast_to(total, result.shape)) if returned else result


def _ordered(x: Value, axes: list[int], skips_nan: bool) -> tuple[Any, Any]:
    """`x` with the axes merged into a last one and sorted, and for each row how many of its elements count."""
    others = [axis for axis in range(x.rank) if axis not in axes]
    shape = [*(x.shape[axis] for axis in others), product(x.shape[axis] for axis in axes)]
    rows: Any = np.sort(Tracer(tensor.reshape(tensor.transpose(x, axes=others + axes), shape=shape)))
    count = np.sum(rows == rows, -1, keepdims=True)
    if not skips_nan:
        count = np.where(count == rows.shape[-1], count, 0)
    # A row with no answer reads a NaN at the place -1.
    return np.pad(rows, [*[(0, 0)] * len(others), (0, 1)], constant_values=math.nan if x.dtype.is_float else 0), count


def _median(skips_nan: bool, a: Any, axis: Any = None, *, overwrite_input: bool = False, keepdims: bool = False) -> Any:
    x = inexact(a)
    axes = to_axes(axis, x.rank)
    rows, count = _ordered(x, axes, skips_nan)
    low, high = (np.take_along_axis(rows, place, -1) for place in ((count - 1) // 2, count // 2))
    middle = np.where(count % 2, low, mean(np.stack([low, high]), 0))[..., 0]
    return np.expand_dims(middle, tuple(axes)) if keepdims else middle


def _between(low: Any, high: Any, share: Any) -> Any:
    """Measured from the nearer end, so that each end is exact."""
    gap = high - low
    return np.where(share >= 0.5, high - gap * (1 - share), low + gap * share)


_ROUNDINGS = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}


def _quantile(
    whole: int,
    skips_nan: bool,
    a: Any,
    q: Any,
    axis: Any = None,
    *,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Any:
    choose("method", method, "linear", "midpoint", *_ROUNDINGS)
    x, fractions = lift(a), array_of(q) / whole
    require((fractions >= 0) & (fractions <= 1), f"quantiles must be from 0 to {whole}")
    axes = to_axes(axis, x.rank)
    if not x.dtype.is_float:
        tensor.assert_(x.builder.size(product(x.shape[at] for at in axes)) > 0, "no integers have no quantile")
    rows, count = _ordered(x, axes, skips_nan)
    places = (count - 1).astype(fractions.dtype) * fractions.ravel()

    def at(place: Any) -> Any:
        return np.take_along_axis(rows, np.minimum(place.astype(int), count - 1), -1)

    if method == "linear" and whole == 1 and dtype_of(q).kind in "iu":
        found = at(places)  # Only the least and the greatest, which keep their type.
    elif method in _ROUNDINGS:
        found = at(_ROUNDINGS[method](places))
    else:
        below = np.floor(places)
        share = places - below if method == "linear" else np.ceil(places - below) / 2
        share = share.astype(np.result_type(rows, 0.0)) if is_weak(q) else share
        found = _between(at(below), at(below + 1), share)
    result = np.moveaxis(found, -1, 0).reshape(*fractions.shape, *found.shape[:-1], order="C")
    return np.expand_dims(result, tuple(fractions.ndim + axis for axis in axes)) if keepdims else result


FUNCTIONS[np.median] = partial(_median, False)
FUNCTIONS[np.nanmedian] = partial(_median, True)
FUNCTIONS[np.quantile] = partial(_quantile, 1, False)
FUNCTIONS[np.nanquantile] = partial(_quantile, 1, True)
FUNCTIONS[np.percentile] = partial(_quantile, 100, False)
FUNCTIONS[np.nanpercentile] = partial(_quantile, 100, True)


@implements(np.cov)
def cov(
    m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None, *, dtype: Any = None
) -> Any:
    parts = [array_of(part) for part in (m, y) if part is not None]
    if any(part.ndim > 2 for part in parts):
        raise refuse("a covariance is taken of vectors or matrices")
    turned = [not rowvar and part.ndim == 2 and (part is parts[0] or part.shape[0] != 1) for part in parts]
    rows = np.concatenate([np.atleast_2d(part.T if turns else part) for part, turns in zip(parts, turned)])
    rows = rows.astype(np.result_type(rows, np.float64) if dtype is None else dtype)
    centred = rows - mean(rows, 1, keepdims=True)
    freedom = np.maximum(rows.shape[1] - array_of(not bias if ddof is None else ddof, float), 0)
    products = centred @ np.conj(centred.T) / array_of(freedom, rows.dtype)
    # The rank depends on a size, so this asks for it as a number.
    return products[0, 0] if rows.shape[0] == 1 else products


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    covariance = cov(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    spread = np.sqrt(np.real(np.diagonal(covariance)))
    found = covariance / spread[:, None] / spread
    if number_kind(found.dtype) != "f":
        return found
    # Only rounding takes it past 1, so the clipping has no say in the derivatives.
    return found + Tracer(ad.stop(lift(np.clip(found, -1, 1) - found)))
