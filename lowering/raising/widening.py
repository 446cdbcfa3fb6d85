"""Raises a loop whose trips can run in lockstep to ops on whole tensors, with a leading axis for the trips.

Fusion then makes kernels of those, which have vectors, vector math and threads, and so do their gradients.
"""

from __future__ import annotations

import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfc.dialects import scf, tensor
from tfc.dialects.core import Function, Op, Rewriter, Size, Value, as_size
from tfc.lowering.batching.batcher import Batcher
from tfc.lowering.loops.analysis import index_of, replaced
from tfc.lowering.raising.planning import Plan, as_product, find_plans, moving_axes
from tfc.lowering.raising.reductions import neutral
from tfc.lowering.simplify import simplify


def widen_loops(function: Function) -> Function:
    while plans := find_plans(function):
        function = simplify(_Raiser(plans).function(function))
    return function


class _Raiser(Rewriter):
    def __init__(self, plans: dict[Op, Plan]) -> None:
        super().__init__()
        self.plans = plans

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not (plan := self.plans.get(op)):
            return self.copy(op)
        start, stop, *initial = self.operands(op)

        def raised() -> list[Value]:
            return _Widener(self, plan, as_size(stop) - as_size(start)).run(start, initial)

        # With no trips, nothing may fail.
        return raised() if plan.is_entered else scf.if_(start < stop, raised, lambda: initial)


