"""Fake quantisation, which models trained for integer hardware keep: floats rounded to a grid that holds zero."""

from __future__ import annotations

from tfc.dialects import ad, tensor
from tfc.dialects.core import (
    Value,
)
from tfc.dialects.core.types import float_limits


class Grid:
    """The levels from about `given_low` to about `given_high`, moved so that one of them is exactly zero."""

    def __init__(self, given_low: Value, given_high: Value, bits: int, is_narrow: bool) -> None:
        self.given_low, self.given_high = given_low, given_high
        first, last = int(is_narrow), 2**bits - 1
        low, high = ad.stop(self.given_low), ad.stop(self.given_high)
        self.is_unset = tensor.eq(low, 0) & tensor.eq(high, 0)
        self.step, self.density = (high - low) / (last - first), (last - first) / (high - low)
        zero = tensor.round_half_up(tensor.minimum(tensor.maximum(first - low / self.step, first), last))
        self.low, self.high = (first - zero) * self.step, (last - zero) * self.step

    def round(self, x: Value, divides: bool = False) -> Value:
        """The nearest level, with the derivative of clipping to the grid.

        Dividing by the step rounds otherwise than multiplying by its inverse, which decides values halfway between.
        """
        shifted = tensor.maximum(tensor.minimum(x, self.high), self.low) - self.low
        zero = tensor.floor(-self.low * self.density + 0.5)
        rounded = tensor.floor((shifted / self.step if divides else shifted * self.density) - zero + 0.5) * self.step
        clipped = tensor.select(x < self.low, self.given_low, tensor.select(x > self.high, self.given_high, x))
        return ad.with_slope_of(clipped, tensor.select(self.is_unset, 0, rounded))


def round_to_range(
    x: Value, low: Value, high: Value, levels: tuple[int, int], clips: bool, rounds_half_up: bool
) -> Value:
    """Rounds to multiples of the least step at which the integers between `levels` cover the range."""
    (first, last), largest = levels, float(float_limits(x.dtype.numpy).max)
    from_low, from_high = (tensor.select(n * end > 0, n / end, largest) for n, end in ((first, low), (last, high)))
    low_binds = from_low < from_high
    scale, step = tensor.minimum(from_low, from_high), tensor.select(low_binds, low / first, high / last)
    if clips:
        x = tensor.maximum(tensor.minimum(x, last * step), first * step)
    return (tensor.floor(x * scale + 0.5) if rounds_half_up else tensor.round_(x * scale)) * step
