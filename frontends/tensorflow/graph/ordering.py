"""Puts a graph's nodes in the order in which they run, gathering guarded nodes into branches.

Nodes that wait on one selector go into one branching step where their dependencies allow. Where they do not, as
when a gradient uses what the forward branch computed, the selector is asked again later, and the values in between
are handed out of the first step. A node that writes a variable runs as late as it can, so that whatever is not
ordered after it sees the old value.
"""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from tfc.dialects.core.builder import MAX_DEPTH
from tfc.frontends.tensorflow.control_flow.frames import MERGES
from tfc.frontends.tensorflow.control_flow.guards import ALWAYS, Guards, Selector, undecided
from tfc.frontends.tensorflow.graph.nodes import Graph, NodeDef, Port, in_order, reachable


@dataclass(frozen=True)
class Branching:
    name: str
    selector: Selector
    branches: Sequence[Sequence[Step]]
    """In the order of a Switch's outputs, so false comes before true."""
    exports: Sequence[Port]


Step: TypeAlias = NodeDef | Branching


def schedule(
    graph: Graph, writes: Callable[[NodeDef], bool], spend: Callable[[int], None]
) -> tuple[list[Step], list[Port]]:
    """The steps, and the tensors that hold the graph's results after them. `spend` is told of the work done."""
    order = in_order(graph.nodes, lambda node: node.sources)
    guards, results = Guards(graph, order), list(graph.results)
    for position, port in enumerate(results):
        if guards.of_port(port):  # Asking for a dead tensor is an error at run time, as is a Merge of dead ones.
            order.append(NodeDef(f"{port}:result {position}", "Merge", [port]))
            results[position], guards.of_node[order[-1].name] = Port(order[-1].name), ALWAYS
    return _Scheduler(order, guards, results, writes, spend).block(order, {}), results


class _Scheduler:
    def __init__(
        self,
        order: Sequence[NodeDef],
        guards: Guards,
        results: Sequence[Port],
        writes: Callable[[NodeDef], bool],
        spend: Callable[[int], None],
    ) -> None:
        self.guards, self.writes, self.spend = guards, writes, spend
        self.uses: dict[str, list[tuple[Port, str | None]]] = defaultdict(list)
        for node in order:
            for port in node.inputs:
                self.uses[port.node].append((port, node.name))
        for port in (*results, *(selector.port for selector in guards.selectors.values())):
            self.uses[port.node].append((port, None))

    def block(self, nodes: Sequence[NodeDef], chosen: Mapping[Selector, int]) -> list[Step]:
        self.spend(len(nodes))
        placed = [found for node in nodes if (found := self._place(node, chosen))]
        return [
            self._branching(selector, members, chosen) if selector else members[0]
            for selector, members in _Clustering(placed, self.writes).clusters()
        ]

    def _place(self, node: NodeDef, chosen: Mapping[Selector, int]) -> tuple[NodeDef, Selector | None] | None:
        """The node with the next selector that it waits on, or nothing if it is dead here."""
        waits = undecided(self.guards.of_node[node.name], chosen)
        if waits is None:
            return None
        if not waits and node.op in MERGES:
            for index, port in enumerate(node.inputs):
                if (more := undecided(self.guards.of_port(port), chosen)) == []:
                    return replace(node, inputs=[port], attrs={"alive": index}), None
                waits += more or ()
            if not waits:
                return replace(node, inputs=[]), None
        return node, min(waits, default=None)

    def _branching(self, selector: Selector, members: Sequence[NodeDef], chosen: Mapping[Selector, int]) -> Branching:
        if len(chosen) >= MAX_DEPTH:
            members[0].refuse(f"conditionals nest more than {MAX_DEPTH} deep, which is the limit")
        inside = {node.name for node in members}
        exports = {port: None for node in members for port, user in self.uses[node.name] if user not in inside}
        branches = [self.block(members, {**chosen, selector: way}) for way in range(selector.ways)]
        name = next((node.name for node in reversed(members) if node.op in MERGES), members[-1].name)
        return Branching(name, selector, branches, list(exports))


class _Clustering:
    """Orders one block. A node is available once each source is done, or is available under the same selector."""

    def __init__(self, placed: Sequence[tuple[NodeDef, Selector | None]], writes: Callable[[NodeDef], bool]) -> None:
        self.writes = writes
        self.nodes = {node.name: node for node, _ in placed}
        self.positions = {name: position for position, name in enumerate(self.nodes)}
        self.selectors = {node.name: selector for node, selector in placed}
        self.remaining = Counter(self.selectors.values())
        self.users: dict[str, list[str]] = {name: [] for name in self.nodes}
        self.waiting: Counter[str] = Counter()
        for name, node in self.nodes.items():
            for source in filter(self.nodes.__contains__, node.sources):
                self.users[source].append(name)
                self.waiting[name] += 1
        self.available: dict[Selector, set[str]] = defaultdict(set)
        self.awaited: dict[Selector, list[str]] = {}
        """Available nodes that something under another selector, or none, waits for."""
        self.ready: list[tuple[bool, int, list[str]]] = []
        self.queued: dict[Selector | None, tuple[bool, int]] = {}

    def clusters(self) -> list[tuple[Selector | None, list[NodeDef]]]:
        self._admit([name for name in self.nodes if not self.waiting[name]])
        found = []
        while self.ready or self.awaited:
            if self.awaited and (not self.ready or self.ready[0][0]):
                self._split(next(iter(self.awaited)))
                continue
            writes, position, names = heapq.heappop(self.ready)
            selector = self.selectors[names[0]]
            if self.queued.get(selector) == (writes, position):
                del self.queued[selector]
            found.append((selector, [self.nodes[name] for name in names]))
            self._admit([user for name in names for user in self._release(name, together=False)])
        return found

    def _release(self, name: str, together: bool) -> list[str]:
        """Tells the users under the node's own selector, or else all the others. Returns those that wait no more."""
        selector, freed = self.selectors[name], []
        for user in self.users[name]:
            if together == (selector is not None and self.selectors[user] == selector):
                self.waiting[user] -= 1
                freed += [user] * (not self.waiting[user])
        return freed

    def _admit(self, names: list[str]) -> None:
        for name in names:
            if (selector := self.selectors[name]) is None:
                self._enqueue([name])
                continue
            names += self._release(name, together=True)
            self.available[selector].add(name)
            if any(self.selectors[user] != selector for user in self.users[name]):
                self.awaited.setdefault(selector, []).append(name)
            if len(self.available[selector]) == self.remaining[selector]:
                self._close(selector, list(self.available[selector]))

    def _split(self, selector: Selector) -> None:
        """Closes a cluster early, with no more in it than is waited for."""
        available = self.available[selector]
        needed = reachable(self.awaited[selector], lambda name: available.intersection(self.nodes[name].sources))
        self._close(selector, needed)

    def _close(self, selector: Selector, names: list[str]) -> None:
        self.awaited.pop(selector, None)
        self.available[selector].difference_update(names)
        self.remaining[selector] -= len(names)
        names.sort(key=self.positions.__getitem__)
        self._enqueue(names)

    def _enqueue(self, names: list[str]) -> None:
        selector = self.selectors[names[0]]
        turn = any(self.writes(self.nodes[name]) for name in names), self.positions[names[-1]]
        if selector in self.queued:  # It may use values of the cluster ahead of it, so it must not overtake that.
            writes, position = self.queued[selector]
            turn = max(turn, (writes, position + 1))
        if selector:
            self.queued[selector] = turn
        heapq.heappush(self.ready, (*turn, names))
