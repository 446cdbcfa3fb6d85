"""Reading images at computed points: crops and projective transforms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from tfc.dialects import ad, tensor
from tfc.dialects.core import Size, Value, f32, i64, product
from tfc.frontends.tensorflow.ops.layers import counted, pull_back, ranked, round_half_up
from tfc.frontends.tensorflow.ops.operands import option
from tfc.frontends.tensorflow.ops.registry import Node, converts
from tfc.frontends.tensorflow.ops.resize import blend, clamped, count_up


def _pixels(images: Value, which: Value, y: Value, x: Value) -> Value:
    """The pixels at whole positions, where `y` and `x` broadcast to [len(which), height, width]."""
    _, height, width, channels = images.shape
    rows = tensor.expand_dims(tensor.cast(which, dtype=i64), 1, 2) * height + clamped(y, height)
    flat = tensor.reshape(images, shape=[product(images.shape[:3]), channels])
    return tensor.gather(flat, rows * width + clamped(x, width))


def _bilinear(read: Callable[[Value, Value], Value], y: Value, x: Value, above: Callable[[Value], Value]) -> Value:
    down, across = (tensor.expand_dims(at - tensor.floor(at), 3) for at in (y, x))
    top, bottom = (
        blend(read(row, tensor.floor(x)), read(row, above(x)), across) for row in (tensor.floor(y), above(y))
    )
    return blend(top, bottom, down)


def _is_inside(images: Value, y: Value, x: Value) -> Value:
    return tensor.expand_dims((y >= 0) & (y <= images.shape[1] - 1) & (x >= 0) & (x <= images.shape[2] - 1), 3)


def _crop_positions(boxes: Value, side: int, old: Size, new: Size) -> Value:
    start, end = (tensor.slice_axis(boxes, 1, column, 1) for column in (side, side + 2))
    spaced = start * (old - 1) + count_up(boxes, new) * ((end - start) * (old - 1) / (new - 1))
    return tensor.select(boxes.builder.size(new) > 1, spaced, 0.5 * (start + end) * (old - 1))


def _crop(node: Node, which: Value, sizes: Sequence[Size], images: Value, boxes: Value) -> Value:
    images, boxes = tensor.cast(images, dtype=f32), tensor.expect_shape(boxes, [which.shape[0], 4])
    y = tensor.expand_dims(_crop_positions(boxes, 0, images.shape[1], sizes[0]), 2)
    x = tensor.expand_dims(_crop_positions(boxes, 1, images.shape[2], sizes[1]), 1)
    read = partial(_pixels, images, which)
    is_linear = option(node, "method", ("bilinear", "nearest"), "bilinear") == "bilinear"
    crops = _bilinear(read, y, x, tensor.ceil) if is_linear else read(round_half_up(y), round_half_up(x))
    return tensor.select(_is_inside(images, y, x), crops, node.attr("extrapolation_value", 0.0))


@converts("CropAndResize")
def _crop_and_resize(node: Node) -> Value:
    return _crop(node, ranked(node, 2, 1), counted(node, 3, 2), ranked(node, 0, 4), ranked(node, 1, 2))


@converts("CropAndResizeGradImage")
def _crop_image_gradient(node: Node) -> Value:
    cotangent, blank = ranked(node, 0, 4), tensor.full(node.builder, counted(node, 3, 4), 0, node.attr("T", f32))
    crop = partial(_crop, node, ranked(node, 2, 1), cotangent.shape[1:3], boxes=ranked(node, 1, 2))
    return pull_back(crop, blank, cotangent)


@converts("CropAndResizeGradBoxes")
def _crop_boxes_gradient(node: Node) -> Value:
    cotangent = ranked(node, 0, 4)
    crop = partial(_crop, node, ranked(node, 3, 1), cotangent.shape[1:3], ranked(node, 1, 4))
    return pull_back(crop, ranked(node, 2, 2), cotangent)


def _fold_inside(mode: str, at: Value, size: Size) -> Value:
    """Where a position outside the image reads from."""
    if mode == "CONSTANT":
        return at
    last = at.builder.constant(size - 1, f32)
    if mode == "WRAP":
        wrapped = tensor.select(at < 0, at + (tensor.trunc(-at / last) + 1) * size, at - tensor.trunc(at / last) * size)
        at = tensor.select((at < 0) | (at > last), tensor.select(last > 0, wrapped, 0), at)
    elif mode == "REFLECT":
        inner = tensor.rem(at, 2 * size)
        before = tensor.select(inner < -size, inner + 2 * size, -inner - 1)
        at = tensor.select(at < 0, before, tensor.select(inner >= size, -inner + 2 * size - 1, inner))
    return tensor.minimum(tensor.maximum(at, 0), last)


@converts("ImageProjectiveTransformV2", "ImageProjectiveTransformV3")
def _project(node: Node) -> Value:
    given, transforms, (height, width) = ranked(node, 0, 4), ad.stop(ranked(node, 1, 2)), counted(node, 2, 2)
    images, fill = tensor.cast(given, dtype=f32), ranked(node, 3, 0) if node.op.endswith("V3") else 0
    transforms = tensor.broadcast_to(transforms, [images.shape[0], 8])
    entries = [tensor.expand_dims(tensor.row(transforms, column, 1), 1, 2) for column in range(8)]
    down, across = tensor.expand_dims(count_up(images, height), 1), count_up(images, width)
    entries.append(node.builder.constant(1, f32))
    x, y, depth = (entries[at] * across + entries[at + 1] * down + entries[at + 2] for at in (0, 3, 6))
    mode = option(node, "fill_mode", ("CONSTANT", "NEAREST", "REFLECT", "WRAP"), "CONSTANT")
    y, x = _fold_inside(mode, y / depth, images.shape[1]), _fold_inside(mode, x / depth, images.shape[2])

    def read(y: Value, x: Value) -> Value:
        pixels = _pixels(images, tensor.arange(node.builder, images.shape[0]), y, x)
        return tensor.select(_is_inside(images, y, x), pixels, fill)

    if option(node, "interpolation", ("NEAREST", "BILINEAR")) == "NEAREST":
        moved = read(*(tensor.sign(at) * round_half_up(tensor.abs_(at)) for at in (y, x)))
    else:
        moved = _bilinear(read, y, x, lambda at: tensor.floor(at) + 1)
    return tensor.cast(tensor.select(tensor.expand_dims(tensor.eq(depth, 0), 3), fill, moved), dtype=given.dtype)
