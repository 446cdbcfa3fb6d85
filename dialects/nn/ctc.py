"""Connectionist temporal classification: the loss, and greedy decoding."""

from __future__ import annotations

import math

from tfc.dialects import scf, tensor
from tfc.dialects.core import (
    Size,
    Value,
)
from tfc.dialects.nn.exponentials import log_softmax, logsumexp

NEVER = -1e30
"""The logarithm of no chance at all. It is finite, so that its gradient is not NaN."""


def _shifted(x: Value, distance: int, fill: float) -> Value:
    return tensor.slice_axis(tensor.pad(x, [(0, 0), (distance, 0)], fill), 1, 0, x.shape[1])


def _log_likelihood(logits: Value, lengths: Value, labels: Value, counts: Value) -> Value:
    """Sums over the paths through the labels, which have a blank before, between and after them."""
    builder, (batch, longest) = logits.builder, labels.shape
    blanks = tensor.broadcast_to(builder.size(logits.shape[2] - 1), [batch, 2 * longest + 1])
    states = tensor.update(blanks, labels, starts=[0, 1], steps=[1, 2])
    may_skip, places = tensor.ne(states, _shifted(states, 2, -1)), tensor.arange(builder, states.shape[1])
    chances, is_start = log_softmax(logits, axes=[2]), tensor.eq(places, 0)

    def advance(time: Value, paths: Value) -> list[Value]:
        ways = [paths, _shifted(paths, 1, NEVER), tensor.select(may_skip, _shifted(paths, 2, NEVER), NEVER)]
        longer = logsumexp(tensor.stack(ways), axes=[0]) + tensor.take_along_last(tensor.row(chances, time), states)
        return [tensor.select(tensor.expand_dims(time < lengths, 1), tensor.maximum(longer, NEVER), paths)]

    start = tensor.select(is_start, tensor.full(builder, states.shape, 0, logits.dtype), NEVER)
    (paths,) = scf.for_(builder.size(0), builder.size(logits.shape[0]), [start], advance)
    last = tensor.expand_dims(2 * counts, 1)
    return logsumexp(tensor.select((places >= last - 1) & (places <= last), paths, NEVER), axes=[1])


def ctc_loss(logits: Value, lengths: Value, labels: Value, counts: Value) -> Value:
    """For logits [time, batch, classes], whose last class is the blank, and a row of `counts[i]` labels for each.

    A sequence with more labels than times, or with no times, costs 0.
    """
    cost = -_log_likelihood(logits, lengths, labels, counts)
    return tensor.select((counts <= lengths) & (lengths > 0), tensor.select(cost < -NEVER / 2, cost, math.inf), 0)


def ctc_best_path(scores: Value, lengths: Value, blank: Size, merges_repeats: bool) -> tuple[Value, Value, Value]:
    """For scores [batch, time, classes]: the best class at each time, whether it is kept, and the cost of each path."""
    best = tensor.argmax(scores, 2)
    is_used = tensor.arange(scores.builder, scores.shape[1]) < tensor.expand_dims(lengths, 1)
    is_kept = is_used & tensor.ne(best, blank)
    if merges_repeats:
        is_kept &= tensor.ne(best, _shifted(best, 1, -1))
    return best, is_kept, -tensor.reduce_sum(tensor.select(is_used, tensor.reduce_max(scores, axes=[2]), 0), axes=[1])
