"""Who uses each value of a fused function, and a rewriter that leaves out what fusion left unused."""

from __future__ import annotations

from collections import defaultdict

from tfc.dialects import kernel
from tfc.dialects.core import Builder, Op, Region, Rewriter, Value


class Users:
    def __init__(self, body: Region) -> None:
        self.of: dict[Value, list[Op | Region]] = defaultdict(list)
        """The ops that use a value and the regions that yield it. A kernel stands for the ops of its body."""
        self.unused: set[Op] = set()
        """Views that only loads went through, and constants that were folded into others."""
        self._region(body)

    def _region(self, region: Region) -> None:
        for value in region.results:
            self.of[value].append(region)
        for op in reversed(region.ops):
            if (op.definition is kernel.view or op.definition.is_constant) and not self.of[op.result]:
                self.unused.add(op)
                continue
            for value in op.inputs if kernel.is_kernel(op) else (*op.operands, *op.size_inputs()):
                self.of[value].append(op)
            for inner in () if kernel.is_kernel(op) else op.regions:
                self._region(inner)


class TidyRewriter(Rewriter):
    def __init__(self, users: Users, builder: Builder | None = None) -> None:
        super().__init__(builder)
        self.users = users

    def visit(self, op: Op) -> None:
        if op not in self.users.unused:
            super().visit(op)
