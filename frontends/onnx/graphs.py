"""A graph's nodes, and the order in which those that are needed run."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cached_property

import onnx

from tfc.dialects.core import LoadError, Location
from tfc.frontends.feeds import Declared
from tfc.frontends.onnx.tensors import declared, element_type

STANDARD = ""


def domain_of(name: str) -> str:
    return STANDARD if name == "ai.onnx" else name


def text(field: str | bytes) -> str:
    """A name that is not UTF-8 comes from protobuf as bytes."""
    return field if isinstance(field, str) else field.decode(errors="backslashreplace")


class NodeDef:
    def __init__(self, proto: onnx.NodeProto) -> None:
        self.op, self.domain, self.overload = text(proto.op_type), domain_of(text(proto.domain)), proto.overload
        self.inputs, self.outputs = [*map(text, proto.input)], [*map(text, proto.output)]
        self.name = text(proto.name) or next(filter(None, self.outputs), self.op)
        self.attributes = {text(attribute.name): attribute for attribute in proto.attribute}
        self.graphs = {name: Graph(held.g) for name, held in self.attributes.items() if held.HasField("g")}

    @property
    def title(self) -> str:
        """The op's name, after its domain unless that is the standard one."""
        return f"{self.domain}.{self.op}" if self.domain else self.op

    @property
    def sources(self) -> list[str]:
        """Its inputs, and the outer values that its subgraphs read."""
        return [*filter(None, self.inputs), *(name for graph in self.graphs.values() for name in graph.captures)]


class Graph:
    """The main graph, a subgraph or a function's body."""

    def __init__(self, proto: onnx.GraphProto | onnx.FunctionProto) -> None:
        self.nodes = [NodeDef(node) for node in proto.node]
        self.initializers: dict[str, onnx.TensorProto | onnx.SparseTensorProto] = {}
        described = [*proto.value_info]
        if isinstance(proto, onnx.FunctionProto):
            self.inputs, self.outputs = [*map(text, proto.input)], [*map(text, proto.output)]
        else:
            self.inputs = [text(value.name) for value in proto.input]
            self.outputs = [text(value.name) for value in proto.output]
            self.initializers |= {text(stored.name): stored for stored in proto.initializer}
            self.initializers |= {text(stored.values.name): stored for stored in proto.sparse_initializer}
            described += [*proto.output, *proto.input]
        self._types = {text(value.name): value.type for value in described}
        self.makers: dict[str, NodeDef] = {}
        given = {*self.inputs, *self.initializers}
        for node in self.nodes:
            for name in filter(None, node.outputs):
                if name in self.makers or name in given:
                    raise LoadError(f"the value '{name}' is defined twice", Location(node=node.name))
                self.makers[name] = node
        self.names = {*given, *self.makers}

    def declared(self, name: str) -> Declared:
        stored = self.initializers.get(name)
        if stored is not None and name not in self.inputs:
            values = stored.values if isinstance(stored, onnx.SparseTensorProto) else stored
            return Declared(element_type(values.data_type), tuple(stored.dims))
        return declared(self._types[name]) if name in self._types else Declared()

    @property
    def required_inputs(self) -> list[str]:
        """An input that is also an initializer has that as its default."""
        return [name for name in self.inputs if name not in self.initializers]

    @cached_property
    def steps(self) -> list[NodeDef]:
        return self.order(self.outputs)

    @cached_property
    def captures(self) -> list[str]:
        return [name for name in sources_of(self.steps, self.outputs) if name not in self.names]

    def order(self, wanted: Sequence[str], given: Container[str] = ()) -> list[NodeDef]:
        """The nodes that the wanted values need, short of the given ones: each after its sources, else as listed."""

        def makers(names: Iterable[str]) -> Iterator[NodeDef]:
            return (self.makers[name] for name in names if name in self.makers and name not in given)

        needed, pending = set(), [*makers(wanted)]
        while pending:
            if (node := pending.pop()) not in needed:
                needed.add(node)
                pending += makers(node.sources)
        ordered: dict[NodeDef, None] = {}
        for root in self.nodes:
            path = {root: makers(root.sources)} if root in needed and root not in ordered else {}
            while path:
                node, sources = next(reversed(path.items()))
                if (source := next(sources, None)) is None:
                    ordered[path.popitem()[0]] = None
                elif source in path:
                    raise _cycle([*path][[*path].index(source) :])
                elif source not in ordered:
                    path[source] = makers(source.sources)
        return list(ordered)


def sources_of(nodes: Iterable[NodeDef], outputs: Iterable[str]) -> list[str]:
    """Every name that the nodes or the outputs read."""
    return list(dict.fromkeys([*(name for node in nodes for name in node.sources), *filter(None, outputs)]))


def _cycle(nodes: Sequence[NodeDef]) -> LoadError:
    listed = ", ".join(f"'{node.name}' (which gives '{node.outputs[0]}')" for node in nodes[:8])
    return LoadError(f"these nodes feed each other in a cycle: {listed}", Location(node=nodes[0].name))
