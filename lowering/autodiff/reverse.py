"""Walks a region backwards, turning the cotangents of its results into those of what it used."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from tfc.dialects import ad, lists, scf, tensor
from tfc.dialects.core import Builder, GradientError, Op, Operand, Region, Tangents, Type, Value
from tfc.lowering.autodiff.activity import Activity, differentiable_operands
from tfc.lowering.autodiff.cotangents import Sum
from tfc.lowering.autodiff.recording import Recorder, wide
from tfc.lowering.autodiff.tapes import Tapes
from tfc.lowering.expand import Expander


class Reverse:
    """Reverses one run of one region, whose values `forward` holds. A value with no entry in `sums` has a zero."""

    def __init__(self, forward: Recorder, activity: Activity) -> None:
        self.forward, self.activity, self.builder = forward, activity, forward.builder
        self.sums: dict[Value, Sum] = defaultdict(Sum)

    def give(self, values: Iterable[Value], cotangents: Iterable[Value | None]) -> None:
        for value, cotangent in zip(values, cotangents):
            if cotangent and value in self.activity.active:
                self.sums[value].add(self.forward.fitted(cotangent, value.type))

    def take(self, value: Value) -> Value | None:
        return self.sums.pop(value).total(self.forward.type(value.type)) if value in self.sums else None

    def take_all(self, values: Iterable[Value]) -> list[Value]:
        return [self.take(value) or lists.zero(self.builder, self.forward.type(value.type)) for value in values]

    def run(self, region: Region) -> None:
        for op in reversed(region.ops):
            if any(result in self.sums for result in op.results):
                with self.builder.at(op.location):
                    self.step(op)

    def step(self, op: Op) -> None:
        keeps_order = op.definition in (tensor.reshape, tensor.expect)
        if loop := scf.Loop.of(op):
            self.loop(loop)
        elif scf.is_branch(op):
            self.branches(op)
        elif op.definition in ad.CUSTOM:
            self.custom_rule(op)
        elif keeps_order and self.sums[op.result].is_sparse(self.forward.type(op.result.type)):
            self.sums[op.operands[0]].patches += self.sums.pop(op.result).patches
        else:
            self.apply_rule(op)

    def custom_rule(self, op: Op) -> None:
        inputs, rule = rule_inputs(op, self.activity), partial(self.forward.inline, op.regions[0])
        if op.definition is ad.custom_op:
            self.give(inputs, rule(*self.take_all(op.results)))
            return
        _require_linear(op.regions[0])
        types = [self.forward.type(value.type) for value in inputs]
        self.give(inputs, transpose(self.builder, rule, types, [self.take(result) for result in op.results]))

    def apply_rule(self, old: Op) -> None:
        cotangents, forward = [self.take(result) for result in old.results], self.forward
        op = Op(old.definition, forward.operands(old), forward.attrs(old), location=old.location)
        op.results, op.needs = tuple(map(forward.value, old.results)), old.needs
        positions = [at for at in differentiable_operands(old) if old.operands[at] in self.activity.active]
        is_masked = not self.activity.masked.isdisjoint(old.results) or old.definition is tensor.scale
        # The last operand goes first, so that a write's cotangent is read before it is overwritten.
        positions.reverse()
        self.give([old.operands[at] for at in positions], pull_back(op, cotangents, positions, is_masked))

    def captured(self, regions: Iterable[Region]) -> list[Value]:
        """Their running cotangents pass through the reversed regions, which add to them in place."""
        values = (value for region in regions for value in region.captures())
        return [value for value in dict.fromkeys(values) if value in self.activity.active]

    def loop(self, loop: scf.Loop) -> None:
        forward, positions, captured = self.forward, self.activity.carries(loop), self.captured([loop.body])
        results, initial, carries, yields = (
            [values[at] for at in positions] for values in (loop.op.results, loop.initial, loop.carries, loop.yields)
        )
        bounds = [forward.value(bound) for bound in loop.bounds]
        trips = wide(bounds[1]) - wide(bounds[0]) if bounds else forward.value(forward.tapes.trips[loop.op])

        passages = forward.tapes.rewinding.passages[loop.op]
        count = len(captured) + len(positions)

        def trip(done: Value, *state: Value) -> list[Value]:
            slot = forward.values[forward.tapes.slots[loop.body]] = trips - 1 - done
            if bounds:
                forward.values[loop.body.arguments[0]] = tensor.cast(wide(bounds[0]) + slot, dtype=bounds[0].dtype)
            forward.replay(loop.body, {loop.yields[way.position]: x for way, x in zip(passages, state[count:])})
            cotangents = self.inside(loop.body, [*captured, *yields], state[:count], [*captured, *carries])
            return [*cotangents, *(forward.value(loop.carries[way.position]) for way in passages)]

        last = [forward.value(loop.op.results[way.position]) for way in passages]
        state = scf.for_(self.builder.size(0), trips, [*self.take_all([*captured, *results]), *last], trip)
        self.give([*captured, *initial], state[:count])
        self.rewind_past(loop.op, state[count:])

    def branches(self, op: Op) -> None:
        forward, captured, passages = self.forward, self.captured(op.regions), self.forward.tapes.rewinding.passages[op]
        cotangents = [self.take(value) for value in (*captured, *op.results)]
        last = [forward.value(op.results[way.position]) for way in passages]

        def branch(region: Region) -> list[Value]:
            forward.replay(region, {region.results[way.position]: x for way, x in zip(passages, last)})
            pulled = self.inside(region, [*captured, *region.results], cotangents, captured)
            return [*pulled, *(forward.value(way.entering) for way in passages)]

        state = self.builder.emit(op.definition, forward.operands(op), bodies=[partial(branch, r) for r in op.regions])
        self.give(captured, state[: len(captured)])
        self.rewind_past(op, state[len(captured) :])

    def rewind_past(self, op: Op, states: Sequence[Value]) -> None:
        for way, state in zip(self.forward.tapes.rewinding.passages[op], states):
            if way.entering in self.forward.tapes.rewinding.versions:
                self.forward.rewind(way.entering, state, op.results[0].region)

    def inside(
        self, region: Region, seeded: Sequence[Value], cotangents: Sequence[Value | None], wanted: Sequence[Value]
    ) -> list[Value]:
        inner = Reverse(self.forward, self.activity)
        inner.give(seeded, cotangents)
        inner.run(region)
        return inner.take_all(wanted)


def rule_inputs(op: Op, activity: Activity) -> Sequence[Value]:
    """The operands that a custom rule covers. It is an error if another one needs a derivative."""
    end = len(op.operands) - op.attrs["closed"]
    if not activity.active.isdisjoint(op.operands[end:]):
        raise GradientError(
            op.attrs.get("reason")
            or f"a custom_{'vjp' if op.definition is ad.custom_op else 'jvp'} function closes over a value that is "
            "being differentiated, and its rule gives that no gradient: pass the value as an argument, or through "
            "stop_gradient",
            op.location,
        )
    return op.operands[len(op.results) : end]


def _require_linear(rule: Region) -> None:
    """Catches a user's forward rule that applies a function to a tangent, whose transpose would mean nothing."""
    activity = Activity(rule, len(rule.results))
    for op in rule.walk():
        if isinstance(op.definition, tensor.Elementwise) and activity.involves(op):
            tangents = {at for at, operand in enumerate(op.operands) if operand in activity.active}
            if not any(tangents <= set(group) for group in op.definition.linear(op)):
                message = f"a custom_jvp rule must be linear in its tangents for reverse mode, but {op.name} is not"
                raise GradientError(message, op.location)


