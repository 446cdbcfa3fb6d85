"""A tensor that a loop writes row by row, all of it and without reading it, need not be filled beforehand."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import kernel, scf, tensor
from tfc.dialects.core import Function, Op, Rewriter, Size, Value, as_size
from tfc.dialects.core.sizes import as_symbol
from tfc.lowering.loops.analysis import Uses, loops_in
from tfc.lowering.loops.stacks import Sweep
from tfc.lowering.simplify import simplify


def skip_fills(function: Function) -> Function:
    uses, fills = Uses(function), dict[Op | tuple[Op, int], Value]()
    for loop in loops_in(function.body):
        for position, (initial, carry) in enumerate(zip(loop.initial, loop.carries)):
            write = uses.last_write(loop, position)
            if not write or write.definition is not tensor.update or uses.of[carry] != [write]:
                continue
            sweep, is_filled = Sweep.of(write, loop), tensor.uniform(initial) is not None
            if sweep and is_filled and sweep.lowest == 0 and _is_count(sweep.highest + 1, initial.shape[sweep.axis]):
                fills[write] = fills[loop.op, position] = initial
    return simplify(_Overwriter(fills).function(function)) if fills else function


def _is_count(trips: Size, size: Size) -> bool:
    clamped = symbol.value.made_by(tensor.maximum) if (symbol := as_symbol(size)) and symbol.axis is None else None
    return size == trips or bool(clamped and set(map(as_size, clamped.operands)) == {trips, 0})


class _Overwriter(Rewriter):
    def __init__(self, fills: dict[Op | tuple[Op, int], Value]) -> None:
        super().__init__()
        self.fills = fills

    def rewrite(self, op: Op) -> Sequence[Value]:
        operands = self.operands(op)
        if op in self.fills and (how := op.attrs["combine"]) != "set":
            # The fill is still combined in, since 0 + -0 is not -0.
            row = tensor.COMBINERS[how](self.builder.constant(tensor.uniform(self.fills[op])), operands[1])
            return [tensor.update(operands[0], row, **{**self.attrs(op), "combine": "set"})]
        if loop := scf.Loop.of(op):
            for position, initial in enumerate(operands[len(loop.bounds) :]):
                if (op, position) in self.fills:
                    (operands[len(loop.bounds) + position],) = self.builder.emit(
                        kernel.allocate, (), {"type": initial.type}
                    )
        return self.builder.emit(op.definition, operands, self.attrs(op), self.bodies(op))
