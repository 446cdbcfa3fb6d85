"""Which ops tfc imports, and what to say of a model that needs others."""

from __future__ import annotations

from tfc.frontends.tensorflow.control_flow.frames import FRAME_OPS
from tfc.frontends.tensorflow.graph.nodes import ARGUMENT, reachable
from tfc.frontends.tensorflow.graph.plans import CALLS, CASES, IFS, WHILES, Plan
from tfc.frontends.tensorflow.ops.registry import CONVERTERS
from tfc.frontends.tensorflow.state.store import STATEFUL

CONTROL_OPS = frozenset((*FRAME_OPS, *CALLS, *CASES, *IFS, *WHILES))


def supported_ops() -> list[str]:
    return sorted({*CONVERTERS, *STATEFUL, *CONTROL_OPS})


def is_supported(op: str) -> bool:
    return op in CONVERTERS or op in STATEFUL or op in CONTROL_OPS or op == ARGUMENT


def unsupported_ops(plan: Plan) -> dict[str, list[str]]:
    """Each op that the plan needs and tfc lacks, with the nodes that use it."""
    found: dict[str, list[str]] = {}
    for inner, node in plan.walk():
        if not is_supported(node.op) and node.name not in inner.calls:
            found.setdefault(node.op, []).append(node.name)
    return dict(sorted(found.items()))


def describe_unsupported(plan: Plan) -> str:
    found = unsupported_ops(plan)
    lines = [f"the model needs {len(found)} op{'s' * (len(found) > 1)} that tfc does not support:"]
    for op, nodes in found.items():
        lines.append(f"  {op}, at the node '{nodes[0]}'" + f" and {len(nodes) - 1} more" * (len(nodes) > 1))
    if feeds := _cut(plan):
        lines.append(f"to do without, feed {' and '.join(map(repr, feeds))} instead: inputs={feeds}")
    return "\n".join(lines)


def _cut(plan: Plan) -> list[str]:
    """Tensors that, if they were fed, would leave no unsupported op; or none if there are no such tensors."""
    graph = plan.graph

    def is_blocked(name: str) -> bool:
        return not is_supported(graph.nodes[name].op) and name not in plan.calls

    ends = [*(port.node for port in graph.results), *graph.effects]
    reached = reachable(ends, lambda name: () if is_blocked(name) else graph.nodes[name].sources)
    kept = [graph.nodes[name] for name in reached if not is_blocked(name)]
    inner = {callee for node in kept if node.name in plan.calls for callee in plan.calls[node.name].plans}
    if any(map(is_blocked, [*ends, *(name for node in kept for name in node.controls)])) or any(
        map(unsupported_ops, inner)
    ):
        return []
    return sorted({str(port) for node in kept for port in node.inputs if is_blocked(port.node)})
