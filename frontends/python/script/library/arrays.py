"""Reading and writing arrays by index."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from tfc.dialects import tensor
from tfc.dialects.core import Shape, Value
from tfc.frontends.python.context import refuse
from tfc.frontends.python.numpy import indexing
from tfc.frontends.python.operands import dtype_of, lift, to_size, traced
from tfc.frontends.python.script.boundary import adopt, plain
from tfc.frontends.python.script.objects.values import describe
from tfc.frontends.python.script.objects.views import Computed, View
from tfc.frontends.python.script.state import state
from tfc.frontends.python.tracer import Tracer


def _is_integer(x: Any) -> bool:
    if isinstance(x, Tracer):
        return not x.ndim and x.dtype.kind in "iu"
    return isinstance(x, int | np.integer) and not isinstance(x, bool)


def basic_view(array: View, index: Any) -> View | None:
    """The view that an index gives, unless it has arrays in it."""
    items = index if isinstance(index, tuple) else (index,)
    if not all(item is None or item is ... or isinstance(item, slice) or _is_integer(item) for item in items):
        return None
    used = sum(item is not None and item is not ... for item in items)
    ellipses = [position for position, item in enumerate(items) if item is ...]
    if used > array.ndim or len(ellipses) > 1:
        raise refuse(f"an array of the rank {array.ndim} takes at most so many indices and one ellipsis, found {used}")
    split = ellipses[0] if ellipses else len(items)
    sizes = [_in_sizes(item) for item in (*items[:split], *[slice(None)] * (array.ndim - used), *items[split + 1 :])]
    if all(isinstance(item.step, int | None) for item in sizes if isinstance(item, slice)):
        return array.select(sizes)

    def write(x: Value, values: Value) -> Value:
        return tensor.update_subscript(x, sizes, values)

    read = partial(tensor.subscript, items=sizes)
    return array.then(Computed(read, write, read(array.read()).shape, array.dtype))


def _in_sizes(item: Any) -> Any:
    if isinstance(item, slice):
        return slice(*map(_in_sizes, (item.start, item.stop, item.step)))
    return None if item is None else to_size(item)


def read_index(array: View, index: Any) -> Any:
    index = plain(index)
    view = basic_view(array, index)
    if view is None:
        return adopt(Tracer(array.read())[index])
    is_element = not view.ndim and not any(item is ... for item in (index if isinstance(index, tuple) else [index]))
    return Tracer(view.read()) if is_element else view


def write_index(array: View, index: Any, values: Any) -> None:
    index = plain(index)
    view = basic_view(array, index)
    if view is not None:
        assign(view, plain(values))
    else:
        array.write(indexing.write(Tracer(array.read()), index, plain(values)).value)


def assign(view: View, values: Any) -> None:
    """`view[...] = values`, for plain values."""
    view.write(fitted(lift(values, view.dtype), view.shape))


def fitted(values: Value, shape: Shape) -> Value:
    """Broadcasts values to a shape, also along an axis whose size turns out to be 1 at run time."""
    values = tensor.squeeze(values, *range(values.rank - len(shape)))
    if any(own not in (1, wanted) and not isinstance(own, int) for own, wanted in zip(values.shape[::-1], shape[::-1])):
        values = tensor.align(values, tensor.full(state().builder, shape, 0, values.dtype))[0]
    return tensor.broadcast_to(values, shape)


def assign_result(target: Any, result: Any, casting: Any = "same_kind", where: Any = True) -> None:
    """Puts a plain result into an array, as `out=` and `+=` do."""
    if not isinstance(target, View):
        raise refuse(f"a result can be written only into an array, found {describe(target)}")
    if not np.can_cast(dtype_of(result), target.dtype.numpy, casting):
        raise refuse(
            f"an array of {target.dtype.numpy} cannot take a result of {dtype_of(result)} in place; "
            "make the array with that type, or write `x = x + y`"
        )
    result = Tracer(lift(result, target.dtype))
    assign(target, result if where is True else np.where(traced(where), result, Tracer(target.read())))
