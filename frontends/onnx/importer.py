"""Imports an ONNX model as a module."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from tfc.dialects import func
from tfc.dialects.core import Array, Builder, LoadError, Location, Module, TensorType, Value, suggest
from tfc.frontends.feeds import Declared, Types, frozen, in_file, input_type, rank_is_needed, untyped_constant
from tfc.frontends.onnx.graphs import sources_of
from tfc.frontends.onnx.items import Item, describe
from tfc.frontends.onnx.models import Model, read_model
from tfc.frontends.onnx.support import count_nodes, refuse_unsupported
from tfc.frontends.onnx.translator import Scope, Translation

MAX_REBUILDS = 40
"""How often the average node may be built while the types of loops settle."""
SPARE_STEPS = 20_000
MAX_ATTEMPTS = 16
"""How many combinations of guesses at ranks are tried."""


def import_model(
    source: Path | onnx.ModelProto,
    *,
    inputs: Iterable[str] | Types | None = None,
    outputs: Sequence[str] | None = None,
    constants: Mapping[str, Any] | None = None,
    ranks: Mapping[str, int] | None = None,
) -> Module:
    """A module whose `@main` takes `inputs` and gives `outputs`, by default the graph's own.

    `ranks` settles the rank of inputs for which neither the graph nor `inputs` does.
    """
    with in_file(source if isinstance(source, Path) else None):
        return _Import(read_model(source), inputs, outputs, constants or {}).module(ranks or {})


class _Import:
    def __init__(
        self,
        model: Model,
        inputs: Iterable[str] | Types | None,
        outputs: Sequence[str] | None,
        constants: Mapping[str, Any],
    ) -> None:
        self.model, graph = model, model.graph
        self.given: Types = inputs if isinstance(inputs, Mapping) else {}
        self.outputs = graph.outputs if outputs is None else outputs
        self.inputs = [name for name in graph.required_inputs if name not in constants] if inputs is None else [*inputs]
        fed = [*self.inputs, *constants]
        for role, names, likely in (("input", fed, graph.required_inputs), ("output", self.outputs, graph.outputs)):
            for name in (name for name in names if name not in graph.names):
                hint = suggest(name, graph.names) or f"; the model's are {', '.join(likely[:8])}"
                raise LoadError(f"the {role} '{name}' is not in the graph{hint}")
        if len(set(fed)) < len(fed):
            raise LoadError(f"'{max(fed, key=fed.count)}' is fed twice; name it once, in inputs= or in constants=")
        typed = [name for name in constants if graph.declared(name).dtype]
        self.constants = {name: frozen(name, graph.declared(name), constants[name]) for name in typed}
        self.constants |= {name: self._untyped(name, given) for name, given in constants.items() if name not in typed}
        self.steps = graph.order(self.outputs, set(fed))
        read = set(sources_of(self.steps, self.outputs))
        self.unused = tuple(name for name in self.inputs if name not in read and inputs is None and outputs is not None)
        self.inputs = [name for name in self.inputs if name not in self.unused]
        self.unfed = [name for name in graph.required_inputs if name in read and name not in fed]
        self.size = count_nodes(model, self.steps)

    def module(self, ranks: Mapping[str, int]) -> Module:
        try:
            if self.unfed:
                raise LoadError(f"inputs are needed that are not fed: {self.unfed}; add them to inputs= or constants=")
            return self._guess_ranks(self._types(ranks))
        except LoadError:
            refuse_unsupported(self.model, self.steps, self.inputs, self.outputs)
            raise

    def _types(self, ranks: Mapping[str, int]) -> dict[str, TensorType]:
        graph = self.model.graph
        declared = {name: graph.declared(name) for name in self.inputs}
        for name in self.inputs:
            if name in graph.makers and declared[name].type is None:
                declared[name] = self._inferred(name) or declared[name]
        types = {name: input_type(name, declared[name], self.given.get(name), ranks.get(name)) for name in self.inputs}
        if not all(types.values()):
            raise rank_is_needed(declared, types)
        return {name: type for name, type in types.items() if type}

    def _untyped(self, name: str, given: Any) -> Array:
        """A constant for a value whose type the file does not state."""
        found = self._inferred(name)
        if not found and not hasattr(given, "dtype"):
            raise untyped_constant(name)
        return frozen(name, Declared(found.dtype if found else None), given)

    def _inferred(self, name: str) -> Declared | None:
        """The type of a value in the middle of the graph, from a trial import of what computes it."""
        sources = [source for source in self.model.graph.required_inputs if source not in self.constants]
        others = {other: type for other, type in self.given.items() if type and other != name}
        try:
            known = {source: None for source in sources if self.model.graph.declared(source).type}
            (value,) = _Import(self.model, known | others, [name], self.constants).module({}).entry().body.results
        except LoadError:
            return None
        return Declared(value.dtype, tuple(size if isinstance(size, int) else None for size in value.shape))

    def _guess_ranks(self, types: Mapping[str, TensorType]) -> Module:
        """Where a rank depends on run time, as when the branches of an `If` differ, only one case can be compiled.

        It is the first with which the rest imports, and better one that gives the outputs their declared ranks.
        """
        guesses: dict[str, bool] = {}
        modules, errors = [], []
        declared = [self.model.graph.declared(name).shape for name in self.outputs]
        for _ in range(MAX_ATTEMPTS):
            try:
                modules.append(self._build(types, guesses))
                results = modules[-1].entry().body.results
                if all(shape is None or len(shape) == result.rank for shape, result in zip(declared, results)):
                    return modules[-1]
            except LoadError as error:
                errors.append(error)
            while guesses and not next(reversed(guesses.values())):
                guesses.popitem()
            if not guesses:
                break
            guesses[next(reversed(guesses))] = False
        if not modules:
            raise errors[0]
        return modules[0]

    def _build(self, types: Mapping[str, TensorType], guesses: dict[str, bool]) -> Module:
        builder = Builder()
        shared = Translation(self.model, builder, iter(range(MAX_REBUILDS * self.size + SPARE_STEPS)), guesses)
        items: dict[str, Item | None] = {name: builder.argument(type, name) for name, type in types.items()}
        items |= {name: builder.constant(array) for name, array in self.constants.items()}
        results = Scope(shared, self.model.graph, self.model.opsets, items).run(self.steps, self.outputs)
        tensors = [item for item in results if isinstance(item, Value) and not item.is_list]
        for name, item in zip(self.outputs, results):
            if item not in tensors:
                message = f"the output '{name}' is {describe(item)}, and results must be tensors of tfc's element types"
                raise LoadError(f"{message}; choose others with outputs=", Location(node=name))
        variables: dict[str, Array] = {}
        if shared.random_state:
            variables[func.RANDOM_STATE] = np.zeros(2, np.uint64)
            func.write(func.RANDOM_STATE, shared.random_state + builder.constant(np.array([0, 1], np.uint64)))
        return Module({"main": builder.finish("main", list(types), self.outputs, tensors)}, variables, self.unused)
