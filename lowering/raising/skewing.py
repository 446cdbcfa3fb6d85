"""Runs a nest that fills a table from each cell's neighbours by diagonals, whose cells do not depend on each other.

With rows of `width + slope` cells cut afresh into rows of `width`, each diagonal is part of one column, and so a slice.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tfc.dialects import scf, tensor
from tfc.dialects.core import Function, Op, Rewriter, Size, Value, as_size, i64
from tfc.lowering.loops.analysis import loops_in
from tfc.lowering.raising.accesses import follow
from tfc.lowering.raising.planning import is_math
from tfc.lowering.scalar.facts import Facts
from tfc.lowering.scalar.registers import count_of
from tfc.lowering.simplify import simplify

MAX_SLOPE = 2


@dataclass(frozen=True)
class _Wavefront:
    inner: scf.Loop
    slope: int
    """The cell (i, j) is on the diagonal `slope * i + j`."""
    cells: dict[Op, tuple[int, int, int]]
    """For each read or write of a table: which carry that is, and how far the cell is from (i, j)."""


def skew(function: Function) -> Function:
    """The loop along a diagonal is marked as parallel. It pays only once that is raised, and has vector math."""
    found = {loop.op: front for loop in loops_in(function.body) if (front := _wavefront(loop))}
    if not found:
        return function
    # A cell's own bounds are lost in the new layout, so they must be known to hold.
    facts, owners = Facts(function.body), {cell: op for op, front in found.items() for cell in front.cells}
    for op in facts.walk(function.body):
        with facts.scope():
            if op in owners and facts.check(op):
                found.pop(owners[op], None)
    return simplify(_Skewer(found).function(function)) if found else function


def _wavefront(outer: scf.Loop) -> _Wavefront | None:
    nested = [loop for op in outer.body.ops if (loop := scf.Loop.of(op))]
    if len(nested) != 1 or outer.op.has_effects or any(outer.op.attrs.values()):
        return None
    (inner,), bounds = nested, (*outer.bounds, *nested[0].bounds)
    is_perfect = tuple(inner.initial) == tuple(outer.carries) and tuple(outer.yields) == inner.op.results
    is_rectangular = len(bounds) == 4 and all(x.dtype is i64 and x.region is not outer.body for x in bounds)
    if not (is_perfect and is_rectangular and any(map(is_math, inner.body.ops))):
        return None
    if any(
        op.can_fail or op.regions or set(op.inputs) & set(outer.carries) for op in outer.body.ops if op is not inner.op
    ):
        return None
    indices, cells, distances = [as_size(loop.body.arguments[0]) for loop in (outer, inner)], {}, []
    for position, table in enumerate(outer.carries):
        if table.rank != 2 or not follow(outer, position) or not (history := follow(inner, position)):
            return None
        if set(history.accesses).isdisjoint(inner.body.ops):
            return None  # The table could be empty.
        for op in history.accesses:
            if op.definition not in (tensor.slice, tensor.update) or op.operands[0] not in history.versions:
                return None
            down, across = (start - index for start, index in zip(op.attrs["starts"], indices))
            if not (
                isinstance(down, int)
                and isinstance(across, int)
                and count_of(op.operands[-1] if op.operands[1:] else op.result) == 1
            ):
                return None
            cells[op] = position, down, across
        distances += [
            (cells[a][1] - cells[b][1], cells[a][2] - cells[b][2]) for a in history.writes for b in history.accesses
        ]
    # Of two trips that share a cell, the one that came later must be on a later diagonal.
    onward = [max((down, across), (-down, -across)) for down, across in distances if down or across]
    slopes = [slope for slope in range(1, MAX_SLOPE + 1) if all(slope * down + across > 0 for down, across in onward)]
    return _Wavefront(inner, slopes[0], cells) if slopes and onward else None


class _Skewer(Rewriter):
    def __init__(self, fronts: dict[Op, _Wavefront]) -> None:
        super().__init__()
        self.fronts = fronts
        self.places: dict[Op, tuple[Size, Size]] = {}

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.places:
            return self.builder.emit(op.definition, self.operands(op), {**self.attrs(op), "starts": self.places[op]})
        if op not in self.fronts:
            return self.copy(op)
        top, bottom, *tables = self.operands(op)
        left, right = map(self.value, self.fronts[op].inner.bounds)
        has_cells = (top < bottom) & (left < right)
        return scf.if_(has_cells, lambda: self.skewed(scf.Loop(op), top, bottom, left, right, tables), lambda: tables)

    def skewed(
        self, outer: scf.Loop, top: Value, bottom: Value, left: Value, right: Value, tables: Sequence[Value]
    ) -> list[Value]:
        builder, front = self.builder, self.fronts[outer.op]
        slope, widths = front.slope, [builder.size(table.shape[1]) for table in tables]

        def diagonal(number: Value, *recut: Value) -> Sequence[Value]:
            spots = {}
            for op, (table, down, across) in front.cells.items():
                shifted = number + (slope * down + across)
                spots[op] = as_size(shifted // widths[table]) + down, as_size(shifted % widths[table])

            def cell(row: Value, *latest: Value) -> list[Value]:
                self.places |= {op: (as_size(row) + down, column) for op, (down, column) in spots.items()}
                self.bind(outer.body.arguments[:1], [row])
                for op in outer.body.ops:
                    if op is not front.inner.op:
                        self.visit(op)
                return self.inline(front.inner.body, number - slope * row, *latest)

            first = tensor.maximum(top, (number - right) // slope + 1)
            end = tensor.minimum(bottom, (number - left) // slope + 1)
            return builder.emit(scf.for_op, [first, end, *recut], {"parallel": True}, [cell])

        recut = [_recut(table, slope) for table in tables]
        results = scf.for_(slope * top + left, slope * (bottom - 1) + right, recut, diagonal)
        return [_restored(result, table, slope) for result, table in zip(results, tables)]


def _recut(table: Value, slope: int) -> Value:
    height, width = table.shape
    rows = height + 1 + tensor.compute_size(table.builder, tensor.floordiv, slope * height, width)
    cells = tensor.flatten(tensor.pad(table, [(0, 0), (0, slope)]))
    return tensor.reshape(tensor.pad(cells, [(0, rows * width - cells.shape[0])]), shape=[rows, width])


def _restored(recut: Value, table: Value, slope: int) -> Value:
    height, width = table.shape
    cells = tensor.slice_axis(tensor.flatten(recut), 0, 0, height * (width + slope))
    return tensor.slice_axis(tensor.reshape(cells, shape=[height, width + slope]), 1, 0, width)
