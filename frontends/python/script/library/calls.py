"""Decides what a call means: a stand-in of tfc's, a Python function to follow, or NumPy on traced values."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import sys
from collections.abc import Callable, Hashable, Mapping, MutableMapping, MutableSequence, MutableSet, Sequence
from contextlib import suppress
from types import FunctionType, MethodType
from typing import Any, TypeVar

import numpy as np

from tfc.frontends.python import dispatch, scipy
from tfc.frontends.python.context import refuse
from tfc.frontends.python.operands import lift, traced
from tfc.frontends.python.script.boundary import adopt, is_traced, known, plain
from tfc.frontends.python.script.flow.boxes import present
from tfc.frontends.python.script.flow.iteration import Iteration, known_items
from tfc.frontends.python.script.library import written
from tfc.frontends.python.script.library.arrays import assign_result
from tfc.frontends.python.script.library.written import prelude
from tfc.frontends.python.script.objects.values import Box, describe
from tfc.frontends.python.script.objects.views import View
from tfc.frontends.python.script.state import Cell, Followed, state
from tfc.frontends.python.tracer import Tracer

Implementation = TypeVar("Implementation", bound=Callable[..., Any])

STAND_INS: dict[Any, Callable[..., Any]] = {}
"""What runs in place of a function. It takes and gives a scripted function's own objects."""
NAMED_STAND_INS: dict[tuple[str, str], Callable[..., Any]] = {}
"""The same by package and name, for packages that tfc does not import."""
METHOD_STAND_INS: dict[type, dict[str, Callable[..., Any]]] = {}
"""The same for the methods of a class, by name. They do not get the object."""

STANDARD_LIBRARY = sys.base_prefix
# These compute on values alone, so they run on traced ones, or while compiling if all are constant.
PURE = ("numpy", "scipy", "math", "cmath", "operator", "_operator", "ml_dtypes", "tfc", "fractions", "builtins")
# These only move objects about, so they get the objects themselves.
STRUCTURAL = ("itertools", "functools", "_functools", "collections", "types")
# But for these, which ask about more than values or have effects.
IMPURE = {
    *("open", "input", "exec", "eval", "id", "vars", "locals", "globals", "delattr", "iter"),
    *("load", "loadtxt", "genfromtxt", "fromfile", "save", "savez", "savetxt", "shares_memory", "may_share_memory"),
    *("nditer", "memmap", "seterr", "memoryview", "as_strided", "rvs"),
}
READING_METHODS = {*dir(Sequence), *dir(Mapping), "most_common", "total", "elements"} - {"__init__"}


def stands_in(*functions: Any) -> Callable[[Implementation], Implementation]:
    def register(implementation: Implementation) -> Implementation:
        STAND_INS.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def follow(written: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Calls a function of plain Python, which is compiled as the user's code is."""
    return state().follow(written, args, kwargs)


class Native(functools.partial[Any]):
    """A function of tfc's that takes a scripted function's own objects, such as an array's method."""


def module_of(function: Any) -> str:
    if type(function) is functools.partial:
        return module_of(function.func)
    if not isinstance(function, type) and type(function).__module__.startswith("tfc."):
        return type(function).__module__  # It may go by the name of the function that it wraps.
    owner = getattr(function, "__self__", None)
    module = getattr(function, "__module__", None) or type(function if owner is None else owner).__module__
    return str(module)


def is_users(x: Any) -> bool:
    package = module_of(x).partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None) or STANDARD_LIBRARY
    is_standard = package in sys.stdlib_module_names and file.startswith(STANDARD_LIBRARY)
    return package not in (*PURE, "numba") and not is_standard


