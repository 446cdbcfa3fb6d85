"""How a kernel becomes a function, and how its arguments reach it.

Every kernel has one signature: `i32 kernel(worker, frame, first row, end row, from, to)`. The frame is an array of
words. `from` and `to` choose a share of a second axis, as fractions of `WHOLE`. No split changes a result.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from tfc.backends.llvm.code import Code, Int, Reg, Unit, alignment
from tfc.backends.llvm.emit.elementwise import register_type, scalar_constant
from tfc.backends.llvm.emit.sizes import emit_size, widen
from tfc.dialects.core import Size, Symbol, Value
from tfc.dialects.kernel import Axis, Nest

SHARE_BITS = 16
WHOLE = 1 << SHARE_BITS


class Header(enum.IntEnum):
    """The words that open a frame. They tell the scheduler what `Kernel` tells the compiler."""

    FUNCTION = 0
    WORDS = 1
    WORK = 2
    SCALE = 3
    """How many of the kernel's own rows make one of its group's."""
    COLUMNS = 4
    GRAIN = 5
    LEAST = 6


class Extra(enum.Enum):
    """What a kernel may be handed beside values, sizes and the memory of its results."""

    PARTIALS = "room for partial results"
    PARTS = "how many parts a reduction is cut into"
    ENTRY = "a block for the journal"


@dataclass(frozen=True)
class Kernel:
    function: Reg
    slots: tuple[Hashable, ...]
    """What follows the header: values, symbols and `Extra`s."""
    rows: Size
    points: Size
    cost: float
    """Vector instructions for each point."""
    columns: Size = 1
    column_width: int = 1
    """The second axis can be cut into `columns / column_width` shares."""
    grain: int = 1
    """How many rows a block should have."""
    least: int = 1
    """With fewer rows than this for each thread, it would rather be cut along the second axis."""
    repacked: Size = 0
    matrix_rows: Size = 1
    """A product packs `repacked` elements for each block that has some of the `matrix_rows` rows of one matrix."""
    may_stream: bool = False
    """With few rows it streams its operand, and wants wide shares."""
    allocates: bool = False
    """Only then can it fail."""
    finish: Reg | None = None
    """Combines the partial results, given the frame. The rows are then the parts."""
    partial_bytes: int = 0


class Frame:
    """A kernel's function while it is built. Whatever it asks for from outside gets a slot."""

    def __init__(self, unit: Unit, nest: Nest | None = None, slots: dict[Hashable, int] | None = None) -> None:
        self.code = code = Code(unit, "i32")
        self.worker, self.words = code.parameter("ptr"), code.parameter("ptr", "noalias readonly")
        self.first_row, self.end_row, self.share_from, self.share_to = (code.parameter("i64") for _ in range(4))
        self.slots = {} if slots is None else slots
        self.values: dict[Value, Reg] = {}
        self.indices: dict[Symbol, Int] = dict.fromkeys(nest.indices if nest else (), 0)
        self._loaded: dict[Hashable, Reg] = {}

    def slot(self, key: Hashable, type: str) -> Reg:
        if key not in self._loaded:
            position = len(Header) + self.slots.setdefault(key, len(self.slots))
            address, loaded = self.code.fresh("%a"), self.code.fresh("%a")
            self.code.prologue += [
                f"  {address} = getelementptr i64, {self.words}, i64 {position}",
                f"  {loaded} = load {type}, ptr {address}, align {alignment(type)}",
            ]
            self._loaded[key] = Reg(type, loaded)
        return self._loaded[key]

    def data(self, tensor: Value) -> Reg:
        return self.slot(tensor, "ptr")

    def scalar(self, value: Value) -> Reg:
        if value in self.values:
            return self.values[value]
        return (
            self.slot(value, register_type(value.dtype)) if value.constant is None else scalar_constant(value.constant)
        )

    def symbol(self, symbol: Symbol) -> Int:
        if symbol in self.indices:
            return self.indices[symbol]
        if symbol.value in self.values:
            return widen(self.code, self.values[symbol.value], symbol.value.dtype)
        return self.slot(symbol, "i64")

    def size(self, size: Size) -> Int:
        return emit_size(self.code, size, self.symbol)

    def runs(
        self,
        axes: Sequence[Axis],
        first: Int,
        end: Int,
        visit: Callable[[Int, Int, Int], object],
        last: Size | None = None,
    ) -> None:
        """Goes through a range of the axes' points, numbered in order, a run along the last axis at a time.

        With the other indices set, `visit` gets the number of the run's line, and its range. `last` is the extent of
        a last axis that is not among `axes`.
        """
        code, (outer, extent) = self.code, (axes[:-1], axes[-1].extent) if last is None else (axes, last)
        if not outer:
            visit(0, first, end)
            return
        length = code.max(self.size(extent), 1)

        def one_line(line: Reg) -> None:
            rest: Int = line
            for axis in reversed(outer[1:]):
                size = code.max(self.size(axis.extent), 1)
                rest, self.indices[axis.symbol] = code.div(rest, size), code.rem(rest, size)
            self.indices[outer[0].symbol] = rest
            origin = code.mul(line, length)
            bounds = (
                (0, 1)
                if extent == 1
                else (code.max(code.sub(first, origin), 0), code.min(code.sub(end, origin), length))
            )
            visit(line, *bounds)

        code.loop(code.div(first, length), code.div_up(end, length), one_line)

    def share(self, start: Int, stop: Int, width: int = 1) -> tuple[Int, Int]:
        """This call's share of a range, in whole pieces of `width`."""
        code = self.code
        pieces = code.div_up(code.sub(stop, start), width)

        def edge(fraction: Reg) -> Int:
            return code.min(code.add(start, code.mul(code.div(code.mul(pieces, fraction), WHOLE), width)), stop)

        return edge(self.share_from), edge(self.share_to)

    def close(self) -> Reg:
        self.code.do("ret i32 0")
        return self.code.unit.add(self.code, attributes="noinline")
