"""Copies a product's right operand into strips: all of it for `kernel.pack`, or a panel as the product goes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tfc.backends.llvm.code import Code, Int, Reg, Unit, literal, vector
from tfc.backends.llvm.emit.elementwise import memory_type
from tfc.backends.llvm.kernels import access
from tfc.backends.llvm.kernels.frame import Frame, Kernel
from tfc.dialects.core import DType, Op, Size, product
from tfc.lowering import tuning


@dataclass(frozen=True)
class Strips:
    """Where an operand is packed to."""

    dtype: DType
    width: int
    start: Reg
    stride: Int


def copy_into(
    frame: Frame, strips: Strips, source: Reg, loops: Sequence[tuple[Int, Size]], columns: Int, across: Size
) -> None:
    """Packs a row for each point of `loops`, which are extents and strides. The columns are `across` apart."""
    code, element = frame.code, memory_type(strips.dtype)
    routine = _routine(code.unit, strips, "rows" if across == 1 else "columns" if loops[-1][1] == 1 else "neither")

    def level(depth: int, source: Reg, target: Reg) -> list[Reg]:
        extent, stride = loops[depth][0], frame.size(loops[depth][1])
        if depth == len(loops) - 1:
            code.call("void", routine, target, strips.stride, source, extent, stride, columns, frame.size(across))
            return [code.offset(target, element, code.mul(extent, strips.width))]
        return code.loop(
            0,
            extent,
            lambda at, end: level(depth + 1, code.offset(source, element, code.mul(at, stride)), end),
            [target],
        )

    level(0, source, strips.start)


def pair_rows(code: Code, strips: Strips, count: Int, rows: Int) -> None:
    """Interleaves each two rows of `count` strips that lie end to end."""
    element, width = memory_type(strips.dtype), strips.width

    def one_pair(at: Reg) -> None:
        address = code.offset(strips.start, element, at)
        both = code.load(vector(element, 2 * width), address)
        code.store(code.shuffle(both, both, [lane // 2 + lane % 2 * width for lane in range(2 * width)]), address)

    code.loop(0, code.mul(code.mul(count, rows), width), one_pair, step=2 * width)


def merged(frame: Frame, count: Int, extents: Sequence[Size], strides: Sequence[Size]) -> list[tuple[Int, Size]]:
    """The fewest loops over these axes, of which the first is cut short to `count`."""
    loops = [(count, strides[0])]
    for extent, stride in zip(extents[1:], strides[1:]):
        outer = loops.pop()[0] if loops[-1][1] == stride * extent else 1
        loops.append((frame.code.mul(outer, frame.size(extent)), stride))
    return loops


def build_pack(unit: Unit, op: Op) -> Kernel:
    """Its rows are panels."""
    frame, (*summed, columns), (*strides, across), width = (
        Frame(unit),
        op.attrs["extents"],
        op.attrs["strides"],
        op.attrs["width"],
    )
    code, element, step = frame.code, memory_type(op.result.dtype), tuning.PANEL_STRIPS * width
    stride = frame.size(product(summed) * width)

    def one_panel(column: Reg) -> None:
        target = code.offset(frame.data(op.result), element, code.mul(code.div(column, width), stride))
        start = code.add(frame.size(op.attrs["at"]), code.mul(column, frame.size(across)))
        loops = merged(frame, frame.size(summed[0]), summed, strides)
        count = code.min(code.sub(frame.size(columns), column), step)
        source = code.offset(frame.data(op.operands[0]), element, start)
        copy_into(frame, strips := Strips(op.result.dtype, width, target, stride), source, loops, count, across)
        if op.attrs["pairs"]:
            pair_rows(code, strips, code.div_up(count, width), frame.size(product(summed)))

    code.loop(*frame.share(0, frame.size(columns), step), one_panel, step=step)
    return Kernel(
        frame.close(), tuple(frame.slots), 1, product(summed) * columns, tuning.PACKING_COST / width, columns, step
    )


def _routine(unit: Unit, strips: Strips, layout: str) -> Reg:
    """`pack(strips, strip stride, source, rows, row stride, columns, column stride)`.

    `layout` names the stride that is known to be 1: "rows" lie along memory, "columns" do, or "neither".
    """
    element = memory_type(strips.dtype)
    name = f"@pack.{element}.{strips.width}.{layout}"
    if name not in unit.definitions:
        lanes = min(strips.width, unit.target.isa.vector_bytes // max(strips.dtype.bytes, 4))
        packer = _Packer(Code(unit), element, strips.width, lanes)
        if layout == "columns":
            packer.transpose()
        else:
            packer.copy(is_contiguous=layout == "rows")
        packer.code.do("ret void")
        unit.add(packer.code, name, "noinline")
    return Reg("ptr", name)


class _Packer:
    def __init__(self, code: Code, element: str, width: int, lanes: int) -> None:
        self.code, self.element, self.width, self.lanes, self.type = code, element, width, lanes, vector(element, lanes)
        self.target, self.strip_stride = code.parameter("ptr", "noalias"), code.parameter("i64")
        self.source = code.parameter("ptr", "noalias")
        self.rows, self.row_stride, self.columns, self.column_stride = (code.parameter("i64") for _ in range(4))

    def place(self, row: Int, strip: Int, lane: Int) -> Reg:
        code = self.code
        return code.offset(
            self.target,
            self.element,
            code.add(code.add(code.mul(strip, self.strip_stride), code.mul(row, self.width)), lane),
        )

    def copy(self, is_contiguous: bool) -> None:
        code, lanes = self.code, self.lanes
        whole = code.div(self.columns, self.width) if is_contiguous else 0
        steps = code.binary("mul", code.splat(self.column_stride, lanes), access.lane_numbers(lanes))

        def one_line(row: Reg, strip: Reg, is_masked: bool) -> None:
            start = code.offset(self.source, self.element, code.mul(row, self.row_stride))
            for lane in range(0, self.width, lanes):
                column = code.add(code.mul(strip, self.width), lane)
                count = code.max(code.min(code.sub(self.columns, column), lanes), 0)
                first = code.offset(start, self.element, code.mul(column, 1 if is_contiguous else self.column_stride))
                address = first if is_contiguous else code.offset(first, self.element, steps)
                loaded = access.load(
                    code, self.type, address, access.first_lanes(code, count, lanes) if is_masked else None
                )
                code.store(loaded, self.place(row, strip, lane))

        def rest(strip: Reg) -> None:
            code.loop(0, self.rows, lambda row: one_line(row, strip, True))

        def whole_strips(row: Reg) -> None:
            code.loop(0, whole, lambda strip: one_line(row, strip, False))

        code.loop(0, self.rows, whole_strips)
        code.loop(whole, code.div_up(self.columns, self.width), rest)

    def transpose(self) -> None:
        """Turns square blocks over in registers."""
        code, lanes = self.code, self.lanes

        def one_vector(first: Reg) -> None:
            columns = [code.min(code.add(first, lane), code.sub(self.columns, 1)) for lane in range(lanes)]
            starts = [
                code.offset(self.source, self.element, code.mul(column, self.column_stride)) for column in columns
            ]
            is_real = access.first_lanes(code, code.max(code.min(code.sub(self.columns, first), lanes), 0), lanes)
            strip, lane = code.div(first, self.width), code.rem(first, self.width)

            def block(top: Reg) -> None:
                count = code.min(code.sub(self.rows, top), lanes)
                mask = access.first_lanes(code, count, lanes)
                loaded = [access.load(code, self.type, code.offset(start, self.element, top), mask) for start in starts]
                # Rows past the last are stored over it, ahead of the last itself.
                for row, turned in reversed([*enumerate(access.transpose(code, loaded))]):
                    at = code.add(top, code.min(row, code.sub(count, 1)) if row else 0)
                    code.store(code.select(is_real, turned, literal(self.type, 0)), self.place(at, strip, lane))

            code.loop(0, self.rows, block, step=lanes)

        code.loop(0, code.mul(code.div_up(self.columns, self.width), self.width), one_vector, step=lanes)
