"""Imports a GraphDef."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from google.protobuf import text_format

from tfc.dialects import ad, tensor
from tfc.dialects.core import UNKNOWN, Builder, LoadError, Location, Module, TensorType, VerifyError, u64
from tfc.dialects.core.types import parse_type
from tfc.frontends.tensorflow import ops  # noqa: F401
from tfc.frontends.tensorflow.attributes import Attributes
from tfc.frontends.tensorflow.ops.registry import CONVERTERS, Node
from tfc.frontends.tensorflow.schema import new_message


def _split(name: str) -> tuple[str, int]:
    node, _, index = name.partition(":")
    return node, int(index or 0)


def import_model(path: Any, *, inputs: Any, outputs: Any, **options: Any) -> Module:
    graph, path = new_message("Graph"), Path(path)
    if path.suffix == ".pbtxt":
        text_format.Parse(path.read_text(encoding="utf-8-sig"), graph, allow_unknown_field=True)
    else:
        graph.ParseFromString(path.read_bytes())
    nodes, builder = {node.name: node for node in graph.node}, Builder()
    values: dict[tuple[str, int], Any] = {}
    for name in inputs:
        attrs = Attributes(nodes[_split(name)[0]].attr)
        given = inputs[name] if isinstance(inputs, dict) else None
        type = parse_type(given) if isinstance(given, str) else given
        declared = attrs.get("shape") or [None] * (type.rank if type else 0)
        type = type or TensorType(attrs["dtype"], (UNKNOWN,) * len(declared))
        shape = tuple(own if known is None else known for own, known in zip(type.shape, declared))
        values[_split(name)] = builder.argument(type.with_shape(shape), name)
    pending = [_split(name) for name in outputs]
    while pending:
        if pending[-1] in values:
            pending.pop()
            continue
        node = nodes[pending[-1][0]]
        sources = [_split(name) for name in node.input if not name.startswith("^")]
        if missing := [source for source in sources if source not in values]:
            pending += missing
            continue
        builder.location, attrs = Location(node=node.name), Attributes(node.attr)
        operands = [values[source] for source in sources]
        try:
            if node.op == "Const":
                results = builder.constant(attrs["value"].copy())
            elif node.op in ("Identity", "IdentityN", "PlaceholderWithDefault", "Snapshot"):
                results = operands
            elif node.op == "StopGradient":
                results = ad.stop(operands[0])
            elif node.op in CONVERTERS:
                key = lambda: tensor.full(builder, [2], 0, u64)  # noqa: E731
                results = CONVERTERS[node.op](Node(node.name, node.op, operands, attrs, builder, key))
            else:
                raise LoadError(f"the op {node.op} is not supported", builder.location)
        except VerifyError as error:
            raise LoadError(error.message, builder.location) from error
        for index, result in enumerate(results if isinstance(results, list | tuple) else [results]):
            values[node.name, index] = result
        if pending[-1] not in values:
            raise LoadError(f"there is no output {pending[-1][1]}", builder.location)
    return Module({"main": builder.finish("main", list(inputs), outputs, [values[_split(name)] for name in outputs])})
