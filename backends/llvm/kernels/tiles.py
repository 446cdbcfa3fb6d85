"""The two routines behind every matrix product: packing a panel of the right operand, and sweeping tiles down it.

A panel is `width` columns of the right operand, one row after another. A sweep keeps a tile of the result in
registers while it sums over the panel's rows. It reads the left operand where it lies, through strides, one for each
summed loop, so a convolution needs no copy of its input. Each element's sum runs in one order, whatever its tile.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from tfc.backends.llvm.code import Code, Int, Reg, Unit, vector
from tfc.backends.llvm.emit.elementwise import multiply_add
from tfc.backends.llvm.kernels import access


@dataclass(frozen=True)
class Tile:
    element: str
    lanes: int
    vectors: int
    rows: int
    strips: int
    """How many tiles lie side by side in a panel. They share their rows of the left operand while those are cached."""
    is_masked: bool
    """Whether a panel may have fewer than `width` real columns."""

    @property
    def panel_vectors(self) -> int:
        return self.vectors * self.strips

    @property
    def width(self) -> int:
        return self.lanes * self.panel_vectors

    @property
    def type(self) -> str:
        return vector(self.element, self.lanes)

    @property
    def name(self) -> str:
        return f"{self.element}.{self.rows}x{self.vectors}x{self.strips}{'.masked' * self.is_masked}"

    def masks(self, code: Code, columns: Int, vectors: int) -> list[Reg | None]:
        counts = [code.sub(columns, number * self.lanes) for number in range(vectors if self.is_masked else 0)]
        masks = [access.first_lanes(code, code.max(code.min(count, self.lanes), 0), self.lanes) for count in counts]
        return [*masks] or [None] * vectors


def sweep(unit: Unit, tile: Tile, depth: int) -> Reg:
    """`sweep(left, left row stride, panel, panel row stride, result, result row stride, rows, columns, add, ...)`.

    There follow an extent and a stride of the left operand for each of `depth` summed loops. With `add` the sums are
    added to the result; without it the result is never read.
    """
    name = f"@sweep.{tile.name}.{depth}"
    if name in unit.definitions:
        return Reg("ptr", name)
    code = Code(unit)
    left, left_stride, panel, panel_stride, result, result_stride = (
        code.parameter(type) for type in ["ptr", "i64"] * 3
    )
    rows, columns, adds = code.parameter("i64"), code.parameter("i64"), code.parameter("i1")
    loops = [(code.parameter("i64"), code.parameter("i64")) for _ in range(depth)]

    def sum_over(level: int, sources: Sequence[Reg], start: Int, carried: Sequence[Reg]) -> Sequence[Reg]:
        if level < depth:
            extent, stride = loops[level]

            def trip(index: Reg, *inner: Reg) -> Sequence[Reg]:
                return sum_over(level + 1, sources, code.add(start, code.mul(index, stride)), inner)

            return code.loop(0, extent, trip, carried)
        row, *totals = carried
        right = [code.load(tile.type, code.offset(row, tile.type, number)) for number in range(tile.vectors)]
        for at, source in enumerate(sources):
            spread = code.splat(code.load(tile.element, code.offset(source, tile.element, start)), tile.lanes)
            for number, column in enumerate(right, at * tile.vectors):
                totals[number] = multiply_add(code, spread, column, totals[number])
        return [code.offset(row, tile.element, panel_stride), *totals]

    def one_tile(height: int, top: Reg, column: Reg) -> None:
        masks = tile.masks(code, code.sub(columns, column), tile.vectors)
        offsets = [code.add(code.mul(code.add(top, at), result_stride), column) for at in range(height)]
        starts = [code.offset(result, tile.element, offset) for offset in offsets]
        places = [
            (code.offset(start, tile.type, number), mask) for start in starts for number, mask in enumerate(masks)
        ]
        for address, _ in places:
            access.prefetch(code, address)
        # Frozen, the rows' addresses stay in registers. LLVM would otherwise derive each from the first in every trip.
        firsts = [code.offset(left, tile.element, code.mul(code.add(top, at), left_stride)) for at in range(height)]
        sources, zero = [code.op("ptr", f"freeze {first}") for first in firsts], Reg(tile.type, "zeroinitializer")
        _, *totals = sum_over(0, sources, 0, [code.offset(panel, tile.element, column), *[zero] * len(places)])

        def added() -> list[Reg]:
            return [code.binary("fadd", access.load(code, tile.type, *at), total) for at, total in zip(places, totals)]

        for place, total in zip(places, code.choose(adds, added, lambda: totals)):
            access.store(code, total, *place)

    def tiles(height: int, first: Reg) -> Reg:
        def across(top: Reg) -> list[Reg]:
            code.loop(
                0, columns if tile.strips > 1 else 1, partial(one_tile, height, top), step=tile.lanes * tile.vectors
            )
            return [code.binary("add", top, height)]

        return code.repeat([first], lambda top: code.compare("sle", code.binary("add", top, height), rows), across)[0]

    done = Reg("i64", "0")
    for height in [tile.rows, *(height for height in (4, 3, 2, 1) if height < tile.rows)]:
        done = tiles(height, done)
    code.do("ret void")
    return unit.add(code, name, "noinline")


def sweep_row(unit: Unit, tile: Tile, panels: int) -> Reg:
    """`sweep_row(left, left stride, panel, panel size, result, depth, add)`: one row against whole packed panels.

    A tile that is one row high has too few sums to hide their latency. The bits are those that `sweep` gives.
    """
    name = f"@sweep_row.{tile.name}.{panels}"
    if name in unit.definitions:
        return Reg("ptr", name)
    code = Code(unit)
    left, stride, panel, size, result, depth = (code.parameter(type) for type in ["ptr", "i64"] * 3)
    adds, vectors = code.parameter("i1"), tile.panel_vectors
    starts = [code.offset(panel, tile.element, code.mul(size, number)) for number in range(panels)]
    places = [code.offset(result, tile.type, number) for number in range(panels * vectors)]

    def trip(index: Reg, *totals: Reg) -> list[Reg]:
        spread = code.splat(
            code.load(tile.element, code.offset(left, tile.element, code.mul(index, stride))), tile.lanes
        )
        rows = [code.offset(start, tile.type, code.mul(index, vectors)) for start in starts]
        right = [code.load(tile.type, code.offset(row, tile.type, number)) for row in rows for number in range(vectors)]
        return [multiply_add(code, spread, column, total) for column, total in zip(right, totals)]

    totals = code.loop(0, depth, trip, [Reg(tile.type, "zeroinitializer")] * len(places))

    def added() -> list[Reg]:
        return [code.binary("fadd", code.load(tile.type, place), total) for place, total in zip(places, totals)]

    for place, total in zip(places, code.choose(adds, added, lambda: totals)):
        code.store(total, place)
    code.do("ret void")
    return unit.add(code, name, "noinline")


def pack(unit: Unit, tile: Tile, layout: str) -> Reg:
    """`pack(panel, source, rows, row stride, columns, column stride)`. Columns past the last hold harmless numbers.

    `layout` names the stride that is known to be 1: "rows" lie along memory, "columns" do, or "neither".
    """
    name = f"@pack.{tile.name}.{layout}"
    if name in unit.definitions:
        return Reg("ptr", name)
    code = Code(unit)
    panel, source = code.parameter("ptr", "noalias"), code.parameter("ptr", "noalias")
    rows, row_stride, columns, column_stride = (code.parameter("i64") for _ in range(4))
    if layout == "columns":
        _pack_transposed(code, tile, panel, source, rows, columns, column_stride)
    else:
        masks = tile.masks(code, columns, tile.panel_vectors)
        steps = code.binary("mul", code.splat(column_stride, tile.lanes), access.lane_numbers(tile.lanes))

        def copy_row(row: Reg) -> None:
            start = code.offset(source, tile.element, code.mul(row, row_stride))
            for number, mask in enumerate(masks):
                first = code.offset(
                    start, tile.element, code.mul(number * tile.lanes, 1 if layout == "rows" else column_stride)
                )
                loaded = access.load(
                    code, tile.type, first if layout == "rows" else code.offset(first, tile.element, steps), mask
                )
                code.store(loaded, code.offset(panel, tile.type, code.add(code.mul(row, tile.panel_vectors), number)))

        code.loop(0, rows, copy_row)
    code.do("ret void")
    return unit.add(code, name, "noinline")


def _pack_transposed(code: Code, tile: Tile, panel: Reg, source: Reg, rows: Reg, columns: Reg, stride: Reg) -> None:
    """Turns square blocks over in registers. It writes whole blocks, so the panel has `lanes` rows to spare."""
    lanes = tile.lanes

    def one_vector(number: Reg) -> None:
        def column(lane: int) -> Int:
            at = code.add(code.mul(number, lanes), lane)
            return code.min(at, code.sub(columns, 1)) if tile.is_masked else at

        starts = [code.offset(source, tile.element, code.mul(column(lane), stride)) for lane in range(lanes)]

        def block(top: Reg) -> None:
            mask = access.first_lanes(code, code.min(code.sub(rows, top), lanes), lanes)
            loaded = [access.load(code, tile.type, code.offset(start, tile.element, top), mask) for start in starts]
            first = code.offset(panel, tile.type, code.add(code.mul(top, tile.panel_vectors), number))
            for row, turned in enumerate(transpose(code, loaded)):
                code.store(turned, code.offset(first, tile.type, row * tile.panel_vectors))

        code.loop(0, rows, block, step=lanes)

    code.loop(0, tile.panel_vectors, one_vector)


def transpose(code: Code, rows: Sequence[Reg]) -> Sequence[Reg]:
    """Interleaving the first half of the rows with the second, log2(n) times over, transposes a square."""
    half = len(rows) // 2
    patterns = [[start + lane // 2 + lane % 2 * len(rows) for lane in range(len(rows))] for start in (0, half)]
    for _ in range(half.bit_length()):
        rows = [code.shuffle(rows[at], rows[at + half], pattern) for at in range(half) for pattern in patterns]
    return rows
