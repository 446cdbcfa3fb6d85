"""Follows a batch axis through a function, to find the ops that can run on a share of the batch's rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from tfc.dialects import scf, tensor
from tfc.dialects.core import Op, Region, Shape, Size, Value, product
from tfc.dialects.core.sizes import divide_exactly


def _links(op: Op) -> list[tuple[dict[Value, int], bool]]:
    """The op's links that take one axis of each value, with whether the op sums along them."""
    found = op.definition.links(op)
    return [(dict(places), is_summed) for places, is_summed in found if len(set(places)) == len(dict(places))]


class Place(NamedTuple):
    """Where a value has the batch: along `axis`, with `inner` elements for each row if a reshape has merged axes."""

    axis: int
    inner: Size = 1


class Batch:
    """`places` has the values that hold the rows apart, and `partial` those that are sums over the rows."""

    def __init__(self, body: Region, seed: Value, axis: int) -> None:
        self.size = seed.shape[axis]
        self.places = {seed: Place(axis)}
        self.partial: set[Value] = set()
        self.links = cache(_links)
        touching: dict[Value, list[Op]] = defaultdict(list)
        for op in body.walk():
            for value in (
                [v for names in scf.passed_on(op) for v in names] if op.regions else (*op.operands, *op.results)
            ):
                touching[value].append(op)
        pending = [seed]
        while pending:
            known = pending.pop()
            for value, place in [found for op in touching[known] for found in self._implied(op, known)]:
                if value not in self.places:
                    self.places[value] = place
                    pending.append(value)

    def _implied(self, op: Op, known: Value) -> Iterator[tuple[Value, Place]]:
        place = self.places[known]
        if op.regions:
            yield from ((value, place) for names in scf.passed_on(op) if known in names for value in names)
        elif op.definition is tensor.reshape:
            other = op.result if known is op.operands[0] else op.operands[0]
            if not op.needs and (moved := self._reshaped(place, known.shape, other.shape)):
                yield other, moved
        else:
            for axes, _ in self.links(op):
                if axes.get(known) == place.axis:
                    yield from ((value, Place(axis, place.inner)) for value, axis in axes.items())

    def _reshaped(self, place: Place, old: Shape, new: Shape) -> Place | None:
        stride = place.inner * product(old[place.axis + 1 :])
        for axis, size in enumerate(new):
            inner = divide_exactly(stride, product(new[axis + 1 :]))
            if inner is not None and divide_exactly(size, self.size * inner) is not None:
                return Place(axis, inner)
        return None

    def touches(self, op: Op) -> bool:
        return any(value in self.places for value in (*op.inputs, *op.results))

    def admits(self, op: Op) -> bool:
        """Whether the op is right on each share. Ops must be asked about in order, since this finds partial sums."""
        if op.regions:
            return self._admits_regions(op)
        if any(operand in self.partial for operand in op.operands):
            return self._admits_partial(op)
        placed = {value: self.places[value] for value in (*op.operands, *op.results) if value in self.places}
        if not placed:
            return not op.has_effects or op.definition is tensor.assertion
        if op.definition is tensor.reshape:
            return len(placed) == 2 and dict(self._implied(op, op.operands[0])) == {op.result: placed[op.result]}
        inner = next(iter(placed.values())).inner
        for axes, is_summed in self.links(op):
            if placed == {value: Place(axis, inner) for value, axis in axes.items()}:
                self.partial.update(op.results if is_summed else ())
                return True
        return False

    def _admits_partial(self, op: Op) -> bool:
        """A linear function of partial sums is a partial sum."""
        is_linear = any(len(group) == len(op.operands) for group in op.definition.linear(op))
        is_linear = (
            is_linear and len(op.results) == 1 and not op.result.is_list and op.result.dtype is op.operands[0].dtype
        )
        if not is_linear or op.result in self.places or not all(map(self._is_summand, op.operands)):
            return False
        self.partial.add(op.result)
        return True

    def _is_summand(self, value: Value) -> bool:
        return value not in self.places and (value in self.partial or tensor.is_zero(value))

    def _admits_regions(self, op: Op) -> bool:
        loop, groups = scf.Loop.of(op), scf.passed_on(op)
        if not (loop or scf.is_branch(op)) or any(len({self.places.get(v) for v in names}) > 1 for names in groups):
            return False
        if any(value in self.places and value.bound_symbols() for names in groups for value in names[2 * bool(loop) :]):
            return False
        for names in groups if loop else ():
            if self._is_summand(names[0]) and self._gathers_rows(names[1], names[-1]):
                self.partial.update(names[2:])
        if not all(self.admits(inner) for region in op.regions for inner in region.ops):
            return False
        shown = [value for region in op.regions for inner in region.ops for value in inner.size_inputs()]
        if not self.partial.isdisjoint([*scf.deciders(op), *shown]):
            return False
        return all(self.partial.isdisjoint(names) or (loop and self._stays_partial(names)) for names in groups)

    def _stays_partial(self, names: list[Value]) -> bool:
        return self._is_summand(names[0]) and self.partial.issuperset(names[1:])

    def _gathers_rows(self, yielded: Value, carry: Value) -> bool:
        """A guess that a carry is a running sum over the rows, which `_stays_partial` then has to bear out."""
        pending, seen = [yielded], set()
        while pending:
            value = pending.pop()
            if value in self.places:
                return carry.dtype.is_float
            if value not in seen and value.op and value.region.depth >= carry.region.depth:
                seen.add(value)
                pending += value.op.inputs if value.op.regions else value.op.operands
        return False
