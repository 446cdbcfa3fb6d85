"""Attributes and methods of arrays, numbers and objects."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from types import FunctionType
from typing import Any

import numpy as np

from tfc.dialects.core import product
from tfc.frontends.python.context import refuse
from tfc.frontends.python.operands import lift
from tfc.frontends.python.script.boundary import OUTER_CONTAINER, plain
from tfc.frontends.python.script.flow.boxes import present, with_content
from tfc.frontends.python.script.flow.iteration import Range
from tfc.frontends.python.script.library import containers
from tfc.frontends.python.script.library.arrays import assign, read_index
from tfc.frontends.python.script.library.calls import Native, call, call_numpy, is_users
from tfc.frontends.python.script.library.numpy_views import reshaped
from tfc.frontends.python.script.library.numpy_writes import write_flat
from tfc.frontends.python.script.library.operators import text_argument
from tfc.frontends.python.script.library.written import prelude
from tfc.frontends.python.script.objects.values import Box, describe
from tfc.frontends.python.script.objects.views import Flat, View
from tfc.frontends.python.script.state import Variable, fail, state
from tfc.frontends.python.tracer import Tracer, from_size, python_int


def _bound(function: Any, *first: Any) -> Native:
    return Native(lambda *args, **kwargs: call(function, [*first, *args], kwargs))


def python_number(x: Any) -> Any:
    """`x.item()`, for a scalar."""
    if not isinstance(x, Tracer):
        return np.asarray(x).item()
    if x.dtype.kind in "iu":
        return python_int(x)
    return Tracer(lift(x, {"b": bool, "c": complex}.get(x.dtype.kind, float)), weak=True)


def _item(array: View, *index: Any) -> Any:
    if not index:
        return python_number(plain(array).reshape(()))
    return python_number(
        read_index(Flat(array).line if len(index) == 1 else array, index[0] if len(index) == 1 else index)
    )


def _viewed(array: View, dtype: Any = None) -> View:
    if dtype is not None and np.dtype(dtype) != array.dtype.numpy:
        raise refuse("a view with another element type cannot be compiled; use `astype`")
    return replace(array)


def _one_or_all(given: tuple[Any, ...]) -> Any:
    return given[0] if len(given) == 1 else given


ARRAY_ATTRIBUTES: dict[str, Callable[[View], Any]] = {
    "shape": lambda array: tuple(map(from_size, array.shape)),
    "size": lambda array: from_size(product(array.shape)),
    "nbytes": lambda array: from_size(product(array.shape) * array.dtype.bytes),
    "ndim": lambda array: array.ndim,
    "dtype": lambda array: array.dtype.numpy,
    "itemsize": lambda array: array.dtype.bytes,
    "flat": Flat,
    "at": lambda array: plain(array).at,
    "T": lambda array: call(np.transpose, [array], {}),
    "mT": lambda array: call(np.matrix_transpose, [array], {}),
    "real": lambda array: call(np.real, [array], {}),
    "imag": lambda array: call(np.imag, [array], {}),
}
ARRAY_METHODS: dict[str, Callable[..., Any]] = {
    "reshape": lambda array, *shape, **options: call(np.reshape, [array, _one_or_all(shape)], options),
    "transpose": lambda array, *axes: call(np.transpose, [array, _one_or_all(axes) or None], {}),
    "flatten": lambda array, order="C": View.new(plain(call(np.ravel, [array, order], {})).value),
    "copy": lambda array, order="C": call(np.copy, [array, order], {}),
    "compress": lambda array, condition, axis=None: call(np.compress, [condition, array, axis], {}),
    "fill": lambda array, value: assign(array, plain(value)),
    "sort": lambda array, *args, **options: assign(array, plain(call(np.sort, [array, *args], options))),
    "partition": lambda array, *args, **options: assign(array, plain(call(np.partition, [array, *args], options))),
    "tolist": lambda array: state().follow(prelude.to_list, [array], {}),
    "item": _item,
    "view": _viewed,
    **dict.fromkeys(
        ["conj", "conjugate"], lambda array: call(np.conj, [array], {}) if array.dtype.is_complex else array
    ),
}
"""The other methods of an array are NumPy's functions of the same names."""


def _of_array(array: View, name: str) -> Any:
    if name in ARRAY_ATTRIBUTES:
        return ARRAY_ATTRIBUTES[name](array)
    if name in ARRAY_METHODS:
        return Native(ARRAY_METHODS[name], array)
    if not hasattr(np.ndarray, name):
        raise AttributeError(f"an array has no attribute {name!r}")
    if name == "resize" or not callable(getattr(np, name, None)):
        raise refuse(f"an array's `{name}` cannot be compiled; docs/script.md lists what can")
    return _bound(getattr(np, name), array)


