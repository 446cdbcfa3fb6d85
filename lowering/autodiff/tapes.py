"""Decides which values of each loop and branch are taped, and which the reverse pass computes again.

A tape is a list with a slot for each trip, which the branches of a trip share; outside loops, a branch has one slot.
In a loop of scalars, a tape of scalars or small tensors is flat instead: a tensor with a row for each trip, or for a
branch the value itself.

Everything that could be worth taping gets a tape. Those that the reverse pass turns out not to read are dead carries,
which `simplify` removes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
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
from tfc.dialects.core.types import MAX_RANK, map_sizes
from tfc.lowering.autodiff.activity import Activity
from tfc.lowering.autodiff.cuts import least_cut
from tfc.lowering.autodiff.rewinding import Rewinding
from tfc.lowering.liveness import reach
from tfc.lowering.loops.analysis import is_outside, later_versions
from tfc.lowering.raising.planning import is_math
from tfc.lowering.scalar.registers import MAX_ELEMENTS, is_scalar_loop, is_small

MAX_RECOMPUTED_COST = 5
# A slice is read again from its taped source, with no copy, if that is at most this many times as large.
MAX_TAPED_EXCESS = 4


@dataclass(frozen=True)
class Tape:
    """`handle` stands for the list, as if it were one more result of the op that owns the region."""

    item: Value | Symbol
    handle: Value
    slot: Value | None
    """A handle for the number of the trip, unless the tape is for one run of a branch."""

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
        self.slots: dict[Region, Value] = {}
        """A handle for the number of each loop's current trip."""
        self.kept: set[Op] = set()
        """The ops whose results are read from tapes."""
        earlier: dict[Value, list[Value]] = defaultdict(list)
        for value, heirs in later_versions(region).items():
            for heir in heirs:
                earlier[heir].append(value)
        self._written = reach([op.operands[0] for op in region.walk() if op.definition.writes], earlier)
        self._level: dict[Value, int] = {}
        """The depth of the innermost loop that a value changes with."""
        self._bulky: set[Value] = set()
        """The values that are taped, or computed from taped values as large as themselves."""
        for op in region.ops:
            self._plan_regions(op, body=None, is_scalar=False)

    def handles(self, op: Op) -> list[Value]:
        """The tapes that a loop or a branch starts, and gives as further results."""
        tapes = [tape for region in op.regions for tape in self.of.get(region, ())]
        if scf.is_branch(op):
            return [tape.handle for tape in tapes if not tape.slot]
        return [
            *(tape.handle for tape in tapes),
            *(each for region in op.regions for inner in region.ops for each in self.passing(inner)),
        ]

    def passing(self, op: Op) -> list[Value]:
        """For a branch, the tapes of the loop around it that go through it."""
        regions = op.regions if scf.is_branch(op) else ()
        own = [tape.handle for region in regions for tape in self.of.get(region, ()) if tape.slot]
        return [*own, *(each for region in regions for inner in region.ops for each in self.passing(inner))]

    def _plan_regions(self, op: Op, body: Region | None, is_scalar: bool) -> None:
        """`body` is that of the innermost loop around the op."""
        if not self.activity.involves(op):
            return
        if loop := scf.Loop.of(op):
            self._level.update(dict.fromkeys(loop.body.arguments, loop.body.depth))
            self.slots[loop.body] = Value(TensorType(i64), loop.body)
            self._plan(op, loop.body, loop.body, self.may_flatten and (is_scalar_loop(loop) or _writes_elements(loop)))
            if op.definition is scf.while_op:
                self.trips[op] = Value(TensorType(i64), op.results[0].region)
        elif scf.is_branch(op):
            for branch in op.regions:
                self._plan(op, branch, body, is_scalar)

    def _plan(self, owner: Op, region: Region, body: Region | None, is_scalar: bool) -> None:
        carries, loop_depth = scf.Loop(owner).carries if region is body else (), body.depth if body else 0
        values, handles = list(carries), list[Value]()
        self._bulky.update(carries)
        for op in region.ops:
            level = max((self._level.get(value, 0) for value in op.inputs), default=0)
            self._level.update(dict.fromkeys(op.results, level))
            self._plan_regions(op, body, is_scalar)
            if op in self.trips:
                handles.append(self.trips[op])
            if op in self.rewinding.writes:
                undo = self.overwritten[op] = _overwritten(op, region, owner)
                handles += [undo.part, *undo.starts.values()]
            if op in self.rewinding.rereads or self._reads_settled(op, loop_depth):
                continue
            if op not in self.segments and op.results and self._is_worth_taping(op, level < loop_depth, is_scalar):
                self.kept.add(op)
                values += op.results
                handles += self.handles(op)
            if op in self.kept or op in self.segments or self._reads_bulk(op):
                self._bulky.update(op.results)
        if is_scalar:
            cut = least_cut(region, set(values), self.rewinding.rereads, self.activity)
            for value in (op.results[0] for op in region.ops if op not in self.kept and op.results and not op.regions):
                if value.op and value in cut and _fits_a_row(value.type):
                    self.kept.add(value.op)
                    values.append(value)

        def tape(item: Value | Symbol, type: Type) -> Tape:
            home, slot = owner.results[0].region, self.slots[body] if body else None
            if is_scalar and _fits_a_row(type):
                return Tape(item, Value(_stacked(type, owner), home), slot if region is body else None)
            outside = map_sizes(type, lambda size: size if is_outside(size, body or region) else UNKNOWN)
            return Tape(item, Value(ListType(outside), home), slot)

        sizes = [tape(symbol, TensorType(i64)) for value in values for symbol in value.bound_symbols()]
        items = [*(tape(value, value.type) for value in values), *(tape(each, declared_type(each)) for each in handles)]
        self.of[region] = [*sizes, *items]

    def _reads_settled(self, op: Op, loop_depth: int) -> bool:
        """Whether an inner loop reads a part of a tensor that is never written again, and so is taped with no copy."""
        if op.definition not in (tensor.slice, tensor.gather):
            return False
        return op.operands[0].region.depth < loop_depth and op.operands[0] not in self._written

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


def _writes_elements(loop: scf.Loop) -> bool:
    writes = (op for op in loop.body.ops if op.definition is tensor.update and not is_small(op.result))
    return any(op.operands[1].type.leaf.count == 1 for op in writes)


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
