"""Raises version 1 loops to `While` nodes, each with a graph for its condition and one for its body.

A loop is a frame. Values come in through Enter and leave through Exit. A carried value goes round
Enter -> Merge -> Switch -> body -> NextIteration -> Merge, and each of those Switches asks the frame's LoopCond.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from tfc.dialects.core.builder import MAX_DEPTH
from tfc.frontends.tensorflow.graph.nodes import ARGUMENT, Graph, NodeDef, Port, in_order
from tfc.frontends.tensorflow.ops.registry import is_repeatable

ENTERS = ("Enter", "RefEnter")
EXITS = ("Exit", "RefExit")
NEXTS = ("NextIteration", "RefNextIteration")
MERGES = ("Merge", "RefMerge")
SWITCHES = ("Switch", "RefSwitch")
FRAME_OPS = frozenset((*ENTERS, *EXITS, *NEXTS, "LoopCond"))


@dataclass(eq=False)
class _Frame:
    name: str
    parent: _Frame | None
    depth: int
    nodes: dict[str, NodeDef] = field(default_factory=dict)
    exits: list[NodeDef] = field(default_factory=list)

    def __str__(self) -> str:
        return f"the frame '{self.name}'" if self.parent else "the top level, outside every frame"


def raise_loops(graph: Graph) -> Graph:
    """The graph with no frames left. It must hold only nodes that are needed, since each loop keeps them all."""
    root, *loops = _find_frames(graph)
    for frame in sorted(loops, key=lambda frame: -frame.depth):
        _Loop(frame).replace_in_parent()
    for name in (*(port.node for port in graph.results), *graph.effects):
        if name not in root.nodes:
            graph.nodes[name].refuse("the node is inside a loop, so it cannot be an output or a target; name an Exit")
    return replace(graph, nodes=root.nodes)


def _find_frames(graph: Graph) -> list[_Frame]:
    def forward_sources(node: NodeDef) -> list[str]:
        return [name for name in node.sources if node.op not in MERGES or graph.nodes[name].op not in NEXTS]

    root = _Frame("", None, 0)
    frames, seen_from = {"": root}, dict[str, _Frame]()
    order = in_order(graph.nodes, forward_sources)
    for node in order:
        frame = _common_frame(node, forward_sources(node), seen_from) or root
        if node.op in FRAME_OPS and len(node.inputs) != 1:
            node.refuse(f"{node.op} takes 1 input, found {len(node.inputs)}")
        if node.op in ENTERS:
            frame = _entered(node, frame, frames)
        elif node.op in FRAME_OPS and frame is root:
            node.refuse(f"this {node.op} is not inside any loop: no Enter leads to it")
        if node.op in EXITS and frame.parent:
            frame.exits.append(node)
            seen_from[node.name] = frame.parent
        else:
            frame.nodes[node.name], seen_from[node.name] = node, frame
    for node in order:
        if node.op in MERGES:
            _common_frame(node, node.sources, seen_from)
    return list(frames.values())


def _common_frame(node: NodeDef, sources: Sequence[str], seen_from: Mapping[str, _Frame]) -> _Frame | None:
    for source in sources:
        if seen_from[source] is not seen_from[sources[0]]:
            node.refuse(
                f"its inputs come from different frames: '{sources[0]}' is in {seen_from[sources[0]]}, but '{source}' "
                f"is in {seen_from[source]}. A value goes into a loop through an Enter, and out through an Exit"
            )
    return seen_from[sources[0]] if sources else None


def _entered(node: NodeDef, outer: _Frame, frames: dict[str, _Frame]) -> _Frame:
    name = node.attrs.get("frame_name")
    if not name or not isinstance(name, str):
        node.refuse("this Enter has no frame_name")
    frame = frames.setdefault(name, _Frame(name, outer, outer.depth + 1))
    if frame.parent is not outer:
        node.refuse(
            f"frames do not nest: this node enters {frame} from {outer}, "
            f"but '{next(iter(frame.nodes))}' enters it from {frame.parent}"
        )
    if frame.depth > MAX_DEPTH:
        node.refuse(f"loops nest more than {MAX_DEPTH} deep, which is the limit")
    return frame


class _Loop:
    """One frame, whose inner loops are `While` nodes already."""

    def __init__(self, frame: _Frame) -> None:
        self.frame, self.nodes = frame, frame.nodes
        tests = [node for node in self.nodes.values() if node.op == "LoopCond"]
        if len(tests) != 1:
            blamed = tests[1] if tests else next(iter(self.nodes.values()))
            blamed.refuse(f"{frame} must have one LoopCond, found {len(tests)}")
        self.test = tests[0]
        self.whole = Graph(self.nodes)
        self.switches = {name: node for name, node in self.nodes.items() if self._is_loop_switch(node)}
        self.entries: dict[str, NodeDef] = {}
        """The Enter behind each of the loop's arguments, which are its Merges and its other Enters."""
        self.updates: dict[str, Port] = {}
        for node in self.nodes.values():
            if node.op in MERGES and any(self.nodes[port.node].op in NEXTS for port in node.inputs):
                self._add_carry(node)
        used = {source for name, node in self.nodes.items() if name not in self.updates for source in node.sources}
        self.entries |= {name: node for name, node in self.nodes.items() if node.op in ENTERS and name in used}

    def _is_loop_switch(self, node: NodeDef) -> bool:
        return (
            node.op in SWITCHES and len(node.inputs) == 2 and self.whole.origin(node.inputs[1]).node == self.test.name
        )

    def _add_carry(self, merge: NodeDef) -> None:
        sources = sorted((self.nodes[port.node] for port in merge.inputs), key=lambda node: node.op in NEXTS)
        if len(sources) != 2 or sources[0].op not in ENTERS:
            found = ", ".join(source.op for source in sources)
            merge.refuse(f"a loop's Merge takes an Enter and a NextIteration, found {found}")
        self.entries[merge.name], self.updates[merge.name] = sources[0], Port(sources[1].name)

    def replace_in_parent(self) -> None:
        assert self.frame.parent
        arguments = list(self.entries)
        nodes = {name: self._plain(node) for name, node in self.nodes.items()}
        condition = Graph(nodes, arguments, [Port(self.test.name)])
        tested = set(condition.ancestors([self.test.name]))
        if late := sorted(tested & self.switches.keys()):
            self.nodes[late[0]].refuse(f"the condition of {self.frame} depends on this Switch, which depends on it")
        inside = {
            name: replace(node, controls=[source for source in node.controls if source not in tested])
            if name not in tested and not tested.isdisjoint(node.controls)
            else node
            for name, node in nodes.items()
        }
        body = Graph(inside, arguments, [self.updates.get(name, Port(name)) for name in arguments])
        for name in body.ancestors(port.node for port in body.results):
            if name in tested and not is_repeatable(nodes[name].op):
                nodes[name].refuse(
                    "a node with state that serves both a loop's condition and its body is not supported"
                )

        enters = self.entries.values()
        inputs, controls = [enter.inputs[0] for enter in enters], [name for enter in enters for name in enter.controls]
        outer = self.frame.parent.nodes
        outer[self.test.name] = NodeDef(self.test.name, "While", inputs, controls, {"cond": condition, "body": body})
        positions = {name: position for position, name in enumerate(arguments)}
        for node in self.frame.exits:
            outer[node.name] = NodeDef(node.name, "Identity", [Port(self.test.name, self._leaving(node, positions))])

    def _plain(self, node: NodeDef) -> NodeDef:
        """The node as it stands in a graph with no frame round it."""
        if node.name in self.entries:
            return NodeDef(node.name, ARGUMENT)
        if node.name in self.switches:
            return replace(node, op="IdentityN", inputs=[node.inputs[0]] * 2)
        return replace(node, op="Identity") if node.op in FRAME_OPS else node

    def _leaving(self, node: NodeDef, positions: Mapping[str, int]) -> int:
        """Which of the loop's arguments an Exit hands out."""
        source = self.whole.origin(node.inputs[0])
        switch = self.switches.get(source.node)
        carried = self.whole.origin(switch.inputs[0]).node if switch and not source.output else None
        if carried is None or carried not in positions:
            node.refuse(f"an Exit takes a carried value from a Switch on its loop's LoopCond, found '{source}'")
        return positions[carried]
