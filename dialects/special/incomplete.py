"""The regularised incomplete gamma and beta functions, on f64. The gradient of each is that of its formula."""

from __future__ import annotations

import math

from tfc.dialects import tensor
from tfc.dialects.core import Value
from tfc.dialects.special.gamma import log_beta, log_gamma
from tfc.dialects.special.series import continued_fraction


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

    front = tensor.exp(a * tensor.log(x) + b * tensor.log1p(-x) - log_beta(a, b)) / a
    part = tensor.select((a > 0) & (b > 0), front * continued_fraction(numerator, front), math.nan)
    return tensor.select(swaps, 1 - part, part)
