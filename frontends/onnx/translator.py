"""Runs a graph at import time, so that each of its nodes builds the ops that do the same at run time."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx

from tfc.dialects import func, tensor
from tfc.dialects.core import Builder, Error, LoadError, Location, Size, Value, suggest, u64
from tfc.frontends.onnx import schemas
from tfc.frontends.onnx.graphs import Graph, NodeDef
from tfc.frontends.onnx.items import Item, Packed
from tfc.frontends.onnx.models import Function, Model, Opsets
from tfc.frontends.onnx.nodes import CONVERTERS, Node
from tfc.frontends.onnx.support import is_supported
from tfc.frontends.onnx.tensors import PACKED, read_tensor

SCRAMBLE = 0x9E3779B97F4A7C15
"""An odd multiplier that spreads small numbers over 64 bits."""


@dataclass
class Translation:
    """What the scopes of one attempt at a model share."""

    model: Model
    builder: Builder
    budget: Iterator[int]
    """A loop's body is built again until its types settle. Each node that is built takes one of these."""
    guesses: dict[str, bool]
    """Where a rank depends on run time, whether this attempt takes the likelier case, by the place of the node."""
    constants: dict[tuple[Graph, str], Item] = field(default_factory=dict)
    random_state: Value | None = None


@dataclass
class Scope:
    """One graph, built once."""

    shared: Translation
    graph: Graph
    opsets: Opsets
    items: dict[str, Item | None]
    outer: Scope | None = None
    path: str = ""
    """What the names of its nodes start with: the calls that lead to it."""
    stands_for: Location | None = None
    """For the standard's body of an op, the node that takes the blame."""
    attributes: schemas.Attributes = field(default_factory=dict)
    """Those of the call, to which the attributes of its nodes may refer."""
    trips: tuple[Value, ...] = ()
    extents: set[Size] = field(default_factory=set)
    """The sizes that tensors have been seen to have. None is negative, even if its polynomial does not show it."""
    place: str = ""
    """What tells the node being built from all others, even of the same name."""

    @property
    def builder(self) -> Builder:
        return self.shared.builder

    def item(self, name: str) -> Item | None:
        if not name or name in self.items:
            return self.items.get(name)
        if name in self.graph.initializers:
            return self._initializer(name)
        if self.outer and name not in self.graph.names:
            return self.outer.item(name)
        if maker := self.graph.makers.get(name):
            message = f"{maker.op}: it has no output {maker.outputs.index(name)}, or that one is not supported"
            raise LoadError(message, Location(node=self.path + maker.name))
        raise LoadError(f"nothing defines the value '{name}'{suggest(name, self.graph.names)}")

    def constant(self, stored: onnx.TensorProto | onnx.SparseTensorProto) -> Value | Packed:
        value = self.builder.constant(read_tensor(stored, self.shared.model.folder))
        code = stored.data_type if isinstance(stored, onnx.TensorProto) else None
        return Packed(value, PACKED[code][1]) if code in PACKED else value

    def _initializer(self, name: str) -> Item:
        """The main graph's floats keep their names, so that a gradient can be taken with respect to them."""
        if (self.graph, name) not in self.shared.constants:
            with self.builder.outside(0), self._blaming(Location(node=self.path + name), "the initializer"):
                item = self.constant(self.graph.initializers[name])
                if self.graph is self.shared.model.graph and isinstance(item, Value) and item.dtype.is_float:
                    item = func.weight(item, name=name)
            self.shared.constants[self.graph, name] = _named(item, name)
        return self.shared.constants[self.graph, name]

    def run(self, steps: Sequence[NodeDef], outputs: Sequence[str]) -> list[Item | None]:
        place = self.place
        for position, step in enumerate(steps):
            self.place = f"{place}/{position}"
            with self._blaming(self.stands_for or Location(node=self.path + step.name), step.op):
                if not self.stands_for and next(self.shared.budget, None) is None:
                    raise LoadError("the loops round this node nest too deeply for their types to be worked out")
                for name, item in zip(step.outputs, self._outputs(step)):
                    if name and item is not None:
                        self.items.setdefault(name, item if self.stands_for else _named(item, name))
        # The standard's bodies list even the outputs that the node omits.
        return [None if self.stands_for and not self._has(name) else self.item(name) for name in outputs]

    def _has(self, name: str) -> bool:
        return name in self.items or name in self.graph.initializers or bool(self.outer and self.outer._has(name))

    def subgraph(
        self, graph: Graph, arguments: Sequence[Item] = (), trip: Value | None = None, label: str = ""
    ) -> list[Item]:
        """Builds a branch, or the body of a loop for the trip with that index."""
        if len(arguments) != len(graph.required_inputs):
            raise LoadError(f"a subgraph takes {len(graph.required_inputs)} inputs, but is given {len(arguments)}")
        items: dict[str, Item | None] = dict(zip(graph.required_inputs, arguments))
        trips, place = (*self.trips, trip) if trip else self.trips, f"{self.place}/{label}"
        inner = replace(self, graph=graph, items=items, outer=self, trips=trips, place=place, extents={*self.extents})
        results = inner.run(graph.steps, graph.outputs)
        if not all(results):
            raise LoadError("an output of a subgraph has no value")
        return [item for item in results if item]

    def draw_key(self, seed: float | None) -> Value:
        """A u64[2] that no other node, trip or call shares."""
        builder = self.builder
        if self.shared.random_state is None:
            with builder.outside(0):
                self.shared.random_state = func.read(builder, func.RANDOM_STATE, np.zeros(2, np.uint64))
        salt = builder.constant(zlib.crc32(f"{self.place} {seed}".encode()), u64) * SCRAMBLE
        for trip in self.trips:
            salt = ((salt ^ (salt >> 32)) + tensor.cast(trip, dtype=u64)) * SCRAMBLE
        return self.shared.random_state + tensor.stack([salt, builder.constant(0, u64)])

    @contextmanager
    def _blaming(self, location: Location, subject: str) -> Iterator[None]:
        """Builds in a node's name, and turns whatever a malformed one causes into an error that names it."""
        try:
            with self.builder.at(location):
                yield
        except LoadError as error:
            error.location = error.location if str(error.location) else location
            raise
        except Error as error:
            raise LoadError(error.message, location) from error
        except Exception as error:
            message = f"{subject}: its inputs or attributes are not of the form expected ({error})"
            raise LoadError(message, location) from error

    def _outputs(self, step: NodeDef) -> Sequence[Item | None]:
        model, inputs = self.shared.model, [*map(self.item, step.inputs)]
        given: schemas.Attributes = {
            name: self.attributes[held.ref_attr_name] if held.ref_attr_name else held
            for name, held in step.attributes.items()
            if not held.ref_attr_name or held.ref_attr_name in self.attributes
        }
        if callee := model.callee(step):
            return self._call(callee, inputs, {**callee.defaults, **given}, path=f"{self.path}{step.name}/")
        if not is_supported(model, step):
            raise LoadError(f"the op {step.title} is not supported")
        if step.domain not in self.opsets:
            raise LoadError(f"{step.title}: the model imports no opset of its domain")
        version, converter = self.opsets[step.domain], CONVERTERS.get((step.domain, step.op))
        if converter and converter.attributes is not None:
            for name in given.keys() - converter.attributes.keys():
                raise LoadError(f"{step.title}: the attribute '{name}' is not supported")
            defaults = converter.attributes
        else:
            schema = schemas.schema_of(step.domain, step.op, version)
            given, defaults = schemas.with_defaults(schema, given), {}
            if converter is None:
                body = schemas.standard_body(schema, version, step, given, inputs)
                return self._call(body, inputs, given, stands_for=self.builder.location)
        attrs = {**defaults, **{name: schemas.decode(held) for name, held in given.items()}}
        attrs |= {name: step.graphs.get(name) or Graph(held.g) for name, held in given.items() if held.HasField("g")}
        results = converter(Node(step.op, version, inputs, step.outputs, attrs, self))
        return results if isinstance(results, Sequence) else [results]

    def _call(
        self, callee: Function, inputs: Sequence[Item | None], attributes: schemas.Attributes, **changes: Any
    ) -> list[Item | None]:
        graph, opsets = callee.graph, {**self.opsets, **callee.opsets}
        if any(inputs[len(graph.inputs) :]):
            raise LoadError(f"the function takes {len(graph.inputs)} inputs, but is given {len(inputs)}")
        items = dict.fromkeys(graph.inputs) | dict(zip(graph.inputs, inputs))
        outer = self if "stands_for" in changes else None  # A body may hold one of the node's own subgraphs.
        inner = replace(self, graph=graph, opsets=opsets, items=items, outer=outer, attributes=attributes, **changes)
        return inner.run(graph.steps, graph.outputs)


def _named(item: Item, name: str) -> Item:
    if isinstance(item, Value):
        item.name = item.name or name
    return item
