"""Polynomials and continued fractions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

from tfc.dialects import scf, tensor
from tfc.dialects.core import (
    Value,
    f64,
)

MAX_TERMS = 2000
MIN_TERMS = 40
EPSILON = 2.0**-50


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The constant term comes first."""
    highest = x.builder.constant(coefficients[-1], x.dtype)
    return reduce(lambda total, term: total * x + term, reversed(coefficients[:-1]), highest)


def divided_difference(x: Value, y: Value, coefficients: Sequence[float]) -> Value:
    """`(p(x) - p(y)) / (x - y)` for a polynomial p, with no subtraction."""
    value = slope = x.builder.constant(coefficients[-1], x.dtype)
    for term in reversed(coefficients[1:-1]):
        value = value * x + term if term else value * x
        slope = slope * y + value
    return slope


def rational(x: Value, coefficients: Sequence[Sequence[float]]) -> Value:
    return polynomial(x, coefficients[0]) / polynomial(x, coefficients[1])


def continued_fraction(numerator: Callable[[Value], Value], like: Value) -> Value:
    """1 / (1 + a(1) / (1 + a(2) / ...)), by Lentz's method."""
    builder, ones = like.builder, tensor.full(like.builder, like.shape, 1, f64)

    def step(k: Value, total: Value, c: Value, d: Value, before: Value) -> list[Value]:
        term = numerator(k)
        c, d = 1 + term / c, 1 / (1 + term * d)
        return [k + 1, total * c * d, c, d, total]

    def goes_on(k: Value, total: Value, c: Value, d: Value, before: Value) -> Value:
        # A numerator of 0 ends the fraction, but not its derivative.
        settled = tensor.all_(~(tensor.abs_(total - before) > EPSILON * tensor.abs_(total)))
        return (k < MAX_TERMS) & (~settled | (k < MIN_TERMS))

    return 1 / scf.while_(builder, [builder.constant(1.0), ones, ones, tensor.zeros_like(ones), ones], goes_on, step)[1]
