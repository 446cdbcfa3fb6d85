"""Runs a region forwards: once to fill the tapes, and again in the reverse pass to recover its values from them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

from tfc.dialects import lists, scf, tensor
from tfc.dialects.core import (
    Builder,
    ListType,
    Op,
    Region,
    Rewriter,
    Size,
    Symbol,
    Type,
    Value,
    as_size,
    declared_type,
    i64,
)
from tfc.dialects.core.sizes import UNKNOWN
from tfc.dialects.core.types import map_sizes
from tfc.lowering.autodiff.tapes import Overwritten, Tapes

FIRST_ROWS = 16


def wide(index: Value) -> Value:
    return tensor.cast(index, dtype=i64)


def _with_room(rows: Value, slot: Value) -> Value:
    """The flat tape of a `while`, doubled if it is full."""
    return scf.if_(
        slot < rows.shape[0], lambda: [rows], lambda: [tensor.concat(rows, tensor.zeros_like(rows), axis=0)]
    )[0]


class Recorder(Rewriter):
    def __init__(self, builder: Builder, tapes: Tapes) -> None:
        super().__init__(builder)
        self.tapes = tapes
        self.taped_sizes: dict[Symbol, Size] = {}
        """Sizes have tapes of their own, so that no value is kept for its shape alone."""
        self.is_replaying = False

    def symbol(self, old: Symbol) -> Size:
        return self.taped_sizes[old] if old in self.taped_sizes else super().symbol(old)

    def bind(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        for value in old:
            for symbol in value.bound_symbols():
                self.taped_sizes.pop(symbol, None)
        super().bind(old, new)

    def type(self, old: Type) -> Type:
        return map_sizes(old, self.size)

    def fitted(self, value: Value, old: Type) -> Value:
        """The value, with the sizes that it is known to have back in its type."""
        if value.is_list:
            return value
        wanted = self.type(old).leaf.shape
        return tensor.expect_shape(value, [own if size == UNKNOWN else size for own, size in zip(value.shape, wanted)])

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.regions and op.regions[-1] in self.tapes.of:
            loop = scf.Loop.of(op)
            return self.record_loop(loop) if loop else self.record_branches(op)
        if undo := self.tapes.overwritten.get(op):
            self.save(op, undo)
        if not self.is_replaying:
            return self.copy(op)
        if not op.results:
            return []  # An assertion has already held.
        return [self.fitted(new, declared_type(old)) for old, new in zip(op.results, self.copy(op))]

    def save(self, write: Op, undo: Overwritten) -> None:
        (target, values), attrs = self.operands(write), self.attrs(write)
        self.values[undo.part] = tensor.slice(target, starts=attrs["starts"], sizes=values.shape, steps=attrs["steps"])
        self.values.update({handle: self.builder.size(attrs["starts"][axis]) for axis, handle in undo.starts.items()})

    def rewind(self, version: Value, state: Value, region: Region) -> dict[Value, Value]:
        """Given one version of a tensor, undoes the run of the region's writes that led to it."""
        found = {version: state}
        while version.region is region and (write := version.op) and (undo := self.tapes.overwritten.get(write)):
            starts = [
                self.value(undo.starts[axis]) if axis in undo.starts else self.size(start)
                for axis, start in enumerate(write.attrs["starts"])
            ]
            version = write.operands[0]
            state = found[version] = tensor.update(
                state, self.value(undo.part), starts=starts, steps=write.attrs["steps"]
            )
        self.values.update(found)
        return found

    def blank(self, handles: Sequence[Value], rows: Size = 0) -> list[Value]:
        types = (self.type(declared_type(handle)) for handle in handles)
        return [
            lists.zero(
                self.builder,
                type if isinstance(type, ListType) or type.is_static else type.with_shape((rows, *type.shape[1:])),
            )
            for type in types
        ]

    def record(self, region: Region, grows: bool = False) -> None:
        """Adds the values of a region that has just been inlined to its tapes."""
        for tape in self.tapes.of[region]:
            value = self.value(tape.item) if isinstance(tape.item, Value) else self.builder.size(self.symbol(tape.item))
            held, slot = self.value(tape.handle), tape.slot and self.value(tape.slot)
            if not tape.is_flat:
                value = lists.set_(held, value, index=slot or 0)
            elif slot:
                value = tensor.update_row(_with_room(held, slot) if grows else held, slot, value)
            self.values[tape.handle] = value

    def record_loop(self, loop: scf.Loop, trips: Value | None = None) -> Sequence[Value]:
        """A `while` that is run again is given its `trips`, and does not test its condition."""
        op, handles, count = loop.op, self.tapes.handles(loop.op), len(loop.initial)
        bounds = [wide(self.value(bound)) for bound in loop.bounds]
        trips = bounds[1] - bounds[0] if bounds else trips
        rows = as_size(tensor.maximum(trips, 0)) if trips else FIRST_ROWS
        initial = [*map(self.value, loop.initial), *self.blank(handles, rows)]

        def trip(slot: Value, index: Sequence[Value], *carries: Value) -> list[Value]:
            self.values.update(zip([self.tapes.slots[loop.body], *handles], [slot, *carries[count:]]))
            results = self.inline(loop.body, *index, *carries[:count])
            self.record(loop.body, grows=not trips)
            return [*results, *map(self.value, handles)]

        if loop.bounds:
            start, stop = map(self.value, loop.bounds)
            results = scf.for_(start, stop, initial, lambda at, *rest: trip(wide(at) - wide(start), [at], *rest))
        elif trips:
            results = scf.for_(self.builder.size(0), trips, initial, lambda at, *rest: trip(at, [], *rest))
        else:
            self.values[self.tapes.trips[op]], *results = scf.while_(
                self.builder,
                [self.builder.size(0), *initial],
                lambda at, *rest: self.inline(op.regions[0], *rest[:count])[0],
                lambda at, *rest: [at + 1, *trip(at, [], *rest)],
            )
        self.bind(handles, results[count:])
        return results[:count]

    def record_branches(self, op: Op) -> Sequence[Value]:
        started, passing = self.tapes.handles(op), {handle: self.value(handle) for handle in self.tapes.passing(op)}

        def branch(taken: Region) -> list[Value]:
            self.values.update(passing | dict(zip(started, self.blank(started))))
            results = self.inline(taken)
            self.record(taken)
            return [*results, *map(self.value, (*started, *passing))]

        branches = [partial(branch, region) for region in op.regions]
        results = self.builder.emit(op.definition, self.operands(op), bodies=branches)
        self.bind([*started, *passing], results[len(op.results) :])
        return results[: len(op.results)]

    def replay(self, region: Region, last: Mapping[Value, Value]) -> None:
        """Recovers the values that the region had on one trip. Its tapes, slot and index must be in `values`.

        `last` has the tensors that are rewound, as the region left them.
        """
        taped = {}
        for tape in self.tapes.of[region]:
            held, slot = self.value(tape.handle), tape.slot and self.value(tape.slot)
            if not tape.is_flat:
                held = lists.get(held, index=slot or 0)
            elif slot:
                held = tensor.row(held, slot)
            if isinstance(tape.item, Symbol):
                self.taped_sizes[tape.item] = as_size(held)
            else:
                taped[tape.item] = held
        self.values.update(taped)
        for version, state in last.items():
            taped |= self.rewind(version, state, region)

        def fit(values: Sequence[Value]) -> None:
            self.values.update({value: self.fitted(taped[value], value.type) for value in values if value in taped})

        fit(region.arguments)
        for op in region.ops:
            if op in self.tapes.kept:
                fit(op.results)
            elif op in self.tapes.trips:
                self.bind(op.results, self.record_loop(scf.Loop(op), taped[self.tapes.trips[op]]))
            else:
                self.visit(op)
