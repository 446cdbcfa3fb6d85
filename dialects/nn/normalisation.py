"""Means, variances, and the layers that normalise by them."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import tensor
from tfc.dialects.core import Operand, Value
from tfc.dialects.nn.windows import Windows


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


def rms_norm(x: Value, axes: Sequence[int], epsilon: float) -> Value:
    return x * (1 / tensor.sqrt(mean(x * x, axes) + epsilon))


def lp_norm(x: Value, order: int, axes: Sequence[int]) -> Value:
    """Its gradient at 0 is 0."""
    magnitudes = x * x if order == 2 else tensor.pow_(tensor.abs_(x), order)
    total = tensor.reduce_sum(magnitudes, axes=axes)
    return tensor.select(tensor.eq(total, 0), 0, tensor.sqrt(total) if order == 2 else tensor.pow_(total, 1 / order))


def sum_neighbours(x: Value, axis: int, count: int) -> Value:
    """Each element summed with those around it along an axis, `count` in all, as in local response normalisation."""
    return tensor.reduce_sum(Windows.over(x.builder, x.shape, [axis], [count], padding="SAME").read(x), axes=[x.rank])
