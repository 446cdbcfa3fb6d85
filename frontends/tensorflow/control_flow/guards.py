"""Finds when each node of a version 1 conditional runs.

A Switch passes its input to one output and leaves the others dead. Deadness spreads to every node that uses a dead
value, as far as a Merge, which takes whichever input is alive. So each tensor has a guard: the choices that must all
have been made for it to be alive.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from tfc.dialects.core.builder import MAX_DEPTH
from tfc.frontends.tensorflow.control_flow.frames import MERGES, SWITCHES
from tfc.frontends.tensorflow.graph.nodes import Graph, NodeDef, Port
from tfc.frontends.tensorflow.ops.registry import MAX_LISTED

ALL_SWITCHES = (*SWITCHES, "_SwitchN")


class Selector(NamedTuple):
    """A tensor that Switches choose by. Selectors sort in the order in which they are computed."""

    position: int
    port: Port
    ways: int
    is_index: bool


Choice: TypeAlias = tuple[Selector, int]
Guard: TypeAlias = frozenset[Choice]
ALWAYS: Guard = frozenset()


class Guards:
    def __init__(self, graph: Graph, order: Sequence[NodeDef]) -> None:
        self.of_node: dict[str, Guard] = {}
        self.selectors: dict[str, Selector] = {}
        positions = {node.name: position for position, node in enumerate(order)}
        for node in order:
            guard = self.of_node[node.name] = self._inherited(node)
            if len(guard) > MAX_DEPTH:
                node.refuse(f"conditionals nest more than {MAX_DEPTH} deep, which is the limit")
            if node.op in ALL_SWITCHES:
                self.selectors[node.name] = _selector(graph, node, positions)

    def of_port(self, port: Port) -> Guard:
        guard, selector = self.of_node[port.node], self.selectors.get(port.node)
        return guard | {(selector, port.output)} if selector else guard

    def _inherited(self, node: NodeDef) -> Guard:
        guards = [self.of_port(port) for port in node.inputs]
        if node.op in MERGES:
            return frozenset.intersection(*guards) if guards else ALWAYS
        if node.op == "ControlTrigger":
            return ALWAYS
        return ALWAYS.union(*guards, *(self.of_node[name] for name in node.controls))


def _selector(graph: Graph, switch: NodeDef, positions: Mapping[str, int]) -> Selector:
    ways = 2 if switch.op in SWITCHES else switch.attrs.get("num_outs")
    if len(switch.inputs) != 2:
        switch.refuse(f"{switch.op} takes 2 inputs, found {len(switch.inputs)}")
    if not isinstance(ways, int) or not 0 < ways <= MAX_LISTED:
        switch.refuse(f"num_outs must be from 1 to {MAX_LISTED}, found {ways}")
    port = graph.origin(switch.inputs[1])
    return Selector(positions[port.node], port, ways, switch.op not in SWITCHES)


def undecided(guard: Guard, chosen: Mapping[Selector, int]) -> list[Selector] | None:
    """The selectors that the guard still waits on, or None if the choices made rule it out."""
    if any(chosen.get(selector, way) != way for selector, way in guard):
        return None
    return [selector for selector, _ in guard if selector not in chosen]
