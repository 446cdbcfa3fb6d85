"""How an ONNX op is defined: a function from a node and its inputs to its outputs."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from tfc.dialects import func, tensor
from tfc.dialects.core import Builder, DType, LoadError, Size, Value, as_size, f32, i64
from tfc.frontends.onnx.graphs import STANDARD
from tfc.frontends.onnx.items import Item, Packed, describe
from tfc.frontends.onnx.tensors import supported_type

if TYPE_CHECKING:
    from tfc.frontends.onnx.translator import Scope

MAX_LISTED = 2**14
"""How many sizes or axes an input may list."""
MAX_SETTLED = 32
"""How many elements a setting may have, and how many ops may lie between it and its initializers."""


class NeedsConstant(LoadError):
    """An input that settles an axis or a rank is known only at run time."""

    def __init__(self, message: str, inputs: Sequence[str]) -> None:
        super().__init__(message)
        self.inputs = inputs
        """The model's inputs whose elements it depends on."""


@dataclass
class Node:
    """One node. Attributes are plain Python, and those that the file leaves out have the defaults of its opset."""

    op: str
    version: int
    inputs: Sequence[Item | None]
    outputs: Sequence[str]
    attrs: Mapping[str, Any]
    scope: Scope

    @property
    def builder(self) -> Builder:
        return self.scope.builder

    def refuse(self, reason: str) -> NoReturn:
        raise LoadError(f"{self.op}: {reason}")

    def attr(self, name: str, default: Any = None) -> Any:
        found = self.attrs.get(name)
        return default if found is None else found

    def option(self, name: str, *choices: str) -> str:
        """A string attribute, which is the first of the choices by default."""
        chosen: str = self.attr(name, choices[0])
        if chosen not in choices:
            self.refuse(f"the attribute '{name}' must be one of {list(choices)}, found {chosen!r}")
        return chosen

    def element_type(self, name: str, default: DType = f32) -> DType:
        return supported_type(self.attrs[name]) if self.attr(name) else default

    def wants(self, position: int) -> bool:
        return position < len(self.outputs) and bool(self.outputs[position])

    def axis(self, axis: int, rank: int) -> int:
        if not -rank <= axis < rank:
            self.refuse(f"the axis {axis} is out of range for the rank {rank}")
        return axis % rank

    def axes(self, axes: Sequence[int], rank: int) -> list[int]:
        found = [self.axis(axis, rank) for axis in axes]
        if len(set(found)) < len(found):
            self.refuse(f"the axes {list(axes)} must be distinct")
        return found

    def unpacked(self, item: Item) -> Value:
        """A tensor, whose elements may have had fewer bits than a byte."""
        value = item.value if isinstance(item, Packed) else item
        if not isinstance(value, Value) or value.is_list:
            self.refuse(f"expected a tensor, found {describe(item)}")
        return value

    def scalar(self, value: Value) -> Value:
        return tensor.reshape(value, shape=[])

    def size(self, value: Value) -> Size:
        return as_size(tensor.cast(self.scalar(settled(value)), dtype=i64))

    def sizes(self, value: Value, count: int | None = None) -> list[Size]:
        """An integer input's elements, which may be known only at run time. How many there are must be known now."""
        if count is not None:
            value = tensor.reshape(value, shape=[count])
        found = value.type.leaf.count
        if not isinstance(found, int):
            raise self._needs_constant(value, "must have a known length")
        if not value.dtype.is_integer or found > MAX_LISTED:
            self.refuse(f"expected at most {MAX_LISTED} integers, found {value.type}")
        return list(tensor.sizes_of(value))

    def integers(self, value: Value) -> list[int]:
        """An integer input that settles a rank or an axis, and so must be known at import."""
        sizes = self.sizes(value)
        known = [size for size in sizes if isinstance(size, int)]
        if len(known) < len(sizes):
            raise self._needs_constant(value, "must be a constant")
        return known

    def listed(self, value: Value | None, name: str) -> list[int] | None:
        """Integers that are an attribute in older opsets, and an input in newer ones."""
        return self.integers(value) if value else self.attr(name)

    def static(self, value: Value, axis: int) -> int:
        """A size that must be known at import."""
        if not isinstance(size := value.shape[axis], int):
            self.refuse(f"axis {axis % value.rank} of {value.type} must have a known size; give it in inputs=")
        return size

    def is_extent(self, size: Size) -> bool:
        """Whether it is evidently the size of something, and so not negative."""
        return size in self.scope.extents or tensor.never_negative(size)

    def require_rank(self, value: Value, *ranks: int) -> None:
        if value.rank not in ranks:
            self.refuse(f"expected an input of the rank {' or '.join(map(str, ranks))}, found {value.type}")

    def convert(self, op: str, *inputs: Value | None, **attrs: Any) -> Any:
        """Builds a standard op, with this node's attributes and any further ones."""
        return CONVERTERS[STANDARD, op](replace(self, inputs=inputs, attrs={**self.attrs, **attrs}, op=op))

    def _needs_constant(self, value: Value, need: str) -> NeedsConstant:
        subject = f"the input '{value.name}'" if value.name else "an input"
        inputs = _arguments_behind(value)
        fix = f"freeze {' and '.join(map(repr, inputs))} with constants=" if inputs else "give the sizes in inputs="
        return NeedsConstant(f"{self.op}: {subject} settles an axis or a rank, so it {need}; {fix}", inputs)


