"""Runs a plan at import time, so that each of its steps builds the ops that do the same at run time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from tfc.dialects import tensor
from tfc.dialects.core import Error, LoadError, Location, Value, bool_
from tfc.frontends.tensorflow.graph.nodes import ARGUMENT, NodeDef, Port
from tfc.frontends.tensorflow.graph.ordering import Branching, Step
from tfc.frontends.tensorflow.graph.plans import CASES, IFS, WHILES, Call, Plan
from tfc.frontends.tensorflow.items import Atom, Item, Unreachable, describe
from tfc.frontends.tensorflow.ops.registry import CONVERTERS, MAX_LISTED, is_repeatable, traits
from tfc.frontends.tensorflow.state.ops import optionals, variants
from tfc.frontends.tensorflow.state.sequences import TensorList
from tfc.frontends.tensorflow.state.store import STATEFUL, State, StatefulNode
from tfc.frontends.tensorflow.support import is_supported

MAX_REBUILDS = 40
"""A loop's body is built again until its types settle. This bounds how often the average node may be."""
_SPARE_STEPS = 20_000
_AGAIN = -1
_OUTPUT_COUNTS = ("num", "num_split", "num_partitions")

Items = Mapping[int, Item]
"""A graph's arguments or results, by position. Those that are not needed are left out."""


class UnsupportedOp(LoadError):
    """A node is needed whose op tfc does not know."""


@dataclass(frozen=True)
class Session:
    """What all the runs of one translation share."""

    state: State
    budget: Iterator[int]
    after_node: Callable[[Run, NodeDef], None] | None


class Caller(NamedTuple):
    run: Run
    node: NodeDef
    passed: Mapping[int, Port]
    """The caller's tensor behind each argument, needed or not, other than those that a loop changes."""


def translate(
    plan: Plan, state: State, arguments: Items, after_node: Callable[[Run, NodeDef], None] | None = None
) -> Items:
    """Builds the plan's ops, and gives its results as they are at the end."""
    session = Session(state, iter(range(MAX_REBUILDS * plan.size + _SPARE_STEPS)), after_node)
    try:
        results = Run(plan, session, "").results(arguments)
    except Unreachable as reason:
        raise LoadError(str(reason), state.builder.location) from None
    return {position: state.dereference(item) for position, item in results.items()}


