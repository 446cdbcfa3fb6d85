"""Optionals, in which a version 2 branch hands what it computed to its gradient."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

from tfc.dialects import tensor
from tfc.dialects.core import DType, Value
from tfc.frontends.tensorflow.control_flow import regions
from tfc.frontends.tensorflow.items import Item, Unreachable
from tfc.frontends.tensorflow.state.store import StatefulNode, stateful

_EMPTY = -1
_MISSING = "a value is taken from an optional that does not hold it"


@dataclass(frozen=True)
class Optional:
    """Each branch may put something of another type in the same optional, so its contents are kept by branch."""

    way: Value
    """The branch whose contents it holds, or -1."""
    contents: dict[int, tuple[Item, ...]]


@stateful("OptionalFromValue", is_result=False)
def _some(node: StatefulNode) -> Item:
    way = node.state.ways[-1] if node.state.ways else 0
    return Optional(node.builder.size(way), {way: tuple(map(node.state.dereference, node.inputs))})


@stateful("OptionalNone", is_result=False)
def _none(node: StatefulNode) -> Item:
    return Optional(node.builder.size(_EMPTY), {})


@stateful("OptionalHasValue", is_result=False)
def _has_value(node: StatefulNode) -> Item:
    return tensor.ne(node.item(0, Optional, "an optional").way, _EMPTY)


@stateful("OptionalGetValue")
def _get_value(node: StatefulNode) -> Item:
    """A branch of a gradient takes what the same branch of the original gave."""
    optional, types = node.item(0, Optional, "an optional"), node.attr("output_types")
    ways = [way for way, held in optional.contents.items() if _are_of(types, held)]
    ways = [way for way in node.state.ways[-1:] if way in ways] or ways
    if not ways:
        raise Unreachable(_MISSING)
    holds = [tensor.eq(optional.way, way) for way in ways]
    tensor.assert_(reduce(tensor.or_, holds), _MISSING)
    held = optional.contents[ways[0]]
    for way, is_held in zip(ways[1:], holds[1:]):
        held = regions.choose(is_held, optional.contents[way], held)
    return held


def _are_of(types: tuple[DType | str, ...], held: tuple[Item, ...]) -> bool:
    pairs = zip(types, held)
    return len(types) == len(held) and all(
        item.dtype is type if isinstance(item, Value) else not isinstance(type, DType) for type, item in pairs
    )
