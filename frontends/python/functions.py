"""Makes a module of a whole Python function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfc.dialects import func
from tfc.dialects.core import ArgumentError, Module, TensorType, TraceError
from tfc.dialects.core.diagnostics import kind_of
from tfc.dialects.core.float_mode import in_default_float_mode
from tfc.frontends.python import trees
from tfc.frontends.python.context import Trace, definition_of, here, refuse, user_operation
from tfc.frontends.python.operands import lift
from tfc.frontends.python.tracer import Tracer

_ANY_ARGUMENTS = inspect.signature(lambda *args, **kwargs: None)


def signature_of(function: Callable[..., Any], follow_wrapped: bool = True) -> inspect.Signature:
    try:
        return inspect.signature(function, follow_wrapped=follow_wrapped)
    except ValueError:  # Some functions written in C have none.
        return _ANY_ARGUMENTS


def require_function(given: Any) -> None:
    if not callable(given):
        raise ArgumentError(f"expected a function, found {kind_of(given)}", here())


def require_callback(given: Any, role: str, parameters: Sequence[str]) -> None:
    """Refuses a body or a branch that cannot be called with these arguments."""
    call = f"{role} is called with ({', '.join(parameters)})"
    if not callable(given):
        raise refuse(f"{call}, so it must be a function, such as a lambda; found a value")
    try:
        signature_of(given, follow_wrapped=False).bind(*parameters)
    except TypeError:
        message = f"{call}, but it takes {signature_of(given)}; give it one parameter for each"
        raise refuse(message, ("it is defined here", definition_of(given))) from None


def parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    """A name for each of so many positional arguments."""
    parameters = signature_of(function).parameters.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [*names, *(f"arg{position}" for position in range(len(names), count))][:count]


@dataclass(frozen=True)
class Traced:
    module: Module
    structure: trees.Structure
    """The nest that the function's results make."""
    has_guessed_sizes: bool = False
    """Whether a size is symbolic though nobody declared it so."""

    def nest(self, results: Any) -> Any:
        """What the function returns, from what its program does."""
        if self.structure is None:
            return results
        return trees.unflatten(self.structure, results if type(results) is tuple else [results])


@in_default_float_mode
def trace_function(
    trace: Trace,
    function: Callable[..., Any],
    arguments: Mapping[str, TensorType],
    weak: Sequence[str] = (),
    source: Callable[..., Any] | None = None,
) -> Traced:
    """Calls the function with a traced value for each of `arguments`. `source` is the user's code behind it."""
    builder = trace.builder
    with trace.running(), user_operation():
        builder.region.location = builder.location = definition_of(source) if source else here()
        given = [Tracer(builder.argument(type, name), name in weak) for name, type in arguments.items()]
        leaves, structure = trees.flatten(function(*given))
        paths, results = trees.paths(structure), []
        for path, leaf in zip(paths, leaves):
            if not (isinstance(leaf, int | float | complex) or hasattr(leaf, "__array__")):
                message = f"`{trees.spell('result', path)}` is {kind_of(leaf)}, but a traced function returns"
                raise TraceError(f"{message} arrays and numbers, in tuples, lists and dicts", builder.location)
            results.append(lift(leaf))
        names = trees.distinct(argument.name for argument in builder.region.arguments)
        if trace.seeds:
            func.write(func.RANDOM_STATE, trace.random_state() + builder.constant(np.array([0, 1], np.uint64)))
        main = builder.finish("main", names, trees.distinct(map(_result_name, paths)), results)
    variables = {func.RANDOM_STATE: np.zeros(2, np.uint64)} if trace.seeds else {}
    return Traced(Module({"main": main}, variables), structure, not builder.strict)


def _result_name(path: trees.Path) -> str:
    """Results go by the keys and fields that hold them, or else by position."""
    keys = [key for _, key in path]
    return trees.dotted(keys if keys and isinstance(keys[0], str) else ["result", *keys])
