"""How a Fourier transform is computed, at any length in O(n log n).

The length is split into short factors, and each becomes a matrix product and a multiplication by roots of unity (Cooley
and Tukey). A length with a large prime factor becomes a convolution whose length is a power of two (Bluestein).

A signal is `[rows, parts, length]`. Its real and imaginary parts are summed over with the rest, so that each stage is
one real product, and a real signal takes half the work.
"""

from __future__ import annotations

import math
import string

import numpy as np

from tfc.dialects import scf, tensor
from tfc.dialects.core import Builder, DType, Size, Value, as_size, f64, product

BEST_RADIX = 32
MAX_RADIX = 100
MAX_TABLE = 1 << 16
"""A larger table of roots is computed at run time, and not stored in the program."""


def fit(x: Value, axis: int, length: Size) -> Value:
    """`x` cut, or padded with zeros, to a length."""
    kept = tensor.compute_size(x.builder, tensor.minimum, x.shape[axis], length)
    margins = [(0, (length - kept) * (at == axis)) for at in range(x.rank)]
    return tensor.pad(tensor.slice_axis(x, axis, 0, kept), margins)


def _numbers(builder: Builder, *shape: Size) -> list[Value]:
    """The indices along each axis of a table. Those of a small one are constants, so that the table folds."""
    if isinstance(count := product(shape), int) and 0 < count <= MAX_TABLE:
        return [builder.constant(each) for each in np.indices([size for size in shape if isinstance(size, int)])]
    return [tensor.positions(builder, size, axis, len(shape)) for axis, size in enumerate(shape)]


def _roots(powers: Value, count: Size, inverse: bool, dtype: DType) -> tuple[Value, Value]:
    """The parts of `exp(-2 pi i powers / count)`, or of its conjugate. They are exact at each quarter turn."""
    whole, quarters = powers.builder.constant(count, f64), 4 * tensor.cast(powers, dtype=f64)
    nearest = tensor.round_(quarters / whole)
    angle, quadrant = (quarters - nearest * whole) / whole * (math.pi / 2), nearest - 4 * tensor.floor(nearest / 4)
    cosine, sine, is_odd = tensor.cos(angle), tensor.sin(angle), tensor.eq(tensor.abs_(quadrant - 2), 1)
    real, imag = tensor.select(is_odd, -sine, cosine), tensor.select(is_odd, cosine, sine)
    real, imag = (tensor.cast(tensor.select(quadrant < 2, part, -part), dtype=dtype) for part in (real, imag))
    return real, imag if inverse else -imag


def _times(x: Value, real: Value, imag: Value) -> Value:
    """The product of complex numbers, where x has its parts along axis 1."""
    signs = tensor.along_rows(x.builder.constant(np.array([-1, 1]), x.dtype), x.rank - 1)
    return x * real + tensor.reverse(x, [1]) * signs * imag


def _matrix(x: Value, radix: Size, parts: int, count: Size, inverse: bool) -> Value:
    """The real matrix, `[part, time, part, frequency]`, that transforms axes 1 and 2 of `x`."""
    source, time, target, frequency = _numbers(x.builder, x.shape[1], x.shape[2], parts, count)
    real, imag = _roots(time * frequency, radix, inverse, x.dtype)
    return tensor.select(tensor.eq(source, target), real, tensor.select(source < target, imag, -imag))


def _stage(x: Value, radix: Size, inverse: bool) -> Value:
    """Turns the leading digit of the time into a trailing digit of the frequency.

    `[rows, parts, digit, rest, done]` becomes `[rows, 2, rest, done, digit]`.
    """
    rest = x.shape[3]
    summed = tensor.contract(x, _matrix(x, radix, 2, radix, inverse), spec="rcjps,cjdk->rpsdk")
    time, _, frequency = _numbers(x.builder, rest, 1, radix)
    return _times(tensor.move_axis(summed, 3, 1), *_roots(time * frequency, rest * radix, inverse, x.dtype))


def _radix(length: Value) -> Value:
    """The short factor that best leads to few stages of one size, or 1 if there is none."""
    candidates, size = length.builder.constant(np.arange(2, MAX_RADIX + 1)), tensor.maximum(length, 1)
    logarithm = tensor.log(tensor.cast(size, dtype=f64))
    ideal = logarithm / tensor.maximum(tensor.ceil(logarithm / math.log(BEST_RADIX + 0.01)), 1)
    # The slant settles a tie in favour of the greater, so that rounding does not.
    misses = tensor.abs_(tensor.log(tensor.cast(candidates, dtype=f64)) - ideal - 1e-6)
    misses = tensor.select(tensor.eq(size % candidates, 0), misses, math.inf)
    is_best = (misses < math.inf) & tensor.eq(misses, tensor.reduce_min(misses, axes=[0]))
    return tensor.reduce_max(tensor.select(is_best, candidates, 1), axes=[0])


