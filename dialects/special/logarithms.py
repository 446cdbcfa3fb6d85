"""Arithmetic on numbers that are held as their logarithms."""

from __future__ import annotations

import math
from collections.abc import Callable

from tfc.dialects import tensor
from tfc.dialects.core import OpDef, Value
from tfc.dialects.special.pointwise import define


def logaddexp(x: Value, y: Value) -> Value:
    """log(exp(x) + exp(y)). Both selects take one side in a tie, which keeps every derivative right there."""
    high, low = tensor.select(x > y, x, y), tensor.select(x > y, y, x)
    is_infinite_tie = tensor.eq(x, y) & tensor.eq(tensor.abs_(x), math.inf)
    return high + tensor.log1p(tensor.exp(tensor.select(is_infinite_tie, 0, low - high)))


def _logit(p: Value) -> Value:
    """Near one half the odds are near 1, and their logarithm needs their distance from that."""
    is_central = tensor.abs_(p - 0.5) < 0.25
    return tensor.select(is_central, tensor.log1p((2 * p - 1) / (1 - p)), tensor.log(p / (1 - p)))


def _logit_slope(p: Value, z: Value) -> Value:
    """The product does not cancel near the ends, but its derivative does near one half."""
    return 1 / tensor.select(tensor.abs_(p - 0.5) < 0.25, 0.25 - (p - 0.5) * (p - 0.5), p * (1 - p))


def _expit_slope(x: Value) -> Value:
    tail = tensor.exp(-tensor.abs_(x))
    return tail / ((1 + tail) * (1 + tail))


def _times_logarithm(name: str, logarithm: OpDef, base: Callable[[Value], Value]) -> OpDef:
    """`logarithm(y)` is the logarithm of `base(y)`."""

    def unless_flat(x: Value, y: Value, slope: Value) -> Value:
        return tensor.select(tensor.eq(x, 0) & (base(y) <= 0), 0, slope)

    return define(
        name,
        f"x times `{logarithm.name}` of y, but 0 where x is 0 and y is a number",
        lambda x, y: tensor.select(tensor.eq(x, 0) & tensor.eq(y, y), 0, x * logarithm(y)),
        lambda x, y, z: unless_flat(x, y, logarithm(y)),
        lambda x, y, z: unless_flat(x, y, x / base(y)),
        takes_single=True,
    )


logit = define("logit", "the inverse of `special.expit`", _logit, _logit_slope, takes_single=True)
expit_slope = define(
    "expit_slope",
    "the slope of `special.expit`",
    _expit_slope,
    lambda x, z: -z * tensor.tanh(0.5 * x),
    takes_single=True,
)
expit = define(
    "expit",
    "`tensor.sigmoid`, with derivatives that keep their digits in every type",
    tensor.sigmoid,
    lambda x, z: expit_slope(x),
    takes_single=True,
)
xlogy = _times_logarithm("xlogy", tensor.log, lambda y: y)
xlog1py = _times_logarithm("xlog1py", tensor.log1p, lambda y: 1 + y)
