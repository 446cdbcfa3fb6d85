"""Logarithms and powers. All write x as m * 2^n, with m near 1."""

from __future__ import annotations

import math

from tfc.backends.llvm.math import exact
from tfc.backends.llvm.math.coefficients import ATANH, ATANH_TAIL, EXPM1, LN2, LOG, TWO_THIRDS
from tfc.backends.llvm.math.exponential import doublings, exp, exp_limit
from tfc.backends.llvm.math.exponents import decompose, times_power_of_two
from tfc.backends.llvm.math.real import Real, routine


@routine(inline=True)
def log(x: Real) -> Real:
    mantissa, n = decompose(x)
    f = mantissa - 1
    if x.is_single:
        return n.times_plus(math.log(2), (f * f).times_plus(f.polynomial(LOG["float"]), f))
    # log m = 2 atanh(s), and 2s = f - sf, which keeps the rounding of s out of the leading term.
    s = f / (mantissa + 1)
    square = s * s
    return n.times_plus(math.log(2), s.times_plus(square.times_plus(square.polynomial(ATANH["double"]), -f), f))


@routine(inline=True)
def log1p(x: Real) -> Real:
    rounded = x + 1
    correction = (x - (rounded - 1)) / rounded
    return (log(rounded) + correction.unless(correction.compare("uno", 0), 0)).with_sign(x)


@routine(inline=True)
def power(x: Real, y: Real) -> Real:
    code = x.code
    size = (_single_power if x.is_single else _double_power)(abs(x), y)
    size = size.unless(code.binary("or", abs(x).compare("oeq", 1), y.compare("oeq", 0)), 1)
    is_fraction = exact.nearest(y).compare("une", y)
    is_even = exact.nearest(y * 0.5).compare("oeq", y * 0.5)
    signed = size.with_sign(x).unless(code.binary("or", is_fraction, is_even), size)
    return signed.unless(code.binary("and", is_fraction, code.binary("and", x < 0, x > -math.inf)), math.nan)


def _single_power(x: Real, y: Real) -> Real:
    return exp(y.to("double") * log(x.to("double"))).to("float")


# In f64, exp(y log x) needs some ten more bits of log x than a float holds, so numbers come as a head and a tail.


def _sum(large: Real, small: Real) -> tuple[Real, Real]:
    head = large + small
    return head, large - head + small


def _product(a: Real, b: Real) -> tuple[Real, Real]:
    head = a * b
    if a.code.unit.target.isa.has_fma:
        return head, a.times_plus(b, -head)
    a_top, b_top = (x.from_bits(x.code.binary("and", x.bits(), -1 << 27)) for x in (a, b))
    a_rest, b_rest = a - a_top, b - b_top
    return head, a_top * b_top - head + a_top * b_rest + a_rest * b_top + a_rest * b_rest


def _long_log(mantissa: Real, n: Real) -> tuple[Real, Real]:
    f = mantissa - 1
    divisor, divisor_tail = _sum(f.like(2), f)
    inverse = 1 / divisor
    s = f * inverse
    back, back_tail = _product(s, divisor)
    s_tail = (f - back - back_tail - s * divisor_tail) * inverse
    square, square_tail = _product(s, s)
    cube, cube_tail = _product(square, s)
    factor, factor_tail = _sum(f.like(TWO_THIRDS[0]), square * square.polynomial(ATANH_TAIL["double"]))
    rest, rest_tail = _product(cube, factor)
    rest_tail += square_tail.times_plus(s, cube_tail) * factor + cube * (factor_tail + TWO_THIRDS[1])
    series, series_tail = _sum(s * 2, rest)
    head, tail = _sum(n * LN2["double"][0], series)
    slope = square.polynomial([2, 2, 2])
    return _sum(head, tail + n.times_plus(LN2["double"][1], s_tail.times_plus(slope, series_tail + rest_tail)))


@routine(inline=False)
def _double_power(x: Real, y: Real) -> Real:
    mantissa, n = decompose(x)
    logarithm, logarithm_tail = _long_log(mantissa, n)
    head, tail = _product(y, logarithm.unless(abs(n).compare("oeq", math.inf), n))
    limit = exp_limit(x)
    tail = y.times_plus(logarithm_tail, tail).unless(abs(head).compare("uge", limit), 0)
    head = head.at_least(-limit).at_most(limit)
    k = doublings(head)
    r, r_tail = _sum(k.times_plus(-LN2["double"][0], head), k.times_plus(-LN2["double"][1], tail))
    total, total_tail = _sum(r.like(1), r)
    curve = (r * r).times_plus(r.polynomial(EXPM1["double"]), r_tail.times_plus(total, total_tail))
    return times_power_of_two(total + curve, k)
