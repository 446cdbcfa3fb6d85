"""Gives a node the derivative that the model's author chose for it, or else makes differentiating it an error.

`tf.custom_gradient` and `gradient_override_map` leave only a name on the node. A SavedModel also has the rule, as a
function of the cotangents and of what it closed over. A `Defun` has its `grad_func` in any file.

Where the error cannot be put on the node itself, it is put on all of the model's results.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from tfc.dialects import ad, func, tensor
from tfc.dialects.core import Body, Error, LoadError, Location, Value
from tfc.frontends.tensorflow.control_flow.frames import FRAME_OPS, MERGES, SWITCHES
from tfc.frontends.tensorflow.formats.models import Model
from tfc.frontends.tensorflow.graph.nodes import ARGUMENT, Graph, NodeDef, Port, reachable
from tfc.frontends.tensorflow.graph.plans import CALLS, Plan
from tfc.frontends.tensorflow.items import Item, Text, Unreachable
from tfc.frontends.tensorflow.state.ops.tables import Table
from tfc.frontends.tensorflow.state.ops.variables import VARIABLES, variable_name
from tfc.frontends.tensorflow.state.restoring import owners
from tfc.frontends.tensorflow.state.store import State, Variable
from tfc.frontends.tensorflow.translator import Items, Run

Rule: TypeAlias = Callable[[Sequence[Item]], Items]
"""From a cotangent for each of a node's outputs to those of its inputs, by position. A zero is left out."""

_NONE_SAVED = "the file does not hold that rule, which only a SavedModel from tf.saved_model.save does"
_NO_TENSORS = "it takes or gives a list, an optional or a variable, and tfc follows rules only for tensors"
_WAY_OUT = "to differentiate the ops themselves, load with ignore_custom_gradients=True (--ignore-custom-gradients)"
_DISSOLVED = FRAME_OPS | {*MERGES, *SWITCHES}


