"""Arithmetic on numbers that are held as their logarithms."""

from __future__ import annotations

import math

from tfc.dialects import tensor
from tfc.dialects.core import (
    Value,
)


def logaddexp(x: Value, y: Value) -> Value:
    """log(exp(x) + exp(y)). Both selects take one side in a tie, which keeps every derivative right there."""
    high, low = tensor.select(x > y, x, y), tensor.select(x > y, y, x)
    is_infinite_tie = tensor.eq(x, y) & tensor.eq(tensor.abs_(x), math.inf)
    return high + tensor.log1p(tensor.exp(tensor.select(is_infinite_tie, 0, low - high)))


def logit(p: Value) -> Value:
    """Near one half the odds are near 1, and their logarithm needs their distance from that."""
    is_central = tensor.abs_(p - 0.5) < 0.25
    return tensor.select(is_central, tensor.log1p((2 * p - 1) / (1 - p)), tensor.log(p / (1 - p)))


def xlogy(x: Value, y: Value) -> Value:
    """`x * log(y)`, but 0 where x is 0 and y is a number."""
    return _times_logarithm(x, y, tensor.log(y), y > 0)


def xlog1py(x: Value, y: Value) -> Value:
    return _times_logarithm(x, y, tensor.log1p(y), y > -1)


def _times_logarithm(x: Value, y: Value, logarithm: Value, is_inside: Value) -> Value:
    product = tensor.select(tensor.eq(x, 0) & ~is_inside, 0, tensor.scale(x, logarithm))
    is_undefined = tensor.ne(y, y) | (tensor.ne(x, 0) & tensor.ne(x * logarithm, x * logarithm))
    return tensor.select(is_undefined, math.nan, product)
