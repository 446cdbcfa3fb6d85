"""Turns what a caller passes into the dense arrays that a backend takes."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from tfc.backends.signature import Parameter
from tfc.dialects.core import ArgumentError, Array
from tfc.dialects.core.diagnostics import OWN_ARITHMETIC, has_own_arithmetic, kind_of
from tfc.dialects.core.float_mode import in_default_float_mode
from tfc.dialects.core.types import float_limits, number_kind

_KINDS = {"f": "floats", "i": "integers", "u": "integers", "b": "bools", "c": "complex numbers", "U": "text"}


@in_default_float_mode
def convert(given: Any, parameter: Parameter, role: str = "argument") -> Array:
    """Floats convert to float and complex types, complex numbers to complex ones, and integers that fit to any."""
    # Most scalars are Python numbers, whose range is quicker to check here than in NumPy.
    if not parameter.shape and (type(given) is int or (type(given) is float and parameter.dtype.is_float)):
        lowest, highest = _limits(parameter.dtype.numpy)
        if lowest <= given <= highest:
            return np.array(given, parameter.dtype.numpy)

    def refuse(found: str) -> ArgumentError:
        return ArgumentError(f"the {role} '{parameter.name}' must be {parameter.type}; found {found}")

    if has_own_arithmetic(given):
        raise refuse(f"{kind_of(given)}, {OWN_ARITHMETIC}")
    try:
        array = as_array(given)
    except (TypeError, ValueError, RuntimeError, BufferError) as error:
        raise refuse(f"{kind_of(given)} that is not an array: {error}") from None
    wanted, kind = parameter.dtype.numpy, number_kind(array.dtype)
    if kind == "O":
        is_huge = all(isinstance(item, int) for item in array.flat)
        raise refuse("integers that do not fit in 64 bits" if is_huge else f"{kind_of(given)}, not numbers")
    has_no_type = not array.size and isinstance(given, list | tuple)
    if kind != parameter.dtype.kind and kind not in ("iuf" if wanted.kind == "c" else "iu") and not has_no_type:
        raise refuse(f"{_KINDS.get(kind, 'elements')} of the type {array.dtype}")
    if array.ndim != len(parameter.shape):
        raise refuse(f"the shape {list(array.shape)}" if array.ndim else "a scalar")
    if kind in "iu" and array.size and not np.can_cast(array.dtype, wanted):
        lowest, highest = _limits(wanted)
        for extreme in (int(array.min()), int(array.max())):
            if not lowest <= extreme <= highest:
                raise refuse(f"{extreme}, which does not fit")
    try:
        with np.errstate(all="ignore"):
            return np.require(array, wanted, ["C", "A", "E"])
    except MemoryError:
        raise refuse(f"the shape {list(array.shape)}, which does not fit in memory") from None


def as_array(given: Any) -> Array:
    if hasattr(given, "__dlpack__") and not hasattr(given, "__array__"):
        return np.from_dlpack(given)
    return np.asarray(memoryview(given) if isinstance(given, bytes) else given)


@cache
def _limits(dtype: np.dtype[Any]) -> tuple[int, int]:
    if dtype.kind == "b":
        return 0, 1
    limits = float_limits(dtype) if number_kind(dtype) in "fc" else np.iinfo(dtype)
    return int(limits.min), int(limits.max)
