"""Reads a GraphDef, a MetaGraph or a SavedModel, in binary or as text."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from tfc.dialects.core import DType, LoadError, Location
from tfc.frontends.tensorflow.formats.attributes import Attributes, PartialShape, decode_shape, decode_type
from tfc.frontends.tensorflow.formats.checkpoints import exists
from tfc.frontends.tensorflow.formats.objects import ObjectGraph
from tfc.frontends.tensorflow.formats.schema import new_message
from tfc.frontends.tensorflow.graph.nodes import Graph, NodeDef, Port, read_graph
from tfc.frontends.tensorflow.graph.plans import Library
from tfc.frontends.tensorflow.state.ops.tables import TABLES
from tfc.frontends.tensorflow.state.ops.variables import VARIABLES, variable_name

_KERAS = (
    "a Keras model, which holds layers and no graph. Load it in Keras, and write a SavedModel with model.export(folder)"
)
_ONNX = "an ONNX model. Give it a name that ends in .onnx"
_LITE = "a TensorFlow Lite model. Give the SavedModel or the frozen graph that it was converted from"
_CHECKPOINT = "a checkpoint's index, which has no graph. Give the .meta file beside it, or the graph and checkpoint="
_BY_SUFFIX = {".h5": _KERAS, ".hdf5": _KERAS, ".keras": _KERAS, ".tflite": _LITE, ".index": _CHECKPOINT}
_BY_START = {rb"\x89HDF": _KERAS, rb"PK\x03\x04": _KERAS, rb"....TFL3": _LITE, rb"\x08[\x03-\x10]\x12": _ONNX}
_READABLE = "tfc reads GraphDefs (.pb, .pbtxt), MetaGraphs (.meta) and SavedModel folders"

SUFFIXES = (".pb", ".pbtxt", ".meta", *_BY_SUFFIX)
"""The files that the importer reads, or can say something useful about."""

_KINDS = {
    **dict.fromkeys((b"node", b"versions", b"library"), "Graph"),
    **dict.fromkeys((b"meta_info_def", b"graph_def"), "MetaGraph"),
    **dict.fromkeys((b"saved_model_schema_version", b"meta_graphs"), "SavedModel"),
}
_FIRST_FIELD = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|#[^\r\n]*+)*+(%s)\s*[:{<]" % b"|".join(_KINDS))
_INIT_SIGNATURE = "__saved_model_init_op"
_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op")
_FIRST_WITH_SCALAR_PLACEHOLDERS = 22
_DEFAULT_CONTAINER = "localhost"


class Endpoint(NamedTuple):
    """An input or an output of a signature. A sparse or ragged one has no port."""

    port: Port | None
    dtype: DType | str
    shape: PartialShape


class Signature(NamedTuple):
    inputs: Mapping[str, Endpoint]
    outputs: Mapping[str, Endpoint]


@dataclass(frozen=True)
class Model:
    path: Path
    kind: str
    graph: Graph
    library: Library
    has_scalar_placeholders: bool
    """In older graphs, a placeholder's empty shape means that nothing is known of it."""
    signatures: Mapping[str, Signature] = field(default_factory=dict)
    restore: str = ""
    """The saver's node that restores every variable."""
    init: Sequence[str] = ()
    checkpoint: Path | None = None
    objects: ObjectGraph = field(default_factory=ObjectGraph)
    traced: Mapping[str, Any] = field(default_factory=dict)
    """For each traced function, the objects that it closes over and the structure of what it returns."""


def read_model(path: Path) -> Model:
    try:
        file = _graph_file(path)
        kind, message = _parse(file, file.read_bytes())
    except OSError as error:
        raise LoadError(f"cannot read {path}: {error.strerror}") from None
    if kind == "Graph":
        return _model(path, "GraphDef", message)
    if kind == "MetaGraph":
        return _meta_model(path, kind, message, file.with_suffix(""))
    served = sorted(message.meta_graphs, key=lambda meta: ("serve" not in (tags := meta.meta_info_def.tags), len(tags)))
    return _meta_model(path, kind, served[0], file.parent / "variables" / "variables")


def _graph_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    for name in ("saved_model.pb", "saved_model.pbtxt"):
        if (path / name).is_file():
            return path / name
    inside = [*sorted(path.glob("*/saved_model.pb*")), *(file for file in sorted(path.iterdir()) if _is_graph(file))]
    hint = f"did you mean {inside[0]}?" if inside else _READABLE
    raise LoadError(f"the folder is not a SavedModel, since it has no saved_model.pb; {hint}", Location(str(path)))


def _is_graph(file: Path) -> bool:
    return file.suffix.lower() in (".pb", ".pbtxt", ".meta")


