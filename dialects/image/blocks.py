"""Moving blocks of space into the batch or the channels, and back."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import tensor
from tfc.dialects.core import (
    Size,
    Value,
    product,
)


def _divided(x: Value, axis: int, divisor: Size) -> Size:
    """The reshape that follows checks that nothing is left over."""
    return tensor.compute_size(x.builder, tensor.floordiv, x.shape[axis], divisor)


def space_to_batch(x: Value, blocks: list[int], widths: Sequence[tuple[Size, Size]]) -> Value:
    end, rest = 1 + 2 * len(blocks), x.shape[1 + len(blocks) :]
    x = tensor.pad(x, [(0, 0), *widths, *[(0, 0)] * len(rest)])
    counts = [_divided(x, axis, block) for axis, block in enumerate(blocks, 1)]
    split = tensor.reshape(x, shape=[x.shape[0], *(size for pair in zip(counts, blocks) for size in pair), *rest])
    moved = tensor.transpose(split, axes=[*range(2, end, 2), 0, *range(1, end, 2), *range(end, split.rank)])
    return tensor.reshape(moved, shape=[product(blocks) * x.shape[0], *counts, *rest])


def batch_to_space(x: Value, blocks: list[int], crops: Sequence[tuple[Size, Size]]) -> Value:
    count, batch = len(blocks), _divided(x, 0, product(blocks))
    split = tensor.reshape(x, shape=[*blocks, batch, *x.shape[1:]])
    pairs = (axis for at in range(count) for axis in (count + 1 + at, at))
    moved = tensor.transpose(split, axes=[count, *pairs, *range(2 * count + 1, split.rank)])
    space = [size * block for size, block in zip(x.shape[1:], blocks)]
    x = tensor.reshape(moved, shape=[batch, *space, *x.shape[1 + count :]])
    for axis, (before, after) in enumerate(crops, 1):
        x = tensor.slice_axis(x, axis, before, x.shape[axis] - before - after)
    return x


def space_to_depth(x: Value, block: int, channels_outermost: bool = False) -> Value:
    """For [batch, height, width, channels]. The new channels run through (row, column, channel), or with the
    channel outermost."""
    batch, height, width, depth = x.shape[0], _divided(x, 1, block), _divided(x, 2, block), x.shape[3]
    split = tensor.reshape(x, shape=[batch, height, block, width, block, depth])
    moved = tensor.transpose(split, axes=[0, 1, 3, 5, 2, 4] if channels_outermost else [0, 1, 3, 2, 4, 5])
    return tensor.reshape(moved, shape=[batch, height, width, block * block * depth])


def depth_to_space(x: Value, block: int, channels_outermost: bool = False) -> Value:
    """The inverse of `space_to_depth`."""
    (batch, height, width, _), depth = x.shape, _divided(x, 3, block * block)
    parts = [depth, block, block] if channels_outermost else [block, block, depth]
    split = tensor.reshape(x, shape=[batch, height, width, *parts])
    moved = tensor.transpose(split, axes=[0, 1, 4, 2, 5, 3] if channels_outermost else [0, 1, 3, 2, 4, 5])
    return tensor.reshape(moved, shape=[batch, height * block, width * block, depth])
