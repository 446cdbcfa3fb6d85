"""Works forwards through a region to decide which ops share a kernel, and the order that the kernels run in.

A view or a cheap elementwise op is *inlined*: computed where it is read, through its index map. Any other op is a
member of one step. An elementwise op or a reduction joins an earlier step over the same space if all that it needs
is ready there, and a member is stored only if something outside its step reads it.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from tfc.dialects import tensor
from tfc.dialects.core import Op, Region, Shape, Value
from tfc.lowering import tuning
from tfc.lowering.fusion.demand import Demands, is_elementwise, is_view, keeps_order


@dataclass(eq=False)
class Step:
    """One kernel over `extents`, or else a single op. `after` holds the scalar ops that can run once it has."""

    position: int
    extents: Shape | None = None
    reduced: tuple[int, ...] | None = None
    members: list[Op] = field(default_factory=list)
    after: list[Op] = field(default_factory=list)
    size: int = 0


@dataclass(frozen=True)
class Recipe:
    """What it takes to read a value's elements."""

    ready: int = 1
    """Twice the position of the first step that may read it, plus one if that step must have finished."""
    loads: frozenset[Value] = frozenset()
    cost: int = 0
    size: int = 0

    def __add__(self, other: Recipe) -> Recipe:
        return Recipe(
            max(self.ready, other.ready), self.loads | other.loads, self.cost + other.cost, self.size + other.size
        )


