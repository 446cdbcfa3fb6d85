"""Runs ops of a loop's body for all of its trips at once, on a stack with one row a trip."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tfc.dialects import scf
from tfc.dialects.core import Op, Rewriter, Size, Value, as_size
from tfc.dialects.core.types import MAX_RANK
from tfc.lowering.batching import vectorise
from tfc.lowering.loops.analysis import index_of, is_outside, replaced, stride

# A new stack may be only this many times as large as one that the program holds already.
MAX_GROWTH = 64


@dataclass(frozen=True)
class Sweep:
    """A slice that takes the next whole row along `axis` on each trip, upwards or downwards."""

    axis: int
    row: Size
    lowest: Size
    highest: Size

    @staticmethod
    def of(op: Op, loop: scf.Loop) -> Sweep | None:
        """For a `slice` or an `update`."""
        whole, part = op.operands[0], op.operands[1] if op.definition.writes else op.result
        starts, index = op.attrs["starts"], index_of(loop)
        moving = [axis for axis, start in enumerate(starts) if start != 0 or part.shape[axis] != whole.shape[axis]]
        if index is None or len(moving) != 1 or set(op.attrs["steps"]) - {1}:
            return None
        (axis,) = moving
        step = stride(starts[axis], loop)
        if step not in (1, -1) or part.shape[axis] != 1:
            return None
        start, stop = map(as_size, loop.bounds)
        lowest, highest = [replaced(starts[axis], index, at) for at in (start, stop - 1)][::step]
        return Sweep(axis, starts[axis], lowest, highest)


def changing_operand(op: Op, loop: scf.Loop) -> Value | None:
    """The only operand that changes from trip to trip, if `apply_to_stack` can run the op."""
    inside = [operand for operand in op.operands if operand.region is loop.body]
    if len(inside) != 1 or op.regions or len(op.results) != 1 or op.needs or op.result.region is not loop.body:
        return None
    shapes = (*inside[0].shape, *op.result.shape)
    if not all(is_outside(size, loop.body) for size in shapes) or max(inside[0].rank, op.result.rank) >= MAX_RANK:
        return None
    definition, (changing,) = op.definition, inside
    if not definition.batch or definition.writes or changing.is_list or op.result.is_list:
        return None
    if any(value.region is loop.body for value in op.size_inputs()):
        return None
    if definition.locate and changing is not op.operands[0]:
        # A bad index fails in one place or the other, but must not get ahead of an assertion.
        return None if loop.op.has_effects else changing
    stretches = definition.locate and not is_modest(changing, op.result)
    return None if op.can_fail or stretches else changing


def is_modest(held: Value, new: Value, growth: int = MAX_GROWTH) -> bool:
    """Whether stacking `new` beside a stack of `held` takes little more memory, whatever their symbols come to."""

    def factor(value: Value) -> int:
        return max(math.prod(size for size in value.shape if isinstance(size, int)), 1)

    def open_sizes(value: Value) -> Counter[Size]:
        return Counter(size for size in value.shape if not isinstance(size, int))

    return open_sizes(new) <= open_sizes(held) and factor(new) <= growth * factor(held)


def apply_to_stack(rewriter: Rewriter, ops: Sequence[Op], source: Value, stack: Value) -> Value:
    """The stack of the last op's results, given that of `source`. Each op takes the result of the one before."""

    def one_trip(row: Value) -> list[Value]:
        trip = Rewriter(rewriter.builder)
        trip.values = {value: rewriter.value(value) for op in ops for value in op.inputs} | {source: row}
        for op in ops:
            trip.visit(op)
        return [trip.value(ops[-1].result if ops else source)]

    return vectorise(rewriter.builder, one_trip, stack.shape[0], [stack])[0]
