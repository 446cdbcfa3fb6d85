"""Fills in `kernel.timings`: a clock round each kernel, or round each group as a whole."""

from __future__ import annotations

from collections.abc import Callable

from tfc.backends.llvm.code import Int
from tfc.backends.llvm.emit.scope import Scope
from tfc.dialects import kernel, tensor
from tfc.dialects.core import Function, Op, Size, product
from tfc.dialects.kernel import Nest


class Timer:
    def __init__(self, scope: Scope, function: Function, table: Op) -> None:
        self.scope, self.code = scope, scope.code
        self.rows = {op: row for row, op in enumerate(kernel.launches(function.body))}
        self.table = scope.held[table.result] = scope.allocate(scope.byte_count(table.result))
        words = len(self.rows) * len(kernel.TIMINGS)
        self.code.loop(0, words, lambda at: self.code.store(0, self.code.offset(self.table.data, "i64", at)))

    def around(self, launch: Callable[[Op], None]) -> Callable[[Op], None]:
        def timed(op: Op) -> None:
            start = self.code.call("i64", "@rt.clock")
            launch(op)
            self.record(op, self.code.sub(self.code.call("i64", "@rt.clock"), start))

        return timed

    def record(self, op: Op, elapsed: Int) -> None:
        code, nests = self.code, [nest for member in kernel.members(op) for nest in _nests(member)]
        totals = [self.scope.size(sum(map(measure, nests))) for measure in (_operations, _traffic)]
        for position, amount in enumerate([1, elapsed, *totals], self.rows[op] * len(kernel.TIMINGS)):
            counter = code.offset(self.table.data, "i64", position)
            code.store(code.add(code.load("i64", counter), amount), counter)


def _nests(op: Op) -> list[Nest]:
    parts = [kernel.sums_of(op), kernel.epilogue_of(op)] if op.definition is kernel.product else [op]
    return [Nest(part, as_written=True) for part in parts if part]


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