def _arguments_behind(value: Value) -> list[str]:
    seen, pending = {value}, [value]
    while pending:
        if op := pending.pop().op:
            sources = {source for source in op.inputs if source in op.operands or op.regions or not source.rank}
            pending += sources - seen
            seen |= sources
    return [argument.name for argument in value.builder.open_regions[0].arguments if argument in seen]


def settled(value: Value) -> Value:
    """The value with initializers as plain constants, so that it folds. It is for settings, which have no gradient."""
    plain: dict[Value, Value] = {}

    def visit(value: Value, depth: int) -> Value:
        op, count = value.op, value.type.leaf.count
        if op and op.definition is func.weight:
            return op.operands[0]
        if not op or op.regions or len(op.results) > 1 or not depth or not isinstance(count, int):
            return value
        if value not in plain:
            is_followed = count <= MAX_SETTLED and value.elements is None
            operands = [visit(operand, depth - 1) if is_followed else operand for operand in op.operands]
            is_same = operands == [*op.operands]
            plain[value] = value if is_same else value.builder.emit(op.definition, operands, op.attrs)[0]
        return plain[value]

    return visit(value, MAX_SETTLED)


def is_narrow(x: Item | None) -> bool:
    return isinstance(x, Value) and x.dtype.is_float and x.dtype.bits < 32


def widened(x: Value) -> Value:
    return tensor.cast(x, dtype=f32) if is_narrow(x) else x


@dataclass(frozen=True)
class Converter:
    build: Callable[..., Any]
    attributes: Mapping[str, Any] | None
    takes_items: bool
    widens: bool

    def __call__(self, node: Node) -> Any:
        inputs = self._checked_inputs(node)
        if not self.widens or not is_narrow(inputs[0]):
            return self.build(node, *inputs)
        results = self.build(node, *(x and widened(x) for x in inputs))

        def narrowed(result: Value | None) -> Value | None:
            return tensor.cast(result, dtype=inputs[0].dtype) if result and result.dtype is f32 else result

        return narrowed(results) if isinstance(results, Value) else [*map(narrowed, results)]

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        return [*inspect.signature(self.build).parameters.values()][1:]

    def _checked_inputs(self, node: Node) -> list[Any]:
        inputs, parameters = list(node.inputs), self._parameters
        while inputs and inputs[-1] is None:
            inputs.pop()
        named = [each for each in parameters if each.kind is not each.VAR_POSITIONAL]
        if len(named) == len(parameters) < len(inputs):
            node.refuse(f"at most {len(named)} inputs are supported, found {len(inputs)}")
        for position, parameter in enumerate(named):
            is_required = parameter.default is parameter.empty and "None" not in parameter.annotation
            if position == len(inputs):
                inputs.append(None)
            if is_required and inputs[position] is None:
                node.refuse(f"input {position} is missing")
        for position, item in enumerate(inputs):
            if not (self.takes_items or item is None or (isinstance(item, Value) and not item.is_list)):
                node.refuse(f"input {position} must be a tensor of one of tfc's element types, found {describe(item)}")
        return inputs


CONVERTERS: dict[tuple[str, str], Converter] = {}
"""By domain and op."""

Build = TypeVar("Build", bound=Callable[..., Any])


def converts(
    *ops: str,
    domain: str = STANDARD,
    attributes: Mapping[str, Any] | None = None,
    takes_items: bool = False,
    widens: bool = False,
) -> Callable[[Build], Build]:
    """Registers `build(node, *inputs)`, which returns the output or a sequence of them. An omitted input is None.

    Args:
        attributes: for an op that the `onnx` package has no schema of, the default of each supported attribute.
        takes_items: inputs may be sequences, optionals and packed integers, as well as tensors.
        widens: 16-bit floats are computed in f32, and rounded once.
    """

    def register(build: Build) -> Build:
        CONVERTERS.update({(domain, op): Converter(build, attributes, takes_items, widens) for op in ops})
        return build

    return register
