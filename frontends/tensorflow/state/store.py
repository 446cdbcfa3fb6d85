"""The state that ops share: variables, TensorArrays, stacks and the count of random draws.

It is a store of items, which branches and loops pass along like any other value.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from tfc.dialects import func, tensor
from tfc.dialects.core import Builder, LoadError, Size, Value, as_size, u64
from tfc.frontends.tensorflow.control_flow import regions
from tfc.frontends.tensorflow.formats.attributes import PartialShape
from tfc.frontends.tensorflow.graph.nodes import NodeDef
from tfc.frontends.tensorflow.items import Atom, Item, Path, Unusable, describe
from tfc.frontends.tensorflow.ops.registry import CONVERTERS, Function, Node, register
from tfc.frontends.tensorflow.state.sequences import TensorList

Kind = TypeVar("Kind")
_DRAWS, _TRIPS = ("draws",), ("trips",)


class UnsetVariable(LoadError):
    """A variable is read, but nothing gives it a value."""


@dataclass(frozen=True)
class Variable(Atom):
    """A variable's handle. A reference, the older kind, stands for the variable's value wherever a tensor is wanted."""

    name: str
    shape: PartialShape
    is_reference: bool

    def __str__(self) -> str:
        return f"the variable '{self.name}'"

    @property
    def key(self) -> Hashable:
        return variable_key(self.name)


def variable_key(name: str) -> Hashable:
    return "variable", name


UNSET = Unusable("it has no value")


@dataclass(frozen=True)
class TensorArray:
    """What the store holds for a TensorArray. Its gradients go with it, by the names of their sources."""

    elements: TensorList
    gradients: dict[tuple[str, ...], Item]


@dataclass(frozen=True)
class History(Atom):
    """The key of a list with what a TensorArray held at the end of each trip of the loop that makes it."""

    array: Hashable


class State:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.store: dict[Hashable, Item] = {_DRAWS: builder.constant(0, u64)}
        self.has_drawn = False
        self.ways: list[int] = []
        """Which branch is being built, of each conditional that is open."""
        self.reads: list[tuple[Variable, Value]] = []
        """What each read through a handle has found, in order."""

    def limit_trips(self, count: int) -> None:
        """Makes the loops that are built from now on fail after this many trips between them."""
        self.store[_TRIPS] = self.builder.size(count)

    def read(self, variable: Variable) -> Value:
        value = self.store.get(variable.key)
        if not isinstance(value, Value):
            raise UnsetVariable(f"{variable} has no value", self.builder.location)
        if not variable.is_reference:
            self.reads.append((variable, value))
        return value

    def dereference(self, item: Item) -> Item:
        return self.read(item) if isinstance(item, Variable) and item.is_reference else item

    def draw_key(self) -> Value:
        self.has_drawn = True
        key = self.random_state()
        self.store[_DRAWS] += 1
        return key

    def random_state(self) -> Value:
        with self.builder.outside(0):
            start = func.read(self.builder, func.RANDOM_STATE, np.zeros(2, np.uint64))
        return start + tensor.stack([self.builder.constant(0, u64), self.store[_DRAWS]])

    def branch(self, selector: Value, bodies: Sequence[Callable[[], Item]], name: Callable[[Item], str]) -> Item:
        """Like `regions.branch`, for bodies that give a dict. `name` blames a node for one of its keys."""
        before = self.store

        def run(way: int) -> Item:
            self.store = dict(before)
            self.ways.append(way)
            try:
                return bodies[way](), self.store
            finally:
                self.ways.pop()

        runs = [partial(run, way) for way in range(len(bodies))]
        items, self.store = regions.branch(selector, runs, _namer(name), (None, before))
        return items

    def loop(
        self,
        initial: Item,
        condition: Callable[[Item], Value],
        body: Callable[[Item], Item],
        name: Callable[[Item], str],
    ) -> Item:
        """Like `regions.loop`, for a dict of changing items. What the condition does to the store is forgotten."""
        before = self.store

        def test(state: Item) -> Value:
            self.store = dict(state[1])
            return condition(state[0])

        def trip(state: Item) -> Item:
            self.store = dict(state[1])
            if _TRIPS in self.store:
                self.store[_TRIPS] -= 1
                tensor.assert_(self.store[_TRIPS] >= 0, "its loops have reached the limit on their trips")
            return body(state[0]), self._lasting(before)

        def is_carried(path: Path) -> bool:
            return len(path) == 2 and path[0] == 0

        items, self.store = regions.loop(self.builder, (initial, before), test, trip, is_carried, _namer(name))
        return items

    def _lasting(self, before: dict[Hashable, Item]) -> dict[Hashable, Item]:
        """The store without what this trip made. A TensorArray that a gradient will ask for goes to its history."""
        lasting = {key: item for key, item in self.store.items() if key in before or isinstance(key, History)}
        for key, item in self.store.items():
            if key not in lasting and History(key) in lasting:
                lasting[History(key)] = lasting[History(key)].push(item.elements)
        return lasting


def _namer(name: Callable[[Item], str]) -> regions.Namer:
    return lambda path: name(path[1]) if path[0] == 0 else ""


@dataclass
class StatefulNode(Node):
    """A node whose inputs may be any items, with references to variables among them."""

    state: State
    definition: NodeDef

    def item(self, position: int, kind: type[Kind], wanted: str) -> Kind:
        if position >= len(self.inputs):
            self.refuse(f"expected at least {position + 1} inputs, found {len(self.inputs)}")
        item = self.inputs[position] if kind is Variable else self.state.dereference(self.inputs[position])
        if not isinstance(item, kind):
            found = f"but {item.reason}" if isinstance(item, Unusable) else f"found {describe(item)}"
            self.refuse(f"input {position} must be {wanted}, {found}")
        return item

    def tensor(self, position: int) -> Value:
        return self.item(position, Value, "a tensor")

    def size(self, position: int) -> Size:
        value = self.tensor(position)
        if value.type.leaf.count != 1 or not value.dtype.is_integer:
            self.refuse(f"input {position} must be an integer scalar, found {value.type}")
        return as_size(tensor.reshape(value, shape=[]))

    def delegate(self, op: str, *inputs: Value) -> Item:
        """Converts another op, with this node's attributes."""
        return CONVERTERS[op](replace(self, op=op, inputs=inputs))


StatefulConverter = Callable[[StatefulNode], Item]

STATEFUL: dict[str, StatefulConverter] = {}


def stateful(*ops: str, **stated: Any) -> Callable[[Function], Function]:
    """Like `converts`, for a converter that takes a `StatefulNode`."""
    return register(STATEFUL, ops, stated)
