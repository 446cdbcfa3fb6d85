"""How a TensorFlow op without state or regions is defined: a function from a node to the values of its outputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn, TypeVar

from tfc.dialects import tensor
from tfc.dialects.core import Builder, LoadError, Location, Shape, Value

REQUIRED: Any = object()
Function = TypeVar("Function", bound=Callable[..., Any])

MAX_LISTED = 2**14
"""How many outputs a node may have, and how many sizes or axes an input may list."""


@dataclass
class Node:
    """One node, with its data inputs already imported. Inputs are `Value`s, but for lists, text and the like.

    Attributes are plain Python: int, float, bool, str, `DType`, a NumPy array for a tensor, a tuple for a list, and for
    a shape a tuple with None for an unknown size, or None for an unknown rank. A type that tfc lacks is its name, such
    as "qint8" or "string". Attributes that are at their defaults may be absent.
    """

    name: str
    op: str
    inputs: Sequence[Any]
    attrs: Mapping[str, Any]
    builder: Builder
    draw_key: Callable[[], Value]
    """For random ops: a u64[2] that no other draw shares."""

    def refuse(self, reason: str) -> NoReturn:
        raise LoadError(f"{self.op}: {reason}", Location(node=self.name))

    def attr(self, name: str, default: Any = REQUIRED) -> Any:
        if name not in self.attrs and default is REQUIRED:
            self.refuse(f"the attribute '{name}' is missing")
        return self.attrs.get(name, default)

    def sizes(self, position: int) -> Shape:
        """An integer input's elements as sizes, which may be known only at run time."""
        value: Value = self.inputs[position]
        if not value.dtype.is_integer or not value.type.leaf.is_static:
            self.refuse(f"input {position} must hold a known number of integers, found {value.type}")
        if math.prod(size for size in value.shape if isinstance(size, int)) > MAX_LISTED:
            self.refuse(f"input {position} may list at most {MAX_LISTED} integers, found {value.type}")
        return tensor.sizes_of(value)

    def integers(self, position: int) -> list[int]:
        """An integer input that settles a rank or an axis, and so must be known at import."""
        sizes = self.sizes(position)
        known = [size for size in sizes if isinstance(size, int)]
        if len(known) < len(sizes):
            self.refuse(f"input {position} must be a constant; if it is a placeholder, give it in constants=")
        return known


Converter = Callable[[Node], Any]
"""Returns the output, or a sequence of them in TensorFlow's order."""

CONVERTERS: dict[str, Converter] = {}


@dataclass(frozen=True)
class Traits:
    """What planning must know of an op, before any node of it is converted."""

    outputs: Sequence[str] = ()
    """Inside functions, TensorFlow names an output by its argument (`node:indices:0`). Listed if there are several."""
    writes: bool = False
    """It changes a variable or a table."""
    advances: bool = False
    """Each run moves some other state on: it draws random numbers, or pushes or pops."""
    checks: bool = False
    """It runs whenever its function does, for the sake of its failures."""
    only_reads: bool = False
    """TensorFlow orders it as an op with state, but it only looks something up."""
    forwards: bool = False
    """It passes its inputs on unseen, and so can take one that does not exist on this path."""
    is_result: bool = True
    """Its first output could be what a model is for, unlike a handle, a flow or a constant."""
    used_inputs: int | None = None
    """How many of its inputs matter, if not all."""


TRAITS: dict[str, Traits] = {}
_PLAIN = Traits()


def traits(op: str) -> Traits:
    return TRAITS.get(op, _PLAIN)


def is_repeatable(op: str) -> bool:
    """Whether running a node twice is as good as running it once."""
    return not (traits(op).writes or traits(op).advances)


def register(table: dict[str, Any], ops: Sequence[str], stated: Mapping[str, Any]) -> Callable[[Function], Function]:
    """Enters a converter in a table. What is `stated` is a field of `Traits`, or else an argument of the converter."""
    own = {name: value for name, value in stated.items() if hasattr(_PLAIN, name)}
    options = {name: value for name, value in stated.items() if name not in own}

    def enter(converter: Function) -> Function:
        table.update(dict.fromkeys(ops, partial(converter, **options)))
        TRAITS.update(dict.fromkeys(ops, Traits(**own)))
        return converter

    return enter


def converts(*ops: str, **stated: Any) -> Callable[[Function], Function]:
    """Registers a converter. Ops that share one and differ stack several of these, each stating how its ops differ."""
    return register(CONVERTERS, ops, stated)
