"""TensorFlow 2's graphs of Python objects. A SavedModel and a checkpoint each have one, and key variables by it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

ROOT = 0
_ATTRIBUTES, _SLOT = "/.ATTRIBUTES/", "/.OPTIMIZER_SLOT/"

Pairing: TypeAlias = dict[int, int]
"""For objects of one graph, those that play the same part in another."""


class ObjectGraph:
    """Objects go by their numbers. `nodes` are the messages, with `children` and `slot_variables`."""

    def __init__(self, nodes: Iterable[Any] = ()) -> None:
        self.nodes = list(nodes)
        self.children = [
            {child.local_name: child.node_id for child in node.children if 0 <= child.node_id < len(self.nodes)}
            for node in self.nodes
        ]

    def paths(self, start: int = ROOT) -> dict[int, str]:
        """The shortest path to each object that `start` leads to, nearest first."""
        found = {start: ""} if start < len(self.nodes) else {}
        for parent in (order := list(found)):
            for name, child in self.children[parent].items():
                if child not in found:
                    found[child] = f"{found[parent]}/{name}".removeprefix("/")
                    order.append(child)
        return found

    def find(self, path: str) -> int | None:
        """The object at a path, in which a name's own dots are doubled and its slashes are `.S`."""
        at: int | None = ROOT if self.nodes else None
        for part in filter(None, path.split("/")):
            name = ".".join(piece.replace(".S", "/") for piece in part.split(".."))
            at = None if at is None else self.children[at].get(name)
        return at

    def owner(self, key: str) -> int | None:
        """The object whose value a checkpoint keeps under this key."""
        path, is_object, _ = key.rpartition(_ATTRIBUTES)
        variable, is_slot, slot = path.partition(_SLOT)
        if not is_slot:
            return self.find(path) if is_object else None
        optimiser, _, name = slot.rpartition("/")
        at = self.find(optimiser)
        return None if at is None else self._slots(at).get((self.find(variable), name))

    def is_list(self, at: int) -> bool:
        return all(name.isdecimal() for name in self.children[at])

    def pair(self, start: int, other: ObjectGraph, other_start: int) -> Pairing:
        """Follows the names that both graphs have, from one object of each."""
        paired = {start: other_start}
        for own in (order := [start]):
            for name, child in self.children[own].items():
                if child not in paired and (twin := other.children[paired[own]].get(name)) is not None:
                    paired[child] = twin
                    order.append(child)
        return paired | dict(self._paired_slots(paired, other))

    def _paired_slots(self, paired: Pairing, other: ObjectGraph) -> Iterator[tuple[int, int]]:
        for own, twin in paired.items():
            if slots := self._slots(own):
                others = other._slots(twin)
                for (variable, name), slot in slots.items():
                    if variable in paired and (paired[variable], name) in others:
                        yield slot, others[paired[variable], name]

    def _slots(self, optimiser: int) -> dict[tuple[int | None, str], int]:
        """What an optimiser keeps for each variable, such as its momentum."""
        return {
            (slot.original_variable_node_id, slot.slot_name): slot.slot_variable_node_id
            for slot in self.nodes[optimiser].slot_variables
            if 0 <= slot.slot_variable_node_id < len(self.nodes)
        }
