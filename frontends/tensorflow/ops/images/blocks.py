"""Ops that move blocks of space into the batch or the depth, and back."""

from __future__ import annotations

from collections.abc import Callable

from tfc.dialects import image, tensor
from tfc.dialects.core import (
    Value,
)
from tfc.frontends.tensorflow.ops import operands
from tfc.frontends.tensorflow.ops.operands import expands, require_rank
from tfc.frontends.tensorflow.ops.registry import Node


def _blocks(node: Node, x: Value, given: Value | None = None) -> list[int]:
    blocks = operands.integers(node, given) if given else [node.attr("block_size")] * 2
    if min(blocks, default=1) < 1:
        node.refuse(f"the sizes of a block must be positive, found {blocks}")
    require_rank(node, x, 1 + len(blocks))
    return blocks


@expands("SpaceToBatch", move=image.space_to_batch)
@expands("BatchToSpace", move=image.batch_to_space)
def _square_blocks(node: Node, x: Value, widths: Value, *, move: Callable[..., Value]) -> Value:
    return move(x, _blocks(node, x), operands.margins(node, widths, 2))


@expands("SpaceToBatchND", move=image.space_to_batch)
@expands("BatchToSpaceND", move=image.batch_to_space)
def _shaped_blocks(node: Node, x: Value, shape: Value, widths: Value, *, move: Callable[..., Value]) -> Value:
    blocks = _blocks(node, x, shape)
    return move(x, blocks, operands.margins(node, widths, len(blocks)))


@expands("SpaceToDepth", "DepthToSpace")
def _depth_blocks(node: Node, x: Value) -> Value:
    require_rank(node, x, 4, exactly=True)
    channels = operands.option(node, "data_format", ["NHWC", "NCHW"], "NHWC").index("C")
    move = image.space_to_depth if node.op == "SpaceToDepth" else image.depth_to_space
    return tensor.move_axis(move(tensor.move_axis(x, channels, 3), _blocks(node, x)[0]), 3, channels)
