"""A function that is traced once, and can then be built as often as a transform needs it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tfc.dialects.core import Rewriter, Value
from tfc.frontends.python import trees
from tfc.frontends.python.context import current
from tfc.frontends.python.operands import traced
from tfc.frontends.python.tracer import Tracer


class Recording:
    """`function` takes a value like each of `leaves`, and returns a nest of outputs and a nest of aux."""

    def __init__(self, function: Callable[[Sequence[Value]], tuple[Any, Any]], leaves: Sequence[Tracer]) -> None:
        trace = current()
        self.operands = [leaf.value for leaf in leaves]
        with trace.builder.nested() as self.region, trace.differentiated(1):
            output, aux = function([trace.builder.argument(operand.type) for operand in self.operands])
            outputs, self.structure = trees.flatten(trees.map_leaves(traced, output))
            others, self._aux_structure = trees.flatten(trees.map_leaves(traced, aux))
            self.region.results = [leaf.value for leaf in (*outputs, *others)]
        self._weak = [leaf.weak for leaf in (*outputs, *others)]
        self.outputs = self.region.results[: len(outputs)]

    def build(self, *arguments: Value) -> list[Value]:
        """The outputs and then the aux."""
        return Rewriter(self.region.builder).inline(self.region, *arguments)

    def build_outputs(self, *arguments: Value) -> list[Value]:
        return self.build(*arguments)[: len(self.outputs)]

    def nest(self, values: Sequence[Value]) -> Any:
        """The function's output, with these values as its leaves."""
        return trees.unflatten(self.structure, map(Tracer, values, self._weak))

    def aux(self, results: Sequence[Value]) -> Any:
        """The aux, from all that `build` gives."""
        count = len(self.outputs)
        return trees.unflatten(self._aux_structure, map(Tracer, results[count:], self._weak[count:]))
