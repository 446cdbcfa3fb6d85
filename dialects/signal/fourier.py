"""Fourier transforms. Complex or real, forwards or backwards, they are all one op, which is also its own transpose."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tfc.dialects import tensor
from tfc.dialects.core import (
    Array,
    Builder,
    Op,
    OpDef,
    Size,
    TensorType,
    Typing,
    Value,
    f32,
    f64,
    lanewise,
    linear_in,
    product,
)
from tfc.dialects.core.attributes import BOOL, INT, SIZE
from tfc.dialects.signal.methods import fit, transform_rows


def _rule(typing: Typing) -> TensorType:
    source, parts = typing.tensor(0), typing.attrs["parts"]
    typing.require(source.dtype in (f32, f64), "the operand must hold f32 or f64")
    typing.require(source.rank >= 2 and source.shape[-2] in (1, 2), "the axis before the last must hold 1 or 2 parts")
    typing.require(parts in (1, 2), "`parts` must be 1 or 2")
    length, count = typing.shape((typing.attrs["length"], typing.attrs["count"]))
    for size in (source.shape[-1], count):
        typing.need("{} points are more than the length {}", size, length, nonnegative=[length - size])
    return source.with_shape((*source.shape[:-2], parts, count))


def _evaluate(x: Array, length: int, count: int, parts: int, inverse: bool) -> Array:
    result = np.zeros((*x.shape[:-2], parts, count), x.dtype)
    if length and x.size:
        z = x[..., 0, :].astype(np.complex128)
        z.imag = x[..., 1, :] if x.shape[-2] == 2 else 0
        z = (np.fft.ifft(z, length, norm="forward") if inverse else np.fft.fft(z, length))[..., :count]
        result[...] = np.stack([z.real, z.imag][:parts], -2)
    return result


def _expand(x: Value, length: Size, count: Size, parts: int, inverse: bool) -> Value:
    rows = tensor.reshape(x, shape=[product(x.shape[:-2]), *x.shape[-2:]])
    return tensor.reshape(transform_rows(rows, length, parts, count, inverse), shape=[*x.shape[:-2], parts, count])


def _vjp(op: Op, cotangent: Value, position: int) -> Value:
    parts, count = op.operands[0].shape[-2:]
    return fft(cotangent, length=op.attrs["length"], count=count, parts=parts, inverse=not op.attrs["inverse"])


fft: OpDef = OpDef(
    "signal.fft",
    "the first `count` sums of x[j] * exp(-2 pi i j k / length), or with +2 pi if `inverse`, along the last axis, "
    "which is padded to `length`; the axis before holds the real part and perhaps the imaginary one",
    _rule,
    attributes={"length": SIZE, "count": SIZE, "parts": INT.optional(2), "inverse": BOOL.optional(False)},
    evaluate=_evaluate,
    expand=_expand,
    vjp=_vjp,
    linear=linear_in([0]),
    batch=lanewise(),
)


def _along(x: Value, axis: int, length: Size, count: Size, parts: int, inverse: bool) -> Value:
    x = tensor.move_axis(x if x.dtype.bits >= 32 else tensor.cast(x, dtype=f32), axis, last := x.rank - 1)
    given = tensor.stack([tensor.real(x), tensor.imag(x)] if x.dtype.is_complex else [x], last)
    found = fft(given, length=length, count=count, parts=parts, inverse=inverse)
    real, *imag = (tensor.row(found, part, last) for part in range(parts))
    return tensor.move_axis(tensor.complex(real, *imag) if imag else real, last, axis)


def bin_count(builder: Builder, length: Size) -> Size:
    """How many frequencies of a real signal determine all the others."""
    return tensor.compute_size(builder, tensor.floordiv, length, 2) + 1


def _bins_within(builder: Builder, length: Size) -> Size:
    """A length of 0 has no frequency at all."""
    return tensor.compute_size(builder, tensor.minimum, bin_count(builder, length), length)


def spectrum(x: Value, axis: int, length: Size, inverse: bool = False, half: bool = False) -> Value:
    """The unscaled transform of `x`, cut or padded to a length. `half` leaves out the negative frequencies."""
    kept = tensor.compute_size(x.builder, tensor.minimum, x.shape[axis], length)
    return _along(
        tensor.slice_axis(x, axis, 0, kept),
        axis,
        length,
        _bins_within(x.builder, length) if half else length,
        2,
        inverse,
    )


def from_half_spectrum(z: Value, axis: int, length: Size, inverse: bool = True) -> Value:
    """The unscaled transform, which is real, of the Hermitian signal that starts with `z`."""
    kept = tensor.compute_size(z.builder, tensor.minimum, z.shape[axis], _bins_within(z.builder, length))
    # Each frequency that has a mirror image stands for both, since only the real part is kept.
    doubled = 2 * tensor.positions(z.builder, kept, axis, z.rank)
    weights = 1 + tensor.cast((doubled > 0) & (doubled < length), dtype=z.dtype.real)
    return _along(scaled(tensor.slice_axis(z, axis, 0, kept), weights), axis, length, length, 1, inverse)


def scaled(z: Value, factor: Value) -> Value:
    """`z` times a real factor."""
    factor = tensor.cast(factor, dtype=z.dtype.real)
    return tensor.complex(tensor.real(z) * factor, tensor.imag(z) * factor) if z.dtype.is_complex else z * factor


def _mean(z: Value, count: Size) -> Value:
    return scaled(z, 1 / z.builder.constant(count, f64))


def transform(axes: Sequence[int], z: Value) -> Value:
    for axis in reversed(axes):
        z = spectrum(z, axis, z.shape[axis])
    return z


def inverse_transform(axes: Sequence[int], z: Value) -> Value:
    for axis in axes:
        z = _mean(spectrum(z, axis, z.shape[axis], inverse=True), z.shape[axis])
    return z


def real_transform(axes: Sequence[int], x: Value) -> Value:
    """The transform of a real signal, without the negative frequencies of the last of `axes`."""
    half = spectrum(x, axes[-1], length := x.shape[axes[-1]], half=True)
    return transform(axes[:-1], fit(half, axes[-1], bin_count(x.builder, length)))


def inverse_real_transform(axes: Sequence[int], z: Value, length: Size) -> Value:
    """The real signal, of that length along the last of `axes`, whose `real_transform` is `z`."""
    return _mean(from_half_spectrum(inverse_transform(axes[:-1], z), axes[-1], length), length)
