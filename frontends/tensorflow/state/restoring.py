"""Finds each variable's value in a checkpoint, by following the graph's own restore nodes where it has them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfc.dialects.core import Array, LoadError, Location
from tfc.frontends.tensorflow.formats.checkpoints import Checkpoint
from tfc.frontends.tensorflow.formats.models import Model
from tfc.frontends.tensorflow.formats.objects import ROOT
from tfc.frontends.tensorflow.graph.nodes import Graph, NodeDef, Port
from tfc.frontends.tensorflow.graph.plans import CALLS
from tfc.frontends.tensorflow.state.matching import Wanted, match_keys
from tfc.frontends.tensorflow.state.ops.tables import FILLERS, TABLES, holds_strings, table_parts
from tfc.frontends.tensorflow.state.ops.variables import VARIABLES, variable_name


class _Saved(NamedTuple):
    key: str
    part: str = ""
    """For a partitioned variable, the whole shape and then this part of it: `10 4 0,5:-`."""


def held_by(node: NodeDef) -> Sequence[str]:
    """The names of the arrays that a node stands for: a variable's value, or a table's keys and values."""
    return [variable_name(node)] if node.op in VARIABLES else table_parts(node) if node.op in TABLES else ()


def owners(model: Model) -> dict[str, int]:
    """Each variable's number in the model's object graph."""
    found = {name: model.objects.owner(saved.key) for name, saved in _restored(model)}
    return {name: owner for name, owner in found.items() if owner is not None}


def restore(model: Model, checkpoint: Checkpoint, variables: Mapping[str, NodeDef]) -> dict[str, Array]:
    """The values of those of the variables that the checkpoint has."""
    savers: dict[str, list[_Saved]] = defaultdict(list)
    for name, saved in _restored(model):
        savers[name].append(saved)
    restored, found = {name: choices[-1] for name, choices in savers.items()}, {}
    variables = {name: node for name, node in variables.items() if not holds_strings(node)}
    for name, node in variables.items() if checkpoint.root == ROOT else ():
        by_name = [_Saved(name), _Saved(node.name)] if node.op in VARIABLES else []
        choices = [saved for saved in savers[name] if saved.key in checkpoint]
        if choices := choices or [saved for saved in by_name if saved.key in checkpoint][:1]:
            found[name] = _agreed(checkpoint, node, choices)
    nodes = {name: node for node in model.graph.nodes.values() if not holds_strings(node) for name in held_by(node)}
    stored = {name: node for name, node in (nodes | variables).items() if node.op in VARIABLES or name in restored}
    if any(name in stored and name not in found for name in variables) and checkpoint.objects.nodes:
        wanted = {
            name: _wanted(model, name, node, restored.get(name), name in variables) for name, node in stored.items()
        }
        keys = match_keys(model.objects, wanted, checkpoint)
        # What has a path goes by the match alone, or the checkpoint's root could fill the gaps in another object.
        found = {name: saved for name, saved in found.items() if wanted[name].owner is None}
        found |= {name: _Saved(key + _table_suffix(restored.get(name))) for name, key in keys.items()}
    return {
        name: _checked(variables[name], saved.key, _part(checkpoint.read(saved.key), saved.part, variables[name]))
        for name, saved in found.items()
        if saved.key in checkpoint
    }


def _agreed(checkpoint: Checkpoint, node: NodeDef, choices: Sequence[_Saved]) -> _Saved:
    """A GraphDef does not say which of its savers is meant, so all must give the variable one value."""
    first, *others = choices
    for other in others:
        if first.part != other.part or not checkpoint.are_equal(first.key, other.key):
            node.refuse(
                f"one of the graph's savers restores this from '{first.key}', and another from '{other.key}'; "
                "load a MetaGraph (.meta) that was written by the saver that you mean"
            )
    return first


def _wanted(model: Model, name: str, node: NodeDef, saved: _Saved | None, is_needed: bool) -> Wanted:
    owner = model.objects.owner(saved.key) if saved else None
    attribute = "table" if node.op in TABLES else "VARIABLE_VALUE"
    # The graph numbers variables that share a name, and a checkpoint does not.
    names = [name] if owner is None else [model.objects.nodes[owner].variable.name or name, name]
    return Wanted(owner, attribute, names, node.attrs.get("shape"), is_needed)


def _table_suffix(saved: _Saved | None) -> str:
    """A table is one attribute of its object, and is kept under two keys."""
    return next((suffix for suffix in ("-keys", "-values") if saved and saved.key.endswith(f"/table{suffix}")), "")


def _restored(model: Model) -> Iterator[tuple[str, _Saved]]:
    root = model.graph
    handles = {name: held for name, node in root.nodes.items() if (held := held_by(node))}
    saver = root.ancestors([model.restore]) if model.restore in root.nodes else list(root.nodes)
    pending, seen = [(root, saver, handles)], {root}
    for graph, names, handles in pending:
        for node in (graph.nodes[name] for name in names):
            if node.op in ("Assign", "AssignVariableOp", *FILLERS) and node.inputs:
                handle, *values = map(graph.origin, node.inputs)
                for name, value in zip(handles.get(handle.node, ()), values):
                    if saved := _saved(graph, value):
                        yield name, saved
            elif node.op in CALLS and (callee := model.library.callees(node)[0]) not in seen:
                given = zip(callee.arguments, (graph.origin(port).node for port in node.inputs))
                pending.append((callee, list(callee.nodes), {own: handles[at] for own, at in given if at in handles}))
                seen.add(callee)


def _saved(graph: Graph, port: Port) -> _Saved | None:
    node = graph.nodes.get(port.node)
    if node is None or node.op not in ("Restore", "RestoreSlice", "RestoreV2"):
        return None
    sources = [graph.nodes.get(graph.origin(source).node) for source in node.inputs[1:3]]
    texts = [source.attrs.get("value") if source else None for source in sources]
    found = [text.flat[port.output] for text in texts if isinstance(text, np.ndarray) and port.output < text.size]
    return _Saved(*map(str, found)) if found else None


def _part(whole: Array, part: str, node: NodeDef) -> Array:
    def extent(text: str) -> slice:
        start, length = (0, whole.size) if text == "-" else map(int, text.split(","))
        return slice(start, start + length)

    try:
        return whole[tuple(map(extent, part.split()[-1].split(":")))] if part.strip() else whole
    except (ValueError, IndexError):
        node.refuse(f"the saver restores it from the part '{part}' of a tensor of the shape {list(whole.shape)}")


def _checked(node: NodeDef, key: str, value: Array) -> Array:
    if node.op in TABLES:
        return value
    dtype, shape = node.attrs.get("dtype"), node.attrs.get("shape") or (None,) * value.ndim
    fits = isinstance(shape, tuple) and len(shape) == value.ndim
    if (
        not fits
        or any(n not in (None, m) for n, m in zip(shape, value.shape))
        or value.dtype != getattr(dtype, "numpy", None)
    ):
        declared = f"the type {dtype} and the shape {list(shape) if isinstance(shape, tuple) else shape}"
        message = f"the variable has {declared}, but the checkpoint's '{key}' is {value.dtype}{list(value.shape)}"
        raise LoadError(message, Location(node=node.name))
    return np.asarray(value, order="C")
