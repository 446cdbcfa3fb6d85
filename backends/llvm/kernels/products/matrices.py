"""A matrix product or a convolution: for each chunk of rows, each panel of columns, and each block of the sum."""

from __future__ import annotations

from tfc.backends.llvm.code import Int, Reg, Unit, literal, word
from tfc.backends.llvm.emit.elementwise import memory_type
from tfc.backends.llvm.kernels import access
from tfc.backends.llvm.kernels.body import VectorBody
from tfc.backends.llvm.kernels.frame import Frame, Kernel
from tfc.backends.llvm.kernels.products import packing, parts, streaming, tiles
from tfc.backends.llvm.kernels.products.tiles import Left, Panel, Tile
from tfc.backends.llvm.runtime.layout import WORD, Worker
from tfc.dialects.core import Size
from tfc.dialects.core import product as product_of
from tfc.dialects.core.sizes import typical
from tfc.dialects.kernel import Axis, Product
from tfc.dialects.tensor.layout import flat_index
from tfc.lowering import tuning


def build_matrix_product(unit: Unit, product: Product) -> Kernel:
    return _Multiplier(unit, product).build()


def _count(axes: list[Axis]) -> Size:
    return product_of(axis.extent for axis in axes)


def _number(axes: list[Axis]) -> Size:
    """Of the point at which the axes stand, in order."""
    return flat_index(tuple(axis.symbol.size for axis in axes), tuple(axis.extent for axis in axes))


