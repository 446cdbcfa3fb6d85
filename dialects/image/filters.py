"""The filters that images are resampled with: each gives the weight of a pixel at a distance."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from tfc.dialects import tensor
from tfc.dialects.core import (
    Value,
)


def keys(a: float, x: Value) -> Value:
    near, far = ((a + 2) * x - (a + 3)) * x * x + 1, ((a * x - 5 * a) * x + 8 * a) * x - 4 * a
    return tensor.select(x < 1, near, tensor.select(x < 2, far, 0))


def _lanczos(radius: int, x: Value) -> Value:
    angle = x * math.pi
    wave = radius * tensor.sin(angle) * tensor.sin(angle / radius) / (angle * angle)
    return tensor.select(x > radius, 0, tensor.select(x <= 1e-3, 1, wave))


def _mitchell(x: Value) -> Value:
    near, far = (7 / 6 * x - 2) * x * x + 8 / 9, ((-7 / 18 * x + 2) * x - 10 / 3) * x + 16 / 9
    return tensor.select(x < 1, near, tensor.select(x < 2, far, 0))


# Each filter's radius, and its weight at a distance.
FILTERS: dict[str, tuple[float, Callable[[Value], Value]]] = {
    **{f"lanczos{radius}": (radius, partial(_lanczos, radius)) for radius in (1, 3, 5)},
    "gaussian": (1.5, lambda x: tensor.select(x < 1.5, tensor.exp(-2 * x * x), 0)),
    "box": (1, lambda x: (tensor.sign(0.5 - x) + 1) / 2),
    "triangle": (1, lambda x: tensor.maximum(1 - x, 0)),
    "keyscubic": (2, partial(keys, -0.5)),
    "mitchellcubic": (2, _mitchell),
}
