"""Resampling one axis of a tensor. Positions are floats, in old pixels, and those outside read the nearest edge."""

from __future__ import annotations

from collections.abc import Callable

from tfc.dialects import tensor
from tfc.dialects.core import (
    Size,
    Value,
    as_size,
    f32,
    i64,
)
from tfc.dialects.image.filters import FILTERS, keys

# Weights whose sum is smaller than this are not normalised.
NEGLIGIBLE = 1000 * 2.0**-126


def clamped(positions: Value, size: Size) -> Value:
    """Whole positions as indices, with the nearest edge for those outside."""
    return tensor.maximum(tensor.minimum(tensor.cast(positions, dtype=i64), size - 1), 0)


def blend(low: Value, high: Value, share: Value) -> Value:
    return low + (high - low) * share


def take(x: Value, axis: int, positions: Value) -> Value:
    """The pixels at whole positions."""
    return tensor.gather(x, clamped(positions, x.shape[axis]), axis=axis)


def _against(weights: Value, x: Value, axis: int) -> Value:
    """Weights that stand for `axis` of `x`, shaped to broadcast over its later axes."""
    return tensor.along_rows(tensor.cast(weights, dtype=x.dtype), weights.rank + x.rank - 1 - axis)


def weigh(x: Value, axis: int, taps: Value, weights: Value) -> Value:
    """Each new pixel is the sum of the old ones in its row of `taps`, times its row of `weights`."""
    return tensor.reduce_sum(tensor.scale(take(x, axis, taps), _against(weights, x, axis)), axes=[axis + 1])


def normalised(weights: Value) -> Value:
    total = tensor.expand_dims(tensor.reduce_sum(weights, axes=[1]), 1)
    return tensor.select(tensor.abs_(total) >= NEGLIGIBLE, weights * (1 / total), 0)


def linear(x: Value, axis: int, centres: Value) -> Value:
    share = _against(centres - tensor.floor(centres), x, axis)
    return blend(take(x, axis, tensor.floor(centres)), take(x, axis, tensor.ceil(centres)), share)


def cubic(x: Value, axis: int, centres: Value, slope: float, excludes_outside: bool, steps: int = 0) -> Value:
    """Keys's interpolation. With `steps`, each position is first rounded to that many parts of a pixel."""
    centres, offsets = tensor.expand_dims(centres, 1), tensor.ramp(x.builder, 4, centres.dtype) - 1
    taps, fraction = tensor.floor(centres) + offsets, centres - tensor.floor(centres)
    weights = keys(slope, tensor.abs_(offsets - (tensor.round_(fraction * steps) / steps if steps else fraction)))
    if excludes_outside:
        weights = normalised(_without_outside(weights, taps, x.shape[axis]))
    return weigh(x, axis, taps, weights)


def area(x: Value, axis: int, size: Size, step: Value) -> Value:
    """Each new pixel is the mean of the `step` old ones that it covers; with a step of 0, the one under it."""
    places = tensor.expand_dims(tensor.ramp(x.builder, size, f32), 1)
    start, end = places * step, (places + 1) * step
    taps = tensor.floor(start) + tensor.ramp(x.builder, as_size(tensor.cast(tensor.ceil(step) + 1, dtype=i64)), f32)
    overlaps = tensor.maximum(tensor.minimum(taps + 1, end) - tensor.maximum(taps, start), 0)
    return weigh(x, axis, taps, tensor.select(step > 0, overlaps / step, 1))


def filtered(x: Value, axis: int, centres: Value, name: str, spread: Value) -> Value:
    """Applies one of `FILTERS`, widened by `spread`. Here pixel i covers i to i + 1, and a centre outside gives 0."""
    (radius, weight), old, centres = FILTERS[name], x.shape[axis], tensor.expand_dims(centres, 1)
    count = tensor.cast(tensor.minimum(2 * tensor.ceil(radius * spread) + 1, old), dtype=i64)
    taps = tensor.maximum(tensor.ceil(centres - radius * spread - 0.5), 0) + tensor.ramp(x.builder, as_size(count), f32)
    weights = weight(tensor.abs_((taps + 0.5 - centres) * (1 / spread)))
    return weigh(x, axis, taps, normalised(tensor.select((centres >= 0) & (centres <= old) & (taps < old), weights, 0)))


def antialiased(
    x: Value,
    axis: int,
    centres: Value,
    radius: float,
    weight: Callable[[Value], Value],
    spread: Value,
    excludes_outside: bool,
) -> Value:
    """Applies a filter of that radius, widened by `spread`."""
    centres, reach = tensor.expand_dims(centres, 1), tensor.ceil(spread * radius)
    taps = tensor.floor(centres) + 1 - reach + tensor.ramp(x.builder, 2 * as_size(tensor.cast(reach, dtype=i64)), f32)
    weights = weight(tensor.abs_(taps - centres) / spread)
    return weigh(
        x, axis, taps, normalised(_without_outside(weights, taps, x.shape[axis]) if excludes_outside else weights)
    )


def _without_outside(weights: Value, taps: Value, size: Size) -> Value:
    return tensor.select((taps >= 0) & (taps < size), weights, 0)
