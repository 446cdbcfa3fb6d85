"""Runs ops of a loop's body for all of its trips at once, on a stack with one row a trip."""

from __future__ import annotations

import math
import string
from collections.abc import Sequence
from dataclasses import dataclass

from tfc.dialects import scf, tensor
from tfc.dialects.core import Op, Rewriter, Size, Value, as_size
from tfc.dialects.core.types import MAX_RANK
from tfc.dialects.tensor.contraction import labels
from tfc.lowering.loops.analysis import index_of, is_outside, replaced, stride

# A new stack may be only this many times as large as one that the program holds already.
MAX_GROWTH = 64


@dataclass(frozen=True)
class Sweep:
    """A slice that takes the next whole row along `axis` on each trip, upwards or downwards."""

    axis: int
    row: Size
    lowest: Size
    highest: Size

    @staticmethod
    def of(op: Op, loop: scf.Loop) -> Sweep | None:
        """For a `slice` or an `update`."""
        whole, part = op.operands[0], op.operands[1] if op.definition.writes else op.result
        starts, index = op.attrs["starts"], index_of(loop)
        moving = [axis for axis, start in enumerate(starts) if start != 0 or part.shape[axis] != whole.shape[axis]]
        if index is None or len(moving) != 1 or set(op.attrs["steps"]) - {1}:
            return None
        (axis,) = moving
        step = stride(starts[axis], loop)
        if step not in (1, -1) or part.shape[axis] != 1:
            return None
        start, stop = map(as_size, loop.bounds)
        lowest, highest = [replaced(starts[axis], index, at) for at in (start, stop - 1)][::step]
        return Sweep(axis, starts[axis], lowest, highest)


def changing_operand(op: Op, loop: scf.Loop) -> Value | None:
    """The only operand that changes from trip to trip, if `apply_to_stack` can run the op."""
    inside = [operand for operand in op.operands if operand.region is loop.body]
    if len(inside) != 1 or op.regions or len(op.results) != 1 or op.needs or op.result.region is not loop.body:
        return None
    shapes = (*inside[0].shape, *op.result.shape)
    if not all(is_outside(size, loop.body) for size in shapes) or max(inside[0].rank, op.result.rank) >= MAX_RANK:
        return None
    if op.definition is tensor.gather:
        # A bad index fails in one place or the other, but must not get ahead of an assertion.
        is_lookup = inside[0] is op.operands[1] and not op.attrs["axis"] and not loop.op.has_effects
        return inside[0] if is_lookup else None
    is_simple = op.definition in (tensor.reshape, tensor.transpose, tensor.contract)
    return inside[0] if is_simple or (isinstance(op.definition, tensor.Elementwise) and not op.can_fail) else None


def is_modest(held: Value, new: Value) -> bool:
    """Whether stacking `new` beside a stack of `held` takes little more memory, as far as the types show."""

    def factor(value: Value) -> int:
        return max(math.prod(size for size in value.shape if isinstance(size, int)), 1)

    is_unknown = not all(isinstance(size, int) or size in new.shape for size in held.shape)
    return is_unknown or factor(new) <= MAX_GROWTH * factor(held)


def apply_to_stack(rewriter: Rewriter, ops: Sequence[Op], source: Value, stack: Value) -> Value:
    """The stack of the last op's results, given that of `source`. Each op takes the result of the one before."""
    for op in ops:
        with rewriter.builder.at(op.location):
            stack, source = _apply(rewriter, op, source, stack), op.result
    return stack


def _apply(rewriter: Rewriter, op: Op, source: Value, stack: Value) -> Value:
    shape = [stack.shape[0], *map(rewriter.size, op.result.shape)]
    if op.definition is tensor.reshape:
        return tensor.reshape(stack, shape=shape)
    if op.definition is tensor.transpose:
        return tensor.transpose(stack, axes=[0, *(axis + 1 for axis in op.attrs["axes"])])
    if op.definition is tensor.contract:
        side, words = op.operands.index(source), labels(op.attrs["spec"])
        return _contract(stack, rewriter.value(op.operands[1 - side]), words[side], words[1 - side], words[2], shape)
    if op.definition is not tensor.gather:
        stack = tensor.expand_dims(stack, *range(1, 1 + op.result.rank - source.rank))
        if op.result.rank and all(old is source or old.rank < source.rank for old in op.operands):
            stack = merge_leading(stack)  # In a product's own shape, a bias can be added as it is made.
    operands = (stack if old is source else rewriter.value(old) for old in op.operands)
    return tensor.reshape(op.definition(*operands, **op.attrs), shape=shape)


def spare_label(spec: str) -> str:
    return next(label for label in string.ascii_letters if label not in spec)


def merge_leading(stack: Value) -> Value:
    return tensor.reshape(stack, shape=[stack.shape[0] * stack.shape[1], *stack.shape[2:]])


def _contract(stack: Value, fixed: Value, own: str, other: str, result: str, shape: Sequence[Size]) -> Value:
    if own and own[0] == result[:1] and own[0] not in other:
        # The trips join the rows, so that the product is tall however few rows each trip has.
        return tensor.reshape(
            tensor.contract(merge_leading(stack), fixed, spec=f"{own},{other}->{result}"), shape=shape
        )
    trips = spare_label(own + other)
    return tensor.contract(stack, fixed, spec=f"{trips}{own},{other}->{trips}{result}")
