"""The NumPy functions that change an array in place."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from tfc.frontends.python.context import refuse
from tfc.frontends.python.numpy import indexing
from tfc.frontends.python.numpy.creation import arange
from tfc.frontends.python.operands import common_dtype, lift, traced
from tfc.frontends.python.script.boundary import plain
from tfc.frontends.python.script.library.arrays import assign, assign_result, write_index
from tfc.frontends.python.script.library.calls import STAND_INS, call_numpy, stands_in
from tfc.frontends.python.script.objects.values import is_number
from tfc.frontends.python.script.objects.views import Flat, View
from tfc.frontends.python.tracer import Tracer, from_size, is_weak


def _apply_at(ufunc: np.ufunc, array: View, index: Any, values: Any) -> None:
    array.write(indexing.write(plain(array), plain(index), plain(values), ufunc).value)


STAND_INS.update({f.at: partial(_apply_at, f) for f in vars(np).values() if isinstance(f, np.ufunc) and f.nin == 2})


@stands_in(np.copyto)
def copyto(dst: View, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    source = plain(src)
    dtype = common_dtype(plain(dst), source) if is_weak(source) else None
    assign_result(dst, Tracer(lift(source, dtype)), casting, plain(where))


def _repeated(values: Any, places: Tracer) -> Any:
    """The values at these places, where they go on repeating."""
    given = traced(plain(values))
    return given.ravel()[places % given.size] if given.ndim else given


def write_flat(array: View, index: Any, values: Any) -> None:
    """`array.flat[index] = values`, which repeats the values as needed."""
    line = Flat(array).line
    places = arange(from_size(line.shape[0]))[plain(index)]
    given = _repeated(values, arange(places.size).reshape(places.shape)) if not is_number(values) else values
    write_index(line, index, given)


@stands_in(np.put)
def put(a: View, ind: Any, v: Any) -> None:
    write_flat(a, traced(plain(ind)), v)


@stands_in(np.putmask)
def putmask(a: View, mask: Any, values: Any) -> None:
    old = plain(a)
    assign(
        a, np.where(traced(plain(mask)), _repeated(values, arange(old.size).reshape(old.shape)).astype(old.dtype), old)
    )


@stands_in(np.place)
def place(arr: View, mask: Any, vals: Any) -> None:
    write_flat(arr, np.flatnonzero(traced(plain(mask))), vals)


@stands_in(np.fill_diagonal)
def fill_diagonal(a: View, val: Any) -> None:
    if a.ndim < 2:
        raise refuse("np.fill_diagonal needs an array of at least two axes")
    sizes = plain(a).shape
    places = arange(np.minimum(sizes[0], sizes[1]))
    write_index(a, (places,) * a.ndim, _repeated(val, places))


@stands_in(np.put_along_axis)
def put_along_axis(arr: View, indices: Any, values: Any, axis: int) -> None:
    index: list[Any] = [
        arange(size).reshape([-1 if other == at else 1 for other in range(arr.ndim)])
        for at, size in enumerate(plain(arr).shape)
    ]
    index[axis] = plain(indices)
    write_index(arr, tuple(index), values)


@stands_in(np.nan_to_num)
def nan_to_num(x: Any, copy: bool = True, **options: Any) -> Any:
    return call_numpy(np.nan_to_num, x, out=None if copy or not isinstance(x, View) else x, **options)
