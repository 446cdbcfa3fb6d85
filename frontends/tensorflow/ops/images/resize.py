"""Resizing images. Each method resamples one axis at a time, from positions that are worked out in f32."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from tfc.dialects import ad, image, tensor
from tfc.dialects.core import (
    Size,
    Value,
    f32,
)
from tfc.frontends.tensorflow.ops.layers import counted, ranked
from tfc.frontends.tensorflow.ops.operands import option
from tfc.frontends.tensorflow.ops.registry import Node, converts

Method = Callable[[Node, Value, int, Size], Value]
"""Resamples an image along an axis, to a size."""

# TensorFlow reads bicubic weights from a table with this many steps.
CUBIC_STEPS = 1024


def _step(node: Node, old: Size, new: Size) -> Value:
    """How far apart the new pixels are, in old ones."""
    source, target = node.builder.constant(old, f32), node.builder.constant(new, f32)
    if not node.attr("align_corners", False):
        return source / target
    if node.attr("half_pixel_centers", False):
        node.refuse("the attributes 'align_corners' and 'half_pixel_centers' cannot both be true")
    return tensor.select(target > 1, (source - 1) / (target - 1), source / target)


def _centres(node: Node, x: Value, axis: int, size: Size) -> Value:
    places, step = tensor.ramp(node.builder, size, f32), _step(node, x.shape[axis], size)
    return (places + 0.5) * step - 0.5 if node.attr("half_pixel_centers", False) else places * step


def _nearest(node: Node, x: Value, axis: int, size: Size) -> Value:
    centres = (tensor.ramp(node.builder, size, f32) + 0.5 * node.attr("half_pixel_centers", False)) * _step(
        node, x.shape[axis], size
    )
    return image.take(x, axis, tensor.round_half_up(centres) if node.attr("align_corners", False) else centres)


def _linear(node: Node, x: Value, axis: int, size: Size) -> Value:
    """An axis that keeps its size is copied, since blending an infinity with itself gives NaN."""
    centres = _centres(node, x, axis, size)
    is_kept = tensor.eq(node.builder.size(size), node.builder.size(x.shape[axis]))
    return tensor.select(is_kept, image.take(x, axis, tensor.floor(centres)), image.linear(x, axis, centres))


def _cubic(node: Node, x: Value, axis: int, size: Size) -> Value:
    is_centred = node.attr("half_pixel_centers", False)
    return image.cubic(x, axis, _centres(node, x, axis, size), -0.5 if is_centred else -0.75, is_centred, CUBIC_STEPS)


def _area(node: Node, x: Value, axis: int, size: Size) -> Value:
    return image.area(x, axis, size, _step(node, x.shape[axis], size))


def _filtered(node: Node, x: Value, axis: int, size: Size) -> Value:
    name = option(node, "kernel_type", list(image.FILTERS), "lanczos3")
    scale, shift = (ad.stop(tensor.row(ranked(node, position, 1), axis - 1)) for position in (2, 3))
    tensor.assert_(scale > 0, "the scale must be positive")
    step = 1 / scale
    spread = tensor.maximum(step, 1) if node.attr("antialias", True) else node.builder.constant(1, f32)
    return image.filtered(x, axis, (tensor.ramp(node.builder, size, f32) + 0.5) * step - step * shift, name, spread)


def _resample(node: Node, method: Method, sizes: Sequence[Size], x: Value) -> Value:
    for axis in (2, 1):
        tensor.assert_(
            node.builder.size(sizes[axis - 1]) > 0, "an image cannot be resized to {} pixels", sizes[axis - 1]
        )
        if method is _filtered or x.shape[axis] != sizes[axis - 1]:
            x = method(node, x, axis, sizes[axis - 1])
    return x


@converts("ResizeNearestNeighbor", method=_nearest)
@converts("ResizeBilinear", method=_linear)
@converts("ResizeBicubic", method=_cubic)
@converts("ResizeArea", method=_area)
@converts("ScaleAndTranslate", method=_filtered)
def _resize(node: Node, method: Method) -> Value:
    x = ranked(node, 0, 4)
    return _resample(node, method, counted(node, 1, 2), x if method is _nearest else tensor.cast(x, dtype=f32))


@converts("ResizeNearestNeighborGrad", method=_nearest)
@converts("ResizeBilinearGrad", method=_linear)
@converts("ResizeBicubicGrad", method=_cubic)
@converts("ScaleAndTranslateGrad", method=_filtered)
def _resize_gradient(node: Node, method: Method) -> Value:
    cotangent, is_given_size = ranked(node, 0, 4), method is _nearest
    sizes = counted(node, 1, 2) if is_given_size else ranked(node, 1, 4).shape[1:3]
    blank = tensor.full(node.builder, [cotangent.shape[0], *sizes, cotangent.shape[3]], 0, cotangent.dtype)
    gradient = ad.pull_back(partial(_resample, node, method, cotangent.shape[1:3]), blank, cotangent)
    return gradient if is_given_size else tensor.cast(gradient, dtype=node.inputs[1].dtype)
