"""Connectionist temporal classification: the loss, and greedy decoding."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import ad, nn, scans, tensor
from tfc.dialects.core import Size, Value, as_size, i64
from tfc.frontends.tensorflow.ops.layers import ranked
from tfc.frontends.tensorflow.ops.registry import Node, converts


def _lengths(node: Node, position: int) -> Value:
    lengths, times = tensor.cast(ranked(node, position, 1), dtype=i64), node.inputs[0].shape[0]
    tensor.assert_(tensor.all_(lengths <= times), "a sequence length is above the {} times that there are", times)
    return lengths


@converts("CTCGreedyDecoder", outputs=("decoded_indices", "decoded_values", "decoded_shape", "log_probability"))
def _decode_greedily(node: Node) -> list[Value]:
    """The best class at each time, without blanks, as a sparse [batch, longest] tensor."""
    builder, scores = node.builder, ad.stop(tensor.move_axis(ranked(node, 0, 3), 1, 0))
    (batch, _, classes), lengths, blank = scores.shape, _lengths(node, 1), node.attr("blank_index", -1)
    blank = blank + classes if blank < 0 else blank
    best, is_kept, cost = nn.ctc_best_path(scores, lengths, blank, node.attr("merge_repeated", False))
    kept, counts = (
        scans.nonzero(tensor.flatten(is_kept)),
        scans.cumsum(tensor.cast(is_kept, dtype=i64), axis=1),
    )
    rows, columns = tensor.unravel(kept, best.shape)[0], tensor.gather(tensor.flatten(counts), kept) - 1
    shape = tensor.stack([builder.size(batch), tensor.maximum(tensor.reduce_max(counts, axes=[0, 1]), 0)])
    return [
        tensor.stack([rows, columns], 1),
        tensor.gather(tensor.flatten(best), kept),
        shape,
        tensor.expand_dims(cost, 1),
    ]


def _dense_labels(node: Node, batch: Size, blank: Size) -> tuple[Value, Value]:
    """The labels of each sequence in a row, padded with blanks, and how many there are."""
    builder, rows = node.builder, tensor.row(ranked(node, 1, 2), 0, 1)
    values, nothing = tensor.cast(ranked(node, 2, 1), dtype=i64), tensor.full(builder, [batch], 0, i64)
    given = tensor.scatter(nothing, tensor.full(builder, rows.shape, 1, i64), rows, combine="add")
    longest = as_size(tensor.maximum(tensor.reduce_max(given, axes=[0]), 0))
    columns = tensor.arange(builder, rows.shape[0]) - tensor.gather(scans.cumsum(given, axis=0) - given, rows)
    blanks = tensor.broadcast_to(builder.size(blank), [batch * longest])
    flat = tensor.scatter(blanks, tensor.minimum(values, blank), rows * longest + columns)
    labels = tensor.reshape(flat, shape=[batch, longest])
    return labels, tensor.reduce_sum(tensor.cast(labels < blank, dtype=i64), axes=[1])


@converts("CTCLoss", outputs=("loss", "gradient"))
def _loss(node: Node) -> Sequence[Value]:
    for name, supported in (("preprocess_collapse_repeated", False), ("ctc_merge_repeated", True)):
        if node.attr(name, supported) != supported:
            node.refuse(f"the attribute '{name}' is supported only as {str(supported).lower()}")
    logits = ranked(node, 0, 3)
    lengths, (labels, counts) = _lengths(node, 3), _dense_labels(node, logits.shape[1], logits.shape[2] - 1)
    if not node.attr("ignore_longer_outputs_than_inputs", False):
        tensor.assert_(tensor.all_((counts <= lengths) | (lengths < 1)), "a sequence has more labels than times")
    return ad.grad([logits], lambda logits: [nn.ctc_loss(logits, lengths, labels, counts)])
