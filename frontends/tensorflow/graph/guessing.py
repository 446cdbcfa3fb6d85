"""Guesses the outputs of a graph that has no signature. Nothing but this guess looks at how nodes are named."""

from __future__ import annotations

from tfc.frontends.tensorflow.control_flow.frames import ENTERS, EXITS, MERGES, NEXTS
from tfc.frontends.tensorflow.control_flow.guards import ALL_SWITCHES
from tfc.frontends.tensorflow.graph.nodes import Graph, NodeDef, Port, in_order
from tfc.frontends.tensorflow.ops.registry import traits
from tfc.frontends.tensorflow.state.ops.sources import PLACEHOLDERS
from tfc.frontends.tensorflow.state.ops.variables import VARIABLES
from tfc.frontends.tensorflow.support import PIPELINE_ENDS

# TensorFlow's own bookkeeping, which tfc does not import.
_CHORES = (
    *("Save", "SaveV2", "SaveSlices", "Restore", "RestoreV2", "RestoreSlice", "MergeV2Checkpoints"),
    *("QueueEnqueue", "QueueEnqueueV2", "QueueEnqueueMany", "QueueEnqueueManyV2", "QueueClose", "QueueCloseV2"),
    *("QueueSize", "QueueSizeV2", "QueueIsClosed", "QueueIsClosedV2", "MakeIterator", "IteratorToStringHandle"),
    *("InitializeTableFromTextFile", "InitializeTableFromTextFileV2"),
)
_SUMMARIES = (
    *("ScalarSummary", "HistogramSummary", "ImageSummary", "AudioSummary", "AudioSummaryV2", "TensorSummary"),
    *("TensorSummaryV2", "MergeSummary", "WriteSummary", "WriteScalarSummary", "WriteHistogramSummary"),
    *("WriteImageSummary", "WriteAudioSummary", "WriteRawProtoSummary", "WriteGraphSummary"),
)
_MEASURES = ("Shape", "ShapeN", "Size", "Rank")
_PREDICTIONS = ("Softmax", "Sigmoid", "ArgMax")


def likely_outputs(graph: Graph) -> list[str]:
    """The tensors that nothing uses, other than gradients and summaries.

    The best are those computed from an input, and among them those that a layer has not merely left over.
    """
    working = [node for node in graph.nodes.values() if not _only_observes(node)]
    used = {port.node for node in working for port in node.inputs}
    used |= {name for node in working for name in node.controls if name in graph.nodes and "/" in name}
    ends = [node for node in working if node.name not in used and _gives_tensor(graph, node)]
    levels, passed = _levels(graph), _passed_scopes(working)
    data = Graph({node.name: node for node in graph.nodes.values() if node.op not in _MEASURES})
    fed = set(
        data.descendants(name for name, node in graph.nodes.items() if node.op in (*PLACEHOLDERS, *PIPELINE_ENDS))
    )
    ranks = {
        node.name: (node.name in fed, node.op in _PREDICTIONS or node.name.rpartition("/")[0] not in passed)
        for node in ends
        if not levels[node.name]
    }
    best = max(ranks.values(), default=None)
    return [name for name, rank in ranks.items() if rank == best]


def _only_observes(node: NodeDef) -> bool:
    return node.op in _SUMMARIES or any(scope.startswith("gradients") for scope in node.name.split("/")[:-1])


def _gives_tensor(graph: Graph, node: NodeDef) -> bool:
    if graph.nodes.get(graph.origin(Port(node.name)).node, node).op in (*VARIABLES, "ReadVariableOp"):
        return False
    if node.op in _CHORES or traits(node.op).writes or not traits(node.op).is_result:
        return False
    return node.attrs.get("T") not in ("string", "resource", "variant")


def _levels(graph: Graph) -> dict[str, int]:
    """How many version 1 loops and branches are round each node."""

    def ops_before(node: NodeDef) -> set[str]:
        return {graph.nodes[port.node].op for port in node.inputs if port.node in graph.nodes}

    levels: dict[str, int] = {}
    for node in in_order(graph.nodes, lambda node: () if node.op in NEXTS else node.sources, allow_cycles=True):
        level = max((levels.get(source, 0) for source in node.sources), default=0)
        if node.op in ENTERS or (node.op in ALL_SWITCHES and "LoopCond" not in ops_before(node)):
            level += 1
        elif node.op in EXITS or (node.op in MERGES and ops_before(node).isdisjoint(NEXTS)):
            level -= 1
        levels[node.name] = max(level, 0)
    return levels


def _passed_scopes(nodes: list[NodeDef]) -> set[str]:
    """The name scopes whose work goes on outside them."""
    passed = set()
    for node in nodes:
        for port in node.inputs:
            scope = port.node.rpartition("/")[0]
            while scope and not node.name.startswith(f"{scope}/"):
                passed.add(scope)
                scope = scope.rpartition("/")[0]
    return passed
