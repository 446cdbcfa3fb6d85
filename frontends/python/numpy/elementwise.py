"""Elementwise functions that are not ufuncs, and questions about element types."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from tfc.dialects import tensor
from tfc.dialects.core.types import float_limits, number_kind
from tfc.frontends.python.context import current, refuse
from tfc.frontends.python.control import cond
from tfc.frontends.python.dispatch import implements
from tfc.frontends.python.numpy.complex_numbers import iscomplexobj, on_parts, real
from tfc.frontends.python.operands import (
    align,
    array_of,
    cast,
    dtype_of,
    inexact,
    lift,
    promote,
    stand_in,
    traced,
    truth,
)
from tfc.frontends.python.tracer import Tracer, is_weak


@implements(np.astype)
def astype(x: Any, dtype: Any, *, copy: bool = True) -> Tracer:
    """A real type keeps the real part of a complex number."""
    x = real(x) if iscomplexobj(x) and np.dtype(dtype).kind not in "cb" else x
    return Tracer(cast(lift(x), dtype))


@implements(np.copy)
def copy(a: Any) -> Tracer:
    return Tracer(lift(a))


@implements(np.result_type)
def result_type(*arrays_and_dtypes: Any) -> np.dtype[Any]:
    return np.result_type(*map(stand_in, arrays_and_dtypes))


@implements(np.where)
def where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return np.nonzero(condition)
    if len(choices) != 2:
        raise refuse("np.where takes a condition alone, or with both of the values to choose from")
    return Tracer(tensor.select(*align(truth(condition), *promote(*choices))))


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Tracer:
    *choices, result = map(Tracer, promote(*choicelist, default))
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = where(condition, choice, result)
    return result


@implements(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    """Each function gets the elements that its condition picks, so it never meets the others."""
    values, pieces = array_of(x), list(funclist)
    masks = [
        array_of(condition, bool) for condition in (condlist if isinstance(condlist, list | tuple) else [condlist])
    ]
    if len(pieces) == len(masks) + 1:
        masks.append(~functools.reduce(operator.or_, masks))
    result = np.zeros_like(values).ravel()
    for mask, piece in zip(masks, pieces, strict=True):
        picked = mask.ravel()
        result = result.at[picked].set(piece(values.ravel()[picked], *args, **kw) if callable(piece) else piece)
    return result.reshape(values.shape)


def _within(bound: Any, extreme: np.ufunc, limit: int) -> Any:
    """A Python int beyond the type's limit, on the side where it clips nothing, is no error."""
    if type(bound) is int:
        return (max if extreme is np.maximum else min)(bound, limit)
    if is_weak(bound) and isinstance(bound, Tracer) and bound.dtype.kind in "iu":
        own = np.iinfo(bound.dtype)
        return Tracer(extreme(bound, bound.dtype.type(min(max(limit, own.min), own.max))).value, weak=True)
    return bound


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    x: Any = copy(a)
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if x.dtype.kind in "iu":
        limits = np.iinfo(x.dtype)
        low, high = _within(low, np.maximum, limits.min), _within(high, np.minimum, limits.max)
    if low is not None and high is not None:
        x, low, high = map(Tracer, promote(x, low, high))
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


@implements(np.round, np.around)
def round_(a: Any, decimals: int = 0) -> Any:
    x: Any = copy(a)
    if iscomplexobj(x):
        return on_parts(lambda part: round_(part, decimals), x)
    if x.dtype == bool:
        return np.rint(x)
    if number_kind(x.dtype) != "f":
        return x if decimals >= 0 else round_(x.astype(float), decimals).astype(x.dtype)
    scale = 10.0 ** abs(decimals)
    return np.rint(x * scale) / scale if decimals >= 0 else np.rint(x / scale) * scale


@implements(np.fix)
def fix(x: Any) -> Any:
    return np.trunc(x)


@implements(np.isposinf)
def isposinf(x: Any) -> Any:
    return x == math.inf


@implements(np.isneginf)
def isneginf(x: Any) -> Any:
    return x == -math.inf


@implements(np.nan_to_num)
def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if iscomplexobj(x):
        return on_parts(lambda part: nan_to_num(part, copy, nan, posinf, neginf), x)
    if number_kind(dtype := dtype_of(x)) != "f":
        return x
    limits = float_limits(dtype)
    fills = [nan, limits.max if posinf is None else posinf, limits.min if neginf is None else neginf]
    return select([np.isnan(x), isposinf(x), isneginf(x)], [astype(fill, dtype) for fill in fills], x)


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    x: Any = traced(a)
    y: Any = traced(b) * 1.0
    close = ((abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y)) | (x == y)
    return close | (np.isnan(x) & np.isnan(y)) if equal_nan else close


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return np.all(isclose(a, b, rtol, atol, equal_nan))


def _all_equal(x: Any, y: Any, fits: Any, equal_nan: bool = False) -> Any:
    """The elements are compared only if the sizes fit, which run time may have to decide."""

    def compare() -> Any:
        return np.all((x == y) | (np.isnan(x) & np.isnan(y)) if equal_nan else x == y)

    if isinstance(fits, bool):
        return compare() if fits else copy(False)
    with current().lenient():
        return cond(fits, compare, lambda: np.False_)


def _all(conditions: list[Any]) -> Any:
    return False if any(each is False for each in conditions) else functools.reduce(operator.and_, conditions, True)


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    x, y = copy(a1), copy(a2)
    return _all_equal(x, y, _all([x.ndim == y.ndim, *map(operator.eq, x.shape, y.shape)]), equal_nan)


@implements(np.array_equiv)
def array_equiv(a1: Any, a2: Any) -> Any:
    x, y = copy(a1), copy(a2)
    return _all_equal(x, y, _all([(a == b) | (a == 1) | (b == 1) for a, b in zip(x.shape[::-1], y.shape[::-1])]))


@implements(np.sinc)
def sinc(x: Any) -> Tracer:
    angle = inexact(x) * math.pi
    series: Any = 1
    for power in range(14, 0, -2):  # Near 0 the derivatives of the quotient cancel.
        series = 1 - angle * angle * series / (power * (power + 1))
    return Tracer(tensor.select(tensor.abs_(angle) < 0.5, series, tensor.sin(angle) / angle))
