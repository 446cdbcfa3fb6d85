"""Summarises a model from its nodes alone, so that one which cannot be imported can still be looked at."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tfc.dialects.core import LoadError
from tfc.frontends.feeds import Declared, in_file
from tfc.frontends.tensorflow.formats.models import Endpoint, read_model
from tfc.frontends.tensorflow.graph.guessing import likely_outputs
from tfc.frontends.tensorflow.graph.interface import Interface
from tfc.frontends.tensorflow.graph.nodes import Port
from tfc.frontends.tensorflow.graph.plans import WHILES, Plan
from tfc.frontends.tensorflow.state.ops.variables import VARIABLES, variable_name
from tfc.frontends.tensorflow.support import is_supported, unsupported_ops

SMALLEST_WEIGHT = 16

Row = dict[str, Any]


def summarise_model(
    path: str | os.PathLike[str], *, signature: str | None = None, outputs: Sequence[str] | None = None
) -> dict[str, list[Row]]:
    """Tables, by title: inputs, likely outputs, signatures, unsupported ops, loops, weights and variables.

    The unsupported ops are those that `outputs` need, or by default those that the likely outputs need.
    """
    with in_file(Path(path)):
        interface = Interface(read_model(Path(path)), signature)
        graph = interface.graph
        likely = [*interface.signature.outputs] or likely_outputs(graph)
        defaults = {name: Port(name) for name in interface.defaults()}
        inputs = {name: _declared(interface, port) for name, port in (interface.placeholders() | defaults).items()}
        variables = [node for node in graph.nodes.values() if node.op in VARIABLES]
        constants = {name: _declared(interface, Port(name)) for name, node in graph.nodes.items() if node.op == "Const"}
        return {
            "inputs": [{"name": name, "type": str(type)} for name, type in inputs.items()],
            "likely outputs": [{"name": name} for name in likely],
            "signatures": [
                {"name": name, "inputs": _spell(found.inputs), "outputs": _spell(found.outputs)}
                for name, found in interface.model.signatures.items()
            ],
            "unsupported ops": [
                {"op": op, "count": len(nodes), "node": nodes[0]}
                for op, nodes in _unsupported(interface, outputs or likely).items()
            ],
            "loops": _loops(interface, outputs or likely),
            "weights": [_sized(name, type) for name, type in constants.items() if _count(type) >= SMALLEST_WEIGHT],
            "variables": [_sized(variable_name(node), _declared(interface, Port(node.name))) for node in variables],
        }


def _declared(interface: Interface, port: Port) -> Declared:
    try:
        return interface.declared(port)
    except LoadError:
        return Declared()


def _spell(endpoints: Mapping[str, Endpoint]) -> str:
    return ", ".join(f"{key}: {Declared(end.dtype, end.shape)}" for key, end in endpoints.items())


def _count(type: Declared) -> int:
    return math.prod(size or 0 for size in type.shape or ())


def _sized(name: str, type: Declared) -> Row:
    return {"name": name, "type": str(type), "bytes": type.bytes}


def _plan(interface: Interface, outputs: Sequence[str]) -> Plan:
    return interface.model.library.plan(interface.graph.fed([], [*map(interface.output, outputs)]))


def _loops(interface: Interface, outputs: Sequence[str]) -> list[Row]:
    """Types come only with an import, so each carry goes by the tensor that it starts from."""
    try:
        nodes = list(_plan(interface, outputs).walk())
    except LoadError:
        return []
    return [
        {
            "name": node.name,
            "op": node.op,
            "depth": 0,
            "ops": sum(inner.size for inner in plan.calls[node.name].plans),
            "carries": [{"name": str(port)} for port in node.inputs],
        }
        for plan, node in nodes
        if node.op in WHILES
    ]


def _unsupported(interface: Interface, outputs: Sequence[str]) -> dict[str, list[str]]:
    """Where the graph is too broken to say what is needed, every node of it counts."""
    try:
        return unsupported_ops(_plan(interface, outputs))
    except LoadError:
        found: dict[str, list[str]] = {}
        for node in interface.graph.nodes.values():
            if not is_supported(node):
                found.setdefault(node.op, []).append(node.name)
        return found
