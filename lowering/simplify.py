"""Removes dead code, dead and unchanging carries, and branches that are decided.

Constant folding, common subexpressions and each op's own folds come with rebuilding the function. An op whose
results nobody uses goes even if it could fail; an assertion stays.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tfc.dialects import scf, tensor
from tfc.dialects.core import Function, Op, Region, Rewriter, Value, as_size
from tfc.dialects.core.sizes import is_nonnegative
from tfc.lowering.liveness import find_live

MAX_ROUNDS = 8


def simplify(function: Function) -> Function:
    """Folds constants, shares equal ops, and removes dead code, dead carries and decided branches."""
    live = find_live(function.body)
    for _ in range(MAX_ROUNDS):  # Each round's folds leave ops unused.
        function = _Simplifier(live).function(function)
        live = find_live(function.body)
        if not any(_is_untidy(op, live) for op in function.body.walk()):
            break
    return function


def _is_untidy(op: Op, live: set[Op | Value]) -> bool:
    if loop := scf.Loop.of(op):
        return op not in live or len(_changing_carries(loop, live)) < len(op.results)
    return op not in live or (scf.is_branch(op) and not live.issuperset(op.results))


def _changing_carries(loop: scf.Loop, live: set[Op | Value]) -> list[int]:
    entries = enumerate(zip(loop.op.results, loop.initial, loop.carries, loop.yields))
    return [at for at, (result, first, carry, last) in entries if result in live and last not in (carry, first)]


class _Simplifier(Rewriter):
    def __init__(self, live: set[Op | Value]) -> None:
        super().__init__()
        self.live = live

    def visit(self, op: Op) -> None:
        if op in self.live:
            super().visit(op)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if loop := scf.Loop.of(op):
            return self.loop(loop)
        if scf.is_branch(op):
            return self.branch(op)
        if op.definition is tensor.assertion and (holds := self.value(op.operands[0]).constant) is not None and holds:
            return []
        return self.copy(op)

    def loop(self, loop: scf.Loop) -> Sequence[Value]:
        kept, bounds = _changing_carries(loop, self.live), [self.value(bound) for bound in loop.bounds]
        initial = [self.value(value) for value in loop.initial]
        if bounds and is_nonnegative(as_size(bounds[0]) - as_size(bounds[1])):
            return initial
        if not bounds and _is_false(loop.op.regions[0].results[0]):
            self.inline(loop.op.regions[0], *initial)  # The condition still runs once.
            return initial

        def body(region: Region, *arguments: Value) -> list[Value]:
            index, carries = arguments[: len(arguments) - len(kept)], arguments[len(arguments) - len(kept) :]
            results = self.inline(region, *index, *_merge(initial, kept, carries))
            return [results[at] for at in kept] if region is loop.body else results

        bodies = [partial(body, region) for region in loop.op.regions]
        results = self.builder.emit(loop.op.definition, [*bounds, *(initial[at] for at in kept)], loop.op.attrs, bodies)
        return _merge(initial, kept, results)

    def branch(self, op: Op) -> Sequence[Value]:
        (selector,) = self.operands(op)
        if selector.constant is not None:
            return self.inline(op.regions[scf.chosen_branch(selector.constant.item(), op.definition, len(op.regions))])
        yields = list(zip(*(region.results for region in op.regions)))
        kept = [at for at, result in enumerate(op.results) if result in self.live and len(set(yields[at])) > 1]
        kept = kept if len(op.regions) > 1 else [at for at, result in enumerate(op.results) if result in self.live]

        def body(region: Region) -> list[Value]:
            results = self.inline(region)
            return [results[at] for at in kept]

        results = self.builder.emit(op.definition, [selector], op.attrs, [partial(body, r) for r in op.regions])
        return _merge([self.value(first) for first, *_ in yields], kept, results)


def _is_false(condition: Value) -> bool:
    return condition.constant is not None and not condition.constant


def _merge(others: Sequence[Value], positions: Sequence[int], values: Sequence[Value]) -> list[Value]:
    placed = dict(zip(positions, values))
    return [placed.get(position, other) for position, other in enumerate(others)]
