"""Transposes without gathers: a load that runs along memory on another axis is read in squares, and turned over."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tfc.backends.llvm.code import Int, Reg, vector
from tfc.backends.llvm.emit.elementwise import from_memory, memory_type
from tfc.backends.llvm.kernels import access
from tfc.backends.llvm.kernels.body import VectorBody
from tfc.dialects import kernel
from tfc.dialects.core import Op
from tfc.dialects.core.sizes import typical
from tfc.dialects.kernel import Axis, Nest
from tfc.lowering import tuning


@dataclass(frozen=True)
class Turning:
    along: Axis
    """The vector axis."""
    across: Axis
    loads: Sequence[Op]
    """Those that run along memory `across`, and not `along`."""

    @staticmethod
    def find(nest: Nest, along: Axis, others: Sequence[Axis]) -> Turning | None:
        if not all(axis.is_parallel for axis in nest.axes) or typical(along.extent) < tuning.MIN_TURNED_LANES:
            return None
        strides = {op: nest.stride(op.attrs["at"], along.symbol) for op in nest.loads if op.definition is kernel.load}
        strided = [
            op
            for op, stride in strides.items()
            if stride is not None and not nest.is_contiguous(op.attrs["at"], along.symbol)
        ]
        for across in others:
            loads = [op for op in strided if nest.stride(op.attrs["at"], across.symbol) == 1]
            if loads and across is not along and typical(across.extent) >= tuning.MIN_TURNED_LANES:
                return Turning(along, across, loads)
        return None

    def squares(self, body: VectorBody, start: Int, stop: Int, end: Int, point: Callable[[], object]) -> None:
        """Runs one vector, which stops at `end`, for each index of a range across that is a whole number of squares."""
        frame, code, lanes = body.frame, body.code, body.lanes
        first = frame.indices[self.along.symbol]
        buffers = {op: code.stack(vector(memory_type(op.result.dtype), lanes), lanes, align=64) for op in self.loads}

        def turn(op: Op) -> None:
            element, stride = (
                memory_type(op.result.dtype),
                frame.size(body.nest.stride(op.attrs["at"], self.along.symbol) or 0),
            )
            corner = code.offset(frame.data(op.operands[0]), element, frame.size(op.attrs["at"]))
            steps = [code.min(lane, code.sub(code.sub(end, first), 1)) if body.mask else lane for lane in range(lanes)]
            rows = [
                code.load(vector(element, lanes), code.offset(corner, element, code.mul(step, stride)))
                for step in steps
            ]
            for number, turned in enumerate(access.transpose(code, rows)):
                code.store(turned, code.offset(buffers[op], turned.type, number))

        def one_square(top: Reg) -> None:
            def one_line(line: Reg) -> None:
                frame.indices[self.across.symbol] = code.add(top, line)
                for op, buffer in buffers.items():
                    type = vector(memory_type(op.result.dtype), lanes)
                    body.given[op] = from_memory(
                        code, code.load(type, code.offset(buffer, type, line)), op.result.dtype
                    )
                body.enter(self.across.symbol, ())
                point()

            frame.indices[self.across.symbol] = top
            for op in self.loads:
                turn(op)
            code.loop(0, lanes, one_line)
            body.given.clear()

        code.loop(start, stop, one_square, step=lanes)
