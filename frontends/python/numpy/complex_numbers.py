"""The parts of complex numbers, and the ufuncs that take them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tfc.dialects import tensor
from tfc.dialects.core import Value
from tfc.frontends.python.dispatch import implements
from tfc.frontends.python.operands import align, dtype_of, lift
from tfc.frontends.python.tracer import Tracer, is_weak


@implements(np.real)
def real(val: Any) -> Tracer:
    x = lift(val)
    return Tracer(tensor.real(x) if x.dtype.is_complex else x, is_weak(val))


@implements(np.imag)
def imag(val: Any) -> Tracer:
    x = lift(val)
    return Tracer(tensor.imag(x) if x.dtype.is_complex else tensor.zeros_like(x), is_weak(val))


def from_parts(real: Any, imag: Any) -> Tracer:
    """`complex(real, imag)`, for real numbers or arrays. `real + 1j * imag` would lose an infinity or a zero's sign."""
    dtype = np.result_type(dtype_of(real), dtype_of(imag), np.float32)
    return Tracer(tensor.complex(*align(lift(real, dtype), lift(imag, dtype))), is_weak(real) and is_weak(imag))


@implements(np.angle)
def angle(z: Any, deg: bool = False) -> Any:
    parts: list[Any] = [imag(z) if iscomplexobj(z) else 0, Tracer(real(z).value)]
    return np.arctan2(*parts) * (180 / math.pi) if deg else np.arctan2(*parts)


@implements(np.iscomplexobj)
def iscomplexobj(x: Any) -> bool:
    return dtype_of(x).kind == "c"


@implements(np.isrealobj)
def isrealobj(x: Any) -> bool:
    return not iscomplexobj(x)


@implements(np.iscomplex)
def iscomplex(x: Any) -> Any:
    return imag(x) != 0


@implements(np.isreal)
def isreal(x: Any) -> Any:
    return imag(x) == 0


def conjugate(x: Any) -> Tracer:
    """Unlike `np.conj`, this leaves bools as they are."""
    return Tracer(tensor.conjugate(lift(x)), is_weak(x))


def squared_magnitude(x: Any) -> Value:
    value = lift(x)
    parts = [tensor.real(value), tensor.imag(value)] if value.dtype.is_complex else [value]
    first, *rest = (part * part for part in parts)
    return sum(rest, first)


def on_parts(function: Callable[[Any], Any], z: Any) -> Tracer:
    return from_parts(function(real(z)), function(imag(z)))


def _each(change: Callable[[Value], Value], z: Value) -> Value:
    return tensor.complex(change(tensor.real(z)), change(tensor.imag(z)))


def _power(z: Value, exponent: Value) -> Value:
    return tensor.sqrt(z) if not exponent.rank and tensor.uniform(exponent) == 0.5 else tensor.pow_(z, exponent)


def _part_sizes(z: Value) -> list[Value]:
    return [tensor.abs_(tensor.real(z)), tensor.abs_(tensor.imag(z))]


COMPLEX_UFUNCS: dict[str, Callable[..., Value]] = {
    "absolute": tensor.abs_,
    "conjugate": tensor.conj,
    "power": _power,
    "rint": lambda z: _each(tensor.round_, z),
    "exp2": lambda z: tensor.exp(_each(lambda part: part * math.log(2), z)),
    "log2": lambda z: _each(lambda part: part / math.log(2), tensor.log(z)),
    "log10": lambda z: _each(lambda part: part / math.log(10), tensor.log(z)),
    "isinf": lambda z: tensor.or_(*(tensor.eq(size, math.inf) for size in _part_sizes(z))),
    "isfinite": lambda z: tensor.and_(*(size < math.inf for size in _part_sizes(z))),
}
"""Those that differ from their real namesakes. The others' ops take complex numbers, or else refuse them."""
