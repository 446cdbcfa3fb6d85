"""Loops over the lanes of a region: one lane at a time, which takes any region, or a block of them at a time."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import kernel, scf, tensor
from tfc.dialects.core import UNKNOWN, Body, Poly, Region, Rewriter, Size, Value, as_size

UNEVEN = "the lanes of a vmap must give results of one shape, but lane 0 gives the size {} and lane {} gives {}"


def blank_stacks(region: Region, count: Size) -> list[Value]:
    """Zeros for each of the region's results in each lane. A size that only running it would show is 0."""
    types = [scf.seen_outside(result.type, region).leaf for result in region.results]
    shapes = [[0 if size == UNKNOWN else size for size in type.shape] for type in types]
    return [tensor.full(region.builder, [count, *shape], 0, type.dtype) for type, shape in zip(types, shapes)]


def loop_over_blocks(
    region: Region, count: Size, arguments: Sequence[Value], length: int, in_step: Body
) -> Sequence[Value]:
    """`in_step(lanes, *arguments)` batches the region for one block. Threads share out the blocks."""
    builder = region.builder

    def run_block(block: Value, *stacks: Value) -> list[Value]:
        start = first = as_size(block) * length
        lanes: Size = length
        if isinstance(count, Poly):
            lanes = as_size(tensor.maximum(tensor.minimum(builder.size(count - start), length), 0))
        elif count % length:
            # The last block starts early, so that all have one length. It keeps only the lanes that are its own.
            first = as_size(tensor.minimum(builder.size(start), count - length))
        parts = in_step(lanes, *(tensor.slice_axis(x, 0, first, lanes) for x in arguments))
        own = (tensor.slice_axis(part, 0, start - first, lanes + first - start) for part in parts)
        return [tensor.update(x, part, starts=[start, *[0] * (x.rank - 1)]) for x, part in zip(stacks, own)]

    blocks = builder.size(count + length - 1) // length
    wholes = [builder.emit(kernel.allocate, (), {"type": blank.type})[0] for blank in blank_stacks(region, count)]
    operands = [builder.size(0), blocks, *wholes]
    return builder.emit(scf.for_op, operands, {"parallel": True}, [run_block])


def loop_over_lanes(
    region: Region, count: Size, arguments: Sequence[Value], mask: Value | None = None, parallel: bool = False
) -> Sequence[Value]:
    """Stacks what the region yields for each row of the arguments. Lanes outside `mask` do not run, and give zeros."""
    builder = region.builder
    shapes = [scf.seen_outside(result.type, region).leaf.shape for result in region.results]
    blanks = blank_stacks(region, count)

    def run_lane(lane: Value, *stacks: Value) -> Sequence[Value]:
        def run() -> list[Value]:
            rows = Rewriter(builder).inline(region, *(tensor.row(x, lane) for x in arguments))
            return [
                tensor.update_row(_sized_for(row, lane, stack) if UNKNOWN in shape else stack, lane, row)
                for row, stack, shape in zip(rows, stacks, shapes)
            ]

        return scf.if_(tensor.row(mask, lane), run, lambda: stacks) if mask else run()

    attrs = {"parallel": parallel and not any(UNKNOWN in shape for shape in shapes)}
    return builder.emit(scf.for_op, [builder.size(0), builder.size(count), *blanks], attrs, [run_lane])


def _sized_for(row: Value, lane: Value, stack: Value) -> Value:
    """Where only running a lane shows a result's shape, the first lane sets it for the others."""
    builder = row.builder

    def checked() -> list[Value]:
        for first, own in zip(stack.shape[1:], row.shape):
            tensor.assert_(tensor.eq(builder.size(first), own), UNEVEN, first, lane, own)
        return [stack]

    return scf.if_(lane > 0, checked, lambda: [tensor.full(builder, [stack.shape[0], *row.shape], 0, row.dtype)])[0]
