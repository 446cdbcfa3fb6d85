"""The tensors that are fed, as arguments or as constants, and their types."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tfc.dialects.core import (
    Builder,
    LoadError,
    Location,
    TensorType,
    Value,
    VerifyError,
)
from tfc.frontends.feeds import Declared, Types, frozen, input_type, rank_is_needed
from tfc.frontends.tensorflow.functions import MainFunction, blank, needed_variables
from tfc.frontends.tensorflow.graph.interface import Interface
from tfc.frontends.tensorflow.graph.nodes import Port
from tfc.frontends.tensorflow.graph.plans import Plan
from tfc.frontends.tensorflow.state.ops.sources import PLACEHOLDERS, constant
from tfc.frontends.tensorflow.support import describe_unsupported, is_supported, unsupported_ops
from tfc.frontends.tensorflow.translator import Items, UnsupportedOp


class Feeds:
    """A plan's arguments are the inputs, and then the constants."""

    def __init__(
        self,
        interface: Interface,
        inputs: Iterable[str] | Types | None,
        constants: Mapping[str, Any],
        ranks: Mapping[str, int],
    ) -> None:
        self.interface, self.ranks = interface, ranks
        self.are_chosen = inputs is not None
        self.given: Types = inputs if isinstance(inputs, Mapping) else {}
        fixed = [(name, interface.input(name)) for name in constants]
        self.constants = {port: frozen(name, interface.declared(port), constants[name]) for name, port in fixed}
        if inputs is None:
            found = interface.placeholders() | {name: Port(name) for name in interface.defaults() if name in ranks}
            named = [(name, port) for name, port in found.items() if port not in self.constants]
        else:
            named = [(name, interface.input(name)) for name in inputs]
        names: dict[Port, str] = {}
        for name, port in (*named, *fixed):
            if port in names:
                raise LoadError(f"one tensor is fed twice, as '{names[port]}' and as '{name}'")
            names[port] = name
        self.inputs = dict(named)

    def plan(self, fetches: Sequence[Port], targets: Sequence[str]) -> Plan:
        fed = self.interface.graph.fed([*self.inputs.values(), *self.constants], fetches, targets)
        return self.interface.model.library.plan(fed)

    def arguments(self, plan: Plan, builder: Builder, serves: bool) -> dict[str, Value]:
        """Declares the inputs that were chosen, or else those that are used, or are listed by a signature served.

        One that is not used needs no type: without one it is no argument, and callers may still give it by name.
        """
        used, keys = plan.used_arguments(), self.interface.signature.inputs
        names = []
        for position, (name, port) in enumerate(self.inputs.items()):
            declared = self.interface.declared(port)
            is_typed = declared.type or (self.given.get(name) and not isinstance(declared.dtype, str))
            is_offered = self.are_chosen or (serves and name in keys)
            if position in used or (is_offered and (is_typed or name not in keys)):
                names.append(name)
        try:
            types = self._types(names)
        except LoadError:
            if unsupported_ops(plan):  # Most likely this is the input of a stage that parses or decodes.
                raise UnsupportedOp(describe_unsupported(plan)) from None
            raise
        return {name: builder.argument(types[name], name) for name in names}

    def unused(self, arguments: Iterable[str]) -> tuple[str, ...]:
        """The signature's inputs that have turned out to be neither arguments nor constants."""
        taken = {*(self.inputs[name] for name in arguments), *self.constants}
        return tuple(key for key, endpoint in self.interface.signature.inputs.items() if endpoint.port not in taken)

    def items(self, builder: Builder, arguments: Mapping[str, Value]) -> Items:
        fixed = (constant(builder, array) for array in self.constants.values())
        return dict(enumerate([*map(arguments.get, self.inputs), *fixed]))

    def _types(self, names: Sequence[str]) -> dict[str, TensorType]:
        declared = {name: self.interface.declared(self.inputs[name]) for name in names}
        types = {name: self._type(name, declared[name]) for name in names}
        for name in names:
            if (
                declared[name].type is None
                and self.interface.graph.nodes[self.inputs[name].node].op not in PLACEHOLDERS
            ):
                declared[name] = self._inferred(self.inputs[name], types) or declared[name]
                types[name] = self._type(name, declared[name])
        if unknown := [name for name, type in types.items() if type is None]:
            raise rank_is_needed(declared, types, Location(node=self.inputs[unknown[0]].node))
        return {name: type for name, type in types.items() if type}

    def _type(self, name: str, declared: Declared) -> TensorType | None:
        return input_type(name, declared, self.given.get(name), self.ranks.get(name))

    def _inferred(self, port: Port, types: Mapping[str, TensorType | None]) -> Declared | None:
        """The type of a tensor in the middle of the graph, from a trial import of what computes it."""
        interface, builder = self.interface, Builder()
        opaque = [Port(name) for name, node in interface.graph.nodes.items() if not is_supported(node)]
        sources = {source: interface.declared(source).type for source in (*interface.placeholders().values(), *opaque)}
        sources |= {self.inputs[name]: type for name, type in types.items()}
        fed = {source: builder.argument(type) for source, type in sources.items() if type and source != port}
        fed |= {source: constant(builder, array) for source, array in self.constants.items()}
        try:
            plan = interface.model.library.plan(interface.graph.fed(list(fed), [port]))
            held = {name: interface.declared(Port(node.name)).type for name, node in needed_variables(plan).items()}
            blanks = {name: blank(type) for name, type in held.items() if type and type.is_static}
            value = MainFunction(plan, blanks, builder).run(dict(enumerate(fed.values())))[0]
        except (LoadError, VerifyError):
            return None
        if not isinstance(value, Value):
            return None
        return Declared(value.dtype, tuple(size if isinstance(size, int) else None for size in value.shape))
