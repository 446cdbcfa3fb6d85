"""The passes: they replace each derivative, innermost first, with the ops that compute it."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from tfc.dialects import ad, scf, tensor
from tfc.dialects.core import Function, Op, OpDef, Rewriter, Value
from tfc.lowering.autodiff.activity import Activity
from tfc.lowering.autodiff.forward import Forward
from tfc.lowering.autodiff.prepare import Preparer
from tfc.lowering.autodiff.recording import Recorder
from tfc.lowering.autodiff.reverse import Reverse
from tfc.lowering.autodiff.tapes import Tapes
from tfc.lowering.batching import lower_vmap
from tfc.lowering.complex import split_complex
from tfc.lowering.expand import expand_underived, inline_calls
from tfc.lowering.nesting import MIN_VECTOR_LANES, Nesting, innermost
from tfc.lowering.simplify import simplify

MARKS = (ad.stop, *ad.CUSTOM)


def differentiate(function: Function) -> Function:
    """Removes every op of the `ad` dialect, and each `vmap` inside a derivative."""
    function = _lower(function, ad.DERIVATIVES)
    return _Unmarker().function(function) if any(op.definition in MARKS for op in function.body.walk()) else function


def push_tangents(function: Function) -> Function:
    """Forward mode alone: replaces each `ad.jvp`, and the transforms inside it."""
    return _lower(function, [ad.jvp_op])


def _lower(function: Function, wanted: Collection[OpDef]) -> Function:
    function = inline_calls(function)
    while innermost(function.body, wanted):
        function = expand_underived(split_complex(function))
        function = simplify(_Differentiator(innermost(function.body, wanted)).function(function))
    return function


class _Differentiator(Rewriter):
    def __init__(self, found: dict[Op, Nesting]) -> None:
        super().__init__()
        self.found = found

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.found:
            return self.copy(op)
        if op.definition is ad.grad_op:
            return self.reverse_mode(op)
        return self.forward_mode(op) if op.definition is ad.jvp_op else lower_vmap(self, op, self.found[op])

    def forward_mode(self, op: Op) -> Sequence[Value]:
        operands, count = self.operands(op), len(op.operands) // 2
        region = self.builder.build_region([operand.type for operand in operands[:count]], self.bodies(op)[0])
        forward = Forward(self.builder, Activity(region, len(region.results)))
        results = forward.run(region, operands[:count], range(count), operands[count:])
        return [*results, *forward.take_all([result for result in region.results if result.dtype.is_float])]

    def reverse_mode(self, op: Op) -> Sequence[Value]:
        builder, operands = self.builder, self.operands(op)
        preparer = Preparer(builder, Activity(op.regions[0]), op.attrs["remat"])
        preparer.values = self.values
        region = builder.build_region([operand.type for operand in operands], preparer.bodies(op)[0])

        activity = Activity(region)
        # Under vmap a flat tape would put each lane's trips side by side, where a list keeps each trip's lanes so.
        # But lanes that part ways cannot share a list.
        may_diverge = any(inner.definition is scf.while_op or scf.is_branch(inner) for inner in region.walk())
        may_flatten = self.found[op].lanes < MIN_VECTOR_LANES or may_diverge
        forward = Recorder(builder, Tapes(region, activity, preparer.segments, may_flatten))
        results = forward.inline(region, *operands)

        forward.is_replaying = True
        reverse = Reverse(forward, activity)
        reverse.give(region.results, [tensor.full(builder, results[0].shape, 1, results[0].dtype)])
        reverse.run(region)
        return [*results, *reverse.take_all(region.arguments)]


class _Unmarker(Rewriter):
    """Once no derivative is left, `ad.stop` and the custom rules are their operands."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        return self.operands(op)[: len(op.results)] if op.definition in MARKS else self.copy(op)
