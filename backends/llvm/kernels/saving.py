"""A kernel that copies what an update is about to overwrite into an entry of the journal."""

from __future__ import annotations

from tfc.backends.llvm.code import Reg, Unit
from tfc.backends.llvm.emit import memory
from tfc.backends.llvm.emit.elementwise import memory_type
from tfc.backends.llvm.kernels.body import VectorBody
from tfc.backends.llvm.kernels.frame import Extra, Frame, Kernel
from tfc.backends.llvm.runtime.journal import run_stride
from tfc.backends.llvm.runtime.layout import WORD, Entry
from tfc.dialects.core import Size, product
from tfc.dialects.kernel import Nest


class Saving:
    """The update's points, as `runs` stretches of `run_bytes` that each lie along memory."""

    def __init__(self, nest: Nest) -> None:
        self.nest, (self.store,) = nest, nest.stores
        along = [axis for axis in nest.axes[-1:] if nest.stride(self.store.offset, axis.symbol) == 1]
        self.outer = nest.axes[: len(nest.axes) - len(along)]
        self.runs: Size = product(axis.extent for axis in self.outer)
        self.run_bytes: Size = product(axis.extent for axis in along) * self.store.result.dtype.bytes

    def build(self, unit: Unit) -> Kernel:
        frame = Frame(unit, self.nest)
        code, body, target = frame.code, VectorBody(frame, self.nest, None), self.store.result
        indices, size = [axis.symbol for axis in self.outer], frame.size(self.run_bytes)

        def level(depth: int, run: Reg) -> list[Reg]:
            body.enter(indices[depth - 1] if depth else None, indices[depth:])
            if depth == len(indices):
                address, _ = body.address(frame.data(target), memory_type(target.dtype), self.store.offset)
                code.store(address, run)
                memory.copy_bytes(code, code.offset(run, "i8", WORD), address, size)
                return [code.offset(run, "i8", run_stride(code, size))]

            def trip(index: Reg, run: Reg) -> list[Reg]:
                frame.indices[indices[depth]] = index
                return level(depth + 1, run)

            return code.loop(0, frame.size(self.outer[depth].extent), trip, [run])

        level(0, code.offset(frame.slot(Extra.ENTRY, "ptr"), "i8", Entry.SIZE))
        return Kernel(frame.close(), tuple(frame.slots), rows=1, points=0, cost=0)
