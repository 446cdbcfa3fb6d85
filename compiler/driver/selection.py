"""Applies `load`'s `inputs`, `outputs` and `constants` to a function that is already IR."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tfc.backends.signature import Parameter
from tfc.dialects import tensor
from tfc.dialects.core import (
    UNKNOWN,
    Builder,
    Function,
    LoadError,
    Op,
    Rewriter,
    TensorType,
    Value,
    declared_type,
    parse_type,
    suggest,
)
from tfc.dialects.core.sizes import as_symbol
from tfc.dialects.core.types import join
from tfc.driver.arguments import convert


def select(
    function: Function, inputs: Mapping[str, str | None], outputs: Sequence[str] | None, constants: Mapping[str, Any]
) -> Function:
    """A function that takes `inputs`, then any other arguments that it needs, and gives `outputs`.

    A name is that of an argument or a result, or of a value or TensorFlow node at the top of the function.
    """
    arguments = dict(zip(function.argument_names, function.body.arguments))
    results = dict(zip(function.result_names, function.body.results))
    inner = {name: value for op in function.body.ops for value in op.results for name in (value.name, op.location.node)}

    def find(name: str, *tables: Mapping[str, Value]) -> Value:
        for table in tables:
            if name and name in table and not table[name].is_list:
                return table[name]
        hint = suggest(name, [known for table in tables for known in table]) or f"; it has {', '.join(tables[0])}"
        raise LoadError(f"@{function.name} has no tensor named '{name}'{hint}", function.body.location)

    for name in inputs.keys() & constants.keys():
        raise LoadError(f"'{name}' is given both as an input and as a constant")
    fed = {name: find(name, arguments, results, inner) for name in inputs}
    frozen = {name: find(name, arguments, results, inner) for name in constants}
    wanted = function.body.results if outputs is None else [find(name, results, arguments, inner) for name in outputs]
    needed = _needed(function, wanted, {*fed.values(), *frozen.values()})
    for name, value in arguments.items():
        if name not in fed and name not in frozen and (value in needed or not inputs):
            fed[name] = value

    cutter = _Cutter(needed)
    builder = cutter.builder
    builder.location = builder.region.location = function.body.location
    for name, value in frozen.items():
        array = convert(constants[name], Parameter.of(name, value.type.leaf), "constant")
        cutter.feed(name, value, builder.constant(array.copy()))
    for name, value in fed.items():
        cutter.feed(name, value, builder.argument(cutter.argument_type(name, value, inputs.get(name))))
    for op in function.body.ops:
        cutter.visit(op)
    names = function.result_names if outputs is None else outputs
    return builder.finish(function.name, list(fed), names, [cutter.value(value) for value in wanted])


def _needed(function: Function, wanted: Sequence[Value], given: set[Value]) -> set[Op | Value]:
    """What the wanted values and the function's effects depend on, short of the given values."""
    needed: set[Op | Value] = set(wanted)
    for op in reversed(function.body.ops):
        if op.has_effects or any(result in needed and result not in given for result in op.results):
            needed.update([op, *op.inputs])
    return needed


class _Cutter(Rewriter):
    def __init__(self, needed: set[Op | Value]) -> None:
        super().__init__(Builder(fold=False))
        self.needed = needed
        self.fed: dict[Value, Value] = {}
        self.sizes: dict[Any, Any] = {}

    def argument_type(self, name: str, old: Value, written: str | None) -> TensorType:
        declared = old.type.leaf
        given = declared.with_shape((UNKNOWN,) * declared.rank) if written is None else parse_type(written)
        if join(declared, given) is None:
            raise LoadError(f"the input '{name}' is {declared}, but it is given as {given}", old.location)
        shape = []
        for own, size in zip(declared_type(old).leaf.shape, given.shape):
            own, symbol = self.sizes.get(own, own), as_symbol(self.sizes.get(own, own))
            own = own if isinstance(own, int) or (symbol and symbol.name) else UNKNOWN
            shape.append(own if size == UNKNOWN or (isinstance(own, int) and not isinstance(size, int)) else size)
        return declared.with_shape(tuple(shape))

    def feed(self, name: str, old: Value, new: Value) -> None:
        """Puts `new` in place of `old`. Sizes that were the same stay the same."""
        for own, size in zip(old.shape, new.shape):
            known = own if isinstance(own, int) else self.sizes.setdefault(own, size)
            if isinstance(known, int) and isinstance(size, int) and known != size:
                raise LoadError(f"'{name}' is {old.type}, which needs the size {known} where {new.type} has {size}")
        self.values[old] = self.fed[old] = tensor.expect_shape(new, [self.sizes.get(own, own) for own in old.shape])
        new.name = old.name

    def visit(self, op: Op) -> None:
        if op in self.needed or self.builder.region.depth:
            super().visit(op)
            self.values.update((result, self.fed[result]) for result in op.results if result in self.fed)
