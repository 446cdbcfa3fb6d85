"""Turns a file of any source format into a module."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from tfc import textir
from tfc.backends.numpy import interpret
from tfc.dialects import func
from tfc.dialects.core import ArgumentError, Array, Function, LoadError, Module, verify
from tfc.dialects.core.diagnostics import kind_of
from tfc.dialects.core.float_mode import in_default_float_mode
from tfc.dialects.core.forking import no_fork
from tfc.driver.files import OBJECTS, SHARED_LIBRARIES, STATIC_LIBRARIES, decode, missing, read_bytes
from tfc.driver.pipeline import REFERENCE, run_passes
from tfc.driver.selection import select

if TYPE_CHECKING:
    from onnx import ModelProto

Names: TypeAlias = str | Iterable[str]


def python_source(path: Path) -> tuple[Path, str] | None:
    """The file and the name in `FILE.py:FUNCTION`. The name is empty if it was left out."""
    match = re.fullmatch(r"(.*\.py)(?::(.*))?", path.name, re.IGNORECASE)
    return (path.with_name(match[1]), match[2] or "") if match and not os.path.isdir(path) else None


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx" and not os.path.isdir(path)


def is_onnx_model(given: object) -> bool:
    """Whether it is a `ModelProto`. If so, the `onnx` package has been loaded already."""
    return "onnx" in sys.modules and isinstance(given, sys.modules["onnx"].ModelProto)


def is_tensorflow(path: Path) -> bool:
    if path.suffix.lower() == ".ir" or is_onnx(path) or python_source(path):
        return False
    with no_fork:
        from tfc.frontends.tensorflow.formats.models import SUFFIXES

    return path.suffix.lower() in SUFFIXES or os.path.isdir(path)


@in_default_float_mode
def load_module(
    path: Path | ModelProto,
    *,
    text: str | None = None,
    entry: str | None = None,
    ranks: Mapping[str, int] | None = None,
    examples: Mapping[str, Any] | None = None,
    inputs: Names | Mapping[str, str | None] | None = None,
    outputs: Names | None = None,
    constants: Mapping[str, Any] | None = None,
    **tensorflow: Any,
) -> Module:
    """`tfc.load`, with what the command line adds: `text` from standard input, an `entry`, and a call's arguments."""
    if not isinstance(constants, Mapping | None):
        raise ArgumentError(f"`constants` maps names to arrays; found {kind_of(constants)}")
    inputs = inputs if isinstance(inputs, Mapping | None) else as_names(inputs)
    for name, given_type in inputs.items() if isinstance(inputs, Mapping) else ():
        if not isinstance(name, str) or not isinstance(given_type, str | None):
            expected = '`inputs` maps names to types as text, such as {"x": "f32[B,3]"}'
            raise ArgumentError(f"{expected}; found {name!r}: {given_type!r}")
    outputs = None if outputs is None else as_names(outputs)
    types = inputs if isinstance(inputs, Mapping) else dict.fromkeys(inputs or ())
    if isinstance(path, Path) and (source := python_source(path)):
        with no_fork:
            from tfc.jit.python_files import load_function

        _refuse_options(tensorflow, f"{path} is a Python function")
        module = load_function(*source, types, constants or {}, examples or {})
        return module if outputs is None else with_function(module, select(module.entry(), {}, outputs, {}))
    if text is None and isinstance(path, Path) and not os.path.exists(path):
        raise missing(path)
    if not isinstance(path, Path) or is_onnx(path):
        with no_fork:
            from tfc.frontends.onnx import import_model

        _refuse_options(tensorflow, "this is an ONNX model")
        return import_model(path, inputs=inputs, outputs=outputs, constants=constants, ranks=ranks)
    if text is None and is_tensorflow(path):
        return _import(path, inputs=inputs, outputs=outputs, constants=constants, ranks=ranks, **tensorflow)
    if path.suffix.lower() in OBJECTS:
        raise LoadError(f"{path} is compiled code, not source; `tfc run` and tfc.load_compiled take it")
    if path.suffix.lower() in STATIC_LIBRARIES + SHARED_LIBRARIES:
        raise LoadError(f"{path} is a library for C; give its source, or to run it, an object compiled to a .o file")
    _refuse_options(tensorflow, f"{path} is read as text IR")
    module = textir.parse(decode(read_bytes(path), str(path)) if text is None else text, str(path))
    if inputs is None and outputs is None and not constants:
        return module
    return with_function(module, select(module.entry(entry), types, outputs, constants or {}))


def _refuse_options(tensorflow: Mapping[str, Any], reason: str) -> None:
    if given := [name for name, option in tensorflow.items() if option]:
        raise LoadError(f"{reason}, and '{given[0]}' applies only to TensorFlow models")


def _import(path: Path, init: Names | None = None, targets: Names | None = None, **options: Any) -> Module:
    with no_fork:
        from tfc.frontends.tensorflow import import_model

    init, targets = (None if names is None else as_names(names) for names in (init, targets))
    return import_model(path, init=init, targets=targets, run=run_for_variables, **options)


def run_for_variables(module: Module) -> dict[str, Array]:
    """Runs a module that takes no arguments on the reference, and gives its variables afterwards."""
    variables = dict(module.variables)
    interpret(run_passes(module, REFERENCE).entry(), [], variables)
    return variables


def with_function(module: Module, function: Function) -> Module:
    """The module with a new version of one function. Those that called the old one, directly or not, are left out."""
    functions: dict[str, Function] = {}
    for name, other in module.functions.items():
        callees = [op.attrs["callee"] for op in other.body.walk() if op.definition is func.call]
        if name == function.name or all(functions.get(callee.name) is callee for callee in callees):
            functions[name] = function if name == function.name else other
    changed = Module(functions, module.variables, module.unused_inputs)
    verify(changed)
    return changed


def as_names(given: Names) -> list[str]:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(name, str) for name in names):
        raise ArgumentError(f"expected a name or a list of names, found {given!r}")
    return names
