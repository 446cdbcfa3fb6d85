"""Puts contractions into the form that register tiles want, before they are fused.

A product of halves sums in f32, and one of small integers reads them as 16 bits or fewer. The casts that say so stay
in the product, as its prologue. An axis that only a broadcast gives an operand is left out of the product.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tfc.dialects import tensor
from tfc.dialects.core import Array, DType, Function, Op, Rewriter, Value, f32, i8, i16, i32, u8
from tfc.dialects.tensor.contraction import labels
from tfc.lowering.fusion.demand import Demands, is_elementwise, is_view, margin_of
from tfc.lowering.requirements import PRIMITIVE, needs
from tfc.lowering.simplify import simplify

Range = tuple[int, int]
MAX_DEPTH = 8


@needs(*PRIMITIVE)
def shape_contractions(function: Function) -> Function:
    """Widens the sums of narrow products, narrows the operands of integer ones, and takes broadcasts out of any."""
    contractions = (op for op in function.body.walk() if op.definition is tensor.contract)
    found = {op for op in contractions if _broadcast_labels(op) or op.result.dtype.is_half or _has_short_operands(op)}
    return _widen_constants(simplify(_Shaper(found).function(function)) if found else function)


def _widen_constants(function: Function) -> Function:
    """The builder leaves a large narrow constant as it is. That pays only if it is a product that widens it."""
    casts = {
        op
        for op in function.body.walk()
        if op.definition is tensor.cast and op.operands[0].constant is not None and op.result.rank
    }
    casts -= Demands(function.body).prologues if casts else set()
    return simplify(_Widener(casts).function(function)) if casts else function


class _Widener(Rewriter):
    def __init__(self, casts: set[Op]) -> None:
        super().__init__()
        self.casts = casts

    def rewrite(self, op: Op) -> Sequence[Value]:
        return [self.builder.constant(_evaluated(op.result))] if op in self.casts else self.copy(op)


def _evaluated(value: Value, depth: int = MAX_DEPTH) -> Array | None:
    """The value, if a few views and elementwise ops make it from constants."""
    op = value.op
    if value.constant is not None or not op or not depth:
        return value.constant
    if not (is_view(op) or is_elementwise(op) or margin_of(op)):
        return None
    if op.can_fail or op.size_inputs() or not value.type.leaf.is_static:
        return None
    arrays = [_evaluated(operand, depth - 1) for operand in op.operands]
    if any(array is None for array in arrays):
        return None
    with np.errstate(all="ignore"):
        return np.asarray(op.definition.compute(op, arrays, op.attrs), value.dtype.numpy)


def _broadcast_labels(op: Op) -> set[str]:
    """The axes of the result along which neither operand changes."""
    *words, kept = labels(op.attrs["spec"])
    changing = set[str]()
    for operand, word in zip(op.operands, words):
        spread = operand.made_by(tensor.broadcast)
        shape = spread.operands[0].shape if spread and not spread.needs else operand.shape
        changing.update(
            label for label, size, whole in zip(word[::-1], shape[::-1], operand.shape[::-1]) if size == whole
        )
    return set(kept) - changing


def _range(value: Value, depth: int = MAX_DEPTH) -> Range:
    """The least and the greatest that an integer tensor may hold."""
    limits = np.iinfo(value.dtype.numpy)
    low, high, op = int(limits.min), int(limits.max), value.op
    if (array := value.constant) is not None:
        return int(array.min(initial=0)), int(array.max(initial=0))
    if not op or not depth or not op.operands or not op.operands[0].dtype.is_integer:
        return low, high
    if is_view(op) or op.definition is tensor.cast:
        found = _range(op.operands[0], depth - 1)
    elif op.definition in (tensor.add, tensor.sub):
        (a, b), (c, d) = (_range(operand, depth - 1) for operand in op.operands)
        found = (a + c, b + d) if op.definition is tensor.add else (a - d, b - c)
    elif margin_of(op):
        (a, b), (c, d) = (_range(operand, depth - 1) for operand in op.operands)
        found = min(a, c), max(b, d)
    else:
        return low, high
    return found if low <= found[0] and found[1] <= high else (low, high)


def _narrowest(value: Value) -> DType | None:
    low, high = _range(value)
    return next(
        (each for each in (i8, u8, i16) if np.iinfo(each.numpy).min <= low and high <= np.iinfo(each.numpy).max), None
    )


def _has_short_operands(op: Op) -> bool:
    return op.result.dtype is i32 and all(map(_narrowest, op.operands))


def _converted(value: Value, dtype: DType) -> Value:
    """The cast goes under a window and its padding, where there are fewer elements. It must lose nothing."""
    if window := value.made_by(tensor.window):
        return tensor.window(_converted(window.operands[0], dtype), **window.attrs)
    if value.op and margin_of(value.op):
        return tensor.update(*(_converted(operand, dtype) for operand in value.op.operands), **value.op.attrs)
    if (spread := value.made_by(tensor.broadcast)) and not spread.operands[0].rank:
        return tensor.broadcast(tensor.cast(spread.operands[0], dtype=dtype), **spread.attrs)
    return tensor.cast(value, dtype=dtype)


def _narrowed(value: Value, dtype: DType) -> Value:
    """The same integers, read from a tensor of that type: the one that they were cast from, if it is."""
    if _is_cast_from(value, dtype):
        return value
    array = _evaluated(value)
    return tensor.cast(
        _converted(value, dtype) if array is None else value.builder.constant(array.astype(dtype.numpy)), dtype=i32
    )


def _is_cast_from(value: Value, dtype: DType) -> bool:
    while value.op and is_view(value.op):
        value = value.op.operands[0]
    return (widened := value.made_by(tensor.cast)) is not None and widened.operands[0].dtype is dtype


class _Shaper(Rewriter):
    def __init__(self, found: set[Op]) -> None:
        super().__init__()
        self.found = found

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.found:
            return self.copy(op)
        (*words, kept), dropped = labels(op.attrs["spec"]), _broadcast_labels(op)
        operands = [_without(operand, word, dropped) for operand, word in zip(self.operands(op), words)]
        left, right, result = ("".join(label for label in word if label not in dropped) for word in (*words, kept))
        # A tile spreads each element of an operand over a vector if the other has the result's last axis.
        is_spread = [result[-1:] in other for other in (right, left)]
        if op.result.dtype.is_half:
            operands = [
                _converted(each, f32) if spread else tensor.cast(each, dtype=f32)
                for each, spread in zip(operands, is_spread)
            ]
        elif _has_short_operands(op) and is_spread.count(True) == 1:
            types = [i16 if spread else _narrowest(each) or i32 for each, spread in zip(op.operands, is_spread)]
            operands = list(map(_narrowed, operands, types))
        sums = tensor.cast(tensor.contract(*operands, spec=f"{left},{right}->{result}"), dtype=op.result.dtype)
        shape = tuple(map(self.size, op.result.shape))
        lined_up = tensor.reshape(sums, shape=[1 if label in dropped else size for label, size in zip(kept, shape)])
        return [tensor.broadcast_to(lined_up, shape)]


def _without(operand: Value, word: str, dropped: set[str]) -> Value:
    """A broadcast operand without some of the axes that it was stretched along."""
    if dropped.isdisjoint(word) or not (spread := operand.made_by(tensor.broadcast)):
        return operand
    source = spread.operands[0]
    own = [size for label, size in zip(word[len(word) - source.rank :], source.shape) if label not in dropped]
    shape = [size for label, size in zip(word, operand.shape) if label not in dropped]
    return tensor.broadcast_to(tensor.reshape(source, shape=own), shape)
