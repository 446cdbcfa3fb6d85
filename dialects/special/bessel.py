"""Modified Bessel functions, on f64."""

from __future__ import annotations

import math

import numpy as np

from tfc.dialects import tensor
from tfc.dialects.core import (
    Value,
)
from tfc.dialects.special.series import polynomial

# A Bessel function is an integral over this many points up to this argument, and an asymptotic series beyond it.
BESSEL_POINTS, BESSEL_LIMIT = 32, 30


def scaled_bessel(order: int, x: Value) -> Value:
    """exp(-|x|) times the modified Bessel function of the first kind."""
    angles, size = (np.arange(BESSEL_POINTS) + 0.5) * (math.pi / BESSEL_POINTS), tensor.abs_(x)
    exponents = tensor.expand_dims(x, x.rank) * x.builder.constant(np.cos(angles))
    terms = tensor.expm1(exponents) * x.builder.constant(np.cos(order * angles))
    near = (tensor.mean(terms, [x.rank]) + (1 - order)) * tensor.exp(-size)
    factors = [((2 * k - 1) ** 2 - 4 * order**2) / (8 * k) for k in range(1, 15)]
    far = polynomial(1 / size, [1, *np.cumprod(factors)]) / tensor.sqrt(2 * math.pi * size)
    return tensor.select(size < BESSEL_LIMIT, near, far * tensor.sign(x) if order else far)
