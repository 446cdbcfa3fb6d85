"""Derivatives and `vmap`s nest in any order. They are lowered from the inside out, so that each sees only plain ops."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from tfc.dialects import ad, batch
from tfc.dialects.core import Op, OpDef, Region
from tfc.dialects.core.sizes import typical

TRANSFORMS = (*ad.DERIVATIVES, batch.vmap_op)
MIN_VECTOR_LANES = 16
"""Fewer lanes than this are better kept in scalar registers."""


@dataclass(frozen=True)
class Nesting:
    """The transforms around an op."""

    around: frozenset[OpDef] = frozenset()
    lanes: int = 1
    """About how many lanes the vmaps among them have in all."""

    def inside(self, op: Op) -> Nesting:
        lanes = typical(op.attrs["count"]) if op.definition is batch.vmap_op else 1
        return Nesting(self.around | {op.definition}, self.lanes * lanes)

    @property
    def is_inside(self) -> bool:
        return bool(self.around)

    @property
    def is_differentiated(self) -> bool:
        return not self.around.isdisjoint(ad.DERIVATIVES)


def innermost(body: Region, wanted: Collection[OpDef]) -> dict[Op, Nesting]:
    """The transforms that hold no other, among those that are wanted or that a wanted one holds."""
    found: dict[Op, Nesting] = {}

    def search(region: Region, nesting: Nesting) -> bool:
        """Whether the region holds any transform."""
        holds = False
        for op in region.ops:
            is_transform = op.definition in TRANSFORMS
            within = nesting.inside(op) if is_transform else nesting
            is_outer = sum(search(inner, within) for inner in op.regions) > 0
            if is_transform and not is_outer and not within.around.isdisjoint(wanted):
                found[op] = nesting
            holds |= is_transform or is_outer
        return holds

    search(body, Nesting())
    return found


def differentiated_ops(body: Region) -> set[Op]:
    """The ops that some derivative is yet to go through."""
    return {inner for op in body.walk() if op.definition in ad.DERIVATIVES for inner in op.regions[0].walk()}
