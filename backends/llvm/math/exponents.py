"""Taking a float's exponent out and putting one in. AVX-512 has instructions for both."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tfc.backends.llvm.code import Reg, literal, vector
from tfc.backends.llvm.math.real import Real
from tfc.backends.llvm.target import AVX512

CURRENT_ROUNDING = literal("i32", 4)
MANTISSA_AROUND_ONE = literal("i32", 0b1111)
"""Asks for a mantissa from 3/4 to 3/2, and NaN for a negative number."""


def rounder(x: Real, offset: int = 0) -> float:
    """Adding this to a small number rounds it, and leaves that integer plus `offset` in the low bits."""
    return 1.5 * 2.0**x.format.fraction_bits + offset


def times_power_of_two(x: Real, n: Real) -> Real:
    """x * 2^n, rounded once, for x near 1 and a whole n of at most twice the greatest exponent."""
    code, fraction_bits = x.code, x.format.fraction_bits
    if code.unit.target.isa is AVX512:
        return _avx512("scalef", [x, n])
    both = (n + rounder(n, 2 * x.format.bias)).bits()
    first = code.binary("shl", code.binary("lshr", both, 1), fraction_bits)
    second = code.binary("sub", code.binary("shl", both, fraction_bits), first)
    return x * x.from_bits(first) * x.from_bits(second)


def decompose(x: Real) -> tuple[Real, Real]:
    """(m, n) with x = m * 2^n and m from 3/4 to 3/2. For 0 and infinity n is infinite; below 0, one is NaN."""
    code, fraction_bits = x.code, x.format.fraction_bits
    if code.unit.target.isa is AVX512:
        mantissa = _avx512("getmant", [x], MANTISSA_AROUND_ONE)
        return mantissa, _avx512("getexp", [x]) - _avx512("getexp", [mantissa])
    is_subnormal = x < 2.0 ** (1 - x.format.bias)
    bits = x.unless(is_subnormal, x * 2.0**fraction_bits).bits()
    biased = code.binary("lshr", code.binary("add", bits, 1 << fraction_bits - 1), fraction_bits)
    scaled = code.binary("sub", bits, code.binary("shl", code.binary("sub", biased, x.format.bias), fraction_bits))
    excess = x.like(rounder(x, x.format.bias)).unless(is_subnormal, rounder(x, x.format.bias + fraction_bits))
    n = x.from_bits(code.binary("or", biased, x.like(rounder(x)).bits())) - excess
    n = n.unless(x.compare("oeq", math.inf), x).unless(x.compare("oeq", 0), -math.inf)
    return x.from_bits(scaled), n.unless(x.compare("ult", 0), math.nan)


def _avx512(name: str, operands: Sequence[Real], *immediates: Reg) -> Real:
    """One of the instructions, on as many registers as the lanes fill."""
    x = operands[0]
    code, lanes, bits = x.code, x.reg.lanes or 1, 32 if x.is_single else 64
    width = next((width for width in (128, 256) if lanes * bits <= width), 512)
    step = width // bits
    intrinsic = f"llvm.x86.avx512.mask.{name}.{'ps' if x.is_single else 'pd'}.{width}"
    options = [literal(f"i{max(step, 8)}", -1), *[CURRENT_ROUNDING] * (width == 512)]
    sources = [code.splat(operand.reg, lanes) for operand in operands]
    result = Reg(vector(x.reg.element, lanes), "poison")
    for start in range(0, lanes, step):
        pieces = [code.shuffle(each, each, [(start + k) % lanes for k in range(step)]) for each in sources]
        piece = code.external(pieces[0].type, intrinsic, *pieces, *immediates, pieces[0], *options)
        spread = code.shuffle(piece, piece, [k % step for k in range(lanes)])
        result = code.shuffle(result, spread, [k + lanes * (k >= start) for k in range(lanes)])
    return x.like(result if x.reg.lanes else code.op(x.reg.type, f"extractelement {result}, i64 0"))
