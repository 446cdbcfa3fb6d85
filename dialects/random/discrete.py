"""Distributions of integers, as i64. Each takes a u64 word for each number."""

from __future__ import annotations

import math
from collections.abc import Callable

from tfc.dialects import ad, scans, scf, sorting, special, tensor
from tfc.dialects.core import Size, Value, f64, i64, product, u64
from tfc.dialects.random.continuous import gumbel, open_uniform, uniform
from tfc.dialects.random.generators import further
from tfc.dialects.special.gamma import HALF_LOG_TWO_PI, SHIFT, stirling_rest

SEARCHED_MEAN = 10
"""Below this mean a count is found by adding up probabilities. The rejection methods hold from here on."""
LOW_HALF = 2**32 - 1


def below(words: Value, span: Value) -> Value:
    """A u64 from 0 to below `span`: the high half of their product. The bias is under `span / 2**64`."""
    high, low, span_high, span_low = words >> 32, words & LOW_HALF, span >> 32, span & LOW_HALF
    middle = high * span_low + (low * span_low >> 32)
    return high * span_high + (middle >> 32) + (low * span_high + (middle & LOW_HALF) >> 32)


def _search(words: Value, is_wanted: Value, first: Value, ratio: Callable[[Value], Value]) -> Value:
    """Inverts a distribution, given the probability of 0 and the ratio of that of k to that of k - 1."""

    def goes_on(left: Value, mass: Value) -> Value:
        return (left >= mass) & (mass > 2.0**-64)

    def step(k: Value, left: Value, mass: Value, found: Value) -> list[Value]:
        is_past = goes_on(left, mass)
        return [k + 1, left - mass, mass * ratio(k), tensor.select(is_past, k, found)]

    builder, left = words.builder, tensor.select(is_wanted, uniform(words), -1)
    initial = [builder.constant(1.0), left, tensor.broadcast_to(first, words.shape), tensor.zeros_like(left)]
    return scf.while_(builder, initial, lambda k, left, mass, found: ~tensor.all_(~goes_on(left, mass)), step)[3]


def _reject(words: Value, is_wanted: Value, hat: tuple[Value, ...], log_mass: Callable[[Value], Value]) -> Value:
    """Hörmann's transformed rejection. `hat` holds his a, b and c, and the height of the hat over the probabilities."""
    a, b, centre, height = hat

    def attempt(trip: Value, found: Value) -> list[Value]:
        u = uniform(further(words, trip)) - 0.5
        edge = 0.5 - tensor.abs_(u)
        k = tensor.floor((2 * a / edge + b) * u + centre)
        level = tensor.log(open_uniform(further(words, trip + 1)) * height / (a / (edge * edge) + b))
        return [trip + 2, tensor.select((found < 0) & (k >= 0) & (level <= log_mass(k)), k, found)]

    builder = words.builder
    initial = [builder.size(0), tensor.broadcast_to(-tensor.cast(is_wanted, dtype=f64), words.shape)]
    return scf.while_(builder, initial, lambda trip, found: ~tensor.all_(found >= 0), attempt)[1]


def _log_poisson(k: Value, mean: Value) -> Value:
    """The logarithm of a probability. For a large mean, the plain formula's terms would cancel to nothing."""
    gap = k - mean
    far = gap - k * tensor.log1p(gap / mean) - tensor.log(k) / 2 - HALF_LOG_TWO_PI - stirling_rest(k)
    return tensor.select(k < SHIFT, k * tensor.log(mean) - mean - special.log_gamma(k + 1), far)


def poisson(words: Value, mean: Value) -> Value:
    """-1 where the mean is negative, NaN or beyond an i64."""
    mean = ad.stop(tensor.cast(mean, dtype=f64))
    is_valid, is_small = (mean >= 0) & (mean < 2.0**63), mean < SEARCHED_MEAN
    few = _search(words, is_valid & is_small, tensor.exp(-mean), lambda k: mean / k)
    b = 0.931 + 2.53 * tensor.sqrt(mean)
    hat = 0.02483 * b - 0.059, b, mean + 0.43, 1.1239 + 1.1328 / (b - 3.4)
    many = _reject(words, is_valid & ~is_small, hat, lambda k: _log_poisson(k, mean))
    return tensor.cast(tensor.select(is_valid, tensor.select(is_small, few, many), -1), dtype=i64)


def binomial(words: Value, trials: Value, chance: Value) -> Value:
    """The chance must be from 0 to 1. Whichever outcome is the rarer is counted."""
    n, given = tensor.cast(trials, dtype=f64), ad.stop(tensor.cast(chance, dtype=f64))
    p = tensor.minimum(given, 1 - given)
    mean, odds = n * p, p / (1 - p)
    is_small = ~(mean >= SEARCHED_MEAN)
    few = _search(words, is_small, tensor.exp(n * tensor.log1p(-p)), lambda k: odds * (n - k + 1) / k)

    def log_weight(k: Value) -> Value:
        """Two Poisson counts, given their sum, are binomial."""
        return tensor.select(k > n, -math.inf, _log_poisson(k, mean) + _log_poisson(n - k, n - mean))

    deviation, peak = tensor.sqrt(mean * (1 - p)), log_weight(tensor.floor((n + 1) * p))
    b = 1.15 + 2.53 * deviation
    hat = 0.0248 * b + 0.01 * p - 0.0873, b, mean + 0.5, (2.83 + 5.1 / b) * deviation
    many = _reject(words, ~is_small, hat, lambda k: log_weight(k) - peak)
    rarer = tensor.cast(tensor.minimum(tensor.select(is_small, few, many), n), dtype=i64)
    return tensor.select(given > 0.5, tensor.cast(trials, dtype=i64) - rarer, rarer)


def shuffled_order(words: Value) -> Value:
    """A permutation of each row's positions."""
    return sorting.argsort(tensor.cast(words, dtype=u64))


def weighted_choice(fractions: Value, weights: Value) -> Value:
    """For each of `fractions`, from 0 to below 1, a position in a vector of weights that is as likely as its weight."""
    running = scans.cumsum(ad.stop(weights), axis=0)
    # A sum that is not made in order may dip or rise at a weight of 0, which must never be chosen.
    running = scans.accumulate(tensor.maximum, -math.inf, tensor.select(weights > 0, running, 0), 0)
    targets = tensor.reduce_max(running, axes=[0]) * (1 - tensor.reshape(fractions, shape=[product(fractions.shape)]))
    return tensor.reshape(sorting.searchsorted(running, targets), shape=fractions.shape)


def weighted_sample(words: Value, logits: Value, count: Size) -> Value:
    """So many distinct positions in each row, in the order in which draws without replacement would give them."""
    return sorting.top_indices(ad.stop(logits) + gumbel(words, logits.dtype), count)
