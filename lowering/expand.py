"""Inlines calls, and replaces composite ops with the primitives that they stand for."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tfc.dialects import func
from tfc.dialects.core import Builder, Function, Op, OpDef, Rewriter, Value


class Expander(Rewriter):
    """Expands each composite op that `keep` does not ask for, and then the composites in its expansion."""

    def __init__(self, keep: Callable[[OpDef], bool], builder: Builder | None = None) -> None:
        super().__init__(builder)
        self.keep = keep

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.definition is func.call:
            return self.inline(op.attrs["callee"].body, *self.operands(op))
        if op.definition.expand is None or self.keep(op.definition):
            return self.copy(op)
        with self.builder.nested() as scratch:
            results = op.definition.expand(*self.operands(op), **self.attrs(op))
            scratch.results = [results] if isinstance(results, Value) else list(results)
        return Expander(self.keep, self.builder).inline(scratch)


def _expand(function: Function, keep: Callable[[OpDef], bool]) -> Function:
    definitions = {op.definition for op in function.body.walk()}
    if func.call in definitions or any(definition.expand and not keep(definition) for definition in definitions):
        return Expander(keep).function(function)
    return function


def inline_calls(function: Function) -> Function:
    """Replaces each call with its function's body."""
    return _expand(function, keep=lambda definition: True)


def expand_underived(function: Function) -> Function:
    """Expands the composite ops that have no derivative rule of their own."""
    return _expand(function, keep=lambda definition: definition.has_derivative)


def expand_unevaluated(function: Function) -> Function:
    """Expands the composite ops that have no reference meaning of their own."""
    return _expand(function, keep=lambda definition: definition.evaluate is not None)


def expand_all(function: Function) -> Function:
    """Replaces every composite op with primitives."""
    return _expand(function, keep=lambda definition: False)
