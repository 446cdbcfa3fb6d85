"""Shields what tfc computes in Python from a caller who has changed the CPU's floating-point mode, as PyTorch can."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

ENVIRONMENT_BYTES = 64
"""More than any system's `fenv_t` has."""
_SMALLEST_NORMAL = sys.float_info.min


def _is_default() -> bool:
    """Whether subnormals are kept, and rounding is to the nearest."""
    return _SMALLEST_NORMAL * 0.5 > 0 and 1 + _SMALLEST_NORMAL == 1 - _SMALLEST_NORMAL


@functools.cache
def _environment_library() -> tuple[ctypes.CDLL, object]:
    """The library that has `fesetenv`, and its `FE_DFL_ENV`."""
    if sys.platform == "win32":
        return ctypes.CDLL("ucrtbase"), (ctypes.c_ulong * 2)(0x3F00003F, 0)
    if sys.platform == "darwin":
        library = ctypes.CDLL(None)
        return library, ctypes.byref(ctypes.c_char.in_dll(library, "_FE_DFL_ENV"))
    return ctypes.CDLL(None), ctypes.c_void_p(-1)


def in_default_float_mode(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    @functools.wraps(function)
    def shielded(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if _is_default():
            return function(*args, **kwargs)
        (library, default), callers = _environment_library(), ctypes.create_string_buffer(ENVIRONMENT_BYTES)
        library.fegetenv(callers)
        try:
            library.fesetenv(default)
            return function(*args, **kwargs)
        finally:
            library.fesetenv(callers)

    return shielded
