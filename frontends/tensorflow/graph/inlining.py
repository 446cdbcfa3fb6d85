"""Inlines the main graph's calls, so that the tensors inside them can be fed and fetched as `call/node`."""

from __future__ import annotations

from dataclasses import replace

from tfc.dialects.core import LoadError
from tfc.frontends.tensorflow.graph.nodes import ARGUMENT, Graph, NodeDef, Port
from tfc.frontends.tensorflow.graph.plans import CALLS, MAX_CALL_DEPTH, MAX_NODES, Library


def inline_calls(graph: Graph, library: Library) -> Graph:
    """Loops and branches keep their functions, and so does a call that is ill-formed, for the plan to refuse."""
    nodes, inlined = dict(graph.nodes), {}
    pending = [(node, 0) for node in nodes.values()]
    for node, depth in pending:
        if node.op not in CALLS or depth >= MAX_CALL_DEPTH:
            continue
        try:
            (callee,) = library.callees(node)
        except LoadError:
            continue
        inner = _renamed(node, callee) if len(callee.arguments) == len(node.inputs) else {}
        if inner and nodes.keys().isdisjoint(inner):
            nodes |= inner | {node.name: _results(node, callee)}
            inlined[f"{node.name}/"] = callee.function
            pending += [(each, depth + 1) for each in inner.values()]
        if len(nodes) > MAX_NODES:
            raise LoadError(f"with its functions inlined the model has more than {MAX_NODES} nodes, which is the limit")
    return replace(graph, nodes=nodes, inlined=inlined)


def _renamed(call: NodeDef, callee: Graph) -> dict[str, NodeDef]:
    given, nodes = dict(zip(callee.arguments, call.inputs)), {}
    for node in callee.nodes.values():
        name = f"{call.name}/{node.name}"
        if node.name in given:
            nodes[name] = NodeDef(name, "Identity", [given[node.name]], call.controls)
        else:
            controls = [f"{call.name}/{source}" for source in node.controls] if node.sources else call.controls
            nodes[name] = replace(node, name=name, inputs=[_inside(call, at) for at in node.inputs], controls=controls)
    return nodes


def _results(call: NodeDef, callee: Graph) -> NodeDef:
    """What is left of the call: one that hands on its inputs, so that each result is still pruned by itself."""
    names = [str(position) for position in range(len(callee.results))]
    forward = Graph({name: NodeDef(name, ARGUMENT) for name in names}, names, [*map(Port, names)])
    attrs = {"f": forward, **{key: call.attrs[key] for key in ("Tout", "_output_shapes") if key in call.attrs}}
    controls = [*call.controls, *(f"{call.name}/{name}" for name in callee.effects)]
    return NodeDef(call.name, call.op, [_inside(call, port) for port in callee.results], controls, attrs)


def _inside(call: NodeDef, port: Port) -> Port:
    return Port(f"{call.name}/{port.node}", port.output)