def without_ones(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def space_of(op: Op) -> Shape:
    """The indices that an op runs over. Axes of size 1 do not count, so that `[N]` and `[N,1]` share kernels."""
    return without_ones((op.operands[0] if isinstance(op.definition, tensor.Reduction) else op.result).shape)


class Plan:
    def __init__(self, body: Region) -> None:
        self.demands = Demands(body)
        self.steps: dict[Region, list[Step]] = {}
        self.inlined: dict[Value, Recipe] = {}
        self.stored: set[Value] = set()
        self.accumulations: dict[Op, Op] = {}
        """Additions of a contraction to a loop's carry, each with the contraction, which adds in place."""
        _Planner(self, body)


class _Planner:
    def __init__(self, plan: Plan, region: Region) -> None:
        self.plan, self.region, self.demands = plan, region, plan.demands.of
        self.steps = plan.steps[region] = [Step(0)]
        self.step_of: dict[Value, Step] = {}
        self.ready: dict[Value, int] = {}
        self.open_steps: dict[Shape, Step] = {}
        self.checked = 1
        """When the last op that could fail has run. Failures keep their order, and guarded ops stay behind them."""
        for op in region.ops:
            if product := self.accumulated(op):
                plan.accumulations[op] = product
        deferred = set(plan.accumulations.values())
        for op in region.ops:
            for inner in op.regions:
                _Planner(plan, inner)
            if op not in deferred:
                self.place(op)
        self.store(sum(map(self.recipe, region.results), Recipe()), None)

    def accumulated(self, op: Op) -> Op | None:
        if op.definition is not tensor.add or not op.result.rank or not self.region.depth:
            return None
        for carry, term in (op.operands, reversed(op.operands)):
            product, demand = term.made_by(tensor.contract), self.demands[term]
            is_sole_use = demand.readers == 1 and not demand.in_memory and term.region is self.region
            is_running = carry.op is None or carry.op in self.plan.accumulations
            is_carry = is_running and carry.region is self.region and self.demands[carry].readers == 1
            if product and is_sole_use and is_carry and carry.shape == term.shape:
                return product
        return None

    def recipe(self, value: Value) -> Recipe:
        recipe = self.plan.inlined.get(value)
        if recipe is None:
            return Recipe(self.ready.get(value, 1), frozenset([value]))
        return recipe if value.region is self.region else Recipe(1, recipe.loads, recipe.cost, recipe.size)

    def gather(self, op: Op) -> Recipe:
        """All that the op reads. Only a read at the op's own index can share a step with its source."""
        product = self.plan.accumulations.get(op)
        inputs = [*(value for value in op.inputs if value.op is not product), *product.inputs] if product else op.inputs
        total = Recipe(self.checked if op.can_fail or op.has_effects or (product and product.can_fail) else 1)
        space = (
            space_of(op)
            if is_elementwise(op) or keeps_order(op) or isinstance(op.definition, tensor.Reduction)
            else None
        )
        for value in inputs:
            recipe = self.recipe(value)
            aligned = value.rank and value in op.operands and without_ones(value.shape) == space
            total += recipe if aligned else Recipe(recipe.ready | 1, recipe.loads, recipe.cost, recipe.size)
        cost = op.definition.cost if isinstance(op.definition, tensor.Elementwise) else 0
        return total + Recipe(cost=cost, size=1)

    def place(self, op: Op) -> None:
        recipe = self.gather(op)
        is_pointwise = is_elementwise(op) or is_view(op) or op.definition is tensor.iota
        if op in self.plan.accumulations:
            self.add_step(op, recipe)
        elif op in self.plan.demands.paddings or op in self.plan.demands.prologues:
            self.plan.inlined[op.result] = recipe
        elif self.is_bookkeeping(op, is_pointwise):
            self.add_after(op, recipe)
        elif is_pointwise and self.should_inline(op, recipe):
            self.plan.inlined[op.result] = recipe
        elif is_pointwise:
            self.add_member(op, recipe, None)
        elif isinstance(op.definition, tensor.Reduction):
            axes = [axis for axis, size in enumerate(op.operands[0].shape) if size != 1]
            self.add_member(op, recipe, tuple(at for at, axis in enumerate(axes) if axis in op.attrs["axes"]))
        else:
            self.add_step(op, recipe)

    def is_bookkeeping(self, op: Op, is_pointwise: bool) -> bool:
        """Scalar work, and ops that only hand out memory that is already there."""
        if is_pointwise:
            return not op.result.rank or op in self.plan.demands.aliases
        if op.regions or not op.operands:
            return not op.regions
        return op.definition is tensor.assertion or (op.operands[0].is_list and not op.result.is_list)

    def should_inline(self, op: Op, recipe: Recipe) -> bool:
        demand = self.demands[op.result]
        if demand.in_memory or recipe.size > tuning.MAX_INLINED_OPS:
            return False
        if not is_elementwise(op):
            return not (demand.by_strides and op.definition is tensor.iota)
        if demand.repeated or any(load.rank and demand.outlasts(self.demands[load]) for load in recipe.loads):
            return False
        full_loads = sum(load.type.leaf.count == op.result.type.leaf.count for load in recipe.loads)
        is_cheap = recipe.cost <= tuning.MAX_RECOMPUTED_COST and (full_loads <= 1 or not demand.whole_readers)
        return demand.readers <= 1 or is_cheap

    def add_after(self, op: Op, recipe: Recipe) -> None:
        self.store(recipe, None)
        self.steps[recipe.ready // 2].after.append(op)
        self.finish(op, recipe.ready | 1)

    def add_step(self, op: Op, recipe: Recipe) -> None:
        self.store(recipe, None)
        self.steps.append(Step(len(self.steps), members=[op]))
        self.finish(op, 2 * self.steps[-1].position + 1)

    def add_member(self, op: Op, recipe: Recipe, reduced: tuple[int, ...] | None) -> None:
        extents = space_of(op)
        step = self.open_steps.get(extents)
        if not (step and self.can_join(step, recipe, reduced)):
            step = self.open_steps[extents] = Step(len(self.steps), extents)
            self.steps.append(step)
        self.store(recipe, step)
        step.members.append(op)
        step.size += recipe.size
        step.reduced = step.reduced if reduced is None else reduced
        self.step_of[op.result] = step
        if self.demands[op.result].in_memory or reduced is not None:
            self.plan.stored.add(op.result)
        self.ready[op.result] = 2 * step.position + (reduced is not None)

    def can_join(self, step: Step, recipe: Recipe, reduced: tuple[int, ...] | None) -> bool:
        return (
            2 * step.position >= recipe.ready
            and (reduced is None or step.reduced in (None, reduced))
            and step.size + recipe.size <= tuning.MAX_STEP_OPS
            and len(step.members) < tuning.MAX_STEP_MEMBERS
        )

    def store(self, recipe: Recipe, reader: Step | None) -> None:
        self.plan.stored.update(load for load in recipe.loads if self.step_of.get(load) is not reader or not reader)

    def finish(self, op: Op, ready: int) -> None:
        self.ready.update(dict.fromkeys(op.results, ready))
        if op.has_effects or (op.can_fail and not is_view(op) and not is_elementwise(op)):
            self.checked = max(self.checked, ready)