class _Widener(Batcher):
    """A tensor that the loop writes has no axis for the trips: they all read and write the same one."""

    def __init__(self, outer: Rewriter, plan: Plan, count: Size) -> None:
        super().__init__(plan.variation, count, None, is_differentiated=True)
        self.builder, self.values, self.plan = outer.builder, outer.values, plan
        self.versions = {value for history in plan.histories.values() for value in history.versions}

    def run(self, start: Value, initial: Sequence[Value]) -> list[Value]:
        loop, reductions = self.plan.loop, self.plan.reductions
        indices = tensor.cast(tensor.arange(self.builder, self.count), dtype=start.dtype) + start
        carries = list(initial)
        for position, reduction in reductions.items():
            shape = (self.count, *initial[position].shape)
            carries[position] = tensor.broadcast_to(neutral(reduction.combine, initial[position]), shape)
        results = self.inline(loop.body, indices, *carries)
        for position, reduction in reductions.items():
            total = _over_trips(reduction.combine, results[position])
            results[position] = tensor.COMBINERS[reduction.combine](initial[position], total)
        return results

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.definition.writes and op.result in self.versions:
            return [self.write(op)]
        if op.definition is tensor.slice and op.operands[0] not in self.varying and (attrs := self.swept(op)):
            return [self.read(op, attrs)]
        is_difference = op.definition is tensor.sub and op.operands[1].shape == op.result.shape
        if is_difference and op.operands[1] in self.varying and _is_neutral(self.value(op.operands[0])):
            return [-self.value(op.operands[1])]
        if product := as_product(op, self.variation):
            return [self.contract(op, product)]
        return super().rewrite(op)

    def swept(self, op: Op) -> dict[str, Any] | None:
        """For a part that moves along one axis: that axis, and the starts and steps that take it for all trips."""
        moving, index = moving_axes(op, self.plan.loop), index_of(self.plan.loop)
        if not moving or not index or len(moving) > 1:
            return None
        first, steps = as_size(self.plan.loop.bounds[0]), op.attrs["steps"] or [1] * op.result.rank
        steps = [moving.get(axis, step) for axis, step in enumerate(steps)]
        starts = [self.size(replaced(start, index, first)) for start in op.attrs["starts"]]
        return {"axis": min(moving), "starts": starts, "steps": () if set(steps) == {1} else steps}

    def read(self, op: Op, attrs: dict[str, Any]) -> Value:
        axis, shape = attrs.pop("axis"), [*map(self.size, op.result.shape)]
        if shape[axis] != 1:
            return self.windows(op, axis, shape, attrs)
        part = tensor.slice(self.value(op.operands[0]), sizes=[*shape[:axis], self.count, *shape[axis + 1 :]], **attrs)
        return tensor.reshape(tensor.move_axis(part, axis, 0), shape=[self.count, *shape])

    def windows(self, op: Op, axis: int, shape: list[Size], attrs: dict[str, Any]) -> Value:
        """For a part that is longer than one element along the axis that it moves on."""
        own, step = op.attrs["steps"] or [1] * len(shape), (attrs["steps"] or [1] * len(shape))[axis]
        # An empty part spans nothing, wherever it lies.
        span = (self.count - 1) * step + (shape[axis] - 1) * own[axis] + 1
        span = as_size(
            tensor.select(tensor.eq(self.builder.size(shape[axis]), 0), self.builder.size(0), self.builder.size(span))
        )
        sizes, steps = [*shape[:axis], span, *shape[axis + 1 :]], [*own[:axis], 1, *own[axis + 1 :]]
        whole = tensor.slice(self.value(op.operands[0]), starts=attrs["starts"], sizes=sizes, steps=steps)
        slid = tensor.window(
            whole, axes=[axis], counts=[self.count], sizes=[shape[axis]], steps=[step], dilations=[own[axis]]
        )
        return tensor.transpose(slid, axes=[axis, *(len(shape) if at == axis else at for at in range(len(shape)))])

    def write(self, op: Op) -> Value:
        target, values, how = self.value(op.operands[0]), self.stacked(op.operands[1]), op.attrs["combine"]
        if self.mask and how != "set":
            values = tensor.select(tensor.along_rows(self.mask, values.rank), values, neutral(how, values))
        if not (attrs := self.swept(op)):
            return tensor.update(target, _over_trips(how, values), **self.attrs(op))
        axis = attrs.pop("axis")
        part = tensor.move_axis(tensor.squeeze(values, axis + 1), 0, axis)
        if self.mask and how == "set":
            chosen = tensor.reshape(self.mask, shape=[self.count if at == axis else 1 for at in range(part.rank)])
            part = tensor.select(chosen, part, tensor.slice(target, sizes=part.shape, **attrs))
        return tensor.update(target, part, combine=how, **attrs)

    def contract(self, total: Op, product: Op) -> Value:
        axes, sides = string.ascii_lowercase[: product.result.rank], []
        for factor in sorted(product.operands, key=lambda factor: factor not in self.varying):
            sizes = {label: self.size(size) for label, size in zip(axes, factor.shape) if size != 1}
            sizes = {"T": self.count, **sizes} if factor in self.varying else sizes
            word, operand = "".join(sizes), tensor.reshape(self.value(factor), shape=sizes.values())
            # Its gradient then comes out in the order that it lies in.
            if turned := operand.made_by(tensor.transpose):
                word, operand = (
                    "".join(label for _, label in sorted(zip(turned.attrs["axes"], word))),
                    turned.operands[0],
                )
            sides.append((word, operand))
        (left, x), (right, y) = sides
        kept = "".join(
            label for axis, label in enumerate(axes) if axis not in total.attrs["axes"] and label in left + right
        )
        made = tensor.contract(x, y, spec=f"{left},{right}->T{kept}")
        return tensor.reshape(made, shape=[self.count, *map(self.size, total.result.shape)])

    def divergent_branches(self, op: Op) -> Sequence[Value]:
        """Both branches run, as none of their ops can fail. Each writes only on the trips that take it."""
        (condition,), arms = self.operands(op), []
        entering = {value: self.value(value) for value in op.inputs if value in self.versions}
        for region, taken in zip(op.regions, (condition, ~condition)):
            with self.running(self.among_running(taken)):
                self.inline(region)
            arms.append([self.value(x) if x in self.versions else self.stacked(x) for x in region.results])
            for position, result in enumerate(op.results):
                if result in self.versions:
                    self.values[self.entering(op, region.results[position])] = arms[-1][position]
        self.values.update(entering)
        return [
            other
            if result in self.versions
            else tensor.select(tensor.along_rows(condition, chosen.rank), chosen, other)
            for result, chosen, other in zip(op.results, *arms)
        ]

    def entering(self, branch: Op, version: Value) -> Value:
        """The version of the same tensor that a branch starts from."""
        versions = next(history.versions for history in self.plan.histories.values() if version in history.versions)
        return next(value for value in branch.inputs if value in versions)

    def exposed(self, op: Op) -> list[Value]:
        return [] if op.definition.locate else super().exposed(op)


def _is_neutral(value: Value) -> bool:
    number = tensor.uniform(value)
    return number is not None and number == 0 and bool(np.signbit(number)) == value.dtype.is_float


def _over_trips(combine: str, stack: Value) -> Value:
    """Reduces along the first axis, beneath any reshape or sign that would hide a product from the next round."""
    op = stack.op
    if op and op.definition is tensor.reshape and op.operands[0].shape[:1] == stack.shape[:1] and not op.needs:
        return tensor.reshape(_over_trips(combine, op.operands[0]), shape=stack.shape[1:])
    if op and op.definition is tensor.neg and combine == "add":
        return -_over_trips(combine, op.operands[0])
    return tensor.REDUCERS[combine](stack, axes=[0])
