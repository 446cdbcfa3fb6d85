"""The inverses of the error function and of the normal distribution, on f64."""

from __future__ import annotations

import math

from tfc.dialects import ad, tensor
from tfc.dialects.core import (
    Value,
)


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


def normal_quantile(p: Value) -> Value:
    return math.sqrt(2) * _inverse_erf(2 * p - 1, 2 * tensor.minimum(p, 1 - p))


def inverse_erf(y: Value) -> Value:
    return _inverse_erf(y, 1 - tensor.abs_(y))
