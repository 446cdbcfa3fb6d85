"""Non-maximum suppression."""

from __future__ import annotations

from functools import partial
from typing import Any

from tfc.dialects import ad, sorting, tensor
from tfc.dialects.core import (
    Value,
    as_size,
    f32,
    i32,
)
from tfc.dialects.image.boxes import OUT, box_overlaps, suppress
from tfc.frontends.tensorflow.ops.layers import counted, ranked
from tfc.frontends.tensorflow.ops.registry import Node, converts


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
        overlaps = partial(box_overlaps, tensor.expect_shape(boxes, [*scores.shape, 4]))
    is_padded = node.attr("pad_to_max_output_size", False)
    room = limit if is_padded else tensor.compute_size(node.builder, tensor.minimum, limit, scores.shape[0])
    indices, picked, count = suppress(scores, overlaps, room, *settings, *defaults[len(settings) :])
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
    indices, picked, _ = suppress(scores, partial(box_overlaps, boxes), room, _floats(node, 4, 0), _floats(node, 5, 0))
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
