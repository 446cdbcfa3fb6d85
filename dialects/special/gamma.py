"""The gamma function and its relatives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

from numpy.polynomial import Polynomial

from tfc.dialects import ad, tensor
from tfc.dialects.core import OpDef, Value, VerifyError
from tfc.dialects.core.attributes import INT
from tfc.dialects.special.coefficients import DIGAMMA, DIGAMMA_ROOT, LOG_GAMMA
from tfc.dialects.special.pointwise import define
from tfc.dialects.special.series import divided_difference, polynomial, rational

# B(2k), for k from 1. The asymptotic series that use them are good to f64 for arguments from SHIFT up.
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
SHIFT = 10
HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2
MAX_ORDER = 32
FLAT = 1e20
"""Beyond this, the rational part of the digamma function no longer changes."""


def _half_turns(x: Value) -> Value:
    """Pi times the distance from the nearest integer, which is exact where pi times x is not."""
    return math.pi * (x - tensor.round_(x))


def stirling_rest(x: Value) -> Value:
    """What Stirling's formula lacks of the logarithm, from `SHIFT` up."""
    inverse = 1 / x
    return inverse * polynomial(inverse * inverse, [b / (2 * k * (2 * k - 1)) for k, b in enumerate(BERNOULLI, 1)])


def _log_gamma(x: Value) -> Value:
    size = tensor.abs_(x)
    logarithm, t = tensor.log(size), tensor.select(size < 1, size, size - 1)
    near = t * (t - 1) * rational(t, LOG_GAMMA) - tensor.select(size < 1, logarithm, 0)
    far = (size - 0.5) * (logarithm - 1) + (HALF_LOG_TWO_PI - 0.5 + stirling_rest(size))
    direct = tensor.select(size < SHIFT, near, far)
    reflected = -tensor.log(tensor.abs_(tensor.sin(_half_turns(x))) / math.pi) - logarithm - direct
    return tensor.select(tensor.eq(x, -math.inf), math.inf, tensor.select(x < 0, reflected, direct))


def _positive_digamma(x: Value) -> Value:
    """Both terms have the sign of the distance from the root, so no digits are lost near it."""
    root, tail = DIGAMMA_ROOT
    bounded = tensor.minimum(x, FLAT)
    rest = (bounded - root - tail) * polynomial(bounded, DIGAMMA[0]) / (bounded * polynomial(bounded, DIGAMMA[1]))
    return tensor.log1p((x - root - tail) * (1 / (root + 1))) + rest


def _positive_derivative(x: Value, order: int) -> Value:
    """The recurrence carries x to where the asymptotic series holds, which is further for higher orders."""

    def power(base: Value, exponent: int) -> Value:
        return reduce(tensor.mul, [base] * exponent)

    steps = SHIFT + 2 * order
    inverse = 1 / (x + steps)
    terms = [b * math.factorial(2 * k + order - 1) / math.factorial(2 * k) for k, b in enumerate(BERNOULLI, 1)]
    far = polynomial(inverse * inverse, [math.factorial(order - 1), *terms]) + math.factorial(order) / 2 * inverse
    near = reduce(tensor.add, [1 / power(x + step, order + 1) for step in reversed(range(steps))])
    size = far * power(inverse, order) + float(math.factorial(order)) * near
    return size if order % 2 else -size


def _reflection(x: Value, order: int) -> Value:
    """What the poles add below 0. Each derivative of the cotangent is a polynomial in the cotangent."""
    if not 0 <= order <= MAX_ORDER:
        raise VerifyError(f"the order of special.digamma must be from 0 to {MAX_ORDER}, found {order}")
    poles, angle = Polynomial([0, -math.pi]), _half_turns(x)
    for _ in range(order):
        poles = poles.deriv() * Polynomial([-math.pi, 0, -math.pi])
    at_pole = math.inf if order % 2 else math.nan
    return tensor.select(tensor.eq(angle, 0), at_pole, polynomial(1 / tensor.tan(angle), list(poles.coef)))


def _digamma(x: Value, order: int) -> Value:
    poles, positive = _reflection(x, order), tensor.select(x < 0, 1 - x, x)
    direct = _positive_derivative(positive, order) if order else _positive_digamma(positive)
    return tensor.select(x < 0, (-1) ** order * direct + poles, direct)


