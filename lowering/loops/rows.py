"""Rewrites carries that a loop reads and writes one row at a time, so that no row is copied twice."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import lists, scf, tensor
from tfc.dialects.core import Function, ListType, Op, Region, Rewriter, Shape, TensorType, Value
from tfc.lowering.loops.analysis import Ranges, Uses, loops_in, stride
from tfc.lowering.simplify import simplify


def bypass_writes(function: Function) -> Function:
    """Where each trip reads only the row that it then overwrites, it reads from the carry's initial value instead.

    No trip sees another's writes, so they are dead unless the loop's result is used. This is how the gradient of a
    row-by-row write stops clearing the rows behind it.
    """
    uses, sources = Uses(function), {}
    for loop in loops_in(function.body):
        for position, (initial, result) in enumerate(zip(loop.initial, loop.op.results)):
            write = uses.last_write(loop, position)
            if write and (not uses.of[result] or initial.made_by(lists.empty_op)):
                reads = [user for user in uses.of[loop.carries[position]] if user is not write]
                if _moves_on(write, loop) and all(isinstance(read, Op) and _reads(read, write) for read in reads):
                    sources.update(dict.fromkeys(reads, initial))
    return simplify(_Bypasser(sources).function(function)) if sources else function


def _moves_on(write: Op, loop: scf.Loop) -> bool:
    """Whether no two trips write the same element."""
    if write.definition in (lists.set_, lists.clear):
        return bool(stride(write.attrs["index"], loop))
    if write.definition is not tensor.update:
        return False
    return any(size == 1 and stride(start, loop) for start, size in zip(write.attrs["starts"], write.operands[1].shape))


def _reads(read: Op, write: Op) -> bool:
    """Whether it reads just what is written."""
    if write.definition is not tensor.update:
        return read.definition in (lists.get, lists.has) and read.attrs == write.attrs
    same_place = read.definition is tensor.slice and all(
        read.attrs[key] == write.attrs[key] for key in ("starts", "steps")
    )
    return same_place and read.result.shape == write.operands[1].shape


class _Bypasser(Rewriter):
    def __init__(self, sources: dict[Op | Region, Value]) -> None:
        super().__init__()
        self.sources = sources

    def operands(self, op: Op) -> list[Value]:
        operands = super().operands(op)
        return [self.value(self.sources[op]), *operands[1:]] if op in self.sources else operands


def lists_to_rows(function: Function) -> Function:
    """A list that a loop fills only to be stacked becomes the tensor itself, and so does one that is only unstacked."""
    if not any(op.definition in (lists.stack, lists.unstack) for op in function.body.walk()):
        return function
    return simplify(_RowWriter(function).function(function))


class _RowWriter(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.uses, self.ranges = Uses(function), Ranges(loops_in(function.body))
        self.order = {op: position for position, op in enumerate(function.body.walk())}
        self.stacked: dict[Op, Shape] = {}
        """The writes to lists that are now tensors, with the shape of each."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        if loop := scf.Loop.of(op):
            initial = [self.start(loop, position) for position in range(len(loop.initial))]
            return self.builder.emit(op.definition, [*map(self.value, loop.bounds), *initial], {}, self.bodies(op))
        if op in self.stacked:
            return self.write_row(op)
        if op.definition is lists.stack and not self.value(op.operands[0]).is_list:
            return self.operands(op)
        if op.definition in (lists.get, lists.has) and (made := op.operands[0].made_by(lists.unstack)):
            (rows,) = made.operands
            if self.ranges.is_within(op.attrs["index"], rows.shape[0]):
                if op.definition is lists.has:
                    return [self.builder.constant(True)]
                return [tensor.row(self.value(rows), self.size(op.attrs["index"]))]
        return self.copy(op)

    def start(self, loop: scf.Loop, position: int) -> Value:
        """The carry's initial value: zeros, if it can be a tensor."""
        initial, result = loop.initial[position], loop.op.results[position]
        write, stack = self.uses.last_write(loop, position), self.uses.sole(result)
        if not (initial.made_by(lists.empty_op) and write and stack and stack.definition is lists.stack):
            return self.value(initial)
        shape = stack.attrs["shape"]
        is_only_written = (
            write.definition is lists.set_
            and self.uses.of[loop.carries[position]] == [write]
            and not any(self.uses.of[loop.carries_in(region)[position]] for region in loop.op.regions[:-1])
        )
        is_known = all(not value.op or self.order[value.op] < self.order[loop.op] for value in stack.size_inputs())
        if not (is_only_written and is_known and result.type == ListType(TensorType(result.dtype, shape[1:]))):
            return self.value(initial)
        self.stacked[write] = shape
        return tensor.full(self.builder, [*map(self.size, shape)], 0, result.dtype)

    def write_row(self, op: Op) -> Sequence[Value]:
        (rows, element), index = self.operands(op), self.size(op.attrs["index"])

        def written() -> list[Value]:
            return [tensor.update_row(rows, index, element)]

        if self.ranges.is_within(op.attrs["index"], self.stacked[op][0]):
            return written()
        # A list grows to take an element that the stack then leaves out.
        return scf.if_(self.builder.size(index) < rows.shape[0], written, lambda: [rows])
