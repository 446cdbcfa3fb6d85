"""Finds each variable's value in a checkpoint, by following the graph's own restore nodes where it has them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tfc.dialects.core import Array, LoadError, Location
from tfc.frontends.tensorflow.formats.checkpoints import Checkpoint
from tfc.frontends.tensorflow.formats.models import Model
from tfc.frontends.tensorflow.graph.nodes import Graph, NodeDef, Port
from tfc.frontends.tensorflow.graph.plans import CALLS
from tfc.frontends.tensorflow.state.ops.variables import VARIABLES, variable_name


class _Saved(NamedTuple):
    key: str
    part: str = ""
    """For a partitioned variable, the whole shape and then this part of it: `10 4 0,5:-`."""


def restore(model: Model, checkpoint: Checkpoint, variables: Mapping[str, NodeDef]) -> dict[str, Array]:
    """The values of those of the variables that the checkpoint has."""
    restored = dict(_restored(model))
    values = {}
    for name, node in variables.items():
        choices = [*filter(None, [restored.get(name)]), _Saved(name), _Saved(node.name)]
        saved = next((saved for saved in choices if saved.key in checkpoint), None)
        saved = saved or _Saved(checkpoint.keys_by_name.get(name, ""))
        if saved.key in checkpoint:
            values[name] = _checked(node, saved.key, _part(checkpoint.read(saved.key), saved.part, node))
    return values


def _restored(model: Model) -> Iterator[tuple[str, _Saved]]:
    root = model.graph
    handles = {name: variable_name(node) for name, node in root.nodes.items() if node.op in VARIABLES}
    saver = root.ancestors([model.restore]) if model.restore in root.nodes else list(root.nodes)
    pending, seen = [(root, saver, handles)], {root}
    for graph, names, handles in pending:
        for node in (graph.nodes[name] for name in names):
            if node.op in ("Assign", "AssignVariableOp") and len(node.inputs) == 2:
                handle, value = map(graph.origin, node.inputs)
                if handle.node in handles and (saved := _saved(graph, value)):
                    yield handles[handle.node], saved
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
