"""Summarises a model from its nodes alone, so that one which cannot be imported can still be looked at."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfc.dialects.core import LoadError
from tfc.frontends.feeds import in_file
from tfc.frontends.onnx.graphs import NodeDef
from tfc.frontends.onnx.models import Model, read_model
from tfc.frontends.onnx.support import is_supported, unsupported_ops, walk

Row = dict[str, Any]


def summarise_model(path: Path, *, outputs: Sequence[str] | None = None) -> dict[str, list[Row]]:
    """Tables, by title: inputs, outputs, opsets, loops, weights, and the unsupported ops that `outputs` need."""
    with in_file(path):
        model = read_model(path)
    graph = model.graph
    try:
        steps = graph.order(outputs or graph.outputs)
        nodes, unsupported = list(walk(model, steps)), unsupported_ops(model, steps)
    except LoadError:  # The graph is too broken to say what is needed, so every node of it counts.
        nodes, unsupported = [], _unsupported_anywhere(model)
    weights = {name: graph.declared(name) for name in graph.initializers}
    return {
        "inputs": [{"name": name, "type": str(graph.declared(name))} for name in graph.required_inputs],
        "outputs": [{"name": name, "type": str(graph.declared(name))} for name in graph.outputs],
        "opsets": [{"domain": domain or "ai.onnx", "version": version} for domain, version in model.opsets.items()],
        "unsupported ops": [{"op": op, "count": len(users), "node": users[0]} for op, users in unsupported.items()],
        "loops": [_loop(node, depth) for node, depth in nodes if "body" in node.graphs],
        "weights": [{"name": name, "type": str(type), "bytes": type.bytes} for name, type in weights.items()],
    }


def _unsupported_anywhere(model: Model) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for node in model.graph.nodes:
        if not is_supported(model, node):
            found.setdefault(node.title, []).append(node.name)
    return found


def _loop(node: NodeDef, depth: int) -> Row:
    body = node.graphs["body"]
    carries = [{"name": name, "type": str(body.declared(name))} for name in body.inputs]
    return {"name": node.name, "op": node.op, "depth": depth, "ops": len(body.nodes), "carries": carries}
