"""Works out a model's inputs and outputs: which tensors the names mean, their types, and defaults for both."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from tfc.dialects.core import DType, LoadError, Location, i64, suggest
from tfc.dialects.core.types import number_kind
from tfc.frontends.feeds import Declared
from tfc.frontends.tensorflow.formats.models import Endpoint, Model, Signature
from tfc.frontends.tensorflow.graph.guessing import likely_outputs
from tfc.frontends.tensorflow.graph.inlining import inline_calls
from tfc.frontends.tensorflow.graph.nodes import NodeDef, Port
from tfc.frontends.tensorflow.graph.plans import CASES, IFS, WHILES
from tfc.frontends.tensorflow.state.ops.sources import PLACEHOLDERS
from tfc.frontends.tensorflow.state.ops.variables import VARIABLES

DEFAULT_SIGNATURE = "serving_default"
_DECLARING = (*PLACEHOLDERS, "PlaceholderWithDefault", *VARIABLES)
_RESULT_TYPES = ("Tout", "out_type", "output_type", "DstT")
_HASHES = ("StringToHashBucket", "StringToHashBucketFast", "StringToHashBucketStrong")


class Interface:
    """The names of a model's tensors, which are those of its nodes and the keys of one signature."""

    def __init__(self, model: Model, signature: str | None) -> None:
        self.model, self.graph = model, model.graph
        if signature is not None and signature not in model.signatures:
            known = f"; it has {', '.join(model.signatures)}" if model.signatures else "; it has none"
            raise LoadError(f"the model has no signature '{signature}'{known}", Location(str(model.path)))
        only = next(iter(model.signatures)) if len(model.signatures) == 1 else DEFAULT_SIGNATURE
        self.signature = model.signatures.get(signature or only, Signature({}, {}))

    def input(self, name: str) -> Port:
        return self._port(name, self.signature.inputs, "input")

    def output(self, name: str) -> Port:
        return self._port(name, self.signature.outputs, "output")

    def node(self, name: str, role: str) -> str:
        return self._port(name.removeprefix("^"), {}, role).node

    def _port(self, name: str, keys: Mapping[str, Endpoint], role: str) -> Port:
        port = keys[name].port if name in keys else Port.parse(name)
        if port is None:
            raise LoadError(f"the {role} '{name}' is a sparse or ragged tensor, which is not supported")
        if port.node not in self.graph.nodes:
            port = self._inside_calls(port, role)
        if port.node not in self.graph.nodes:
            others = self.placeholders() if role == "input" else likely_outputs(self.model.graph)
            likely = ", ".join([*dict.fromkeys([*keys, *others])][:8])
            hint = suggest(port.node, [*keys, *self.graph.nodes]) or (likely and f"; likely ones are {likely}")
            raise LoadError(f"the {role} '{name}' is not in the graph{hint}", Location(str(self.model.path)))
        return port

    def open_calls(self) -> None:
        """Makes the nodes inside the graph's calls its own."""
        if self.graph is self.model.graph:
            self.graph = inline_calls(self.graph, self.model.library)

    def _inside_calls(self, port: Port, role: str) -> Port:
        """A tensor inside a call goes by its whole path, or by its name in its function if no other has that."""
        self.open_calls()
        found = [scope + port.node for scope in ("", *self.graph.inlined) if scope + port.node in self.graph.nodes]
        if len(found) > 1:
            served = set(self.graph.ancestors(end.port.node for end in self.signature.outputs.values() if end.port))
            found = [name for name in found if name in served] or found
        if len(found) > 1:
            raise LoadError(f"the {role} '{port}' could be '{found[0]}' or '{found[1]}'; give the whole name")
        if found:
            return Port(found[0], port.output)
        for name, node in self.graph.nodes.items():
            if node.op in (*WHILES, *IFS, *CASES) and port.node.startswith(f"{name}/"):
                inner = port.node.removeprefix(f"{name}/")
                if any(inner in callee.nodes for callee in self.model.library.callees(node)):
                    message = f"the {role} '{port}' is inside a loop or a branch, so it has no one value"
                    raise LoadError(f"{message}; name an input or an output of '{name}' instead")
        return port

    def placeholders(self) -> dict[str, Port]:
        """Every tensor that has no value unless it is fed, under its key in the signature if it has one."""
        keyed = {key: endpoint.port for key, endpoint in self.signature.inputs.items() if endpoint.port}
        ports = {Port(name) for name, node in self.graph.nodes.items() if node.op in PLACEHOLDERS} - {*keyed.values()}
        return keyed | {name: Port(name) for name in self.graph.nodes if Port(name) in ports and name not in keyed}

    def defaults(self) -> list[str]:
        """The numeric placeholders that need not be fed, other than those of the signature."""
        keyed = {endpoint.port for endpoint in self.signature.inputs.values()}
        names = [name for name, node in self.graph.nodes.items() if node.op == "PlaceholderWithDefault"]
        return [name for name in names if Port(name) not in keyed and self.declared(Port(name)).dtype != "string"]

    def default_outputs(self) -> list[str]:
        if self.model.signatures and not self.signature.outputs:
            raise LoadError(
                f"choose a signature among: {', '.join(self.model.signatures)}", Location(str(self.model.path))
            )
        if not (names := list(self.signature.outputs) or likely_outputs(self.graph)):
            raise LoadError("no node looks like an output; name them with outputs=", Location(str(self.model.path)))
        return names

    def declared(self, port: Port) -> Declared:
        found = Declared()
        for _ in range(4):  # Through a variable's read, which may have copies on either side.
            if (node := self.graph.nodes.get(port.node)) is None or found.type:
                break
            dtype, shape = self._declared(node, port.output)
            found = Declared(found.dtype or dtype, shape if found.shape is None else found.shape)
            port = node.inputs[0] if node.op == "ReadVariableOp" and node.inputs else self.graph.origin(port)
        return found

    def _declared(self, node: NodeDef, output: int) -> Declared:
        if isinstance(value := node.attrs.get("value") if node.op == "Const" else None, np.ndarray):
            return Declared(
                DType.of(value.dtype) if number_kind(value.dtype) in "fiubc" else node.attrs.get("dtype"), value.shape
            )
        dtype, shape = node.attrs.get("dtype"), node.attrs.get("shape") if node.op in _DECLARING else None
        if shape == () and node.op in ("Placeholder", "Variable") and not self.model.has_scalar_placeholders:
            shape = None
        keyed = next((end for end in self.signature.inputs.values() if end.port == Port(node.name, output)), None)
        dtype = dtype or (keyed.dtype if keyed else _nth(node, "output_types", output) or _result_type(node, output))
        for other in (_nth(node, "_output_shapes", output), _nth(node, "output_shapes", output), keyed and keyed.shape):
            shape = other if shape is None else shape
        is_shape = isinstance(shape, tuple) and all(isinstance(size, int | None) for size in shape)
        return Declared(dtype if isinstance(dtype, DType | str) else None, shape if is_shape else None)


def _result_type(node: NodeDef, output: int) -> Any:
    stated = _nth(node, "Tout", output) or next(filter(None, map(node.attrs.get, _RESULT_TYPES)), None)
    return i64 if node.op in _HASHES else stated


def _nth(node: NodeDef, attribute: str, output: int) -> Any:
    listed = node.attrs.get(attribute)
    return listed[output] if isinstance(listed, tuple) and output < len(listed) else None
