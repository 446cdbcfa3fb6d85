"""Reading images [batch, height, width, channels] at computed points: crops and projective transforms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from tfc.dialects import tensor
from tfc.dialects.core import (
    Operand,
    Size,
    Value,
    f32,
    i64,
    product,
)
from tfc.dialects.image.resampling import blend, clamped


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
    spaced = start * (old - 1) + tensor.ramp(boxes.builder, new, f32) * ((end - start) * (old - 1) / (new - 1))
    return tensor.select(boxes.builder.size(new) > 1, spaced, 0.5 * (start + end) * (old - 1))


def crop_and_resize(
    images: Value, boxes: Value, which: Value, sizes: Sequence[Size], is_linear: bool, fill: float
) -> Value:
    """Box i is (top, left, bottom, right) in `images[which[i]]`, as fractions from its first pixel to its last."""
    images, boxes = tensor.cast(images, dtype=f32), tensor.expect_shape(boxes, [which.shape[0], 4])
    y = tensor.expand_dims(_crop_positions(boxes, 0, images.shape[1], sizes[0]), 2)
    x = tensor.expand_dims(_crop_positions(boxes, 1, images.shape[2], sizes[1]), 1)
    read = partial(_pixels, images, which)
    crops = _bilinear(read, y, x, tensor.ceil) if is_linear else read(tensor.round_half_up(y), tensor.round_half_up(x))
    return tensor.select(_is_inside(images, y, x), crops, fill)


def _fold_inside(mode: str, at: Value, size: Size) -> Value:
    """Where a position outside the image reads from."""
    if mode == "constant":
        return at
    last = at.builder.constant(size - 1, f32)
    if mode == "wrap":
        wrapped = tensor.select(at < 0, at + (tensor.trunc(-at / last) + 1) * size, at - tensor.trunc(at / last) * size)
        at = tensor.select((at < 0) | (at > last), tensor.select(last > 0, wrapped, 0), at)
    elif mode == "reflect":
        inner = tensor.rem(at, 2 * size)
        before = tensor.select(inner < -size, inner + 2 * size, -inner - 1)
        at = tensor.select(at < 0, before, tensor.select(inner >= size, -inner + 2 * size - 1, inner))
    return tensor.minimum(tensor.maximum(at, 0), last)


def project(
    images: Value, transforms: Value, sizes: Sequence[Size], is_linear: bool, mode: str, fill: Operand
) -> Value:
    """Each row of `transforms` is the first 8 entries of a matrix that takes a new pixel's (x, y, 1) to the old one's.

    Outside an image, the mode is "constant", "nearest", "reflect" or "wrap".
    """
    builder, (height, width) = images.builder, sizes
    transforms = tensor.broadcast_to(transforms, [images.shape[0], 8])
    entries = [tensor.expand_dims(tensor.row(transforms, column, 1), 1, 2) for column in range(8)]
    down, across = (
        tensor.expand_dims(tensor.ramp(images.builder, height, f32), 1),
        tensor.ramp(images.builder, width, f32),
    )
    entries.append(builder.constant(1, f32))
    x, y, depth = (entries[at] * across + entries[at + 1] * down + entries[at + 2] for at in (0, 3, 6))
    y, x = _fold_inside(mode, y / depth, images.shape[1]), _fold_inside(mode, x / depth, images.shape[2])

    def read(y: Value, x: Value) -> Value:
        pixels = _pixels(images, tensor.arange(builder, images.shape[0]), y, x)
        return tensor.select(_is_inside(images, y, x), pixels, fill)

    if not is_linear:
        moved = read(*(tensor.sign(at) * tensor.round_half_up(tensor.abs_(at)) for at in (y, x)))
    else:
        moved = _bilinear(read, y, x, lambda at: tensor.floor(at) + 1)
    return tensor.select(tensor.expand_dims(tensor.eq(depth, 0), 3), fill, moved)
