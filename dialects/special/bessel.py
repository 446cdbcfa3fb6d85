"""Modified Bessel functions of the first kind, scaled by exp(-|x|)."""

from __future__ import annotations

import math
from functools import partial

from numpy.polynomial import Polynomial

from tfc.dialects import tensor
from tfc.dialects.core import OpDef, Value
from tfc.dialects.special.coefficients import FAR_BESSEL_0, FAR_BESSEL_1
from tfc.dialects.special.pointwise import define
from tfc.dialects.special.series import polynomial, rational

# So many terms of the power series are enough up to this argument.
SERIES_TERMS, SERIES_LIMIT = 36, 20
FAR = FAR_BESSEL_0, FAR_BESSEL_1


def _series(order: int, x: Value) -> Value:
    """The function of that order over x to that power."""
    terms = [1 / (2 ** (2 * k + order) * math.factorial(k) * math.factorial(k + order)) for k in range(SERIES_TERMS)]
    return polynomial(x * x, terms) * tensor.exp(-tensor.abs_(x))


def _scaled(order: int, x: Value) -> Value:
    size = tensor.abs_(x)
    near, far = _series(order, x), rational(1 / size, FAR[order]) / tensor.sqrt(size)
    return tensor.select(size < SERIES_LIMIT, *((near * x, far * tensor.sign(x)) if order else (near, far)))


def _slope(order: int, x: Value, z: Value) -> Value:
    """The recurrence cancels as x grows, so far out this is the slope of the formula for the value."""
    size, sign = tensor.abs_(x), tensor.sign(x)
    top, bottom = map(Polynomial, FAR[order])
    rise = -top * bottom / 2 - Polynomial([0, 1]) * (top.deriv() * bottom - top * bottom.deriv())
    inverse = 1 / size
    below = polynomial(inverse, FAR[order][1])
    far = polynomial(inverse, list(rise.coef)) / (below * below) * inverse / tensor.sqrt(size)
    if order:
        near = i0e(x) - tensor.select(size < 1, _series(1, x), z / tensor.select(size < 1, 1, x))
    else:
        near, far = i1e(x), far * sign
    return tensor.select(size < SERIES_LIMIT, near - sign * z, far)


i0e: OpDef = define(
    "i0e", "exp(-abs(x)) times the modified Bessel function I0", partial(_scaled, 0), partial(_slope, 0)
)
i1e: OpDef = define("i1e", "the same for I1", partial(_scaled, 1), partial(_slope, 1))
