"""Derivatives and `vmap`s nest in any order. They are lowered from the inside out, so that each sees only plain ops."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from tfc.dialects import ad, batch
from tfc.dialects.core import Op, OpDef, Region

TRANSFORMS = (*ad.DERIVATIVES, batch.vmap_op)


@dataclass(frozen=True)
class Nesting:
    """The transforms around an op."""

    around: frozenset[OpDef] = frozenset()

    @property
    def is_inside(self) -> bool:
        return bool(self.around)

    @property
    def is_differentiated(self) -> bool:
        return not self.around.isdisjoint(ad.DERIVATIVES)


def innermost(body: Region, wanted: Collection[OpDef]) -> dict[Op, Nesting]:
    """The transforms that hold no other, among those that are wanted or that a wanted one holds."""
    found: dict[Op, Nesting] = {}

    def search(region: Region, around: frozenset[OpDef]) -> bool:
        """Whether the region holds any transform."""
        holds = False
        for op in region.ops:
            is_transform = op.definition in TRANSFORMS
            within = around | {op.definition} if is_transform else around
            is_outer = sum(search(inner, within) for inner in op.regions) > 0
            if is_transform and not is_outer and not within.isdisjoint(wanted):
                found[op] = Nesting(around)
            holds |= is_transform or is_outer
        return holds

    search(body, frozenset())
    return found


def differentiated_ops(body: Region) -> set[Op]:
    """The ops that some derivative is yet to go through."""
    return {inner for op in body.walk() if op.definition in ad.DERIVATIVES for inner in op.regions[0].walk()}
