"""Tells apart the Python values that a program is compiled for."""

from __future__ import annotations

import dataclasses
import struct
from numbers import Number
from typing import Any

import numpy as np


def is_hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def static_key(value: Any, outer: tuple[int, ...] = ()) -> object:
    """Python calls `(2,)` and `(2.0,)` equal, and `0.0` and `-0.0`, but a function may not.

    `outer` has the identities of the dataclasses around the value, which may lead back to one of them.
    """
    if isinstance(value, np.generic | np.ndarray):
        return type(value), value.dtype, value.shape, value.tobytes()
    if isinstance(value, float | complex):
        # By its bits, since comparing or printing a subnormal depends on the CPU's mode.
        return type(value), struct.pack("dd", value.real, value.imag)
    if isinstance(value, Number | range) and not isinstance(value, int):
        return type(value), repr(value)
    if isinstance(value, tuple | frozenset):
        keys = [static_key(item, outer) for item in value]
        return type(value), tuple(keys) if isinstance(value, tuple) else frozenset(keys)
    if dataclasses.is_dataclass(value) and not isinstance(value, type) and id(value) not in outer:
        parts = (getattr(value, field.name, None) for field in dataclasses.fields(value))
        return type(value), value, tuple([static_key(part, (*outer, id(value))) for part in parts if is_hashable(part)])
    return type(value), value
