"""Reads a model: its main graph, its opsets and its local functions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from tfc.dialects.core import LoadError
from tfc.frontends.onnx.graphs import Graph, NodeDef, domain_of, text

Opsets = Mapping[str, int]
"""The version of each domain."""


def read_opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(text(entry.domain)): entry.version for entry in imports}


class Function:
    """A function of the model's own, or the body that the standard gives an op."""

    def __init__(self, proto: onnx.FunctionProto) -> None:
        self.graph, self.opsets = Graph(proto), read_opsets(proto.opset_import)
        self.defaults = {text(attribute.name): attribute for attribute in proto.attribute_proto}


@dataclass(frozen=True)
class Model:
    graph: Graph
    opsets: Opsets
    functions: Mapping[tuple[str, str, str], Function]
    folder: Path | None

    def callee(self, node: NodeDef) -> Function | None:
        return self.functions.get((node.domain, node.op, node.overload))


def read_model(source: Path | onnx.ModelProto) -> Model:
    proto = _parse(source) if isinstance(source, Path) else source
    if not proto.HasField("graph"):
        raise LoadError("this is not a whole ONNX model: it has no graph")
    opsets, newest = read_opsets(proto.opset_import), onnx.defs.onnx_opset_version()
    if not opsets:
        raise LoadError("this is not a whole ONNX model: it names no opset")
    if opsets.get("", 0) > newest:
        raise LoadError(f"the model has opset {opsets['']}, and this onnx package knows up to {newest}; upgrade it")
    functions = {(domain_of(own.domain), own.name, own.overload): Function(own) for own in proto.functions}
    return Model(Graph(proto.graph), opsets, functions, source.parent if isinstance(source, Path) else None)


def _parse(path: Path) -> onnx.ModelProto:
    try:
        contents = path.read_bytes()
    except OSError as error:
        raise LoadError(f"cannot read the file: {error.strerror}") from None
    if contents.startswith(b"version https://git-lfs"):
        raise LoadError("this is a Git LFS pointer in place of the model; fetch the model with `git lfs pull`")
    try:
        return onnx.ModelProto.FromString(contents)
    except DecodeError:
        raise LoadError("this is not an ONNX model, or it is damaged or cut short") from None