class Run:
    """One plan, built once. `scope` is the path of the calls that lead to it."""

    def __init__(self, plan: Plan, session: Session, scope: str, caller: Caller | None = None) -> None:
        self.plan, self.session, self.state, self.scope, self.caller = plan, session, session.state, scope, caller
        self.items: dict[Port, Item] = {}

    def outputs_of(self, node: NodeDef) -> dict[Port, Item]:
        return {port: item for port, item in self.items.items() if port.node == node.name}

    def results(self, arguments: Items) -> dict[int, Item]:
        for position, item in arguments.items():
            self.bind(self.plan.graph.arguments[position], {0: item})
        self.run(self.plan.steps)
        return {position: self.item(port, None) for position, port in self.plan.results.items()}

    def bind(self, name: str, outputs: Items) -> None:
        for position, item in outputs.items():
            self.items[port := Port(name, position)] = item
            if isinstance(value := item.slots if isinstance(item, TensorList) else item, Value):
                value.name = value.name or str(port)

    def item(self, port: Port, user: NodeDef | None) -> Item:
        if port not in self.items:
            source = self.plan.graph.nodes[port.node]
            message = f"the {source.op} node '{source.name}' has no output {port.output}"
            raise LoadError(message, Location(node=self.scope + (user or source).name))
        return self.items[port]

    def run(self, steps: Sequence[Step]) -> None:
        for step in steps:
            with self.blaming(step):
                if next(self.session.budget, None) is None:
                    raise LoadError("the loops round this node nest too deeply for their types to be worked out")
                if isinstance(step, Branching):
                    self.branch(step)
                elif step.op != ARGUMENT:
                    self.bind(step.name, self.outputs(step))
                    if self.session.after_node:
                        self.session.after_node(self, step)

    @contextmanager
    def blaming(self, step: Step) -> Iterator[None]:
        """Builds in the step's name, and turns whatever a malformed node causes into an error that names it."""
        location = self.state.builder.location = Location(node=self.scope + step.name)
        try:
            yield
        except Unreachable:
            raise
        except LoadError as error:
            error.location = error.location if str(error.location) else location
            raise
        except Error as error:
            raise LoadError(error.message, location) from error
        except Exception as error:
            kind = step.op if isinstance(step, NodeDef) else "Merge"
            raise LoadError(
                f"{kind}: its inputs or attributes are not of the form expected ({error})", location
            ) from error

    def branch(self, step: Branching) -> None:
        def body(steps: Sequence[Step]) -> dict[Port, Item]:
            self.run(steps)
            return {port: self.items.pop(port, None) for port in step.exports}

        bodies = [partial(body, steps) for steps in step.branches]
        selector = self.selector(self.item(step.selector.port, None), step.selector.is_index)
        chosen = self.state.branch(selector, bodies if step.selector.is_index else bodies[::-1], self.named)
        for port, item in chosen.items():
            self.bind(port.node, {port.output: item})

    def named(self, port: Port) -> str:
        return self.scope + port.node

    def selector(self, item: Item, is_index: bool = False) -> Value:
        """An index as it is, or any tensor as a bool: a scalar is true unless 0, and anything else unless empty."""
        if item is None:
            raise Unreachable("the condition has no value")
        value = self.state.dereference(item)
        if not isinstance(value, Value) or (is_index and not value.dtype.is_integer):
            raise LoadError(f"a branch is chosen by {'an integer' if is_index else 'a tensor'}, found {describe(item)}")
        if is_index:
            return tensor.reshape(value, shape=[])
        if value.rank:
            return value.builder.size(value.type.leaf.count) > 0
        return value if value.dtype is bool_ else tensor.ne(value, 0)

    def outputs(self, node: NodeDef) -> Items:
        inputs = [self.item(port, node) for port in node.inputs]
        if call := self.plan.calls.get(node.name):
            return self.call(node, call, dict(zip(call.positions, inputs)))
        if not traits(node.op).forwards and any(item is None for item in inputs):
            raise Unreachable(f"an input of '{self.scope}{node.name}' has no value")
        state = self.state
        given = StatefulNode(
            self.scope + node.name, node.op, inputs, node.attrs, state.builder, state.draw_key, state, node
        )
        for name in _OUTPUT_COUNTS:
            if given.attr(name, 0) > MAX_LISTED:
                given.refuse(f"the attribute '{name}' asks for more than {MAX_LISTED} outputs, which is the limit")
        if not is_supported(node):
            raise UnsupportedOp(f"the op {node.op} is not supported")
        if node.op in STATEFUL:
            converted = STATEFUL[node.op](given)
        elif any(isinstance(item, TensorList | optionals.Optional) for item in inputs):
            converted = variants.convert_arithmetic(given)
        else:
            given.inputs = [*map(state.dereference, inputs)]
            for position, item in enumerate(given.inputs):
                if isinstance(item, Atom):
                    given.tensor(position)
            converted = CONVERTERS[node.op](given)
        return dict(enumerate(converted if isinstance(converted, Sequence) else [converted]))

    def call(self, node: NodeDef, call: Call, inputs: Items) -> Items:
        caller = Caller(self, node, _passed(self.plan.source.nodes.get(node.name), call))

        def run(plan: Plan, arguments: Items) -> dict[int, Item]:
            scope = f"{self.scope}{node.name}/" if plan.graph.function else self.scope
            with self.state.builder.at(self.state.builder.location):
                return Run(plan, self.session, scope, caller).results(arguments)

        if node.op in WHILES:
            return self.loop(partial(run, call.plans[0]), partial(run, call.plans[1]), call, inputs)
        inputs = {position: self.state.dereference(item) for position, item in inputs.items()}
        if node.op not in (*IFS, *CASES):
            return run(call.plans[0], inputs)
        arguments = {position - 1: item for position, item in inputs.items() if position}
        bodies = [partial(run, plan, arguments) for plan in call.plans]
        chosen: Items = self.state.branch(self.selector(inputs[0], node.op in CASES), bodies, lambda position: "")
        return chosen

    def loop(self, test: Runner, body: Runner, call: Call, inputs: Items) -> Items:
        """What the body hands straight back is captured by the loop, not carried."""
        state, (tested, trip) = self.state, call.plans
        names = trip.graph.arguments
        changing = [at for at, port in trip.results.items() if trip.graph.origin(port) != Port(names[at])]
        fixed = {position: inputs[position] for position in trip.results}

        def holds(carried: Items) -> Value:
            return self.selector(test({**fixed, **_arguments(carried)})[0])

        def step(carried: Items) -> dict[int, Item]:
            results = body({**fixed, **_arguments(carried)})
            return {position: state.dereference(results[position]) for position in changing}

        def named(position: int) -> str:
            return "" if trip.graph.function or position == _AGAIN else self.scope + names[position]

        def with_test(carried: Items) -> Items:
            return {**carried, _AGAIN: holds(carried)}

        initial = {position: state.dereference(inputs[position]) for position in changing}
        if all(is_repeatable(inner.op) for _, inner in tested.walk()):
            final = state.loop(initial, holds, step, named)
        else:  # The condition changes the state, which only a body can hand on. So it runs ahead, and after each trip.
            final = state.loop(with_test(initial), lambda now: now[_AGAIN], lambda now: with_test(step(now)), named)
        return {**fixed, **_arguments(final)}


Runner = Callable[[Items], Items]


def _passed(node: NodeDef | None, call: Call) -> dict[int, Port]:
    if node is None or not call.plans[-1].graph.function:
        return {}
    passed = dict(enumerate(node.inputs[node.op in (*IFS, *CASES) :]))
    if node.op not in WHILES:
        return passed
    body = call.plans[1].source
    return {at: port for at, port in passed.items() if body.origin(body.results[at]) == Port(body.arguments[at])}


def _arguments(carried: Items) -> Items:
    return {position: item for position, item in carried.items() if position != _AGAIN}
