"""Means, variances, and the layers that normalise by them."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import tensor
from tfc.dialects.core import Operand, Value


def mean(x: Value, axes: Sequence[int]) -> Value:
    """The mean over `axes`, which stay as 1s."""
    return tensor.expand_dims(tensor.mean(x, axes), *axes)


def moments(x: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    """The mean and the biased variance over `axes`, which stay as 1s."""
    centre = mean(x, axes)
    deviation = x - centre
    return centre, mean(deviation * deviation, axes)


def batch_norm(x: Value, centre: Value, variance: Value, scale: Operand, offset: Operand, epsilon: float) -> Value:
    """Normalises by given statistics. Every operand broadcasts against `x`."""
    return (x - centre) * (scale / tensor.sqrt(variance + epsilon)) + offset


def layer_norm(x: Value, axes: Sequence[int], epsilon: float = 1e-5) -> Value:
    centre, variance = moments(x, axes)
    return (x - centre) * (1 / tensor.sqrt(variance + epsilon))
