"""Builds a plan as a module's main function, which reads the variables when it starts and writes them when it ends."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from tfc.dialects import func, tensor
from tfc.dialects.core import Array, Builder, LoadError, Location, Module, TensorType, Value
from tfc.frontends.tensorflow.gradients import CustomGradients
from tfc.frontends.tensorflow.graph.nodes import NodeDef
from tfc.frontends.tensorflow.graph.plans import Plan
from tfc.frontends.tensorflow.items import Item, Unusable, describe
from tfc.frontends.tensorflow.state.ops.sources import PLACEHOLDERS, UnfedPlaceholder
from tfc.frontends.tensorflow.state.ops.tables import TABLES
from tfc.frontends.tensorflow.state.restoring import held_by
from tfc.frontends.tensorflow.state.store import UNSET, State, UnsetVariable, variable_key
from tfc.frontends.tensorflow.support import describe_unsupported
from tfc.frontends.tensorflow.translator import Items, UnsupportedOp, translate

MAX_SHOWN = 8


def needed_variables(plan: Plan) -> dict[str, NodeDef]:
    """The variables that the plan uses, and the keys and values of its tables, which are loaded in the same way."""
    return {name: node for _, node in plan.walk() for name in held_by(node)}


def blank(type: TensorType) -> Array:
    """Zeros that take no memory, for a variable of which only the type matters."""
    return np.broadcast_to(np.zeros((), type.dtype.numpy), [size for size in type.shape if isinstance(size, int)])


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:MAX_SHOWN])) + f" and {len(names) - MAX_SHOWN} more" * (len(names) > MAX_SHOWN)


class MainFunction:
    def __init__(
        self, plan: Plan, variables: Mapping[str, Array], builder: Builder, gradients: CustomGradients | None = None
    ) -> None:
        self.plan, self.variables, self.builder, self.gradients = plan, dict(variables), builder, gradients
        self.state = State(builder)
        self.nodes = needed_variables(plan) | (gradients.variables(plan) if gradients else {})
        for name, node in self.nodes.items():
            self.state.store[variable_key(name)] = UNSET
            if name in variables and node.op in TABLES:
                self.state.store[variable_key(name)] = builder.constant(self.variables.pop(name))
            elif name in variables:
                with builder.at(Location(node=node.name)):
                    value = self.state.store[variable_key(name)] = func.read(builder, name, variables[name])
                value.name = name
        self.initial = dict(self.state.store)

    def run(self, arguments: Items) -> Items:
        """Builds the body. A fault of a kind that tends to come in numbers is reported with all of its kind."""
        try:
            if not self.gradients:
                return translate(self.plan, self.state, arguments)
            results = translate(self.plan, self.state, arguments, self.gradients.apply)
            return self.gradients.guard(self.plan, self.state, [*arguments.values(), *self.initial.values()], results)
        except UnsupportedOp:
            raise UnsupportedOp(describe_unsupported(self.plan)) from None
        except UnfedPlaceholder as error:
            names = [node.name for _, node in self.plan.walk() if node.op in PLACEHOLDERS]
            message = f"placeholders are needed that are not fed: {listed(names)}; add each to inputs= or constants="
            raise LoadError(message, error.location) from None
        except UnsetVariable as error:
            unset = [name for name in self.nodes if self.initial[variable_key(name)] is UNSET]
            others = f" (without values: {listed(unset)})" * (len(unset) > 1)
            fix = (
                "give a checkpoint= that has variables under the model's own paths or names, "
                "or init= with the node that initialises them, often 'init'"
            )
            raise LoadError(f"{error.message}{others}; {fix}", error.location) from None

    def changed(self) -> dict[str, Value]:
        """The variables that the body has assigned, with their last values."""
        values = {name: self.state.store[variable_key(name)] for name in self.nodes}
        return {
            name: value
            for name, value in values.items()
            if isinstance(value, Value) and value is not self.initial[variable_key(name)]
        }

    def finish(self, inputs: Sequence[str], outputs: Sequence[str], results: Sequence[Item]) -> Module:
        for name, result in zip(outputs, results):
            if not isinstance(result, Value):
                found = f"but {result.reason}" if isinstance(result, Unusable) else f"found {describe(result)}"
                raise LoadError(f"the output '{name}' must be a tensor of real numbers or bools, {found}")
        for name, value in self.changed().items():
            if name in self.variables:
                self._write(name, value)
            elif self.initial[variable_key(name)] is not UNSET:
                self.nodes[name].refuse("a table cannot change after the model is loaded: fill it with init= instead")
        if self.state.has_drawn:
            self.variables[func.RANDOM_STATE] = np.zeros(2, np.uint64)
            func.write(func.RANDOM_STATE, self.state.random_state())
        return Module({"main": self.builder.finish("main", inputs, outputs, results)}, self.variables)

    def _write(self, name: str, value: Value) -> None:
        held = self.initial[variable_key(name)]
        self.builder.location = Location(node=self.nodes[name].name)
        differ = any(isinstance(size, int) and size != wanted for size, wanted in zip(value.shape, held.shape))
        if differ or (value.dtype, value.rank) != (held.dtype, held.rank):
            message = f"a variable keeps its type from call to call: it holds {held.type}, but is given {value.type}"
            raise LoadError(message, self.builder.location)
        func.write(name, tensor.expect_shape(value, held.shape))
