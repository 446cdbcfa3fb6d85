"""Arithmetic on complex tensors that are held as pairs of real ones."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from tfc.dialects import tensor
from tfc.dialects.core import (
    Value,
)


@dataclass(frozen=True)
class Complex:
    """A complex tensor, as two real ones of one shape."""

    real: Value
    imag: Value


def from_real(x: Value) -> Complex:
    return Complex(x, tensor.zeros_like(x))


def each(change: Callable[[Value], Value], z: Complex) -> Complex:
    return Complex(change(z.real), change(z.imag))


def conjugate(z: Complex) -> Complex:
    return Complex(z.real, -z.imag)


def turn(angle: Value) -> Complex:
    """The number of magnitude 1 at that angle."""
    return Complex(tensor.cos(angle), tensor.sin(angle))


def multiply(z: Complex, w: Complex, times: Callable[[Value, Value], Value] = tensor.mul) -> Complex:
    """Any product that is linear in both factors."""
    return Complex(times(z.real, w.real) - times(z.imag, w.imag), times(z.real, w.imag) + times(z.imag, w.real))
