"""Fourier transforms and mel filters. A complex tensor has a last axis of 2, and a real one a last axis of 1."""

from __future__ import annotations

from tfc.dialects import signal, tensor
from tfc.dialects.core import Value, f64
from tfc.dialects.signal import audio
from tfc.frontends.onnx.nodes import Node, converts, settled


def _joined(node: Node, x: Value) -> Value:
    last, count = x.rank - 1, node.static(x, -1)
    if count not in (1, 2):
        node.refuse(f"the last axis must have the size 1 or 2, found {x.type}")
    return tensor.complex(tensor.row(x, 0, last), tensor.row(x, 1, last)) if count == 2 else tensor.row(x, 0, last)


def _parted(z: Value) -> Value:
    return tensor.stack([tensor.real(z), tensor.imag(z)] if z.dtype.is_complex else [z], z.rank)


def _forward(node: Node, x: Value, axis: int) -> Value:
    if not node.attr("onesided"):
        return signal.transform([axis], tensor.cast(x, dtype=x.dtype.complex))
    if x.dtype.is_complex:
        node.refuse("a one-sided transform needs a real signal")
    return signal.real_transform([axis], x)


@converts("DFT", widens=True)
def _fourier(node: Node, given: Value, stated: Value | None = None, along: Value | None = None) -> Value:
    x, axis = _joined(node, given), node.axis(node.integers(along)[0] if along else node.attr("axis", -2), given.rank)
    if node.attr("inverse") and node.attr("onesided"):
        length = node.size(stated) if stated else 2 * (x.shape[axis] - 1)
        spectrum = signal.fit(tensor.cast(x, dtype=x.dtype.complex), axis, signal.bin_count(node.builder, length))
        return _parted(signal.inverse_real_transform([axis], spectrum, length))
    x = signal.fit(x, axis, node.size(stated)) if stated else x
    if node.attr("inverse"):
        return _parted(signal.inverse_transform([axis], tensor.cast(x, dtype=x.dtype.complex)))
    return _parted(_forward(node, x, axis))


@converts("STFT", widens=True)
def _short_time_fourier(
    node: Node, given: Value, hop: Value, window: Value | None = None, width: Value | None = None
) -> Value:
    x = given if given.rank == 2 else _joined(node, given)
    length = node.size(width) if width else window.shape[0] if window else x.shape[1]
    framed = audio.frames(x, 1, length, node.size(hop))
    return _parted(_forward(node, framed * tensor.cast(window, dtype=x.dtype) if window else framed, 2))


@converts("MelWeightMatrix")
def _mel_weights(node: Node, bands: Value, length: Value, *settings: Value) -> Value:
    rate, low, high = (tensor.cast(node.scalar(settled(setting)), dtype=f64) for setting in settings)
    weights = audio.snapped_mel_filter_bank(rate, low, high, node.size(length), node.size(bands))
    return tensor.cast(weights, dtype=node.element_type("output_datatype"))
