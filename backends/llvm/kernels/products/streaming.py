"""A few rows times a right operand that is too large for the cache, which is read along its rows and not in panels.

The running sums wait in memory. Each is made in the order that a tile would make it, so the bits are the same.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tfc.backends.llvm.code import Code, Int, Reg, Unit, literal, word
from tfc.backends.llvm.emit.elementwise import multiply_add
from tfc.backends.llvm.kernels import access
from tfc.backends.llvm.kernels.products.tiles import Tile
from tfc.lowering import tuning


def applies(code: Code, rows: Int, columns: Int, elements: Int) -> Reg:
    is_wide = code.compare("sge", word(columns), 2 * tuning.STREAMED_COLUMNS)
    is_large = code.compare("sge", word(elements), tuning.MIN_STREAMED_ELEMENTS)
    return code.binary(
        "and", code.compare("sle", word(rows), tuning.MAX_STREAMING_ROWS), code.binary("and", is_wide, is_large)
    )


def routine(unit: Unit, tile: Tile) -> Reg:
    """`stream(left, row stride, step, right, row stride, sums, row stride, rows, columns, depth, adds)`."""
    name = f"@stream.{tile.element}.{tile.lanes}"
    if name in unit.definitions:
        return Reg("ptr", name)
    code, element, width = Code(unit), tile.element, 2 * tuning.STREAMED_COLUMNS
    left, left_stride, step, right, right_stride, sums, stride = map(
        code.parameter, ["ptr", "i64", "i64", "ptr", "i64", "ptr", "i64"]
    )
    rows, columns, depth, adds = map(code.parameter, ("i64", "i64", "i64", "i1"))
    running = code.stack(element, tuning.MAX_STREAMING_ROWS * width, align=tuning.STRIP_BYTES)

    def some_columns(first: Reg) -> None:
        count = code.min(code.sub(columns, first), width)
        whole = code.sub(count, code.rem(count, tile.lanes))

        def each_vector(row: Reg, visit: Callable[[Reg, Reg, Reg | None], None]) -> None:
            def one(at: Reg, mask: Reg | None) -> None:
                visit(
                    code.offset(running, element, code.add(code.mul(row, width), at)), word(code.add(first, at)), mask
                )

            code.loop(0, whole, lambda at: one(at, None), step=tile.lanes)
            with code.when(code.compare("slt", word(whole), count)):
                one(word(whole), access.first_lanes(code, code.sub(count, whole), tile.lanes))

        def add_steps(steps: Sequence[Int]) -> None:
            starts = [code.offset(right, element, code.mul(at, right_stride)) for at in steps]

            def one_row(row: Reg) -> None:
                places = [code.add(code.mul(row, left_stride), code.mul(at, step)) for at in steps]
                factors = [
                    code.splat(code.load(element, code.offset(left, element, place)), tile.lanes) for place in places
                ]

                def add(address: Reg, column: Reg, mask: Reg | None) -> None:
                    total = code.load(tile.type, address)
                    for factor, start in zip(factors, starts):
                        total = multiply_add(
                            code, factor, access.load(code, tile.type, code.offset(start, element, column), mask), total
                        )
                    code.store(total, address)

                each_vector(row, add)

            code.loop(0, rows, one_row)

        def finish(row: Reg) -> None:
            def put(address: Reg, column: Reg, mask: Reg | None) -> None:
                total, place = (
                    code.load(tile.type, address),
                    code.offset(sums, element, code.add(code.mul(row, stride), column)),
                )
                (total,) = code.choose(
                    adds,
                    lambda: [code.binary("fadd", access.load(code, tile.type, place, mask), total)],
                    lambda: [total],
                )
                access.store(code, total, place, mask)

            each_vector(row, put)

        code.loop(0, rows, lambda row: each_vector(row, lambda address, *_: code.store(literal(tile.type, 0), address)))
        together = code.sub(depth, code.rem(depth, tuning.STREAMS))
        code.loop(
            0,
            together,
            lambda at: add_steps([code.add(at, more) for more in range(tuning.STREAMS)]),
            step=tuning.STREAMS,
        )
        code.loop(together, depth, lambda at: add_steps([at]))
        code.loop(0, rows, finish)

    code.loop(0, columns, some_columns, step=width)
    code.do("ret void")
    return unit.add(code, name, "noinline")
