"""A depthwise convolution, in which each column has a filter of its own, on a register tile that slides along a line.

The tile is one vector of columns for some neighbouring outputs. It loads each input once for all the outputs whose
window holds it. It finds the inputs in a list of their addresses, in which padding is a row of zeros.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tfc.backends.llvm.code import Code, Int, Reg, Unit, vector, word
from tfc.backends.llvm.emit.elementwise import multiply_add, register_type
from tfc.backends.llvm.kernels.frame import Frame, Kernel
from tfc.backends.llvm.kernels.products import parts
from tfc.backends.llvm.runtime.layout import WORD
from tfc.dialects import kernel
from tfc.dialects.core import product as product_of
from tfc.dialects.core.sizes import typical
from tfc.dialects.kernel import Product
from tfc.dialects.tensor.layout import flat_index
from tfc.lowering import tuning


@dataclass(frozen=True)
class _Tile:
    element: str
    lanes: int
    outputs: int
    window: int
    step: int
    dilation: int


def build_sliding_product(unit: Unit, product: Product) -> Kernel:
    """Its rows are lines: the points of the axes before the one that the tile slides along."""
    (along,), (*taps, window), left, right = product.rows, product.summed, product.left, product.right
    frame, dtype, columns = Frame(unit, product.nest), product.op.attrs["accumulator"], typical(product.column.extent)
    code, epilogue = frame.code, parts.Epilogue(frame, product)
    step, dilation = kernel.sliding_steps(product.nest, left, along, window) or (1, 1)
    lanes = min(unit.target.isa.vector_bytes // dtype.bytes, 1 << columns.bit_length() - 1)
    length = max(typical(along.extent), 1)
    outputs = -(-length // -(-length // tuning.SLIDING_OUTPUTS))
    tile = _Tile(register_type(dtype), lanes, outputs, typical(window.extent), step, dilation)

    places = (along.extent - 1) * step + (window.extent - 1) * dilation + 1
    listed_places = code.add(frame.size(places), (outputs - 1) * step)
    list_stride, tap_count = code.add(listed_places, parts.LISTED_AT_ONCE), product_of(axis.extent for axis in taps)
    first, end = frame.share(0, columns - columns % lanes, lanes)
    # Columns short of a vector go with the last whole one, which the tile then overlaps.
    is_last = code.binary(
        "and", code.compare("eq", word(end), columns - columns % lanes), code.compare("slt", word(first), end)
    )
    count = code.sub(code.select(is_last, word(columns), end), first)

    def one_line(line: Int) -> None:
        frame.indices[product.column.symbol] = first

        def list_tap() -> None:
            tap = frame.size(flat_index(tuple(axis.symbol.size for axis in taps), tuple(axis.extent for axis in taps)))
            slots = code.offset(listed, "ptr", code.mul(tap, list_stride))
            parts.list_addresses(
                frame, left, (window if dilation == 1 else along).symbol, 0, listed_places, slots, zeros, places
            )

        parts.each_point(frame, taps, list_tap)
        sums = own_sums
        if epilogue.holder:
            sums = code.offset(frame.data(epilogue.holder), tile.element, frame.size(product.nest.stores[0].offset))
        strides = [frame.size(right.strides[axis]) for axis in ((taps or [window])[-1], window)]
        filters, width = (parts.address_of(frame, right), *strides), frame.size(along.extent)
        code.call(
            "void",
            _slide(unit, tile),
            listed,
            list_stride,
            frame.size(tap_count),
            *filters,
            sums,
            columns,
            width,
            count,
        )
        epilogue.emit(code.mul(line, width), width, first, count, sums, columns)

    scratch = parts.Scratch(
        frame,
        code.mul(code.max(list_stride, 0), frame.size(tap_count * WORD)),
        columns * dtype.bytes,
        0 if epilogue.holder else frame.size(along.extent * columns * dtype.bytes),
    )
    listed, zeros, own_sums = scratch.parts
    parts.clear(frame, zeros, columns * dtype.bytes)
    frame.runs(product.outer, frame.first_row, frame.end_row, lambda line, start, stop: one_line(line), last=1)
    scratch.free()
    lines = product_of(axis.extent for axis in product.outer)
    points = product.nest.points + round(epilogue.cost) * lines * along.extent * columns
    return Kernel(
        frame.close(), tuple(frame.slots), lines, points, tuning.SLIDING_COST / lanes, columns // lanes, allocates=True
    )


def _slide(unit: Unit, tile: _Tile) -> Reg:
    """`slide(list, list stride, taps, filters, tap stride, window stride, sums, sums' stride, outputs, columns)`."""
    name = f"@slide.{tile.element}.{tile.lanes}x{tile.outputs}.{tile.window}.{tile.step}.{tile.dilation}"
    if name in unit.definitions:
        return Reg("ptr", name)
    code, type = Code(unit), vector(tile.element, tile.lanes)
    listed, list_stride, taps, filters, tap_stride, window_stride = map(code.parameter, ["ptr", "i64", "i64"] * 2)
    sums, stride, outputs, columns = map(code.parameter, ("ptr", "i64", "i64", "i64"))
    products = sorted(
        (output * tile.step + at * tile.dilation, output, at)
        for output in range(tile.outputs)
        for at in range(tile.window)
    )

    def one_tile(top: Reg, column: Int, places: Sequence[Reg]) -> None:
        def one_tap(tap: Reg, *carried: Reg) -> list[Reg]:
            slots = code.offset(listed, "ptr", code.add(code.mul(tap, list_stride), code.mul(top, tile.step)))
            start = code.offset(filters, tile.element, code.add(code.mul(tap, tap_stride), column))
            weights = [
                code.load(type, code.offset(start, tile.element, code.mul(at, window_stride)))
                for at in range(tile.window)
            ]
            totals, inputs = [*carried], dict[int, Reg]()
            for place, output, at in products:
                if place not in inputs:
                    inputs[place] = code.load(
                        type, code.offset(code.load("ptr", code.offset(slots, "ptr", place)), tile.element, column)
                    )
                totals[output] = multiply_add(code, inputs[place], weights[at], totals[output])
            return totals

        totals = code.loop(0, taps, one_tap, [Reg(type, "zeroinitializer")] * tile.outputs)
        # Outputs past the last are stored over it, ahead of the last itself.
        for place, total in reversed([*zip(places, totals)]):
            code.store(total, code.offset(place, tile.element, column))

    def across(top: Reg) -> None:
        rows = [code.min(code.add(top, at), code.sub(outputs, 1)) if at else top for at in range(tile.outputs)]
        places = [code.offset(sums, tile.element, code.mul(row, stride)) for row in rows]
        code.loop(
            0, columns, lambda at: one_tile(top, code.min(at, code.sub(columns, tile.lanes)), places), step=tile.lanes
        )

    code.loop(0, outputs, across, step=tile.outputs)
    code.do("ret void")
    return unit.add(code, name, "noinline")
