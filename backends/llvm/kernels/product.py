"""Recognises a dot kernel as a matrix product over strided operands, and builds it from packed panels and tiles."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from tfc.backends.llvm.code import NULL, Code, Int, Reg, Unit, literal, word
from tfc.backends.llvm.emit.elementwise import register_type
from tfc.backends.llvm.emit.memory import data_of
from tfc.backends.llvm.kernels import tiles, tuning
from tfc.backends.llvm.kernels.frame import Extra, Frame, Kernel
from tfc.backends.llvm.kernels.nest import Axis, Nest
from tfc.backends.llvm.runtime.layout import Status, Worker
from tfc.backends.llvm.target import InstructionSet
from tfc.dialects import kernel
from tfc.dialects.core import Array, Size, Value, f32, f64, product
from tfc.dialects.core.sizes import substitute, symbols, typical


@dataclass(frozen=True)
class Strided:
    value: Value
    offset: Size
    strides: dict[Axis, Size]


@dataclass(frozen=True)
class Product:
    """`result[batch, rows, column] = sum over summed of left[batch, rows, summed] * right[batch, summed, column]`."""

    nest: Nest
    left: Strided
    right: Strided
    result: Strided
    batch: list[Axis]
    rows: list[Axis]
    """The last is the one that tiles run down."""
    column: Axis
    summed: list[Axis]
    tile: tiles.Tile

    @staticmethod
    def of(nest: Nest, isa: InstructionSet) -> Product | None:
        store = nest.stores[0]
        loads = [value.op for value in store.values if value.op in nest.loads]
        summed, kept = [axis for axis in nest.axes if axis.is_reduced], [a for a in nest.axes if not a.is_reduced]
        if (
            store.combine != kernel.DOT
            or store.result.dtype not in (f32, f64)
            or len(loads) != 2
            or not summed
            or not kept
        ):
            return None
        places = [*((load.operands[0], load.attrs["at"]) for load in loads if load), (store.result, store.offset)]
        found = [_strided(nest, *place) for place in places]
        if not (found[0] and found[1] and found[2]):
            return None
        column, result = kept.pop(), found[2]
        left, right = (found[0], found[1]) if found[0].strides[column] == 0 else (found[1], found[0])
        if left.strides[column] != 0 or result.strides[column] != 1 or typical(column.extent) < 3:
            return None
        rows = sorted((axis for axis in kept if right.strides[axis] == 0), key=lambda axis: _height(axis, kept))
        if not rows and right.strides[column] != 1:
            return None  # A matrix times a vector: each sum already runs along memory.
        batch = [axis for axis in kept if axis not in rows]
        return Product(
            nest, left, right, result, batch, rows, column, summed, _choose_tile(isa, store.result, column.extent)
        )

    @property
    def depth(self) -> Size:
        return product(axis.extent for axis in self.summed)

    def packing_inputs(self) -> list[Value] | None:
        """What the packed right operand depends on, if one packing serves the whole product."""
        sizes = [
            self.right.offset,
            *(size for a in [self.column, *self.summed] for size in (a.extent, self.right.strides[a])),
        ]
        outer = [symbol.value for size in sizes for symbol in symbols(size) if symbol not in self.nest.indices]
        return None if self.batch else [self.right.value, *outer]

    def packing_key(self) -> Hashable:
        start = substitute(self.right.offset, lambda symbol: 0 if symbol in self.nest.indices else symbol.size)
        axes = tuple((axis.extent, self.right.strides[axis]) for axis in [*self.summed, self.column])
        return self.right.value, start, axes, self.tile.width

    def pack_constant(self) -> Array | None:
        array, axes = self.right.value.constant, [*self.summed, self.column]
        if array is None or self.packing_inputs() != [self.right.value]:
            return None
        grid = dict(
            zip((axis.symbol for axis in axes), np.indices([typical(axis.extent) for axis in axes], sparse=True))
        )
        offsets = substitute(self.right.offset, lambda symbol: grid.get(symbol, 0))
        whole = np.broadcast_to(array.reshape(-1)[offsets], [typical(axis.extent) for axis in axes])
        depth, columns, width = typical(self.depth), typical(self.column.extent), self.tile.width
        padded = np.pad(whole.reshape(depth, columns), [(0, self.tile.lanes), (0, -columns % width)])
        return np.ascontiguousarray(padded.reshape(len(padded), -1, width).transpose(1, 0, 2))

    @property
    def panel_size(self) -> Size:
        """The elements of one panel of a whole packed operand, with the rows that packing needs to spare."""
        return (self.depth + self.tile.lanes) * self.tile.width


def _strided(nest: Nest, value: Value, offset: Size) -> Strided | None:
    strides = {axis: stride for axis in nest.axes if (stride := nest.stride(offset, axis.symbol)) is not None}
    is_direct = all(symbol in nest.indices or symbol.value.region is not nest.body for symbol in symbols(offset))
    return Strided(value, offset, strides) if is_direct and len(strides) == len(nest.axes) else None


def _height(axis: Axis, kept: Sequence[Axis]) -> int:
    """Tiles run down the last of the rows' axes, unless that is too short and another is longer."""
    return min(typical(axis.extent), 6) if len(kept) > 1 else 0


