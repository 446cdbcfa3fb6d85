"""Finds what a function's results and effects depend on, carry by carry and branch result by branch result."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TypeVar

from tfc.dialects import scf
from tfc.dialects.core import Op, Region, Value

Node = TypeVar("Node")


def find_live(body: Region) -> set[Op | Value]:
    needs: dict[Op | Value, list[Op | Value]] = defaultdict(list)
    pending: list[Op | Value] = list(body.results)
    for op in body.walk():
        if op.has_effects:
            pending.append(op)
        for result in op.results:
            needs[result].append(op)
        needs[op] += op.size_inputs()
        if loop := scf.Loop.of(op):
            needs[op] += [*loop.bounds, *(result for region in op.regions[:-1] for result in region.results)]
            for result, initial, yielded in zip(op.results, loop.initial, loop.yields):
                needs[result] += [initial, yielded]
            for region in op.regions:
                for carry, result in zip(loop.carries_in(region), op.results):
                    needs[carry].append(result)
        elif scf.is_branch(op):
            needs[op] += op.operands
            for region in op.regions:
                for result, yielded in zip(op.results, region.results):
                    needs[result].append(yielded)
        else:
            needs[op] += [*op.operands, *(result for region in op.regions for result in region.results)]
    return reach(pending, needs)


def reach(starts: Iterable[Node], edges: Mapping[Node, Iterable[Node]]) -> set[Node]:
    found, pending = set[Node](), list(starts)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += edges.get(node, ())
    return found
