"""`tf.random.Generator`, whose state is a variable: a Philox counter, low half first, and then a key."""

from __future__ import annotations

from tfc.dialects import tensor
from tfc.dialects.core import Value, u64
from tfc.frontends.tensorflow.ops.random import require_philox
from tfc.frontends.tensorflow.state.store import StatefulNode, Variable, stateful

BLOCKS_PER_NUMBER = 256


@stateful("RngReadAndSkip", writes=True)
def _read_and_skip(node: StatefulNode) -> Value:
    variable = node.item(0, Variable, "a variable")
    require_philox(node, node.tensor(1))
    before = tensor.expect_shape(node.state.read(variable), [3])
    low, high, key = (tensor.cast(tensor.row(before, place), dtype=u64) for place in range(3))
    further = low + tensor.cast(node.tensor(2), dtype=u64) * BLOCKS_PER_NUMBER
    after = tensor.stack([further, high + tensor.cast(further < low, dtype=u64), key])
    node.state.store[variable.key] = tensor.cast(after, dtype=before.dtype)
    return before
