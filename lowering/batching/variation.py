"""Finds the values of a region that differ from lane to lane, and whether its lanes can run in step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence

from tfc.dialects import ad, lists, scf, tensor
from tfc.dialects.core import Op, Region, Value
from tfc.dialects.core.ir import sizes_in
from tfc.dialects.core.sizes import symbols
from tfc.dialects.core.types import MAX_RANK
from tfc.lowering.liveness import reach

MAX_MERGED_ELEMENTS = 36
"""Lanes that part ways are merged by copying whole tensors. Above this size, a write to one element is not worth it."""


class Variation:
    """For a region whose arguments all differ by lane, or else whose `sources` do. The `shared` values never do."""

    def __init__(self, region: Region, sources: Sequence[Value] | None = None, shared: Container[Value] = ()) -> None:
        self.region = region
        users: dict[Value, list[Value]] = defaultdict(list)
        for op in region.walk():
            for source, user in _flows(op):
                users[source] += [] if user in shared else [user]
        self.varying = reach(region.arguments if sources is None else sources, users)

    def involves(self, op: Op) -> bool:
        return not self.varying.isdisjoint((*op.inputs, *op.results))

    def diverges(self, op: Op) -> bool:
        """Whether lanes may take different branches of the op, or different numbers of trips."""
        return _is_control_flow(op) and not self.varying.isdisjoint(scf.deciders(op))

    def moves(self, attribute: object) -> bool:
        return not self.varying.isdisjoint(_scalars_in(attribute))

    @property
    def runs_in_step(self) -> bool:
        """Whether each value has one shape in all lanes, and each list one length, so that one op serves all."""
        return all(self._keeps_step(op) for op in self.region.walk() if self.involves(op))

    def _keeps_step(self, op: Op) -> bool:
        kinds = op.definition.attributes
        if any(self.moves(attribute) and not kinds[name].is_position for name, attribute in op.attrs.items()):
            return False
        if any(value.rank >= MAX_RANK - 1 for value in (*op.operands, *op.results)):
            return False
        is_open = any(result.is_list or result.bound_symbols() for result in op.results)
        if self.diverges(op):
            return not is_open and not any(_patches(inner) for region in op.regions for inner in region.walk())
        if op.regions:
            return _is_control_flow(op) or op.definition in ad.CUSTOM
        if any(value.is_list for value in (*op.operands, *op.results)):
            return bool(op.definition.batch) or self.varying.isdisjoint(op.results)
        return not is_open or self.varying.isdisjoint(op.results)


def _is_control_flow(op: Op) -> bool:
    return bool(scf.Loop.of(op)) or scf.is_branch(op)


def _patches(op: Op) -> bool:
    """Whether the op writes a part of a large tensor that it did not just make."""
    if not op.definition.writes or op.operands[0].made_by(tensor.broadcast):
        return False
    count = op.result.type.leaf.count
    return not isinstance(count, int) or count > MAX_MERGED_ELEMENTS


def _scalars_in(attribute: object) -> list[Value]:
    """The sizes of tensors are left out: while the lanes are in step, those are the same in all."""
    return [symbol.value for size in sizes_in(attribute) for symbol in symbols(size) if symbol.axis is None]


def _flows(op: Op) -> Iterator[tuple[Value, Value]]:
    """Pairs of a value and one that differs by lane if it does."""
    if loop := scf.Loop.of(op):
        # A counter is the same in all the lanes that are still running, even where they stop at different counts.
        for region in op.regions:
            for initial, yielded, carry in zip(loop.initial, loop.yields, loop.carries_in(region)):
                yield from ((initial, carry), (yielded, carry))
        yield from zip(loop.carries, op.results)
        yield from zip(loop.bounds[:1], loop.body.arguments)
        sources = scf.deciders(op)
    elif scf.is_branch(op):
        yield from (pair for region in op.regions for pair in zip(region.results, op.results))
        sources = scf.deciders(op)
    elif op.regions:
        sources = list(op.inputs)
        yield from ((source, argument) for source in sources for region in op.regions for argument in region.arguments)
    else:
        operands = () if op.definition in (lists.length, lists.has) else op.operands
        sources = [*operands, *_scalars_in(tuple(op.attrs.values()))]
    yield from ((source, result) for source in sources for result in op.results)
