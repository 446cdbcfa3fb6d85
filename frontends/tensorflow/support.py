"""Which ops tfc imports, and what to say of a model that needs others."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.frontends import feeds
from tfc.frontends.tensorflow.control_flow.frames import FRAME_OPS
from tfc.frontends.tensorflow.graph.nodes import ARGUMENT, NodeDef, reachable
from tfc.frontends.tensorflow.graph.plans import CALLS, CASES, IFS, WHILES, Plan
from tfc.frontends.tensorflow.ops.registry import CONVERTERS
from tfc.frontends.tensorflow.state.ops.tables import holds_strings
from tfc.frontends.tensorflow.state.store import STATEFUL

CONTROL_OPS = frozenset((*FRAME_OPS, *CALLS, *CASES, *IFS, *WHILES))

_STRINGS = (
    "tfc has no strings: look them up, hash or parse them before the call, and feed the numbers; "
    "or export the model without that stage"
)
PIPELINE_ENDS = (
    *("IteratorGetNext", "IteratorGetNextSync", "IteratorGetNextAsOptional", "MultiDeviceIteratorGetNextFromShard"),
    *("QueueDequeue", "QueueDequeueV2", "QueueDequeueMany", "QueueDequeueManyV2", "QueueDequeueUpToV2"),
    *("ReduceDataset", "DatasetToSingleElement"),
)
_ADVICE = {
    "tfc runs no input pipeline: iterate over the data yourself, and feed each batch": PIPELINE_ENDS,
    _STRINGS: (
        *("StringToHashBucket", "StringToHashBucketFast", "StringToHashBucketStrong", "StringToNumber"),
        *("StringSplit", "StringSplitV2", "StringLower", "StaticRegexReplace", "ParseExample", "ParseExampleV2"),
    ),
    "XlaCallModule holds StableHLO, from JAX, which tfc does not read: export with "
    "jax2tf.convert(f, native_serialization=False) where JAX still has that, or from Keras with "
    "KERAS_BACKEND=tensorflow; or write the function with NumPy for tfc.jit": ("XlaCallModule",),
    "a table is filled once, from tensors: give its vocabulary as a list, not as a file": (
        *("InitializeTableFromTextFile", "InitializeTableFromTextFileV2", "InitializeTableFromDataset"),
    ),
    "a table cannot change after the model is loaded: fill it before saving the model": (
        *("LookupTableInsert", "LookupTableInsertV2", "LookupTableRemoveV2"),
    ),
}


def supported_ops() -> list[str]:
    return sorted({*CONVERTERS, *STATEFUL, *CONTROL_OPS})


def is_supported(node: NodeDef) -> bool:
    op = node.op
    return (op in CONVERTERS or op in STATEFUL or op in CONTROL_OPS or op == ARGUMENT) and not holds_strings(node)


def unsupported_ops(plan: Plan) -> dict[str, list[str]]:
    """Each op that the plan needs and tfc lacks, with the nodes that use it, named as errors name them."""
    found: dict[str, list[str]] = {}
    scopes = {plan: ""}
    for inner, node in plan.walk():
        name = scopes[inner] + node.name
        if node.name in inner.calls:
            for callee in inner.calls[node.name].plans:
                scopes.setdefault(callee, f"{name}/" if callee.graph.function else scopes[inner])
        elif not is_supported(node):
            found.setdefault(f"{node.op} of strings" if holds_strings(node) else node.op, []).append(name)
    return dict(sorted(found.items()))


def describe_unsupported(plan: Plan, inputs: Sequence[str] = ()) -> str:
    """`inputs` names the plan's first arguments."""
    found = unsupported_ops(plan)
    has_strings = any(holds_strings(node) for _, node in plan.walk())
    advice = [text for text, ops in _ADVICE.items() if found.keys() & ops or (text is _STRINGS and has_strings)]
    cut, needed = _cut(plan)
    kept = [name for name, argument in zip(inputs, plan.graph.arguments) if argument in needed]
    return feeds.describe_unsupported(found, kept, cut, advice)


def _cut(plan: Plan) -> tuple[list[str], set[str]]:
    """Tensors that, if they were fed, would leave no unsupported op, if there are any; and the nodes still needed."""
    graph = plan.graph

    def is_blocked(name: str) -> bool:
        return not is_supported(graph.nodes[name]) and name not in plan.calls

    ends = [*(port.node for port in graph.results), *graph.effects]
    reached = reachable(ends, lambda name: () if is_blocked(name) else graph.nodes[name].sources)
    kept = [graph.nodes[name] for name in reached if not is_blocked(name)]
    inner = {callee for node in kept if node.name in plan.calls for callee in plan.calls[node.name].plans}
    feeds = {port for node in kept for port in node.inputs if is_blocked(port.node)}
    # Feeding a node's first output also stands for running it.
    waited = {name for node in kept for name in node.controls} - {port.node for port in feeds if not port.output}
    if any(map(is_blocked, [*ends, *waited])) or any(map(unsupported_ops, inner)):
        return [], set()
    return sorted(map(str, feeds)), set(reached)
