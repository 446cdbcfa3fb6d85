"""Colour conversions and adjustments, on images whose last axis holds the channels."""

from __future__ import annotations

from tfc.dialects import tensor
from tfc.dialects.core import (
    Value,
)


def _channels(image: Value) -> list[Value]:
    last = image.rank - 1
    return [tensor.row(tensor.expect(image, axis=last, size=3), channel, last) for channel in range(3)]


def _image(channels: list[Value]) -> Value:
    return tensor.stack(channels, axis=channels[0].rank)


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
    return _image([value - gap * (1 - tensor.clamp(channel, 0, 1)) for channel in pure])


def _saturation(gap: Value, value: Value) -> Value:
    return tensor.select(value > 0, gap / value, 0)


def rgb_to_hsv(image: Value) -> Value:
    hue, gap, value = _hue_and_range(*_channels(image))
    return _image([hue, _saturation(gap, value), value])


def hsv_to_rgb(image: Value) -> Value:
    hue, saturation, value = _channels(image)
    return _from_hue(hue, saturation * value, value)


def adjust_hue(image: Value, shift: Value) -> Value:
    hue, gap, value = _hue_and_range(*_channels(image))
    return _from_hue((hue + shift) % 1, gap, value)


def adjust_saturation(image: Value, factor: Value) -> Value:
    hue, gap, value = _hue_and_range(*_channels(image))
    return _from_hue(hue, tensor.clamp(_saturation(gap, value) * factor, 0, 1) * value, value)


def adjust_contrast(image: Value, factor: Value) -> Value:
    space = [image.rank - 3, image.rank - 2]
    centre = tensor.expand_dims(tensor.mean(image, space), *space)
    return (image - centre) * factor + centre
