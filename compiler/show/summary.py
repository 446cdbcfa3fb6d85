"""What a module takes, gives, repeats and holds, as plain data."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from tfc.dialects import scf
from tfc.dialects.core import Function, Module, Op, Region, Value, type_of
from tfc.dialects.func import RANDOM_STATE

Row = dict[str, Any]

MIN_WEIGHTS = 2
"""A float constant with fewer elements is a number in a formula."""


def summarise(module: Module, function: Function) -> dict[str, list[Row]]:
    """Tables by their titles. Inputs and outputs are the entry function's; the rest covers the whole module."""
    bodies = [each.body for each in module.functions.values()]
    ops = [op for body in bodies for op in body.walk()]
    return {
        "inputs": _typed(function.argument_names, function.body.arguments),
        "outputs": _typed(function.result_names, function.body.results),
        "functions": [{"name": name} for name in module.functions],
        "loops": [row for body in bodies for row in _loops(body, 0)],
        "weights": [
            {"name": label(op), "type": str(op.result.type), "bytes": op.attrs["value"].nbytes}
            for op in filter(is_weight, ops)
        ],
        "variables": [
            {"name": name, "type": str(type_of(array)), "bytes": array.nbytes}
            for name, array in module.variables.items()
            if name != RANDOM_STATE
        ],
        "ops": [{"name": name, "count": count} for name, count in Counter(op.name for op in ops).most_common()],
    }


def is_weight(op: Op) -> bool:
    return op.definition.is_constant and op.result.dtype.is_float and op.attrs["value"].size >= MIN_WEIGHTS


def label(op: Op) -> str:
    """What its author would know the op by: its TensorFlow node, its first result's name, or its place."""
    name = op.results[0].name if op.results else ""
    return op.location.node or (f"%{name}" if name else str(op.location))


def _typed(names: Sequence[str], values: Sequence[Value]) -> list[Row]:
    return [{"name": name, "type": str(value.type)} for name, value in zip(names, values)]


def _loops(region: Region, depth: int) -> Iterator[Row]:
    for op in region.ops:
        if loop := scf.Loop.of(op):
            yield {
                "name": op.location.node or str(op.location),
                "op": op.name,
                "depth": depth,
                "ops": sum(1 for inner in op.regions for _ in inner.walk()),
                "carries": _typed([carry.name for carry in loop.carries], loop.carries),
            }
        for inner in op.regions:
            yield from _loops(inner, depth + (loop is not None))
