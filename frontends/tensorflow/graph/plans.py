"""Works out what must run for some of a graph's results, through calls, branches and loops, and in what order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tfc.dialects.core import LoadError, suggest
from tfc.frontends.tensorflow.control_flow.frames import FRAME_OPS, raise_loops
from tfc.frontends.tensorflow.control_flow.guards import ALL_SWITCHES
from tfc.frontends.tensorflow.formats.attributes import Callee
from tfc.frontends.tensorflow.graph.nodes import Graph, NodeDef, Port, read_function
from tfc.frontends.tensorflow.graph.ordering import Step, schedule
from tfc.frontends.tensorflow.ops.registry import TRAITS, Traits, traits

MAX_CALL_DEPTH = 64
MAX_NODES = 2**20
"""How many nodes a model may need, with each function counted at every call."""

CALLS = ("PartitionedCall", "StatefulPartitionedCall")
IFS = ("If", "StatelessIf")
CASES = ("Case", "StatelessCase")
WHILES = ("While", "StatelessWhile")
_WITH_FUNCTIONS = (*CALLS, *IFS, *CASES, *WHILES)

# From outside, nothing shows what its function does.
TRAITS["StatefulPartitionedCall"] = Traits(advances=True)


@dataclass(frozen=True, eq=False)
class Plan:
    """How to compute some of a graph's results."""

    graph: Graph
    """Only the nodes that are needed, and with no frames."""
    steps: Sequence[Step]
    results: Mapping[int, Port]
    calls: Mapping[str, Call]
    size: int
    writes: bool
    source: Graph
    """The graph with all its nodes and results."""

    def walk(self) -> Iterator[tuple[Plan, NodeDef]]:
        """Every node with its plan, those in functions too. Each function's nodes come once."""
        plans, seen = [self], {self}
        for plan in plans:
            yield from ((plan, node) for node in plan.graph.nodes.values())
            callees = dict.fromkeys(callee for call in plan.calls.values() for callee in call.plans)
            plans += [callee for callee in callees if callee not in seen]
            seen.update(callees)

    def used_arguments(self) -> set[int]:
        return {position for position, name in enumerate(self.graph.arguments) if name in self.graph.nodes}


@dataclass(frozen=True)
class Call:
    """What a node with functions runs, and which of its inputs that takes."""

    plans: Sequence[Plan]
    positions: Sequence[int]


