"""Turns dot kernels into `kernel.product`s, and makes an epilogue of the elementwise kernel that follows each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tfc.dialects import kernel
from tfc.dialects.core import Function, Op, Shape, Size, Symbol, Value, as_size
from tfc.dialects.core.sizes import divide_exactly
from tfc.dialects.kernel import Nest
from tfc.lowering.requirements import FUSED, PRIMITIVE, needs
from tfc.lowering.schedule.roles import Roles, find_roles
from tfc.lowering.schedule.users import TidyRewriter, Users


@needs(*PRIMITIVE, FUSED)
def form_products(function: Function) -> Function:
    """Turns dot kernels into products, each with the elementwise kernel that reads it as its epilogue."""
    roles = {op: found for op in function.body.walk() if op.regions and (found := find_roles(op))}
    if not roles:
        return function
    users, epilogues = Users(function.body), dict[Op, Epilogue]()
    for op, found in roles.items():
        # Of several products that one kernel reads, the last takes it.
        if epilogue := _find_epilogue(op, found, users):
            epilogues[epilogue.nest.op] = epilogue
    return _Former(users, roles, epilogues).function(function)


@dataclass(frozen=True)
class Epilogue:
    dot: Op
    nest: Nest
    shape: Shape
    """The nest's axes, with the last split into further rows and the product's columns."""


def _find_epilogue(dot: Op, roles: Roles, users: Users) -> Epilogue | None:
    sums, (reader, *others) = dot.result, users.of[dot.result] or [dot]
    if others or not roles.takes_epilogue or not isinstance(reader, Op) or reader.definition is not kernel.make:
        return None
    if set(reader.attrs["combine"]) != {"set"} or reader.operands or not _can_sink(dot, reader):
        return None
    nest, columns = Nest(reader), roles.kept[-1].extent
    if not nest.axes or nest.points != sums.type.leaf.count:
        return None
    own, last = nest.on_axes(nest.stores[0].offset), nest.axes[-1]
    for load in nest.loads:
        is_own = load.definition is kernel.load and nest.on_axes(load.attrs["at"]) == own
        if not is_own and (load.operands[0] is sums or not nest.is_contiguous(load.attrs["at"], last.symbol)):
            return None
    if (further := divide_exactly(last.extent, columns)) is None:
        return None
    rows = [axis.extent for axis in nest.axes[:-1]]
    return Epilogue(dot, nest, (*rows, *([further] if further != 1 or not rows else []), columns))


def _can_sink(dot: Op, reader: Op) -> bool:
    """The product runs where its epilogue did, so nothing on the way there should write over its operands."""
    region = dot.result.region
    if reader.results[0].region is not region:
        return False
    passed = region.ops[region.ops.index(dot) + 1 : region.ops.index(reader)]
    return not any(
        (op.regions and not kernel.is_kernel(op))
        or (op.definition.consumes and not op.results[0].is_list and set(op.operands).intersection(dot.inputs))
        for op in passed
        if op.results
    )


class _Former(TidyRewriter):
    def __init__(self, users: Users, roles: Mapping[Op, Roles], epilogues: Mapping[Op, Epilogue]) -> None:
        super().__init__(users)
        self.roles, self.epilogues = roles, epilogues
        self.sunk = {epilogue.dot for epilogue in epilogues.values()}

    def visit(self, op: Op) -> None:
        if op not in self.sunk:
            super().visit(op)

    def rewrite(self, op: Op) -> Sequence[Value]:
        epilogue = self.epilogues.get(op)
        dot = epilogue.dot if epilogue else op
        if dot not in self.roles:
            return self.copy(op)
        with self.builder.at(dot.location):
            results = self.product(self.roles[dot], epilogue)
        return [kernel.view(new, shape=map(self.size, old.shape)) for old, new in zip(op.results, results)]

    def product(self, roles: Roles, epilogue: Epilogue | None) -> Sequence[Value]:
        extents = [axis.extent for axis in roles.kept]
        attrs = {
            "extents": map(self.size, extents),
            "summed": [self.size(axis.extent) for axis in roles.summed],
            "rows": [roles.kept.index(axis) for axis in roles.rows],
            "slides": roles.slides,
            "accumulator": roles.nest.op.result.dtype,
            "shape": map(self.size, epilogue.shape if epilogue else [1] * (len(extents) < 2) + extents),
        }

        def factors(*index: Value) -> list[Value]:
            self.place(roles.nest, {axis.symbol: as_size(at) for axis, at in zip([*roles.kept, *roles.summed], index)})
            for op in roles.nest.ops:
                self.visit(op)
            return [self.value(factor.value) for factor in (roles.left, roles.right)]

        def finish(*arguments: Value) -> Sequence[Value]:
            return self.epilogue(epilogue, *arguments) if epilogue else arguments[-1:]

        return self.builder.emit(kernel.product, self.operands(roles.nest.op), attrs, [factors, finish])

    def epilogue(self, epilogue: Epilogue, *arguments: Value) -> list[Value]:
        nest, index = epilogue.nest, [as_size(argument) for argument in arguments[:-1]]
        if len(index) > len(nest.axes):
            index[-2:] = [index[-2] * self.size(epilogue.shape[-1]) + index[-1]]
        self.place(nest, {axis.symbol: at for axis, at in zip(nest.axes, index)})
        for op in nest.ops:
            if epilogue.dot.result in op.operands:
                self.bind(op.results, arguments[-1:])
            else:
                self.visit(op)
        return [self.value(value) for value in nest.body.results]

    def place(self, nest: Nest, index: Mapping[Symbol, Size]) -> None:
        """Gives the old kernel's indices their new meaning. One that was merged into another is 0."""
        self.indices = {symbol: index.get(symbol, 0) for symbol in nest.indices}
        used = {*nest.body.results, *(operand for op in nest.ops for operand in op.operands)}
        for symbol, size in self.indices.items():
            if symbol.value in used:
                self.values[symbol.value] = self.builder.size(size)

    indices: Mapping[Symbol, Size] = {}

    def symbol(self, old: Symbol) -> Size:
        return self.indices[old] if old in self.indices else super().symbol(old)
