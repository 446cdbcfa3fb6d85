"""Forward mode: runs a region once, with a tangent beside each value that needs one. Nothing is taped.

The tangent of a list is a list with the same slots filled.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from tfc.dialects import ad, lists, scf, tensor
from tfc.dialects.core import Builder, GradientError, Op, Region, Rewriter, Tangents, Value
from tfc.lowering.autodiff.activity import Activity, differentiable_operands
from tfc.lowering.autodiff.reverse import pull_back, rule_inputs, times, transpose


class Forward(Rewriter):
    def __init__(self, builder: Builder, activity: Activity) -> None:
        super().__init__(builder)
        self.activity = activity
        self.tangents: dict[Value, Value | None] = {}

    def give(self, values: Sequence[Value], tangents: Tangents, primals: Sequence[Value]) -> None:
        for value, tangent, primal in zip(values, tangents, primals, strict=True):
            is_tensor = tangent and not tangent.is_list
            self.tangents[value] = tensor.expect_shape(tangent, primal.shape) if tangent and is_tensor else tangent

    def take_all(self, values: Sequence[Value]) -> list[Value]:
        return [self.tangents.get(value) or _zero(self.value(value)) for value in values]

    def run(
        self, region: Region, primals: Sequence[Value], positions: Sequence[int], tangents: Tangents
    ) -> list[Value]:
        """What the region yields, given its arguments and the tangents of those at some positions."""
        self.give([region.arguments[at] for at in positions], tangents, [primals[at] for at in positions])
        return self.inline(region, *primals)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not self.activity.involves(op):
            return self.copy(op)
        if scf.Loop.of(op) or scf.is_branch(op):
            return self.control_flow(op)
        results = self.copy(op)
        tangents = self.custom_rule(op, results) if op.definition in ad.CUSTOM else self.apply_rule(op, results)
        self.give(op.results, tangents, results)
        return results

    def control_flow(self, op: Op) -> Sequence[Value]:
        """The tangents are further carries of a loop, or further results of a branch."""
        loop, count = scf.Loop.of(op), len(op.results)
        active = [at for at, result in enumerate(op.results) if result in self.activity.active]
        positions = self.activity.carries(loop) if loop else active

        def body(region: Region, *arguments: Value) -> list[Value]:
            own = len(region.arguments)
            if loop and region is not loop.body:
                return self.inline(region, *arguments[:own])
            carried = [own - count + at for at in positions] if loop else []
            results = self.run(region, arguments[:own], carried, arguments[own:])
            return [*results, *self.take_all([region.results[at] for at in positions])]

        operands = [*self.operands(op), *self.take_all([loop.initial[at] for at in positions] if loop else [])]
        found = self.builder.emit(op.definition, operands, op.attrs, [partial(body, region) for region in op.regions])
        self.give([op.results[at] for at in positions], found[count:], [found[at] for at in positions])
        return found[:count]

    def custom_rule(self, op: Op, results: Sequence[Value]) -> Tangents:
        tangents, rule = self.take_all(rule_inputs(op, self.activity)), partial(self.inline, op.regions[0])
        if op.definition is ad.custom_jvp_op:
            return rule(*tangents)
        if not op.attrs["in_gradient"]:
            raise GradientError(
                "forward mode cannot differentiate a custom_vjp function, whose rule is for reverse mode alone: use "
                "grad, vjp or jacrev, or give the function a custom_jvp rule, which serves both modes",
                op.location,
            )
        return transpose(self.builder, rule, [result.type for result in results], tangents)

    def apply_rule(self, old: Op, results: Sequence[Value]) -> Tangents:
        op = Op(old.definition, self.operands(old), self.attrs(old), location=old.location)
        op.results, op.needs = tuple(results), old.needs
        given = {at: found for at in differentiable_operands(old) if (found := self.tangents.get(old.operands[at]))}
        is_masked = not self.activity.may_have_zero_tangent.isdisjoint(old.operands)
        return _push_forward(op, given, is_masked) if given else [None] * len(results)


def _zero(x: Value) -> Value:
    return lists.map_tensors(x, x.shape, tensor.zeros_like)


def _push_forward(op: Op, given: dict[int, Value], is_masked: bool) -> Tangents:
    """The tangents of the op's results, given those of the operands at some positions."""
    definition, builder = op.definition, op.results[0].builder
    if isinstance(definition, tensor.Elementwise) and not definition.has_derivative:
        terms = [_term(op, at, tangent, is_masked) for at, tangent in given.items()]
        return [tensor.broadcast_to(reduce(tensor.add, terms), op.result.shape)]
    groups = [group for group in definition.linear(op) if not given.keys().isdisjoint(group)]
    if given.keys() <= {at for group in groups for at in group}:

        def applied(group: Sequence[int]) -> Sequence[Value]:
            operands = [given.get(at) or _zero(x) if at in group else x for at, x in enumerate(op.operands)]
            return builder.emit(definition, operands, op.attrs)

        return [reduce(tensor.add, terms) for terms in zip(*map(applied, groups))]
    if definition.jvp:
        found = definition.jvp(op, [given.get(at) for at in range(len(op.operands))])
        return found if isinstance(found, Sequence) else [found]
    if (
        isinstance(definition, tensor.Elementwise)
        and definition.vjp
        and not any(x.dtype != op.result.dtype for x in given.values())
    ):
        # A diagonal matrix is its own transpose.
        pulled = [definition.vjp(op, tensor.broadcast_to(x, op.result.shape), at) for at, x in given.items()]
        return [reduce(tensor.add, filter(None, pulled)) if any(pulled) else None]

    floats = [result for result in op.results if result.dtype.is_float]

    def pulled_back(*cotangents: Value) -> Tangents:
        return pull_back(op, [*map(dict(zip(floats, cotangents)).get, op.results)], list(given), is_masked=False)

    found = transpose(builder, pulled_back, [result.type for result in floats], list(given.values()))
    return [*map(dict(zip(floats, found)).get, op.results)]


def _term(op: Op, position: int, tangent: Value, is_masked: bool) -> Value:
    assert isinstance(op.definition, tensor.Elementwise)
    derivative = op.definition.partials[position]
    assert derivative
    factor = derivative(*op.operands, op.result)
    # Where the slope of a product or a quotient is not finite, neither is its value, so there is nothing to save.
    is_arithmetic = bool(op.definition.linear(op))
    return times(tangent, factor, op.definition is tensor.scale or (is_masked and not is_arithmetic))
