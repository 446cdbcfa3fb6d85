"""The routine behind every matrix product, which sweeps register tiles over a panel of the right operand.

A panel is some strips, each of which is one cache line of columns, a row after another. A tile keeps its part of the
result in registers while it sums over the panel's rows. It reads the left operand where it lies, so a convolution needs
no copy of its input. Each element's sum runs in one order, whatever its tile.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tfc.backends.llvm.code import Code, Int, Reg, Unit, vector, word
from tfc.backends.llvm.emit.elementwise import emit_elementwise, from_memory, memory_type, multiply_add, register_type
from tfc.backends.llvm.kernels import access
from tfc.backends.llvm.kernels.products import parts
from tfc.backends.llvm.target import InstructionSet
from tfc.dialects import tensor
from tfc.dialects.core import DType, i16
from tfc.dialects.core.sizes import typical
from tfc.dialects.kernel import Product
from tfc.lowering import tuning

MULTIPLY_PAIRS = {
    "avx512": "llvm.x86.avx512.pmaddw.d.512",
    "avx2": "llvm.x86.avx2.pmadd.wd",
    "sse2": "llvm.x86.sse2.pmadd.wd",
}
"""These take 16 bits to 32, so they never saturate. With VNNI, LLVM joins each to the addition that follows."""


def _widen(code: Code, stored: Reg, source: DType, target: DType) -> Reg:
    return emit_elementwise(code, tensor.cast, [from_memory(code, stored, source)], source, target)


def _vectors(isa: InstructionSet, needed: int, lanes: int, strip: int) -> int:
    """The width of tile that covers so many vectors soonest. Tiles side by side must line up with the strips."""
    widths = tuning.TILE_ROWS[isa.name]
    fits = [each for each in widths if each >= needed or each * lanes % strip == 0 or strip % (each * lanes) == 0]
    return min(fits, key=lambda vectors: -(-needed // vectors) * (vectors + tuning.TILE_OVERHEAD))


@dataclass(frozen=True)
class Tile:
    element: str
    lanes: int
    strip: int
    """The columns of a strip."""
    vectors: int
    rows: int
    is_masked: bool
    """Whether the last tile may have fewer than `width` real columns."""
    types: tuple[DType, DType, DType]
    """Those of the left operand, of the panel and of the sums."""
    is_paired: bool
    """Whether each step takes two of the panel's rows, which are interleaved."""

    row_vectors: int
    """A tile of one row has too few sums to hide their latency, unless it is this wide."""

    @staticmethod
    def choose(isa: InstructionSet, product: Product) -> Tile:
        dtype, columns, right = product.op.attrs["accumulator"], product.column.extent, product.right
        lanes, strip = isa.vector_bytes // dtype.bytes, tuning.STRIP_BYTES // dtype.bytes
        lanes = lanes if product.is_paired else parts.lanes_for(columns, lanes)
        vectors = (
            _vectors(isa, -(-columns // lanes), lanes, strip)
            if isinstance(columns, int)
            else tuning.USUAL_TILE_VECTORS[isa.name]
        )
        rows = tuning.TILE_ROWS[isa.name][vectors]
        if dtype.is_integer and (rows + 1) * vectors + 2 > isa.registers:
            rows -= 1  # Integers are multiplied into a register of their own before they are added.
        is_masked = not isinstance(columns, int) or columns % (lanes * vectors) > 0
        types = product.left.tensor.dtype, right.tensor.dtype if right.is_direct else dtype, dtype
        wide = tuning.PANEL_STRIPS * strip // lanes
        is_widened = vectors < tuning.MIN_TILE_SUMS and wide % vectors == 0 and typical(columns) >= wide * lanes
        return Tile(
            register_type(dtype),
            lanes,
            strip,
            vectors,
            rows,
            is_masked,
            types,
            product.is_paired,
            wide if is_widened else vectors,
        )

    @property
    def stored(self) -> str:
        """The panel's elements."""
        return memory_type(self.types[1])

    def load_left(self, code: Code, row: Reg, at: Int) -> Reg:
        element = memory_type(self.types[0])
        loaded = code.load("i32" if self.is_paired else element, code.offset(row, element, at))
        return code.splat(loaded if self.is_paired else _widen(code, loaded, self.types[0], self.types[2]), self.lanes)

    def load_right(self, code: Code, address: Reg) -> Reg:
        loaded = code.load(vector(self.stored, self.lanes * (1 + self.is_paired)), address)
        return _widen(code, loaded, self.types[1], i16 if self.is_paired else self.types[2])

    def multiply_add(self, code: Code, left: Reg, right: Reg, total: Reg) -> Reg:
        if not self.is_paired:
            return multiply_add(code, left, right, total)
        pairs = code.pure(right.type, f"bitcast {left} to {right.type}")
        if name := MULTIPLY_PAIRS.get(code.unit.target.isa.name):
            return code.binary("add", total, code.external(self.type, name, pairs, right))
        products = code.binary("mul", *(code.convert("sext", each, "i32") for each in (pairs, right)))
        halves = (code.shuffle(products, products, range(start, right.lanes, 2)) for start in (0, 1))
        return code.binary("add", total, code.binary("add", *halves))

    @property
    def width(self) -> int:
        return self.lanes * self.vectors

    @property
    def panel_width(self) -> int:
        """Tiles side by side in a panel share their rows of the left operand while those are cached."""
        return max(tuning.PANEL_STRIPS * self.strip // self.width, 1) * self.width

    @property
    def type(self) -> str:
        return vector(self.element, self.lanes)


class Panel(NamedTuple):
    start: Reg
    row_stride: Reg
    strip_stride: Reg
    ahead: Reg
    """The panel that comes next, with the same strides, which is fetched meanwhile."""


class Left(NamedTuple):
    """Row r starts at `start + r * step`; or, if they are listed, at `start[tap][r] + step` for each tap."""

    start: Reg
    step: Int
    loops: Sequence[tuple[Int, Int]]
    """The extent and the stride of each summed loop. If the rows are listed, the first is that over the list's taps."""
    is_listed: bool


def sweep(
    code: Code, tile: Tile, left: Left, panel: Panel, sums: Reg, stride: Int, rows: Int, columns: Int, adds: Reg
) -> None:
    """Writes `rows` by `columns` sums. With `adds` they are added to what is there; without it that is never read."""
    variant = f"{'.masked' * tile.is_masked}{'.paired' * tile.is_paired}{'.listed' * left.is_listed}"
    shape = f"{tile.rows}x{tile.vectors}x{tile.lanes}.{tile.row_vectors}"
    name = f"@sweep.{'.'.join(map(str, tile.types))}.{shape}.{len(left.loops)}{variant}"
    if name not in code.unit.definitions:
        code.unit.add(_Sweep(code.unit, tile, len(left.loops), left.is_listed).define(), name, "noinline")
    loops = [size for loop in left.loops for size in loop]
    code.call("void", name, left.start, left.step, *loops, *panel, sums, stride, rows, columns, adds)


class _Sweep:
    def __init__(self, unit: Unit, tile: Tile, depth: int, is_listed: bool) -> None:
        self.tile = tile
        self.code = code = Code(unit)
        start, step = code.parameter("ptr"), code.parameter("i64")
        self.left = Left(start, step, [(code.parameter("i64"), code.parameter("i64")) for _ in range(depth)], is_listed)
        self.panel = Panel(*map(code.parameter, ("ptr", "i64", "i64", "ptr")))
        self.sums, self.stride, self.rows, self.columns, self.adds = map(
            code.parameter, ("ptr", "i64", "i64", "i64", "i1")
        )

    def define(self) -> Code:
        done = word(0)
        for height in [self.tile.rows, *(height for height in tuning.SHORT_TILE_ROWS if height < self.tile.rows)]:
            done = self.tiles(height, done)
        self.code.do("ret void")
        return self.code

    def tiles(self, height: int, first: Reg) -> Reg:
        """Covers as many rows as it can with tiles of this height, and gives the next row."""
        code, tile = self.code, self.tile
        wide = tile.row_vectors if height == 1 else tile.vectors

        def across(top: Reg) -> list[Reg]:
            start: Int = 0
            if wide > tile.vectors:
                start = code.sub(self.columns, code.rem(self.columns, wide * tile.lanes))
                code.loop(0, start, lambda column: self.one_tile(1, wide, False, top, column), step=wide * tile.lanes)
            code.loop(
                start,
                self.columns,
                lambda column: self.one_tile(height, tile.vectors, tile.is_masked, top, column),
                step=tile.width,
            )
            return [code.binary("add", top, height)]

        return code.repeat(
            [first], lambda top: code.compare("sle", code.binary("add", top, height), self.rows), across
        )[0]

    def one_tile(self, height: int, vectors: int, is_masked: bool, top: Reg, column: Reg) -> None:
        code, tile = self.code, self.tile
        counts = [code.sub(code.sub(self.columns, column), number * tile.lanes) for number in range(vectors)]
        masks = [
            access.first_lanes(code, code.max(code.min(count, tile.lanes), 0), tile.lanes) if is_masked else None
            for count in counts
        ]
        starts = [
            code.offset(self.sums, tile.element, code.add(code.mul(code.add(top, at), self.stride), column))
            for at in range(height)
        ]
        places = [
            (code.offset(start, tile.type, number), mask) for start in starts for number, mask in enumerate(masks)
        ]
        for address, _ in places[:: max(tile.strip // tile.lanes, 1) if vectors * tile.lanes % tile.strip == 0 else 1]:
            access.prefetch(code, address)
        totals = self.sum_up(height, vectors, is_masked, top, column)

        def added() -> list[Reg]:
            return [
                code.binary("fadd" if tile.types[2].is_float else "add", access.load(code, tile.type, *at), total)
                for at, total in zip(places, totals)
            ]

        for place, total in zip(places, code.choose(self.adds, added, lambda: totals)):
            access.store(code, total, *place)

    def right_vectors(self, vectors: int, is_masked: bool, column: Reg) -> tuple[Reg, list[Int]]:
        """Where the tile's columns start in the panel, and how far from there each vector is."""
        code, tile, panel = self.code, self.tile, self.panel
        strip = code.div(column, tile.strip)
        within = code.rem(column, tile.strip) if vectors * tile.lanes < tile.strip else 0
        first = code.offset(
            panel.start,
            tile.stored,
            code.add(code.mul(strip, panel.strip_stride), code.mul(within, 1 + tile.is_paired)),
        )
        last = code.sub(code.div(code.sub(self.columns, 1), tile.strip), strip)
        offsets = []
        for further, lane in (divmod(number * tile.lanes, tile.strip) for number in range(vectors)):
            strips = code.min(further, last) if further and is_masked else further
            offsets.append(code.add(code.mul(strips, panel.strip_stride), lane * (1 + tile.is_paired)))
        return first, offsets

    def distance_ahead(self, first: Reg, top: Reg, column: Reg) -> Reg:
        """The first tiles down a panel each fetch one strip of the next. The others fetch what they are reading."""
        code, panel = self.code, self.panel
        number = code.div(top, self.tile.rows)
        strip = code.offset(panel.ahead, self.tile.stored, code.mul(number, panel.strip_stride))
        distance = code.sub(*(code.convert("ptrtoint", each, "i64") for each in (strip, first)))
        is_wanted = code.compare("slt", word(code.mul(number, self.tile.strip)), self.columns)
        return code.select(code.binary("and", is_wanted, code.compare("eq", column, 0)), word(distance), 0)

    def sum_up(self, height: int, vectors: int, is_masked: bool, top: Reg, column: Reg) -> list[Reg]:
        code, tile, left, element = self.code, self.tile, self.left, memory_type(self.tile.types[0])
        first, offsets = self.right_vectors(vectors, is_masked, column)
        ahead = self.distance_ahead(first, top, column) if height == tile.rows else None

        def one_step(sources: Sequence[Reg], start: Int, row: Reg, *carried: Reg) -> list[Reg]:
            right, totals = (
                [tile.load_right(code, code.offset(row, tile.stored, offset)) for offset in offsets],
                [*carried],
            )
            if ahead:
                access.prefetch(code, code.offset(row, "i8", ahead), is_urgent=False)
            for at, source in enumerate(sources):
                spread = tile.load_left(code, source, start)
                for number, factor in enumerate(right, at * vectors):
                    totals[number] = tile.multiply_add(code, spread, factor, totals[number])
            return totals

        def run(
            sources: Sequence[Reg], state: Sequence[Reg], end: Reg, stride: Int, row_stride: Int, steps: int = 1
        ) -> list[Reg]:
            """It counts by the panel's address, since it has hardly an instruction to spare."""

            def trip(at: Reg, row: Reg, *totals: Reg) -> list[Reg]:
                for _ in range(steps):
                    totals = tuple(one_step(sources, at, row, *totals))
                    at = word(code.add(at, code.mul(stride, 1 + tile.is_paired)))
                    row = code.offset(row, tile.stored, code.mul(row_stride, 1 + tile.is_paired))
                return [at, row, *totals]

            return code.repeat(state, lambda at, row, *_: code.compare("ne", row, end), trip)

        def innermost(sources: Sequence[Reg], start: Int, carried: Sequence[Reg]) -> Sequence[Reg]:
            (extent, stride), row_stride, state = left.loops[-1], self.panel.row_stride, [word(0), *carried]
            # Frozen, the rows' addresses stay in registers. LLVM would otherwise step or derive each of them.
            frozen = [code.op("ptr", f"freeze {code.offset(source, element, start)}") for source in sources]
            steps = tuning.UNROLLED_STEPS.get(code.unit.target.isa.name)
            if steps and height == tile.rows and tile.types[2].is_float:
                is_dense = code.binary(
                    "and", code.compare("eq", word(stride), 1), code.compare("eq", row_stride, tile.strip)
                )
                count = code.select(is_dense, word(code.sub(extent, code.rem(extent, steps))), 0)
                end = code.offset(carried[0], tile.stored, code.mul(count, tile.strip))
                state = run(frozen, state, end, 1, tile.strip, steps)
            end = code.offset(carried[0], tile.stored, code.mul(extent, row_stride))
            return run(frozen, state, end, stride, row_stride)[1:]

        def sum_over(level: int, sources: Sequence[Reg], start: Int, carried: Sequence[Reg]) -> Sequence[Reg]:
            if level == len(left.loops) - 1:
                return innermost(sources, start, carried)
            extent, stride = left.loops[level]

            def trip(index: Reg, *inner: Reg) -> Sequence[Reg]:
                if level or not left.is_listed:
                    return sum_over(level + 1, sources, code.add(start, code.mul(index, stride)), inner)
                listed = code.offset(left.start, "ptr", code.add(code.mul(index, stride), top))
                rows = [code.load("ptr", code.offset(listed, "ptr", at)) for at in range(height)]
                return sum_over(1, rows, left.step, inner)

            return code.loop(0, extent, trip, carried)

        rows = [] if left.is_listed else [code.mul(code.add(top, at), left.step) for at in range(height)]
        sources = [code.offset(left.start, element, row) for row in rows]
        return [*sum_over(0, sources, 0, [first, *[Reg(tile.type, "zeroinitializer")] * (height * vectors)])[1:]]
