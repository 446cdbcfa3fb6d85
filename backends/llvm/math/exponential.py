"""The exponential, and the functions made from it. All write x as n log 2 + r, with a whole n and a small r."""

from __future__ import annotations

import math

from tfc.backends.llvm.math.coefficients import ERF, ERF_TAIL, ERFC, EXP, EXPM1, LN2
from tfc.backends.llvm.math.exponents import rounder, times_power_of_two
from tfc.backends.llvm.math.real import Real, routine

LOG2_E = 1 / math.log(2)


def exp_limit(x: Real) -> float:
    """Beyond this, either way, exp(x) rounds to 0 or infinity."""
    return 105 if x.is_single else 747


def doublings(x: Real) -> Real:
    """The whole number nearest to x / log 2."""
    return x.times_plus(LOG2_E, rounder(x)) - rounder(x)


def _reduce(x: Real) -> tuple[Real, Real]:
    n, (head, tail) = doublings(x), LN2[x.reg.element]
    return n, n.times_plus(-tail, n.times_plus(-head, x))


def _exp_within_limit(x: Real) -> Real:
    n, r = _reduce(x)
    return times_power_of_two(r.polynomial([1, *EXP[x.reg.element]]), n)


@routine(inline=True)
def exp(x: Real) -> Real:
    return _exp_within_limit(x.at_least(-exp_limit(x)).at_most(exp_limit(x)))


def half_exp(size: Real) -> Real:
    """exp(size) / 2, which is finite a little further than exp(size) is."""
    n, r = _reduce(size.at_most(exp_limit(size)))
    return times_power_of_two((r * r).times_plus(r.polynomial(EXPM1[size.reg.element]), r) + 1, n - 1)


@routine(inline=True)
def expm1(x: Real) -> Real:
    n, r = _reduce(x.at_least(-40).at_most(exp_limit(x)))
    rise = (r * r).times_plus(r.polynomial(EXPM1[x.reg.element]), r)
    return times_power_of_two(rise + (1 - times_power_of_two(x.like(1), -n)), n).with_sign(x)


@routine(inline=True)
def sigmoid(x: Real) -> Real:
    tail = _exp_within_limit((-abs(x)).at_least(-exp_limit(x)))
    return x.like(1).unless(x < 0, tail) / (tail + 1)


@routine(inline=True)
def tanh(x: Real) -> Real:
    """e / (e + 2) for e = expm1(2|x|). The quotient hides e's error where n is large, so log 2 needs no tail."""
    size, offset = abs(x).at_most(10 if x.is_single else 20), rounder(x, x.format.bias)
    shifted = size.times_plus(2 * LOG2_E, offset)
    half_r = (shifted - offset).times_plus(-math.log(2) / 2, size)
    rise = half_r * half_r.polynomial([c * 2**k for k, c in enumerate([1, *EXPM1[x.reg.element]], 1)])
    power = x.from_bits(x.code.binary("shl", shifted.bits(), x.format.fraction_bits))
    e = power.times_plus(rise, power - 1)
    return (e / (e + 2)).with_sign(x)


@routine(inline=True)
def erf(x: Real) -> Real:
    """Past 1 this fits the fourth root of 1 - erf, which falls gently enough to need no exponential."""
    size = abs(x).at_most(4 if x.is_single else 6)
    near = size.times_plus((size * size).polynomial(ERF[x.reg.element]), size)
    root = (size - 1).polynomial(ERF_TAIL[x.reg.element])
    square = root * root
    return near.unless(size > 1, square.times_plus(-square, 1)).with_sign(x)


@routine(inline=True)
def erfc(x: Real) -> Real:
    """A smooth factor times exp(-x²). Rounding the square would cost x² ulps, so it is reduced as it is made."""
    size, (head, tail) = abs(x).at_most(10.25 if x.is_single else 27.3), LN2[x.reg.element]
    n = doublings(-(size * size))
    if x.code.unit.target.isa.has_fma:
        r = size.times_plus(-size, n * -head)
    else:
        upper = size.from_bits(x.code.binary("and", size.bits(), -1 << x.format.fraction_bits // 2 + 1))
        r = (n * -head - upper * upper) - (size - upper) * (size + upper)
    falling = 2 / (size + 2)
    rising = size * falling
    smooth = (rising - 1).polynomial(ERFC[x.reg.element]).times_plus(rising, 1) * falling
    upper_tail = times_power_of_two(n.times_plus(-tail, r).polynomial([1, *EXP[x.reg.element]]) * smooth, n)
    return upper_tail.unless(x < 0, 2 - upper_tail)
