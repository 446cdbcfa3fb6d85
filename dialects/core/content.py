"""Tracks the elements of small integer tensors as polynomials, so that shape arithmetic folds to symbols."""

from __future__ import annotations

import numpy as np

from tfc.dialects.core.diagnostics import VerifyError
from tfc.dialects.core.ir import Op, Value, sizes_in
from tfc.dialects.core.sizes import Poly, Size, Symbol, terms
from tfc.dialects.core.types import TensorType, i32, i64

MAX_TRACKED = 32
MAX_TERMS = 8
MAX_DEGREE = 6


def as_size(value: Value) -> Size:
    """An integer scalar as a size: the polynomial that it is known to equal, or else a symbol of its own."""
    if value.is_list or value.rank or not value.dtype.is_integer:
        raise VerifyError(f"a size must be an integer scalar, found {value.type}")
    if value.elements is None:
        symbol = Symbol(value)
        symbol.is_nonnegative = value.op is not None and value.op.definition.is_nonnegative(value.op)
        value.elements = (symbol.size,)
    return value.elements[0]


def _is_tracked(value: Value) -> bool:
    type = value.type
    return (
        isinstance(type, TensorType)
        and type.dtype in (i32, i64)
        and isinstance(count := type.count, int)
        and type.is_static
        and count <= MAX_TRACKED
    )


def _is_modest(size: Size, bits: int) -> bool:
    """Past these bounds the value may have wrapped round, or the polynomial is growing without use."""
    found = terms(size)
    return len(found) <= MAX_TERMS and all(
        len(monomial) <= MAX_DEGREE and -(2 ** (bits - 1)) <= factor < 2 ** (bits - 1)
        for monomial, factor in found.items()
    )


def infer_elements(op: Op) -> tuple[Size, ...] | None:
    """The elements of the op's result as sizes, where its definition and its operands allow."""
    symbolic = op.definition.symbolic
    if symbolic is None or op.needs or not _is_tracked(op.result) or not all(map(_is_tracked, op.operands)):
        return None
    if op.operands and any(sizes_in(tuple(op.attrs.values()))):
        return None
    for operand in op.operands:
        if not operand.rank:
            as_size(operand)
        if operand.elements is None:
            return None
    content = np.array(symbolic(*(operand.content for operand in op.operands), **op.attrs), object)
    sizes = [size if isinstance(size, Poly) else int(size) for size in content.flat]
    if op.operands and not all(_is_modest(size, op.result.dtype.bits) for size in sizes):
        return None
    return tuple(sizes)
