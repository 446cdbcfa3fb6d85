"""Fourier transforms of any length, in O(n log n).

A known length is split into factors that are short enough for matrix products. A length with a large prime factor, or
one that is known only at run time, becomes a convolution whose length is a power of two (Bluestein's algorithm).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tfc.dialects import scf, tensor
from tfc.dialects.core import (
    Builder,
    DType,
    Size,
    Value,
    as_size,
    f64,
    product,
)
from tfc.dialects.signal.pairs import Complex, conjugate, each, from_real, multiply, turn

MAX_FACTOR = 64


def _roots(powers: Value, count: Size, dtype: DType) -> Complex:
    """exp(-2 pi i powers / count)"""
    angle = tensor.cast(powers % count, dtype=f64) * -math.tau / count
    return each(partial(tensor.cast, dtype=dtype), turn(angle))


def _table(like: Value, rows: int, columns: int, count: int) -> Complex:
    """The roots of unity for each product of a row and a column, as constants."""
    angles = np.outer(np.arange(rows), np.arange(columns)) * (-math.tau / count)
    return Complex(*(like.builder.constant(part(angles), like.dtype) for part in (np.cos, np.sin)))


def _reshape(z: Complex, *shape: Size) -> Complex:
    return each(partial(tensor.reshape, shape=shape), z)


def fit(x: Value, axis: int, length: Size) -> Value:
    """`x` cut, or padded with zeros, to a length."""
    kept = tensor.compute_size(x.builder, tensor.minimum, x.shape[axis], length)
    return tensor.pad(
        tensor.slice_axis(x, axis, 0, kept), [(0, (length - kept) * (at == axis)) for at in range(x.rank)]
    )


def _factors(length: int) -> list[int] | None:
    """The length as a product of few short factors of about one size, if there is such a product."""
    factors = []
    while length > MAX_FACTOR:
        ideal = length ** (1 / math.ceil(math.log(length, MAX_FACTOR)))
        divisors = [factor for factor in range(2, MAX_FACTOR + 1) if length % factor == 0]
        if not divisors:
            return None
        factors.append(min((abs(factor - ideal), factor) for factor in divisors)[1])
        length //= factors[-1]
    return [*factors, length]


def _by_factors(z: Complex, factors: Sequence[int]) -> Complex:
    """Cooley and Tukey's splitting: a row is a matrix, whose columns are transformed and then its rows."""
    (rows, length), first, rest = z.real.shape, factors[0], math.prod(factors[1:])
    matrix = _table(z.real, first, first, first)
    times = partial(tensor.contract, spec="rj,jk->rk" if rest == 1 else "rjm,jk->rkm")
    z = z if rest == 1 else _reshape(z, rows, first, rest)
    z = each(partial(times, z.real), matrix) if tensor.is_zero(z.imag) else multiply(z, matrix, times)
    if rest == 1:
        return z
    twiddled = multiply(z, _table(z.real, first, rest, first * rest))
    done = _reshape(_by_factors(_reshape(twiddled, rows * first, rest), factors[1:]), rows, first, rest)
    return _reshape(each(partial(tensor.transpose, axes=[0, 2, 1]), done), rows, length)


def _by_doubling(levels: Value, z: Complex) -> Complex:
    """Stockham's algorithm, for the length `2**levels`: each level joins pairs of transforms of half its width."""
    builder, length = levels.builder, z.real.shape[1]
    places = tensor.arange(builder, length)

    def join(level: Value, real: Value, imag: Value) -> list[Value]:
        half = tensor.shl(1, level)
        sources = (places >> (level + 1) << level) + (places & (half - 1))
        even, odd = (
            Complex(tensor.gather(real, at, axis=1), tensor.gather(imag, at, axis=1))
            for at in (sources, sources + (builder.size(length) >> 1))
        )
        odd = multiply(odd, _roots(places, 2 * as_size(half), real.dtype))
        return [even.real + odd.real, even.imag + odd.imag]

    return Complex(*scf.for_(builder.size(0), levels, [z.real, z.imag], join))


def _by_convolution(z: Complex) -> Complex:
    builder, length, dtype = z.real.builder, z.real.shape[1], z.real.dtype
    levels = tensor.bit_length(builder, 2 * length - 2)
    padded = as_size(tensor.shl(1, levels))
    forward = _transform_rows if isinstance(padded, int) else partial(_by_doubling, levels)

    def chirp(places: Value) -> Complex:
        return _roots(places * places, 2 * tensor.compute_size(builder, tensor.maximum, length, 1), dtype)

    around, inside = tensor.positions(builder, padded, 1, 2), tensor.arange(builder, length)
    response = forward(conjugate(chirp(tensor.minimum(around, tensor.sub(padded, around)))))
    spectrum = forward(each(partial(fit, axis=1, length=padded), multiply(z, chirp(inside))))
    convolved = _inverse(forward, multiply(spectrum, response), padded)
    return multiply(each(lambda part: tensor.slice_axis(part, 1, 0, length), convolved), chirp(inside))


def _inverse(forward: Callable[[Complex], Complex], z: Complex, count: Size) -> Complex:
    return each(lambda part: part / count, conjugate(forward(conjugate(z))))


def _transform_rows(z: Complex) -> Complex:
    length = z.real.shape[1]
    if isinstance(length, int) and length <= 1:
        return z
    factors = _factors(length) if isinstance(length, int) else None
    return _by_factors(z, factors) if factors else _by_convolution(z)


def transform(axes: Sequence[int], z: Complex) -> Complex:
    last = z.real.rank - 1
    for axis in reversed(axes):
        moved = each(partial(tensor.move_axis, source=axis, destination=last), z)
        shape = moved.real.shape
        done = _reshape(_transform_rows(_reshape(moved, product(shape[:-1]), shape[-1])), *shape)
        z = each(partial(tensor.move_axis, source=last, destination=axis), done)
    return z


def inverse_transform(axes: Sequence[int], z: Complex) -> Complex:
    return _inverse(partial(transform, axes), z, product(z.real.shape[axis] for axis in axes))


def bin_count(builder: Builder, length: Size) -> Size:
    """How many frequencies of a real signal determine all the others."""
    return tensor.compute_size(builder, tensor.floordiv, length, 2) + 1


def real_transform(axes: Sequence[int], x: Value) -> Complex:
    """The transform of a real signal, without the negative frequencies of the last of `axes`."""
    bins = bin_count(x.builder, x.shape[axes[-1]])
    return each(lambda part: tensor.slice_axis(part, axes[-1], 0, bins), transform(axes, from_real(x)))


def inverse_real_transform(axes: Sequence[int], z: Complex, length: Size) -> Value:
    """The real signal, of that length along the last of `axes`, whose `real_transform` is `z`."""
    builder, axis = z.real.builder, axes[-1]
    # Each frequency that has a mirror image stands for both, since only the real part is kept.
    doubled = 2 * tensor.positions(builder, z.real.shape[axis], axis, z.real.rank)
    weights = 1 + tensor.cast((doubled > 0) & (doubled < length), dtype=z.real.dtype)
    return inverse_transform(axes, each(lambda part: fit(part * weights, axis, length), z)).real
