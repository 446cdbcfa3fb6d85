"""Fourier transforms along the last one, two or three axes."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import signal, tensor
from tfc.dialects.core import Shape, Value
from tfc.dialects.signal.pairs import Complex
from tfc.frontends.tensorflow.ops.layers import counted
from tfc.frontends.tensorflow.ops.pairs import pair
from tfc.frontends.tensorflow.ops.registry import Node, converts


def _axes(node: Node, x: Value) -> range:
    count = int(node.op[-2]) if node.op.endswith("D") else 1
    if x.rank < count:
        node.refuse(f"the input must have the rank {count} or more, found {x.type}")
    return range(x.rank - count, x.rank)


def _cropped(axes: Sequence[int], lengths: Shape, x: Value) -> Value:
    for axis, length in zip(axes, lengths):
        x = tensor.slice_axis(x, axis, 0, length)
    return x


def _joined(node: Node) -> Value:
    return tensor.complex(pair(node, 0).real, pair(node, 0).imag)


def _parts(z: Value) -> Complex:
    return Complex(tensor.real(z), tensor.imag(z))


@converts("FFT", "FFT2D", "FFT3D")
def _forward(node: Node) -> Complex:
    z = _joined(node)
    return _parts(signal.transform(_axes(node, z), z))


@converts("IFFT", "IFFT2D", "IFFT3D")
def _backward(node: Node) -> Complex:
    z = _joined(node)
    return _parts(signal.inverse_transform(_axes(node, z), z))


@converts("RFFT", "RFFT2D", "RFFT3D")
def _from_signal(node: Node) -> Complex:
    axes = _axes(node, node.inputs[0])
    return _parts(signal.real_transform(axes, _cropped(axes, counted(node, 1, len(axes)), node.inputs[0])))


@converts("IRFFT", "IRFFT2D", "IRFFT3D")
def _to_signal(node: Node) -> Value:
    z = _joined(node)
    axes = _axes(node, z)
    *lengths, last = counted(node, 1, len(axes))
    kept = (*lengths, signal.bin_count(node.builder, last))
    return signal.inverse_real_transform(axes, _cropped(axes, kept, z), last)
