"""Packs the right operand of a product once, where that is less often than the product runs.

`kernel.pack` cannot fail, so the pack of a constant folds, that of a weight is cached, equal packs are shared, and one
that a loop does not change stands before the loop. Any other product packs a panel at a time as it goes, while that
panel is in the cache.

A left operand is read where it lies, unless it is large and lies by columns. Then it is copied by rows first.
"""

from __future__ import annotations

import operator
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tfc.dialects import kernel, scf
from tfc.dialects.core import Function, Op, Region, Rewriter, Size, Value, as_size
from tfc.dialects.core.sizes import symbols, typical
from tfc.dialects.kernel import Product
from tfc.dialects.tensor.layout import flat_index
from tfc.lowering import tuning
from tfc.lowering.requirements import FUSED, PRIMITIVE, needs
from tfc.lowering.schedule.caching import find_weights


@needs(*PRIMITIVE, FUSED)
def pack_operands(function: Function) -> Function:
    """Packs each right operand of a product that is a constant or a weight, or that a loop does not change."""
    weights = {value for value, variables in find_weights(function).items() if variables}
    products = list(_find_products(function.body, ()))
    packings = {found.right.load: packing for found, loops in products if (packing := _packing(found, loops, weights))}
    turned = {found.left.load: found for found, _ in products if _pays_to_turn(found)}
    return _Packer(packings, turned).function(function) if packings or turned else function


@dataclass(frozen=True)
class Packing:
    product: Product
    start: Size
    depth: int
    """That of the region in which to pack."""


def _find_products(region: Region, loops: Sequence[int]) -> Iterator[tuple[Product, Sequence[int]]]:
    """Each product, with the depth of each loop that it is in."""
    for op in region.ops:
        if op.definition is kernel.product:
            yield Product(op), loops
        elif not kernel.is_kernel(op):
            for inner in op.regions:
                yield from _find_products(inner, [*loops, region.depth] if scf.Loop.of(op) else loops)


def _packing(found: Product, loops: Sequence[int], weights: Container[Value]) -> Packing | None:
    right, axes = found.right, [*found.summed, found.column]
    if found.slides or not right.is_plain or any(map(right.varies_along, found.outer + found.inner)):
        return None
    if any(right.strides[axis] == 0 for axis in axes):
        return None  # A broadcast would be larger packed than it is.
    start = found.nest.on_axes(right.offset, ())
    sizes = [start, *(size for axis in axes for size in (axis.extent, right.strides[axis]))]
    binders = [symbol.value for size in sizes for symbol in symbols(size)]
    if (right.tensor.constant is not None or right.tensor in weights) and not binders:
        return Packing(found, start, 0)
    ready = max(value.region.depth for value in (right.tensor, *binders))
    return next((Packing(found, start, depth) for depth in loops if depth >= ready), None)


def _pays_to_turn(found: Product) -> bool:
    """Each step of a tile's sum would otherwise take a cache line of its own, and every few steps a page."""
    left, axes = found.left, [*found.rows, *found.summed]
    if found.slides or not left.is_plain or found.outer or found.inner or (len(found.rows), len(axes)) != (1, 2):
        return False
    along, across = (left.strides[axis] for axis in axes)
    sizes = map(typical, (min(across, found.height, key=typical), found.depth, found.column.extent))
    return along == 1 and all(map(operator.ge, sizes, tuning.MIN_TURNED_PRODUCT))


class _Packer(Rewriter):
    def __init__(self, packings: Mapping[Op, Packing], turned: Mapping[Op, Product]) -> None:
        super().__init__()
        self.packings, self.turned = packings, turned

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.turned:
            return [self.turn(self.turned[op])]
        return [self.pack(self.packings[op])] if op in self.packings else self.copy(op)

    def turn(self, found: Product) -> Value:
        left, axes = found.left, [*found.rows, *found.summed]
        extents, start = tuple(self.size(axis.extent) for axis in axes), self.size(found.nest.on_axes(left.offset, ()))

        def element(row: Value, step: Value) -> list[Value]:
            at = start + as_size(row) + as_size(step) * self.size(left.strides[axes[1]])
            return [kernel.load(self.value(left.tensor), at=at)]

        with self.builder.outside(found.op.results[0].region.depth):
            (copy,) = self.builder.emit(kernel.make, (), {"extents": extents, "combine": ["set"]}, [element])
        return kernel.load(copy, at=flat_index(tuple(self.size(axis.symbol.size) for axis in axes), extents))

    def pack(self, packing: Packing) -> Value:
        found = packing.product
        axes = [*found.summed, found.column]
        extents = tuple(self.size(axis.extent) for axis in axes)
        with self.builder.outside(packing.depth):
            packed = kernel.pack(
                self.value(found.right.tensor),
                at=self.size(packing.start),
                extents=extents,
                strides=[self.size(found.right.strides[axis]) for axis in axes],
                width=tuning.STRIP_BYTES // found.op.attrs["accumulator"].bytes,
                pairs=found.is_paired,
            )
        index = tuple(self.size(axis.symbol.size) for axis in axes)
        return kernel.load_packed(packed, at=flat_index(index, extents), columns=extents[-1], pairs=found.is_paired)
