"""Special functions. Each is worked out in f64, and its gradient is that of its formula."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from tfc.dialects import ad, scf, tensor
from tfc.dialects.core import Value, f64
from tfc.frontends.tensorflow.ops.operands import expands
from tfc.frontends.tensorflow.ops.registry import Node

# B(2k), for k from 1. The asymptotic series that use them are good to f64 for arguments from SHIFT up.
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
SHIFT = 10
MAX_TERMS = 2000
EPSILON = 2.0**-50
# A Bessel function is an integral over this many points up to this argument, and an asymptotic series beyond it.
BESSEL_POINTS, BESSEL_LIMIT = 32, 30


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The constant term comes first."""
    highest = x.builder.constant(coefficients[-1], x.dtype)
    return reduce(lambda total, term: total * x + term, reversed(coefficients[:-1]), highest)


def _log_gamma(x: Value) -> Value:
    positive = tensor.select(x < 0, 1 - x, x)
    is_small = positive < SHIFT
    z = tensor.select(is_small, positive + SHIFT, positive)
    series = _polynomial(1 / (z * z), [b / (2 * k * (2 * k - 1)) for k, b in enumerate(BERNOULLI, 1)]) / z
    stirling = (z - 0.5) * (tensor.log(z) - 1) + (math.log(2 * math.pi) - 1) / 2 + series
    rising = reduce(tensor.mul, [positive + step for step in range(SHIFT)])
    direct = stirling - tensor.log(tensor.select(is_small, rising, 1))
    reflected = tensor.log(math.pi / tensor.abs_(tensor.sin(math.pi * (x - tensor.round_(x))))) - direct
    return tensor.select(tensor.eq(x, -math.inf), math.inf, tensor.select(x < 0, reflected, direct))


def _digamma(x: Value) -> Value:
    positive, fraction = tensor.select(x < 0, 1 - x, x), x - tensor.round_(x)
    z = positive + SHIFT
    series = _polynomial(1 / (z * z), [0, *(b / (2 * k) for k, b in enumerate(BERNOULLI, 1))])
    direct = reduce(tensor.sub, [1 / (positive + step) for step in range(SHIFT)], tensor.log(z) - 0.5 / z - series)
    reflected = tensor.select(tensor.eq(fraction, 0), math.nan, direct - math.pi / tensor.tan(math.pi * fraction))
    return tensor.select(x < 0, reflected, direct)


def _zeta(s: Value, q: Value) -> Value:
    """Hurwitz's, by the Euler-Maclaurin formula."""
    tensor.assert_(tensor.all_(~(q <= 0)), "Zeta and Polygamma are supported only where their second input is positive")
    z = q + SHIFT
    tail, rising = z / (s - 1) + 0.5, s / z
    for k, b in enumerate(BERNOULLI, 1):
        tail, rising = tail + rising * (b / math.factorial(2 * k)), rising * (s + 2 * k - 1) * (s + 2 * k) / (z * z)
    total = reduce(tensor.add, [tensor.pow_(q + step, -s) for step in range(SHIFT)], tail * tensor.pow_(z, -s))
    return tensor.select(s < 1, math.nan, total)


def _polygamma(order: Value, x: Value) -> Value:
    order = ad.stop(order)
    is_first = tensor.eq(order, 0)
    zeta = _zeta(order + 1, tensor.select(is_first, 1, x))
    higher = (2 * (order % 2) - 1) * tensor.exp(_log_gamma(order + 1)) * zeta
    return tensor.select(is_first, _digamma(x), tensor.select(tensor.eq(order % 1, 0), higher, math.nan))


def _inverse_erf(y: Value, tail: Value) -> Value:
    """`tail` is 1 - |y|, without its rounding. Halley's method improves Winitzki's approximation."""
    sign = tensor.select(y < 0, y.builder.constant(-1.0), 1)
    logarithm = tensor.log(tail * (2 - tail))
    middle = 2 / (math.pi * 0.147) + logarithm / 2
    x = ad.stop(tensor.sqrt(tensor.maximum(tensor.sqrt(middle * middle - logarithm / 0.147) - middle, 0)))
    for _ in range(4):
        excess = tensor.select(tail > 0.5, tensor.erf(x) - sign * y, tail - tensor.erfc(x))
        x = x - excess / (2 / math.sqrt(math.pi) * tensor.exp(-(x * x)) + x * excess)
    return sign * tensor.select(tensor.eq(tail, 0), math.inf, x)


def _normal_quantile(p: Value) -> Value:
    return math.sqrt(2) * _inverse_erf(2 * p - 1, 2 * tensor.minimum(p, 1 - p))


