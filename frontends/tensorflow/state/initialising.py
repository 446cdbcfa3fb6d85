"""Gives variables their first values, from checkpoints and by running the graph's own initialisers."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from tfc.dialects import func
from tfc.dialects.core import Array, Builder, LoadError, Module, RunError, Value
from tfc.frontends.tensorflow.formats.checkpoints import Checkpoint
from tfc.frontends.tensorflow.formats.models import Model
from tfc.frontends.tensorflow.functions import MainFunction, blank, needed_variables
from tfc.frontends.tensorflow.graph.nodes import Graph, NodeDef, Port, reachable
from tfc.frontends.tensorflow.state.ops.sources import constant
from tfc.frontends.tensorflow.state.ops.tables import FILLERS, STATIC_TABLES
from tfc.frontends.tensorflow.state.restoring import held_by, restore

MAX_INITIALISED = 2**28
"""How many elements the variables that initialisers fill may have between them."""
MAX_TRIPS = 10_000

# Initialisers draw from the far half of the sequence, so that they share no numbers with the calls that follow.
_FIRST_DRAW = np.array([0, 2**63], np.uint64)

Runner = Callable[[Module], Mapping[str, Array]]


def initial_values(
    model: Model,
    variables: Mapping[str, NodeDef],
    checkpoint: Path | None,
    init: Sequence[str],
    constants: Mapping[Port, Array],
    run: Runner,
) -> dict[str, Array]:
    """The model's own checkpoint is read, and then initialisers run. A checkpoint that is given overrides both."""
    graph = model.graph.fed(list(constants), [], [*model.init, *init, *_table_fillers(model.graph)])
    plan = model.library.plan(Graph(graph.nodes, graph.arguments, effects=_relevant(graph, set(variables))))
    wanted, source = {**needed_variables(plan), **variables}, checkpoint or model.checkpoint
    saved = restore(model, Checkpoint(source), wanted) if source and (wanted or checkpoint) else {}
    values = dict(saved)
    if plan.writes and not (checkpoint and saved.keys() >= variables.keys()):
        main = MainFunction(plan, saved, Builder())
        main.state.limit_trips(MAX_TRIPS)
        main.run({position: constant(main.builder, array) for position, array in enumerate(constants.values())})
        values |= _evaluate(main, {name: value for name, value in main.changed().items() if name in variables}, run)
    values |= saved if checkpoint else {}
    return {name: values[name] for name in variables if name in values}


def _table_fillers(graph: Graph) -> list[str]:
    """A static table can only ever hold what its initialiser gives it, so that need not be asked for."""
    fillers = [node for node in graph.nodes.values() if node.op in FILLERS and len(node.inputs) == 3]
    return [
        node.name
        for node in fillers
        if graph.nodes.get(graph.origin(node.inputs[0]).node, node).op in STATIC_TABLES
        and graph.nodes.get(graph.origin(node.inputs[1]).node, node).op != "RestoreV2"
    ]


def _relevant(graph: Graph, variables: set[str]) -> list[str]:
    """Of the graph's effects and those that they group, the ones that bear on these variables."""

    def members(name: str) -> Sequence[str]:
        return graph.nodes[name].sources if name in graph.nodes and graph.nodes[name].op == "NoOp" else ()

    leaves = [name for name in reachable(graph.effects, members) if not members(name)]
    held = {name: held_by(node) for name, node in graph.nodes.items()}
    while leaves:
        touched = set(graph.descendants(node for node, names in held.items() if not variables.isdisjoint(names)))
        kept = [name for name in leaves if name in touched]
        if (read := {name for node in graph.ancestors(kept) for name in held[node]}) <= variables:
            return kept
        variables = variables | read
    return []


def _evaluate(main: MainFunction, values: Mapping[str, Value], run: Runner) -> dict[str, Array]:
    known = {name: value.constant for name, value in values.items() if value.constant is not None}
    computed = {name: value for name, value in values.items() if name not in known}
    if not computed:
        return known
    blanks, total = {}, 0
    for name, value in computed.items():
        if not value.type.leaf.is_static:
            raise LoadError(f"the variable '{name}' needs a fixed shape, but starts as {value.type}", value.location)
        blanks[name] = blank(value.type.leaf)
        if (total := total + blanks[name].size) > MAX_INITIALISED:
            message = f"with '{name}', initialisers fill more than {MAX_INITIALISED} elements, which is the limit"
            raise LoadError(f"{message}; load the variables from a checkpoint", value.location)
        func.write(name, value)
    function = main.builder.finish("main", [], [], [])
    for value in (value for op in function.body.walk() for value in op.results):
        if math.prod(size for size in value.shape if isinstance(size, int)) > MAX_INITIALISED:
            raise LoadError(
                f"an initialiser makes {value.type}, above the limit of {MAX_INITIALISED} elements", value.location
            )
    try:
        after = run(Module({"main": function}, {**blanks, **main.variables, func.RANDOM_STATE: _FIRST_DRAW}))
    except RunError as error:
        raise LoadError(f"an initialiser failed: {error.message}", error.location) from None
    return known | {name: after[name] for name in computed}
