"""Slicing, joining, splitting, reversing and padding."""

from __future__ import annotations

import itertools

from tfc.dialects import tensor
from tfc.dialects.core import Value
from tfc.dialects.tensor.subscripts import Subscript
from tfc.frontends.tensorflow.ops import operands
from tfc.frontends.tensorflow.ops.operands import axis_of, expands, from_front, margins, per_axis, sizes
from tfc.frontends.tensorflow.ops.registry import Node


def subscripts(node: Node, begin: Value, end: Value, strides: Value) -> list[Subscript]:
    """What the inputs and masks of a strided slice spell, as Python would write it."""

    def has(mask: str, position: int) -> bool:
        return bool(node.attr(f"{mask}_mask", 0) >> position & 1)

    starts = sizes(node, begin)
    items: list[Subscript] = []
    for at, (start, stop, step) in enumerate(zip(starts, *(per_axis(node, x, len(starts)) for x in (end, strides)))):
        if has("ellipsis", at) or has("new_axis", at):
            items.append(... if has("ellipsis", at) else None)
        elif has("shrink_axis", at):
            items.append(start)
        else:
            items.append(slice(None if has("begin", at) else start, None if has("end", at) else stop, step))
    return items


@expands("StridedSlice")
def _strided_slice(node: Node, x: Value, begin: Value, end: Value, strides: Value) -> Value:
    return tensor.subscript(x, subscripts(node, begin, end, strides))


@expands("StridedSliceGrad")
def _strided_slice_gradient(node: Node, shape: Value, begin: Value, end: Value, strides: Value, dy: Value) -> Value:
    zeros = tensor.full(node.builder, sizes(node, shape), 0, dy.dtype)
    return tensor.update_subscript(zeros, subscripts(node, begin, end, strides), dy)


@expands("TensorStridedSliceUpdate")
def _strided_slice_update(node: Node, x: Value, begin: Value, end: Value, strides: Value, values: Value) -> Value:
    return tensor.update_subscript(x, subscripts(node, begin, end, strides), values)


@expands("Slice")
def _slice(node: Node, x: Value, begin: Value, counts: Value) -> Value:
    starts = per_axis(node, begin, x.rank)
    shape = [
        count if count == whole else tensor.if_negative(node.builder, count, whole - start, count)
        for whole, start, count in zip(x.shape, starts, per_axis(node, counts, x.rank))
    ]
    return tensor.slice(x, starts=starts, sizes=shape)


@expands("Concat", "ConcatV2")
def _concat(node: Node, first: Value, second: Value, *others: Value) -> Value:
    parts = [first, second, *others]
    axis = parts.pop(0 if node.op == "Concat" else -1)
    return tensor.concat(*parts, axis=axis_of(node, axis, parts[0].rank))


@expands("ConcatOffset")
def _concat_offsets(node: Node, along: Value, first: Value, *others: Value) -> list[Value]:
    rank = len(sizes(node, first))
    axis, lengths = axis_of(node, along, rank), (per_axis(node, shape, rank) for shape in (first, *others))
    starts = [0, *itertools.accumulate(shape[axis] for shape in lengths)][:-1]
    offsets = ([start if at == axis else 0 for at in range(rank)] for start in starts)
    return [tensor.size_vector(node.builder, offset, first.dtype) for offset in offsets]


@expands("ParallelConcat")
def _concat_rows(node: Node, first: Value, *others: Value) -> Value:
    return tensor.concat(first, *others, axis=0)


@expands("Pack")
def _pack(node: Node, first: Value, *others: Value) -> Value:
    if any(part.rank != first.rank for part in others):
        node.refuse(f"the inputs must have one shape, found {[part.type for part in node.inputs]}")
    return tensor.stack([first, *others], from_front(node, node.attr("axis", 0), first.rank + 1))


@expands("Unpack")
def _unpack(node: Node, x: Value) -> list[Value]:
    return operands.unstack(x, from_front(node, node.attr("axis", 0), x.rank), node.attr("num"))


