"""Runs the lanes of a region in step: each value that differs by lane gets a leading axis, and each op runs once.

Where lanes part ways, a mask holds those that are running. The others go through the same ops, and their results are
dropped. Before an op that could fail, or spread a NaN to a gradient, they take the operands of a running lane.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

from tfc.dialects import ad, batch, lists, scf, tensor
from tfc.dialects.core import (
    Batching,
    Body,
    Builder,
    Op,
    Region,
    Rewriter,
    Size,
    Symbol,
    Value,
    bool_,
    declared_type,
    i64,
)
from tfc.dialects.core.ir import map_attribute
from tfc.dialects.core.sizes import substitute
from tfc.dialects.core.types import map_sizes
from tfc.lowering.batching.looping import loop_over_lanes
from tfc.lowering.batching.variation import Variation


def vectorise(
    builder: Builder,
    body: Body,
    count: Size,
    arguments: Sequence[Value],
    mask: Value | None = None,
    is_differentiated: bool = True,
) -> Sequence[Value]:
    """Stacks what `body` builds from each row of the arguments. What all lanes share runs even if there are none."""
    variation = Variation(region := builder.build_region([batch.lane_type(x) for x in arguments], body))
    if not variation.runs_in_step:
        return loop_over_lanes(region, count, arguments, mask)
    return Batcher(variation, count, mask, is_differentiated).stacked_results(region, *arguments)


def _any(mask: Value) -> Value:
    return tensor.reduce_max(mask, axes=[0])


def _where(mask: Value, chosen: Value, other: Value) -> Value:
    return tensor.select(tensor.along_rows(mask, chosen.rank), chosen, other)


def _keeps_zero(op: Op) -> bool:
    """Whether its derivative keeps a masked zero cotangent zero, whatever the operands are."""
    definition = op.definition
    has_partials = isinstance(definition, tensor.Elementwise) and not definition.has_derivative
    is_additive = any(len(group) == len(op.operands) for group in definition.linear(op))
    return has_partials or is_additive or definition in ad.CHOOSERS


class Batcher(Rewriter):
    def __init__(self, variation: Variation, count: Size, mask: Value | None, is_differentiated: bool) -> None:
        super().__init__(variation.region.builder)
        self.variation, self.varying, self.count = variation, variation.varying, count
        self.mask, self.is_differentiated = mask, is_differentiated

    def symbol(self, old: Symbol) -> Size:
        if old.axis is not None and old.value in self.varying:
            return self.value(old.value).shape[old.axis + 1]
        return super().symbol(old)

    def spread(self, shared: Value) -> Value:
        shape = (self.count, *shared.shape)
        return lists.map_tensors(shared, shape, lambda x: tensor.broadcast(x, shape=(self.count, *x.shape)))

    def stacked(self, old: Value) -> Value:
        return self.value(old) if old in self.varying else self.spread(self.value(old))

    def stacked_results(self, region: Region, *arguments: Value) -> list[Value]:
        self.inline(region, *arguments)
        return [self.stacked(result) for result in region.results]

    def passed(self, given: Sequence[Value], receivers: Sequence[Value]) -> list[Value]:
        """The given values, with a lane axis for each receiver that has one."""
        return [self.stacked(x) if to in self.varying else self.value(x) for x, to in zip(given, receivers)]

    def among_running(self, mask: Value) -> Value:
        return mask & self.mask if self.mask else mask

    @contextmanager
    def running(self, mask: Value) -> Iterator[None]:
        before, self.mask = self.mask, mask
        yield
        self.mask = before

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not self.variation.involves(op):
            return self.copy(op)
        if self.variation.diverges(op):
            return self.divergent_loop(loop) if (loop := scf.Loop.of(op)) else self.divergent_branches(op)
        if op.regions:
            return self.custom_rule(op) if op.definition in ad.CUSTOM else self.control_flow(op)
        if op.results and self.varying.isdisjoint(op.results):
            return self.copy(op)
        return self.by_rule(op) if op.definition.batch else self.without_rule(op)

    def by_rule(self, op: Op) -> Sequence[Value]:
        batched, exposed = [x in self.varying for x in op.operands], self.exposed(op)
        operands = [self.tamed(self.value(x)) if x in exposed else self.value(x) for x in op.operands]

        def size(old: Size) -> Any:
            if not self.variation.moves(old):
                return self.size(old)
            vector = substitute(old, self.as_operand)
            return self.tamed(vector) if op.operands else vector

        def stacked(position: int) -> Value:
            return operands[position] if batched[position] else self.spread(operands[position])

        attrs = {name: map_attribute(attribute, size) for name, attribute in op.attrs.items()}
        shapes = [map_sizes(declared_type(result), self.size).leaf.shape for result in op.results]
        assert op.definition.batch
        results = op.definition.batch(Batching(op.definition, self.count, operands, batched, attrs, shapes, stacked))
        if results is None:
            return self.without_rule(op)
        return [results] if isinstance(results, Value) else results

    def as_operand(self, old: Symbol) -> Value:
        if old.axis is None and old.value in self.varying:
            return tensor.cast(self.value(old.value), dtype=i64)
        return self.builder.size(self.symbol(old))

    def without_rule(self, op: Op) -> Sequence[Value]:
        definition, builder = op.definition, self.builder
        scalars = [x for x in op.size_inputs() if not x.rank]
        inputs = [x for x in dict.fromkeys([*op.operands, *scalars]) if x in self.varying]
        # An op with a derivative of its own must still be there when that is taken.
        expand = None if self.is_differentiated and definition.has_derivative else definition.expand

        def one_lane(*rows: Value) -> Sequence[Value]:
            lane = _Lane(self, dict(zip(inputs, rows)))
            results = expand(*lane.operands(op), **lane.attrs(op)) if expand else lane.copy(op)
            results = [results] if isinstance(results, Value) else results
            return [tensor.expect_shape(x, [*map(self.size, old.shape)]) for x, old in zip(results, op.results)]

        arguments = [self.value(x) for x in inputs]
        if expand:
            return vectorise(builder, one_lane, self.count, arguments, self.mask, self.is_differentiated)
        region = builder.build_region([batch.lane_type(x) for x in arguments], one_lane)
        return loop_over_lanes(region, self.count, arguments, self.mask)

    def exposed(self, op: Op) -> list[Value]:
        """The operands from which a lane that is not running could make the op fail, or a gradient NaN."""
        definition, operands = op.definition, op.operands
        if definition.locate and (definition.linear(op) or not self.is_differentiated):
            operands = operands[1 + definition.writes :]
        elif not definition.can_fail(op) and (_keeps_zero(op) or not (self.is_differentiated or definition.expand)):
            return []
        return [x for x in operands if x in self.varying and not x.is_list]

    def tamed(self, x: Value) -> Value:
        """`x`, with the first running lane's row in each lane that is not running."""
        if not self.mask:
            return x
        numbers = tensor.arange(self.builder, self.count)
        first = tensor.row(x, tensor.reduce_min(tensor.select(self.mask, numbers, self.count), axes=[0]))
        return _where(self.mask, x, ad.stop(first) if self.is_differentiated and x.dtype.is_inexact else first)

    def control_flow(self, op: Op) -> Sequence[Value]:
        """A loop or a branch that all lanes take together."""
        loop = scf.Loop.of(op)

        def body(region: Region, *arguments: Value) -> list[Value]:
            results = self.inline(region, *arguments)
            return results if loop and region is not loop.body else self.passed(region.results, op.results)

        operands = (
            [*map(self.value, loop.bounds), *self.passed(loop.initial, op.results)] if loop else self.operands(op)
        )
        return self.builder.emit(op.definition, operands, op.attrs, [partial(body, region) for region in op.regions])

    def custom_rule(self, op: Op) -> Sequence[Value]:
        def rule(*arguments: Value) -> list[Value]:
            results = self.stacked_results(op.regions[0], *arguments)
            return [_where(self.mask, x, tensor.zeros_like(x)) for x in results] if self.mask else results

        end = len(op.operands) - op.attrs["closed"]
        operands = [*map(self.stacked, op.operands[:end]), *map(self.value, op.operands[end:])]
        return self.builder.emit(op.definition, operands, op.attrs, [rule])

    def divergent_branches(self, op: Op) -> Sequence[Value]:
        (selector,) = self.operands(op)
        if op.definition is scf.if_op:
            choices = [selector]
        else:
            choices = [tensor.eq(tensor.cast(selector, dtype=i64), at) for at in range(len(op.regions) - 1)]
        rest = ~reduce(tensor.or_, choices, tensor.full(self.builder, [self.count], False, bool_))
        results = self.branch(op, op.regions[-1], self.among_running(rest))
        for region, is_chosen in zip(op.regions, choices):
            taken = self.branch(op, region, self.among_running(is_chosen))
            results = [_where(is_chosen, *pair) for pair in zip(taken, results)]
        return results

    def branch(self, op: Op, region: Region, mask: Value) -> Sequence[Value]:
        def run() -> list[Value]:
            with self.running(mask):
                return self.stacked_results(region)

        def skip() -> list[Value]:
            return [tensor.full(self.builder, [self.count, *map(self.size, x.shape)], 0, x.dtype) for x in op.results]

        def is_light(inner: Op) -> bool:
            is_pointwise = isinstance(inner.definition, tensor.Elementwise) or inner.definition.locate
            return bool(is_pointwise) and not inner.can_fail and not self.exposed(inner)

        # A branch runs only if some lane takes it, unless asking costs more than running it.
        return run() if all(map(is_light, region.ops)) else scf.if_(_any(mask), run, skip)

    def divergent_loop(self, loop: scf.Loop) -> Sequence[Value]:
        """Runs until the last lane stops. The state is each lane's latest carries, then the shared ones again."""
        count, shared = len(loop.carries), [at for at, carry in enumerate(loop.carries) if carry not in self.varying]
        initial = [*map(self.stacked, loop.initial), *(self.value(loop.initial[at]) for at in shared)]

        def carries(state: Sequence[Value]) -> list[Value]:
            kept = dict(zip(shared, state[count:]))
            return [kept.get(at, state[at]) for at in range(count)]

        def trip(mask: Value, index: Sequence[Value], state: Sequence[Value]) -> list[Value]:
            with self.running(mask):
                latest = self.stacked_results(loop.body, *index, *carries(state))
            return [
                *(_where(mask, *pair) for pair in zip(latest, state)),
                *(self.value(loop.yields[at]) for at in shared),
            ]

        if loop.bounds:
            return self.divergent_for(loop, initial, trip)[:count]

        def while_trip(mask: Value, *state: Value) -> list[Value]:
            following = trip(mask, [], state)
            with self.running(mask):
                return [mask & self.stacked_results(loop.op.regions[0], *carries(following))[0], *following]

        entering = self.among_running(self.stacked_results(loop.op.regions[0], *carries(initial))[0])
        return scf.while_(self.builder, [entering, *initial], lambda mask, *_: _any(mask), while_trip)[1 : 1 + count]

    def divergent_for(self, loop: scf.Loop, initial: Sequence[Value], trip: Body) -> Sequence[Value]:
        start, stop = self.value(loop.bounds[0]), self.stacked(loop.bounds[1])
        enters = self.among_running(start < stop)
        if loop.bounds[0] not in self.varying:
            last = tensor.reduce_max(tensor.select(enters, stop, start), axes=[0])
            return scf.for_(start, last, initial, lambda at, *state: trip(enters & (at < stop), [at], state))
        trips = tensor.select(enters, tensor.cast(stop, dtype=i64) - tensor.cast(start, dtype=i64), 0)

        def counted_trip(done: Value, *state: Value) -> Sequence[Value]:
            return trip(done < trips, [start + tensor.cast(done, dtype=start.dtype)], state)

        return scf.for_(self.builder.size(0), tensor.reduce_max(trips, axes=[0]), initial, counted_trip)


class _Lane(Rewriter):
    """Sees one op of a batched region as one lane does, given that lane's rows of its inputs."""

    def __init__(self, batcher: Batcher, rows: dict[Value, Value]) -> None:
        super().__init__(batcher.builder)
        self.batcher, self.rows = batcher, rows

    def value(self, old: Value) -> Value:
        return self.rows.get(old) or self.batcher.value(old)

    def symbol(self, old: Symbol) -> Size:
        return super().symbol(old) if old.axis is None else self.batcher.symbol(old)
