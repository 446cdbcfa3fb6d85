"""How a TensorFlow op without state or regions is defined: a function from a node to the values of its outputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from tfc.dialects import tensor
from tfc.dialects.core import Builder, LoadError, Location, Shape, Value
from tfc.dialects.signal.pairs import Complex as Complex

REQUIRED: Any = object()

MAX_LISTED = 2**14
"""How many outputs a node may have, and how many sizes or axes an input may list."""


@dataclass
class Node:
    """One node, with its data inputs already imported. Inputs are `Value`s, but for `Complex` ones and the like.

    Attributes are plain Python: int, float, bool, str, `DType`, a NumPy array for a tensor, a tuple for a list, and for
    a shape a tuple with None for an unknown size, or None for an unknown rank. A type that tfc lacks is its name, such
    as "complex64" or "string". Attributes that are at their defaults may be absent.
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

OUTPUT_NAMES: dict[str, tuple[str, ...]] = {}
"""Inside functions, TensorFlow names an output by its argument (`node:indices:0`). Listed where an op has several."""


def converts(*ops: str, outputs: Sequence[str] = ()) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        for op in ops:
            CONVERTERS[op] = converter
            if outputs:
                OUTPUT_NAMES[op] = tuple(outputs)
        return converter

    return register


WRITERS: set[str] = set()
"""The ops that change a variable."""


def is_repeatable(op: str) -> bool:
    """Whether running a node twice is as good as running it once."""
    draws = any(word in op for word in ("Random", "Multinomial", "TruncatedNormal")) and "Stateless" not in op
    return not (draws or op in WRITERS or op.startswith(("StackP", "StatefulPartitionedCall")))
