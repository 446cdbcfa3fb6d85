"""`FILE.py:FUNCTION` as a source."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfc.dialects.core import DType, LoadError, Module, TensorType, suggest
from tfc.driver.files import run_python_file
from tfc.frontends.python.context import definition_of
from tfc.frontends.python.functions import signature_of
from tfc.jit.jitted import Jitted, trace_module
from tfc.jit.scripted import script


def load_function(
    file: Path,
    name: str,
    inputs: Mapping[str, str | None],
    constants: Mapping[str, Any],
    examples: Mapping[str, Any],
) -> Module:
    """Runs the file, and traces the function as `script` does, unless `jit` has made it.

    An argument's type comes from `inputs`, from the function's own `inputs`, or from its value in `examples`.
    """
    names = run_python_file(file)
    functions = [key for key, x in names.items() if callable(x) and getattr(x, "__module__", "") == names["__name__"]]
    if not callable(names.get(name)):
        fault = f"{file} has no function '{name}'" if name else f"name a function, as in {file}:FUNCTION"
        raise LoadError(fault + (suggest(name, functions) or f"; it has {', '.join(functions) or 'none'}"))
    function = names[name] if isinstance(names[name], Jitted) else script(names[name])
    assert isinstance(function, Jitted)
    types = {key: _type_of(key, value) for key, value in examples.items()} | function.declared_types
    types |= {key: type for key, type in inputs.items() if type}
    parameters = signature_of(function).parameters
    if missing := _required(parameters.values(), [*types, *constants]):
        example = ",".join(f"{key}=f64[N]" for key in missing)
        message = f"`{name}` needs a type for {', '.join(missing)}; give each as in --inputs '{example}'"
        raise LoadError(message, definition_of(function))
    fixed = {key: np.array(value) if isinstance(value, list) else value for key, value in constants.items()}
    return trace_module(function, {key: type for key, type in types.items() if key not in fixed}, fixed)


def _required(parameters: Any, given: Sequence[str]) -> list[str]:
    kinds = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return [p.name for p in parameters if p.default is p.empty and p.kind not in kinds and p.name not in given]


def _type_of(name: str, value: Any) -> TensorType:
    try:
        array = np.asarray(value)
    except ValueError:
        raise LoadError(f"the rows of '{name}' must have one length") from None
    return TensorType(DType.of(array.dtype), array.shape)
