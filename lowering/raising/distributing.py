"""Takes the costly terms of a sum out of a loop that has to run in order, into a second loop that can be raised.

The first loop then only records what the terms are made from, such as the variances under a likelihood's logarithms.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tfc.dialects import scf, tensor
from tfc.dialects.core import Function, Op, Rewriter, Value, as_size, i64
from tfc.lowering.liveness import reach
from tfc.lowering.loops.analysis import loops_in, stride
from tfc.lowering.raising.planning import MIN_TRIPS, is_math, moving_axes
from tfc.lowering.raising.reductions import find_reductions
from tfc.lowering.scalar.registers import count_of
from tfc.lowering.simplify import simplify

MAX_RECORDED = 4


@dataclass(frozen=True)
class _Split:
    sums: list[int]
    """The positions of the carries that move to the second loop."""
    ops: list[Op]
    recorded: list[Value]


def distribute(function: Function) -> Function:
    splits = {loop.op: split for loop in loops_in(function.body) if (split := _split(loop))}
    return simplify(_Distributor(splits).function(function)) if splits else function


def _split(loop: scf.Loop) -> _Split | None:
    body = loop.body
    if not loop.bounds or loop.bounds[0].dtype is not i64 or not any(map(is_math, body.ops)):
        return None
    trips = as_size(loop.bounds[1]) - as_size(loop.bounds[0])
    parts = [op for op in body.ops if op.definition in (tensor.slice, tensor.update)]
    # The records are no longer than a tensor that the loop goes through.
    if (isinstance(trips, int) and trips < MIN_TRIPS) or not any(
        stride(at, loop) for op in parts for at in op.attrs["starts"]
    ):
        return None
    sums = [at for at, each in find_reductions(loop).items() if each.combine == "add" and not loop.carries[at].rank]
    totals, movable = {loop.carries[at] for at in sums}, {op for op in body.ops if _is_movable(op, loop)}
    inputs = {result: op.inputs for op in body.ops for result in op.results}
    others = [value for at, value in enumerate(loop.yields) if at not in sums]
    core = reach([*others, *(value for op in body.ops if op.has_effects for value in op.inputs)], inputs)
    free = {body.arguments[0]}
    for op in body.ops:
        if op in movable and all(value in free or value.region is not body for value in op.inputs):
            free.add(op.result)

    moved = {
        value: used for value, used in inputs.items() if value.op in movable and (value in free or value not in core)
    }
    needed = reach([loop.yields[at] for at in sums], moved)
    ops = [op for op in body.ops if op in movable and op.result in needed and op.result in moved]
    local = (*loop.carries, *inputs)
    recorded = [value for value in local if value in needed and value not in moved and value not in totals]
    is_clean = totals.isdisjoint(reach(recorded, inputs)) and all(not x.is_list and not x.rank for x in recorded)
    gains = any(is_math(op) and op.result not in core for op in ops) and len(sums) < len(loop.carries)
    return _Split(sums, ops, recorded) if is_clean and gains and len(recorded) <= MAX_RECORDED else None


def _is_movable(op: Op, loop: scf.Loop) -> bool:
    if op.regions or len(op.results) != 1 or count_of(op.result) != 1:
        return False
    if op.definition is tensor.slice:
        return op.operands[0].region is not loop.body and len(moving_axes(op, loop) or ()) == 1
    is_scalar = isinstance(op.definition, tensor.Elementwise) or op.definition in (tensor.reshape, tensor.size)
    return (
        is_scalar
        and not op.can_fail
        and (
            op.definition is not tensor.reshape
            or (bool(op.operands[0].made_by(tensor.slice)) and _is_movable(op.operands[0].op or op, loop))
        )
    )


class _Distributor(Rewriter):
    def __init__(self, splits: dict[Op, _Split]) -> None:
        super().__init__()
        self.splits = splits

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not (split := self.splits.get(op)):
            return self.copy(op)
        loop, count, (start, stop, *initial) = scf.Loop(op), len(op.results), self.operands(op)
        trips = as_size(tensor.maximum(stop - start, 0))
        blanks = [tensor.full(self.builder, [trips], 0, value.dtype) for value in split.recorded]

        def first(index: Value, *carries: Value) -> list[Value]:
            results = self.inline(loop.body, index, *carries[:count])
            pairs = zip(carries[count:], split.recorded)
            return [*results, *(tensor.update_row(record, index - start, self.value(value)) for record, value in pairs)]

        def second(index: Value, *totals: Value) -> list[Value]:
            self.bind([loop.body.arguments[0], *(loop.carries[at] for at in split.sums)], [index, *totals])
            self.bind(split.recorded, [tensor.row(record, index - start) for record in results[count:]])
            for inner in split.ops:
                self.visit(inner)
            return [self.value(loop.yields[at]) for at in split.sums]

        results = scf.for_(start, stop, [*initial, *blanks], first)
        totals = dict(zip(split.sums, scf.for_(start, stop, [initial[at] for at in split.sums], second)))
        return [totals.get(at, result) for at, result in enumerate(results[:count])]
