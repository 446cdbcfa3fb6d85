"""The regularised incomplete gamma and beta functions, on f64. The gradient of each is that of its formula."""

from __future__ import annotations

import math

from tfc.dialects import tensor
from tfc.dialects.core import Value
from tfc.dialects.special.gamma import HALF_LOG_TWO_PI, SHIFT, log_beta, log_gamma, stirling_rest
from tfc.dialects.special.normal import ROOT_TWO_PI, normal_cdf
from tfc.dialects.special.series import continued_fraction, polynomial

LARGE = 1e5
"""Above this parameter a continued fraction is too long, and Temme's expansion about the normal takes over."""
REACH = 0.2
"""With such a parameter, no weight that an f64 holds is further than this share of the mean from it."""
LOPSIDED = 1e8
"""Above this parameter, with the other far smaller, the beta distribution is nearer a gamma than its fraction gets."""
SECOND_CORRECTION = (-1 / 540, -1 / 288, 1 / 378, -77 / 77760, 1 / 4860)
"""The power series of Temme's c1."""


def _clipped(x: Value, bound: Value | float) -> Value:
    return tensor.minimum(tensor.maximum(x, -bound), bound)


def _skew(m: Value) -> Value:
    """The s with `m - log1p(m) = (1 - m*s) * m*m / 2`, within `REACH` of 0."""
    inverse = 1 / (2 + m)
    series = polynomial(m * inverse * m * inverse, [1 / k for k in range(3, 21, 2)])
    return inverse * (1 + 4 * inverse * inverse * series)


def _near_normal(deviate: Value, correction: Value) -> tuple[Value, Value]:
    """The weight below and above."""
    shift = correction * tensor.exp(-0.5 * deviate * deviate) / ROOT_TWO_PI
    return normal_cdf(deviate) + shift, normal_cdf(-deviate) - shift


def _large_gammas(a: Value, x: Value) -> tuple[Value, Value]:
    m = _clipped((tensor.minimum(x, 2 * a) - a) / a, REACH)
    skew, root = _skew(m), tensor.sqrt(a)
    stretch = tensor.sqrt(1 - m * skew)
    correction = skew / (stretch * (1 + stretch)) - polynomial(m * stretch, SECOND_CORRECTION) / a
    return _near_normal(m * stretch * root, correction / root)


def _log_front(a: Value, x: Value) -> Value:
    """`a * log(x) - x - gammaln(a)`, whose leading terms cancel near the mean."""
    is_central = (a >= SHIFT) & (tensor.abs_(x - a) < 0.5 * a)
    central = a * tensor.log1p((x - a) / a) - (x - a) + 0.5 * tensor.log(a) - HALF_LOG_TWO_PI - stirling_rest(a)
    return tensor.select(is_central, central, a * tensor.log(x) - x - log_gamma(a))


def _fraction_gammas(a: Value, x: Value) -> tuple[Value, Value]:
    """The smaller comes from a continued fraction."""
    is_lower = x < a + 1

    def numerator(k: Value) -> Value:
        half = tensor.floor(k / 2)
        lower = tensor.select(tensor.eq(k % 2, 1), -(a + half), half) * x / ((a + (k - 1)) * (a + k))
        upper = k * (a - k) / ((x + 2 * k - 1 - a) * (x + 2 * k + 1 - a))
        return tensor.select(is_lower, lower, upper)

    front = tensor.exp(_log_front(a, x)) / tensor.select(is_lower, a, x + 1 - a)
    part = tensor.select(tensor.eq(x, math.inf), 0, front * continued_fraction(numerator, front))
    part = tensor.select(a > 0, part, math.nan)
    return tensor.select(is_lower, part, 1 - part), tensor.select(is_lower, 1 - part, part)


def incomplete_gammas(a: Value, x: Value) -> tuple[Value, Value]:
    """The lower and the upper, regularised."""
    is_large = (a > LARGE) & (x >= 0)
    large, usual = _large_gammas(a, x), _fraction_gammas(*(tensor.select(is_large, 1, each) for each in (a, x)))
    return tensor.select(is_large, large[0], usual[0]), tensor.select(is_large, large[1], usual[1])


def _large_beta(a: Value, b: Value, x: Value) -> Value:
    p, q = 1 / (1 + b / a), 1 / (1 + a / b)
    gap = _clipped(tensor.select(a < b, x - p, q - (1 - x)), REACH * tensor.minimum(p, q))
    skew, root = q * q * _skew(gap / p) - p * p * _skew(-gap / q), tensor.sqrt(a * q)
    m = gap / (p * q)
    stretch = tensor.sqrt(1 - m * skew)
    return _near_normal(m * stretch * root, skew / (stretch * (1 + stretch) * root))[0]


def _lopsided_beta(a: Value, b: Value, x: Value) -> Value:
    low, high = tensor.minimum(a, b), tensor.maximum(a, b)
    depth = -tensor.select(a < b, tensor.log1p(-x), tensor.log(x))
    return tensor.select(a < b, *_fraction_gammas(low, (high + (low - 1) / 2) * depth))


def _fraction_beta(first: Value, second: Value, given: Value) -> Value:
    swaps = given > (first + 1) / (first + second + 2)
    a, b = tensor.select(swaps, second, first), tensor.select(swaps, first, second)
    x = tensor.select(swaps, 1 - given, given)

    def numerator(k: Value) -> Value:
        half = tensor.floor(k / 2)
        top = tensor.select(tensor.eq(k % 2, 1), -(a + half) * (a + b + half), half * (b - half))
        return top * x / ((a + (k - 1)) * (a + k))

    front = tensor.exp(first * tensor.log(given) + second * tensor.log1p(-given) - log_beta(a, b)) / a
    part = tensor.select((a > 0) & (b > 0), front * continued_fraction(numerator, front), math.nan)
    return tensor.select(swaps, 1 - part, part)


def incomplete_beta(a: Value, b: Value, x: Value) -> Value:
    def where(is_used: Value) -> list[Value]:
        """A fraction that is not used must settle at once, and keep its derivative finite."""
        return [tensor.select(is_used, each, 0.5) for each in (a, b, x)]

    is_inside = (x >= 0) & (x <= 1) & (tensor.maximum(a, b) < math.inf)
    is_large = is_inside & (tensor.minimum(a, b) > LARGE)
    is_lopsided = is_inside & ~is_large & (tensor.maximum(a, b) > LOPSIDED + LARGE * tensor.minimum(a, b))
    usual = _fraction_beta(*where(~(is_large | is_lopsided)))
    return tensor.select(
        is_large, _large_beta(a, b, x), tensor.select(is_lopsided, _lopsided_beta(*where(is_lopsided)), usual)
    )