def call(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    function = present(function)
    if isinstance(function, Native):
        return function(*args, **kwargs)
    if isinstance(function, Followed):
        return function.run(args, kwargs)
    if isinstance(function, Box):
        return call(function.kind.__call__, [function, *args], kwargs)
    if not callable(function):
        raise refuse(f"{describe(function)} cannot be called")
    outer = state().surroundings.read
    module, name = module_of(function), getattr(function, "__name__", type(function).__name__)
    package = module.partition(".")[0]
    stand_in = STAND_INS.get(function) if isinstance(function, Hashable) else None
    methods = METHOD_STAND_INS.get(type(getattr(function, "__self__", None)), {})
    if stand_in := stand_in or NAMED_STAND_INS.get((package, name)) or methods.get(name):
        return stand_in(*map(present, args), **kwargs)
    if counterpart := scipy.counterpart(function):
        return call_numpy(counterpart, *args, **kwargs)
    if source := getattr(function, "py_func", None):
        return call(source, args, kwargs)
    if isinstance(function, np.vectorize) and not (function.signature or function.excluded or kwargs):
        return call(prelude.vectorised, [function.pyfunc, function.otypes and function.otypes[0], *args], {})
    if type(function) is functools.partial and is_users(function.func):
        given = {key: outer(functools.partial(function.keywords.get, key)) for key in function.keywords}
        return call(function.func, [*outer(lambda: function.args), *args], given | dict(kwargs))
    if isinstance(function, MethodType) and is_users(function.__func__):
        return call(function.__func__, [outer(lambda: function.__self__), *args], kwargs)
    if isinstance(function, type) and hasattr(function, "_make"):
        return function(*args, **kwargs)
    if isinstance(function, type) and is_users(function):
        return function(*args) if issubclass(function, enum.Enum) else _construct(function, args, kwargs)
    if isinstance(function, FunctionType) and (is_users(function) or module.startswith(written.__name__)):
        return state().follow(function, args, kwargs)
    if not isinstance(function, type) and is_users(type(function)):
        return call(type(function).__call__, [function, *args], kwargs)
    if isinstance(function, functools._lru_cache_wrapper):
        # What it has cached is an object from outside, which a write must reach.
        is_known = all(isinstance(x, int | float | str | None) for x in (*args, *kwargs.values()))
        return outer(lambda: function(*args, **kwargs)) if is_known else call(function.__wrapped__, args, kwargs)
    _refuse_unseen_change(getattr(function, "__self__", None), name)
    if package in STRUCTURAL:
        return call_structural(function, args, kwargs)
    is_pure = package in PURE or isinstance(function, np.ufunc)
    if not is_pure or (name in IMPURE and package != "tfc") or module.startswith("numpy.random"):
        raise refuse(f"`{module}.{name}` cannot be compiled; call it outside the function, and pass the result in")
    return call_numpy(function, *args, **kwargs)


def _refuse_unseen_change(owner: Any, method: str) -> None:
    """Such a container is one of Python's own, so a method would change it once, while compiling."""
    if isinstance(owner, MutableSequence | MutableMapping | MutableSet) and method not in READING_METHODS:
        raise refuse(f"a {type(owner).__name__}'s `{method}` cannot be compiled; use a list or an array")


def call_structural(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    return adopt(function(*map(_opened, args), **kwargs))


def _opened(x: Any) -> Any:
    return known_items(x) if isinstance(x, Iteration | View) or (isinstance(x, Box) and x.kind is list) else x


def _construct(kind: type, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Box:
    if any("__new__" in vars(base) for base in kind.__mro__[:-1]):
        raise refuse(f"only a plain class can be made in compiled code, and {kind.__name__} has its own `__new__`")
    made = Box(Cell({}), kind)
    if dataclasses.is_dataclass(kind) and kind.__init__.__code__.co_filename == "<string>":
        given = inspect.signature(kind).bind(*args, **kwargs).arguments
        for field in dataclasses.fields(kind):
            if field.name not in given and field.default_factory is not dataclasses.MISSING:
                given[field.name] = call(field.default_factory, [], {})
            elif field.name not in given and field.default is not dataclasses.MISSING:
                given[field.name] = state().surroundings.read(lambda field=field: field.default)  # type: ignore[misc]
        made.cell.store({field.name: given[field.name] for field in dataclasses.fields(kind) if field.name in given})
        if hasattr(kind, "__post_init__"):
            call(kind.__post_init__, [made], {})
    elif kind.__init__ is not object.__init__:  # type: ignore[misc]
        call(kind.__init__, [made, *args], kwargs)  # type: ignore[misc]
    return made


def call_numpy(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Calls a function that makes new values and changes nothing, apart from its `out`."""
    if isinstance(function, np.ufunc) and len(args) > function.nin:
        args, kwargs["out"] = args[: function.nin], args[function.nin :]
    elif len(args) > 1 and (at := _place_of_out(function)) == len(args) - 1:
        args, kwargs["out"] = args[:at], args[at]
    out = present(kwargs.pop("out", None))
    where = kwargs.pop("where", True) if out is not None and isinstance(function, np.ufunc) else True
    casting = kwargs.pop("casting", "same_kind") if out is not None else ""
    result = _call_plain(function, list(map(_argument, args)), {key: _argument(x) for key, x in kwargs.items()})
    if out is None:
        return like_arguments(adopt(result), args)
    targets = out if isinstance(out, tuple) else (out,)
    for target, value in zip(targets, result if isinstance(result, tuple) else [result], strict=True):
        assign_result(target, value, casting, plain(where))
    return targets if len(targets) > 1 else targets[0]


def _place_of_out(function: Any) -> int | None:
    with suppress(TypeError, ValueError):
        return list(inspect.signature(function).parameters).index("out") if function in dispatch.FUNCTIONS else None
    return None


def _argument(x: Any) -> Any:
    """A function that is handed to one of tfc's transforms is followed too, when that calls it."""
    return Callback(x) if isinstance(x, FunctionType) and is_users(x) else plain(x)


class Callback(Followed):
    def __init__(self, function: FunctionType) -> None:
        super().__init__()
        functools.update_wrapper(self, function, updated=())
        self.function = function

    def run(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return call(self.function, args, kwargs)


def _call_plain(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if isinstance(function, type) and issubclass(function, np.generic) and is_traced(args):
        return Tracer(lift(args[0], function))
    if is_traced([args, kwargs]):
        if isinstance(function, Hashable) and function in dispatch.FUNCTIONS:
            return dispatch.call_function(function, args, kwargs)
        if isinstance(getattr(function, "__self__", function), np.ufunc):
            # NumPy does not look for traced values inside lists.
            args = [traced(x) if isinstance(x, list | tuple) and is_traced(x) else x for x in args]
        elif not module_of(function).startswith("tfc."):
            args, kwargs = known(list(args)), {key: known(x) for key, x in kwargs.items()}
    with np.errstate(all="ignore"):
        return function(*args, **kwargs)


def like_arguments(result: Any, args: Sequence[Any]) -> Any:
    """NumPy lays a new array out as its operands are, which decides whether a reshape of it is a view."""
    if isinstance(result, View) and result.ndim > 1:
        matrices = [x for x in args if isinstance(x, View) and x.ndim == result.ndim]
        result.cell.is_row_major = not matrices or any(x.runs_in_order for x in matrices)
    return result
