"""Graphs of nodes. A model's main graph, a function of its library and a loop's body all take this one form."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NoReturn

from tfc.dialects.core import LoadError, Location
from tfc.frontends.tensorflow.formats.attributes import Attributes
from tfc.frontends.tensorflow.ops.registry import traits

ARGUMENT = "_Argument"
"""The op of a node that stands for one of a graph's arguments."""


class Port(NamedTuple):
    """One output of a node."""

    node: str
    output: int = 0

    def __str__(self) -> str:
        return f"{self.node}:{self.output}" if self.output else self.node

    @staticmethod
    def parse(text: str) -> Port:
        node, _, output = text.rpartition(":")
        return Port(node, int(output)) if node and _is_index(output) else Port(text)


def _is_index(text: str) -> bool:
    return text.isdecimal() and len(text) < 10


@dataclass(frozen=True, eq=False)
class NodeDef:
    name: str
    op: str
    inputs: Sequence[Port] = ()
    controls: Sequence[str] = ()
    attrs: Mapping[str, Any] = field(default_factory=dict)

    @property
    def sources(self) -> list[str]:
        """The nodes that must run before this one."""
        return [*(port.node for port in self.inputs), *self.controls]

    def refuse(self, reason: str) -> NoReturn:
        raise LoadError(reason, Location(node=self.name))


@dataclass(frozen=True, eq=False)
class Graph:
    nodes: Mapping[str, NodeDef]
    arguments: Sequence[str] = ()
    results: Sequence[Port] = ()
    effects: Sequence[str] = ()
    """Nodes that run whether or not a result needs them."""
    function: str = ""
    inlined: Mapping[str, str] = field(default_factory=dict)
    """The function behind each call that has been inlined, by the start that its nodes' names share."""

    def fed(self, feeds: Sequence[Port], fetches: Sequence[Port], targets: Sequence[str] = ()) -> Graph:
        """The graph as a function from these tensors to those."""
        names = {port: f"{port.node}:{port.output}" for port in feeds}

        def rewired(ports: Sequence[Port]) -> list[Port]:
            return [Port(names[port]) if port in names else port for port in ports]

        def unfed(controls: Sequence[str]) -> list[str]:
            return [name for name in controls if Port(name) not in names]

        nodes = {
            name: replace(node, inputs=rewired(node.inputs), controls=unfed(node.controls))
            if any(port in names for port in (*node.inputs, *map(Port, node.controls)))
            else node
            for name, node in self.nodes.items()
        }
        nodes |= {name: NodeDef(name, ARGUMENT) for name in names.values()}
        return Graph(nodes, [names[port] for port in feeds], rewired(fetches), unfed(targets), inlined=self.inlined)

    def origin(self, port: Port) -> Port:
        """The tensor that `port` is a copy of, through any number of Identity nodes."""
        for _ in self.nodes:
            node = self.nodes.get(port.node)
            if node is None or node.op not in ("Identity", "RefIdentity") or not node.inputs:
                break
            port = node.inputs[0]
        return port

    def ancestors(self, names: Iterable[str]) -> list[str]:
        """These nodes and all that they depend on."""
        return [name for name in reachable(names, self._sources) if name in self.nodes]

    def descendants(self, names: Iterable[str]) -> list[str]:
        """These nodes and all that depend on them."""
        users: dict[str, list[str]] = {}
        for node in self.nodes.values():
            for source in node.sources:
                users.setdefault(source, []).append(node.name)
        return reachable(names, lambda name: users.get(name, ()))

    def _sources(self, name: str) -> Sequence[str]:
        return self.nodes[name].sources if name in self.nodes else ()


def reachable(starts: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> list[str]:
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for name in found:
        for neighbour in neighbours(name):
            if neighbour not in seen:
                seen.add(neighbour)
                found.append(neighbour)
    return found


def in_order(
    nodes: Mapping[str, NodeDef], sources: Callable[[NodeDef], Iterable[str]], allow_cycles: bool = False
) -> list[NodeDef]:
    """The nodes, each after its sources, and otherwise as near to the order given as can be."""
    order: dict[str, NodeDef] = {}
    for start in nodes:
        path = {} if start in order else {start: iter(sources(nodes[start]))}
        while path:
            name, pending = path.popitem()
            source = next((source for source in pending if source in nodes and source not in order), None)
            if source is None:
                order[name] = nodes[name]
                continue
            path[name] = pending
            if source not in path:
                path[source] = iter(sources(nodes[source]))
            elif not allow_cycles:
                cycle = [*path][[*path].index(source) :]
                shown = " <- ".join([*cycle[:8], *["..."] * (len(cycle) > 8), source])
                nodes[source].refuse(f"the node depends on itself, with no NextIteration in the cycle: {shown}")
    return list(order.values())


def _read_nodes(messages: Iterable[Any], parse: Callable[[str], Port], nodes: dict[str, NodeDef]) -> dict[str, NodeDef]:
    for message in messages:
        inputs = [parse(text) for text in message.input if not text.startswith("^")]
        controls = [Port.parse(text[1:]).node for text in message.input if text.startswith("^")]
        node = NodeDef(message.name, message.op, inputs, controls, Attributes(message.attr))
        if nodes.setdefault(node.name, node) is not node:
            node.refuse("two nodes have this name")
    return nodes


def read_graph(message: Any) -> Graph:
    return Graph(_read_nodes(message.node, Port.parse, {}))


def read_function(message: Any, library: Mapping[str, Any]) -> Graph:
    """`library` holds the messages of the functions that a node may use as its op."""
    signature, ops = message.signature, {node.name: node.op for node in message.node_def}
    groups: dict[str, str] = {}

    def parse(text: str) -> Port:
        """Reads `argument` or `node:group:index`, where the group is one of the op's named outputs."""
        node, group, index = (*text.split(":", 2), "", "")[:3]
        if not group:
            return Port(node)
        op = ops.get(node, "")
        names = [result.name for result in library[op].signature.output_arg] if op in library else traits(op).outputs
        if not _is_index(index or "0") or (names and group not in names):
            raise LoadError(f"the function '{signature.name}' refers to '{text}', which is no output of that node")
        if not names and groups.setdefault(node, group) != group:
            return Port(node, 1)  # Only an unsupported op has several groups that are not listed.
        return Port(node, (names.index(group) if names else 0) + int(index or 0))

    arguments = [argument.name for argument in signature.input_arg]
    nodes = _read_nodes(message.node_def, parse, {name: NodeDef(name, ARGUMENT) for name in arguments})
    if missing := [result.name for result in signature.output_arg if result.name not in message.ret]:
        raise LoadError(f"the function '{signature.name}' has no value for its result '{missing[0]}'")
    results = [parse(message.ret[result.name]) for result in signature.output_arg]
    return Graph(nodes, arguments, results, sorted(message.control_ret.values()), signature.name)
