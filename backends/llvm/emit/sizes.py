"""Computes sizes in generated code."""

from __future__ import annotations

from collections.abc import Callable

from tfc.backends.llvm.code import Code, Int, Reg, word
from tfc.dialects.core import DType, Size, Symbol
from tfc.dialects.core.sizes import terms


def emit_size(code: Code, size: Size, meaning: Callable[[Symbol], Int]) -> Int:
    total: Int = 0
    for monomial, factor in terms(size).items():
        term: Int = (factor + 2**63) % 2**64 - 2**63
        for symbol in monomial:
            term = code.mul(term, meaning(symbol))
        total = code.add(total, term)
    return total


def emit_size_vector(code: Code, size: Size, meaning: Callable[[Symbol], Int], lanes: int) -> Reg:
    """For a size whose symbols may differ from lane to lane."""
    total = code.splat(word(0), lanes)
    for monomial, factor in terms(size).items():
        term = code.splat(word(factor), lanes)
        for symbol in monomial:
            term = code.binary("mul", term, code.splat(word(meaning(symbol)), lanes))
        total = code.binary("add", total, term)
    return total


def widen(code: Code, integer: Reg, dtype: DType) -> Reg:
    return code.convert("sext" if dtype.is_signed else "zext", integer, "i64")
