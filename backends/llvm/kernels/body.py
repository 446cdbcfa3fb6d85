"""A kernel's scalar body, on vectors along one axis."""

from __future__ import annotations

from collections.abc import Collection

from tfc.backends.llvm.code import Int, Reg, vector, word
from tfc.backends.llvm.emit.elementwise import emit_elementwise, from_memory, memory_type, scalar_constant, to_memory
from tfc.backends.llvm.emit.sizes import emit_size_vector
from tfc.backends.llvm.kernels import access
from tfc.backends.llvm.kernels.frame import Frame
from tfc.dialects import kernel, tensor
from tfc.dialects.core import Op, Size, Symbol, Value


class VectorBody:
    """`lanes` and `mask` are those of the loop that is being emitted; no lanes means scalar code."""

    def __init__(self, frame: Frame, along: Symbol | None) -> None:
        self.frame, self.code, self.nest = frame, frame.code, frame.nest
        self.along = along
        self.lanes = 0
        self.mask: Reg | None = None

    def enter(self, index: Symbol | None, inner: Collection[Symbol]) -> None:
        """Emits the ops that belong just inside the loop over `index`, or outside all loops: as far out as can be."""
        for op in self.nest.ops:
            varies = self.nest.dependence[op.result]
            if (index is None or index in varies) and varies.isdisjoint(inner):
                self.frame.values[op.result] = self._emit(op)

    def value(self, value: Value) -> Reg:
        if value.op is None and value.region is self.nest.body:
            return self._size(self.nest.indices[self.nest.body.arguments.index(value)].size)
        return self.frame.scalar(value)

    def lanes_of(self, value: Value) -> Reg:
        return self.code.splat(self.value(value), self.lanes)

    def _emit(self, op: Op) -> Reg:
        if op.definition is kernel.load:
            return self.load(op.operands[0], op.attrs["at"])
        if op.definition is tensor.size:
            return self._size(op.attrs["value"])
        if op.result.constant is not None:
            return scalar_constant(op.result.constant)
        operands = [self.value(operand) for operand in op.operands]
        lanes = max(operand.lanes for operand in operands)
        operands = [self.code.splat(operand, lanes) for operand in operands]
        return emit_elementwise(self.code, op.definition, operands, op.operands[-1].dtype, op.result.dtype)

    def _is_vector(self, size: Size) -> bool:
        return bool(self.lanes and self.along and self.nest.varies(size, self.along))

    def _size(self, size: Size) -> Reg:
        if not self._is_vector(size):
            return word(self.frame.size(size))

        def meaning(symbol: Symbol) -> Int:
            first = self.frame.symbol(symbol)
            if symbol is not self.along:
                return first
            return self.code.binary("add", self.code.splat(word(first), self.lanes), access.lane_numbers(self.lanes))

        return emit_size_vector(self.code, size, meaning, self.lanes)

    def address(self, data: Reg, element: str, offset: Size) -> tuple[Reg, int]:
        """Where the lanes' elements are, and how many lanes there are: none if the offset is the same for all."""
        if not self.along or not self._is_vector(offset):
            return self.code.offset(data, element, self.frame.size(offset)), 0
        stride = self.nest.stride(offset, self.along)
        if stride is None:
            return self.code.offset(data, element, self._size(offset)), self.lanes
        first = self.code.offset(data, element, self.frame.size(offset))
        if stride == 1:
            return first, self.lanes
        steps = self.code.splat(word(self.frame.size(stride)), self.lanes)
        return self.code.offset(
            first, element, self.code.binary("mul", steps, access.lane_numbers(self.lanes))
        ), self.lanes

    def load(self, source: Value, offset: Size) -> Reg:
        element = memory_type(source.dtype)
        address, lanes = self.address(self.frame.data(source), element, offset)
        loaded = access.load(self.code, vector(element, lanes), address, self.mask if lanes else None)
        return from_memory(self.code, loaded, source.dtype)

    def store(self, target: Value, offset: Size, value: Reg) -> None:
        address, lanes = self.address(self.frame.data(target), memory_type(target.dtype), offset)
        stored = to_memory(self.code, self.code.splat(value, lanes), target.dtype)
        access.store(self.code, stored, address, self.mask if lanes else None)
