"""The tails of the normal distribution, and the inverses of it and of the error function."""

from __future__ import annotations

import math

from tfc.dialects import ad, tensor
from tfc.dialects.core import OpDef, Value, f32, f64
from tfc.dialects.special.coefficients import FAR_INVERSE_ERF, INVERSE_ERF, SCALED_ERFC, SINGLE_INVERSE_ERF
from tfc.dialects.special.pointwise import define
from tfc.dialects.special.series import rational

ROOT_TWO_PI = math.sqrt(2 * math.pi)
FAR_ROOT = 6
"""Where `sqrt(-log(1 - y*y))` is above this, y is too near 1 for an f64 to tell, and only a probability can give it."""
ASYMPTOTIC = 1e9
"""From here on, the leading term of a tail's series is all that an f64 holds."""
FRACTION_START, FRACTION_TERMS = 8, 18
"""From here on, so many terms of Laplace's continued fraction for a tail are enough."""


def inverse_erf_ratio(depth: Value) -> Value:
    """`erfinv(y) / y`, given `-log(1 - y*y)` in f32 or f64."""
    return rational(depth, SINGLE_INVERSE_ERF if depth.dtype is f32 else INVERSE_ERF)


def _inverse_erf(y: Value) -> Value:
    gap = (1 - y) * (1 + y)
    return y * tensor.select(tensor.eq(gap, 0), math.inf, inverse_erf_ratio(-tensor.log(gap)))


def _quantile(p: Value) -> Value:
    y, depth = 2 * p - 1, -tensor.log(4 * p * (1 - p))
    far = rational(tensor.sqrt(depth) - FAR_ROOT, FAR_INVERSE_ERF)
    ratio = tensor.select(depth > FAR_ROOT**2, far, inverse_erf_ratio(depth))
    return math.sqrt(2) * y * tensor.select(tensor.eq(depth, math.inf), math.inf, ratio)


def _scaled_tail(size: Value) -> Value:
    """The probability beyond `size`, times `exp(size**2 / 2)`."""
    return tensor.select(size > ASYMPTOTIC, 1 / ROOT_TWO_PI / size, rational(size * math.sqrt(0.5), SCALED_ERFC) / 2)


def _bell(x: Value) -> Value:
    """`exp(-x*x / 2)`. The leading digits of x have an exact square, whose rounding the exponential would magnify."""
    size = tensor.minimum(tensor.abs_(x), 40)
    head = tensor.cast(tensor.cast(size, dtype=f32), dtype=f64)
    return tensor.exp(-0.5 * head * head) * tensor.exp(0.5 * (head - size) * (head + size))


def _log_cdf(x: Value) -> Value:
    tail = _scaled_tail(tensor.abs_(x))
    return tensor.select(x < 0, tensor.log(tail) - 0.5 * x * x, tensor.log1p(-tail * _bell(x)))


def _log_cdf_slope(x: Value) -> Value:
    tail, bell = _scaled_tail(tensor.abs_(x)), _bell(x)
    return tensor.select(x < 0, 1, bell) / (ROOT_TWO_PI * tensor.select(x < 0, tail, 1 - tail * bell))


def _log_cdf_curvature(x: Value, slope: Value) -> Value:
    """Far below zero `x + slope` cancels. There it is `1 / (s + 2 / (s + 3 / ...))`, for s = -x."""
    is_far = x < -FRACTION_START
    size, rest = tensor.select(is_far, -x, FRACTION_START), tensor.zeros_like(x)
    for k in range(FRACTION_TERMS, 1, -1):
        rest = k / (size + rest)
    excess = 1 / (size + rest)
    return tensor.select(is_far, excess * (rest - excess) - 1, -tensor.scale(slope, x + slope))


inverse_erf = define(
    "erfinv",
    "the inverse of the error function",
    _inverse_erf,
    lambda y, z: math.sqrt(math.pi) / 2 * tensor.exp(z * z),
    takes_single=True,
)
normal_quantile = define(
    "ndtri",
    "the inverse of the normal distribution function",
    _quantile,
    lambda p, z: ROOT_TWO_PI * tensor.exp(0.5 * z * z),
)
log_normal_cdf_slope: OpDef = define(
    "log_ndtr_slope", "the normal density over the distribution function", _log_cdf_slope, _log_cdf_curvature
)
log_normal_cdf = define(
    "log_ndtr", "the logarithm of the normal distribution function", _log_cdf, lambda x, z: log_normal_cdf_slope(x)
)


def _flat_at_infinity(x: Value) -> Value:
    """There the higher derivatives of the error function would be infinity times zero."""
    return tensor.select(tensor.eq(tensor.abs_(x), math.inf), ad.stop(x), x)


def erf(x: Value) -> Value:
    return tensor.erf(_flat_at_infinity(x))


def erfc(x: Value) -> Value:
    return tensor.erfc(_flat_at_infinity(x))


def normal_cdf(x: Value) -> Value:
    return 0.5 * erfc(x * -math.sqrt(0.5))
