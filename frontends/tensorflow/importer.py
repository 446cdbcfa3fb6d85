"""Imports a TensorFlow model as a module."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tfc.dialects.core import (
    UNKNOWN,
    Array,
    Builder,
    DType,
    LoadError,
    Location,
    Module,
    TensorType,
    Value,
    VerifyError,
)
from tfc.frontends.tensorflow.functions import MainFunction, needed_variables
from tfc.frontends.tensorflow.graph import Port
from tfc.frontends.tensorflow.initialising import Runner, initial_values
from tfc.frontends.tensorflow.interface import Declared, Interface, argument_type, constant_array
from tfc.frontends.tensorflow.models import read_model
from tfc.frontends.tensorflow.stateful.sources import PLACEHOLDERS, constant
from tfc.frontends.tensorflow.plans import Plan
from tfc.frontends.tensorflow.support import describe_unsupported, unsupported_ops

Types = Mapping[str, str | TensorType | None]


def import_model(
    path: str | os.PathLike[str],
    *,
    inputs: Iterable[str] | Types | None = None,
    outputs: Sequence[str] | None = None,
    constants: Mapping[str, Any] | None = None,
    signature: str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    init: Sequence[str] | None = None,
    targets: Sequence[str] | None = None,
    run: Runner,
    ranks: Mapping[str, int] | None = None,
) -> Module:
    """A module whose `@main` takes `inputs`, runs `targets` and gives `outputs`.

    `run` calls a module that has no arguments and gives its variables afterwards; initialisers need it. `ranks`
    settles the rank of inputs for which neither the graph nor `inputs` does.
    """
    with in_file(Path(path)):
        interface = Interface(read_model(Path(path)), signature)
        outputs = (() if targets else interface.default_outputs()) if outputs is None else outputs
        request = _Request(interface, inputs, constants or {}, ranks or {})
        plan = request.plan(
            [*map(interface.output, outputs)], [interface.node(name, "target") for name in targets or ()]
        )
        builder = Builder()
        arguments = request.arguments(plan, builder)
        variables = initial_values(
            interface.model,
            needed_variables(plan),
            None if checkpoint is None else Path(checkpoint),
            [interface.node(name, "init node") for name in init or ()],
            request.constants,
            run,
        )
        main = MainFunction(plan, variables, builder)
        results = main.run(request.items(builder, arguments))
        return main.finish(list(arguments), outputs, list(results.values()))


@contextmanager
def in_file(path: Path) -> Iterator[None]:
    """Makes each refusal a `LoadError` that names the file."""
    try:
        yield
    except (LoadError, VerifyError) as error:
        location = error.location if error.location.file else Location(str(path), node=error.location.node)
        raise LoadError(error.message, location, error.notes) from error.__cause__


class _Request:
    """The tensors that are fed: first the inputs, and then the constants."""

    def __init__(
        self,
        interface: Interface,
        inputs: Iterable[str] | Types | None,
        constants: Mapping[str, Any],
        ranks: Mapping[str, int],
    ) -> None:
        self.interface, self.ranks = interface, ranks
        self.are_chosen = inputs is not None
        self.types: Types = inputs if isinstance(inputs, Mapping) else {}
        frozen = [(name, interface.input(name)) for name in constants]
        self.constants: dict[Port, Array] = {
            port: constant_array(name, interface.declared(port), constants[name]) for name, port in frozen
        }
        if inputs is None:
            named = [(name, port) for name, port in interface.placeholders().items() if port not in self.constants]
            named += [(name, interface.input(name)) for name in ranks if self._has_default(name, dict(named))]
        else:
            named = [(name, interface.input(name)) for name in inputs]
        names: dict[Port, str] = {}
        for name, port in (*named, *frozen):
            if port in names:
                raise LoadError(f"one tensor is fed twice, as '{names[port]}' and as '{name}'")
            names[port] = name
        self.inputs = dict(named)

    def _has_default(self, name: str, placeholders: Mapping[str, Port]) -> bool:
        """An argument that the caller has at hand may replace a placeholder's default."""
        node = self.interface.graph.nodes.get(name)
        is_fed = Port(name) in (*placeholders.values(), *self.constants)
        return node is not None and node.op == "PlaceholderWithDefault" and not is_fed

    def plan(self, fetches: Sequence[Port], targets: Sequence[str]) -> Plan:
        feeds = [*self.inputs.values(), *self.constants]
        return self.interface.model.library.plan(self.interface.graph.fed(feeds, fetches, targets))

    def arguments(self, plan: Plan, builder: Builder) -> dict[str, Value]:
        """Declares the inputs. Unless the caller chose them, they are those that are used or that the signature lists."""
        used, keys = plan.used_arguments(), self.interface.signature.inputs
        names = [name for at, name in enumerate(self.inputs) if self.are_chosen or at in used]
        if not self.are_chosen and set(plan.graph.results) & {
            end.port for end in self.interface.signature.outputs.values()
        }:
            names = [name for name in self.inputs if name in names or (name in keys and self._is_numeric(name))]
        try:
            types = self._types(names)
        except LoadError:
            if unsupported_ops(plan):  # Most likely this is the input of a stage that parses or decodes.
                raise LoadError(describe_unsupported(plan)) from None
            raise
        return {name: builder.argument(types[name], name) for name in names}

    def _is_numeric(self, name: str) -> bool:
        return isinstance(self.interface.declared(self.inputs[name]).dtype, DType)

    def items(self, builder: Builder, arguments: Mapping[str, Value]) -> dict[int, Any]:
        fed = [*map(arguments.get, self.inputs), *(constant(builder, array) for array in self.constants.values())]
        return dict(enumerate(fed))

    def _types(self, names: Sequence[str]) -> dict[str, TensorType]:
        declared = {name: self.interface.declared(self.inputs[name]) for name in names}
        types = {name: self._type(name, declared[name]) for name in names}
        for name in names:
            if self.interface.graph.nodes[self.inputs[name].node].op not in PLACEHOLDERS and None in declared[name]:
                declared[name] = self._inferred(self.inputs[name], types) or declared[name]
                types[name] = self._type(name, declared[name])
        if unknown := [name for name, type in types.items() if type is None]:
            example = {name: str(type or f"{declared[name].dtype or 'f32'}[?,?]") for name, type in types.items()}
            raise LoadError(
                f"the graph does not give the rank of the input {' or '.join(map(repr, unknown))}; "
                f"give the type, with a ? or a number for each axis, as in inputs={example}",
                Location(node=self.inputs[unknown[0]].node),
            )
        return {name: type for name, type in types.items() if type}

    def _type(self, name: str, declared: Declared) -> TensorType | None:
        return argument_type(name, declared, self.types.get(name), self.ranks.get(name))

    def _inferred(self, port: Port, types: Mapping[str, TensorType | None]) -> Declared | None:
        """The type of a tensor in the middle of the graph, from a trial import of what computes it."""
        interface, builder = self.interface, Builder()
        given = {self.inputs[name]: type for name, type in types.items() if type and self.inputs[name] != port}
        try:
            for source in interface.placeholders().values():
                if source not in given and isinstance((declared := interface.declared(source)).dtype, DType):
                    given |= {source: type} if (type := argument_type("", declared, None, None)) else {}
            given.pop(port, None)
            fed = {source: builder.argument(type) for source, type in given.items()}
            fed |= {source: constant(builder, array) for source, array in self.constants.items()}
            plan = interface.model.library.plan(interface.graph.fed(list(fed), [port]))
            shapes = {name: interface.declared(Port(node.name)) for name, node in needed_variables(plan).items()}
            blanks = {name: _blank(declared) for name, declared in shapes.items()}
            value = MainFunction(plan, blanks, builder).run(dict(enumerate(fed.values())))[0]
        except (LoadError, VerifyError, KeyError):
            return None
        if not isinstance(value, Value):
            return None
        return Declared(value.dtype, tuple(size if isinstance(size, int) else None for size in value.shape))


def _blank(declared: Declared) -> Array:
    type = argument_type("", declared, None, None)
    if type is None or UNKNOWN in type.shape:
        raise LoadError("the variable's type is not known")
    return np.broadcast_to(np.zeros((), type.dtype.numpy), declared.shape)  # type: ignore[arg-type]
