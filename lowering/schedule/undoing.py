"""Takes groups and ownership out of a program that has been lowered already, so that it can be lowered again."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import func, kernel
from tfc.dialects.core import Function, Op, Rewriter, Value


def unschedule(function: Function) -> Function:
    """Dissolves groups and caches, and drops ownership, which later passes would not keep true."""
    return _Unscheduler().function(function) if any(map(_is_scheduled, function.body.walk())) else function


def _is_scheduled(op: Op) -> bool:
    is_marked = any(op.attrs.get(name) for name in kernel.OWNERSHIP_ATTRIBUTES)
    return is_marked or op.definition in (kernel.group, func.cached, kernel.share, kernel.release)


class _Unscheduler(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if not _is_scheduled(op):
            return self.copy(op)
        if op.definition in (kernel.group, func.cached):
            return self.inline(op.regions[0])
        if op.definition in (kernel.share, kernel.release):
            return self.operands(op)[: len(op.results)]
        attrs = {name: value for name, value in self.attrs(op).items() if name not in kernel.OWNERSHIP_ATTRIBUTES}
        operands = [] if op.definition is kernel.make else self.operands(op)
        return self.builder.emit(op.definition, operands, attrs, self.bodies(op))
