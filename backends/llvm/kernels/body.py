"""A kernel's scalar body, on vectors along one axis."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from tfc.backends.llvm.code import Int, Reg, literal, vector, word
from tfc.backends.llvm.emit.elementwise import emit_elementwise, from_memory, memory_type, scalar_constant, to_memory
from tfc.backends.llvm.emit.sizes import emit_size_vector
from tfc.backends.llvm.kernels import access
from tfc.backends.llvm.kernels.frame import Frame
from tfc.dialects import kernel, tensor
from tfc.dialects.core import Op, Size, Symbol, Value
from tfc.dialects.core.sizes import divide_exactly
from tfc.dialects.kernel import Nest
from tfc.dialects.kernel.nest import is_flag
from tfc.lowering import tuning


class VectorBody:
    """`lanes` and `mask` are those of the loop that is being emitted; no lanes means scalar code."""

    def __init__(self, frame: Frame, nest: Nest, along: Symbol | None) -> None:
        self.frame, self.code, self.nest = frame, frame.code, nest
        self.along = along
        self.lanes = 0
        self.mask: Reg | None = None
        self.count: Int = 0
        """How many lanes the mask has."""
        self.given: dict[Op, Reg] = {}
        """Loads that the caller has made."""

    def enter(self, index: Symbol | None, inner: Collection[Symbol]) -> None:
        """Emits the ops that belong just inside the loop over `index`, or outside all loops: as far out as can be."""
        for op in self.nest.ops:
            varies = self.nest.dependence[op.result]
            if (index is None or index in varies) and varies.isdisjoint(inner):
                self.frame.values[op.result] = self.given.get(op) or self._emit(op)

    def loop(
        self,
        start: Int,
        stop: Int,
        lanes: int,
        multiple_of: Size,
        trip: Callable[..., Sequence[Reg] | None],
        carried: Sequence[Reg] = (),
    ) -> Sequence[Reg]:
        """The loop along the vector axis. A ragged end is masked or scalar, unless `multiple_of` rules one out."""
        code = self.code

        def masked_trip(index: Reg, *values: Reg) -> Sequence[Reg] | None:
            self.count = code.min(code.sub(stop, index), lanes)
            self.mask = access.first_lanes(code, self.count, lanes)
            return trip(index, *values)

        self.lanes = lanes
        if divide_exactly(multiple_of, lanes) is not None:
            carried = code.loop(start, stop, trip, carried, lanes)
        elif code.unit.target.isa.masked_bytes == 1:
            carried = code.loop(start, stop, masked_trip, carried, lanes)
        else:
            tail = code.sub(stop, code.rem(code.sub(stop, start), lanes))
            carried = code.loop(start, tail, trip, carried, lanes)
            self.lanes = 0
            carried = code.loop(tail, stop, trip, carried)
        self.lanes, self.mask = 0, None
        return carried

    def value(self, value: Value) -> Reg:
        if value in self.nest.body.arguments[: len(self.nest.indices)]:
            return self._size(self.nest.indices[self.nest.body.arguments.index(value)].size)
        return self.frame.scalar(value)

    def lanes_of(self, value: Value) -> Reg:
        return self.code.splat(self.value(value), self.lanes)

    def _emit(self, op: Op) -> Reg:
        if op.definition is kernel.load:
            return self.load(op.operands[0], op.attrs["at"])
        if op.definition is kernel.load_padded:
            return self._load_padded(op)
        if op.definition is kernel.load_packed:
            return self._load_packed(op)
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
        code, element, data = self.code, memory_type(source.dtype), self.frame.data(source)
        stride = self.nest.stride(offset, self.along) if self.along and self._is_vector(offset) else None
        if stride is None or stride in (0, 1) or not (is_flag(stride) or stride in tuning.SHUFFLED_STRIDES):
            address, lanes = self.address(data, element, offset)
            return from_memory(
                code, access.load(code, vector(element, lanes), address, self.mask if lanes else None), source.dtype
            )
        first, type = code.offset(data, element, self.frame.size(offset)), vector(element, self.lanes)
        if isinstance(stride, int):
            return from_memory(
                code, access.load_spaced(code, type, first, stride, self.count if self.mask else None), source.dtype
            )
        (loaded,) = code.choose(
            code.compare("ne", word(self.frame.size(stride)), 0),
            lambda: [access.load(code, type, first, self.mask)],
            lambda: [code.splat(code.load(element, first), self.lanes)],
        )
        return from_memory(code, loaded, source.dtype)

    def _load_packed(self, op: Op) -> Reg:
        """The vector axis is the columns, and a vector lies within a strip."""
        assert self.along
        code, frame, (packed,), element = self.code, self.frame, op.operands, memory_type(op.result.dtype)
        row = divide_exactly(op.attrs["at"] - self.along.size, op.attrs["columns"]) or 0
        column, (_, depth, width) = frame.indices[self.along], map(frame.size, packed.shape)
        line = code.add(code.mul(code.div(column, width), depth), frame.size(row))
        address = code.offset(frame.data(packed), element, code.add(code.mul(line, width), code.rem(column, width)))
        return from_memory(code, code.load(vector(element, self.lanes), address), packed.dtype)

    def _load_padded(self, op: Op) -> Reg:
        code, (source, fill), element = self.code, op.operands, memory_type(op.result.dtype)
        coordinates = [self._size(coordinate) for coordinate in op.attrs["index"]]
        address, lanes = self.address(self.frame.data(source), element, op.attrs["at"])
        if (spread := max((coordinate.lanes for coordinate in coordinates), default=0)) > lanes:
            address, lanes = code.splat(address, spread), spread
        is_inside = literal(vector("i1", spread), 1)
        for coordinate, size in zip(coordinates, op.attrs["sizes"]):
            below = code.compare("ult", code.splat(coordinate, spread), code.splat(word(self.frame.size(size)), spread))
            is_inside = code.binary("and", is_inside, below)
        mask = self.mask if lanes else None
        if spread or address.lanes:
            mask = code.binary("and", code.splat(is_inside, lanes), mask or literal(vector("i1", lanes), 1))
        else:
            address = code.select(is_inside, address, code.stack(vector(element, lanes)))
        loaded = from_memory(code, access.load(code, vector(element, lanes), address, mask), source.dtype)
        return code.select(is_inside, loaded, code.splat(self.value(fill), lanes))

    def store(self, target: Value, offset: Size, value: Reg) -> None:
        address, lanes = self.address(self.frame.data(target), memory_type(target.dtype), offset)
        stored = to_memory(self.code, self.code.splat(value, lanes), target.dtype)
        access.store(self.code, stored, address, self.mask if lanes else None)
