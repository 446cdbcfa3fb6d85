"""Arithmetic on a complex tensor that is held as two real ones.

These formulas are what gets differentiated. So each `select` chooses between sides that are both smooth up to the
border, and no formula takes `abs` of a part, whose slope at 0 would be wrong on an axis.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tfc.dialects import tensor
from tfc.dialects.core import Operand, Value
from tfc.dialects.tensor import eq, select


@dataclass(frozen=True)
class Pair:
    real: Value
    imag: Value

    @staticmethod
    def of(x: Value) -> Pair:
        return Pair(x, tensor.zeros_like(x))

    def each(self, change: Callable[[Value], Value]) -> Pair:
        return Pair(change(self.real), change(self.imag))

    def filled(self, number: float) -> Pair:
        """A real number, in this pair's shape and type."""
        return Pair.of(tensor.full(self.real.builder, self.real.shape, number, self.real.dtype))

    def conjugate(self) -> Pair:
        return Pair(self.real, -self.imag)

    def times_i(self) -> Pair:
        return Pair(-self.imag, self.real)

    def over_i(self) -> Pair:
        return Pair(self.imag, -self.real)

    def plus(self, number: float) -> Pair:
        """Adding a whole pair would turn an imaginary -0 into 0, which is across a branch cut."""
        return Pair(self.real + number, self.imag)

    def equals(self, number: float) -> Value:
        return eq(self.real, number) & eq(self.imag, 0)

    def __neg__(self) -> Pair:
        return self.each(tensor.neg)

    def __mul__(self, other: Pair) -> Pair:
        (a, b), (c, d) = (self.real, self.imag), (other.real, other.imag)
        return Pair(a * c - b * d, a * d + b * c)

    def __truediv__(self, other: Pair) -> Pair:
        """Smith's method divides through by the divisor's greater part, so that no square overflows."""
        is_flat = tensor.abs_(other.real) >= tensor.abs_(other.imag)
        top, bottom = (choose(is_flat, z, z.over_i()) for z in (self, other))
        ratio = bottom.imag / bottom.real
        scale = 1 / (bottom.real + bottom.imag * ratio)
        quotient = Pair((top.real + top.imag * ratio) * scale, (top.imag - top.real * ratio) * scale)
        return choose(other.equals(0), self.each(lambda part: part * math.inf), quotient)


def choose(condition: Value, chosen: Pair, other: Pair) -> Pair:
    return Pair(select(condition, chosen.real, other.real), select(condition, chosen.imag, other.imag))


def magnitude(z: Pair) -> Value:
    """Scaled by a power of two where the squares would overflow or vanish. Its slope at 0 is 0."""
    x, y, limits = z.real, z.imag, np.finfo(z.real.dtype.numpy)
    high, step = 2.0 ** (limits.maxexp // 2 - 14), 2.0 ** (3 * limits.maxexp // 4 - 8)
    size = tensor.abs_(x) + tensor.abs_(y)

    def by_size(large: float, small: float) -> Value:
        return select(size > high, large, select(size < 1 / high, small, x.builder.constant(1, x.dtype)))

    scale = by_size(1 / step, step)
    a, b = x * scale, y * scale
    length = select(eq(size, 0), 0, tensor.sqrt(a * a + b * b) * by_size(step, 1 / step))
    return select(is_infinite(x) | is_infinite(y), math.inf, length)


def sign(z: Pair) -> Pair:
    length = magnitude(z)
    return z.each(lambda part: select(eq(length, 0), 0, part / length))


def is_infinite(x: Value) -> Value:
    return eq(tensor.abs_(x), math.inf)


def times(x: Value, y: Operand) -> Value:
    """A product in which a zero wins over an infinity or a NaN, and keeps its sign beside any other number."""
    product = x * y
    return select(eq(product, product), product, tensor.scale(x, y))
