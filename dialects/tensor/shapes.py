"""Arithmetic on sizes beyond polynomials, and shapes as tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from tfc.dialects.core import Builder, DType, OpDef, Poly, Shape, Size, Symbol, Value, as_size, i64
from tfc.dialects.core.sizes import as_symbol, divide_exactly, terms
from tfc.dialects.tensor import arithmetic, basics, indexing, layout

# How many ops `never_negative` looks back through.
MAX_LOOKBACK = 4


def never_negative(size: Size, lookback: int = MAX_LOOKBACK) -> bool:
    """Like `is_nonnegative`, but it also knows what `compute_size` and clamping make of such sizes."""

    def holds(symbol: Symbol) -> bool:
        op = symbol.value.op
        if symbol.axis is not None or not op or not lookback:
            return symbol.axis is not None
        operands = (never_negative(as_size(operand), lookback - 1) for operand in op.operands)
        if op.definition is arithmetic.maximum:
            return any(operands)
        keeps_sign = (arithmetic.minimum, arithmetic.meet, arithmetic.floordiv, arithmetic.div, arithmetic.mod)
        return op.definition in keeps_sign and all(operands)

    return all(factor >= 0 and all(map(holds, monomial)) for monomial, factor in terms(size).items())


def compute_size(builder: Builder, op: OpDef, *sizes: Size) -> Size:
    """An elementwise op, such as `floordiv` or `maximum`, on sizes."""
    if op is arithmetic.floordiv and (quotient := divide_exactly(*sizes)) is not None:
        return quotient
    return as_size(op(*map(builder.size, sizes)))


def sizes_of(vector: Value) -> Shape:
    """The elements of an integer tensor of static shape, in row-major order, as sizes."""
    if vector.elements is not None:
        return vector.elements
    count = vector.type.leaf.count
    flat = layout.reshape(vector, shape=[count])
    assert isinstance(count, int)
    return tuple(as_size(indexing.row(flat, index)) for index in range(count))


def size_vector(builder: Builder, sizes: Sequence[Size], dtype: DType = i64) -> Value:
    if all(isinstance(size, int) for size in sizes):
        return builder.constant(np.array(sizes, np.int64).astype(dtype.numpy))
    return layout.stack([builder.constant(size, dtype) for size in sizes])


def common_size(builder: Builder, first: Size, second: Size) -> Size:
    """The size that two broadcast to, where one that is unknown may turn out to be 1."""
    if first in (1, second) or (isinstance(second, int) and second != 1 and not isinstance(first, int)):
        return second
    if second == 1 or isinstance(first, int):
        return first
    met = _met(first), _met(second)
    if met[0] >= met[1] or met[1] >= met[0]:
        return first if met[0] >= met[1] else second
    return compute_size(builder, arithmetic.meet, first, second)


def _met(size: Size, depth: int = 6) -> set[Size]:
    """The sizes that were broadcast together to give this one, or just itself. Meeting one again changes nothing."""
    symbol = as_symbol(size)
    made = symbol.value.made_by(arithmetic.meet) if symbol and symbol.axis is None and depth else None
    return {met for operand in made.operands for met in _met(as_size(operand), depth - 1)} if made else {size}


def align(*values: Value) -> list[Value]:
    """Makes run-time broadcasts explicit, leaving to an elementwise op those that the types show."""
    builder, rank = values[0].builder, max(value.rank for value in values)
    shape: list[Size] = [1] * rank
    for value in values:
        for axis, size in enumerate(value.shape, rank - value.rank):
            shape[axis] = common_size(builder, shape[axis], size)

    def aligned(value: Value) -> Value:
        # Two numbers that differ are left for the op to refuse.
        pairs = zip(value.shape, shape[rank - value.rank :])
        return layout.broadcast_to(value, [own if isinstance(own, int) else common for own, common in pairs])

    return [aligned(value) for value in values]


def broadcasting(function: Callable[..., Value], *operands: Value) -> Value:
    """An elementwise function of aligned operands. On a shape it works size by size, so that each stays a symbol."""
    aligned = align(*operands)
    result = function(*aligned)
    is_shape = any(x.rank and any(isinstance(size, Poly) for size in x.elements or ()) for x in aligned)
    if result.rank != 1 or result.elements is not None or not is_shape or not isinstance(count := result.shape[0], int):
        return result
    columns = [layout.broadcast_to(x, [count]) for x in aligned]
    return layout.stack([function(*(indexing.row(x, at) for x in columns)) for at in range(count)])


def positions(builder: Builder, count: Size, axis: int, rank: int) -> Value:
    """0, 1, ..., count - 1 along one axis, with the size 1 along the others."""
    return layout.reshape(basics.arange(builder, count), shape=[count if at == axis else 1 for at in range(rank)])
