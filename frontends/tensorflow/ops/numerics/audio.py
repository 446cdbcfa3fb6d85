"""The front end of TensorFlow's speech models. Both ops are worked out in f64."""

from __future__ import annotations

from tfc.dialects import tensor
from tfc.dialects.core import (
    Value,
    f32,
    f64,
)
from tfc.dialects.signal import audio
from tfc.frontends.tensorflow.ops.layers import ranked
from tfc.frontends.tensorflow.ops.registry import Node, converts


@converts("AudioSpectrogram")
def _spectrogram(node: Node) -> Value:
    samples = tensor.cast(tensor.move_axis(ranked(node, 0, 2), 1, 0), dtype=f64)
    width, stride = node.attr("window_size"), node.attr("stride")
    if width < 2:
        node.refuse(f"the attribute 'window_size' must be 2 or more, found {width}")
    power = audio.power_spectrogram(samples, width, stride)
    return tensor.cast(power if node.attr("magnitude_squared", False) else tensor.sqrt(power), dtype=f32)


@converts("Mfcc")
def _cepstrum(node: Node) -> Value:
    power, bands = tensor.cast(ranked(node, 0, 3), dtype=f64), node.attr("filterbank_channel_count", 40)
    low = node.builder.constant(node.attr("lower_frequency_limit", 20), f64)
    high = node.builder.constant(node.attr("upper_frequency_limit", 4000), f64)
    bank = audio.mel_filter_bank(tensor.cast(ranked(node, 1, 0), dtype=f64), low, high, power.shape[2], bands)
    return tensor.cast(audio.cepstrum(tensor.sqrt(power) @ bank, node.attr("dct_coefficient_count", 13)), dtype=f32)
