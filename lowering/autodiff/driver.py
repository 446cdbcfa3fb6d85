"""The pass: replaces each `ad.grad`, innermost first, with a forward pass that tapes and a reverse pass."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import ad, tensor
from tfc.dialects.core import Function, Op, Region, Rewriter, Value
from tfc.lowering.autodiff.activity import Activity
from tfc.lowering.autodiff.prepare import Preparer
from tfc.lowering.autodiff.recording import Recorder
from tfc.lowering.autodiff.reverse import Reverse
from tfc.lowering.autodiff.tapes import Tapes
from tfc.lowering.complex import split_complex
from tfc.lowering.expand import expand_underived, inline_calls
from tfc.lowering.simplify import simplify


def differentiate(function: Function) -> Function:
    """Removes every op of the `ad` dialect."""
    function = inline_calls(function)
    while _has_gradient(function.body):
        function = simplify(_Differentiator().function(expand_underived(split_complex(function))))
    if any(op.definition in (ad.stop, ad.custom_op) for op in function.body.walk()):
        return _Unmarker().function(function)
    return function


def _has_gradient(region: Region) -> bool:
    return any(op.definition is ad.grad_op for op in region.walk())


class _Differentiator(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.definition is not ad.grad_op or _has_gradient(op.regions[0]):
            return self.copy(op)
        builder, operands = self.builder, self.operands(op)
        preparer = Preparer(builder, Activity(op.regions[0]), op.attrs["remat"])
        preparer.values = self.values
        region = builder.build_region([operand.type for operand in operands], preparer.bodies(op)[0])

        activity = Activity(region)
        forward = Recorder(builder, Tapes(region, activity, preparer.segments))
        results = forward.inline(region, *operands)

        forward.is_replaying = True
        reverse = Reverse(forward, activity)
        reverse.give(region.results, [tensor.full(builder, results[0].shape, 1, results[0].dtype)])
        reverse.run(region)
        return [*results, *reverse.take_all(region.arguments)]


class _Unmarker(Rewriter):
    """Once no gradient is left, `ad.stop` and `ad.custom` are their operands."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        return self.operands(op)[: len(op.results)] if op.definition in (ad.stop, ad.custom_op) else self.copy(op)
