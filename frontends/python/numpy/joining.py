"""Joining arrays and splitting them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from tfc.dialects import tensor
from tfc.dialects.core import Size, Value
from tfc.frontends.python.context import refuse
from tfc.frontends.python.dispatch import FUNCTIONS, implements
from tfc.frontends.python.numpy.shapes import at_least, at_least_3d
from tfc.frontends.python.operands import array_of, cast, lift, promote, promote_arrays, to_axis
from tfc.frontends.python.tracer import Tracer


def _parts(arrays: Any, dtype: Any) -> list[Value]:
    if dtype is None:
        return promote_arrays(list(arrays))
    parts = [lift(a) for a in arrays]
    if lossy := [part.dtype for part in parts if not np.can_cast(part.dtype.numpy, dtype, "same_kind")]:
        raise refuse(f"{lossy[0]} cannot be joined as {np.dtype(dtype)}; convert it with `.astype` first")
    return [cast(part, dtype) for part in parts]


def _join(parts: Sequence[Value], axis: int) -> Tracer:
    return Tracer(tensor.concat(*parts, axis=to_axis(axis, parts[0].rank)))


@implements(np.concatenate)
def concatenate(arrays: Any, axis: int | None = 0, *, dtype: Any = None) -> Tracer:
    parts = promote(*arrays) if axis is None and dtype is None else _parts(arrays, dtype)
    return _join([tensor.flatten(part) for part in parts], 0) if axis is None else _join(parts, axis)


@implements(np.append)
def append(arr: Any, values: Any, axis: int | None = None) -> Tracer:
    return concatenate([array_of(arr), array_of(values)], axis)


@implements(np.stack)
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Tracer:
    parts = _parts(arrays, dtype)
    if len({part.rank for part in parts}) > 1:
        raise refuse(f"the arrays to stack must have one shape, found {', '.join(str(part.type) for part in parts)}")
    return Tracer(tensor.stack(parts, to_axis(axis, parts[0].rank + 1)))


@implements(np.hstack)
def hstack(tup: Any, *, dtype: Any = None) -> Tracer:
    parts = [at_least(1, part) for part in _parts(tup, dtype)]
    return _join(parts, int(parts[0].rank > 1))


def _stack_shaped(shaped: Callable[[Value], Value], axis: int, tup: Any, *, dtype: Any = None) -> Tracer:
    return _join([shaped(part) for part in _parts(tup, dtype)], axis)


def _as_column(x: Value) -> Value:
    return tensor.expand_dims(x, *range(x.rank, 2))


FUNCTIONS[np.vstack] = partial(_stack_shaped, partial(at_least, 2), 0)
FUNCTIONS[np.column_stack] = partial(_stack_shaped, _as_column, 1)
FUNCTIONS[np.dstack] = partial(_stack_shaped, at_least_3d, 2)


@implements(np.block)
def block(arrays: Any) -> Tracer:
    def assemble(item: Any) -> tuple[Value, int]:
        """The block, and how deep its lists nest."""
        if not isinstance(item, list):
            return lift(item), 0
        parts, depths = zip(*map(assemble, item))
        rank = max(depths[0] + 1, *(part.rank for part in parts))
        return concatenate([Tracer(at_least(rank, part)) for part in parts], -depths[0] - 1).value, depths[0] + 1

    return Tracer(assemble(arrays)[0])


def _split(is_even: bool, ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tracer]:
    x = lift(ary)
    axis = to_axis(axis, x.rank)
    if isinstance(indices_or_sections, list | tuple) or np.ndim(indices_or_sections):
        cuts = [None, *indices_or_sections, None]
        return [Tracer(x)[(*[slice(None)] * axis, slice(start, stop))] for start, stop in pairwise(cuts)]
    count, whole, builder = operator.index(indices_or_sections), x.shape[axis], x.builder
    if count < 1 or (is_even and isinstance(whole, int) and whole % count):
        raise refuse(f"the size {whole} cannot be split into {count} equal parts")
    least = tensor.compute_size(builder, tensor.floordiv, whole, count)
    spare = whole - least * count
    if is_even:
        x, spare = tensor.expect(x, axis=axis, size=least * count), 0
    starts: list[Size] = [
        least * part + tensor.compute_size(builder, tensor.minimum, part, spare) for part in range(count + 1)
    ]
    return [Tracer(tensor.slice_axis(x, axis, start, stop - start)) for start, stop in pairwise(starts)]


FUNCTIONS[np.split] = partial(_split, True)
FUNCTIONS[np.array_split] = partial(_split, False)


def _split_along(axis: int, least_rank: int, ary: Tracer, indices_or_sections: Any) -> list[Tracer]:
    if ary.ndim < least_rank:
        raise refuse(f"expected at least {least_rank} axes, found {ary.value.type}")
    return _split(True, ary, indices_or_sections, min(axis, ary.ndim - 1))


FUNCTIONS[np.hsplit] = partial(_split_along, 1, 1)
FUNCTIONS[np.vsplit] = partial(_split_along, 0, 2)
FUNCTIONS[np.dsplit] = partial(_split_along, 2, 3)


@implements(np.unstack)
def unstack(x: Tracer, *, axis: int = 0) -> tuple[Tracer, ...]:
    return tuple(Tracer(tensor.move_axis(x.value, to_axis(axis, x.ndim), 0)))
