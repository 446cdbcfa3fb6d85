"""Inside loops, makes a load or a store of each element's read or write, and scalars of small tensors.

It follows `checks`, so every index is in range by the time that it is used.
"""

from __future__ import annotations

import itertools
import string
from collections.abc import Iterator, Sequence
from functools import partial, reduce

from tfc.dialects import kernel, scf, tensor
from tfc.dialects.core import Builder, Function, Op, Region, Rewriter, Shape, Size, Value, as_size, f64
from tfc.dialects.core.sizes import typical
from tfc.dialects.tensor.contraction import labels
from tfc.dialects.tensor.layout import flat_index, split_groups
from tfc.lowering.loops.analysis import is_outside
from tfc.lowering.requirements import CHECKED, PRIMITIVE, needs
from tfc.lowering.scalar.registers import Registers, count_of, is_view
from tfc.lowering.scalar.rows import find_row_ops, is_summed, length_of, long_axis
from tfc.lowering.simplify import simplify


@needs(*PRIMITIVE, CHECKED)
def scalarise(function: Function) -> Function:
    """Turns the element reads and writes of loops into loads and stores, and their small tensors into scalars."""
    registers = Registers(function.body)
    rows = find_row_ops(function.body, registers)
    if not registers.chosen and not rows and not any(map(registers.is_wanted, registers.ops)):
        return function
    return simplify(_Scalariser(registers, rows).function(function))


class _Overlap(Exception):
    """A slice is written from another part of the same tensor, which the write might reach first."""


def _indices(shape: Shape) -> Iterator[Shape]:
    return itertools.product(*(range(typical(size)) for size in shape))