def _radices(builder: Builder, length: int) -> list[int] | None:
    """Short factors whose product is the length, if it has such."""
    radix = as_size(_radix(builder.size(length)))
    assert isinstance(radix, int)
    if radix in (1, length):
        return [length] if radix == length else None
    others = _radices(builder, length // radix)
    return others and [radix, *others]


def _by_known_factors(x: Value, radices: list[int], parts: int, count: Size, inverse: bool) -> Value:
    """The first stage skips the digits that only padding has, and the last those that are not asked for."""
    builder, rows, (*leading, last), rest, done = x.builder, x.shape[0], radices, math.prod(radices), 1

    def digits(size: Size, unit: int, radix: int) -> Size:
        if not isinstance(size, int):
            return radix
        return min(-(-size // unit), radix)

    x = fit(x, 2, digits(x.shape[2], rest // radices[0], radices[0]) * (rest // radices[0]))
    for radix in leading:
        rest //= radix
        used = tensor.compute_size(builder, tensor.floordiv, product(x.shape[2:]), rest * done)
        x = _stage(tensor.reshape(x, shape=[rows, x.shape[1], used, rest, done]), radix, inverse)
        done *= radix
    x, word = tensor.reshape(x, shape=[*x.shape[:3], *leading]), string.ascii_uppercase[: len(leading)]
    matrix = _matrix(x, last, parts, digits(count, done, last), inverse)
    summed = tensor.contract(matrix, x, spec=f"cjdk,rcj{word}->rdk{word[::-1]}")
    return tensor.slice_axis(tensor.reshape(summed, shape=[rows, parts, product(summed.shape[2:])]), 2, 0, count)


def _by_found_factors(x: Value, parts: int, count: Size, inverse: bool) -> Value:
    """For a length that has short factors, which only run time knows."""
    builder, (rows, _, length) = x.builder, x.shape

    def stage(left: Value, x: Value, places: Value) -> list[Value]:
        radix, (done,) = as_size(_radix(left)), places.shape
        rest = left // radix
        x = _stage(tensor.reshape(x, shape=[rows, x.shape[1], radix, as_size(rest), done]), radix, inverse)
        places = places * radix + tensor.positions(builder, radix, 0, 2)
        return [rest, tensor.reshape(x, shape=[rows, 2, length]), tensor.flatten(places)]

    def goes_on(left: Value, x: Value, places: Value) -> Value:
        return (left > 1) | (builder.size(x.shape[1]) < 2)

    # The digits of the frequency come out backwards, so `places` follows where each one lies.
    start = tensor.arange(builder, tensor.compute_size(builder, tensor.minimum, length, 1))
    _, x, places = scf.while_(builder, [builder.size(length), x, start], goes_on, stage)
    return tensor.gather(tensor.slice_axis(x, 1, 0, parts), tensor.slice_axis(places, 0, 0, count), axis=2)


def _by_factors(x: Value, inverse: bool) -> Value:
    length = x.shape[2]
    radices = _radices(x.builder, length) if isinstance(length, int) else None
    return _by_known_factors(x, radices, 2, length, inverse) if radices else _by_found_factors(x, 2, length, inverse)


def _by_convolution(x: Value, parts: int, count: Size, inverse: bool) -> Value:
    builder, (rows, _, length) = x.builder, x.shape
    padded = as_size(tensor.shl(1, tensor.bit_length(builder, 2 * length - 2)))
    (time,) = _numbers(builder, length)
    real, imag = _roots(time * time % (2 * length), 2 * length, inverse, x.dtype)
    chirp = tensor.expand_dims(tensor.stack([real, -imag]), 0)
    mirror = tensor.reverse(tensor.slice_axis(chirp, 2, 1, length - 1), [2])
    response = tensor.update(fit(chirp, 2, padded), mirror, starts=[0, 0, padded - length + 1])

    spectra = _by_factors(tensor.concat(fit(_times(fit(x, 1, 2), real, imag), 2, padded), response, axis=0), False)
    gains = (tensor.row(tensor.row(spectra, rows), part) / padded for part in (0, 1))
    convolved = _by_factors(_times(tensor.slice_axis(spectra, 0, 0, rows), *gains), True)
    whole = _times(tensor.slice_axis(convolved, 2, 0, length), real, imag)
    return tensor.slice(whole, starts=[0, 0, 0], sizes=[rows, parts, count])


def _has_short_factors(length: Value) -> Value:
    def divide(left: Value, radix: Value) -> list[Value]:
        return [left // (radix := _radix(left)), radix]

    return scf.while_(length.builder, [length, length], lambda left, radix: radix > 1, divide)[0] <= 1


def transform_rows(x: Value, length: Size, parts: int, count: Size, inverse: bool) -> Value:
    builder = x.builder
    if 0 in (length, count, x.shape[2]):
        return tensor.full(builder, [x.shape[0], parts, count], 0, x.dtype)
    if isinstance(length, int) and (radices := _radices(builder, length)):
        return _by_known_factors(x, radices, parts, count, inverse)
    arguments = fit(x, 2, length), parts, count, inverse
    if isinstance(length, int):
        return _by_convolution(*arguments)
    is_smooth = _has_short_factors(builder.size(length))
    return scf.if_(is_smooth, lambda: [_by_found_factors(*arguments)], lambda: [_by_convolution(*arguments)])[0]