def transpose(
    builder: Builder, linear: Callable[..., Tangents], types: Sequence[Type], cotangents: Tangents
) -> Tangents:
    """Applies the transpose of a linear function of arguments of these types, by reversing it at zero."""
    seeds: list[Value] = []

    def seeded(*arguments: Value) -> list[Value]:
        pairs = [(result, seed) for result, seed in zip(linear(*arguments), cotangents, strict=True) if result and seed]
        seeds.extend(seed for _, seed in pairs)
        return [result for result, _ in pairs]

    written = builder.build_region(types, seeded)
    region = builder.build_region(types, partial(Expander(lambda op: op.has_derivative, builder).inline, written))
    activity = Activity(region, len(seeds))
    forward = Recorder(builder, Tapes(region, activity, ()))
    forward.inline(region, *(lists.zero(builder, type) for type in types))
    forward.is_replaying = True
    reverse = Reverse(forward, activity)
    reverse.give(region.results, seeds)
    reverse.run(region)
    return [reverse.take(argument) for argument in region.arguments]


def pull_back(op: Op, cotangents: Tangents, positions: Sequence[int], is_masked: bool) -> Tangents:
    """The cotangents of the operands at these positions."""
    if op.definition.vjp or not (jvp := op.definition.jvp):
        cotangent = cotangents[0] if len(cotangents) == 1 else tuple(cotangents)
        return [_pull_back(op, cotangent, position, is_masked) for position in positions]

    def pushed(*tangents: Value) -> Tangents:
        given = dict(zip(positions, tangents))
        results = jvp(op, [given.get(at) for at in range(len(op.operands))])
        return results if isinstance(results, Sequence) else [results]

    return transpose(op.results[0].builder, pushed, [op.operands[at].type for at in positions], cotangents)


def _pull_back(op: Op, cotangent: Any, position: int, is_masked: bool) -> Value | None:
    definition = op.definition
    if definition.vjp:
        pulled = definition.vjp(op, cotangent, position)
    elif isinstance(definition, tensor.Elementwise) and (derivative := definition.partials[position]):
        pulled = times(cotangent, derivative(*op.operands, op.result), is_masked)
    else:
        raise GradientError(f"{op.name} has no derivative; put ad.stop on its result if none is wanted", op.location)
    if pulled and isinstance(definition, tensor.Elementwise):
        return tensor.sum_to(pulled, op.operands[position].shape)
    return pulled


def times(cotangent: Value, factor: Operand, is_masked: bool) -> Value:
    if not isinstance(factor, Value):
        return -cotangent if factor == -1 else cotangent * factor
    number = tensor.uniform(factor)
    is_harmless = number is not None and 0 < abs(number) < float("inf")
    return tensor.scale(cotangent, factor) if is_masked and not is_harmless else cotangent * factor
