"""Finds the loops whose only tensors are short slices, such as the parts of two rows in a dot product.

There, each sum or write of a slice becomes a loop of scalars. That needs no kernel's call and no memory of its own.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from tfc.dialects import scf, tensor
from tfc.dialects.core import Op, Region, Size, Value
from tfc.dialects.core.ir import sizes_in
from tfc.dialects.core.sizes import symbols
from tfc.lowering.loops.analysis import loops_in
from tfc.lowering.scalar.registers import Registers, is_view

MAX_LENGTH = 4096
MAX_AXES = 3
MAX_COST = 12
"""Of one op. Only a kernel has vectors for the math functions."""


def long_axis(value: Value) -> int | None:
    """The one axis whose size is not 1."""
    axes = [axis for axis, size in enumerate(value.shape) if size != 1]
    return axes[0] if len(axes) == 1 and not value.is_list else None


def length_of(value: Value) -> Size:
    return value.shape[long_axis(value) or 0]


def is_summed(op: Op) -> bool:
    return op.definition in (tensor.reduce_sum, tensor.contract) and all(size == 1 for size in op.result.shape)


def find_row_ops(body: Region, registers: Registers) -> set[Op]:
    found, inner = set[Op](), {loop.op for outer in loops_in(body) for loop in loops_in(outer.body)}
    for loop in loops_in(body):
        ops = [op for op in _own_ops(loop.body) if not registers.is_wanted(op) and _has_tensors(op)]
        fit = (_is_row_op(op, loop.op in inner) and not registers.is_journaled(op) for op in ops)
        if any(map(_moves, ops)) and all(fit) and not _shares_work(ops):
            found.update(ops)
    return found


def _shares_work(ops: Sequence[Op]) -> bool:
    """Whether several sums and writes need one computed slice, which a kernel would compute once."""
    computed = {
        op.result
        for op in ops
        if not (is_view(op) or op.definition.writes or is_summed(op)) and op.result.type.leaf.count != 1
    }
    readers = Counter(operand for op in ops for operand in set(op.operands) if operand in computed)
    return any(count > 1 for count in readers.values())


def _own_ops(region: Region) -> Iterator[Op]:
    for op in region.ops:
        if scf.is_branch(op):
            yield from (inner for branch in op.regions for inner in _own_ops(branch))
        elif not scf.Loop.of(op):
            yield op


def _has_tensors(op: Op) -> bool:
    values = (*op.operands, *op.results)
    return any(value.rank for value in values) and not any(value.is_list for value in values)


def _moves(op: Op) -> bool:
    sizes = sizes_in(tuple(op.attrs.values())) if op.definition in (tensor.slice, tensor.update) else ()
    return any(symbol.value.region.depth and symbol.axis is None for size in sizes for symbol in symbols(size))


def _is_row_op(op: Op, is_deep: bool) -> bool:
    """Deep in a nest, a block with several axes may be summed too, as a filter's window is."""

    def is_short(value: Value) -> bool:
        sizes = [size for size in value.shape if size != 1]
        is_narrow = value.dtype.is_float and value.dtype.bytes < 4
        known = math.prod(size for size in sizes if isinstance(size, int))
        return not sizes or (len(sizes) <= (MAX_AXES if is_deep else 1) and known <= MAX_LENGTH and not is_narrow)

    definition = op.definition
    if is_view(op) or definition is tensor.iota:
        return is_short(op.result)
    if definition is tensor.update:
        return is_short(op.operands[1]) and long_axis(op.operands[1]) is not None
    if isinstance(definition, tensor.Elementwise):
        return is_short(op.result) and definition.cost <= MAX_COST
    return is_summed(op) and all(map(is_short, op.operands))
