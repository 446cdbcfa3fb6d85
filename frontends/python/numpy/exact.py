"""The ufuncs that work on the digits of numbers: common divisors, bit counts, binary exponents and neighbours."""

from __future__ import annotations

import math

from tfc.dialects import ad, scf, tensor
from tfc.dialects.core import DTYPES, Value, f16, f64, i32, i64, u8, u64
from tfc.dialects.tensor import cast, eq, ne, select
from tfc.frontends.python.operands import broadcast


def _magnitude(x: Value) -> Value:
    return cast(tensor.abs_(x), dtype=DTYPES[f"u{x.dtype.bits}"])


def gcd(x: Value, y: Value) -> Value:
    def euclid(a: Value, b: Value) -> list[Value]:
        return [select(eq(b, 0), a, b), a % tensor.maximum(b, 1)]

    start = broadcast(_magnitude(x), _magnitude(y))
    return cast(scf.while_(x.builder, start, lambda a, b: ~tensor.all_(eq(b, 0)), euclid)[0], dtype=x.dtype)


def lcm(x: Value, y: Value) -> Value:
    return cast(_magnitude(x) // tensor.maximum(_magnitude(gcd(x, y)), 1) * _magnitude(y), dtype=x.dtype)


def bitwise_count(x: Value) -> Value:
    """Adds neighbouring fields of 1, 2 and 4 bits, and then all the bytes by one product."""
    bits = cast(_magnitude(x), dtype=u64)
    for width, mask in ((1, 0x5555555555555555), (2, 0x3333333333333333), (4, 0x0F0F0F0F0F0F0F0F)):
        bits = (bits & mask) + ((bits >> width) & mask)
    return cast((bits * 0x0101010101010101) >> 56, dtype=u8)


def ldexp(x: Value, exponent: Value) -> Value:
    """In three factors, since the power of 2 alone may be out of range. Only the last can round."""
    scaled, left = cast(x, dtype=f64), tensor.minimum(tensor.maximum(cast(exponent, dtype=i64), -2200), 2200)
    factors = []
    for _ in range(3):
        part = tensor.minimum(tensor.maximum(left, -1000), 1000)
        factors.append(tensor.bitcast((part + 1023) << 52, dtype=f64))
        left -= part
    for factor in reversed(factors):
        scaled *= factor
    return cast(scaled, dtype=x.dtype)


def frexp(x: Value) -> tuple[Value, Value]:
    size = tensor.abs_(cast(ad.stop(x), dtype=f64))
    is_tiny = size < 2.0**-1000  # A subnormal number has no exponent in its bits.
    stored = tensor.bitcast(select(is_tiny, size * 2.0**100, size), dtype=i64) >> 52
    exponent = select(ne(size, 0) & (size < math.inf), select(is_tiny, stored - 1122, stored - 1022), 0)
    return ldexp(x, -exponent), cast(exponent, dtype=i32)


def nextafter(x: Value, towards: Value) -> Value:
    """Floats of one sign are in the order of their bits."""
    bits = tensor.bitcast(ad.stop(x), dtype=DTYPES[f"i{x.dtype.bits}"])
    neighbour = tensor.bitcast(select(eq(x < towards, x > 0), bits + 1, bits - 1), dtype=x.dtype)
    least = tensor.bitcast(x.builder.constant(1, bits.dtype), dtype=x.dtype)
    moved = select(eq(x, 0), ad.stop(tensor.sign(towards)) * least, neighbour)
    stays = select(eq(x, towards), x if x.dtype is f16 else towards, x + towards)
    return ad.with_slope_of(x, select((x < towards) | (x > towards), moved, stays))
