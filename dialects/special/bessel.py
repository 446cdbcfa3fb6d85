"""Modified Bessel functions of the first kind, scaled by exp(-|x|)."""

from __future__ import annotations

import math
from functools import partial

from tfc.dialects import tensor
from tfc.dialects.core import OpDef, Value, f64
from tfc.dialects.special.coefficients import FAR_BESSEL_0, FAR_BESSEL_1
from tfc.dialects.special.pointwise import define
from tfc.dialects.special.series import polynomial, rational

# So many terms of the power series are enough up to this argument.
SERIES_TERMS, SERIES_LIMIT = 36, 20


def _series(order: int, x: Value) -> Value:
    """The function of that order over x to that power."""
    terms = [1 / (2 ** (2 * k + order) * math.factorial(k) * math.factorial(k + order)) for k in range(SERIES_TERMS)]
    return polynomial(x * x, terms) * tensor.exp(-tensor.abs_(x))


def _scaled(order: int, x: Value) -> Value:
    size = tensor.abs_(x)
    near, far = _series(order, x), rational(1 / size, (FAR_BESSEL_0, FAR_BESSEL_1)[order]) / tensor.sqrt(size)
    return tensor.select(size < SERIES_LIMIT, *((near * x, far * tensor.sign(x)) if order else (near, far)))


def _first_order_slope(x: Value, z: Value) -> Value:
    is_small = tensor.abs_(x) < 1
    near = tensor.cast(_series(1, tensor.cast(tensor.select(is_small, x, 0), dtype=f64)), dtype=x.dtype)
    return i0e(x) - tensor.sign(x) * z - tensor.select(is_small, near, z / tensor.select(is_small, 1, x))


i0e: OpDef = define(
    "i0e",
    "exp(-abs(x)) times the modified Bessel function I0",
    partial(_scaled, 0),
    lambda x, z: i1e(x) - tensor.sign(x) * z,
)
i1e: OpDef = define("i1e", "the same for I1", partial(_scaled, 1), _first_order_slope)