def _of_number(x: Tracer, name: str) -> Any:
    if name in ("item", "tolist"):
        return Native(python_number, x)
    if name in ("bit_length", "bit_count", "is_integer"):
        return Native(lambda: state().follow(getattr(prelude, name), [x], {}))
    found = getattr(x, name)
    if name in ("real", "imag"):
        return Tracer(found.value, x.weak)
    return Native(call_numpy, found) if callable(found) else found


def _of_class(x: Any, kind: type, name: str) -> Any:
    """What an instance of one of the user's classes gets from that class."""
    found = inspect.getattr_static(kind, name)
    if isinstance(found, property | cached_property):
        return call(found.fget if isinstance(found, property) else found.func, [x], {})
    if isinstance(found, FunctionType) or hasattr(found, "py_func"):
        return _bound(found, x)
    return state().surroundings.read(partial(getattr, kind, name), (kind, name))


@dataclass(frozen=True)
class Parent:
    """What `super()` gives."""

    kind: type
    instance: Any

    def attribute(self, name: str) -> Any:
        order = (self.instance.kind if isinstance(self.instance, Box) else type(self.instance)).__mro__
        owner = next((base for base in order[order.index(self.kind) + 1 :] if name in vars(base)), object)
        return Native(lambda: None) if (owner, name) == (object, "__init__") else _of_class(self.instance, owner, name)


def read_attribute(x: Any, name: str) -> Any:
    if isinstance(x, Parent):
        return x.attribute(name)
    if x is None:
        fail(f"AttributeError: None has no attribute {name!r}")
    x = present(x)
    if isinstance(x, View):
        return _of_array(x, name)
    if isinstance(x, Tracer):
        return _of_number(x, name)
    if isinstance(x, Range) and name in ("start", "stop", "step"):
        return from_size(getattr(x, name))
    if isinstance(x, Box) and x.kind in (list, dict, set):
        getattr(x.kind, name)
        return Native(containers.method, x, name)
    if isinstance(x, Box):
        return with_content(x, lambda _, own: own[name] if name in own else _of_class(x, x.kind, name))
    if isinstance(x, tuple) and name in ("index", "count") and name not in getattr(x, "_fields", ()):
        return Native(lambda *args: state().follow(getattr(prelude, name), [x, *args], {}))
    if isinstance(x, tuple) and name == "_replace":
        return Native(x._replace)  # type: ignore[attr-defined]
    if isinstance(x, str) and callable(method := getattr(x, name)):
        return Native(lambda *args, **kwargs: method(*text_argument(args), **text_argument(kwargs)))
    is_own = name in getattr(x, "__dict__", ()) or isinstance(x, type) or not is_users(type(x))
    if not is_own and isinstance(inspect.getattr_static(type(x), name, None), property | FunctionType):
        return _of_class(x, type(x), name)
    if isinstance(x, tuple | slice):
        return getattr(x, name)
    return state().surroundings.read(partial(getattr, x, name), (id(x), name))


def write_attribute(x: Any, name: str, value: Any) -> None:
    x = present(x)
    if isinstance(x, View) and name == "shape":
        _reshape_in_place(x, plain(value))
    elif isinstance(x, View) and name == "flat":
        write_flat(x, slice(None), value)
    elif isinstance(x, View) and name in ("real", "imag"):
        assign(read_attribute(x, name), plain(value))
    elif isinstance(x, Box) and x.kind not in (list, dict, set):
        if setter := getattr(inspect.getattr_static(x.kind, name, None), "fset", None):
            call(setter, [x, value], {})
        else:
            with_content(x, lambda box, own: box.cell.store(own | {name: value}), to_write=True)
    elif is_users(type(x)):
        raise refuse(f"{OUTER_CONTAINER}. To change an array that it holds, write `x.{name}[...] = value`")
    else:
        raise refuse(f"the attribute `{name}` of {describe(x)} cannot be assigned")


def _reshape_in_place(array: View, shape: Any) -> None:
    """Every variable that holds this very array gets the new view."""
    view = reshaped(array, plain(array).reshape(shape).value.shape)
    places = {place for frame in state().frames for place in frame.contents}
    holders = [place for place in places if _holds(place.peek(), array)]
    if view is None:
        raise refuse("this array cannot take that shape without a copy; write `x = x.reshape(shape)`")
    if any(not isinstance(place, Variable) or place.peek() is not array for place in holders):
        raise refuse("only the shape of a local array can be assigned; write `x = x.reshape(shape)`")
    for place in holders:
        place.store(view)


def _holds(content: Any, array: View) -> bool:
    if isinstance(content, tuple | dict):
        return any(_holds(item, array) for item in (content.values() if isinstance(content, dict) else content))
    return content is array