class CustomGradients:
    def __init__(self, model: Model) -> None:
        self.model, self.library = model, model.library
        self._unmarked: list[tuple[str, str]] = []
        """The nodes that can carry neither their rule nor its error, each with that error."""
        self._reads: dict[tuple[str, str], Sequence[tuple[Variable, Value]]] = {}
        """What was read from variables, by node and rule. A loop's last build replaces those before it."""

    def variables(self, plan: Plan) -> dict[str, NodeDef]:
        """The variables that the plan's rules close over, which the plan itself may not need."""
        rules = filter(None, (self.library.saved_rules.get(_override(node)) for _, node in plan.walk()))
        captured = (self._handles.get(at) for rule in rules for at in self._bound(rule))
        return {variable_name(node): node for node in captured if node}

    def apply(self, run: Run, node: NodeDef) -> None:
        """Replaces the outputs of a node that has just been built, if it has a derivative of its own."""
        if not (name := self.library.defun_rules.get(node.op) or _override(node)):
            return
        made = run.outputs_of(node)
        if not all(map(_is_plain, [*made.values(), *(_known(run, port) for port in node.inputs)])):
            self._unmarked.append((run.scope + node.name, _reason(name, _NO_TENSORS)))
            return
        outputs = {port: item for port, item in made.items() if _is_float(item)}
        given = [item for port in node.inputs if _is_float(item := _known(run, port))]
        if not outputs or all(value.constant is not None for value in given):
            return
        state = run.state
        store, has_drawn = dict(state.store), state.has_drawn
        earlier = len(state.reads)
        try:
            marked = self._with_rule(run, run.plan.source.nodes.get(node.name, node), name, outputs)
        except (Error, Unreachable) as error:
            state.store, state.has_drawn = store, has_drawn
            del state.reads[earlier:]
            reason = _reason(name, error.message if isinstance(error, Error) else str(error))
            marked = _barred([*outputs.values()], given, reason)
        self._reads[run.scope + node.name, name] = state.reads[earlier:]
        run.bind(node.name, {port.output: value for port, value in zip(outputs, marked)})

    def guard(self, plan: Plan, state: State, sources: Sequence[Item], results: Items) -> Items:
        """The results of the finished plan, barred from differentiation if some node's rule has been lost."""
        if not (fault := next(self._faults(plan, state), None)):
            return results
        given = [item for item in sources if _is_float(item)]
        with state.builder.at(Location(node=fault[0])):
            return {at: _barred([y], [y, *given], fault[1])[0] if _is_float(y) else y for at, y in results.items()}

    def _faults(self, plan: Plan, state: State) -> Iterator[tuple[str, str]]:
        yield from self._unmarked
        # TensorFlow runs a rule after the whole model, and tfc builds it beside its node.
        for (name, rule), reads in self._reads.items():
            for variable, value in reads:
                if state.store.get(variable.key) is not value:
                    cause = f"that rule reads {variable}, which is assigned without this node waiting for that"
                    yield name, _reason(rule, cause)
        for graph in dict.fromkeys(inner.source for inner, _ in plan.walk()):
            for name in graph.ancestors(port.node for port in graph.results):
                if (node := graph.nodes[name]).op in _DISSOLVED and (rule := _override(node)):
                    yield name, _reason(rule, "it is a part of a loop or a conditional")

    def _with_rule(self, run: Run, node: NodeDef, name: str, outputs: dict[Port, Value]) -> Sequence[Value]:
        positions, count, rule = self._rule(run, node, name)
        inputs = {at: item for at in positions if _is_float(item := _known(run, node.inputs[at]))}
        before = dict(run.state.store)

        def backward(*cotangents: Value) -> list[Value]:
            """TensorFlow's complex gradients are the conjugates of tfc's."""
            known = dict(zip(outputs, map(tensor.conjugate, cotangents)))
            ports = [Port(node.name, output) for output in range(count)]
            found = rule([known.get(port) or _zeros(self._recover(run, port)) for port in ports])
            if any(run.state.store.get(key) is not item for key, item in before.items()):
                raise LoadError("that rule assigns to a variable or draws random numbers")
            if not all(isinstance(found.get(at), Value) for at in inputs):
                raise LoadError("that rule does not give a tensor for each input")
            return [tensor.conjugate(found[at]) for at in inputs]

        if not inputs:
            return [*map(ad.stop, outputs.values())]
        return _custom([*outputs.values()], [*inputs.values()], backward)

    def _rule(self, run: Run, node: NodeDef, name: str) -> tuple[Sequence[int], int, Rule]:
        """The inputs that get a cotangent, how many cotangents the rule takes, and the rule."""
        everything = range(len(node.inputs))
        if node.op in self.library.defun_rules:
            function = self.library.function(node, name)

            def of_defun(cotangents: Sequence[Item]) -> Items:
                return self._call(run, node, function, [*(self._recover(run, at) for at in node.inputs), *cotangents])

            return everything, len(function.arguments) - len(node.inputs), of_defun
        if name == "StopGradient":
            return (), 0, lambda cotangents: {}
        if name == "Identity" and len(node.inputs) == 1:
            return everything, 1, lambda given: {0: tensor.cast(given[0], dtype=_known(run, node.inputs[0]).dtype)}
        if name not in self.library.saved_rules:
            raise LoadError(_NONE_SAVED)
        return self._saved_rule(run, node, self.library.saved_rules[name])

    def _saved_rule(self, run: Run, node: NodeDef, name: str) -> tuple[Sequence[int], int, Rule]:
        function, bound = self.library.function(node, name), self._bound(name)
        if name not in self.model.traced:
            raise LoadError(_NONE_SAVED)
        returned = self.model.traced[name].output_signature
        gradients = [*returned.list_value.values, *returned.tuple_value.values] or [returned]
        positions = [at for at, gradient in enumerate(gradients) if not gradient.HasField("none_value")]
        if len(gradients) != len(node.inputs) or len(positions) != len(function.results):
            raise LoadError("that rule does not give a dense tensor or None for each input")

        def rule(cotangents: Sequence[Item]) -> Items:
            results = self._call(run, node, function, [*cotangents, *(self._captured(run, node, at) for at in bound)])
            return {position: results[at] for at, position in enumerate(positions)}

        return positions, len(function.arguments) - len(bound), rule

    def _call(self, run: Run, node: NodeDef, function: Graph, arguments: Sequence[Item]) -> Items:
        inner = Run(self.library.plan(function), run.session, f"{run.scope}{node.name}/gradient/")
        with run.state.builder.at(run.state.builder.location):
            return inner.results(dict(enumerate(arguments)))

    def _bound(self, function: str) -> Sequence[int]:
        """The objects that a traced function closes over, which are its last arguments."""
        return self.model.traced[function].bound_inputs if function in self.model.traced else ()

    @functools.cached_property
    def _handles(self) -> dict[int, NodeDef]:
        """The node of each variable, by the number of its object."""
        nodes = {variable_name(node): node for node in self.model.graph.nodes.values() if node.op in VARIABLES}
        return {owner: nodes[name] for name, owner in owners(self.model).items() if name in nodes}

    def _captured(self, run: Run, node: NodeDef, number: int) -> Item:
        """The value of an object that a rule closes over: a variable, a constant, or a tensor of an open call."""
        saved = self.model.objects.nodes[number] if 0 <= number < len(self.model.objects.nodes) else None
        if saved is None or not (number in self._handles or saved.constant.operation or saved.captured_tensor.name):
            raise LoadError("that rule closes over something that is neither a tensor nor a variable")
        function, at = saved.captured_tensor.concrete_function, node.name
        port = Port.parse(saved.captured_tensor.name or saved.constant.operation or self._handles[number].name)
        while (caller := run.caller) and not (function and run.plan.graph.function == function):
            run, at = caller.run, caller.node.name
        if function and run.plan.graph.function != function:
            scopes = [scope for scope, name in run.plan.source.inlined.items() if name == function]
            if not (scope := next(filter(at.startswith, scopes), None)):
                raise LoadError(f"that rule closes over '{port}' of another function, '{function}'")
            port = Port(scope + port.node, port.output)
        return self._recover(run, port)

    def _recover(self, run: Run, port: Port) -> Item:
        """A tensor's value. One that the plan left out, or has not reached yet, is computed where it is asked for."""
        graph = run.plan.source
        if port.node not in graph.nodes:
            raise LoadError(f"that rule closes over '{port}', which is not in the graph")
        if (fed := Port(f"{port.node}:{port.output}")).node in graph.nodes:
            port = fed
        if port in run.items:
            return run.items[port]
        if graph.nodes[port.node].op == ARGUMENT:
            if not (caller := run.caller) or (position := graph.arguments.index(port.node)) not in caller.passed:
                raise LoadError(f"that rule needs '{port}', which the outputs do not")
            return self._recover(caller.run, caller.passed[position])

        def is_at_hand(source: Port) -> bool:
            return source in run.items or source.node not in graph.nodes or graph.nodes[source.node].op == ARGUMENT

        names = reachable([port.node], lambda name: [at.node for at in graph.nodes[name].inputs if not is_at_hand(at)])
        nodes = {name: replace(graph.nodes[name], controls=()) for name in reversed(names)}
        sources = list(dict.fromkeys(at for node in nodes.values() for at in node.inputs if is_at_hand(at)))
        plan = self.library.plan(Graph(nodes).fed(sources, [port]))
        arguments = {position: self._recover(run, sources[position]) for position in sorted(plan.used_arguments())}
        earlier = len(run.state.reads)
        with run.state.builder.at(run.state.builder.location):
            found = Run(plan, run.session, run.scope).results(arguments)[0]
        for variable, value in run.state.reads[earlier:]:
            if not value.made_by(func.read_op):  # The tensor may date from before the assignment.
                raise LoadError(f"that rule closes over '{port}', which comes from {variable}, and that is assigned")
        return found


