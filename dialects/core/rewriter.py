"""The one rewrite driver, which is also the one region cloner.

A pass builds a new function from an old one, op by op. Types are inferred afresh on the way, so whatever a pass
learns about one size reaches every value that depends on it.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tfc.dialects.core.builder import Builder
from tfc.dialects.core.content import as_size
from tfc.dialects.core.definition import Body
from tfc.dialects.core.ir import Attrs, Function, Op, Region, Value, map_attribute
from tfc.dialects.core.sizes import UNKNOWN, Size, Symbol, as_symbol, substitute
from tfc.dialects.core.types import Type


class Rewriter:
    """Copies ops into `builder`. A pass overrides `rewrite` for the ops that it wants to change.

    Values that have no entry in `values` stand for themselves, so a rewriter can also copy within one function.
    """

    def __init__(self, builder: Builder | None = None) -> None:
        self.builder = builder or Builder(strict=False)
        self.values: dict[Value, Value] = {}

    def rewrite(self, op: Op) -> Sequence[Value]:
        """Builds what replaces `op`, and returns a value for each of its results."""
        return self.copy(op)

    def copy(self, op: Op) -> Sequence[Value]:
        attrs = self.attrs(op)
        if attrs is op.attrs and not op.definition.build_regions:
            return self.builder.attach(op.definition, self.operands(op), attrs, ())
        return self.builder.emit(op.definition, self.operands(op), attrs, self.bodies(op))

    def value(self, old: Value) -> Value:
        return self.values.get(old, old)

    def operands(self, op: Op) -> list[Value]:
        return [self.value(operand) for operand in op.operands]

    def size(self, old: Size) -> Size:
        size: Size = substitute(old, self.symbol)
        return size

    def symbol(self, old: Symbol) -> Size:
        value = self.value(old.value)
        return as_size(value) if old.axis is None else value.shape[old.axis]

    def attrs(self, op: Op) -> Attrs:
        if not op.size_inputs():
            return op.attrs
        return {name: map_attribute(attribute, self.size) for name, attribute in op.attrs.items()}

    def bodies(self, op: Op) -> list[Body]:
        return [partial(self.inline, region) for region in op.regions]

    def inline(self, region: Region, *arguments: Value) -> list[Value]:
        """Rewrites the region's ops into the builder's current place, and returns what it yields."""
        self.bind(region.arguments, arguments)
        for op in region.ops:
            self.visit(op)
        return [self.value(result) for result in region.results]

    def visit(self, op: Op) -> None:
        builder = self.builder
        before, builder.location = builder.location, op.location
        self.bind(op.results, self.rewrite(op))
        builder.location = before

    def bind(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        for before, after in zip(old, new, strict=True):
            self.values[before] = after
            after.name = after.name or before.name

    def function(self, old: Function, argument_types: Sequence[Type] | None = None) -> Function:
        """Rewrites a whole function, for other argument types if they are given."""
        self.builder.region.location = old.body.location
        self.builder.follows_i32 &= old.body.builder.follows_i32
        types = argument_types or [declared_type(argument) for argument in old.body.arguments]
        results = self.inline(old.body, *[self.builder.argument(type) for type in types])
        return self.builder.finish(old.name, old.argument_names, old.result_names, results)


def declared_type(value: Value) -> Type:
    """The value's type, with `?` again in place of each nameless symbol that it binds."""

    def declared(size: Size) -> Size:
        symbol = None if size == UNKNOWN else as_symbol(size)
        return UNKNOWN if symbol and symbol.value is value and not symbol.name else size

    return value.type.with_shape(tuple(map(declared, value.shape)))
