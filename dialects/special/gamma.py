"""The gamma function and its relatives, on f64."""

from __future__ import annotations

import math
from functools import reduce

from tfc.dialects import ad, tensor
from tfc.dialects.core import (
    Value,
)
from tfc.dialects.special.series import continued_fraction, polynomial

# B(2k), for k from 1. The asymptotic series that use them are good to f64 for arguments from SHIFT up.
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
SHIFT = 10


def log_gamma(x: Value) -> Value:
    positive = tensor.select(x < 0, 1 - x, x)
    is_small = positive < SHIFT
    z = tensor.select(is_small, positive + SHIFT, positive)
    series = polynomial(1 / (z * z), [b / (2 * k * (2 * k - 1)) for k, b in enumerate(BERNOULLI, 1)]) / z
    stirling = (z - 0.5) * (tensor.log(z) - 1) + (math.log(2 * math.pi) - 1) / 2 + series
    rising = reduce(tensor.mul, [positive + step for step in range(SHIFT)])
    direct = stirling - tensor.log(tensor.select(is_small, rising, 1))
    reflected = tensor.log(math.pi / tensor.abs_(tensor.sin(math.pi * (x - tensor.round_(x))))) - direct
    return tensor.select(tensor.eq(x, -math.inf), math.inf, tensor.select(x < 0, reflected, direct))


def digamma(x: Value) -> Value:
    positive, fraction = tensor.select(x < 0, 1 - x, x), x - tensor.round_(x)
    z = positive + SHIFT
    series = polynomial(1 / (z * z), [0, *(b / (2 * k) for k, b in enumerate(BERNOULLI, 1))])
    direct = reduce(tensor.sub, [1 / (positive + step) for step in range(SHIFT)], tensor.log(z) - 0.5 / z - series)
    reflected = tensor.select(tensor.eq(fraction, 0), math.nan, direct - math.pi / tensor.tan(math.pi * fraction))
    return tensor.select(x < 0, reflected, direct)


def zeta(s: Value, q: Value) -> Value:
    """Hurwitz's, by the Euler-Maclaurin formula."""
    tensor.assert_(tensor.all_(~(q <= 0)), "Zeta and Polygamma are supported only where their second input is positive")
    z = q + SHIFT
    tail, rising = z / (s - 1) + 0.5, s / z
    for k, b in enumerate(BERNOULLI, 1):
        tail, rising = tail + rising * (b / math.factorial(2 * k)), rising * (s + 2 * k - 1) * (s + 2 * k) / (z * z)
    total = reduce(tensor.add, [tensor.pow_(q + step, -s) for step in range(SHIFT)], tail * tensor.pow_(z, -s))
    return tensor.select(s < 1, math.nan, total)


def polygamma(order: Value, x: Value) -> Value:
    order = ad.stop(order)
    is_first = tensor.eq(order, 0)
    hurwitz = zeta(order + 1, tensor.select(is_first, 1, x))
    higher = (2 * (order % 2) - 1) * tensor.exp(log_gamma(order + 1)) * hurwitz
    return tensor.select(is_first, digamma(x), tensor.select(tensor.eq(order % 1, 0), higher, math.nan))


def incomplete_gammas(a: Value, x: Value) -> tuple[Value, Value]:
    """The lower and the upper, regularised. The smaller comes from a continued fraction."""
    is_lower = x < a + 1

    def numerator(k: Value) -> Value:
        half = tensor.floor(k / 2)
        lower = tensor.select(tensor.eq(k % 2, 1), -(a + half), half) * x / ((a + (k - 1)) * (a + k))
        upper = k * (a - k) / ((x + 2 * k - 1 - a) * (x + 2 * k + 1 - a))
        return tensor.select(is_lower, lower, upper)

    front = tensor.exp(a * tensor.log(x) - x - log_gamma(a)) / tensor.select(is_lower, a, x + 1 - a)
    part = tensor.select(tensor.eq(x, math.inf), 0, front * continued_fraction(numerator, front))
    part = tensor.select(a > 0, part, math.nan)
    return tensor.select(is_lower, part, 1 - part), tensor.select(is_lower, 1 - part, part)


def incomplete_beta(first: Value, second: Value, given: Value) -> Value:
    swaps = given > (first + 1) / (first + second + 2)
    a, b = tensor.select(swaps, second, first), tensor.select(swaps, first, second)
    x = tensor.select(swaps, 1 - given, given)

    def numerator(k: Value) -> Value:
        half = tensor.floor(k / 2)
        top = tensor.select(tensor.eq(k % 2, 1), -(a + half) * (a + b + half), half * (b - half))
        return top * x / ((a + (k - 1)) * (a + k))

    log_beta = log_gamma(a) + log_gamma(b) - log_gamma(a + b)
    front = tensor.exp(a * tensor.log(x) + b * tensor.log1p(-x) - log_beta) / a
    part = tensor.select((a > 0) & (b > 0), front * continued_fraction(numerator, front), math.nan)
    return tensor.select(swaps, 1 - part, part)
