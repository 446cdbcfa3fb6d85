"""Functions that ask about an array's shape, or rearrange the whole of it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tfc.dialects import scans, sorting, tensor
from tfc.dialects.core import Poly, Value, i64, product
from tfc.dialects.core.types import MAX_ELEMENTS
from tfc.frontends.python.context import refuse
from tfc.frontends.python.dispatch import FUNCTIONS, implements
from tfc.frontends.python.operands import (
    along,
    array_of,
    broadcast,
    choose,
    is_column_major,
    lift,
    listed,
    require,
    to_axes,
    to_axis,
    to_shape,
    to_size,
)
from tfc.frontends.python.tracer import Tracer, from_size


@implements(np.shape)
def shape(a: Tracer) -> tuple[Any, ...]:
    return a.shape


@implements(np.ndim)
def ndim(a: Tracer) -> int:
    return a.ndim


@implements(np.size)
def size(a: Tracer, axis: Any = None) -> Any:
    return from_size(product(a.value.shape[at] for at in to_axes(axis, a.ndim)))


@implements(np.reshape)
def reshape(a: Any, shape: Any, order: str = "C") -> Tracer:
    if is_column_major(order):
        return transpose(reshape(transpose(a), listed(shape)[::-1]))
    x, sizes = lift(a), list(to_shape(shape))
    if -1 in sizes:
        known = product(size for size in sizes if size != -1)
        if sizes.count(-1) > 1 or known == 0:
            raise refuse(f"the size for -1 cannot be worked out in reshaping {x.type} to {sizes}")
        sizes[sizes.index(-1)] = tensor.compute_size(x.builder, tensor.floordiv, product(x.shape), known)
    return Tracer(tensor.reshape(x, shape=sizes))


@implements(np.ravel)
def ravel(a: Any, order: str = "C") -> Tracer:
    return reshape(a, -1, order)


@implements(np.transpose)
def transpose(a: Any, axes: Any = None) -> Tracer:
    x = lift(a)
    return Tracer(tensor.transpose(x, axes=range(x.rank)[::-1] if axes is None else to_axes(axes, x.rank)))


@implements(np.swapaxes)
def swapaxes(a: Tracer, axis1: int, axis2: int) -> Tracer:
    first, second = to_axis(axis1, a.ndim), to_axis(axis2, a.ndim)
    return transpose(a, [{first: second, second: first}.get(axis, axis) for axis in range(a.ndim)])


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Tracer) -> Tracer:
    return swapaxes(x, -1, -2)


@implements(np.moveaxis)
def moveaxis(a: Tracer, source: Any, destination: Any) -> Tracer:
    moved = dict(zip(to_axes(destination, a.ndim), to_axes(source, a.ndim), strict=True))
    others = (axis for axis in range(a.ndim) if axis not in moved.values())
    return transpose(a, [moved[axis] if axis in moved else next(others) for axis in range(a.ndim)])


@implements(np.rollaxis)
def rollaxis(a: Tracer, axis: int, start: int = 0) -> Tracer:
    source, before = to_axis(axis, a.ndim), start if start == a.ndim else to_axis(start, a.ndim)
    return moveaxis(a, source, before - (source < before))


@implements(np.expand_dims)
def expand_dims(a: Tracer, axis: Any) -> Tracer:
    return Tracer(tensor.expand_dims(a.value, *to_axes(axis, a.ndim + len(listed(axis)))))


@implements(np.squeeze)
def squeeze(a: Tracer, axis: Any = None) -> Tracer:
    axes = [at for at, size in enumerate(a.shape) if size == 1] if axis is None else to_axes(axis, a.ndim)
    ones = [1 if at in axes else size for at, size in enumerate(a.value.shape)]
    return Tracer(tensor.squeeze(tensor.expect_shape(a.value, ones), *axes))


def at_least(rank: int, x: Value) -> Value:
    """`x` with axes of the size 1 in front, up to the rank."""
    return tensor.expand_dims(x, *range(rank - x.rank))


def at_least_3d(x: Value) -> Value:
    return x if x.rank > 2 else tensor.expand_dims(at_least(2, x), 2)


def _each(change: Callable[[Value], Value], *arys: Any) -> Any:
    results = tuple(Tracer(change(lift(a))) for a in arys)
    return results[0] if len(results) == 1 else results


FUNCTIONS[np.atleast_1d] = partial(_each, partial(at_least, 1))
FUNCTIONS[np.atleast_2d] = partial(_each, partial(at_least, 2))
FUNCTIONS[np.atleast_3d] = partial(_each, at_least_3d)


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Tracer:
    return Tracer(tensor.broadcast_to(lift(array), to_shape(shape)))


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> tuple[Tracer, ...]:
    return tuple(map(Tracer, broadcast(*map(lift, args))))


@implements(np.flip)
def flip(m: Tracer, axis: Any = None) -> Tracer:
    return Tracer(tensor.reverse(m.value, to_axes(axis, m.ndim))) if m.ndim else m


FUNCTIONS[np.flipud] = partial(flip, axis=0)
FUNCTIONS[np.fliplr] = partial(flip, axis=1)


@implements(np.rot90)
def rot90(m: Tracer, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Tracer:
    for _ in range(k % 4):
        m = swapaxes(flip(m, axes[1]), *axes)
    return m


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Tracer:
    x = lift(a)
    if axis is None:
        return Tracer(tensor.reshape(roll(ravel(a), shift, 0).value, shape=x.shape))
    shifts, axes = to_shape(shift), [to_axis(at, x.rank) for at in listed(axis)]
    count = max(len(shifts), len(axes))
    for by, at in zip(shifts * (count // len(shifts)), axes * (count // len(axes)), strict=True):
        x = tensor.roll(x, at, by)
    return Tracer(x)


@implements(np.tile)
def tile(A: Any, reps: Any) -> Tracer:
    multiples = to_shape(reps)
    x = at_least(len(multiples), lift(A))
    return Tracer(tensor.tile(x, (1,) * (x.rank - len(multiples)) + multiples))


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Tracer:
    x, axis = along(lift(a), axis)
    if lift(repeats).rank:
        require(array_of(repeats, i64) >= 0, "an element cannot be repeated a negative number of times")
        counts = tensor.broadcast_to(lift(repeats, i64), [x.shape[axis]])
        require(array_of(Tracer(counts), float).sum() <= MAX_ELEMENTS, "the repeats add up to more than an array holds")
        places = tensor.arange(x.builder, tensor.reduce_sum(counts, axes=[0]))
        return Tracer(tensor.gather(x, sorting.searchsorted(scans.cumsum(counts, axis=0), places, "right"), axis=axis))
    before, count, after = x.shape[: axis + 1], to_size(repeats), x.shape[axis + 1 :]
    spread = tensor.broadcast_to(tensor.expand_dims(x, axis + 1), (*before, count, *after))
    return Tracer(tensor.reshape(spread, shape=(*before[:-1], before[-1] * count, *after)))


def _pairs(given: Any, rank: int) -> list[list[Any]]:
    """A (before, after) pair for each axis, from as few of them as NumPy allows."""
    rows = listed(given)
    rows = [listed(row) for row in rows] if isinstance(rows[0], list | tuple) or np.ndim(rows[0]) else [rows]
    return [row * (2 // len(row)) for row in rows] * (rank // len(rows))


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Tracer:
    choose("mode", mode, "constant", "edge", "wrap", "symmetric", "reflect")
    x = lift(array)
    widths = [(to_size(before), to_size(after)) for before, after in _pairs(pad_width, x.rank)]
    if len(widths) != x.rank or any(not isinstance(width, Poly) and width < 0 for pair in widths for width in pair):
        raise refuse(f"padding {x.type} needs a pair of widths, neither negative, for each axis; found {widths}")
    if unknown := [from_size(width) >= 0 for pair in widths for width in pair if isinstance(width, Poly)]:
        require(unknown, "the widths of a padding cannot be negative")
    if mode != "constant":
        choose("constant_values", constant_values, 0)
        return Tracer(tensor.pad_from_edges(x, widths, mode))
    if not isinstance(constant_values, list | tuple) and not np.ndim(constant_values):
        return Tracer(tensor.pad(x, widths, lift(constant_values, x.dtype)))
    for axis, (margins, fills) in enumerate(zip(widths, _pairs(constant_values, x.rank), strict=True)):
        shapes = [(*x.shape[:axis], width, *x.shape[axis + 1 :]) for width in margins]
        before, after = (tensor.broadcast_to(lift(fill, x.dtype), shape) for fill, shape in zip(fills, shapes))
        x = tensor.concat(before, x, after, axis=axis)
    return Tracer(x)


@implements(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Tracer:
    value, sizes = lift(x), to_shape(window_shape)
    axes = to_axes(axis, value.rank)
    counts, ones = [value.shape[at] - size + 1 for at, size in zip(axes, sizes)], [1] * len(axes)
    require([from_size(count) > 0 for count in counts], "a window cannot be larger than the array")
    return Tracer(tensor.window(value, axes=axes, counts=counts, sizes=sizes, steps=ones, dilations=ones))
