"""Writes out the short loops of scalars inside other loops, so that their indices become numbers."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import scf
from tfc.dialects.core import Function, Op, Rewriter, Size, Symbol, Value, as_size
from tfc.dialects.core.sizes import substitute, symbols
from tfc.lowering.loops.analysis import index_of, loops_in
from tfc.lowering.scalar.registers import is_small, is_view
from tfc.lowering.simplify import simplify

MAX_TRIPS = 7
MAX_OPS = 400
"""The most that one loop, with those inside it, may grow to."""


def unroll_loops(function: Function) -> Function:
    """Unrolls inner loops of a few trips that work on scalars and small tensors."""
    inner = {loop.op for outer in loops_in(function.body) for loop in loops_in(outer.body)}
    short = {op for op in inner if (size := _unrolled_size(op, {})) is not None and size <= MAX_OPS}
    short |= {loop.op for op in short for loop in loops_in(op.regions[0])}
    return simplify(_Unroller(short).function(function)) if short else function


def _unrolled_size(op: Op, indices: dict[Symbol, int]) -> int | None:
    """How many ops it comes to, given the indices of the loops around it. None if it is not to be unrolled."""

    def known(size: Size) -> int | None:
        return int(substitute(size, indices.__getitem__)) if indices.keys() >= set(symbols(size)) else None

    def total(sizes: Sequence[int | None]) -> int | None:
        return None if None in sizes else sum(filter(None, sizes))

    if scf.is_branch(op):
        return total([_unrolled_size(inner, indices) for region in op.regions for inner in region.ops])
    if not (loop := scf.Loop.of(op)):
        parts = op.operands[1:] if op.definition.writes else op.results
        is_light = all(not value.is_list and (not value.rank or is_small(value)) for value in parts)
        return None if op.regions or not (is_light or is_view(op)) else 1
    index, bounds = index_of(loop), [known(as_size(bound)) for bound in loop.bounds]
    if not index or bounds[0] is None or bounds[1] is None or bounds[1] - bounds[0] > MAX_TRIPS:
        return None
    size = 0
    for trip in range(bounds[0], bounds[1]):
        more = total([_unrolled_size(inner, {**indices, index: trip}) for inner in loop.body.ops])
        if more is None or (size := size + more) > MAX_OPS:
            return None
    return size


class _Unroller(Rewriter):
    def __init__(self, short: set[Op]) -> None:
        super().__init__()
        self.short = short

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.short or op.definition is not scf.for_op:
            return self.copy(op)
        start, stop, *carries = self.operands(op)
        if start.constant is None or stop.constant is None or int(stop.constant) - int(start.constant) > MAX_TRIPS:
            return self.copy(op)
        for trip in range(int(start.constant), int(stop.constant)):
            carries = self.inline(op.regions[0], self.builder.constant(trip, start.dtype), *carries)
        return carries