class Library:
    """A model's functions, each read and planned when it is first needed."""

    def __init__(self, library: Any) -> None:
        self.defun_rules: Mapping[str, str] = {rule.function_name: rule.gradient_func for rule in library.gradient}
        """The function that is each `Defun`'s derivative."""
        self.saved_rules: Mapping[str, str] = {
            rule.registered_op_type: rule.gradient_func for rule in library.registered_gradients
        }
        """The function for each name that a `_gradient_op_type` attribute may give."""
        self._messages = {message.signature.name: message for message in library.function}
        self._functions: dict[str, Graph] = {}
        self._plans: dict[tuple[Graph, frozenset[int]], Plan] = {}
        self._open: list[Graph] = []
        self._work = 0

    def callees(self, node: NodeDef) -> list[Graph]:
        """The functions that the node runs: a condition before its body, and branches in order."""
        if node.op in CASES:
            named = node.attrs.get("branches") or [None]
        elif node.op in (*CALLS, *IFS, *WHILES):
            keys = ["f"] if node.op in CALLS else ["then_branch", "else_branch"] if node.op in IFS else ["cond", "body"]
            named = [node.attrs.get(key) for key in keys]
        else:
            named = [Callee(node.op)] if node.op in self._messages else []
        return [self._function(node, callee) for callee in (named if isinstance(named, Sequence) else [None])]

    def _function(self, node: NodeDef, callee: object) -> Graph:
        if isinstance(callee, Graph):
            return callee
        if not isinstance(callee, Callee):
            node.refuse(f"{node.op}: an attribute that should name a function is missing")
        return self.function(node, callee.name)

    def function(self, node: NodeDef, name: str) -> Graph:
        if name not in self._messages:
            node.refuse(f"{node.op}: the function '{name}' is not in the library{suggest(name, self._messages)}")
        if name not in self._functions:
            self._functions[name] = _with_true_effects(read_function(self._messages[name], self._messages))
        return self._functions[name]

    def plan(self, graph: Graph, wanted: Iterable[int] | None = None) -> Plan:
        key = graph, frozenset(range(len(graph.results)) if wanted is None else wanted)
        if key not in self._plans:
            self._open.append(graph)
            try:
                self._plans[key] = self._plan(graph, sorted(key[1]))
            finally:
                self._open.pop()
        return self._plans[key]

    def _plan(self, source: Graph, wanted: Sequence[int]) -> Plan:
        graph, calls = self._prune(replace(source, results=[source.results[position] for position in wanted]))
        if any(node.op in FRAME_OPS for node in graph.nodes.values()):
            graph, calls = self._prune(raise_loops(graph))

        def writes(node: NodeDef) -> bool:
            return traits(node.op).writes or (
                node.name in calls and any(plan.writes for plan in calls[node.name].plans)
            )

        steps, results = schedule(graph, writes, self._spend)
        size = len(graph.nodes) + sum(plan.size for call in calls.values() for plan in call.plans)
        if size > MAX_NODES:
            raise LoadError(f"with its functions inlined the model has more than {MAX_NODES} nodes, which is the limit")
        return Plan(
            graph, steps, dict(zip(wanted, results)), calls, size, any(map(writes, graph.nodes.values())), source
        )

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > 2 * MAX_NODES:
            raise LoadError("the model's conditionals and functions are too entangled to import")

    def _prune(self, graph: Graph) -> tuple[Graph, dict[str, Call]]:
        """Keeps what the results and effects need. A node with functions needs only what its used outputs do."""
        # Any input may be the one that puts a node in a version 1 branch, so there all of them stay.
        keeps_inputs = any(node.op in ALL_SWITCHES for node in graph.nodes.values())
        kept: dict[str, NodeDef] = {}
        calls: dict[str, Call] = {}
        used: dict[str, set[int]] = defaultdict(set)
        callers: dict[str, list[Graph]] = {}
        stale: dict[str, None] = {}
        pending: list[NodeDef] = []

        def visit(user: NodeDef | None, ports: Iterable[Port], controls: Iterable[str]) -> None:
            for name, output in (*ports, *((name, None) for name in controls)):
                if name not in kept:
                    kept[name] = _find(graph, name, user)
                    pending.append(kept[name])
                if output is not None and output not in used[name]:
                    used[name].add(output)
                    stale.update({name: None} if name in callers else {})

        visit(None, graph.results, graph.effects)
        while pending or stale:
            if pending:
                node = pending.pop()
                if callees := self.callees(node):
                    callers[node.name], stale[node.name] = callees, None
                    visit(node, (), node.controls)
                else:
                    if (count := traits(node.op).used_inputs) is not None:
                        node = kept[node.name] = replace(node, inputs=node.inputs[:count])
                    visit(node, node.inputs, node.controls)
            else:
                node = graph.nodes[stale.popitem()[0]]
                plans, positions = self._call(node, callers[node.name], used[node.name])
                call = calls[node.name] = Call(plans, range(len(node.inputs)) if keeps_inputs else sorted(positions))
                kept[node.name] = replace(node, inputs=[node.inputs[position] for position in call.positions])
                visit(node, kept[node.name].inputs, ())
        self._spend(len(kept))
        return replace(graph, nodes={name: kept[name] for name in graph.nodes if name in kept}), calls

    def _call(self, node: NodeDef, callees: Sequence[Graph], wanted: set[int]) -> tuple[list[Plan], set[int]]:
        skipped = int(node.op in (*IFS, *CASES))
        self._check(node, callees, len(node.inputs) - skipped, max(wanted, default=-1))
        if node.op not in WHILES:
            plans = [self.plan(callee, wanted) for callee in callees]
            positions = {position + skipped for plan in plans for position in plan.used_arguments()}
            return plans, positions | set(range(skipped))
        condition = self.plan(callees[0])
        carried = wanted | condition.used_arguments()
        while not (used := self.plan(callees[1], carried).used_arguments()) <= carried:
            carried |= used
        return [condition, self.plan(callees[1], carried)], carried

    def _check(self, node: NodeDef, callees: Sequence[Graph], given: int, last_output: int) -> None:
        if len(self._open) > MAX_CALL_DEPTH:
            node.refuse(f"functions nest more than {MAX_CALL_DEPTH} deep, which is the limit")
        for position, callee in enumerate(callees):
            described = f"{node.op}: the function '{callee.function}'"
            if callee in self._open:
                node.refuse(f"{described} calls itself, and recursion is not supported")
            if len(callee.arguments) != given:
                node.refuse(f"{described} takes {len(callee.arguments)} inputs, found {given}")
            if node.op in WHILES and len(callee.results) != (wanted := given if position else 1):
                node.refuse(f"{described} must have {wanted} results, found {len(callee.results)}")
        if last_output >= (count := given if node.op in WHILES else min(len(callee.results) for callee in callees)):
            node.refuse(f"output {last_output} of this node is used, but it has only {count}")


def _with_true_effects(function: Graph) -> Graph:
    """Writes and checks always run. A lookup runs only if it is needed, so that feeding a tensor can cut it off."""
    nodes = dict(function.nodes)
    effects = [name for name, node in nodes.items() if traits(node.op).writes or traits(node.op).checks]
    if idle := {name for name, node in nodes.items() if traits(node.op).only_reads}:
        writers = [name for name, node in nodes.items() if traits(node.op).writes or node.op in _WITH_FUNCTIONS]
        for name in nodes.keys() - function.ancestors(writers):
            nodes[name] = replace(nodes[name], controls=[other for other in nodes[name].controls if other not in idle])
    return replace(function, nodes=nodes, effects=[name for name in (*function.effects, *effects) if name not in idle])


def _find(graph: Graph, name: str, user: NodeDef | None) -> NodeDef:
    if name not in graph.nodes:
        place = f"the function '{graph.function}'" if graph.function else "the graph"
        message = f"{place} has no node '{name}'{suggest(name, graph.nodes)}"
        if user:
            user.refuse(f"an input is missing: {message}")
        raise LoadError(message)
    return graph.nodes[name]
