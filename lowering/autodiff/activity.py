"""Finds the values that a gradient flows through. Every other value keeps a symbolic zero."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from tfc.dialects import ad, lists, scf, tensor
from tfc.dialects.core import Op, Region, Value
from tfc.lowering.liveness import reach


class Activity:
    """For the gradient of a region's first `count` results with respect to its arguments."""

    def __init__(self, region: Region, count: int = 1) -> None:
        sources: dict[Value, list[Value]] = defaultdict(list)
        users: dict[Value, list[Value]] = defaultdict(list)
        for op in region.walk():
            for source, user in _flows(op):
                if source.dtype.is_float and user.dtype.is_float:
                    sources[user].append(source)
                    users[source].append(user)
        self._region, self._sources, self._users = region, sources, users
        self.useful = reach(region.results[:count], sources)
        self.active = self.useful & reach(region.arguments, users)
        """The values that depend on an argument, and that the result depends on."""

    @cached_property
    def masked(self) -> set[Value]:
        """The values whose cotangent may be zero because the program did not use them. That zero must win over NaN."""
        unchosen = (value for op in self._region.walk() if self.involves(op) for value in self._may_be_unused(op))
        return reach(unchosen, self._sources)

    @cached_property
    def may_have_zero_tangent(self) -> set[Value]:
        """The same for forward mode: the values that the program may have chosen to make from constants alone."""
        return reach((value for op in self._region.walk() if self.involves(op) for value in _chosen(op)), self._users)

    def involves(self, op: Op) -> bool:
        return not self.active.isdisjoint(op.results)

    def carries(self, loop: scf.Loop) -> list[int]:
        """The positions of the carries that need a cotangent."""
        pairs = enumerate(zip(loop.carries, loop.op.results))
        return [at for at, pair in pairs if not self.active.isdisjoint(pair)]

    def _may_be_unused(self, op: Op) -> Iterator[Value]:
        if op.definition in ad.CHOOSERS or op.definition is lists.set_ or scf.is_branch(op):
            yield from op.inputs
        elif loop := scf.Loop.of(op):
            yield from op.inputs
            # What the last trip yields, or what the others do, may go nowhere.
            for carry, result, yielded in zip(loop.carries, op.results, loop.yields):
                if carry not in self.useful or result not in self.useful:
                    yield yielded


def _chosen(op: Op) -> Sequence[Value]:
    if loop := scf.Loop.of(op):
        return [*loop.carries, *op.results]
    return op.results if op.definition in ad.CHOOSERS or op.definition is lists.get or scf.is_branch(op) else ()


def differentiable_operands(op: Op) -> Iterable[int]:
    """The positions of the operands that the op's results have a derivative for."""
    definition, positions = op.definition, range(len(op.operands))
    if definition is ad.stop:
        return ()
    if definition in ad.CUSTOM:
        return positions[op.attrs["outputs"] :]
    if isinstance(definition, tensor.Elementwise) and not definition.has_derivative:
        return [position for position, partial in enumerate(definition.partials) if partial]
    return positions


def _flows(op: Op) -> Iterator[tuple[Value, Value]]:
    """Pairs of a value and one that is made directly from it."""
    if loop := scf.Loop.of(op):
        for initial, carry, yielded, result in zip(loop.initial, loop.carries, loop.yields, op.results):
            yield from ((initial, carry), (yielded, carry), (initial, result), (yielded, result))
    elif scf.is_branch(op):
        for region in op.regions:
            yield from zip(region.results, op.results)
    else:
        yield from ((op.operands[at], result) for at in differentiable_operands(op) for result in op.results)
