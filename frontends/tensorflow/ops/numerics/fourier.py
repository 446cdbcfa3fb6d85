"""Fourier transforms along the last one, two or three axes."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import signal, tensor
from tfc.dialects.core import Shape, Value
from tfc.frontends.tensorflow.ops.layers import counted
from tfc.frontends.tensorflow.ops.operands import expands
from tfc.frontends.tensorflow.ops.registry import Node


def _axes(node: Node, x: Value, count: int) -> range:
    if x.rank < count:
        node.refuse(f"the input must have the rank {count} or more, found {x.type}")
    return range(x.rank - count, x.rank)


def _cropped(axes: Sequence[int], lengths: Shape, x: Value) -> Value:
    for axis, length in zip(axes, lengths):
        x = tensor.slice_axis(x, axis, 0, length)
    return x


@expands("FFT", count=1)
@expands("FFT2D", count=2)
@expands("FFT3D", count=3)
def _forward(node: Node, z: Value, *, count: int) -> Value:
    return signal.transform(_axes(node, z, count), z)


@expands("IFFT", count=1)
@expands("IFFT2D", count=2)
@expands("IFFT3D", count=3)
def _backward(node: Node, z: Value, *, count: int) -> Value:
    return signal.inverse_transform(_axes(node, z, count), z)


@expands("RFFT", count=1)
@expands("RFFT2D", count=2)
@expands("RFFT3D", count=3)
def _from_signal(node: Node, x: Value, lengths: Value, *, count: int) -> Value:
    axes = _axes(node, x, count)
    sizes = counted(node, 1, len(axes))
    spectrum = signal.real_transform(axes, _cropped(axes, sizes, x))
    # A length of 0 has no frequency at all.
    bins = tensor.compute_size(node.builder, tensor.minimum, spectrum.shape[-1], sizes[-1])
    return tensor.slice_axis(spectrum, axes[-1], 0, bins)


@expands("IRFFT", count=1)
@expands("IRFFT2D", count=2)
@expands("IRFFT3D", count=3)
def _to_signal(node: Node, z: Value, given_lengths: Value, *, count: int) -> Value:
    axes = _axes(node, z, count)
    *lengths, last = counted(node, 1, len(axes))
    kept = (*lengths, signal.bin_count(node.builder, last))
    return signal.inverse_real_transform(axes, _cropped(axes, kept, z), last)
