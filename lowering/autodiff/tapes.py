"""Decides which values of each loop and branch are taped, and which the reverse pass computes again.

A tape is a list with a slot for each trip, or one slot for a branch. In a loop of scalars, a tape of scalars or small
tensors is flat instead: a tensor with a row for each trip, or for a branch the value itself. Everything that could be
worth taping gets one; the tapes that the reverse pass turns out not to read are dead carries, which `simplify` removes.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tfc.dialects import ad, scf, tensor
from tfc.dialects.core import (
    UNKNOWN,
    ListType,
    Op,
    Region,
    Size,
    Symbol,
    TensorType,
    Type,
    Value,
    as_size,
    declared_type,
    i64,
)
from tfc.dialects.core.sizes import divide_exactly, symbols, typical
from tfc.dialects.core.types import MAX_RANK
from tfc.lowering.autodiff.activity import Activity
from tfc.lowering.autodiff.cuts import least_cut
from tfc.lowering.autodiff.rewinding import Rewinding
from tfc.lowering.raising.planning import is_math
from tfc.lowering.scalar.registers import MAX_ELEMENTS, is_scalar_loop

MAX_RECOMPUTED_COST = 5
# A slice is read again from its taped source, with no copy, if that is at most this many times as large.
MAX_TAPED_EXCESS = 4


@dataclass(frozen=True)
class Tape:
    """`handle` stands for the list, as if it were one more result of the op that owns the region."""

    item: Value | Symbol
    handle: Value

    @property
    def is_flat(self) -> bool:
        return not self.handle.is_list


@dataclass(frozen=True)
class Overwritten:
    """Handles for what it takes to undo a write: the old part, and those of its starts that ops of the trip compute."""

    part: Value
    starts: dict[int, Value]


class Tapes:
    def __init__(
        self, region: Region, activity: Activity, segments: Collection[Op | None], may_flatten: bool = True
    ) -> None:
        self.activity, self.segments, self.may_flatten = activity, segments, may_flatten
        self.rewinding = Rewinding(region, activity, segments)
        self.overwritten: dict[Op, Overwritten] = {}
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
            self._plan_regions(op, loop_depth=0, is_scalar=False)

    def handles(self, op: Op) -> list[Value]:
        return [tape.handle for region in op.regions for tape in self.of.get(region, ())]

    def _plan_regions(self, op: Op, loop_depth: int, is_scalar: bool) -> None:
        if not self.activity.involves(op):
            return
        if loop := scf.Loop.of(op):
            self._level.update(dict.fromkeys(loop.body.arguments, loop.body.depth))
            self._plan(op, loop.body, loop.carries, loop.body.depth, self.may_flatten and is_scalar_loop(loop))
            if op.definition is scf.while_op:
                self.trips[op] = Value(TensorType(i64), op.results[0].region)
        elif scf.is_branch(op):
            for branch in op.regions:
                self._plan(op, branch, (), loop_depth, is_scalar)

    def _plan(self, owner: Op, region: Region, carries: Sequence[Value], loop_depth: int, is_scalar: bool) -> None:
        values, handles = list(carries), list[Value]()
        self._bulky.update(carries)
        for op in region.ops:
            level = max((self._level.get(value, 0) for value in op.inputs), default=0)
            self._level.update(dict.fromkeys(op.results, level))
            self._plan_regions(op, loop_depth, is_scalar)
            if op in self.trips:
                handles.append(self.trips[op])
            if op in self.rewinding.writes:
                undo = self.overwritten[op] = _overwritten(op, region, owner)
                handles += [undo.part, *undo.starts.values()]
            if op in self.rewinding.rereads:
                continue
            if op not in self.segments and op.results and self._is_worth_taping(op, level < loop_depth, is_scalar):
                self.kept.add(op)
                values += op.results
                handles += self.handles(op)
            if op in self.kept or op in self.segments or self._reads_bulk(op):
                self._bulky.update(op.results)
        if is_scalar:
            cut = least_cut(region, set(values), self.rewinding.rereads, self.activity)
            for op in region.ops:
                if (
                    op not in self.kept
                    and not op.regions
                    and op.results
                    and op.results[0] in cut
                    and _fits_a_row(op.result.type)
                ):
                    self.kept.add(op)
                    values.append(op.result)

        def tape(item: Value | Symbol, type: Type) -> Tape:
            is_flat = is_scalar and _fits_a_row(type)
            held = _stacked(type, owner) if is_flat else ListType(scf.seen_outside(type, region))
            return Tape(item, Value(held, owner.results[0].region))

        sizes = [tape(symbol, TensorType(i64)) for value in values for symbol in value.bound_symbols()]
        items = [*(tape(value, value.type) for value in values), *(tape(each, declared_type(each)) for each in handles)]
        self.of[region] = [*sizes, *items]

    def _reads_bulk(self, op: Op) -> bool:
        stretches = isinstance(op.definition, tensor.Elementwise) or op.definition is tensor.broadcast
        return any(
            operand in self._bulky and not (stretches and _is_stretched(operand, op.result)) for operand in op.operands
        )

    def _is_worth_taping(self, op: Op, is_invariant: bool, is_scalar: bool) -> bool:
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
        if isinstance(definition, tensor.Elementwise) and is_scalar:
            return is_math(op)
        if isinstance(definition, tensor.Elementwise):
            return definition.cost > MAX_RECOMPUTED_COST and bool(op.result.rank) and self._reads_bulk(op)
        return definition is not tensor.concat


def _fits_a_row(type: Type) -> bool:
    return (
        isinstance(type, TensorType)
        and type.is_static
        and 0 < typical(type.count) <= MAX_ELEMENTS
        and type.rank < MAX_RANK
    )


def _stacked(type: Type, owner: Op) -> Type:
    if not (loop := scf.Loop.of(owner)):
        return type
    bounds = [bound.constant for bound in loop.bounds if bound.constant is not None]
    return type.with_shape((max(int(bounds[1]) - int(bounds[0]), 0) if len(bounds) == 2 else UNKNOWN, *type.leaf.shape))


def _overwritten(write: Op, region: Region, owner: Op) -> Overwritten:
    index = region.arguments[0] if owner.definition is scf.for_op else None

    def is_computed(start: Size) -> bool:
        return any(symbol.value.region is region and symbol.value is not index for symbol in symbols(start))

    starts = {
        axis: Value(TensorType(i64), region) for axis, start in enumerate(write.attrs["starts"]) if is_computed(start)
    }
    return Overwritten(Value(scf.seen_outside(write.operands[1].type, region), region), starts)


def _is_stretched(operand: Value, result: Value) -> bool:
    return operand.type.leaf.count != result.type.leaf.count


def _is_narrow(read: Op) -> bool:
    if read.definition not in (tensor.slice, tensor.gather):
        return False
    source, part = read.operands[0], read.result
    excess = divide_exactly(source.type.leaf.count, part.type.leaf.count)
    if isinstance(excess, int):
        return excess > MAX_TAPED_EXCESS
    # A slice that only trims the edges, as a stencil's does, has sizes that follow from its source's alone.
    trims = all(_origins(own) == _origins(whole) for own, whole in zip(part.shape, source.shape))
    is_large = typical(source.type.leaf.count) <= MAX_TAPED_EXCESS * typical(part.type.leaf.count)
    return not (read.definition is tensor.slice and trims and (is_large or not part.type.leaf.is_static))


def _origins(size: Size) -> set[Symbol]:
    """The symbols that a size is computed from, through clamps and the like."""
    found = set()
    for symbol in symbols(size):
        op = symbol.value.op
        if symbol.axis is None and op and op.definition in (tensor.maximum, tensor.minimum, tensor.meet):
            found |= {origin for operand in op.operands for origin in _origins(as_size(operand))}
        else:
            found.add(symbol)
    return found