def _even_share(total: int, most: int) -> int:
    """The size of the fewest equal pieces, none above `most`, that cover `total`."""
    return math.ceil(total / math.ceil(total / most))


def _choose_tile(isa: InstructionSet, result: Value, columns: Size) -> tiles.Tile:
    heights, lanes = tuning.TILE_ROWS[isa], isa.vector_bytes // result.dtype.bytes
    vectors = max(heights)
    strips = tuning.PANEL_BYTES // (vectors * isa.vector_bytes)
    if isinstance(columns, int):
        needed = max(-(-columns // lanes), 1)
        vectors = _even_share(needed, vectors)
        strips = _even_share(-(-needed // vectors), strips)
    is_masked = isa.masked_bytes == 1 or not isinstance(columns, int) or columns % (lanes * vectors * strips) > 0
    return tiles.Tile(register_type(result.dtype), lanes, vectors, heights[vectors], strips, is_masked)


class _Builder:
    def __init__(self, unit: Unit, product: Product) -> None:
        self.product, self.tile = product, product.tile
        self.frame = Frame(unit, product.nest)
        self.code: Code = self.frame.code
        self.ranges: dict[Axis, tuple[Int, Int]] = {
            axis: (0, self.frame.size(axis.extent)) for axis in product.nest.axes
        }

    def address(self, operand: Strided) -> Reg:
        return self.code.offset(self.frame.data(operand.value), self.tile.element, self.frame.size(operand.offset))

    def over(self, axes: Sequence[Axis], inside: Callable[[], object], step: Int = 1) -> None:
        if not axes:
            inside()
            return

        def trip(index: Reg) -> None:
            self.frame.indices[axes[0].symbol] = index
            self.over(axes[1:], inside)

        self.code.loop(*self.ranges[axes[0]], trip, step=step)
        self.frame.indices[axes[0].symbol] = 0

    def columns_here(self) -> Int:
        column = self.product.column
        return self.code.min(
            self.code.sub(self.frame.size(column.extent), self.frame.indices[column.symbol]), self.tile.width
        )

    def pack(self, panel: Reg, count: Int) -> None:
        """Packs `count` steps of the first summed axis from where it stands, and all of the others."""
        code, frame, right, summed = self.code, self.frame, self.product.right, self.product.summed
        extents = [count, *(frame.size(axis.extent) for axis in summed[1:])]
        strides = [right.strides[axis] for axis in summed]
        while len(strides) > 1 and strides[-2] == strides[-1] * summed[len(strides) - 1].extent:
            extents[-2:], strides[-2:] = [code.mul(*extents[-2:])], strides[-1:]
        across = right.strides[self.product.column]
        routine = tiles.pack(
            code.unit, self.tile, "rows" if across == 1 else "columns" if strides[-1] == 1 else "neither"
        )

        def level(depth: int, source: Reg, target: Reg) -> list[Reg]:
            extent, stride = extents[depth], frame.size(strides[depth])
            if depth == len(extents) - 1:
                code.call("void", routine, target, source, extent, stride, self.columns_here(), frame.size(across))
                return [code.offset(target, self.tile.element, code.mul(extent, self.tile.width))]
            return code.loop(
                0,
                extent,
                lambda at, end: level(depth + 1, code.offset(source, self.tile.element, code.mul(at, stride)), end),
                [target],
            )

        level(0, self.address(right), panel)

    def whole_panel(self) -> Reg:
        code, frame = self.code, self.frame
        number = code.div(frame.indices[self.product.column.symbol], self.tile.width)
        return code.offset(
            frame.slot(Extra.PACKED, "ptr"), self.tile.element, code.mul(number, frame.size(self.product.panel_size))
        )


def build_packing(unit: Unit, product: Product) -> Kernel:
    """A kernel that packs the whole right operand into `Extra.PACKED`."""
    builder, column, width = _Builder(unit, product), product.column, product.tile.width
    frame = builder.frame
    builder.ranges[column] = frame.share(*builder.ranges[column], width)
    builder.over([column], lambda: builder.pack(builder.whole_panel(), frame.size(product.summed[0].extent)), width)
    points = product.depth * column.extent
    return Kernel(frame.close(), tuple(frame.slots), 1, points, 4 / product.tile.lanes, column.extent, width, grain=0)


class _Multiplier(_Builder):
    def __init__(self, unit: Unit, product: Product, is_packed: bool) -> None:
        super().__init__(unit, product)
        self.is_packed = is_packed
        code, frame = self.code, self.frame
        self.inner = frame.size(product_of(product.summed[1:]))
        whole = code.max(frame.size(product.summed[0].extent), 1)
        blocks = code.div_up(whole, code.max(code.div(tuning.PANEL_DEPTH, code.max(self.inner, 1)), 1))
        self.block = code.div_up(whole, blocks)
        # Even an empty sum makes one sweep, which writes the zeros.
        self.ranges[product.summed[0]] = (0, whole)
        self.scratch = NULL

    def build(self) -> Kernel:
        product, frame, code, nest = self.product, self.frame, self.code, self.product.nest
        has_rows = nest.axes[0] is not product.column and nest.row_symbol is not None
        if has_rows:
            self.ranges[nest.axes[0]] = frame.row_range()
        others = [axis for axis in [*product.batch, *product.rows] if axis is not nest.axes[0] or nest.row_scale != 1]
        is_narrow = isinstance(product.column.extent, int) and product.column.extent <= self.tile.width
        second = others[0] if others and (is_narrow or others[0] in product.batch) else product.column
        width = self.tile.width if second is product.column else self.tile.rows if product.rows[-1:] == [second] else 1
        self.ranges[second] = frame.share(*self.ranges[second], width)

        if not self.is_packed:
            elements = code.mul(code.add(code.mul(self.block, self.inner), self.tile.lanes), self.tile.width)
            self.scratch = code.call(
                "ptr", "@rt.allocate", frame.worker, code.mul(elements, product.result.value.dtype.bytes)
            )
            code.return_if(code.compare("eq", self.scratch, NULL), literal("i32", Status.OUT_OF_MEMORY))
        self.over(product.batch, self.each_panel)
        if not self.is_packed:
            code.call("void", "@rt.free", frame.worker, self.scratch)

        is_small = typical(product.depth * product.column.extent) <= tuning.SMALL_OPERAND
        by_rows = has_rows and (self.is_packed or is_small or is_narrow or nest.axes[0] in product.batch)
        grain = (
            0
            if not by_rows
            else tuning.TILED_GRAIN
            if product.rows[-1:] == nest.axes[:1] and nest.row_scale == 1
            else 1
        )
        columns = nest.row_scale if second is nest.axes[0] and has_rows else second.extent
        filled = min(typical(product.column.extent), self.tile.lanes)
        rows = nest.rows if has_rows else 1
        points = nest.points + tuning.STREAMING_ROWS * product_of([*product.batch, *product.summed, product.column])
        return Kernel(
            frame.close(), tuple(frame.slots), rows, points, 1 / filled, columns, width, grain, not self.is_packed
        )

    def each_panel(self) -> None:
        """A packed operand is swept to and fro, so that each call starts with the panels that are still cached."""
        code, column, width = self.code, self.product.column, self.tile.width
        start, stop = self.ranges[column]
        backwards = literal("i1", 0)
        if self.is_packed:
            turn = code.offset(self.frame.worker, "i8", Worker.TURN.offset)
            code.store(flipped := code.binary("xor", code.load("i64", turn), 1), turn)
            backwards = code.compare("ne", flipped, 0)

        def across(start: Int, stop: Int, step: int, one_block: Callable[[], None]) -> None:
            ends = code.add(code.mul(start, 2), code.mul(code.sub(code.div_up(code.sub(stop, start), step), 1), step))

            def one_step(at: Reg) -> None:
                self.frame.indices[column.symbol] = code.select(backwards, word(code.sub(ends, at)), at)
                self.over(self.product.summed[:1], one_block, self.block)

            code.loop(start, stop, one_step, step=step)

        if panels := self.row_panels():
            rows = [code.sub(self.ranges[axis][1], self.ranges[axis][0]) for axis in self.product.rows]
            is_single = code.compare("eq", word(reduce(code.mul, rows or [1])), 1)
            whole = code.select(is_single, word(code.sub(stop, code.rem(code.sub(stop, start), panels * width))), start)
            across(start, whole, panels * width, partial(self.one_row, panels))
            start = whole
        across(start, stop, width, self.one_block)

    def row_panels(self) -> int:
        """How many panels a single row takes at once, or 0 if it has no way of its own."""
        product, columns = self.product, self.product.column.extent
        is_tall = any(isinstance(axis.extent, int) and axis.extent > 1 for axis in product.rows)
        if not self.is_packed or is_tall or len(product.summed) > 1:
            return 0
        panels = tuning.ROW_VECTORS[self.code.unit.target.isa] // self.tile.panel_vectors
        return min(panels, columns // self.tile.width) if isinstance(columns, int) else panels

    def one_row(self, panels: int) -> None:
        product, frame, code, (summed,) = self.product, self.frame, self.code, self.product.summed
        frame.indices.update({axis.symbol: self.ranges[axis][0] for axis in product.rows})
        start, count, adds = self.this_block()
        left = self.address(product.left), frame.size(product.left.strides[summed])
        right = self.panel(start, count)[0], frame.size(product.panel_size)
        routine = tiles.sweep_row(code.unit, self.tile, panels)
        code.call("void", routine, *left, *right, self.address(product.result), count, adds)

    def this_block(self) -> tuple[Int, Int, Reg]:
        """Where it starts on the first summed axis, how deep it is, and whether it adds to the result."""
        code, first = self.code, self.product.summed[0]
        start = self.frame.indices[first.symbol]
        adds = literal("i1", 1) if self.product.nest.updates else code.compare("ne", word(start), 0)
        return start, code.min(code.sub(self.frame.size(first.extent), start), self.block), adds

    def one_block(self) -> None:
        product, frame, code = self.product, self.frame, self.code
        start, count, adds = self.this_block()
        panel, panel_stride = self.panel(start, count)
        extents = [count, *(frame.size(axis.extent) for axis in product.summed[1:])]
        loops = [
            size
            for extent, axis in zip(extents, product.summed)
            for size in (extent, frame.size(product.left.strides[axis]))
        ]

        def sweep() -> None:
            rows: Int = 1
            strides: list[Int] = [0, 0]
            for axis in product.rows[-1:]:
                frame.indices[axis.symbol], end = self.ranges[axis]
                rows = code.sub(end, frame.indices[axis.symbol])
                strides = [frame.size(operand.strides[axis]) for operand in (product.left, product.result)]
            left, result = self.address(product.left), self.address(product.result)
            routine = tiles.sweep(code.unit, self.tile, len(product.summed))
            code.call(
                "void",
                routine,
                left,
                strides[0],
                panel,
                panel_stride,
                result,
                strides[1],
                rows,
                self.columns_here(),
                adds,
                *loops,
            )

        self.over(product.rows[:-1], sweep)

    def panel(self, start: Int, count: Int) -> Sequence[Reg]:
        """Where this block's panel is, and its row stride. It is read where it lies if packing would not pay."""
        product, code, width = self.product, self.code, self.tile.width
        if self.is_packed:
            skipped = code.mul(code.mul(start, self.inner), width)
            return code.offset(self.whole_panel(), self.tile.element, skipped), word(width)

        def packed() -> list[Reg]:
            panel = data_of(code, self.scratch)
            self.pack(panel, count)
            return [panel, word(width)]

        strides = [product.right.strides[axis] for axis in product.summed]
        is_even = all(
            outer == inner * axis.extent for outer, inner, axis in zip(strides, strides[1:], product.summed[1:])
        )
        if product.right.strides[product.column] != 1 or not is_even:
            return packed()
        rows: Int = 1
        for axis in product.rows:
            rows = code.mul(rows, code.sub(self.ranges[axis][1], self.ranges[axis][0]))
        stride = word(self.frame.size(strides[-1]))
        is_cheap = code.binary(
            "or", code.compare("sle", word(rows), 2 * self.tile.rows), code.compare("sle", stride, 2 * width)
        )
        in_place = code.binary("and", is_cheap, code.compare("eq", word(self.columns_here()), width))
        return code.choose(in_place, lambda: [self.address(product.right), stride], packed)


def product_of(axes: Sequence[Axis]) -> Size:
    return product(axis.extent for axis in axes)


def build_product(unit: Unit, product: Product, is_packed: bool) -> Kernel:
    """With `is_packed`, the kernel reads its right operand from `Extra.PACKED`."""
    return _Multiplier(unit, product, is_packed).build()
