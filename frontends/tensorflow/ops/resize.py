"""Resizing images. Each method resamples one axis at a time, from positions that are worked out in f32."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

from tfc.dialects import ad, tensor
from tfc.dialects.core import Size, Value, as_size, f32, i64
from tfc.frontends.tensorflow.ops.layers import counted, pull_back, ranked, round_half_up
from tfc.frontends.tensorflow.ops.operands import option
from tfc.frontends.tensorflow.ops.registry import Node, converts

Method = Callable[[Node, Value, int, Size], Value]
"""Resamples an image along an axis, to a size."""

# TensorFlow reads bicubic weights from a table with this many steps.
CUBIC_STEPS = 1024
# Weights whose sum is smaller than this are not normalised.
NEGLIGIBLE = 1000 * 2.0**-126


def count_up(like: Value, count: Size) -> Value:
    """0, 1, ..., count - 1 as f32."""
    return tensor.cast(tensor.arange(like.builder, count), dtype=f32)


def clamped(positions: Value, size: Size) -> Value:
    """Whole positions as indices, with the nearest edge for those outside."""
    return tensor.maximum(tensor.minimum(tensor.cast(positions, dtype=i64), size - 1), 0)


def blend(low: Value, high: Value, share: Value) -> Value:
    return low + (high - low) * share


def _step(node: Node, old: Size, new: Size) -> Value:
    """How far apart the new pixels are, in old ones."""
    source, target = node.builder.constant(old, f32), node.builder.constant(new, f32)
    if not node.attr("align_corners", False):
        return source / target
    if node.attr("half_pixel_centers", False):
        node.refuse("the attributes 'align_corners' and 'half_pixel_centers' cannot both be true")
    return tensor.select(target > 1, (source - 1) / (target - 1), source / target)


def _centres(node: Node, x: Value, axis: int, size: Size) -> Value:
    places, step = count_up(x, size), _step(node, x.shape[axis], size)
    return (places + 0.5) * step - 0.5 if node.attr("half_pixel_centers", False) else places * step


def _take(x: Value, axis: int, positions: Value) -> Value:
    return tensor.gather(x, clamped(positions, x.shape[axis]), axis=axis)


def _against(weights: Value, axis: int) -> Value:
    """Weights whose first axis is `axis` of an image, shaped to broadcast over its later axes."""
    return tensor.reshape(weights, shape=[*weights.shape, *[1] * (3 - axis)])


def _weigh(x: Value, axis: int, taps: Value, weights: Value) -> Value:
    """Each new pixel is the sum of the old ones in its row of `taps`, times its row of `weights`."""
    terms = tensor.scale(_take(x, axis, taps), _against(tensor.cast(weights, dtype=x.dtype), axis))
    return tensor.reduce_sum(terms, axes=[axis + 1])


def _normalised(weights: Value) -> Value:
    total = tensor.expand_dims(tensor.reduce_sum(weights, axes=[1]), 1)
    return tensor.select(tensor.abs_(total) >= NEGLIGIBLE, weights * (1 / total), 0)


def _nearest(node: Node, x: Value, axis: int, size: Size) -> Value:
    centres = (count_up(x, size) + 0.5 * node.attr("half_pixel_centers", False)) * _step(node, x.shape[axis], size)
    return _take(x, axis, round_half_up(centres) if node.attr("align_corners", False) else centres)


def _linear(node: Node, x: Value, axis: int, size: Size) -> Value:
    centres = _centres(node, x, axis, size)
    share = _against(tensor.cast(centres - tensor.floor(centres), dtype=x.dtype), axis)
    return blend(_take(x, axis, tensor.floor(centres)), _take(x, axis, tensor.ceil(centres)), share)


def _keys(a: float, x: Value) -> Value:
    near, far = ((a + 2) * x - (a + 3)) * x * x + 1, ((a * x - 5 * a) * x + 8 * a) * x - 4 * a
    return tensor.select(x < 1, near, tensor.select(x < 2, far, 0))


def _cubic(node: Node, x: Value, axis: int, size: Size) -> Value:
    centres, offsets = tensor.expand_dims(_centres(node, x, axis, size), 1), count_up(x, 4) - 1
    fraction = tensor.round_((centres - tensor.floor(centres)) * CUBIC_STEPS) / CUBIC_STEPS
    taps, distances = tensor.floor(centres) + offsets, tensor.abs_(offsets - fraction)
    if not node.attr("half_pixel_centers", False):
        return _weigh(x, axis, taps, _keys(-0.75, distances))
    is_inside = (taps >= 0) & (taps < x.shape[axis])
    return _weigh(x, axis, taps, _normalised(tensor.select(is_inside, _keys(-0.5, distances), 0)))


def _area(node: Node, x: Value, axis: int, size: Size) -> Value:
    places, step = tensor.expand_dims(count_up(x, size), 1), _step(node, x.shape[axis], size)
    start, end = places * step, (places + 1) * step
    taps = tensor.floor(start) + count_up(x, as_size(tensor.cast(tensor.ceil(step) + 1, dtype=i64)))
    overlaps = tensor.maximum(tensor.minimum(taps + 1, end) - tensor.maximum(taps, start), 0)
    return _weigh(x, axis, taps, overlaps / step)


def _lanczos(radius: int, x: Value) -> Value:
    angle = x * math.pi
    wave = radius * tensor.sin(angle) * tensor.sin(angle / radius) / (angle * angle)
    return tensor.select(x > radius, 0, tensor.select(x <= 1e-3, 1, wave))


def _mitchell(x: Value) -> Value:
    near, far = (7 / 6 * x - 2) * x * x + 8 / 9, ((-7 / 18 * x + 2) * x - 10 / 3) * x + 16 / 9
    return tensor.select(x < 1, near, tensor.select(x < 2, far, 0))


# Each kernel's radius, and its weight at a distance.
KERNELS: dict[str, tuple[float, Callable[[Value], Value]]] = {
    **{f"lanczos{radius}": (radius, partial(_lanczos, radius)) for radius in (1, 3, 5)},
    "gaussian": (1.5, lambda x: tensor.select(x < 1.5, tensor.exp(-2 * x * x), 0)),
    "box": (1, lambda x: (tensor.sign(0.5 - x) + 1) / 2),
    "triangle": (1, lambda x: tensor.maximum(1 - x, 0)),
    "keyscubic": (2, partial(_keys, -0.5)),
    "mitchellcubic": (2, _mitchell),
}


def _filtered(node: Node, x: Value, axis: int, size: Size) -> Value:
    radius, kernel = KERNELS[option(node, "kernel_type", list(KERNELS), "lanczos3")]
    scale, shift = (ad.stop(tensor.row(ranked(node, position, 1), axis - 1)) for position in (2, 3))
    tensor.assert_(scale > 0, "the scale must be positive")
    step, old = 1 / scale, x.shape[axis]
    spread = tensor.maximum(step, 1) if node.attr("antialias", True) else node.builder.constant(1, f32)
    centres = tensor.expand_dims((count_up(x, size) + 0.5) * step - step * shift, 1)
    count = tensor.cast(tensor.minimum(2 * tensor.ceil(radius * spread) + 1, old), dtype=i64)
    taps = tensor.maximum(tensor.ceil(centres - radius * spread - 0.5), 0) + count_up(x, as_size(count))
    weights = kernel(tensor.abs_((taps + 0.5 - centres) * (1 / spread)))
    return _weigh(
        x, axis, taps, _normalised(tensor.select((centres >= 0) & (centres <= old) & (taps < old), weights, 0))
    )


METHODS: dict[str, Method] = {
    "ResizeNearestNeighbor": _nearest,
    "ResizeBilinear": _linear,
    "ResizeBicubic": _cubic,
    "ResizeArea": _area,
    "ScaleAndTranslate": _filtered,
}


def _resample(node: Node, sizes: Sequence[Size], x: Value) -> Value:
    method = METHODS[node.op.removesuffix("Grad")]
    for axis in (2, 1):
        tensor.assert_(
            node.builder.size(sizes[axis - 1]) > 0, "an image cannot be resized to {} pixels", sizes[axis - 1]
        )
        if method is _filtered or x.shape[axis] != sizes[axis - 1]:
            x = method(node, x, axis, sizes[axis - 1])
    return x


@converts(*METHODS)
def _resize(node: Node) -> Value:
    x = ranked(node, 0, 4)
    return _resample(node, counted(node, 1, 2), x if METHODS[node.op] is _nearest else tensor.cast(x, dtype=f32))


@converts("ResizeNearestNeighborGrad", "ResizeBilinearGrad", "ResizeBicubicGrad", "ScaleAndTranslateGrad")
def _resize_gradient(node: Node) -> Value:
    cotangent, is_given_size = ranked(node, 0, 4), node.op == "ResizeNearestNeighborGrad"
    sizes = counted(node, 1, 2) if is_given_size else ranked(node, 1, 4).shape[1:3]
    blank = tensor.full(node.builder, [cotangent.shape[0], *sizes, cotangent.shape[3]], 0, cotangent.dtype)
    gradient = pull_back(partial(_resample, node, cotangent.shape[1:3]), blank, cotangent)
    return gradient if is_given_size else tensor.cast(gradient, dtype=node.inputs[1].dtype)
