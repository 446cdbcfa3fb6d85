"""Functions that make arrays, and those that keep a part of a matrix."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from tfc.dialects import tensor
from tfc.dialects.core import Size, Value, as_size
from tfc.dialects.core.types import number_kind
from tfc.frontends.python.context import current, refuse
from tfc.frontends.python.dispatch import FUNCTIONS, implements
from tfc.frontends.python.numpy.shapes import at_least
from tfc.frontends.python.operands import (
    array_of,
    common_dtype,
    dtype_of,
    lift,
    require,
    to_axes,
    to_shape,
    to_size,
    traced,
)
from tfc.frontends.python.tracer import Tracer, from_size, python_int

MAX_CONSTANT_RANGE = 1 << 20
"""A longer range is computed when it is needed, which may be never."""


@implements(np.array, np.asarray, np.asanyarray)
def array(object: Any, dtype: Any = None, *, copy: bool | None = True, ndmin: int = 0) -> Tracer:
    """`np.array`, for a nest of lists that may hold traced values."""
    return Tracer(at_least(ndmin, lift(object, dtype)))


@implements(np.ascontiguousarray, np.asfortranarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Tracer:
    return array(a, dtype, ndmin=1)


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Tracer:
    """`np.full`, for sizes and a value that may be traced."""
    return Tracer(tensor.broadcast_to(lift(fill_value, dtype), to_shape(shape)))


@implements(np.zeros, np.empty)
def zeros(shape: Any, dtype: Any = None) -> Tracer:
    """`np.zeros`, for sizes that may be traced. Under `jit` the result has `.at`."""
    return full(shape, 0.0, dtype)


@implements(np.ones)
def ones(shape: Any, dtype: Any = None) -> Tracer:
    """`np.ones`, for sizes that may be traced."""
    return full(shape, 1.0, dtype)


@implements(np.full_like)
def full_like(a: Tracer, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Tracer:
    return full(a.shape if shape is None else shape, fill_value, a.dtype if dtype is None else dtype)


@implements(np.zeros_like, np.empty_like)
def zeros_like(a: Tracer, dtype: Any = None, *, shape: Any = None) -> Tracer:
    return full_like(a, 0, dtype, shape=shape)


@implements(np.ones_like)
def ones_like(a: Tracer, dtype: Any = None, *, shape: Any = None) -> Tracer:
    return full_like(a, 1, dtype, shape=shape)


@implements(np.arange)
def arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Tracer:
    """`np.arange`, for bounds that may be traced."""
    start, stop, step = (0, start, step) if stop is None else (start, stop, step)
    step = 1 if step is None else step
    if not any(isinstance(x, Tracer) for x in (start, stop, step)) and not _is_long(start, stop, step):
        return array(np.arange(start, stop, step, dtype=dtype))
    wide = float if number_kind(common_dtype(start, stop, step)) == "f" else int
    first, last, stride = (array(x, float) if wide is float else python_int(traced(x)) for x in (start, stop, step))
    require(stride != 0, "the step of arange must not be 0")
    count: Any = math.ceil(np.maximum((last - first) / stride, 0)) if wide is float else -((first - last) // stride)
    places = Tracer(tensor.arange(first.value.builder, as_size(tensor.maximum(count.value, 0))))
    kind = number_kind(np.dtype(wide if dtype is None else dtype))
    if kind == "f" or (wide is float and kind != "b"):
        # NumPy steps by the difference of the first two elements, in their own type.
        working = np.result_type(wide if dtype is None else dtype, np.float32) if kind == "f" else dtype
        first, second = (array(array(x, dtype), working) for x in (first, array(first) + stride))
        places, stride = places.astype(working), array(np.where(count > 1, second - first, 0))
    return array(places * stride + first, dtype)


def _is_long(start: Any, stop: Any, step: Any) -> bool:
    is_real = all(isinstance(x, Real) for x in (start, stop, step))
    return bool(is_real and step and (float(stop) - float(start)) / float(step) > MAX_CONSTANT_RANGE)


@implements(np.linspace)
def linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, retstep: bool = False, dtype: Any = None
) -> Any:
    require(traced(num) >= 0, "the number of points must not be negative")
    working = common_dtype(start, stop, 1.0)
    first, last = array(start, working), array(stop, working)
    intervals = from_size(to_size(num)) - int(endpoint)
    step = (last - first) / array(np.maximum(intervals, 1), working)
    places = arange(num).reshape(-1, *[1] * step.ndim)
    points = places.astype(working) * step + first
    if endpoint:
        points = np.where((places == intervals) & (places > 0), last, points)
    if dtype is not None:
        points = (np.floor(points) if np.dtype(dtype).kind in "iu" else points).astype(dtype)
    return (points, np.where(intervals > 0, step, np.nan)) if retstep else points


@implements(np.logspace)
def logspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None) -> Any:
    if np.ndim(base):
        raise refuse("np.logspace can be traced only for a scalar base")
    return array(np.power(base, linspace(start, stop, num, endpoint)), dtype)


@implements(np.geomspace)
def geomspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, dtype: Any = None) -> Any:
    first, last = array_of(start, float), array_of(stop, float)
    require((first != 0) & (last != 0), "a geometric sequence cannot include 0")
    sign = np.sign(first)
    points = sign * logspace(np.log10(first * sign), np.log10(last * sign), num, endpoint)
    points = points.at[:1].set(first)
    return array(points.at[np.maximum(num, 2) - 1 :].set(last) if endpoint else points, dtype)


def _cosine_window(weights: tuple[float, ...], M: Any) -> Any:
    count = array_of(M, float)
    turns = arange(1 - count, count, 2) * np.pi / np.maximum(count - 1, 1)
    return sum(weight * np.cos(multiple * turns) for multiple, weight in enumerate(weights))


FUNCTIONS[np.hanning] = partial(_cosine_window, (0.5, 0.5))
FUNCTIONS[np.hamming] = partial(_cosine_window, (0.54, 0.46))
FUNCTIONS[np.blackman] = partial(_cosine_window, (0.42, 0.5, 0.08))


def _offsets(rows: Size, columns: Size) -> Value:
    """For each element of a matrix, how far above the diagonal it lies."""
    builder = current().builder
    return tensor.positions(builder, columns, 1, 2) - tensor.positions(builder, rows, 0, 2)


@implements(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Tracer:
    """`np.eye`, for sizes that may be traced."""
    return array(Tracer(tensor.eq(_offsets(to_size(N), to_size(N if M is None else M)), to_size(k))), np.dtype(dtype))


@implements(np.identity)
def identity(n: Any, dtype: Any = None) -> Tracer:
    return eye(n, dtype=dtype)


def _triangle(keeps: Callable[..., Value], m: Any, k: Any = 0) -> Tracer:
    x = lift(m)
    rows, columns = (x.shape * 2)[-2:]
    return Tracer(tensor.select(keeps(_offsets(rows, columns), to_size(k)), x, 0))


FUNCTIONS[np.tril] = partial(_triangle, tensor.le)
FUNCTIONS[np.triu] = partial(_triangle, tensor.ge)


@implements(np.diagonal)
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tracer:
    x, offset = lift(a), operator.index(offset)
    pair = to_axes([axis1, axis2], x.rank)
    matrices = Tracer(tensor.transpose(x, axes=[*(axis for axis in range(x.rank) if axis not in pair), *pair]))
    matrices = matrices[..., max(-offset, 0) :, max(offset, 0) :]
    *batch, rows, columns = matrices.value.shape
    size = tensor.compute_size(x.builder, tensor.minimum, rows, columns)
    square = tensor.slice(matrices.value, starts=[0] * x.rank, sizes=(*batch, size, size))
    return Tracer(tensor.einsum("...ii->...i", square))


@implements(np.diag)
def diag(v: Any, k: int = 0) -> Tracer:
    x, k = lift(v), operator.index(k)
    if x.rank not in (1, 2):
        raise refuse(f"np.diag takes a vector or a matrix, found {x.type}")
    if x.rank == 2:
        return diagonal(v, k)
    above, below = max(k, 0), max(-k, 0)
    return Tracer(tensor.pad(tensor.einsum("i->ii", x), [(below, above), (above, below)]))


@implements(np.diagflat)
def diagflat(v: Tracer, k: int = 0) -> Tracer:
    return diag(v.ravel(), k)


@implements(np.trace)
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype)


@implements(np.vander)
def vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    powers = arange(x.shape[0] if N is None else N, dtype=np.promote_types(dtype_of(x), int))
    return x[:, None] ** (powers if increasing else powers[::-1])