class _Multiplier:
    def __init__(self, unit: Unit, product: Product) -> None:
        self.product, self.dtype = product, product.op.attrs["accumulator"]
        self.frame = frame = Frame(unit, product.nest)
        self.code = code = frame.code
        self.tile = Tile.choose(unit.target.isa, product)
        self.epilogue = parts.Epilogue(frame, product)
        self.is_packed, self.is_listed = product.right.is_packed, product.left.is_padded or len(product.rows) > 1
        self.is_large = (
            typical(product.depth * product.column.extent) * product.right.tensor.dtype.bytes
            > tuning.CACHED_OPERAND_BYTES
        )

        is_wide = not self.is_packed and typical(product.column.extent) >= tuning.MIN_WIDE_COLUMNS
        self.width = self.tile.panel_width * (tuning.WIDE_PANELS[unit.target.isa.name] if is_wide else 1)

        self.taps = product.summed[:-1] if product.left.is_padded else []
        """The summed axes along which a row's address is listed, as it may be that of padding."""
        self.blocked = self.taps or product.summed[:1]
        """The summed axes that blocks are cut from. The others are `unblocked`."""
        self.unblocked = product.summed[len(self.blocked) :]
        self.steps, self.inner = frame.size(_count(self.blocked)), frame.size(_count(self.unblocked))
        # Even an empty sum has one block, which writes the zeros.
        whole = code.max(self.steps, 1)
        self.block = code.div_up(
            whole, code.div_up(whole, code.max(code.div(tuning.PANEL_DEPTH, code.max(self.inner, 1)), 1))
        )

        if product.is_paired and len(product.summed) == 1:
            self.block = code.add(self.block, code.rem(self.block, 2))

        self.chunk = (
            tuning.REPACKED_CHUNK
            if not self.is_packed
            else tuning.STREAMED_GRAIN
            if self.is_large
            else tuning.TILED_GRAIN
        )
        self.is_chunked = bool(self.is_listed or self.epilogue.nest)
        self.tallest = code.min(self.chunk * 3 // 2, code.sub(frame.end_row, frame.first_row))
        self.list_stride = code.add(self.tallest, parts.LISTED_AT_ONCE)
        self.columns = frame.share(0, frame.size(product.column.extent), self.width)

    def build(self) -> Kernel:
        product, frame, code, tile = self.product, self.frame, self.code, self.tile
        line_bytes = -(-self.width // tile.strip) * tuning.STRIP_BYTES
        zero_bytes = frame.size(product.summed[-1].extent * self.dtype.bytes) if product.left.is_padded else 0
        scratch = parts.Scratch(
            frame,
            0 if self.is_packed and product.right.is_direct else code.mul(code.mul(self.block, self.inner), line_bytes),
            code.mul(self.list_stride, frame.size(_count(self.taps) * WORD)) if self.is_listed else 0,
            zero_bytes,
            0 if self.epilogue.holder else code.mul(self.tallest, line_bytes),
        )
        self.own_panel, self.listed, self.zeros, self.own_sums = scratch.parts
        parts.clear(frame, self.zeros, zero_bytes)
        may_stream = self.may_stream()
        if may_stream:
            sizes = map(frame.size, (product.height, product.column.extent, product.depth * product.column.extent))
            code.return_if(streaming.applies(code, *sizes), lambda: self.stream(scratch))
        frame.runs(product.outer, frame.first_row, frame.end_row, self.one_matrix, last=product.height)
        scratch.free()

        rows, operands = (
            _count(product.outer) * product.height,
            _count(product.outer + product.inner) * product.depth * product.column.extent,
        )
        sums = rows * _count(product.inner) * product.column.extent
        points = product.nest.points + tuning.STREAMING_ROWS * operands + round(self.epilogue.cost) * sums
        is_streamed = self.is_packed and self.is_large
        return Kernel(
            frame.close(),
            tuple(frame.slots),
            rows,
            points,
            1 / min(typical(product.column.extent), tile.lanes),
            product.column.extent,
            self.width,
            grain=1 if not product.rows else tuning.STREAMED_GRAIN if is_streamed else tuning.TILED_GRAIN,
            least=1 if not product.rows else tuning.MIN_STREAMED_ROWS if is_streamed else tuning.MIN_TILED_ROWS,
            repacked=0 if self.is_packed else product.depth * product.column.extent,
            matrix_rows=product.height,
            may_stream=may_stream,
            allocates=scratch.block.name != "null",
        )

    def may_stream(self) -> bool:
        product, right = self.product, self.product.right
        is_matrix = len(product.summed) == 1 and not (product.outer or product.inner or self.is_listed)
        is_plain = right.is_plain and right.is_direct and right.strides[product.column] == 1
        elements, rows = product.depth * product.column.extent, product.height
        is_small = isinstance(elements, int) and elements < tuning.MIN_STREAMED_ELEMENTS
        is_tall = isinstance(rows, int) and rows > tuning.MAX_STREAMING_ROWS
        is_float = self.dtype.is_float and set(self.tile.types) == {self.dtype} and self.epilogue.holder is not None
        return is_matrix and is_plain and is_float and not (is_small or is_tall)

    def stream(self, scratch: parts.Scratch) -> Reg:
        product, frame, code, (first, end) = self.product, self.frame, self.code, self.columns
        (summed,), before = product.summed, dict(frame.indices)
        frame.indices |= {product.column.symbol: first, **{axis.symbol: frame.first_row for axis in product.rows}}
        rows, columns, (sums, stride) = code.sub(frame.end_row, frame.first_row), code.sub(end, first), self.sums()

        def one_block(step: Reg) -> None:
            left = self.left(step, count := code.min(code.sub(self.steps, step), self.block))
            step_stride = frame.size(product.right.strides[summed])
            right = code.offset(parts.address_of(frame, product.right), self.tile.element, code.mul(step, step_stride))
            operands = left.start, left.step, left.loops[0][1], right, step_stride, sums, stride
            code.call("void", streaming.routine(code.unit, self.tile), *operands, rows, columns, count, self.adds(step))

        code.loop(0, self.steps, one_block, step=self.block)
        self.epilogue.emit(frame.first_row, rows, first, columns, sums, stride)
        scratch.free()
        frame.indices = before
        return literal("i32", 0)

    def adds(self, step: Reg) -> Reg:
        return literal("i1", 1) if self.product.op.operands else self.code.compare("ne", step, 0)

    def one_matrix(self, number: Int, start: Int, stop: Int) -> None:
        code = self.code

        def one_chunk(top: Reg) -> list[Reg]:
            left = word(code.sub(stop, top))
            count = code.select(code.compare("sle", left, self.chunk * 3 // 2), left, self.chunk)
            self.one_chunk(number, top, count)
            return [word(code.add(top, count))]

        def chunks() -> None:
            if self.is_chunked and self.product.rows:
                code.repeat([word(start)], lambda top: code.compare("slt", top, stop), one_chunk)
            else:
                with code.when(code.compare("slt", word(start), stop)):
                    self.one_chunk(number, start, code.sub(stop, start))

        parts.each_point(self.frame, self.product.inner, chunks)

    def list_rows(self, top: Int, count: Int) -> None:
        frame, code, rows = self.frame, self.code, self.product.rows

        def one_run(line: Int, start: Int, stop: Int) -> None:
            first = code.add(code.sub(code.mul(line, frame.size(rows[-1].extent)), top), start)

            def one_tap() -> None:
                tap = frame.size(_number(self.taps))
                slots = code.offset(self.listed, "ptr", code.add(code.mul(tap, self.list_stride), first))
                parts.list_addresses(frame, self.product.left, rows[-1].symbol, start, stop, slots, self.zeros)

            parts.each_point(frame, self.taps, one_tap)

        frame.runs(rows, top, code.add(top, count), one_run)
        frame.indices |= {axis.symbol: 0 for axis in rows}

    def one_chunk(self, matrix: Int, top: Int, count: Int) -> None:
        """A packed operand is swept to and fro, so that each sweep starts with the panels that are still cached."""
        product, frame, code, width = self.product, self.frame, self.code, self.width
        (start, stop), backwards = self.columns, literal("i1", 0)
        if self.is_listed:
            self.list_rows(top, count)
        frame.indices |= {axis.symbol: top for axis in product.rows[-1:]}
        if self.is_packed and (not isinstance(product.column.extent, int) or product.column.extent > width):
            turn = code.offset(frame.worker, "i8", Worker.TURN.offset)
            code.store(flipped := code.binary("xor", code.load("i64", turn), 1), turn)
            backwards = code.compare("ne", flipped, 0)
        last = code.add(start, code.mul(code.sub(code.div_up(code.sub(stop, start), width), 1), width))

        def placed(at: Int) -> Reg:
            return code.select(backwards, word(code.sub(code.add(start, last), at)), at)

        def one_panel(at: Reg) -> None:
            frame.indices[product.column.symbol] = column = placed(at)
            columns, following = code.min(code.sub(stop, column), width), placed(code.min(code.add(at, width), last))
            sums, stride = self.sums()
            code.loop(
                0,
                code.max(self.steps, 1),
                lambda step: self.one_block(step, following, sums, stride, count, columns),
                step=self.block,
            )
            self.epilogue.emit(
                code.add(code.mul(matrix, frame.size(product.height)), top), count, column, columns, sums, stride
            )

        code.loop(start, stop, one_panel, step=width)
        frame.indices |= {axis.symbol: 0 for axis in (*product.rows, product.column)}

    def sums(self) -> tuple[Reg, Int]:
        """Where the sums of this chunk and panel go, and their row stride."""
        product, frame = self.product, self.frame
        if self.epilogue.holder is None:
            return self.own_sums, self.width
        offset = frame.size(product.nest.stores[0].offset)
        stride = frame.size(_count([*product.inner, product.column]))
        return self.code.offset(frame.data(self.epilogue.holder), self.tile.element, offset), stride

    def one_block(self, step: Reg, following: Reg, sums: Reg, stride: Int, rows: Int, columns: Int) -> None:
        code = self.code
        count = code.min(code.sub(self.steps, step), self.block)
        if not self.product.right.is_direct:
            panel = self.computed_panel(step, count, columns)
        else:
            panel = (
                self.packed_panel(step, following) if self.is_packed else self.fresh_panel(step, count, rows, columns)
            )
        tiles.sweep(code, self.tile, self.left(step, count), panel, sums, stride, rows, columns, self.adds(step))

    def left(self, step: Reg, count: Int) -> Left:
        frame, code, left = self.frame, self.code, self.product.left
        inner = [(frame.size(axis.extent), frame.size(left.strides[axis])) for axis in self.unblocked]
        if self.taps:
            return Left(
                code.offset(self.listed, "ptr", code.mul(step, self.list_stride)),
                0,
                [(count, self.list_stride), *inner],
                True,
            )
        stride = frame.size(left.strides[self.blocked[0]])
        if self.is_listed:
            return Left(self.listed, code.mul(step, stride), [(1, 0), (count, stride), *inner], True)
        start = code.offset(parts.address_of(frame, left), memory_type(left.tensor.dtype), code.mul(step, stride))
        row_stride = frame.size(left.strides[self.product.rows[0]]) if self.product.rows else 0
        return Left(start, row_stride, [(count, stride), *inner], False)

    def packed_panel(self, step: Reg, following: Reg) -> Panel:
        product, frame, code, strip = self.product, self.frame, self.code, self.tile.strip
        column, stride = frame.indices[product.column.symbol], frame.size(product.depth * strip)

        def place(column: Int, step: Int) -> Reg:
            offset = code.add(code.mul(code.div(column, strip), stride), code.mul(code.mul(step, self.inner), strip))
            return code.offset(frame.data(product.right.tensor), memory_type(product.right.tensor.dtype), offset)

        after = word(code.add(step, self.block))
        ahead = code.select(code.compare("slt", after, self.steps), place(column, after), place(following, 0))
        return Panel(place(column, step), word(strip), word(stride), ahead)

    def computed_panel(self, step: Reg, count: Int, columns: Int) -> Panel:
        """Runs the right operand's prologue for this block, a vector of columns at a time."""
        product, frame, code, tile, right = self.product, self.frame, self.code, self.tile, self.product.right
        body, first = VectorBody(frame, right.nest, product.column.symbol), frame.indices[product.column.symbol]
        stride, end = code.mul(code.mul(count, self.inner), tile.strip), code.add(first, columns)
        summed = [axis.symbol for axis in product.summed]
        if tile.is_masked:
            last = code.offset(
                self.own_panel, tile.element, code.mul(code.div(code.sub(columns, 1), tile.strip), stride)
            )
            parts.clear(frame, last, code.mul(stride, self.dtype.bytes))

        def one_vector(column: Reg) -> None:
            frame.indices[product.column.symbol], within = column, code.sub(column, first)
            body.enter(product.column.symbol, summed)
            start = code.add(code.mul(code.div(within, tile.strip), stride), code.rem(within, tile.strip))

            def one_row() -> None:
                for position, symbol in enumerate(summed, 1):
                    body.enter(symbol, summed[position:])
                row = code.sub(frame.size(_number(product.summed)), code.mul(step, self.inner))
                address = code.offset(self.own_panel, tile.element, code.add(start, code.mul(row, tile.strip)))
                access.store(code, body.lanes_of(right.value), address, body.mask)

            def one_step(index: Reg) -> None:
                frame.indices[self.blocked[-1].symbol] = index
                parts.each_point(frame, self.unblocked, one_row)

            frame.runs(
                self.blocked, step, code.add(step, count), lambda line, *run: code.loop(run[0], run[1], one_step)
            )

        body.enter(None, [product.column.symbol, *summed])
        body.loop(first, end, tile.lanes, product.column.extent, one_vector)
        frame.indices |= {product.column.symbol: first, **dict.fromkeys(summed, 0)}
        return Panel(self.own_panel, word(tile.strip), word(stride), self.own_panel)

    def fresh_panel(self, step: Reg, count: Int, rows: Int, columns: Int) -> Panel:
        """Packs this block of the right operand, unless that would not pay and it can be read where it lies."""
        product, frame, code, tile, right = self.product, self.frame, self.code, self.tile, self.product.right
        strides, stride = (
            [right.strides[axis] for axis in product.summed],
            code.mul(code.mul(count, self.inner), tile.strip),
        )

        def one_run(line: Int, start: Int, stop: Int) -> None:
            axes = product.summed[len(self.blocked) - 1 :]
            frame.indices[axes[0].symbol] = start
            done = code.sub(code.add(code.mul(line, frame.size(axes[0].extent)), start), step)
            target = code.offset(self.own_panel, tile.stored, code.mul(code.mul(done, self.inner), tile.strip))
            loops = packing.merged(frame, code.sub(stop, start), [axis.extent for axis in axes], strides[-len(axes) :])
            strips = packing.Strips(right.tensor.dtype, tile.strip, target, stride)
            packing.copy_into(
                frame, strips, parts.address_of(frame, right), loops, columns, right.strides[product.column]
            )

        def packed() -> list[Reg]:
            frame.runs(self.blocked, step, code.add(step, count), one_run)
            frame.indices |= {axis.symbol: 0 for axis in self.blocked}
            if tile.is_paired:
                strips = packing.Strips(right.tensor.dtype, tile.strip, self.own_panel, stride)
                packing.pair_rows(code, strips, code.div_up(columns, tile.strip), code.mul(count, self.inner))
            return [self.own_panel, word(tile.strip), word(stride), self.own_panel]

        is_even = all(
            outer == inner * axis.extent for outer, inner, axis in zip(strides, strides[1:], product.summed[1:])
        )
        if right.strides[product.column] != 1 or not is_even or tile.is_paired:
            return Panel(*packed())
        row_stride = word(frame.size(strides[-1]))
        is_short, is_narrow = (
            code.compare("sle", word(rows), 2 * tile.rows),
            code.compare("ule", row_stride, 2 * tile.panel_width),
        )
        is_whole = code.compare("eq", word(code.rem(columns, tile.width)), 0)
        start = code.offset(
            parts.address_of(frame, right), tile.stored, code.mul(code.mul(step, self.inner), row_stride)
        )
        in_place = code.binary("and", code.binary("or", is_short, is_narrow), is_whole)
        in_place = code.binary("and", in_place, code.compare("ne", row_stride, 0))
        return Panel(*code.choose(in_place, lambda: [start, row_stride, word(tile.strip), start], packed))
