"""The kinds of attribute that an op may declare. Each checks what it is given and returns it in normal form."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tfc.dialects.core.content import as_size
from tfc.dialects.core.ir import Function, Value
from tfc.dialects.core.sizes import UNKNOWN, Poly, Size
from tfc.dialects.core.types import DType, ListType, TensorType

REQUIRED: Any = object()


@dataclass(frozen=True)
class Kind:
    """`normalise` raises TypeError for anything that `description` does not cover."""

    description: str
    normalise: Callable[[Any], Any]
    default: Any = REQUIRED
    is_shape: bool = False
    """It spells the shape of the op's result, and so changes when the op runs on a part of its operands."""
    is_position: bool = False
    """Its sizes bear on no shape. They may differ from lane to lane, and a batching rule then gets i64 vectors."""

    def optional(self, default: Any) -> Kind:
        return replace(self, default=default)


def _instance(description: str, *classes: type) -> Kind:
    def check(given: Any) -> Any:
        if not isinstance(given, classes):
            raise TypeError
        return given

    return Kind(description, check)


def _integer(given: Any) -> int:
    if isinstance(given, bool) or not isinstance(given, int | np.integer) or not -(2**63) <= int(given) < 2**63:
        raise TypeError
    return int(given)


def _size(given: Any) -> Size:
    if isinstance(given, Value):
        return as_size(given)
    return given if isinstance(given, Poly) and given != UNKNOWN else _integer(given)


def _setting(given: Any) -> Any:
    if isinstance(given, tuple | list):
        return tuple(map(_setting, given))
    if isinstance(given, np.number | np.bool_):
        given = given.item()
    return given if isinstance(given, bool | float | str) else _integer(given)


def sequence(description: str, item: Kind) -> Kind:
    return Kind(description, lambda given: tuple(map(item.normalise, given)))


def choice(*words: str) -> Kind:
    def check(given: Any) -> Any:
        if not isinstance(given, str) or given not in words:
            raise TypeError
        return given

    return Kind("one of " + ", ".join(f'"{word}"' for word in words), check)


INT = Kind("an integer", _integer)
INTS = sequence("a list of integers", INT)
SIZE = Kind("a size", _size)
SIZES = sequence("a list of sizes", SIZE)
SHAPE = replace(SIZES, is_shape=True)
POSITION = replace(SIZE, is_position=True)
POSITIONS = replace(SIZES, is_position=True)
BOOL = _instance("true or false", bool)
TEXT = _instance("a string", str)
DTYPE = _instance("an element type", DType)
TYPE = _instance("a type", TensorType, ListType)
ELEMENT = replace(TYPE, is_shape=True)
ARRAY = _instance("an array", np.ndarray)
FUNCTION = _instance("a function", Function)
SETTING = Kind("a number, a bool, a string or a list of those", _setting)
