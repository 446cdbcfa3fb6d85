"""What the standard says of an op in one opset: its attributes with their defaults, and its body if it has one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import onnx
from onnx.defs import OpSchema

from tfc.dialects.core import LoadError, Value, suggest
from tfc.frontends.onnx.graphs import STANDARD, NodeDef, text
from tfc.frontends.onnx.items import Item, Listed
from tfc.frontends.onnx.models import Function
from tfc.frontends.onnx.tensors import type_code

OLDEST_OPSET = 7

Attributes = Mapping[str, onnx.AttributeProto]


@cache
def schema_of(domain: str, op: str, version: int) -> OpSchema:
    try:
        schema = onnx.defs.get_schema(op, version, domain)
    except (onnx.defs.SchemaError, TypeError):
        raise LoadError(f"{op}: opset {version} has no such op") from None
    if domain == STANDARD and onnx.defs.get_schema(op, max(version, OLDEST_OPSET)).since_version > version:
        fix = "convert the model with onnx.version_converter"
        raise LoadError(f"{op}: opset {version} is too old, as tfc reads opset {OLDEST_OPSET} and later; {fix}")
    return schema


@cache
def _defaults(schema: OpSchema) -> Attributes:
    return {name: held.default_value for name, held in schema.attributes.items() if held.default_value.type}


def with_defaults(schema: OpSchema, given: Attributes) -> Attributes:
    """Checks the attributes, and fills in the defaults. Tools leave their own notes under names that start with _."""
    known: Mapping[str, Any] = schema.attributes
    given = {name: held for name, held in given.items() if not name.startswith("_")}
    for name, held in given.items():
        if name not in known:
            raise LoadError(f"{schema.name}: there is no attribute '{name}' in this opset{suggest(name, known)}")
        if held.type != int(known[name].type):
            raise LoadError(f"{schema.name}: the attribute '{name}' must be of the type {known[name].type.name}")
    for name, described in known.items():
        if described.required and name not in given:
            raise LoadError(f"{schema.name}: the attribute '{name}' is missing")
    return {**_defaults(schema), **given}


def decode(attribute: onnx.AttributeProto) -> Any:
    """Tensors and types stay as they are stored."""
    value = onnx.helper.get_attribute_value(attribute)
    if attribute.type == attribute.STRINGS:
        return [*map(text, value)]
    return text(value) if attribute.type == attribute.STRING else value


def standard_body(
    schema: OpSchema, version: int, node: NodeDef, attributes: Attributes, inputs: Sequence[Item | None]
) -> Function:
    """The op in terms of others. The body may depend on the node's attributes and on its inputs' types."""
    described: Any = schema
    fixed, dependent = described.function_opset_versions, described.context_dependent_function_opset_versions
    if not (versions := sorted({*fixed, *dependent})):
        raise LoadError(f"{node.op}: its form in opset {version} is not supported; convert the model to a later opset")
    chosen = max((own for own in versions if own <= version), default=versions[0])
    if chosen in fixed:
        body = described.get_function_with_opset_version(chosen)
    else:
        call = onnx.NodeProto(op_type=node.op, domain=node.domain, input=node.inputs, output=node.outputs)
        for name, attribute in attributes.items():
            call.attribute.append(attribute)
            call.attribute[-1].name = name
        types = [_type_proto(item).SerializeToString() for item in inputs]
        body = described.get_context_dependent_function_with_opset_version(chosen, call.SerializeToString(), types)
    if not body:
        raise LoadError(f"{node.op}: the standard does not define it for these attributes and inputs")
    return Function(onnx.FunctionProto.FromString(body))


def _type_proto(item: Item | None) -> onnx.TypeProto:
    if isinstance(item, Listed) or (isinstance(item, Value) and item.is_list):
        return onnx.helper.make_sequence_type_proto(onnx.helper.make_tensor_type_proto(type_code(item.dtype), None))
    if not isinstance(item, Value):
        return onnx.TypeProto()
    shape = [size if isinstance(size, int) else None for size in item.shape]
    return onnx.helper.make_tensor_type_proto(type_code(item.dtype), shape)
