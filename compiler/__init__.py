"""Compile tensor programs with loops, branches and gradients to native CPU code."""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

from tfc import extend, linalg, nn, random, special, tree
from tfc.api import compile, load, load_compiled, parse, verify
from tfc.dialects.core import (
    ArgumentError,
    CompileError,
    Error,
    GradientError,
    LoadError,
    Module,
    ParseError,
    RunError,
    TraceError,
    VerifyError,
)
from tfc.jit.jitted import jit, trace
from tfc.jit.scripted import script
from tfc.program import Program
from tfc.transforms import (
    arange,
    array,
    cond,
    custom_jvp,
    custom_vjp,
    eye,
    fori_loop,
    full,
    grad,
    hessian,
    jacfwd,
    jacobian,
    jacrev,
    jvp,
    ones,
    scan,
    stop_gradient,
    switch,
    take,
    value_and_grad,
    vjp,
    vmap,
    while_loop,
    zeros,
)

__all__ = [
    "ArgumentError",
    "CompileError",
    "Error",
    "GradientError",
    "LoadError",
    "Module",
    "ParseError",
    "Program",
    "RunError",
    "TraceError",
    "VerifyError",
    "arange",
    "array",
    "compile",
    "cond",
    "custom_jvp",
    "custom_vjp",
    "extend",
    "eye",
    "fori_loop",
    "full",
    "grad",
    "hessian",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jit",
    "jvp",
    "linalg",
    "load",
    "load_compiled",
    "nn",
    "ones",
    "parse",
    "random",
    "scan",
    "script",
    "special",
    "stop_gradient",
    "switch",
    "take",
    "trace",
    "tree",
    "value_and_grad",
    "verify",
    "vjp",
    "vmap",
    "while_loop",
    "zeros",
]


def __getattr__(name: str) -> _ModuleType:
    """`tfc.onnx_backend` loads the `onnx` package, so it waits until it is asked for."""
    if name != "onnx_backend":
        raise AttributeError(f"module 'tfc' has no attribute {name!r}")
    return _import_module("tfc.onnx_backend")
