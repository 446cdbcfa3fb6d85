"""Arrays of indices."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from tfc.dialects import tensor
from tfc.dialects.core import i64, product
from tfc.frontends.python.context import refuse
from tfc.frontends.python.dispatch import FUNCTIONS, implements
from tfc.frontends.python.numpy.creation import arange, ones
from tfc.frontends.python.operands import array_of, broadcast, choose, is_column_major, lift, listed, require, to_shape
from tfc.frontends.python.tracer import Tracer


def _spread(vectors: list[Any], axes: list[int], sparse: bool) -> tuple[Any, ...]:
    """Each vector along its own axis of a grid."""
    grids = [x.reshape([-1 if axis == own else 1 for axis in range(len(axes))]) for x, own in zip(vectors, axes)]
    return tuple(grids) if sparse else np.broadcast_arrays(*grids)


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, indexing: str = "xy", sparse: bool = False) -> tuple[Any, ...]:
    choose("indexing", indexing, "xy", "ij")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    return _spread(list(map(array_of, xi)), axes, sparse)


@implements(np.ix_)
def ix_(*args: Any) -> tuple[Any, ...]:
    vectors = list(map(array_of, args))
    if any(x.ndim != 1 for x in vectors):
        raise refuse("np.ix_ takes vectors")
    return meshgrid(*(np.flatnonzero(x) if x.dtype == bool else x for x in vectors), indexing="ij", sparse=True)


@implements(np.indices)
def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    builder = lift(0).builder
    counts = [array_of(Tracer(tensor.arange(builder, size)), dtype) for size in to_shape(dimensions)]
    grids = meshgrid(*counts, indexing="ij", sparse=sparse)
    return grids if sparse else np.stack(grids)


@implements(np.fromfunction)
def fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    return function(*np.broadcast_arrays(*indices(shape, dtype, sparse=True)), **kwargs)


@implements(np.tri)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    return np.tril(ones((N, N if M is None else M), dtype), k)


def _triangle_indices(keep: Any, n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(keep(ones((n, n if m is None else m), bool), k))


def _triangle_indices_from(keep: Any, arr: Any, k: Any = 0) -> Any:
    rows, columns = arr.shape
    return _triangle_indices(keep, rows, k, columns)


FUNCTIONS[np.tril_indices] = partial(_triangle_indices, np.tril)
FUNCTIONS[np.triu_indices] = partial(_triangle_indices, np.triu)
FUNCTIONS[np.tril_indices_from] = partial(_triangle_indices_from, np.tril)
FUNCTIONS[np.triu_indices_from] = partial(_triangle_indices_from, np.triu)


@implements(np.diag_indices)
def diag_indices(n: Any, ndim: int = 2) -> tuple[Tracer, ...]:
    return (arange(n),) * ndim


@implements(np.diag_indices_from)
def diag_indices_from(arr: Tracer) -> tuple[Tracer, ...]:
    if arr.ndim < 2:
        raise refuse(f"a diagonal needs two axes or more, found {arr.value.type}")
    require([size == arr.shape[0] for size in arr.shape], "the axes must be equally long")
    return diag_indices(arr.shape[0], arr.ndim)


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Tracer, ...]:
    if is_column_major(order):
        return unravel_index(indices, listed(shape)[::-1])[::-1]
    offsets, sizes = _integers(indices), to_shape(shape)
    is_inside = tensor.all_((offsets >= 0) & (offsets < product(sizes)))
    tensor.assert_(is_inside, "an index is out of range for the size {}", product(sizes))
    return tuple(map(Tracer, tensor.unravel(offsets, sizes)))


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: str = "raise", order: str = "C") -> Tracer:
    choose("mode", mode, "raise")
    if is_column_major(order):
        return ravel_multi_index(listed(multi_index)[::-1], listed(dims)[::-1])
    coordinates, sizes = broadcast(*map(_integers, listed(multi_index))), to_shape(dims)
    # A lone coordinate would go unchecked.
    return Tracer(tensor.flat_indices([tensor.zeros_like(coordinates[0]), *coordinates], [1, *sizes]))


def _integers(given: Any) -> Any:
    if (value := lift(given)).dtype.is_inexact:
        raise refuse(f"indices must be integers, found {value.type}")
    return lift(given, i64)
