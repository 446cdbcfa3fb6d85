"""Fourier transforms along the last one, two or three axes."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import signal, tensor
from tfc.dialects.core import Shape, Value
from tfc.dialects.signal.pairs import Complex
from tfc.frontends.tensorflow.ops.layers import counted
from tfc.frontends.tensorflow.ops.pairs import pair
from tfc.frontends.tensorflow.ops.registry import Node, converts


def _axes(node: Node, x: Value, count: int) -> range:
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


@converts("FFT", count=1)
@converts("FFT2D", count=2)
@converts("FFT3D", count=3)
def _forward(node: Node, count: int) -> Complex:
    z = _joined(node)
    return _parts(signal.transform(_axes(node, z, count), z))


@converts("IFFT", count=1)
@converts("IFFT2D", count=2)
@converts("IFFT3D", count=3)
def _backward(node: Node, count: int) -> Complex:
    z = _joined(node)
    return _parts(signal.inverse_transform(_axes(node, z, count), z))


@converts("RFFT", count=1)
@converts("RFFT2D", count=2)
@converts("RFFT3D", count=3)
def _from_signal(node: Node, count: int) -> Complex:
    axes = _axes(node, node.inputs[0], count)
    return _parts(signal.real_transform(axes, _cropped(axes, counted(node, 1, len(axes)), node.inputs[0])))


@converts("IRFFT", count=1)
@converts("IRFFT2D", count=2)
@converts("IRFFT3D", count=3)
def _to_signal(node: Node, count: int) -> Value:
    z = _joined(node)
    axes = _axes(node, z, count)
    *lengths, last = counted(node, 1, len(axes))
    kept = (*lengths, signal.bin_count(node.builder, last))
    return signal.inverse_real_transform(axes, _cropped(axes, kept, z), last)
