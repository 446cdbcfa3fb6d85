"""Reading images at computed points: crops and projective transforms."""

from __future__ import annotations

from collections.abc import Sequence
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


def _crop(node: Node, which: Value, sizes: Sequence[Size], images: Value, boxes: Value) -> Value:
    is_linear = option(node, "method", ("bilinear", "nearest"), "bilinear") == "bilinear"
    return image.crop_and_resize(images, boxes, which, sizes, is_linear, node.attr("extrapolation_value", 0.0))


@converts("CropAndResize")
def _crop_and_resize(node: Node) -> Value:
    return _crop(node, ranked(node, 2, 1), counted(node, 3, 2), ranked(node, 0, 4), ranked(node, 1, 2))


@converts("CropAndResizeGradImage")
def _crop_image_gradient(node: Node) -> Value:
    cotangent, blank = ranked(node, 0, 4), tensor.full(node.builder, counted(node, 3, 4), 0, node.attr("T", f32))
    crop = partial(_crop, node, ranked(node, 2, 1), cotangent.shape[1:3], boxes=ranked(node, 1, 2))
    return ad.pull_back(crop, blank, cotangent)


@converts("CropAndResizeGradBoxes")
def _crop_boxes_gradient(node: Node) -> Value:
    cotangent = ranked(node, 0, 4)
    crop = partial(_crop, node, ranked(node, 3, 1), cotangent.shape[1:3], ranked(node, 1, 4))
    return ad.pull_back(crop, ranked(node, 2, 2), cotangent)


@converts("ImageProjectiveTransformV2", has_fill_input=False)
@converts("ImageProjectiveTransformV3", has_fill_input=True)
def _project(node: Node, has_fill_input: bool) -> Value:
    given, transforms, sizes = ranked(node, 0, 4), ad.stop(ranked(node, 1, 2)), counted(node, 2, 2)
    images, fill = tensor.cast(given, dtype=f32), ranked(node, 3, 0) if has_fill_input else 0
    mode = option(node, "fill_mode", ("CONSTANT", "NEAREST", "REFLECT", "WRAP"), "CONSTANT")
    is_linear = option(node, "interpolation", ("NEAREST", "BILINEAR")) == "BILINEAR"
    return tensor.cast(image.project(images, transforms, sizes, is_linear, mode.lower(), fill), dtype=given.dtype)