def _custom(outputs: Sequence[Value], inputs: Sequence[Value], backward: Body, **attrs: object) -> Sequence[Value]:
    """Forward mode transposes the rule, as it does in TensorFlow."""
    attrs |= {"outputs": len(outputs), "in_gradient": True}
    return outputs[0].builder.emit(ad.custom_op, [*outputs, *inputs], attrs, [backward])


def _barred(outputs: Sequence[Value], sources: Sequence[Value], reason: str) -> Sequence[Value]:
    """The outputs, whose derivative with respect to any of the sources is an error."""
    return _custom(outputs, sources, lambda *cotangents: [], closed=len(sources), reason=reason)


def _reason(rule: str, cause: str) -> str:
    return f"this node has the custom gradient '{rule}', but {cause}; {_WAY_OUT}"


def _override(node: NodeDef) -> str:
    """A call's is only TensorFlow's name for the ordinary derivative of its function."""
    name = node.attrs.get("_gradient_op_type")
    return name if isinstance(name, str) and name != node.op and node.op not in CALLS else ""


def _known(run: Run, port: Port) -> Item:
    """The gradient of a variable's handle is that of its value."""
    item = run.items.get(port)
    return run.state.store.get(item.key) if isinstance(item, Variable) else item


def _is_plain(item: Item) -> bool:
    """Whether it is a tensor, or else has no gradient."""
    return not item.is_list if isinstance(item, Value) else item is None or isinstance(item, Text | Table)


def _is_float(item: Item) -> bool:
    return isinstance(item, Value) and not item.is_list and item.dtype.is_inexact


def _zeros(item: Item) -> Item:
    return tensor.zeros_like(item) if isinstance(item, Value) else None
