"""Finds the tensors that a loop overwrites bit by bit, and reads far more than it writes, as a factorisation does.

The reverse pass takes such a tensor back through its versions, by putting each overwritten part back from a tape. What
was read from it is then read again, and needs no tape.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from tfc.dialects import scf, tensor
from tfc.dialects.core import Op, Region, Value
from tfc.lowering.autodiff.activity import Activity
from tfc.lowering.raising.accesses import History, follow
from tfc.lowering.scalar.registers import is_small


@dataclass(frozen=True)
class Passage:
    """A tensor's way through a loop or a branch: what goes in, and which of the op's results comes out."""

    entering: Value
    position: int


class Rewinding:
    def __init__(self, region: Region, activity: Activity, segments: Collection[Op | None]) -> None:
        self.passages: dict[Op, list[Passage]] = defaultdict(list)
        self.writes: set[Op] = set()
        """The writes that are undone."""
        self.rereads: set[Op] = set()
        self.versions: set[Value] = set()
        for op in region.walk():
            loop = scf.Loop.of(op)
            if loop and not any(inner in segments for inner in loop.body.walk()):
                for position, carry in enumerate(loop.carries):
                    if carry in activity.active and carry not in self.versions and not is_small(carry):
                        self._consider(loop, position)

    def _consider(self, loop: scf.Loop, position: int) -> None:
        history = follow(loop, position)
        if not history or not history.writes or any(op.definition is not tensor.update for op in history.writes):
            return
        weights = dict(_weights(loop.body, 0))
        heaviest = max(weights[op] for op in history.writes)
        heavy = {op for op in history.reads if op.definition is tensor.slice and weights[op] > heaviest}
        if heavy:
            self.versions.update(history.versions)
            self.writes.update(history.writes)
            self._pass_through(loop.op, Passage(loop.initial[position], position), history, heavy)

    def _pass_through(self, owner: Op, passage: Passage, history: History, heavy: set[Op]) -> None:
        """A run of writes is undone at once, so only the version before it is ever there to be read."""
        self.passages[owner].append(passage)
        for region in owner.regions[-1:] if scf.Loop.of(owner) else owner.regions:
            first_restored = region.results[passage.position]
            while (write := first_restored.op) and write in self.writes and first_restored.region is region:
                first_restored = write.operands[0]
            for op in region.ops:
                seen = next((value for value in op.inputs if value in history.versions), None)
                made = [at for at, result in enumerate(op.results) if result in history.versions]
                if seen and made and op.regions:
                    self._pass_through(op, Passage(seen, made[0]), history, heavy)
                elif seen and op.regions and not (seen.op in self.writes and seen.region is region):
                    self.rereads.update(inner for nested in op.regions for inner in nested.walk() if inner in heavy)
                elif op in heavy and seen is first_restored:
                    self.rereads.add(op)


def _weights(region: Region, depth: int) -> Iterator[tuple[Op, int]]:
    """For each op, the power of the problem's size that the elements it touches come to."""
    for op in region.ops:
        for inner in op.regions:
            yield from _weights(inner, depth + bool(scf.Loop.of(op)))
        if op.results and not op.regions:
            part = op.operands[1] if op.definition.writes else op.results[0]
            yield op, depth + (0 if is_small(part) else sum(size != 1 for size in part.shape))
