"""Helpers for the ops whose inputs are all plain tensors."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from tfc.dialects import tensor
from tfc.dialects.core import Array, Builder, DType, Poly, Size, Value, as_size
from tfc.frontends.tensorflow.ops.registry import REQUIRED, Node, converts

Expansion = TypeVar("Expansion", bound=Callable[..., Any])


def expands(*ops: str, **stated: Any) -> Callable[[Expansion], Expansion]:
    """Registers `expansion(node, *inputs)`. Its positional parameters say how many inputs the op takes."""

    def register(expansion: Expansion) -> Expansion:
        parameters = list(inspect.signature(expansion).parameters.values())[1:]
        positional = [each for each in parameters if each.kind is not each.KEYWORD_ONLY]
        fewest = sum(each.default is each.empty and each.kind is not each.VAR_POSITIONAL for each in positional)
        is_open = any(each.kind is each.VAR_POSITIONAL for each in positional)

        @converts(*ops, **stated)
        def convert(node: Node, **options: Any) -> Any:
            count = len(node.inputs)
            if count < fewest or (count > len(positional) and not is_open):
                wanted = f"at least {fewest}" if is_open else fewest if count < fewest else len(positional)
                node.refuse(f"expected {wanted} inputs, found {count}")
            for position, value in enumerate(node.inputs):
                if not isinstance(value, Value) or value.is_list:
                    node.refuse(f"input {position} must be a tensor of numbers or bools")
            return expansion(node, *node.inputs, **options)

        return expansion

    return register


def sizes(node: Node, value: Value) -> list[Size]:
    return list(node.sizes(node.inputs.index(value)))


def integers(node: Node, value: Value) -> list[int]:
    return node.integers(node.inputs.index(value))


def scalar(node: Node, value: Value) -> Value:
    if value.type.leaf.is_static and value.type.leaf.count != 1:
        node.refuse(f"input {node.inputs.index(value)} must be a scalar, found {value.type}")
    return tensor.reshape(value, shape=[])


def size(node: Node, value: Value) -> Size:
    return as_size(scalar(node, value))


def from_front(node: Node, axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        node.refuse(f"the axis {axis} is out of range for the rank {rank}")
    return axis % rank


def integer(node: Node, value: Value) -> int:
    scalar(node, value)
    return integers(node, value)[0]


def axis_of(node: Node, value: Value, rank: int) -> int:
    """An input that names one axis."""
    return from_front(node, integer(node, value), rank)


def require_rank(node: Node, value: Value, lowest: int, *, exactly: bool = False) -> None:
    if value.rank < lowest or (exactly and value.rank > lowest):
        wanted = lowest if exactly else f"{lowest} or more"
        node.refuse(f"input {node.inputs.index(value)} must have the rank {wanted}, found {value.type}")


def per_axis(node: Node, value: Value, rank: int) -> list[Size]:
    """An input that holds one size for each axis."""
    found = sizes(node, value)
    if len(found) != rank:
        node.refuse(f"input {node.inputs.index(value)} must hold {rank} integers, found {value.type}")
    return found


def margins(node: Node, value: Value, rank: int) -> list[tuple[Size, Size]]:
    """An input that holds a (before, after) pair for each axis."""
    flat = per_axis(node, value, 2 * rank)
    return list(zip(flat[::2], flat[1::2]))


def element_type(node: Node, name: str, default: DType = REQUIRED) -> DType:
    dtype = node.attr(name, default)
    if not isinstance(dtype, DType):
        node.refuse(f"the attribute '{name}' is {dtype}, an element type that is not supported")
    return dtype


def option(node: Node, name: str, choices: Sequence[str], default: str = REQUIRED) -> str:
    """A string attribute, of which only these values are supported."""
    chosen: str = node.attr(name, default)
    if chosen not in choices:
        node.refuse(f"the attribute '{name}' must be one of {list(choices)}, found {chosen!r}")
    return chosen


def is_symbolic(value: Value) -> bool:
    """Whether it is a piece of a shape, with elements that are known as symbols."""
    return any(isinstance(element, Poly) for element in value.elements or ())


def from_sizes(builder: Builder, content: Array, dtype: DType) -> Value:
    """A tensor with these sizes as its elements."""
    return tensor.reshape(tensor.size_vector(builder, list(np.ravel(content)), dtype), shape=np.shape(content))


def unstack(x: Value, axis: int, count: int) -> list[Value]:
    checked = tensor.expect(x, axis=axis, size=count)
    return [tensor.row(checked, index, axis) for index in range(count)]
