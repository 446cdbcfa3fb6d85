"""The hyperbolic sine and cosine, and the inverses of all three functions."""

from __future__ import annotations

import math

from tfc.backends.llvm.math.coefficients import SINH
from tfc.backends.llvm.math.exponential import half_exp
from tfc.backends.llvm.math.logarithm import log1p
from tfc.backends.llvm.math.real import Real, routine

# Beyond this, x² + 1 rounds to x², which may overflow.
LARGE = 2.0**28


@routine(inline=True)
def sinh(x: Real) -> Real:
    size, square = abs(x), x * x
    half = half_exp(size)
    near = (size * square).times_plus(square.polynomial(SINH[x.reg.element]), size)
    return near.unless(size > 1, half - 0.25 / half).with_sign(x)


@routine(inline=True)
def cosh(x: Real) -> Real:
    half = half_exp(abs(x))
    return half + 0.25 / half


def _inverse(size: Real, excess: Real) -> Real:
    """log(1 + excess), where that is about log(2 size) for a large size."""
    is_large = size > LARGE
    return log1p(excess.unless(is_large, size - 1)) + size.like(0).unless(is_large, math.log(2))


@routine(inline=True)
def asinh(x: Real) -> Real:
    size, square = abs(x), x * x
    return _inverse(size, size + square / ((square + 1).intrinsic("sqrt") + 1)).with_sign(x)


@routine(inline=True)
def acosh(x: Real) -> Real:
    rise = x - 1
    return _inverse(x, rise + rise.times_plus(rise, rise * 2).intrinsic("sqrt")).unless(x < 1, math.nan)


@routine(inline=True)
def atanh(x: Real) -> Real:
    """log(1 + 2x / (1 - x)) / 2. For a small x, the term 2x is kept out of the quotient and its rounding."""
    size = abs(x)
    is_small, twice = size < 0.5, size * 2
    excess = twice.unless(is_small, twice * size) / (1 - size) + x.like(0).unless(is_small, twice)
    return (log1p(excess) * 0.5).with_sign(x).unless(size > 1, math.nan)
