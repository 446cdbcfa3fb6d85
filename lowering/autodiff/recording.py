"""Runs a region forwards: once to fill the tapes, and again in the reverse pass to recover its values from them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tfc.dialects import lists, scf, tensor
from tfc.dialects.core import Builder, Op, Region, Rewriter, Size, Symbol, Type, Value, as_size, declared_type, i64
from tfc.dialects.core.sizes import UNKNOWN
from tfc.dialects.core.types import map_sizes
from tfc.lowering.autodiff.tapes import Tapes


def wide(index: Value) -> Value:
    return tensor.cast(index, dtype=i64)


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
        if not self.is_replaying:
            return self.copy(op)
        if not op.results:
            return []  # An assertion has already held.
        return [self.fitted(new, declared_type(old)) for old, new in zip(op.results, self.copy(op))]

    def blank(self, handles: Sequence[Value]) -> list[Value]:
        return [lists.zero(self.builder, self.type(handle.type)) for handle in handles]

    def record(self, region: Region, held: Sequence[Value], slot: Value) -> list[Value]:
        """The tapes of a region that has just been inlined, with its values in that slot."""
        items = (tape.item for tape in self.tapes.of[region])
        values = [
            self.value(item) if isinstance(item, Value) else self.builder.size(self.symbol(item)) for item in items
        ]
        return [lists.set_(tape, value, index=slot) for tape, value in zip(held, values)]

    def record_loop(self, loop: scf.Loop, trips: Value | None = None) -> Sequence[Value]:
        """A `while` that is run again is given its `trips`, and does not test its condition."""
        op, handles, count = loop.op, self.tapes.handles(loop.op), len(loop.initial)
        initial = [*map(self.value, loop.initial), *self.blank(handles)]

        def trip(slot: Value, index: Sequence[Value], *carries: Value) -> list[Value]:
            results = self.inline(loop.body, *index, *carries[:count])
            return [*results, *self.record(loop.body, carries[count:], slot)]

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
        def branch(taken: Region) -> list[Value]:
            results = self.inline(taken)
            for region in op.regions:
                held = self.blank([tape.handle for tape in self.tapes.of[region]])
                results += self.record(region, held, self.builder.size(0)) if region is taken else held
            return results

        branches = [partial(branch, region) for region in op.regions]
        results = self.builder.emit(op.definition, self.operands(op), bodies=branches)
        self.bind(self.tapes.handles(op), results[len(op.results) :])
        return results[: len(op.results)]

    def replay(self, region: Region, slot: Value) -> None:
        """Recovers the values that the region had on one trip. Its tapes and its index must be in `values`."""
        taped = {}
        for tape in self.tapes.of[region]:
            held = lists.get(self.value(tape.handle), index=slot)
            if isinstance(tape.item, Symbol):
                self.taped_sizes[tape.item] = as_size(held)
            else:
                taped[tape.item] = held
        self.values.update(taped)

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