@expands("Split")
def _split_evenly(node: Node, along: Value, x: Value) -> list[Value]:
    axis, count = axis_of(node, along, x.rank), node.attr("num_split")
    if count < 1:
        node.refuse(f"the attribute 'num_split' must be positive, found {count}")
    return tensor.split(x, axis, [tensor.compute_size(node.builder, tensor.floordiv, x.shape[axis], count)] * count)


@expands("SplitV")
def _split_by_sizes(node: Node, x: Value, given: Value, along: Value) -> list[Value]:
    axis, count = axis_of(node, along, x.rank), node.attr("num_split")
    counts = list(tensor.sizes_of(tensor.expect(given, axis=0, size=count)))
    rest = x.shape[axis] - sum(counts) - 1
    if -1 in counts:
        counts[counts.index(-1)] = rest
    elif rest != -1:
        counts = [tensor.if_negative(node.builder, size, rest, size) for size in counts]
    return tensor.split(x, axis, counts)


@expands("ReverseV2")
def _reverse(node: Node, x: Value, axes: Value) -> Value:
    return tensor.reverse(x, [from_front(node, axis, x.rank) for axis in operands.integers(node, axes)])


@expands("Reverse")
def _reverse_flagged(node: Node, x: Value, flags: Value) -> Value:
    if flags.constant is None or flags.shape != (x.rank,):
        node.refuse(f"input 1 must be a constant with a bool for each axis of {x.type}")
    return tensor.reverse(x, [axis for axis, flag in enumerate(flags.constant) if flag])


@expands("ReverseSequence")
def _reverse_sequences(node: Node, x: Value, lengths: Value) -> Value:
    operands.require_rank(node, lengths, 1, exactly=True)
    batch, time = (from_front(node, axis, x.rank) for axis in (node.attr("batch_dim", 0), node.attr("seq_dim")))
    return tensor.reverse_sequences(x, lengths, batch, time)


@expands("Roll")
def _roll(node: Node, x: Value, shifts: Value, axes: Value) -> Value:
    listed = [from_front(node, axis, x.rank) for axis in operands.integers(node, axes)]
    for axis, shift in zip(listed, per_axis(node, shifts, len(listed))):
        x = tensor.roll(x, axis, shift)
    return x


@expands("Pad", "PadV2")
def _pad(node: Node, x: Value, widths: Value, fill: Value | None = None) -> Value:
    return tensor.pad(x, margins(node, widths, x.rank), operands.scalar(node, fill) if fill else 0)


def _mirror_gap(node: Node) -> int:
    """How far from the edge the mirror image starts."""
    return int(operands.option(node, "mode", ["REFLECT", "SYMMETRIC"]) == "REFLECT")


@expands("MirrorPad")
def _mirror_pad(node: Node, x: Value, widths: Value) -> Value:
    gap, pairs = _mirror_gap(node), margins(node, widths, x.rank)
    for whole, pair in zip(x.shape, pairs):
        for width in pair:
            fits = (node.builder.size(width) >= 0) & (
                node.builder.size(width) <= tensor.maximum(node.builder.size(whole - gap), 0)
            )
            tensor.assert_(fits, "a mirrored margin of {} does not fit the size {}", width, whole)
    return tensor.pad_from_edges(x, pairs, "reflect" if gap else "symmetric")


@expands("MirrorPadGrad")
def _mirror_pad_gradient(node: Node, dy: Value, widths: Value) -> Value:
    gap = _mirror_gap(node)
    for axis, (before, after) in enumerate(margins(node, widths, dy.rank)):
        head, dy, tail = tensor.split(dy, axis, [before, dy.shape[axis] - before - after, after])
        for margin, start in ((head, gap), (tail, dy.shape[axis] - gap - after)):
            starts = [start if at == axis else 0 for at in range(dy.rank)]
            dy = tensor.update(dy, tensor.reverse(margin, [axis]), starts=starts, combine="add")
    return dy
