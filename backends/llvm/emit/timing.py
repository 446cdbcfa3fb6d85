"""Fills in `kernel.timings`: a clock round each kernel, which then runs by itself and not in a group."""

from __future__ import annotations

from tfc.backends.llvm.code import Int
from tfc.backends.llvm.emit.groups import Launcher
from tfc.backends.llvm.kernels.nest import Nest
from tfc.dialects import kernel, tensor
from tfc.dialects.core import Function, Op, Size, product


class Timer:
    def __init__(self, launcher: Launcher, function: Function, table: Op) -> None:
        self.launcher, self.scope, self.code = launcher, launcher.scope, launcher.code
        self.rows = {op: row for row, op in enumerate(filter(kernel.is_kernel, function.body.walk()))}
        self.table = self.scope.held[table.result] = self.scope.allocate(self.scope.byte_count(table.result))
        words = len(self.rows) * len(kernel.TIMINGS)
        self.code.loop(0, words, lambda at: self.code.store(0, self.code.offset(self.table.data, "i64", at)))

    def call(self, op: Op) -> None:
        code, nest = self.code, Nest(op)
        start = code.call("i64", "@rt.clock")
        self.launcher.call(op)
        self.launcher.flush()
        elapsed = code.sub(code.call("i64", "@rt.clock"), start)
        amounts: list[Int] = [1, elapsed, self.scope.size(_operations(nest)), self.scope.size(_traffic(nest))]
        for position, amount in enumerate(amounts, self.rows[op] * len(kernel.TIMINGS)):
            counter = code.offset(self.table.data, "i64", position)
            code.store(code.add(code.load("i64", counter), amount), counter)


def _operations(nest: Nest) -> Size:
    """A math function counts as one."""
    arithmetic = sum(isinstance(op.definition, tensor.Elementwise) and op.result.dtype.is_float for op in nest.ops)
    return nest.points * (arithmetic + sum(len(store.values) for store in nest.stores if store.combine != "set"))


def _traffic(nest: Nest) -> Size:
    """The bytes of each load and store, once for each point of the axes that it moves along."""
    accesses = [(load.result, load.attrs["at"]) for load in nest.loads] + [(s.result, s.offset) for s in nest.stores]
    return sum(
        value.dtype.bytes * product(axis.extent for axis in nest.axes if nest.varies(offset, axis.symbol))
        for value, offset in accesses
    )
