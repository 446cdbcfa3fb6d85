"""Makes constants of the variables that a module never writes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tfc.dialects import func
from tfc.dialects.core import Array, Module, Op, Rewriter, Value


def freeze_variables(module: Module) -> Module:
    ops = [op for function in module.functions.values() for op in function.body.ops]
    changing = {func.RANDOM_STATE, *(op.attrs["variable"] for op in ops if op.definition is func.write_op)}
    frozen = {name: array for name, array in module.variables.items() if name not in changing}
    functions = {
        # A function that is called uses no variables, so it stays the one that its callers name.
        name: _Freezer(frozen).function(function) if any(_reads(op, frozen) for op in function.body.ops) else function
        for name, function in module.functions.items()
    }
    kept = {name: array for name, array in module.variables.items() if name in changing}
    return replace(module, functions=functions, variables=kept)


def _reads(op: Op, frozen: Mapping[str, Array]) -> bool:
    return op.definition is func.read_op and op.attrs["variable"] in frozen


class _Freezer(Rewriter):
    def __init__(self, frozen: Mapping[str, Array]) -> None:
        super().__init__()
        self.frozen = frozen

    def rewrite(self, op: Op) -> Sequence[Value]:
        return [self.builder.constant(self.frozen[op.attrs["variable"]])] if _reads(op, self.frozen) else self.copy(op)
