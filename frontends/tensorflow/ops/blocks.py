"""Ops that move blocks of space into the batch or the depth, and back."""

from __future__ import annotations

from tfc.dialects import tensor
from tfc.dialects.core import Size, Value, product
from tfc.frontends.tensorflow.ops import operands
from tfc.frontends.tensorflow.ops.operands import expands, require_rank
from tfc.frontends.tensorflow.ops.registry import Node


def _blocks(node: Node, x: Value, given: Value | None = None) -> list[int]:
    blocks = operands.integers(node, given) if given else [node.attr("block_size")] * 2
    if min(blocks, default=1) < 1:
        node.refuse(f"the sizes of a block must be positive, found {blocks}")
    require_rank(node, x, 1 + len(blocks))
    return blocks


def _divided(x: Value, axis: int, divisor: Size) -> Size:
    """The reshape that follows checks that nothing is left over."""
    return tensor.compute_size(x.builder, tensor.floordiv, x.shape[axis], divisor)


def _space_to_batch(node: Node, x: Value, blocks: list[int], widths: Value) -> Value:
    end, rest = 1 + 2 * len(blocks), x.shape[1 + len(blocks) :]
    x = tensor.pad(x, [(0, 0), *operands.margins(node, widths, len(blocks)), *[(0, 0)] * len(rest)])
    counts = [_divided(x, axis, block) for axis, block in enumerate(blocks, 1)]
    split = tensor.reshape(x, shape=[x.shape[0], *(size for pair in zip(counts, blocks) for size in pair), *rest])
    moved = tensor.transpose(split, axes=[*range(2, end, 2), 0, *range(1, end, 2), *range(end, split.rank)])
    return tensor.reshape(moved, shape=[product(blocks) * x.shape[0], *counts, *rest])


def _batch_to_space(node: Node, x: Value, blocks: list[int], crops: Value) -> Value:
    count, batch = len(blocks), _divided(x, 0, product(blocks))
    split = tensor.reshape(x, shape=[*blocks, batch, *x.shape[1:]])
    pairs = (axis for at in range(count) for axis in (count + 1 + at, at))
    moved = tensor.transpose(split, axes=[count, *pairs, *range(2 * count + 1, split.rank)])
    space = [size * block for size, block in zip(x.shape[1:], blocks)]
    x = tensor.reshape(moved, shape=[batch, *space, *x.shape[1 + count :]])
    for axis, (before, after) in enumerate(operands.margins(node, crops, count), 1):
        x = tensor.slice_axis(x, axis, before, x.shape[axis] - before - after)
    return x


@expands("SpaceToBatch", "BatchToSpace")
def _square_blocks(node: Node, x: Value, widths: Value) -> Value:
    return (_space_to_batch if node.op == "SpaceToBatch" else _batch_to_space)(node, x, _blocks(node, x), widths)


@expands("SpaceToBatchND", "BatchToSpaceND")
def _shaped_blocks(node: Node, x: Value, shape: Value, widths: Value) -> Value:
    move = _space_to_batch if node.op == "SpaceToBatchND" else _batch_to_space
    return move(node, x, _blocks(node, x, shape), widths)


@expands("SpaceToDepth", "DepthToSpace")
def _depth_blocks(node: Node, x: Value) -> Value:
    require_rank(node, x, 4, exactly=True)
    channels = operands.option(node, "data_format", ["NHWC", "NCHW"], "NHWC").index("C")
    block, x = _blocks(node, x)[0], tensor.move_axis(x, channels, 3)
    batch, height, width, depth = x.shape
    if node.op == "SpaceToDepth":
        height, width = _divided(x, 1, block), _divided(x, 2, block)
        split, joined = [height, block, width, block, depth], [height, width, block * block * depth]
    else:
        depth = _divided(x, 3, block * block)
        split, joined = [height, width, block, block, depth], [height * block, width * block, depth]
    moved = tensor.transpose(tensor.reshape(x, shape=[batch, *split]), axes=[0, 1, 3, 2, 4, 5])
    return tensor.move_axis(tensor.reshape(moved, shape=[batch, *joined]), 3, channels)
