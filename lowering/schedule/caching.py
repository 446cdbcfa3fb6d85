"""Moves what depends on the weights alone, such as packs and the scales of batch norms, into one `func.cached`.

The weights are the variables that the function never writes. A value is kept only if it is no larger than those that
it comes from, so narrow weights stay narrow. Assertions on the weights move too, ahead of the kernels that they guard.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tfc.dialects import func, kernel, tensor
from tfc.dialects.core import Function, Op, Region, Rewriter, Value
from tfc.dialects.core.sizes import typical
from tfc.lowering import tuning
from tfc.lowering.requirements import FUSED, PRIMITIVE, needs


def find_weights(function: Function) -> dict[Value, frozenset[Value]]:
    """The values that are the same in every call until a variable is set, each with the variables behind it."""
    written = func.written_variables(function)
    found: dict[Value, frozenset[Value]] = {}
    for op in function.body.ops:
        if op.definition is func.read_op:
            found |= {} if op.attrs["variable"] in written else {op.result: frozenset(op.results)}
        elif _can_move(op) and all(value in found for value in op.inputs):
            found |= dict.fromkeys(op.results, frozenset[Value]().union(*(found[value] for value in op.inputs)))
    return found


def _can_move(op: Op) -> bool:
    """What makes an index safe may be a check that involves the arguments, so no computed index moves."""
    if op.has_effects or (op.regions and not kernel.is_kernel(op)):
        return False
    is_index = [not value.rank and value.dtype.is_integer and value.constant is None for value in op.inputs]
    return not any(is_index) and all(not value.is_list and value.type.leaf.is_static for value in op.results)


def _bytes(values: Iterable[Value]) -> int:
    return sum(typical(value.type.leaf.count) * value.dtype.bytes for value in values)


def _is_worth_keeping(op: Op, variables: frozenset[Value]) -> bool:
    if not variables or not (kernel.is_kernel(op) or op.definition is kernel.pack):
        return False
    # A pack is its operand again, but for the padding of its last strip.
    kept = op.operands if op.definition is kernel.pack else op.results
    return max(_bytes([value]) for value in kept) <= _bytes(variables) + tuning.KEPT_SLACK_BYTES


@needs(*PRIMITIVE, FUSED)
def cache_weights(function: Function) -> Function:
    """Computes what depends only on variables that are never written when they are set, and not on each call."""
    weights = find_weights(function)
    outside: set[Op | Value] = {*function.body.results}
    inside: set[Op | Value] = set()
    kept: list[Value] = []
    for op in reversed(function.body.ops):
        is_fixed = all(value in weights for value in (*op.inputs, *op.results))
        wanted = [result for result in op.results if result in outside]
        if op.definition is tensor.assertion and is_fixed:
            inside.update([op], op.inputs)
        elif not is_fixed or not op.results:
            outside.update([op], op.inputs)
        elif wanted and _is_worth_keeping(op, weights[wanted[0]]):
            inside.update([op], op.inputs)
            kept += reversed(wanted)
        else:
            outside.update([op, *op.inputs] if wanted else ())
            inside.update([op, *op.inputs] if not inside.isdisjoint(op.results) else ())
    return _Cacher(inside, outside, kept[::-1]).function(function) if kept else function


class _Cacher(Rewriter):
    """A cheap op that both sides need is built on both."""

    def __init__(self, inside: set[Op | Value], outside: set[Op | Value], kept: Sequence[Value]) -> None:
        super().__init__()
        self.inside, self.outside, self.kept = inside, outside, kept

    def inline(self, region: Region, *arguments: Value) -> list[Value]:
        if region.depth:
            return super().inline(region, *arguments)
        self.bind(region.arguments, arguments)
        reads = {op: None for op in region.ops if op.definition is func.read_op and op in self.inside}
        for op in reads:
            self.visit(op)

        def body() -> list[Value]:
            inner = Rewriter(self.builder)
            inner.values = dict(self.values)
            for op in region.ops:
                if op in self.inside and op not in reads:
                    inner.visit(op)
            return [inner.value(value) for value in self.kept]

        self.bind(self.kept, self.builder.emit(func.cached, [], bodies=[body]))
        for op in region.ops:
            if op in self.outside and op not in reads:
                self.visit(op)
        return [self.value(result) for result in region.results]
