"""Colour conversions and adjustments, on images whose last axis holds the channels."""

from __future__ import annotations

from tfc.dialects import nn, tensor
from tfc.dialects.core import Value, f32
from tfc.frontends.tensorflow.ops.layers import ranked
from tfc.frontends.tensorflow.ops.registry import Node, converts


def _channels(image: Value) -> list[Value]:
    last = image.rank - 1
    return [tensor.row(tensor.expect(image, axis=last, size=3), channel, last) for channel in range(3)]


def _image(channels: list[Value]) -> Value:
    return tensor.stack(channels, axis=channels[0].rank)


def _unit_clamp(x: Value) -> Value:
    return tensor.minimum(tensor.maximum(x, 0), 1)


def _hue_and_range(red: Value, green: Value, blue: Value) -> tuple[Value, Value, Value]:
    """The hue from 0 to 1, the gap between the weakest and the strongest channel, and the strongest."""
    value = tensor.maximum(tensor.maximum(red, green), blue)
    gap = value - tensor.minimum(tensor.minimum(red, green), blue)
    sixth = 1 / gap * (1 / 6)
    cool = tensor.select(tensor.eq(green, value), sixth * (blue - red) + 2 / 6, sixth * (red - green) + 4 / 6)
    hue = tensor.select(gap > 0, tensor.select(tensor.eq(red, value), sixth * (green - blue), cool), 0)
    return tensor.select(hue < 0, hue + 1, hue), gap, value


def _from_hue(hue: Value, gap: Value, value: Value) -> Value:
    sixths = hue * 6
    pure = [tensor.abs_(sixths - 3) - 1, 2 - tensor.abs_(sixths - 2), 2 - tensor.abs_(sixths - 4)]
    return _image([value - gap * (1 - _unit_clamp(channel)) for channel in pure])


def _saturation(gap: Value, value: Value) -> Value:
    return tensor.select(value > 0, gap / value, 0)


@converts("RGBToHSV")
def _to_hsv(node: Node) -> Value:
    hue, gap, value = _hue_and_range(*_channels(node.inputs[0]))
    return _image([hue, _saturation(gap, value), value])


@converts("HSVToRGB")
def _to_rgb(node: Node) -> Value:
    hue, saturation, value = _channels(node.inputs[0])
    return _from_hue(hue, saturation * value, value)


@converts("AdjustHue", "AdjustSaturation")
def _adjust_colour(node: Node) -> Value:
    image, amount = node.inputs[0], ranked(node, 1, 0)
    hue, gap, value = _hue_and_range(*_channels(tensor.cast(image, dtype=f32)))
    if node.op == "AdjustHue":
        hue = (hue + amount) % 1
    else:
        gap = _unit_clamp(_saturation(gap, value) * amount) * value
    return tensor.cast(_from_hue(hue, gap, value), dtype=image.dtype)


@converts("AdjustContrast", "AdjustContrastv2")
def _adjust_contrast(node: Node) -> Value:
    image = tensor.cast(node.inputs[0], dtype=f32)
    centre = nn.mean(image, [image.rank - 3, image.rank - 2])
    adjusted = (image - centre) * ranked(node, 1, 0) + centre
    if node.op == "AdjustContrast":
        return tensor.minimum(tensor.maximum(adjusted, ranked(node, 2, 0)), ranked(node, 3, 0))
    return tensor.cast(adjusted, dtype=node.inputs[0].dtype)