def _continued_fraction(numerator: Callable[[Value], Value], like: Value) -> Value:
    """1 / (1 + a(1) / (1 + a(2) / ...)), by Lentz's method."""
    builder, ones = like.builder, tensor.full(like.builder, like.shape, 1, f64)

    def step(k: Value, total: Value, c: Value, d: Value, before: Value) -> list[Value]:
        term = numerator(k)
        c, d = 1 + term / c, 1 / (1 + term * d)
        return [k + 1, total * c * d, c, d, total]

    def goes_on(k: Value, total: Value, c: Value, d: Value, before: Value) -> Value:
        # A numerator of 0 ends the fraction, but not its derivative.
        settled = tensor.all_(~(tensor.abs_(total - before) > EPSILON * tensor.abs_(total)))
        return (k < MAX_TERMS) & (~settled | (k < 4 * SHIFT))

    return 1 / scf.while_(builder, [builder.constant(1.0), ones, ones, tensor.zeros_like(ones), ones], goes_on, step)[1]


def _incomplete_gammas(a: Value, x: Value) -> tuple[Value, Value]:
    """The lower and the upper, regularised. The smaller comes from a continued fraction."""
    is_lower = x < a + 1

    def numerator(k: Value) -> Value:
        half = tensor.floor(k / 2)
        lower = tensor.select(tensor.eq(k % 2, 1), -(a + half), half) * x / ((a + (k - 1)) * (a + k))
        upper = k * (a - k) / ((x + 2 * k - 1 - a) * (x + 2 * k + 1 - a))
        return tensor.select(is_lower, lower, upper)

    front = tensor.exp(a * tensor.log(x) - x - _log_gamma(a)) / tensor.select(is_lower, a, x + 1 - a)
    part = tensor.select(tensor.eq(x, math.inf), 0, front * _continued_fraction(numerator, front))
    part = tensor.select(a > 0, part, math.nan)
    return tensor.select(is_lower, part, 1 - part), tensor.select(is_lower, 1 - part, part)


def _incomplete_beta(first: Value, second: Value, given: Value) -> Value:
    swaps = given > (first + 1) / (first + second + 2)
    a, b = tensor.select(swaps, second, first), tensor.select(swaps, first, second)
    x = tensor.select(swaps, 1 - given, given)

    def numerator(k: Value) -> Value:
        half = tensor.floor(k / 2)
        top = tensor.select(tensor.eq(k % 2, 1), -(a + half) * (a + b + half), half * (b - half))
        return top * x / ((a + (k - 1)) * (a + k))

    log_beta = _log_gamma(a) + _log_gamma(b) - _log_gamma(a + b)
    front = tensor.exp(a * tensor.log(x) + b * tensor.log1p(-x) - log_beta) / a
    part = tensor.select((a > 0) & (b > 0), front * _continued_fraction(numerator, front), math.nan)
    return tensor.select(swaps, 1 - part, part)


def _scaled_bessel(order: int, x: Value) -> Value:
    """exp(-|x|) times the modified Bessel function of the first kind."""
    angles, size = (np.arange(BESSEL_POINTS) + 0.5) * (math.pi / BESSEL_POINTS), tensor.abs_(x)
    exponents = tensor.expand_dims(x, x.rank) * x.builder.constant(np.cos(angles))
    terms = tensor.expm1(exponents) * x.builder.constant(np.cos(order * angles))
    near = (tensor.mean(terms, [x.rank]) + (1 - order)) * tensor.exp(-size)
    factors = [((2 * k - 1) ** 2 - 4 * order**2) / (8 * k) for k in range(1, 15)]
    far = _polynomial(1 / size, [1, *np.cumprod(factors)]) / tensor.sqrt(2 * math.pi * size)
    return tensor.select(size < BESSEL_LIMIT, near, far * tensor.sign(x) if order else far)


FUNCTIONS: dict[str, tuple[int, Callable[..., Value]]] = {
    "BesselI0": (1, lambda x: _scaled_bessel(0, x) * tensor.exp(tensor.abs_(x))),
    "BesselI0e": (1, lambda x: _scaled_bessel(0, x)),
    "BesselI1": (1, lambda x: _scaled_bessel(1, x) * tensor.exp(tensor.abs_(x))),
    "BesselI1e": (1, lambda x: _scaled_bessel(1, x)),
    "Betainc": (3, _incomplete_beta),
    "Digamma": (1, _digamma),
    "Erfinv": (1, lambda y: _inverse_erf(y, 1 - tensor.abs_(y))),
    "Igamma": (2, lambda a, x: _incomplete_gammas(a, x)[0]),
    "Igammac": (2, lambda a, x: _incomplete_gammas(a, x)[1]),
    "Lgamma": (1, _log_gamma),
    "Ndtri": (1, _normal_quantile),
    "Polygamma": (2, _polygamma),
    "Zeta": (2, _zeta),
}


@expands(*FUNCTIONS)
def _special(node: Node, *inputs: Value) -> Value:
    count, function = FUNCTIONS[node.op]
    if len(inputs) != count:
        node.refuse(f"expected {count} inputs, found {len(inputs)}")
    return tensor.cast(function(*(tensor.cast(x, dtype=f64) for x in tensor.align(*inputs))), dtype=inputs[0].dtype)
