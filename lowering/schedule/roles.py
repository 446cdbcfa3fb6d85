"""Recognises a dot kernel as a product that register tiles can run, and finds the role of each axis."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from tfc.dialects import kernel
from tfc.dialects.core import Op, f32, f64, i32, i64, product
from tfc.dialects.core.sizes import symbols, typical
from tfc.dialects.kernel import Axis, Factor, Nest
from tfc.dialects.tensor.layout import flat_index
from tfc.lowering import tuning


@dataclass(frozen=True)
class Roles:
    nest: Nest
    left: Factor
    right: Factor
    kept: Sequence[Axis]
    """The last is the columns."""
    rows: Sequence[Axis]
    summed: Sequence[Axis]
    slides: bool = False

    @property
    def takes_epilogue(self) -> bool:
        return not self.nest.updates and (not self.rows or self.rows[-1] is self.kept[-2])


def find_roles(op: Op) -> Roles | None:
    if op.definition not in (kernel.make, kernel.update) or op.attrs["combine"] not in (kernel.DOT, (kernel.DOT,)):
        return None
    nest = Nest(op)
    (store,) = nest.stores
    summed, kept = [axis for axis in nest.axes if axis.is_reduced], [axis for axis in nest.axes if axis.is_parallel]
    first, second = (Factor.of(nest, value) for value in store.values)
    if not (first and second and summed and kept) or store.result.dtype not in (f32, f64, i32, i64):
        return None
    extents = tuple(axis.extent for axis in kept)
    is_whole = nest.on_axes(store.offset) == flat_index(tuple(axis.symbol.size for axis in kept), extents)
    if not is_whole or product(extents) != store.result.type.leaf.count or len(kept + summed) < len(nest.axes):
        return None
    found = (
        recognise(nest, left, right, kept, summed)
        for recognise in (_matrix_product, _sliding_product)
        for left, right in ((first, second), (second, first))
        if left.is_direct
        and all(load.definition is kernel.load for load in right.nest.loads)
        and _is_padded_with_zeros(left)
        and not left.is_bounded_along(kept[-1])
    )
    return next(filter(None, found), None)


def _is_padded_with_zeros(factor: Factor) -> bool:
    """Or not padded at all."""
    fills = [fill.constant for fill in factor.load.operands[1:]]
    return all(fill is not None and not any(fill.tobytes()) for fill in fills)


def _matrix_product(nest: Nest, left: Factor, right: Factor, kept: list[Axis], summed: list[Axis]) -> Roles | None:
    *others, column = kept
    if left.varies_along(column) or typical(column.extent) < tuning.MIN_TILED_COLUMNS:
        return None
    runs = [[*run] for varies, run in groupby(others, right.varies_along) if not varies]
    rows = max(reversed(runs), key=lambda run: typical(product(axis.extent for axis in run)), default=[])
    if not rows and right.strides[column] != 1:
        return None  # A matrix times a vector: each sum already runs along memory.
    if left.is_padded:
        # Tiles read padding from a row of zeros, which stands in for a whole run of the last summed axis.
        summed = sorted(summed, key=lambda axis: left.strides[axis] == 1 and not left.is_bounded_along(axis))
        if not rows or left.strides[summed[-1]] != 1 or left.is_bounded_along(summed[-1]):
            return None
    return Roles(nest, left, right, kept, rows, summed)


def _sliding_product(nest: Nest, left: Factor, right: Factor, kept: list[Axis], summed: list[Axis]) -> Roles | None:
    """Each column has a filter of its own, and neighbouring outputs share most of their window."""
    if len(kept) < 2 or nest.updates or any(each.value is not each.load.result for each in (left, right)):
        return None
    (along, column), (*outer, window) = kept[-2:], summed
    sizes = [column.extent, *(axis.extent for axis in summed)]
    if any(map(symbols, sizes)) or min(map(typical, sizes)) < 1 or typical(column.extent) < tuning.MIN_SLIDING_COLUMNS:
        return None
    is_even = all(right.strides[a] == right.strides[b] * b.extent for a, b in pairwise(outer))
    if (left.strides[column], right.strides[column], right.strides[along]) != (1, 1, 0) or not is_even:
        return None
    if typical(window.extent) > tuning.MAX_SLIDING_WINDOW or not kernel.sliding_steps(nest, left, along, window):
        return None
    return Roles(nest, left, right, kept, [along], summed, slides=True)
