"""Shares the trips of a loop among threads, if none touches what another writes.

The loop becomes a parallel loop over blocks of trips. Their number follows from the sizes alone, and each block has a
total of its own for each reduction, so the number of threads changes no bit.
"""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import scf, tensor
from tfc.dialects.core import Function, Op, Region, Rewriter, Size, Value, as_size, i64
from tfc.dialects.core.sizes import UNKNOWN
from tfc.lowering import tuning
from tfc.lowering.loops.analysis import index_of, is_outside, journaled, loops_in, replaced
from tfc.lowering.raising.accesses import Dependences, follow
from tfc.lowering.raising.reductions import Reduction, find_reductions, neutral
from tfc.lowering.scalar.facts import Facts
from tfc.lowering.scalar.registers import is_scalar_loop, is_small, is_view

GUESSED_COUNT = 16
"""For the trips of a loop, or the size of a tensor, that the data decides."""


def share_trips(function: Function) -> Function:
    """Cuts each outermost loop with independent trips into blocks for the threads."""
    tops = set(function.body.ops)
    candidates = {loop.op for loop in loops_in(function.body) if _is_candidate(loop, loop.op in tops)}
    if not candidates:
        return function
    facts, variables, taken = Facts(function.body), journaled(function.body), set[Op]()
    shared: dict[Op, dict[int, Reduction]] = {}
    for op in facts.walk(function.body):
        if op in candidates and op not in taken and variables.isdisjoint(op.operands):
            reductions = _reductions_if_independent(scf.Loop(op), facts)
            shared |= {} if reductions is None else {op: reductions}
        if op in shared or (op.definition is scf.for_op and op.attrs["parallel"]):
            taken.update(op.regions[0].walk())
    return _Sharer(shared).function(function) if shared else function


def _is_candidate(loop: scf.Loop, is_outermost: bool) -> bool:
    if not loop.bounds or loop.bounds[0].dtype is not i64 or loop.op.attrs["parallel"] or not loop.carries:
        return False
    work = _work(loop.body, loop) * (as_size(loop.bounds[1]) - as_size(loop.bounds[0]))
    is_light = isinstance(work, int) and work < 2 * tuning.SHARED_TRIPS_WORK
    ops = list(loop.body.walk())
    is_long = is_outermost or any(map(scf.Loop.of, ops)) or not is_scalar_loop(loop)
    is_nested = any(op.definition is scf.for_op and op.attrs["parallel"] for op in ops)
    return is_long and not (is_light or is_nested or any(value.is_list for value in loop.op.inputs))


def _reductions_if_independent(loop: scf.Loop, facts: Facts) -> dict[int, Reduction] | None:
    reductions = {
        at: each
        for at, each in find_reductions(loop).items()
        if not loop.carries[at].rank or is_small(loop.carries[at])
    }
    histories = [follow(loop, at) for at in range(len(loop.carries)) if at not in reductions]
    with facts.inside(loop.op, loop.body):
        dependences = Dependences(loop, facts)
        return reductions if all(history and dependences.allow_any_order(history) for history in histories) else None


def _cost(op: Op) -> int:
    return op.definition.cost if isinstance(op.definition, tensor.Elementwise) else 1


def _work(region: Region, shared: scf.Loop) -> Size:
    """Roughly how many instructions the region takes, in sizes that are known before the shared loop."""
    return sum(_work_of(op, shared) for op in region.ops)


def _work_of(op: Op, shared: scf.Loop) -> Size:
    def known(size: Size) -> Size:
        index = index_of(shared)
        ends = (
            [replaced(size, index, as_size(bound)) for bound in shared.bounds] if index and size != UNKNOWN else [size]
        )
        guess = size if ends[0] == ends[-1] else sum(ends)
        return guess if size != UNKNOWN and is_outside(guess, shared.body) else GUESSED_COUNT

    if loop := scf.Loop.of(op):
        trips = known(as_size(loop.bounds[1]) - as_size(loop.bounds[0])) if loop.bounds else GUESSED_COUNT
        return trips * _work(loop.body, shared)
    if op.regions:
        return sum(_work(region, shared) for region in op.regions)
    values = op.operands[1:2] if op.definition.writes else () if is_view(op) else (*op.operands, *op.results)
    work: Size = _cost(op)
    for size in max((value.shape for value in values if not value.is_list), key=len, default=()):
        work *= known(size)
    return work


class _Sharer(Rewriter):
    def __init__(self, shared: dict[Op, dict[int, Reduction]]) -> None:
        super().__init__()
        self.shared = shared

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.shared:
            return self.copy(op)
        loop, builder, reductions = scf.Loop(op), self.builder, self.shared[op]
        start, stop, *initial = self.operands(op)
        # A count that wraps round makes one block, which is still right.
        trips = tensor.select(start < stop, stop - start, 0)
        wanted = tensor.minimum(
            trips * builder.size(self.size(_work(loop.body, loop))) // tuning.SHARED_TRIPS_WORK, trips
        )
        if not is_scalar_loop(loop):
            wanted = tensor.select(trips < tuning.MIN_SHARED_KERNEL_TRIPS, 1, wanted)
        count = tensor.maximum(tensor.minimum(wanted, tuning.MAX_SHARED_BLOCKS), 1)
        length, longer = trips // count, trips % count

        def edge(block: Value) -> Value:
            return tensor.select(tensor.eq(block, count), stop, start + block * length + tensor.minimum(block, longer))

        def run_block(block: Value, *carries: Value) -> list[Value]:
            starts = [
                tensor.broadcast_to(neutral(reductions[at].combine, x), x.shape[1:]) if at in reductions else x
                for at, x in enumerate(carries)
            ]
            results = scf.for_(edge(block), edge(block + 1), starts, self.bodies(op)[0])
            return [tensor.update_row(carries[at], block, x) if at in reductions else x for at, x in enumerate(results)]

        given = [
            tensor.full(builder, [as_size(count), *x.shape], 0, x.dtype) if at in reductions else x
            for at, x in enumerate(initial)
        ]
        results = list(builder.emit(scf.for_op, [builder.size(0), count, *given], {"parallel": True}, [run_block]))
        for at, reduction in reductions.items():
            total = tensor.REDUCERS[reduction.combine](results[at], axes=[0])
            results[at] = tensor.COMBINERS[reduction.combine](initial[at], total)
        return results