class _Scalariser(Rewriter):
    """Tensors are those of the old function, and indices are in the terms of the new."""

    def __init__(self, registers: Registers, rows: set[Op]) -> None:
        # An index that has wrapped round must be the one that its check saw.
        super().__init__(Builder(strict=False, follows_i32=False))
        self.registers, self.rows = registers, rows
        self.sweep: tuple[Value, Value, int, Size] | None = None
        """For the write of a slice that is being built: its target, that as it is by now, the axis, and the index."""
        self.held: dict[Value, list[Value]] = {}
        self.overwritten: set[Value] = set()
        """To read one of these through an earlier view would keep it from being written in place."""

    def hold(self, old: Value, scalars: Sequence[Value]) -> None:
        self.held[old] = list(scalars)
        self.values.pop(old, None)

    def value(self, old: Value) -> Value:
        if old in self.held and old not in self.values:
            with self.builder.outside(old.region.depth):
                (stored,) = self.builder.emit(kernel.allocate, (), {"type": old.type})
                for at, scalar in enumerate(self.held[old]):
                    stored = kernel.store(stored, scalar, at=at)
            self.values[old] = stored
        return super().value(old)

    def inline(self, region: Region, *arguments: Value) -> list[Value]:
        return self.run(region, (), *arguments)

    def run(self, region: Region, receivers: Sequence[Value], *arguments: Value) -> list[Value]:
        self.unpack(region.arguments, arguments)
        for op in region.ops:
            self.visit(op)
        return self.pack(region.results, receivers) if receivers else list(map(self.value, region.results))

    def pack(self, values: Sequence[Value], receivers: Sequence[Value]) -> list[Value]:
        packed: list[Value] = []
        for value, receiver in zip(values, receivers, strict=True):
            if receiver in self.registers.chosen:
                packed += [self.element(value, index) for index in _indices(receiver.shape)]
            else:
                packed.append(self.value(value))
        return packed

    def unpack(self, receivers: Sequence[Value], packed: Sequence[Value]) -> None:
        remaining = iter(packed)
        for receiver in receivers:
            if receiver in self.registers.chosen:
                self.hold(receiver, [*itertools.islice(remaining, count_of(receiver))])
            else:
                self.bind([receiver], [next(remaining)])

    def visit(self, op: Op) -> None:
        with self.builder.at(op.location):
            if scf.Loop.of(op) or scf.is_branch(op):
                self.control(op)
            elif op in self.rows and op.definition.writes:
                self.bind(op.results, self.write_row(op))
            elif op in self.rows and is_summed(op):
                self.bind(op.results, [tensor.reshape(self.sum_row(op), shape=op.result.shape)])
            elif not self.registers.is_wanted(op):
                self.bind(op.results, self.copy(op))
            elif op.definition.writes:
                self.write(op)
            elif op.result.rank:
                self.hold(op.result, [self.compute(op, index) for index in _indices(op.result.shape)])
            else:
                self.bind(op.results, [self.compute(op, ())])
        if op.definition.writes:
            self.overwrite(op.operands[0])

    def overwrite(self, value: Value) -> None:
        self.overwritten.add(value)
        if value.op and value.op.definition in (tensor.reshape, tensor.expect):
            self.overwrite(value.op.operands[0])

    def control(self, op: Op) -> None:
        loop = scf.Loop.of(op)
        operands = [*map(self.value, loop.bounds), *self.pack(loop.initial, op.results)] if loop else self.operands(op)
        for value in loop.initial if loop else ():
            self.overwrite(value)
        conditions = op.regions[:-1] if loop else ()
        bodies = [partial(self.run, each, () if each in conditions else op.results) for each in op.regions]
        self.unpack(op.results, self.builder.emit(op.definition, operands, op.attrs, bodies))

    def shape(self, shape: Shape) -> Shape:
        return tuple(map(self.size, shape))

    def element(self, value: Value, index: Shape) -> Value:
        op = value.op
        if not value.rank:
            return self.value(value)
        if value in self.held and isinstance(offset := flat_index(index, value.shape), int):
            return self.held[value][offset % len(self.held[value])]
        if value in self.held:
            (first, _), *others = self.places(value, index)
            found = self.held[value][first]
            for at, is_here in others:
                found = tensor.select(is_here, self.held[value][at], found)
            return found
        if self.sweep and value is self.sweep[0]:
            _, latest, axis, written = self.sweep
            # At the same place along the slice, it is either the element about to be written or in another row.
            if index[axis] != written or not all(
                is_outside(at, latest.region) for at in (*index[:axis], *index[axis + 1 :])
            ):
                raise _Overlap
            return kernel.load(latest, at=flat_index(index, latest.shape))
        if op and self.sees_through(op):
            return self.compute(op, index)
        return kernel.load(self.value(value), at=flat_index(index, self.shape(value.shape)))

    def sees_through(self, op: Op) -> bool:
        """Whether an element of the op's result is better computed from its operands than loaded."""
        is_inline = op in self.rows and not op.definition.writes and not is_summed(op)
        return (is_inline or is_view(op) or op.definition is tensor.iota) and self.overwritten.isdisjoint(op.operands)

    def along(self, row: Value, at: Value) -> Shape:
        return tuple(0 if size == 1 else as_size(at) for size in row.shape)

    def sum_row(self, op: Op) -> Value:
        # Like a kernel, it keeps a long sum of f32 in f64.
        builder, dtype = self.builder, f64 if op.result.dtype.is_float else op.result.dtype

        words = labels(op.attrs["spec"])[:2] if op.operands[1:] else [string.ascii_letters[: op.operands[0].rank]]
        sizes = {label: size for word, x in zip(words, op.operands) for label, size in zip(word, x.shape) if size != 1}

        def add(at: dict[str, Size], total: Value) -> Value:
            for label in (label for label in sizes if label not in at):
                bounds = builder.size(0), builder.size(self.size(sizes[label]))
                return scf.for_(*bounds, [total], partial(trip, at, label))[0]
            factors = (
                self.element(x, tuple(at.get(label, 0) for label in word)) for word, x in zip(words, op.operands)
            )
            return total + reduce(tensor.mul, [tensor.cast(factor, dtype=dtype) for factor in factors])

        def trip(at: dict[str, Size], label: str, index: Value, total: Value) -> list[Value]:
            return [add({**at, label: as_size(index)}, total)]

        return tensor.cast(add({}, builder.constant(0, dtype)), dtype=op.result.dtype)

    def write_row(self, op: Op) -> Sequence[Value]:
        (target, values), builder, axis = op.operands, self.builder, long_axis(op.operands[1]) or 0

        def write(at: Value, latest: Value) -> list[Value]:
            place = self.locate(op, self.along(values, at))
            self.sweep = target, latest, axis, place[axis]
            return [_stored(latest, place, self.element(values, self.along(values, at)), op.attrs["combine"])]

        try:
            return scf.for_(builder.size(0), builder.size(self.size(length_of(values))), [self.value(target)], write)
        except _Overlap:
            return self.copy(op)
        finally:
            self.sweep = None

    def places(self, value: Value, index: Shape) -> list[tuple[int, Value]]:
        """The registers that an index may stand for, each with the condition under which it does."""
        spans = [[at] if isinstance(at, int) else range(typical(size)) for at, size in zip(index, value.shape)]
        offsets = [typical(flat_index(each, value.shape)) for each in itertools.product(*spans)]
        wanted = self.builder.size(flat_index(index, value.shape))
        # An index that is out of range stands behind a check that fails.
        return [(at % len(self.held[value]), tensor.eq(wanted, at)) for at in offsets]

    def compute(self, op: Op, index: Shape) -> Value:
        definition = op.definition
        if definition is tensor.iota:
            return self.builder.size(index[0])
        if definition is tensor.reshape and split_groups(op.operands[0].shape, op.result.shape) is None:
            return self.element_at(op.operands[0], flat_index(index, self.shape(op.result.shape)))
        if is_view(op):
            return self.element(op.operands[0], self.locate(op, index))
        if definition is tensor.concat:
            return self.part(op, index)
        if definition is tensor.contract:
            return self.contract(op, index)
        if isinstance(definition, tensor.Reduction):
            (source,), kept = op.operands, iter(index)
            spans = [
                range(typical(n)) if axis in op.attrs["axes"] else [next(kept)] for axis, n in enumerate(source.shape)
            ]
            return reduce(
                tensor.COMBINERS[definition.combine], [self.element(source, at) for at in itertools.product(*spans)]
            )
        operands = []
        for operand in op.operands:
            own = zip(index[len(index) - operand.rank :], operand.shape)
            operands.append(self.element(operand, tuple(0 if size == 1 else at for at, size in own)))
        return self.builder.emit(definition, operands, op.attrs)[0]

    def element_at(self, value: Value, offset: Size) -> Value:
        """The element at an offset in row-major order."""
        if isinstance(offset, int) and count_of(value):
            return self.element(value, _unravel(offset, value.shape))
        return kernel.load(self.value(value), at=offset)

    def locate(self, op: Op, index: Shape) -> Shape:
        assert op.definition.locate
        return self.shape(
            op.definition.locate(op, index, lambda value, at: as_size(self.element(value, self.shape(at))))
        )

    def part(self, concat: Op, index: Shape) -> Value:
        axis = concat.attrs["axis"]
        at, part = [(at, part) for part in concat.operands for at in range(typical(part.shape[axis]))][
            typical(index[axis])
        ]
        return self.element(part, (*index[:axis], at, *index[axis + 1 :]))

    def contract(self, op: Op, index: Shape) -> Value:
        *words, kept = labels(op.attrs["spec"])
        summed = {
            label: size
            for word, x in zip(words, op.operands)
            for label, size in zip(word, x.shape)
            if label not in kept
        }

        def term(inner: Shape) -> Value:
            at = dict(zip([*kept, *summed], (*index, *inner)))
            return tensor.mul(
                *(self.element(x, tuple(at[label] for label in word)) for word, x in zip(words, op.operands))
            )

        return reduce(tensor.add, map(term, _indices(tuple(summed.values()))))

    def write(self, op: Op) -> None:
        (target, values, *_), how = op.operands, op.attrs["combine"]
        # Everything is read before anything is written, so that the target's last use is its first store.
        parts = [(self.locate(op, index), self.element(values, index)) for index in _indices(values.shape)]

        def merged(old: Value, new: Value) -> Value:
            return new if how == "set" else tensor.COMBINERS[how](old, new)

        if not target.rank:
            self.bind(op.results, [merged(self.value(target), parts[0][1])])
        elif op.result in self.registers.chosen:
            self.hold(op.result, [self.element(target, index) for index in _indices(target.shape)])
            held = self.held[op.result]
            for index, new in parts:
                for at, is_here in self.places(op.result, index):
                    held[at] = tensor.select(is_here, merged(held[at], new), held[at])
        else:
            stored = self.value(target)
            for index, new in parts:
                stored = _stored(stored, index, new, how)
            self.bind(op.results, [stored])


def _stored(target: Value, index: Shape, new: Value, combine: str) -> Value:
    at = flat_index(index, target.shape)
    return kernel.store(
        target, new if combine == "set" else tensor.COMBINERS[combine](kernel.load(target, at=at), new), at=at
    )


def _unravel(offset: int, shape: Shape) -> Shape:
    index: list[Size] = []
    for size in reversed(shape):
        offset, at = divmod(offset, typical(size))
        index.append(at)
    return tuple(reversed(index))
