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
