"""Floating-point ops whose results are defined to the bit."""

from __future__ import annotations

import math

from tfc.backends.llvm.math.real import Real, library, library_where, routine
from tfc.backends.llvm.target import SSE2


def extreme(wins: str, x: Real, y: Real) -> Real:
    """x where it is NaN or compares to y as `wins` says, or else y."""
    if y.reg.name[0] != "%":
        return y.unless(x.compare("u" + wins, y), x).unless(y.compare("uno", 0), y)
    return y.unless(x.compare("o" + wins, y), x).unless(x.compare("uno", 0), x)


def scale(x: Real, y: Real) -> Real:
    return x.like(0).unless(x.code.binary("and", x.compare("une", 0), y.compare("une", 0)), x * y)


def sign(x: Real) -> Real:
    return (x + 0).unless(x.compare("one", 0), x.like(1).with_sign(x))


@routine(inline=True)
def remainder(x: Real, y: Real) -> Real:
    """With the right whole quotient, one fused multiply-add gives it exactly. Rounding may make that one too large."""
    if not x.code.unit.target.isa.has_fma:
        return library("fmod", x, y)
    size, period = abs(x), abs(y)
    whole = trunc(size / period)
    rest = (-whole).times_plus(period, size)
    rest = rest.unless(rest < 0, (1 - whole).times_plus(period, size))
    is_plain = x.code.binary("and", whole < 2.0**x.format.fraction_bits, period < math.inf)
    return library_where(x.code.binary("xor", is_plain, 1), rest.with_sign(x), "fmod", x, y)


def modulo(x: Real, y: Real) -> Real:
    rest = remainder(x, y)
    wrapped = rest.unless(x.code.binary("xor", rest < 0, y < 0), rest + y)
    return wrapped.unless(rest.compare("oeq", 0), x.like(0).with_sign(y))


# SSE2 has no instruction that rounds, and LLVM would call the C library for each lane.


def nearest(x: Real) -> Real:
    return _nearest(x) if x.code.unit.target.isa is SSE2 else x.intrinsic("rint")


def floor(x: Real) -> Real:
    if x.code.unit.target.isa is not SSE2:
        return x.intrinsic("floor")
    near = _nearest(x)
    return near.unless(near > x, near - 1)


def ceil(x: Real) -> Real:
    return -floor(-x) if x.code.unit.target.isa is SSE2 else x.intrinsic("ceil")


def trunc(x: Real) -> Real:
    return floor(abs(x)).with_sign(x) if x.code.unit.target.isa is SSE2 else x.intrinsic("trunc")


@routine(inline=True)
def _nearest(x: Real) -> Real:
    whole = 2.0**x.format.fraction_bits
    return x.unless(abs(x) < whole, (abs(x) + whole - whole).with_sign(x))
