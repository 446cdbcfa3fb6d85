"""Counting values by bin."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfc.dialects import tensor
from tfc.dialects.core import i64
from tfc.dialects.core.types import number_kind
from tfc.frontends.python.context import refuse
from tfc.frontends.python.dispatch import implements
from tfc.frontends.python.numpy.creation import linspace, zeros
from tfc.frontends.python.operands import array_of, common_dtype, lift, require, to_size, traced
from tfc.frontends.python.tracer import Tracer, from_size


def _totals(places: Any, count: Any, weights: Any) -> Any:
    """The sum of the weights at each place from 0 to below `count`. With no weights, each is 1."""
    indices = lift(places, i64)
    amounts = tensor.broadcast_to(lift(1), indices.shape) if weights is None else lift(weights)
    if amounts.rank != indices.rank:
        raise refuse(f"each value needs a weight, but there are {amounts.type} for {lift(places).type}")
    target = zeros(count, amounts.dtype.numpy).value
    return Tracer(tensor.scatter(target, tensor.expect_shape(amounts, indices.shape), indices, combine="add"))


@implements(np.bincount)
def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    indices = array_of(x)
    if indices.ndim != 1 or indices.dtype.kind not in "biu":
        raise refuse(f"np.bincount takes a vector of integers, found {indices.value.type}")
    count = np.maximum(np.max(indices.astype(int), initial=-1) + 1, from_size(to_size(minlength)))
    return _totals(indices, count, None if weights is None else array_of(weights, float))


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    edges, side = array_of(bins), "left" if right else "right"
    if edges.ndim != 1:
        raise refuse(f"the bins must be a vector, found {edges.value.type}")
    rises = ~np.any(edges[1:] < edges[:-1])
    require(rises | ~np.any(edges[1:] > edges[:-1]), "the bins must all rise or all fall")
    places = np.searchsorted(np.where(rises, edges, edges[::-1]), array_of(x), side)  # type: ignore[call-overload]
    return np.where(rises, places, edges.shape[0] - places)


def _edges(values: Any, bins: Any, span: Any, dtype: Any = None) -> Any:
    if isinstance(bins, str):
        raise refuse(f"bins={bins!r} cannot be traced; give their number or their edges")
    edges = array_of(bins)
    if edges.ndim:
        require(~np.any(edges[1:] < edges[:-1]), "the edges of the bins must not fall")
        return edges
    require(edges > 0, "the number of bins must be positive")
    low: Any
    high: Any
    if span is None:
        is_empty = values.size == 0
        ends = (Tracer(find(values.value, axes=range(values.ndim))) for find in (tensor.reduce_min, tensor.reduce_max))
        low, high = (np.where(is_empty, default, end) for default, end in enumerate(ends))
    else:
        low, high = map(traced, span)
    is_valid = np.isfinite(low) & np.isfinite(high) & (low <= high)
    require(is_valid, "the range of a histogram must be finite, and must not fall")
    margin = Tracer(lift(np.where(low == high, 0.5, 0.0)), weak=True)
    dtype = dtype or np.result_type(common_dtype(low, high, values), 0.0)
    edges = linspace(low - margin, high + margin, from_size(to_size(bins)) + 1, dtype=dtype)
    require(edges[1:] > edges[:-1], "the range is too narrow for so many bins")
    return edges


def _bins_of(values: Any, edges: Any, is_even: bool) -> tuple[Any, Any]:
    """Each value's bin, and whether it has one. The last bin holds both its edges."""
    last = edges.shape[0] - 2
    if is_even:
        # Rounding can put this guess one bin out.
        share = (values.astype(float) - edges[0]) / (edges[-1].astype(float) - edges[0])
        guess = np.clip((share * (last + 1)).astype(int), 0, last)
        places = guess - (values < edges[guess]) + (values >= edges[guess + 1])
    else:
        places = np.searchsorted(edges, values, "right") - 1
    return np.minimum(places, last), (values >= edges[0]) & (values <= edges[-1])


def _numbers(a: Any) -> Any:
    values = array_of(a)
    return values.astype(np.uint8) if values.dtype == bool else values


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    return _edges(_numbers(a), bins, range)


@implements(np.histogram)
def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    values = _numbers(a)
    edges = _edges(values, bins, range)
    places, is_inside = _bins_of(values, edges, not array_of(bins).ndim)
    count = edges.shape[0] - 1
    totals = _weighed(np.where(is_inside, places, count), count, weights)
    return totals / np.diff(edges).astype(float) / totals.sum() if density else totals, edges


def _weighed(places: Any, count: Any, weights: Any) -> Any:
    """Values that have no bin are at the place `count`. Floats are summed in f64."""
    if weights is None:
        return _totals(places, count + 1, None)[:count]
    amounts = array_of(weights)
    wide = np.result_type(amounts, np.float64) if number_kind(amounts.dtype) in "fc" else int
    return _totals(places, count + 1, amounts.astype(wide))[:count].astype(amounts.dtype)


@implements(np.histogram2d)
def histogram2d(x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    samples = np.stack([array_of(x), array_of(y)])
    is_pair = len(bins) == 2 if isinstance(bins, list | tuple) else np.ndim(bins) and len(bins) == 2
    axes = zip(samples, bins if is_pair else (bins, bins), (None, None) if range is None else range)
    edges = [_edges(values, each, span, None if span is None else float) for values, each, span in axes]
    (rows, has_row), (columns, has_column) = (_bins_of(*pair, is_even=False) for pair in zip(samples, edges))
    height, width = (each.shape[0] - 1 for each in edges)
    places = np.where(has_row & has_column, rows * width + columns, height * width)
    totals = _weighed(places, height * width, None if weights is None else array_of(weights, float))
    totals = totals.astype(float).reshape(height, width)
    if density:
        totals = totals / np.diff(edges[0])[:, None] / np.diff(edges[1]) / totals.sum()
    return totals, *edges
