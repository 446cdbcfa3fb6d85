"""Decides which values of each loop and branch are taped, and which the reverse pass computes again.

A tape is a list with a slot for each trip, or one slot for a branch. Everything that could be worth taping gets one;
the tapes that the reverse pass turns out not to read are dead carries, which `simplify` removes.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tfc.dialects import ad, scf, tensor
from tfc.dialects.core import ListType, Op, Region, Symbol, TensorType, Type, Value, i64
from tfc.dialects.core.sizes import divide_exactly
from tfc.lowering.autodiff.activity import Activity

MAX_RECOMPUTED_COST = 5
# A slice is read again from its taped source, with no copy, if that is at most this many times as large.
MAX_TAPED_EXCESS = 4


@dataclass(frozen=True)
class Tape:
    """`handle` stands for the list, as if it were one more result of the op that owns the region."""

    item: Value | Symbol
    handle: Value


class Tapes:
    def __init__(self, region: Region, activity: Activity, segments: Collection[Op | None]) -> None:
        self.activity, self.segments = activity, segments
        self.of: dict[Region, list[Tape]] = {}
        """The tapes of each region that is reversed. Sizes come before the values that have them."""
        self.trips: dict[Op, Value] = {}
        """A handle for the trip count of each `while`."""
        self.kept: set[Op] = set()
        """The ops whose results are read from tapes."""
        self._level: dict[Value, int] = {}
        """The depth of the innermost loop that a value changes with."""
        self._bulky: set[Value] = set()
        """The values that are taped, or computed from taped values as large as themselves."""
        for op in region.ops:
            self._plan_regions(op, loop_depth=0)

    def handles(self, op: Op) -> list[Value]:
        return [tape.handle for region in op.regions for tape in self.of.get(region, ())]

    def _plan_regions(self, op: Op, loop_depth: int) -> None:
        if not self.activity.involves(op):
            return
        if loop := scf.Loop.of(op):
            self._level.update(dict.fromkeys(loop.body.arguments, loop.body.depth))
            self._plan(op, loop.body, loop.carries, loop.body.depth)
            if op.definition is scf.while_op:
                self.trips[op] = Value(TensorType(i64), op.results[0].region)
        elif scf.is_branch(op):
            for branch in op.regions:
                self._plan(op, branch, (), loop_depth)

    def _plan(self, owner: Op, region: Region, carries: Sequence[Value], loop_depth: int) -> None:
        values = list(carries)
        self._bulky.update(carries)
        for op in region.ops:
            level = max((self._level.get(value, 0) for value in op.inputs), default=0)
            self._level.update(dict.fromkeys(op.results, level))
            self._plan_regions(op, loop_depth)
            if op in self.trips:
                values.append(self.trips[op])
            if op not in self.segments and op.results and self._is_worth_taping(op, level < loop_depth):
                self.kept.add(op)
                values += [*op.results, *self.handles(op)]
            if op in self.kept or op in self.segments or self._reads_bulk(op):
                self._bulky.update(op.results)

        def tape(item: Value | Symbol, type: Type) -> Tape:
            return Tape(item, Value(ListType(scf.seen_outside(type, region)), owner.results[0].region))

        sizes = [tape(symbol, TensorType(i64)) for value in values for symbol in value.bound_symbols()]
        self.of[region] = [*sizes, *(tape(value, value.type) for value in values)]

    def _reads_bulk(self, op: Op) -> bool:
        stretches = isinstance(op.definition, tensor.Elementwise) or op.definition is tensor.broadcast
        return any(
            operand in self._bulky and not (stretches and _is_stretched(operand, op.result)) for operand in op.operands
        )

    def _is_worth_taping(self, op: Op, is_invariant: bool) -> bool:
        definition = op.definition
        if definition in (ad.stop, *ad.CUSTOM) or not (op.operands or op.regions):
            return False
        if op.regions or len(op.results) > 1:
            return True
        if op.results[0].rank and op.results[0].elements is not None:
            return False
        # To read a part of a changing buffer again, every trip would need a copy of all of it.
        if op.operands[0].is_list:
            return op.operands[0] in self._bulky or op.result.is_list
        if definition.locate and not definition.writes:
            return op.operands[0] in self._bulky and _is_narrow(op)
        if is_invariant:
            return False
        if isinstance(definition, tensor.Elementwise):
            return definition.cost > MAX_RECOMPUTED_COST and bool(op.result.rank) and self._reads_bulk(op)
        return definition is not tensor.concat


def _is_stretched(operand: Value, result: Value) -> bool:
    return operand.type.leaf.count != result.type.leaf.count


def _is_narrow(read: Op) -> bool:
    if read.definition not in (tensor.slice, tensor.gather):
        return False
    excess = divide_exactly(read.operands[0].type.leaf.count, read.result.type.leaf.count)
    return not isinstance(excess, int) or excess > MAX_TAPED_EXCESS
