"""The sine, cosine and tangent. All write x as n quarter turns plus r; the C library takes the rare huge argument."""

from __future__ import annotations

import math

from tfc.backends.llvm.code import Reg
from tfc.backends.llvm.math.coefficients import COS, FUSED_HALF_PI, HALF_PI, SIN
from tfc.backends.llvm.math.exponents import rounder
from tfc.backends.llvm.math.real import Real, library_where, routine


def _remainder(x: Real, n: Real) -> Real:
    is_fused = x.code.unit.target.isa.has_fma
    if x.is_single and not is_fused:
        return _remainder(x.to("double"), n.to("double")).to("float")
    for part in FUSED_HALF_PI[x.reg.element] if is_fused else HALF_PI:
        x = n.times_plus(-part, x)
    return x


def _reduce(x: Real, quarter_turns: int) -> tuple[Real, Real, Reg, Reg]:
    """For x plus that many quarter turns: the sine and cosine of r, and the two lowest bits of n."""
    code, offset = x.code, rounder(x, quarter_turns)
    shifted = x.times_plus(2 / math.pi, offset)
    r = _remainder(x, shifted - offset)
    square = r * r
    sine = (r * square).times_plus(square.polynomial(SIN[x.reg.element]), r)
    cosine = square.polynomial([1, *COS[x.reg.element]])
    is_odd, is_opposite = (code.compare("ne", code.binary("and", shifted.bits(), bit), 0) for bit in (1, 2))
    return sine, cosine, is_odd, is_opposite


def _sine(x: Real, quarter_turns: int) -> Real:
    sine, cosine, is_odd, is_opposite = _reduce(x, quarter_turns)
    value = sine.unless(is_odd, cosine)
    return value.unless(is_opposite, -value)


def _unless_huge(name: str, x: Real, usual: Real) -> Real:
    is_huge = abs(x) > (2.0**16 if x.is_single else 2.0**20)
    return library_where(is_huge, usual, name, x)


@routine(inline=True)
def sin(x: Real) -> Real:
    return _unless_huge("sin", x, _sine(x, 0).unless(x.compare("oeq", 0), x))


@routine(inline=True)
def cos(x: Real) -> Real:
    return _unless_huge("cos", x, _sine(x, 1))


@routine(inline=True)
def tan(x: Real) -> Real:
    sine, cosine, is_odd, _ = _reduce(x, 0)
    return _unless_huge(
        "tan", x, (sine.unless(is_odd, -cosine) / cosine.unless(is_odd, sine)).unless(x.compare("oeq", 0), x)
    )
