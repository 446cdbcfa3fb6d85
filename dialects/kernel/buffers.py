"""Ops on the blocks of memory behind tensors and lists, which count the references to them.

Once the pass `own` has run, each value holds one reference, and gives it up exactly once: to an op that `consumes` it,
to the end of a region that yields it, or to `buffer.release`. Constants and the function's arguments hold none.
"""

from __future__ import annotations

import numpy as np

from tfc.dialects.core import OpDef, Type, Typing, Value, always, at_least
from tfc.dialects.core.attributes import TYPE


def is_in_memory(value: Value) -> bool:
    """Other values are scalars in registers. A complex scalar is only ever a pair in memory, on its way in or out."""
    return value.is_list or bool(value.rank) or value.dtype.is_complex


def _held_types(typing: Typing) -> list[Type]:
    typing.require(all(map(is_in_memory, typing.operands)), "a scalar holds no memory")
    return [operand.type for operand in typing.operands]


allocate = OpDef(
    "buffer.allocate",
    "a tensor whose elements are all written before any is read",
    lambda typing: typing.attrs["type"],
    0,
    {"type": TYPE},
    evaluate=lambda type: np.zeros(type.shape, type.dtype.numpy),
    can_fail=always,
    is_unique=True,
)
unique = OpDef(
    "buffer.unique",
    "x itself, in memory that nothing else holds; it is copied if it is shared",
    lambda typing: typing.tensor(0),
    evaluate=lambda x: x,
    copies_bits=True,
    can_fail=always,
    is_unique=True,
    consumes=True,
)
share = OpDef(
    "buffer.share",
    "x again, with a reference of its own, for a use that consumes it and is not the last",
    _held_types,
    evaluate=lambda x: x,
    copies_bits=True,
    is_unique=True,
)
release = OpDef(
    "buffer.release",
    "gives up the references of values that are not used again",
    lambda typing: _held_types(typing)[:0],
    at_least(1),
    evaluate=lambda *values: None,
    copies_bits=True,
    is_unique=True,
)
