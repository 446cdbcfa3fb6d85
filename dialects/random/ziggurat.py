"""One normal number at a time, by Marsaglia and Tsang's ziggurat. Its branch does not suit vectors."""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from tfc.dialects import scf, special, tensor
from tfc.dialects.core import Array, Value, f64, i64
from tfc.dialects.random.continuous import open_uniform, uniform
from tfc.dialects.random.generators import further

LAYERS, TAIL_START = 256, 3.6541528853610088
TAIL = math.erfc(TAIL_START / math.sqrt(2)) / 2


@cache
def _widths() -> Array:
    """Of rectangles of equal area that cover the density, from the bottom. The first stands for the tail too."""
    height = math.exp(-(TAIL_START**2) / 2)
    area = TAIL_START * height + TAIL * math.sqrt(2 * math.pi)
    widths = [area / height, TAIL_START]
    while len(widths) < LAYERS:
        height += area / widths[-1]
        widths.append(math.sqrt(-2 * math.log(height)))
    return np.array([*widths, 0])


def scalar_normal(word: Value) -> Value:
    """An f64, from a u64."""
    builder = word.builder

    def edges(word: Value) -> list[Value]:
        layer = tensor.cast(word & LAYERS - 1, dtype=i64)
        return [tensor.gather(builder.constant(_widths()), layer + step, axis=0) for step in (0, 1)]

    def settle(is_settled: Value, word: Value, x: Value) -> list[Value]:
        """A point that is rejected gives way to one by inversion, as does one in the tail."""
        low, high, density = (tensor.exp(-0.5 * each * each) for each in (*edges(word), x))
        is_tail = tensor.eq(word & LAYERS - 1, 0)
        is_under = ~is_tail & (low + (high - low) * uniform(further(word, 0)) < density)
        chance = open_uniform(further(word, 1)) * tensor.select(is_tail, builder.constant(TAIL, f64), 0.5)
        inverted = -tensor.sign(x) * special.normal_quantile(chance)
        return [builder.constant(True), word, tensor.select(is_under, x, inverted)]

    outer, inner = edges(word)
    x = (2 * uniform(word) - 1) * outer
    # A loop of at most one trip, since scalar arithmetic that needs nothing from a branch is moved out of it.
    return scf.while_(builder, [tensor.abs_(x) < inner, word, x], lambda is_settled, word, x: ~is_settled, settle)[2]
