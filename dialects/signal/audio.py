"""Spectrograms and mel-frequency cepstra."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

from tfc.dialects import tensor
from tfc.dialects.core import (
    Builder,
    Size,
    Value,
    f64,
)
from tfc.dialects.signal.fourier import bin_count, spectrum

QUIETEST = 1e-12


def cosine_window(builder: Builder, count: Size, period: Size, weights: Sequence[float]) -> Value:
    """The f64 window whose term k is `weights[k] * cos(2 pi k n / period)`, such as Hann's for (0.5, -0.5)."""
    angles = tensor.ramp(builder, count, f64) * math.tau / period
    return reduce(tensor.add, [tensor.cos(angles * order) * weight for order, weight in enumerate(weights)])


def frames(samples: Value, axis: int, width: Size, stride: Size) -> Value:
    """The frames along an axis, with a new last axis that runs through each. A signal too short for one has none."""
    builder = samples.builder
    fitting = tensor.compute_size(builder, tensor.floordiv, samples.shape[axis] - width + stride, stride)
    count = tensor.compute_size(builder, tensor.maximum, fitting, 0)
    if not isinstance(stride, int):
        places = tensor.positions(builder, count, 0, 2) * stride + tensor.arange(builder, width)
        return tensor.move_axis(tensor.gather(samples, places, axis=axis), axis + 1, samples.rank)
    return tensor.window(samples, axes=[axis], counts=[count], sizes=[width], steps=[stride], dilations=[1])


def power_spectrogram(samples: Value, width: int, stride: int) -> Value:
    """For f64[channels, time], under Hann's window, with each frame padded to a power of two."""
    length, hann = 1 << (width - 1).bit_length(), cosine_window(samples.builder, width, width, (0.5, -0.5))
    found = spectrum(frames(samples, 1, width, stride) * hann, 2, length, half=True)
    return tensor.real(found) * tensor.real(found) + tensor.imag(found) * tensor.imag(found)


def mel(frequency: Value) -> Value:
    return 1127 * tensor.log1p(frequency / 700)


def mel_filter_bank(rate: Value, low: Value, high: Value, bins: Size, bands: int) -> Value:
    """The weight of each frequency in each band: triangles that are evenly spaced in mels."""
    builder, resolution = rate.builder, 0.5 * rate / (bins - 1)
    places, spacing = tensor.expand_dims(tensor.ramp(builder, bins, f64), 1), (mel(high) - mel(low)) / (bands + 1)
    distances = tensor.abs_((mel(places * resolution) - mel(low)) / spacing - (tensor.ramp(builder, bands, f64) + 1))
    is_heard = (places >= tensor.floor(1.5 + low / resolution)) & (places <= high / resolution)
    return tensor.select(is_heard, tensor.maximum(1 - distances, 0), 0)


def snapped_mel_filter_bank(rate: Value, low: Value, high: Value, length: Size, bands: Size) -> Value:
    """Like `mel_filter_bank` for a transform of that length, but the corners of each triangle lie on whole bins."""
    builder = rate.builder
    mels = tensor.ramp(builder, bands + 2, f64) * ((mel(high) - mel(low)) / (bands + 2)) + mel(low)
    corners = tensor.floor(700 * tensor.expm1(mels / 1127) * (length + 1) / rate)
    left, peak, right = (tensor.slice_axis(corners, 0, at, bands) for at in range(3))
    bins = tensor.expand_dims(tensor.ramp(builder, bin_count(builder, length), f64), 1)
    slopes = tensor.select(bins < peak, (bins - left) / (peak - left), (right - bins) / (right - peak))
    return tensor.select(tensor.eq(bins, peak), 1, tensor.maximum(slopes, 0))


def cepstrum(energies: Value, count: int) -> Value:
    """The first coefficients of the cosine transform of the logarithms along the last axis."""
    builder, bands = energies.builder, energies.builder.constant(energies.shape[-1], f64)
    places = tensor.expand_dims(tensor.ramp(builder, energies.shape[-1], f64), 1)
    cosines = tensor.cos((places + 0.5) * tensor.ramp(builder, count, f64) * (math.pi / bands))
    return tensor.log(tensor.maximum(energies, QUIETEST)) @ cosines * tensor.sqrt(2 / bands)
