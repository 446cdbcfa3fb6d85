"""Decides which loops are raised: those whose trips can run in lockstep, at little cost in memory, and gain by it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from tfc.dialects import scf, tensor
from tfc.dialects.core import Function, Op, Region, Shape, Size, Value, as_size, product
from tfc.dialects.core.sizes import typical
from tfc.lowering.batching.variation import Variation
from tfc.lowering.loops.analysis import index_of, is_outside, loops_in
from tfc.lowering.nesting import differentiated_ops
from tfc.lowering.raising.accesses import Dependences, History, follow, step_of
from tfc.lowering.raising.reductions import Reduction, find_reductions
from tfc.lowering.scalar.facts import Facts
from tfc.lowering.scalar.powers import is_multiplied
from tfc.lowering.scalar.registers import MAX_ELEMENTS, is_small, is_view

MIN_TRIPS = 8
MAX_OPS = 400


@dataclass(frozen=True)
class Plan:
    loop: scf.Loop
    reductions: dict[int, Reduction]
    histories: dict[int, History]
    variation: Variation
    is_entered: bool
    """It has a first trip for sure."""


def find_plans(function: Function) -> dict[Op, Plan]:
    """The innermost of the loops to raise."""
    if not (candidates := {loop.op: loop for loop in loops_in(function.body) if _is_plain(loop)}):
        return {}
    differentiated = differentiated_ops(function.body)
    facts, plans = Facts(function.body), {}
    for op in facts.walk(function.body):
        if op in candidates and (plan := _plan(candidates[op], facts)) and _gains(plan, op in differentiated):
            plans[op] = plan
    return {op: plan for op, plan in plans.items() if plans.keys().isdisjoint(plan.loop.body.walk())}


def is_math(op: Op) -> bool:
    """Whether it is a function that only a kernel computes on vectors."""
    definition = op.definition
    is_costly = isinstance(definition, tensor.Elementwise) and definition.cost >= tensor.exp.cost
    return (
        is_costly and op.result.dtype.is_float and definition not in (tensor.mod, tensor.rem) and not is_multiplied(op)
    )


def _is_plain(loop: scf.Loop) -> bool:
    if not index_of(loop) or loop.op.has_effects:
        return False
    trips, ops = as_size(loop.bounds[1]) - as_size(loop.bounds[0]), list(loop.body.walk())
    values = (*loop.carries, *(value for op in ops for value in (*op.operands, *op.results)))
    return (
        (not isinstance(trips, int) or trips >= MIN_TRIPS)
        and len(ops) <= MAX_OPS
        and not any(value.is_list for value in values)
        and all(is_outside(size, loop.body) for op in ops for value in op.results for size in value.shape)
        and all(op.definition in (scf.if_op, scf.for_op) for op in ops if op.regions)
    )


def _plan(loop: scf.Loop, facts: Facts) -> Plan | None:
    reductions, histories = find_reductions(loop), {}
    for position in set(range(len(loop.carries))) - reductions.keys():
        if not (history := follow(loop, position)):
            return None
        histories[position] = history
    start, stop = map(facts.exact, loop.bounds)
    if start is None or (stop is None and loop.bounds[1].dtype.bits < 64):
        return None
    versions = {value for history in histories.values() for value in history.versions}
    sources = [loop.body.arguments[0], *(loop.carries[position] for position in reductions)]
    variation = Variation(loop.body, sources, shared=versions)
    plan = Plan(loop, reductions, histories, variation, stop is not None and facts.holds(stop - start - 1))
    if not all(_can_widen(op, plan, versions) for op in loop.body.walk()) or not _is_modest(plan):
        return None
    with facts.inside(loop.op, loop.body):
        dependences = Dependences(loop, facts)
        is_legal = loop.op.attrs["parallel"] or all(map(dependences.allow_lockstep, histories.values()))
        return plan if is_legal and _is_safe(plan, loop.body, facts) else None


def _can_widen(op: Op, plan: Plan, versions: set[Value]) -> bool:
    variation = plan.variation
    if scf.Loop.of(op):
        return not variation.diverges(op) and versions.isdisjoint(op.inputs)
    if op.regions:
        return True
    if op.definition.writes and op.result in versions:
        return (op.definition is tensor.update and len(moving_axes(op, plan.loop) or ()) == 1) or _is_summed(op, plan)
    if not variation.involves(op):
        return True
    kinds = op.definition.attributes
    resizes = any(variation.moves(attribute) and not kinds[name].is_position for name, attribute in op.attrs.items())
    return bool(op.definition.batch) and not resizes and all(value.rank < 8 for value in op.results)


def _is_summed(write: Op, plan: Plan) -> bool:
    """Whether every trip merges into the same part."""
    is_still = write.definition is tensor.update and not plan.variation.moves(write.attrs["starts"])
    return is_still and write.attrs["combine"] != "set"


def moving_axes(op: Op, loop: scf.Loop) -> dict[int, int] | None:
    """The step along each axis where a slice or an update moves, if a slice or a window can take all its trips."""
    part, own_steps = _part(op), op.attrs["steps"] or [1] * op.result.rank
    steps = {axis: step for axis, start in enumerate(op.attrs["starts"]) if (step := step_of(start, loop)) != 0}
    fixed = {axis: step for axis, step in steps.items() if isinstance(step, int) and abs(step) < 2**16}
    slides = (
        not op.definition.writes and min(step, own_steps[axis]) > 0
        for axis, step in fixed.items()
        if part.shape[axis] != 1
    )
    return fixed if fixed == steps and all(slides) else None


def _part(op: Op) -> Value:
    return op.operands[1] if op.definition.writes else op.result


def _sweeps(plan: Plan) -> Iterator[Op]:
    """The reads and writes that take a new part of a tensor on each trip."""
    for op in plan.loop.body.walk():
        if op.definition in (tensor.slice, tensor.update) and op.operands[0] not in plan.variation.varying:
            yield from [op] if any(step_of(start, plan.loop) for start in op.attrs["starts"]) else ()


def _is_modest(plan: Plan) -> bool:
    """Whether each value, stacked for all trips, is within a small factor of a tensor that the loop goes through."""

    def extent(shape: Shape) -> tuple[Counter[Size], int]:
        known = [size for size in shape if isinstance(size, int)]
        return Counter(size for size in shape if not isinstance(size, int)), typical(product(known))

    def is_within(value: Value, part: Shape) -> bool:
        (sizes, count), (room, factor) = extent(value.shape), extent(part)
        return sizes <= room and count <= factor * MAX_ELEMENTS

    # Parts that overlap from trip to trip count only for what is new in each.
    parts = [
        tuple(size for size, start in zip(_part(op).shape, op.attrs["starts"]) if not step_of(start, plan.loop))
        for op in _sweeps(plan)
    ]
    ops = list(plan.loop.body.walk())
    products = {op.operands[0] for op in ops if as_product(op, plan.variation)}
    made = (value for op in ops if not is_view(op) for value in op.results if value in plan.variation.varying)
    return bool(parts) and all(value in products or any(is_within(value, part) for part in parts) for value in made)


def as_product(op: Op, variation: Variation) -> Op | None:
    """The `mul` under a sum, if one factor is the same on all trips, so that a matrix product can make the sum."""
    made = op.operands[0].made_by(tensor.mul) if op.definition is tensor.reduce_sum else None
    if not made or sum(factor in variation.varying for factor in made.operands) != 1 or made.result.dtype.bytes < 4:
        return None
    shape = made.result.shape
    is_full = all(
        x.rank == len(shape) and x.shape[axis] == shape[axis] for x in made.operands for axis in op.attrs["axes"]
    )
    return made if is_full else None


def _is_safe(plan: Plan, region: Region, facts: Facts) -> bool:
    """Whether no op could fail on the trips that do not take its branch."""

    def is_harmless(op: Op) -> bool:
        if op.regions:
            return op.definition is scf.if_op and not any(result.bound_symbols() for result in op.results)
        is_checked = not op.needs or (op.operands[:1] and (op.operands[0].shape, op.needs) in always)
        with facts.scope():
            return not op.definition.can_fail(op) and bool(is_checked or not facts.check(op))

    always = [(op.operands[0].shape, op.needs) for op in region.ops if op.operands and op.needs]
    for op in region.ops:
        if plan.variation.diverges(op):
            if not all(is_harmless(inner) for branch in op.regions for inner in branch.walk()):
                return False
        elif not all(_is_safe(plan, inner, facts) for inner in op.regions):
            return False
    return True


def _gains(plan: Plan, is_differentiated: bool) -> bool:
    ops = [op for op in plan.loop.body.walk() if plan.variation.involves(op)]
    # Reordered, an extreme would hand its cotangent to another of the terms that tie.
    if is_differentiated and any(
        each.combine != "add" and plan.loop.carries[at].dtype.is_float for at, each in plan.reductions.items()
    ):
        return False
    has_math = any(map(is_math, ops))
    if any(scf.Loop.of(op) for op in ops):
        return has_math
    work = (value for op in ops if not op.regions and not is_view(op) for value in (*op.operands[1:], *op.results))
    versions = {value for history in plan.histories.values() for value in history.versions}
    has_kernels = any(
        value.rank and not is_small(value) and value not in versions
        for value in work
        if value.region.depth >= plan.loop.body.depth
    )
    reads = {
        op: moving_axes(op, plan.loop) or {}
        for op in ops
        if op.definition is tensor.slice and plan.variation.moves(op.attrs["starts"])
    }
    # A gather costs more than the loop. The gradient of long windows would hold each one whole.
    if not has_math and any(len(axes) != 1 for axes in reads.values()):
        return False
    windows = (op for op, axes in reads.items() if len(axes) != 1 or op.result.shape[min(axes)] != 1)
    if is_differentiated and not all(is_small(op.result) for op in windows):
        return False
    if has_math or has_kernels:
        return True
    # What is left is as fast in a loop, unless it becomes one kernel that the loop around it can then join.
    writes = [op for history in plan.histories.values() for op in history.writes]
    is_one_kernel = not writes or (
        len(writes) == 1 and not plan.reductions and not any(h.reads for h in plan.histories.values())
    )
    return is_differentiated or is_one_kernel
