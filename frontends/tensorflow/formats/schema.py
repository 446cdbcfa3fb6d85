"""The parts of TensorFlow's protocol buffers that tfc reads, in a descriptor pool of its own.

A field is `name number type`. `*type` repeats, `{type` is a map from strings, and `|type` belongs to the message's
one-of. Fields that are not listed are skipped.
"""

from __future__ import annotations

import functools
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

PACKAGE = "tfc.tensorflow"

TYPE_NAMES = (
    *("invalid", "float", "double", "int32", "uint8", "int16", "int8", "string", "complex64", "int64", "bool"),
    *("qint8", "quint8", "qint32", "bfloat16", "qint16", "quint16", "uint16", "complex128", "half", "resource"),
    *("variant", "uint32", "uint64", "float8_e5m2", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e4m3b11fnuz"),
    *("float8_e5m2fnuz", "int4", "uint4", "int2", "uint2"),
)
REFERENCE_OFFSET = 100
"""Added to a type's number to make it a reference to a variable of that type."""

_MESSAGES = {
    "Dim": "size 1 int64",
    "Shape": "dim 2 *Dim, unknown_rank 3 bool",
    "Tensor": """dtype 1 DataType, tensor_shape 2 Shape, tensor_content 4 bytes, float_val 5 *float,
        double_val 6 *double, int_val 7 *int32, string_val 8 *bytes, scomplex_val 9 *float, int64_val 10 *int64,
        bool_val 11 *bool, dcomplex_val 12 *double, half_val 13 *int32, uint32_val 16 *uint32, uint64_val 17 *uint64""",
    "AttrList": "s 2 *bytes, i 3 *int64, f 4 *float, b 5 *bool, type 6 *DataType, shape 7 *Shape, tensor 8 *Tensor,"
    "func 9 *Callee",
    "Attr": """list 1 |AttrList, s 2 |bytes, i 3 |int64, f 4 |float, b 5 |bool, type 6 |DataType, shape 7 |Shape,
        tensor 8 |Tensor, placeholder 9 |string, func 10 |Callee""",
    "Callee": "name 1 string, attr 2 {Attr",
    "Node": "name 1 string, op 2 string, input 3 *string, attr 5 {Attr",
    "Argument": "name 1 string, type 3 DataType",
    "OpSignature": "name 1 string, input_arg 2 *Argument, output_arg 3 *Argument",
    "Function": "signature 1 OpSignature, node_def 3 *Node, ret 4 {string, control_ret 6 {string",
    "DefunRule": "function_name 1 string, gradient_func 2 string",
    "SavedRule": "gradient_func 1 string, registered_op_type 2 string",
    "Library": "function 1 *Function, gradient 2 *DefunRule, registered_gradients 3 *SavedRule",
    "Versions": "producer 1 int32",
    "Graph": "node 1 *Node, library 2 Library, versions 4 Versions",
    "MetaInfo": "tags 4 *string",
    "Saver": "restore_op_name 3 string",
    "NodeList": "value 1 *string",
    "Collection": "node_list 1 NodeList",
    "TensorInfo": "name 1 string, dtype 2 DataType, tensor_shape 3 Shape",
    "Signature": "inputs 1 {TensorInfo, outputs 2 {TensorInfo",
    "MetaGraph": """meta_info_def 1 MetaInfo, graph_def 2 Graph, saver_def 3 Saver, collection_def 4 {Collection,
        signature_def 5 {Signature, object_graph_def 7 ModelObjects""",
    "SavedModel": "meta_graphs 2 *MetaGraph",
    "CheckpointState": "model_checkpoint_path 1 string",
    "Extent": "start 1 int64, length 2 |int64",
    "Slice": "extent 1 *Extent",
    "BundleHeader": "num_shards 1 int32, endianness 2 int32",
    "BundleEntry": """dtype 1 DataType, shape 2 Shape, shard_id 3 int32, offset 4 int64, size 5 int64,
        checksum 6 fixed32, slices 7 *Slice""",
    "SavedSliceMeta": "name 1 string, shape 2 Shape, type 3 DataType",
    "SavedMeta": "tensor 1 *SavedSliceMeta",
    "SavedSlice": "name 1 string, slice 2 Slice, data 3 Tensor",
    "SavedSlices": "meta 1 SavedMeta, data 2 SavedSlice",
    "Child": "node_id 1 int32, local_name 2 string",
    "Slot": "original_variable_node_id 1 int32, slot_name 2 string, slot_variable_node_id 3 int32",
    "SavedAttribute": "name 1 string, full_name 2 string, checkpoint_key 3 string",
    "SavedObject": "children 1 *Child, attributes 2 *SavedAttribute, slot_variables 3 *Slot",
    "ObjectGraph": "nodes 1 *SavedObject",
    "ModelVariable": "name 6 string",
    "ModelConstant": "operation 1 string",
    "CapturedTensor": "name 1 string, concrete_function 2 string",
    "ModelObject": """children 1 *Child, slot_variables 3 *Slot, variable 7 ModelVariable, constant 9 ModelConstant,
        captured_tensor 12 CapturedTensor""",
    "Structures": "values 1 *Structure",
    "Structure": "none_value 1 Structures, list_value 51 Structures, tuple_value 52 Structures",
    "TracedFunction": "bound_inputs 2 *int32, output_signature 4 Structure",
    "ModelObjects": "nodes 1 *ModelObject, concrete_functions 2 {TracedFunction",
}

_Field = descriptor_pb2.FieldDescriptorProto


def _add_field(message: descriptor_pb2.DescriptorProto, name: str, number: int, spelling: str) -> None:
    type = spelling.lstrip("*{|")
    label = _Field.LABEL_REPEATED if spelling[0] in "*{" else _Field.LABEL_OPTIONAL
    field = message.field.add(name=name, number=number, label=label)
    if spelling[0] == "|":
        if not message.oneof_decl:
            message.oneof_decl.add(name="kind")
        field.oneof_index = 0
    if spelling[0] == "{":
        entry = message.nested_type.add(name=name.title().replace("_", "") + "Entry")
        entry.options.map_entry = True
        _add_field(entry, "key", 1, "string")
        _add_field(entry, "value", 2, type)
        field.type, field.type_name = _Field.TYPE_MESSAGE, f".{PACKAGE}.{message.name}.{entry.name}"
    elif type.islower():
        field.type = getattr(_Field, f"TYPE_{type.upper()}")
    else:
        field.type = _Field.TYPE_ENUM if type == "DataType" else _Field.TYPE_MESSAGE
        field.type_name = f".{PACKAGE}.{type}"


@functools.cache
def _pool() -> descriptor_pool.DescriptorPool:
    file = descriptor_pb2.FileDescriptorProto(name="tfc/tensorflow.proto", package=PACKAGE, syntax="proto3")
    types = file.enum_type.add(name="DataType")
    for number, name in enumerate(TYPE_NAMES):
        types.value.add(name=f"DT_{name.upper()}", number=number)
        types.value.add(name=f"DT_{name.upper()}_REF", number=number + REFERENCE_OFFSET)
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field, number_text, spelling in map(str.split, fields.split(",")):
            _add_field(message, field, int(number_text), spelling)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


def new_message(name: str) -> Any:
    """An empty message of one of the types above."""
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(f"{PACKAGE}.{name}"))()
