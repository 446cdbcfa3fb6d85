"""Which ops tfc imports, and what to say of a model that needs others."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import onnx

from tfc.dialects.core import LoadError, Location
from tfc.frontends.feeds import describe_unsupported
from tfc.frontends.onnx.graphs import NodeDef, sources_of
from tfc.frontends.onnx.models import Function, Model
from tfc.frontends.onnx.ops import CONVERTERS

MAX_NODES = 2**20
MAX_CALL_DEPTH = 64


@cache
def composite_ops() -> frozenset[tuple[str, str]]:
    """The ops that the standard defines in terms of others, by domain and name."""
    schemas: Sequence[Any] = onnx.defs.get_all_schemas()
    return frozenset((op.domain, op.name) for op in schemas if op.has_function or op.has_context_dependent_function)


def is_supported(model: Model, node: NodeDef) -> bool:
    key = node.domain, node.op
    return key in CONVERTERS or model.callee(node) is not None or key in composite_ops()


def walk(model: Model, nodes: Sequence[NodeDef]) -> Iterator[tuple[NodeDef, int]]:
    """The nodes and all that they hold or call, each with the number of graphs around it. A function comes once."""
    pending, seen = [(node, 0) for node in reversed(nodes)], set()
    while pending:
        node, depth = pending.pop()
        yield node, depth
        pending += [(inner, depth + 1) for graph in node.graphs.values() for inner in reversed(graph.steps)]
        if (callee := model.callee(node)) and callee not in seen:
            seen.add(callee)
            pending += [(inner, depth) for inner in reversed(callee.graph.steps)]


def count_nodes(model: Model, nodes: Sequence[NodeDef]) -> int:
    """With each function counted at every call. It refuses a model that is past the limits."""
    sizes: dict[Function, int] = {}

    def count(nodes: Sequence[NodeDef], callers: tuple[Function, ...]) -> int:
        total = len(nodes)
        for node in nodes:
            total += sum(count(graph.steps, callers) for graph in node.graphs.values())
            if callee := model.callee(node):
                if callee in callers or len(callers) >= MAX_CALL_DEPTH:
                    message = f"functions may not call themselves, or nest more than {MAX_CALL_DEPTH} deep"
                    raise LoadError(f"{node.title}: {message}", Location(node=node.name))
                if callee not in sizes:
                    sizes[callee] = count(callee.graph.steps, (*callers, callee))
                total += sizes[callee]
        return total

    if (total := count(nodes, ())) > MAX_NODES:
        raise LoadError(f"the model needs {total} nodes with its functions inlined, and the limit is 2**20")
    return total


def unsupported_ops(model: Model, nodes: Sequence[NodeDef]) -> dict[str, list[str]]:
    """Each op that the nodes need and tfc lacks, with the nodes that use it."""
    found: dict[str, list[str]] = {}
    for node, _ in walk(model, nodes):
        if not is_supported(model, node):
            found.setdefault(node.title, []).append(node.name)
    return dict(sorted(found.items()))


def refuse_unsupported(model: Model, nodes: Sequence[NodeDef], inputs: Sequence[str], outputs: Sequence[str]) -> None:
    """The message names values that, if they were fed, would leave no unsupported op."""
    if found := unsupported_ops(model, nodes):
        blocked = {name for node in nodes if unsupported_ops(model, [node]) for name in node.outputs}
        read = [] if blocked & {*outputs} else sources_of(model.graph.order(outputs, {*blocked, *inputs}), outputs)
        kept, cut = [name for name in inputs if name in read], [name for name in read if name in blocked]
        raise LoadError(describe_unsupported(found, kept, cut)) from None
