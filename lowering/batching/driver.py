"""The pass: replaces each `batch.vmap`, innermost first, and chooses how its lanes run."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import batch, scf, tensor
from tfc.dialects.core import UNKNOWN, CompileError, Function, Op, Region, Rewriter, Size, Value
from tfc.dialects.core.sizes import is_nonnegative
from tfc.lowering.batching.batcher import Batcher
from tfc.lowering.batching.looping import loop_over_lanes
from tfc.lowering.batching.variation import Variation
from tfc.lowering.nesting import Nesting, innermost
from tfc.lowering.simplify import simplify


def batch_lanes(function: Function) -> Function:
    """Replaces each `batch.vmap` with ops on all of its lanes at once, or with a loop over them."""
    while found := innermost(function.body, [batch.vmap_op]):
        function = simplify(_Mapper(found).function(function))
    return function


class _Mapper(Rewriter):
    def __init__(self, found: dict[Op, Nesting]) -> None:
        super().__init__()
        self.found = found

    def rewrite(self, op: Op) -> Sequence[Value]:
        return lower_vmap(self, op, self.found[op]) if op in self.found else self.copy(op)


def lower_vmap(rewriter: Rewriter, op: Op, nesting: Nesting) -> Sequence[Value]:
    """Builds what replaces a `batch.vmap` that holds no other transform."""
    builder, count, shared = rewriter.builder, rewriter.size(op.attrs["count"]), op.attrs["shared"]
    arguments = [tensor.expect(x, axis=0, size=count) for x in rewriter.operands(op)]
    tensor.assert_(builder.size(count) >= 0, "the number of lanes {} is negative", count)
    region = builder.build_region([batch.lane_type(x) for x in arguments], rewriter.bodies(op)[0])
    variation = Variation(region)
    for position in shared:
        if region.results[position] in variation.varying:
            message = (
                f"result {position + 1} of a vmap differs from lane to lane, but is declared to be the same in all"
            )
            raise CompileError(f"{message}; give it an axis in `out_axes` in place of None", op.location)

    if not variation.runs_in_step:
        if shared:
            tensor.assert_(builder.size(count) > 0, "this vmap needs a lane to give a result that has no axis of lanes")
        stacks = loop_over_lanes(region, count, arguments, parallel=not nesting.is_inside and not builder.region.depth)
        return [tensor.row(stack, 0) if at in shared else stack for at, stack in enumerate(stacks)]

    def in_step() -> list[Value]:
        batcher = Batcher(variation, count, None, nesting.is_differentiated)
        results = batcher.inline(region, *arguments)
        return [x if at in shared else batcher.stacked(old) for at, (x, old) in enumerate(zip(results, region.results))]

    if shared or is_nonnegative(count - 1) or not any(inner.can_fail for inner in region.ops):
        return in_step()
    return scf.if_(builder.size(count) > 0, in_step, lambda: _no_lanes(region, count))


def _no_lanes(region: Region, count: Size) -> list[Value]:
    """With no lanes nothing runs, not even what they would share."""
    types = [scf.seen_outside(result.type, region).leaf for result in region.results]
    shapes = [[0 if size == UNKNOWN else size for size in type.shape] for type in types]
    return [tensor.full(region.builder, [count, *shape], 0, type.dtype) for type, shape in zip(types, shapes)]
