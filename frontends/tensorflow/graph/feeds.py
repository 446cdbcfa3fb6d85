"""The tensors that are fed, as arguments or as constants, and their types."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tfc.dialects.core import (
    Array,
    Builder,
    DType,
    LoadError,
    Location,
    TensorType,
    Value,
    VerifyError,
)
from tfc.dialects.core.types import number_kind
from tfc.frontends.feeds import Declared, Types, frozen, input_type, rank_is_needed, untyped_constant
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
        if inputs is None:
            found = interface.placeholders() | {name: Port(name) for name in interface.defaults() if name in ranks}
            named = [(name, port) for name, port in found.items() if port not in dict(fixed).values()]
        else:
            named = [(name, interface.input(name)) for name in inputs]
        names: dict[Port, str] = {}
        for name, port in (*named, *fixed):
            if port in names:
                raise LoadError(f"one tensor is fed twice, as '{names[port]}' and as '{name}'")
            names[port] = name
        self.inputs = dict(named)
        self.constants: dict[Port, Array] = {}
        # Those whose types are declared come first, since working out the others' may need them.
        for name, port in sorted(fixed, key=lambda pair: interface.declared(pair[1]).dtype is None):
            self.constants[port] = self._frozen(name, port, constants[name])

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

    def unused(self, plan: Plan, arguments: Iterable[str]) -> tuple[str, ...]:
        """The signature's inputs whose values cannot matter: they are not fed, and nor does the plan compute them."""
        taken = {*(self.inputs[name] for name in arguments), *self.constants}
        ports = {key: endpoint.port for key, endpoint in self.interface.signature.inputs.items()}
        return tuple(
            key for key, port in ports.items() if port not in taken and not (port and port.node in plan.graph.nodes)
        )

    def items(self, builder: Builder, arguments: Mapping[str, Value]) -> Items:
        fixed = (constant(builder, array) for array in self.constants.values())
        return dict(enumerate([*map(arguments.get, self.inputs), *fixed]))

    def _frozen(self, name: str, port: Port, given: Any) -> Array:
        """A constant takes the element type of the tensor that it replaces, which few nodes declare."""
        declared = self.interface.declared(port)
        if declared.dtype is None:
            inputs = {name: self.interface.declared(port) for name, port in self.inputs.items()}
            types = {name: self._type(name, own) for name, own in inputs.items() if not isinstance(own.dtype, str)}
            declared = declared._replace(dtype=(self._inferred(port, types) or declared).dtype)
        array = frozen(name, declared, given)
        if declared.dtype is not None:
            return array
        # What cannot be imported gives no type. An op's results of the same kind as its operands have their type.
        operands = self.interface.graph.nodes[port.node].attrs.get("T")
        if isinstance(operands, DType) and not port.output and number_kind(operands.numpy) == number_kind(array.dtype):
            return frozen(name, declared._replace(dtype=operands), given)
        if array.dtype != bool and not hasattr(given, "dtype"):
            raise untyped_constant(name, Location(node=port.node))
        return array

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