def _parse(file: Path, content: bytes) -> tuple[str, Any]:
    """The content decides, since TensorFlow writes any of the three kinds, in either form, under any name."""
    place, suffix = Location(str(file)), file.suffix.lower()
    starts = (what for start, what in _BY_START.items() if re.match(start, content, re.DOTALL))
    if foreign := next(starts, _BY_SUFFIX.get(suffix)):
        raise LoadError(f"this is {foreign}. {_READABLE}", place)
    if (first := _FIRST_FIELD.match(content)) or suffix == ".pbtxt":
        kind = _KINDS[first[1]] if first else "Graph"
        if _has_nodes(kind, message := _parse_text(file, content, kind)):
            return kind, message
        raise LoadError(f"it has no nodes, or has one with no op. {_READABLE}", place)
    for kind in ("Graph", "MetaGraph", "SavedModel")[:: -1 if suffix == ".meta" else 1]:
        try:
            if _has_nodes(kind, message := new_message(kind).FromString(content)):
                return kind, message
        except DecodeError:
            continue
    raise LoadError(f"the file is empty, cut short or damaged, or is not a TensorFlow model. {_READABLE}", place)


def _has_nodes(kind: str, message: Any) -> bool:
    if kind == "SavedModel":
        return bool(message.meta_graphs) and all(_has_nodes("MetaGraph", meta) for meta in message.meta_graphs)
    nodes = (message if kind == "Graph" else message.graph_def).node
    return bool(nodes) and all(node.op for node in nodes)


def _parse_text(file: Path, content: bytes, kind: str) -> Any:
    try:
        lines = re.split(r"\r\n?|\n", content.decode("utf-8-sig"))
        return text_format.Parse("\n".join(lines), new_message(kind), allow_unknown_field=True)
    except text_format.ParseError as error:
        line, column = error.GetLine() or 0, error.GetColumn() or 0
        place = Location(str(file), line, column, lines[line - 1] if 0 < line <= len(lines) else "")
        reason = re.sub(r"^\d+:\d+ : ('.*?': )?", "", str(error)).replace("tfc.tensorflow.", "")
        raise LoadError(f"cannot read this as a text graph: {reason[:200]}", place) from None
    except UnicodeDecodeError:
        raise LoadError("a text graph must be UTF-8; a binary one is named .pb", Location(str(file))) from None
    except (RecursionError, ValueError) as error:
        raise LoadError(f"cannot read this as a text graph: {error}", Location(str(file))) from None


def _model(path: Path, kind: str, graph: Any, **more: Any) -> Model:
    is_recent = graph.versions.producer >= _FIRST_WITH_SCALAR_PLACEHOLDERS
    _separate_containers(graph)
    return Model(path, kind, read_graph(graph), Library(graph.library), is_recent, **more)


def _separate_containers(graph: Any) -> None:
    """Where containers share a name for different variables or tables, it becomes `name@container`."""
    holders, inner = (*VARIABLES, *TABLES), (node for function in graph.library.function for node in function.node_def)
    places: dict[str, list[tuple[str, Any]]] = defaultdict(list)
    for message in (message for message in (*graph.node, *inner) if message.op in holders):
        node = NodeDef(message.name, message.op, attrs=Attributes(message.attr))
        places[variable_name(node)].append((str(node.attrs.get("container") or _DEFAULT_CONTAINER), message))
    for name, found in places.items():
        for container, message in found:
            if container != _DEFAULT_CONTAINER and any(other != container for other, _ in found):
                message.attr["shared_name"].s = f"{name}@{container}".encode()


def _meta_model(path: Path, kind: str, meta: Any, prefix: Path) -> Model:
    def endpoints(infos: Mapping[str, Any]) -> dict[str, Endpoint]:
        return {key: _endpoint(infos[key]) for key in sorted(infos)}

    signatures = {
        name: Signature(endpoints(signature.inputs), endpoints(signature.outputs))
        for name, signature in sorted(meta.signature_def.items())
    }
    init = [name for key in _INIT_COLLECTIONS for name in meta.collection_def[key].node_list.value]
    if starter := signatures.pop(_INIT_SIGNATURE, None):
        init += [endpoint.port.node for endpoint in starter.outputs.values() if endpoint.port]
    has_checkpoint = Path(f"{prefix}.index").is_file() or (prefix != path and exists(prefix))
    return _model(
        path,
        kind,
        meta.graph_def,
        signatures=signatures,
        restore=Port.parse(meta.saver_def.restore_op_name).node,
        init=[Port.parse(name).node for name in init],
        checkpoint=prefix if has_checkpoint else None,
        objects=ObjectGraph(meta.object_graph_def.nodes),
        traced=meta.object_graph_def.concrete_functions,
    )


def _endpoint(info: Any) -> Endpoint:
    shape = decode_shape(info.tensor_shape) if info.HasField("tensor_shape") else None
    return Endpoint(Port.parse(info.name) if info.name else None, decode_type(info.dtype), shape)
