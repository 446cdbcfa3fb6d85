"""What the neural-network ops share: data formats, window attributes, and gradients that follow from the op itself."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import nn, tensor
from tfc.dialects.core import Shape, Value
from tfc.frontends.tensorflow.ops.operands import option
from tfc.frontends.tensorflow.ops.registry import Node

CHANNELS_FIRST = ("NCHW", "NCDHW", "CHANNELS_FIRST")
CHANNELS_LAST = ("NHWC", "NDHWC", "CHANNELS_LAST")


def ranked(node: Node, position: int, *ranks: int) -> Value:
    value: Value = node.inputs[position]
    if value.rank not in ranks:
        node.refuse(f"input {position} must have the rank {' or '.join(map(str, ranks))}, found {value.type}")
    return value


def counted(node: Node, position: int, count: int) -> Shape:
    value: Value = node.inputs[position]
    if value.rank == 1 and value.dtype.is_integer and not value.type.leaf.is_static:
        return tensor.sizes_of(tensor.expect_shape(value, [count]))
    sizes = node.sizes(position)
    if len(sizes) != count:
        node.refuse(f"input {position} must hold {count} sizes, found {len(sizes)}")
    return sizes


def channel_axis(node: Node, rank: int) -> int:
    if rank < 2:
        node.refuse(f"the input needs a batch axis and a channel axis, found the rank {rank}")
    return 1 if option(node, "data_format", CHANNELS_LAST + CHANNELS_FIRST, "NHWC") in CHANNELS_FIRST else rank - 1


def masked(cotangent: Value, passes: Value) -> Value:
    """TensorFlow's gradient ops multiply by their masks, so an infinity or a NaN does not stop at one."""
    return cotangent * tensor.cast(passes, dtype=cotangent.dtype)


def other_axes(x: Value, axis: int) -> list[int]:
    return [other for other in range(x.rank) if other != axis]


def with_channels_of(vector: Value, x: Value, axis: int) -> Value:
    """`x`, with the number of its channels in its type if the vector's type has it."""
    return tensor.expect(x, axis=axis, size=vector.shape[0]) if vector.type.leaf.is_static else x


def per_channel(vector: Value, x: Value, axis: int) -> Value:
    """A vector with an element for each channel, shaped to broadcast against `x`."""
    return tensor.reshape(vector, shape=[x.shape[axis], *[1] * (x.rank - axis - 1)])


def along(node: Node, name: str, axes: Sequence[int], rank: int, given: Sequence[int] | None = None) -> list[int]:
    """The items at `axes` of an attribute that has one for every axis, where the others must be 1."""
    items = list(node.attr(name) if given is None else given)
    if len(items) != rank or min(items) < 1 or any(item != 1 for axis, item in enumerate(items) if axis not in axes):
        node.refuse(f"'{name}' must be {rank} positive numbers, with 1 off the axes {list(axes)}, found {items}")
    return [items[axis] for axis in axes]


def padding(node: Node, axes: Sequence[int], rank: int) -> nn.Padding:
    kind = option(node, "padding", ("SAME", "VALID", "EXPLICIT"))
    if kind != "EXPLICIT":
        return kind
    widths = list(node.attr("explicit_paddings"))
    if len(widths) != 2 * rank or any(width for at, width in enumerate(widths) if at // 2 not in axes):
        node.refuse(f"'explicit_paddings' must be {rank} pairs, with 0 off the axes {list(axes)}, found {widths}")
    return [(widths[2 * axis], widths[2 * axis + 1]) for axis in axes]
