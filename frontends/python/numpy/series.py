"""Functions of samples along an axis: differences, integrals, interpolation and polynomials."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from tfc.dialects import tensor
from tfc.dialects.core.types import number_kind
from tfc.frontends.python.context import refuse
from tfc.frontends.python.control import fori_loop
from tfc.frontends.python.dispatch import FUNCTIONS, implements
from tfc.frontends.python.numpy.creation import arange
from tfc.frontends.python.numpy.elementwise import select
from tfc.frontends.python.operands import (
    array_of,
    choose,
    common_dtype,
    inexact,
    lift,
    require,
    to_axes,
    to_axis,
    traced,
)
from tfc.frontends.python.tracer import Tracer

MAX_UNROLLED_TERMS = 32


def _part(x: Any, axis: int, start: int | None, stop: int | None) -> Any:
    return x[(*[slice(None)] * axis, slice(start, stop))]


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    x = array_of(a)
    if n <= 0:
        choose("n", n, 0)
        return x
    axis = to_axis(axis, x.ndim)
    edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    parts = [array_of(part) for part in (prepend, x, append) if part is not None]
    x = np.concatenate([part if part.ndim else np.broadcast_to(part, edge) for part in parts], axis)
    for _ in range(n):
        x = (np.not_equal if x.dtype == bool else np.subtract)(_part(x, axis, 1, None), _part(x, axis, None, -1))
    return x


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    x = array_of(ary).ravel()
    parts = [array_of(part).ravel() for part in (to_begin, x[1:] - x[:-1], to_end) if part is not None]
    return np.concatenate(parts, dtype=x.dtype)


def _parabola_slope(samples: Any, gaps: Any, at: int) -> Any:
    """The slope of the parabola through three samples, at one of them."""
    (left, middle, right), (a, b) = samples, gaps
    weights = [
        (-(2 * a + b) / (a * (a + b)), (a + b) / (a * b), -a / (b * (a + b))),
        (-b / (a * (a + b)), (b - a) / (a * b), a / (b * (a + b))),
        (b / (a * (a + b)), -(a + b) / (a * b), (2 * b + a) / (b * (a + b))),
    ][at]
    return weights[0] * left + weights[1] * middle + weights[2] * right


def _slopes(y: Any, spacing: Any, edge_order: int) -> Any:
    """Along the last axis."""
    require(y.shape[-1] > edge_order, f"np.gradient needs at least {edge_order + 1} samples")
    samples = y[..., :-2], y[..., 1:-1], y[..., 2:]
    if spacing.ndim:
        gaps = diff(Tracer(tensor.expect_shape(inexact(spacing), y.value.shape[-1:])))
        is_even = np.all(gaps == gaps[0])  # Then the middle sample has no weight, even if it is infinite.
        uneven = _parabola_slope(samples, (gaps[:-1], gaps[1:]), 1)
        inside = np.where(is_even & ~np.isfinite(samples[1]), (samples[2] - samples[0]) / (2 * gaps[0]), uneven)
        first, last = (gaps[0], gaps[edge_order - 1]), (gaps[-edge_order], gaps[-1])
    else:
        inside = (samples[2] - samples[0]) / (2.0 * spacing)
        first = last = (spacing * 1.0, spacing * 1.0)
    if edge_order == 1:
        ends = (y[..., 1] - y[..., 0]) / first[0], (y[..., -1] - y[..., -2]) / last[1]
    else:
        heads, tails = ([y[..., at] for at in places] for places in ((0, 1, 2), (-3, -2, -1)))
        ends = _parabola_slope(heads, first, 0), _parabola_slope(tails, last, 2)
    slopes = np.concatenate([ends[0][..., None], inside, ends[1][..., None]], -1)
    return Tracer(tensor.expect_shape(lift(slopes, y.dtype), y.value.shape))


@implements(np.gradient)
def gradient(f: Any, *spacings: Any, axis: Any = None, edge_order: int = 1) -> Any:
    choose("edge_order", edge_order, 1, 2)
    y: Any = Tracer(inexact(f))
    axes, steps = to_axes(axis, y.ndim), [traced(spacing) for spacing in spacings or [1.0]]
    if len(steps) == 1 and not steps[0].ndim:
        steps *= len(axes)
    if len(steps) != len(axes) or any(step.ndim > 1 for step in steps):
        raise refuse("np.gradient takes one spacing, or a spacing or a vector of coordinates for each axis")
    slopes = [np.moveaxis(_slopes(np.moveaxis(y, at, -1), step, edge_order), -1, at) for at, step in zip(axes, steps)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    heights = array_of(y)
    at = to_axis(axis, heights.ndim)
    if x is not None:
        places = array_of(x)
        dx = diff(places, axis=axis) if places.ndim > 1 else diff(places)[(..., *[None] * (heights.ndim - 1 - at))]
    return np.sum(traced(dx) * (_part(heights, at, 1, None) + _part(heights, at, None, -1)) / 2.0, axis)


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    at, knots, heights = array_of(x, float), array_of(xp, float), array_of(fp, common_dtype(fp, np.float64(0)))
    if knots.ndim != 1 or heights.ndim != 1:
        raise refuse(f"the knots and their heights must be vectors, found {knots.value.type} and {heights.value.type}")
    heights = Tracer(tensor.expect_shape(heights.value, knots.value.shape))
    if period is not None:
        require(period != 0, "the period must not be 0")
        at, knots, left, right = at % abs(period), knots % abs(period), None, None
        order = np.argsort(knots)
        knots, heights = knots[order], heights[order]
        knots = np.concatenate([knots[-1:] - abs(period), knots, knots[:1] + abs(period)])
        heights = np.concatenate([heights[-1:], heights, heights[:1]])
    upper = np.minimum(np.maximum(np.searchsorted(knots, at, "right"), 1), knots.shape[0] - 1)
    (x0, x1), (y0, y1) = ((values[upper - 1], values[upper]) for values in (knots, heights))
    slope = (y1 - y0) / (x1 - x0)
    forwards, backwards = slope * (at - x0) + y0, slope * (at - x1) + y1
    cases: list[tuple[Any, Any]] = [
        (np.isnan(at) & (knots.shape[0] > 1), math.nan),
        (at < knots[0], heights[0] if left is None else left),
        (at > knots[-1], heights[-1] if right is None else right),
        ((at == x1) & np.isfinite(backwards), backwards),
        # Beside an infinite height, a line is measured from whichever end gives a number.
        (~(at < x1), y1),
        (~np.isnan(forwards), forwards),
        (at == x0, y0),
        (np.isnan(backwards) & (y0 == y1), y0),
    ]
    conditions, choices = zip(*cases)
    return select(conditions, choices, backwards).astype(heights.dtype)


@implements(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> Any:
    x = array_of(p)
    if number_kind(common_dtype(x, period)) != "f":
        raise refuse("np.unwrap cannot be traced for integers with an integer period; make the period a float")
    axis, half = to_axis(axis, x.ndim), period / 2
    steps = diff(x, axis=axis)
    wrapped = (steps + half) % period - half
    wrapped = np.where((wrapped == -half) & (steps > 0), half, wrapped)
    jumps = np.where(abs(steps) < (half if discont is None else discont), 0, wrapped - steps)
    return np.concatenate([_part(x, axis, None, 1), _part(x, axis, 1, None) + np.cumsum(jumps, axis)], axis)


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    coefficients, at = array_of(p), array_of(x)
    total, count = np.zeros_like(at), coefficients.value.shape[0]
    if isinstance(count, int) and count <= MAX_UNROLLED_TERMS:
        for coefficient in coefficients:
            total = total * at + coefficient
        return total
    total = total * np.zeros_like(coefficients, shape=coefficients.shape[1:])
    return fori_loop(0, coefficients.shape[0], lambda term, total: total * at + coefficients[term], total)


@implements(np.polyder)
def polyder(p: Any, m: int = 1) -> Any:
    require(m >= 0, "the order must not be negative")
    coefficients = array_of(p)
    for _ in range(m):
        coefficients = coefficients[:-1] * arange(coefficients.shape[0] - 1, 0, -1)
    return coefficients


@implements(np.polyint)
def polyint(p: Any, m: int = 1) -> Any:
    require(m >= 0, "the order must not be negative")
    coefficients = array_of(p)
    for _ in range(m):
        coefficients = np.append(coefficients / arange(coefficients.shape[0], 0, -1), 0.0)
    return coefficients


def _termwise(ufunc: np.ufunc, a1: Any, a2: Any) -> Any:
    both = [np.atleast_1d(array_of(p)) for p in (a1, a2)]
    count = np.maximum(both[0].size, both[1].size)
    return ufunc(*(np.pad(p, (count - p.size, 0)) for p in both))


FUNCTIONS[np.polyadd] = partial(_termwise, np.add)
FUNCTIONS[np.polysub] = partial(_termwise, np.subtract)


@implements(np.polyfit)
def polyfit(x: Any, y: Any, deg: int) -> Any:
    powers = np.vander(array_of(x, float), deg + 1)
    lengths = np.linalg.norm(powers, axis=0)  # Columns of one length are better conditioned.
    return (np.linalg.lstsq(powers / lengths, array_of(y, float))[0].T / lengths).T
