"""The pass: replaces each `batch.vmap`, innermost first, and chooses how its lanes run."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import batch, scf, tensor
from tfc.dialects.core import UNKNOWN, CompileError, Function, Op, Poly, Rewriter, Size, Value
from tfc.dialects.core.sizes import is_nonnegative, typical
from tfc.lowering.batching.batcher import Batcher
from tfc.lowering.batching.looping import blank_stacks, loop_over_blocks, loop_over_lanes
from tfc.lowering.batching.unpacking import is_small_body, unpack
from tfc.lowering.batching.variation import Variation
from tfc.lowering.nesting import MIN_VECTOR_LANES, Nesting, innermost
from tfc.lowering.requirements import LANES_DIFFERENTIATED, needs
from tfc.lowering.simplify import simplify

LANES_THROUGH_LOOPS = 64
LANES_IN_CACHE = 512
LARGE_LANES = 16
"""The lengths of a block: of small lanes with loops, of small lanes without, and of large ones that stop unevenly."""


@needs(LANES_DIFFERENTIATED)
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

    is_outermost = not nesting.is_inside and not builder.region.depth
    # An inner vmap that runs in blocks already fills the vectors.
    holds_blocks = not shared and any(map(scf.is_parallel, region.walk()))
    if holds_blocks or not variation.runs_in_step:
        if shared:
            tensor.assert_(builder.size(count) > 0, "this vmap needs a lane to give a result that has no axis of lanes")
        stacks = loop_over_lanes(region, count, arguments, parallel=is_outermost)
        return [tensor.row(stack, 0) if at in shared else stack for at, stack in enumerate(stacks)]

    is_small = typical(count) >= MIN_VECTOR_LANES and _gains_by_unpacking(variation)
    variation = unpack(variation) if is_small else variation

    def in_step(lanes: Size, *stacks: Value) -> list[Value]:
        batcher = Batcher(variation, lanes, None, nesting.is_differentiated)
        results = zip(batcher.inline(variation.region, *stacks), variation.region.results)
        return [new if at in shared else batcher.stacked(old) for at, (new, old) in enumerate(results)]

    block = None if shared or nesting.is_differentiated else _block_length(variation, is_small, is_outermost)
    if block and (isinstance(count, Poly) or count > block):
        return loop_over_blocks(variation.region, count, arguments, block, in_step)
    if shared or is_nonnegative(count - 1) or not any(inner.can_fail for inner in region.ops):
        return in_step(count, *arguments)
    return scf.if_(builder.size(count) > 0, lambda: in_step(count, *arguments), lambda: blank_stacks(region, count))


def _gains_by_unpacking(variation: Variation) -> bool:
    """Elementwise ops on tensors of one shape already run along memory."""
    ops = [op for op in variation.region.walk() if variation.involves(op)]
    shapes = {value.shape for op in ops for value in op.results if value in variation.varying}
    return (len(shapes) > 1 or any(map(scf.Loop.of, ops))) and is_small_body(variation)


def _block_length(variation: Variation, is_small: bool, is_outermost: bool) -> int | None:
    """How many lanes go through the whole region together, if not all. A block stops when its own last lane does."""
    region = variation.region
    if any(UNKNOWN in scf.seen_outside(result.type, region).leaf.shape for result in region.results):
        return None
    loops = [op for op in region.walk() if scf.Loop.of(op) and variation.involves(op)]
    if is_small and loops:
        return LANES_THROUGH_LOOPS
    if is_small:
        return LANES_IN_CACHE if is_outermost else None
    return LARGE_LANES if any(map(variation.diverges, loops)) else None
