"""Spectrograms and mel-frequency cepstra, the front end of TensorFlow's speech models. Both are worked out in f64."""

from __future__ import annotations

import math

from tfc.dialects import nn, tensor
from tfc.dialects.core import Size, Value, f32, f64
from tfc.dialects.signal import transform
from tfc.dialects.signal.pairs import from_real
from tfc.frontends.tensorflow.ops.layers import ranked
from tfc.frontends.tensorflow.ops.registry import Node, converts

QUIETEST = 1e-12


def _ramp(node: Node, count: Size) -> Value:
    return tensor.cast(tensor.arange(node.builder, count), dtype=f64)


@converts("AudioSpectrogram")
def _spectrogram(node: Node) -> Value:
    samples = tensor.cast(tensor.move_axis(ranked(node, 0, 2), 1, 0), dtype=f64)
    width, stride = node.attr("window_size"), node.attr("stride")
    if width < 2:
        node.refuse(f"the attribute 'window_size' must be 2 or more, found {width}")
    # A signal that is too short for one frame has none.
    missing = tensor.compute_size(node.builder, tensor.maximum, width - 1 - samples.shape[1], 0)
    frames = nn.Windows.over(node.builder, samples.shape, [1], [width], [stride], padding=[(0, missing)]).read(samples)
    length, hann = 1 << (width - 1).bit_length(), 0.5 - 0.5 * tensor.cos(_ramp(node, width) * (math.tau / width))
    spectrum = transform([2], from_real(tensor.pad(frames * hann, [(0, 0), (0, 0), (0, length - width)])))
    power = tensor.slice_axis(spectrum.real * spectrum.real + spectrum.imag * spectrum.imag, 2, 0, length // 2 + 1)
    return tensor.cast(power if node.attr("magnitude_squared", False) else tensor.sqrt(power), dtype=f32)


def _mel(frequency: Value) -> Value:
    return 1127 * tensor.log1p(frequency / 700)


def _filter_bank(node: Node, bins: Size, bands: int) -> Value:
    """The weight of each frequency in each band: triangles that are evenly spaced in mels."""
    low = node.builder.constant(node.attr("lower_frequency_limit", 20), f64)
    high = node.builder.constant(node.attr("upper_frequency_limit", 4000), f64)
    resolution = 0.5 * tensor.cast(ranked(node, 1, 0), dtype=f64) / (bins - 1)
    places, spacing = tensor.expand_dims(_ramp(node, bins), 1), (_mel(high) - _mel(low)) / (bands + 1)
    distances = tensor.abs_((_mel(places * resolution) - _mel(low)) / spacing - (_ramp(node, bands) + 1))
    is_heard = (places >= tensor.floor(1.5 + low / resolution)) & (places <= high / resolution)
    return tensor.select(is_heard, tensor.maximum(1 - distances, 0), 0)


@converts("Mfcc")
def _cepstrum(node: Node) -> Value:
    power, bands = tensor.cast(ranked(node, 0, 3), dtype=f64), node.attr("filterbank_channel_count", 40)
    energies = tensor.sqrt(power) @ _filter_bank(node, power.shape[2], bands)
    orders = _ramp(node, node.attr("dct_coefficient_count", 13))
    cosines = tensor.cos((tensor.expand_dims(_ramp(node, bands), 1) + 0.5) * orders * (math.pi / bands))
    return tensor.cast(tensor.log(tensor.maximum(energies, QUIETEST)) @ cosines * math.sqrt(2 / bands), dtype=f32)
