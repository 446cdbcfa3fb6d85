"""The general case of batching, which takes any region: a loop over the lanes."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import scf, tensor
from tfc.dialects.core import UNKNOWN, Region, Rewriter, Size, Value

UNEVEN = "the lanes of a vmap must give results of one shape, but lane 0 gives the size {} and lane {} gives {}"


def loop_over_lanes(
    region: Region, count: Size, arguments: Sequence[Value], mask: Value | None = None, parallel: bool = False
) -> Sequence[Value]:
    """Stacks what the region yields for each row of the arguments. Lanes outside `mask` do not run, and give zeros."""
    builder = region.builder
    shapes = [scf.seen_outside(result.type, region).leaf.shape for result in region.results]
    blanks = [
        tensor.full(builder, [count, *(0 if size == UNKNOWN else size for size in shape)], 0, result.dtype)
        for result, shape in zip(region.results, shapes)
    ]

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
