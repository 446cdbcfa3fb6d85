"""Colour conversions and adjustments."""

from __future__ import annotations

from tfc.dialects import image, tensor
from tfc.dialects.core import (
    Value,
    f32,
)
from tfc.frontends.tensorflow.ops.layers import ranked
from tfc.frontends.tensorflow.ops.registry import Node, converts


@converts("RGBToHSV", "HSVToRGB")
def _convert_colours(node: Node) -> Value:
    return (image.rgb_to_hsv if node.op == "RGBToHSV" else image.hsv_to_rgb)(node.inputs[0])


@converts("AdjustHue", "AdjustSaturation")
def _adjust_colour(node: Node) -> Value:
    given, adjust = node.inputs[0], image.adjust_hue if node.op == "AdjustHue" else image.adjust_saturation
    return tensor.cast(adjust(tensor.cast(given, dtype=f32), ranked(node, 1, 0)), dtype=given.dtype)


@converts("AdjustContrast", "AdjustContrastv2")
def _adjust_contrast(node: Node) -> Value:
    adjusted = image.adjust_contrast(tensor.cast(node.inputs[0], dtype=f32), ranked(node, 1, 0))
    if node.op == "AdjustContrast":
        return tensor.clamp(adjusted, ranked(node, 2, 0), ranked(node, 3, 0))
    return tensor.cast(adjusted, dtype=node.inputs[0].dtype)
