"""Compile tensor programs with loops, branches and gradients to native CPU code."""

from tfc.api import compile, grad, load, load_compiled, parse, verify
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
from tfc.program import Program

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
    "compile",
    "grad",
    "load",
    "load_compiled",
    "parse",
    "verify",
]
