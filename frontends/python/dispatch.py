"""The tables behind NumPy's two dispatch protocols. The modules of `tfc.frontends.python.numpy` fill them."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from tfc.dialects.core import TraceError
from tfc.frontends.python.context import refuse, user_operation

Implementation = TypeVar("Implementation", bound=Callable[..., Any])

FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}
UFUNCS: dict[str, Callable[..., Any]] = {}
"""By name, so that SciPy's ufuncs need no import. Each takes the ufunc, then its operands."""
UFUNC_METHODS: dict[str, Callable[..., Any]] = {}

IN_PLACE = (
    "a traced value cannot be written into an existing array, by `out=` or by an operator such as `+=`; "
    "assign the result instead, as in `total = total + x`, or compile the function with tfc.script"
)

NEUTRAL: dict[str, list[Any]] = {
    "out": [None],
    "order": [None, "C", "F", "K", "A"],
    "device": [None, "cpu"],
    "casting": ["same_kind"],
    "subok": [True, False],
}
"""The options that change nothing but a layout in memory, with these values. A function that they mean more to takes
them as parameters."""


def implements(*functions: Callable[..., Any]) -> Callable[[Implementation], Implementation]:
    """Registers what traces these functions. Its parameters have NumPy's names, and those it lacks are refused."""

    def register(implementation: Implementation) -> Implementation:
        FUNCTIONS.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def public_name(function: Callable[..., Any]) -> str:
    module = getattr(function, "__module__", None) or ""
    return f"{module.replace('numpy', 'np')}.{function.__name__}".lstrip(".")


def unsupported(name: str) -> TraceError:
    return refuse(
        f"{name} cannot be traced; write it with the functions that docs/reference/numpy.md lists, "
        "or compute it outside the traced function and pass the result in"
    )


def call_function(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if function not in FUNCTIONS:
        raise unsupported(public_name(function))
    return call_implementation(public_name(function), FUNCTIONS[function], args, kwargs)


def call_ufunc(ufunc: Any, method: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    name = public_name(ufunc) if method == "__call__" else f"{public_name(ufunc)}.{method}"
    if method == "at":
        raise refuse(f"{name} writes in place, which cannot be traced; use `x = x.at[index].add(values)` or the like")
    implementation = UFUNCS.get(ufunc.__name__) if method == "__call__" else UFUNC_METHODS.get(method)
    if implementation is None:
        raise unsupported(name)
    return call_implementation(name, implementation, (ufunc, *args), kwargs)


@functools.cache
def _takes(implementation: Callable[..., Any], option: str) -> bool:
    parameters = inspect.signature(implementation).parameters.values()
    return any(each.name == option or each.kind is each.VAR_KEYWORD for each in parameters)


def call_implementation(
    name: str, implementation: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    if kwargs.get("out") is not None:
        raise refuse(IN_PLACE)
    options = {
        key: value
        for key, value in kwargs.items()
        if key not in NEUTRAL or _takes(implementation, key) or value not in NEUTRAL[key]
    }
    try:
        with user_operation():
            return implementation(*args, **options)
    except (TypeError, ValueError) as error:
        # An implementation runs none of the user's code, so the fault is in the arguments.
        detail = re.sub(r"^\S+\(\) ", "it ", str(error))
        raise refuse(f"{name} cannot be traced with these arguments: {detail}") from error
