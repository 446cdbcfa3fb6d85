"""Greedy CTC decoding."""

from __future__ import annotations

from tfc.dialects import ad, algorithms, tensor
from tfc.dialects.core import Value, i64
from tfc.frontends.tensorflow.ops.layers import ranked
from tfc.frontends.tensorflow.ops.registry import Node, converts


@converts("CTCGreedyDecoder", outputs=("decoded_indices", "decoded_values", "decoded_shape", "log_probability"))
def _decode_greedily(node: Node) -> list[Value]:
    """The best class at each time, without blanks, as a sparse [batch, longest] tensor."""
    builder, scores = node.builder, ad.stop(tensor.move_axis(ranked(node, 0, 3), 1, 0))
    (batch, times, classes), lengths = scores.shape, tensor.cast(ranked(node, 1, 1), dtype=i64)
    tensor.assert_(tensor.all_(lengths <= times), "a sequence length is above the {} times that there are", times)
    best, blank = tensor.argmax(scores, 2), node.attr("blank_index", -1)
    is_used = tensor.arange(builder, times) < tensor.expand_dims(lengths, 1)
    is_kept = is_used & tensor.ne(best, blank + classes if blank < 0 else blank)
    if node.attr("merge_repeated", False):
        is_kept &= tensor.ne(best, tensor.slice_axis(tensor.pad(best, [(0, 0), (1, 0)], -1), 1, 0, times))
    kept, counts = (
        algorithms.nonzero(tensor.flatten(is_kept)),
        algorithms.cumsum(tensor.cast(is_kept, dtype=i64), axis=1),
    )
    rows, columns = algorithms.unravel(kept, best.shape)[0], tensor.gather(tensor.flatten(counts), kept) - 1
    shape = tensor.stack([builder.size(batch), tensor.maximum(tensor.reduce_max(counts, axes=[0, 1]), 0)])
    cost = -tensor.reduce_sum(tensor.select(is_used, tensor.reduce_max(scores, axes=[2]), 0), axes=[1])
    return [
        tensor.stack([rows, columns], 1),
        tensor.gather(tensor.flatten(best), kept),
        shape,
        tensor.expand_dims(cost, 1),
    ]