def _digamma_rise(low: Value, gap: Value) -> Value:
    """From `low` to `low + gap`, by the formula of `_positive_digamma`, with the gap taken out of each difference."""
    top = [before - DIGAMMA_ROOT[0] * own for before, own in pairwise([0, *DIGAMMA[0], 0])]
    bottom = [0, *DIGAMMA[1]]
    start, end = tensor.minimum(low, FLAT), tensor.minimum(low + gap, FLAT)
    step, inverse = tensor.select(end < FLAT, gap, end - start), 1 / polynomial(end, bottom)
    top_rise, bottom_rise = (step * (divided_difference(start, end, each) * inverse) for each in (top, bottom))
    return tensor.log1p(gap / (low + 1)) + (top_rise - rational(start, (top, bottom)) * bottom_rise)


def _derivative_rise(low: Value, gap: Value, order: int) -> Value:
    """The same for `_positive_derivative`."""

    def fall(step: int, coefficients: Sequence[float]) -> Value:
        first, second = 1 / (low + step), 1 / (low + gap + step)
        share = tensor.select(tensor.eq(gap, math.inf), 1, gap * second)
        return share * first * divided_difference(first, second, coefficients)

    steps, factorial = SHIFT + 2 * order, math.factorial
    series = [0.0] * (order + 2 * len(BERNOULLI) + 1)
    series[order : order + 2] = factorial(order - 1), factorial(order) / 2
    series[order + 2 :: 2] = [b * factorial(2 * k + order - 1) / factorial(2 * k) for k, b in enumerate(BERNOULLI, 1)]
    power = [0.0] * (order + 1) + [float(factorial(order))]
    size = reduce(tensor.add, [fall(step, power) for step in reversed(range(steps))], fall(steps, series))
    return -size if order % 2 else size


def _log_beta_slope(a: Value, b: Value, order: int) -> Value:
    """Where `a` and `a + b` are on one side of 0, `b` is the exact gap between them, or between their reflections."""
    total = a + b
    poles = [tensor.select(x < 0, _reflection(x, order), 0) for x in (a, total)]
    start, end = (tensor.select(x < 0, 1 - x, x) for x in (a, total))
    straddles = (a < 0) ^ (total < 0)
    gap = tensor.select(straddles, end - start, tensor.select(a < 0, -b, b))
    low, size = tensor.minimum(start, end), tensor.abs_(gap)
    found = -tensor.sign(gap) * (_derivative_rise(low, size, order) if order else _digamma_rise(low, size))
    if order % 2:
        found = tensor.select(straddles, _positive_derivative(start, order) + _positive_derivative(end, order), found)
        found = tensor.select(a < 0, -found, found)
    return found + (poles[0] - poles[1])


def _log_beta(a: Value, b: Value) -> Value:
    """The leading terms of Stirling's formula cancel, so they are taken together for arguments that are large."""
    low, high, total = tensor.minimum(a, b), tensor.maximum(a, b), a + b
    share, logarithm = low / total, tensor.log(total)
    of_low = (low - 0.5) * tensor.log(share) - 0.5 * logarithm + HALF_LOG_TWO_PI + stirling_rest(low)
    of_low = tensor.select(low < SHIFT, _log_gamma(low) + low * (1 - logarithm), of_low)
    far = of_low + (high - 0.5) * tensor.log1p(-share) + (stirling_rest(high) - stirling_rest(total))
    near = _log_gamma(low) + (_log_gamma(high) - _log_gamma(total))
    finite = tensor.select(tensor.minimum(high, total) < SHIFT, near, far)
    return tensor.select(tensor.eq(high, math.inf) & tensor.ne(low, 0), -tensor.sign(low) * high, finite)


digamma: OpDef = define(
    "digamma",
    "the slope of `special.gammaln`, or the derivative of that of some `order`",
    _digamma,
    lambda x, z, order: digamma(x, order=order + 1),
    attributes={"order": INT.optional(0)},
)
log_gamma = define(
    "gammaln", "the logarithm of the magnitude of the gamma function", _log_gamma, lambda x, z: digamma(x)
)
log_beta_slope: OpDef = define(
    "betaln_slope",
    "`special.digamma` of that `order` at a, less the same at a + b, without cancellation",
    _log_beta_slope,
    lambda a, b, z, order: log_beta_slope(a, b, order=order + 1),
    lambda a, b, z, order: -digamma(a + b, order=order + 1),
    attributes={"order": INT.optional(0)},
)
log_beta = define(
    "betaln",
    "the logarithm of the magnitude of the beta function",
    _log_beta,
    lambda a, b, z: log_beta_slope(a, b),
    lambda a, b, z: log_beta_slope(b, a),
)


def zeta(s: Value, q: Value) -> Value:
    """Hurwitz's, by the Euler-Maclaurin formula, on f64."""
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
