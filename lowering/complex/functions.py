"""The math functions of a complex number. Branch cuts are C's and NumPy's: the sign of a zero picks the side.

The inverse sines and cosines are W. Kahan's, from "Branch cuts for complex elementary functions".
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from tfc.dialects import tensor
from tfc.dialects.core import DTYPES, Value, f64
from tfc.dialects.tensor import eq, select
from tfc.lowering.complex.pairs import Pair, choose, is_infinite, magnitude, times

MAX_MULTIPLIED_POWER = 100
SATURATED = 20
"""Past this, the real part of tanh is 1 to the last bit."""


def _side(x: Value) -> Value:
    """-1 if the sign bit is set, or else 1."""
    return select(tensor.bitcast(x, dtype=DTYPES[f"i{x.dtype.bits}"]) < 0, -1, x.builder.constant(1, x.dtype))


def sqrt(z: Pair) -> Pair:
    """The greater part comes from a sum that cannot cancel, and the lesser from a division."""
    x, y, is_right = z.real, z.imag, z.real >= 0
    greater = tensor.sqrt(select(is_right, x, -x) * 0.5 + magnitude(z) * 0.5)
    lesser, side = y / (greater + greater), _side(y)
    root = choose(is_right, Pair(greater, lesser), Pair(lesser * side, greater * side))
    return choose(is_infinite(y) | eq(greater, 0), Pair(tensor.abs_(y), y), root)


def exp(z: Pair) -> Pair:
    """Where exp(x) alone may overflow, its root is multiplied in twice."""
    is_large = z.real > math.log(np.finfo(z.real.dtype.numpy).max) - 1
    first = tensor.exp(select(is_large, z.real * 0.5, z.real))
    second = select(is_large, first, 1)
    return Pair(tensor.cos(z.imag), tensor.sin(z.imag)).each(lambda part: times(times(first, part), second))


def expm1(z: Pair) -> Pair:
    half = tensor.sin(z.imag * 0.5)
    return Pair(tensor.expm1(z.real) * tensor.cos(z.imag) - 2 * half * half, exp(z).imag)


def _log(z: Pair, square_less_one: Value) -> Pair:
    is_near = tensor.abs_(square_less_one) < 0.5
    real = select(is_near, tensor.log1p(square_less_one) * 0.5, tensor.log(magnitude(z)))
    return Pair(real, tensor.atan2(z.imag, z.real))


def log(z: Pair) -> Pair:
    return _log(z, (z.real - 1) * (z.real + 1) + z.imag * z.imag)


def log1p(z: Pair) -> Pair:
    return _log(z.plus(1), z.real * (z.real + 2) + z.imag * z.imag)


def sinh(z: Pair) -> Pair:
    return Pair(times(tensor.sinh(z.real), tensor.cos(z.imag)), times(tensor.cosh(z.real), tensor.sin(z.imag)))


def cosh(z: Pair) -> Pair:
    return Pair(times(tensor.cosh(z.real), tensor.cos(z.imag)), times(tensor.sinh(z.real), tensor.sin(z.imag)))


def tanh(z: Pair) -> Pair:
    x, side, cosine = z.real, _side(z.real), tensor.cos(z.imag)
    rise, swing = tensor.sinh(x), tensor.sin(z.imag) * cosine
    divisor = rise * rise + cosine * cosine
    near = Pair(rise * tensor.cosh(x) / divisor, times(swing, 1 / divisor))
    return choose(x * side > SATURATED, Pair(side, times(4 * swing, tensor.exp(-2 * x * side))), near)


def asin(z: Pair) -> Pair:
    below, above = sqrt((-z).plus(1)), sqrt(z.plus(1))
    return Pair(tensor.atan2(z.real, (below * above).real), tensor.asinh((below.conjugate() * above).imag))


def acos(z: Pair) -> Pair:
    below, above = sqrt((-z).plus(1)), sqrt(z.plus(1))
    return Pair(2 * tensor.atan2(below.real, above.real), tensor.asinh((above.conjugate() * below).imag))


def acosh(z: Pair) -> Pair:
    below, above = sqrt(z.plus(-1)), sqrt(z.plus(1))
    return Pair(tensor.asinh((below.conjugate() * above).real), 2 * tensor.atan2(below.imag, above.real))


def atanh(z: Pair) -> Pair:
    above, below = log1p(z), log1p(-z)
    return Pair(above.real - below.real, above.imag - below.imag).each(lambda part: part * 0.5)


def _turned(function: Callable[[Pair], Pair]) -> Callable[[Pair], Pair]:
    return lambda z: function(z.times_i()).over_i()


def power(z: Pair, exponent: Pair) -> Pair:
    known = tensor.uniform(exponent.real) if tensor.is_zero(exponent.imag) else None
    if known is not None and abs(known) < MAX_MULTIPLIED_POWER and known == int(known):
        return _integer_power(z, int(known))
    is_zero = z.equals(0)
    # The exponent magnifies the rounding of the logarithm.
    base, wide = (w.each(partial(tensor.cast, dtype=f64)) for w in (choose(is_zero, z.filled(1), z), exponent))
    result = exp(wide * log(base)).each(partial(tensor.cast, dtype=z.real.dtype))
    # The first powers are spelt out at 0, where they alone have a first or second derivative that is not 0.
    at_zero = choose(exponent.real > 0, z.filled(0), z.each(lambda part: part * math.nan))
    for number in (0, 1, 2):
        at_zero = choose(exponent.equals(number), _integer_power(z, number), at_zero)
    return choose(is_zero, at_zero, result)


def _integer_power(z: Pair, exponent: int) -> Pair:
    if exponent < 0:
        return z.filled(1) / _integer_power(z, -exponent)
    if exponent < 2:
        return z if exponent else z.filled(1)
    half = _integer_power(z, exponent // 2)
    return half * half * z if exponent % 2 else half * half


FUNCTIONS: dict[tensor.Elementwise, Callable[..., Pair]] = {
    tensor.sqrt: sqrt,
    tensor.exp: exp,
    tensor.expm1: expm1,
    tensor.log: log,
    tensor.log1p: log1p,
    tensor.pow_: power,
    tensor.sinh: sinh,
    tensor.cosh: cosh,
    tensor.tanh: tanh,
    tensor.sin: _turned(sinh),
    tensor.cos: lambda z: cosh(z.times_i()),
    tensor.tan: _turned(tanh),
    tensor.asin: asin,
    tensor.acos: acos,
    tensor.atan: _turned(atanh),
    tensor.asinh: _turned(asin),
    tensor.acosh: acosh,
    tensor.atanh: atanh,
}
