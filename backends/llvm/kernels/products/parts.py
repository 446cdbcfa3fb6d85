"""What both kinds of product need: scratch memory, lists of where the left operand's rows are, and the epilogue."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate

from tfc.backends.llvm.code import NULL, Int, Reg, literal, vector, word
from tfc.backends.llvm.emit import memory
from tfc.backends.llvm.emit.elementwise import memory_type
from tfc.backends.llvm.kernels import access
from tfc.backends.llvm.kernels.body import VectorBody
from tfc.backends.llvm.kernels.frame import Frame
from tfc.backends.llvm.runtime.layout import Status
from tfc.dialects import kernel
from tfc.dialects.core import Size, Symbol
from tfc.dialects.kernel import Axis, Factor, Nest, Product
from tfc.dialects.kernel.nest import coefficient

LINE = 64
LISTED_AT_ONCE = 8


class Scratch:
    """One block for a call of a kernel, which is cut into parts of these sizes in bytes."""

    def __init__(self, frame: Frame, *sizes: Int) -> None:
        code, self.frame = frame.code, frame
        *offsets, total = accumulate([0, *(code.mul(code.div_up(size, LINE), LINE) for size in sizes)], code.add)
        self.block = NULL
        if total != 0:
            self.block = code.call("ptr", "@rt.allocate", frame.worker, total)
            code.return_if(code.compare("eq", self.block, NULL), literal("i32", Status.OUT_OF_MEMORY))
        self.parts = [code.offset(memory.data_of(code, self.block), "i8", offset) for offset in offsets]

    def free(self) -> None:
        if self.block != NULL:
            self.frame.code.call("void", "@rt.free", self.frame.worker, self.block)


def lanes_for(columns: Size, most: int) -> int:
    """Narrow vectors serve few columns better than a mask does."""
    return min(most, 1 << max(columns - 1, 1).bit_length()) if isinstance(columns, int) else most


def clear(frame: Frame, start: Reg, size: Int) -> None:
    if size != 0:
        frame.code.external("void", "llvm.memset.p0.i64", start, literal("i8", 0), size, literal("i1", 0))


def address_of(frame: Frame, factor: Factor) -> Reg:
    """Of the factor's element at the indices where the frame stands."""
    return frame.code.offset(frame.data(factor.tensor), memory_type(factor.tensor.dtype), frame.size(factor.offset))


def list_addresses(
    frame: Frame,
    factor: Factor,
    along: Symbol,
    start: Int,
    stop: Int,
    slots: Reg,
    zeros: Reg,
    limit: Size | None = None,
) -> None:
    """Lists the factor's address at each index of a range, or that of `zeros` where it is padding or past the limit.

    It writes whole vectors, so it may overwrite a few slots after the last.
    """
    code, lanes = frame.code, LISTED_AT_ONCE
    bounds = [*factor.bounds, *([] if limit is None else [(along.size, limit)])]

    def spread(size: Size) -> Reg:
        steps = code.binary(
            "mul", code.splat(word(frame.size(coefficient(size, along))), lanes), access.lane_numbers(lanes)
        )
        return code.binary("add", code.splat(word(frame.size(size)), lanes), steps)

    def some(index: Reg) -> None:
        frame.indices[along] = index
        addresses = code.offset(frame.data(factor.tensor), memory_type(factor.tensor.dtype), spread(factor.offset))
        if insides := [
            code.compare("ult", spread(at), code.splat(word(frame.size(size)), lanes)) for at, size in bounds
        ]:
            addresses = code.select(reduce(partial(code.binary, "and"), insides), addresses, code.splat(zeros, lanes))
        code.store(addresses, code.offset(slots, "ptr", code.sub(index, start)))

    code.loop(start, stop, some, step=lanes)
    frame.indices[along] = 0


def each_point(frame: Frame, axes: Sequence[Axis], inside: Callable[[], object]) -> None:
    if not axes:
        inside()
        return

    def trip(index: Reg) -> None:
        frame.indices[axes[0].symbol] = index
        each_point(frame, axes[1:], inside)

    frame.code.loop(0, frame.size(axes[0].extent), trip)
    frame.indices[axes[0].symbol] = 0


class Epilogue:
    """Makes a product's results from a block of sums that has just been written, and so is in the nearest cache."""

    def __init__(self, frame: Frame, product: Product) -> None:
        op, self.frame = product.op, frame
        self.dtype = op.attrs["accumulator"]
        self.nest = Nest(part, as_written=True) if (part := kernel.epilogue_of(op)) else None
        self.holder = next((result for result in op.results if result.dtype.bytes == self.dtype.bytes), None)
        """A result in which the sums can wait, if one is as wide."""

    @property
    def cost(self) -> float:
        """In vector instructions for each vector of sums."""
        return self.nest.arithmetic + len(self.nest.loads) + len(self.nest.stores) if self.nest else 0

    def emit(self, first_row: Int, rows: Int, first_column: Int, columns: Int, sums: Reg, stride: Int) -> None:
        """Goes down the rows for each vector of columns, so that what is the same for all rows stays in registers."""
        if (nest := self.nest) is None:
            return
        frame, code, (*outer, last, column) = self.frame, self.frame.code, nest.axes
        body, element, total = VectorBody(frame, nest, column.symbol), memory_type(self.dtype), nest.body.arguments[-1]
        frame.indices |= dict.fromkeys(nest.indices, 0)

        def one_run(line: Int, start: Int, stop: Int) -> None:
            for position, axis in enumerate(outer):
                body.enter(axis.symbol, [inner.symbol for inner in (*outer[position + 1 :], last)])
            skipped = code.sub(code.mul(line, frame.size(last.extent)), first_row)
            origin = code.offset(sums, element, code.sub(frame.indices[column.symbol], first_column))

            def one_row(index: Reg) -> None:
                frame.indices[last.symbol] = index
                address = code.offset(origin, element, code.mul(code.add(skipped, index), stride))
                frame.values[total] = access.load(code, vector(element, body.lanes), address, body.mask)
                body.enter(last.symbol, ())
                for store in nest.stores:
                    body.store(store.result, store.offset, body.value(store.values[0]))

            code.loop(start, stop, one_row)

        def one_vector(index: Reg) -> None:
            frame.indices[column.symbol] = index
            body.enter(column.symbol, [axis.symbol for axis in (*outer, last)])
            frame.runs([*outer, last], first_row, code.add(first_row, rows), one_run)

        body.enter(None, nest.indices)
        lanes = lanes_for(column.extent, code.unit.target.isa.vector_bytes // max(self.dtype.bytes, nest.widest))
        body.loop(first_column, code.add(first_column, columns), lanes, column.extent, one_vector)
