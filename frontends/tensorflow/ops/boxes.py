"""Non-maximum suppression: greedily picks the best box that does not overlap those already picked."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from tfc.dialects import ad, scf, sorting, tensor
from tfc.dialects.core import Operand, Size, Value, as_size, f32, i32, i64
from tfc.frontends.tensorflow.ops.layers import counted, ranked
from tfc.frontends.tensorflow.ops.registry import Node, converts

OUT = -math.inf
"""The score of a box that can no longer be picked."""


def _overlaps(boxes: Value, best: Value) -> Value:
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


def _suppress(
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


def _floats(node: Node, position: int, rank: int) -> Value:
    return ad.stop(tensor.cast(ranked(node, position, rank), dtype=f32))


@converts("NonMaxSuppressionV5", outputs=("selected_indices", "selected_scores", "valid_outputs"))
def _select_boxes(node: Node) -> list[Value]:
    boxes, scores, (limit,) = _floats(node, 0, 2), _floats(node, 1, 1), counted(node, 2, 1)
    settings = [_floats(node, position, 0) for position in range(3, len(node.inputs))]
    defaults = [node.attr("iou_threshold", 0.5), OUT]
    if node.op == "NonMaxSuppressionWithOverlaps":
        table = tensor.expect_shape(boxes, scores.shape * 2)

        def overlaps(best: Value) -> Value:
            return tensor.row(table, tensor.squeeze(best, 0), 1)
    else:
        overlaps = partial(_overlaps, tensor.expect_shape(boxes, [*scores.shape, 4]))
    is_padded = node.attr("pad_to_max_output_size", False)
    room = limit if is_padded else tensor.compute_size(node.builder, tensor.minimum, limit, scores.shape[0])
    indices, picked, count = _suppress(scores, overlaps, room, *settings, *defaults[len(settings) :])
    results = (
        tensor.cast(indices, dtype=i32),
        tensor.cast(tensor.select(picked > OUT, picked, 0), dtype=node.inputs[1].dtype),
    )
    length = limit if is_padded else as_size(count)
    return [*(tensor.slice_axis(result, 0, 0, length) for result in results), tensor.cast(count, dtype=i32)]


@converts("NonMaxSuppressionV4", outputs=("selected_indices", "valid_outputs"))
def _select_and_count(node: Node) -> Any:
    return _select_boxes(node)[::2]


@converts("NonMaxSuppression", "NonMaxSuppressionV2", "NonMaxSuppressionV3", "NonMaxSuppressionWithOverlaps")
def _select_indices(node: Node) -> Any:
    return _select_boxes(node)[0]


@converts("CombinedNonMaxSuppression", outputs=("nmsed_boxes", "nmsed_scores", "nmsed_classes", "valid_detections"))
def _select_by_class(node: Node) -> list[Value]:
    builder, scores = node.builder, tensor.move_axis(_floats(node, 1, 3), 2, 1)
    (batch, classes, count), (limit,), (total,) = scores.shape, counted(node, 2, 1), counted(node, 3, 1)
    boxes = tensor.broadcast_to(tensor.move_axis(_floats(node, 0, 4), 2, 1), [*scores.shape, 4])
    room = tensor.compute_size(builder, tensor.minimum, limit, count)
    indices, picked, _ = _suppress(scores, partial(_overlaps, boxes), room, _floats(node, 4, 0), _floats(node, 5, 0))
    if node.attr("pad_per_class", False):
        total = tensor.compute_size(builder, tensor.minimum, total, limit * classes)

    def pooled(values: Value, fill: float) -> Value:
        """The picks of all classes in a row, with enough blanks after them to fill the result."""
        flat = tensor.reshape(values, shape=[batch, classes * room, *values.shape[3:]])
        return tensor.pad(flat, [(0, total * (axis == 1)) for axis in range(flat.rank)], fill)

    order = sorting.top_indices(pooled(picked, OUT), total)
    best, corners = (
        tensor.gather(values, order, axis=1, batch=1)
        for values in (pooled(picked, OUT), pooled(tensor.gather(boxes, indices, axis=2, batch=2), 0))
    )
    if node.attr("clip_boxes", True):
        corners = tensor.minimum(tensor.maximum(corners, 0), 1)
    is_valid, labels = best > OUT, tensor.cast(order // tensor.maximum(builder.size(room), 1), dtype=f32)
    return [
        tensor.select(tensor.expand_dims(is_valid, 2), corners, 0),
        tensor.select(is_valid, best, 0),
        tensor.select(is_valid, labels, 0),
        tensor.reduce_sum(tensor.cast(is_valid, dtype=i32), axes=[1]),
    ]
