"""Non-maximum suppression: greedily picks the best box that does not overlap those already picked."""

from __future__ import annotations

import math
from collections.abc import Callable

from tfc.dialects import scf, tensor
from tfc.dialects.core import (
    Operand,
    Size,
    Value,
    i64,
)

OUT = -math.inf
"""The score of a box that can no longer be picked."""


def box_overlaps(boxes: Value, best: Value) -> Value:
    """The intersection over the union of each box [..., count, 4] with the best in its row [..., 1]."""
    last = boxes.rank - 1
    corners = [tensor.row(boxes, column, last) for column in range(4)]
    common = area = boxes.builder.constant(1, boxes.dtype)
    for ends in (corners[::2], corners[1::2]):
        low, high = tensor.minimum(*ends), tensor.maximum(*ends)
        best_low, best_high = (tensor.take_along_last(end, best) for end in (low, high))
        common = common * tensor.maximum(tensor.minimum(high, best_high) - tensor.maximum(low, best_low), 0)
        area = area * (high - low)
    best_area = tensor.take_along_last(area, best)
    return tensor.select((area > 0) & (best_area > 0), common / (area + best_area - common), 0)


def suppress(
    scores: Value, overlaps: Callable[[Value], Value], limit: Size, most: Operand, least: Operand, sigma: Operand = 0
) -> tuple[Value, Value, Value]:
    """The indices and scores picked from each row, up to `limit` and then 0 and `OUT`; and the length of the longest.

    A box is out once it scores no more than `least`, or overlaps a picked one by more than `most`. With a positive
    `sigma`, an overlap lowers its score instead.
    """
    builder, last = scores.builder, scores.rank - 1
    softness = sigma if isinstance(sigma, Value) else builder.constant(sigma, scores.dtype)

    def remaining(scores: Value) -> Value:
        return tensor.select(scores > least, scores, OUT)

    def pick(count: Value, live: Value, indices: Value, picked: Value) -> list[Value]:
        best = tensor.argmax(live, last)
        overlap = overlaps(tensor.expand_dims(best, last))
        softened = remaining(live * tensor.exp(-0.5 / softness * overlap * overlap))
        lowered = tensor.select(softness > 0, softened, tensor.select(overlap > most, OUT, live))
        return [
            count + 1,
            tensor.expect_shape(tensor.select(tensor.one_hot(best, live.shape[-1]), OUT, lowered), live.shape),
            tensor.update_row(indices, count, best, last),
            tensor.update_row(picked, count, tensor.reduce_max(live, axes=[last]), last),
        ]

    def goes_on(count: Value, live: Value, *results: Value) -> Value:
        return (count < limit) & tensor.reduce_max(live > OUT, axes=range(live.rank))

    shape = [*scores.shape[:-1], limit]
    empty = [tensor.full(builder, shape, 0, i64), tensor.full(builder, shape, OUT, scores.dtype)]
    count, _, indices, picked = scf.while_(builder, [builder.size(0), remaining(scores), *empty], goes_on, pick)
    return indices, picked, count
