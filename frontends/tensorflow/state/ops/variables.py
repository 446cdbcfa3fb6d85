"""Reference and resource variables."""

from __future__ import annotations

from tfc.dialects import tensor
from tfc.dialects.core import OpDef, Value, i32
from tfc.frontends.tensorflow.graph.nodes import NodeDef
from tfc.frontends.tensorflow.items import Item
from tfc.frontends.tensorflow.ops import operands
from tfc.frontends.tensorflow.state.store import StatefulNode, Variable, stateful

VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
"""The shared name of a variable that is shared with no other."""


def variable_name(node: NodeDef) -> str:
    shared = node.attrs.get("shared_name")
    return shared if isinstance(shared, str) and shared not in ("", _ANONYMOUS) else node.name


def current(node: StatefulNode, position: int = 0) -> Value:
    """The value of the variable at that input, or the tensor that is fed in its place."""
    fed = node.inputs[position] if position < len(node.inputs) else None
    return fed if isinstance(fed, Value) else node.state.read(node.item(position, Variable, "a variable"))


def update(node: StatefulNode, value: Value, position: int = 0) -> Variable:
    """Gives the variable at that input a new value of the type that it has."""
    variable = node.item(position, Variable, "a variable")
    old = node.state.read(variable)
    if (old.dtype, old.rank) != (value.dtype, value.rank):
        node.refuse(f"{variable} holds {old.type}, found {value.type}")
    node.state.store[variable.key] = tensor.expect_shape(value, old.shape)
    return variable


@stateful(*VARIABLES)
def _variable(node: StatefulNode) -> Item:
    return Variable(variable_name(node.definition), node.attr("shape", None), node.op != "VarHandleOp")


@stateful("TemporaryVariable")
def _temporary(node: StatefulNode) -> Item:
    return Variable(node.name, node.attr("shape", None), is_reference=True)


@stateful("ReadVariableOp", "DestroyTemporaryVariable")
def _read(node: StatefulNode) -> Item:
    return current(node)


@stateful("_ReadVariablesOp")
def _read_all(node: StatefulNode) -> Item:
    return [current(node, position) for position in range(len(node.inputs))]


@stateful("IsVariableInitialized", "VarIsInitializedOp", is_result=False)
def _is_initialised(node: StatefulNode) -> Item:
    return node.builder.constant(isinstance(node.state.store.get(node.item(0, Variable, "a variable").key), Value))


@stateful("VariableShape")
def _shape(node: StatefulNode) -> Item:
    return tensor.size_vector(node.builder, current(node).shape, operands.element_type(node, "out_type", i32))


@stateful("Assign", "AssignVariableOp", writes=True)
def _assign(node: StatefulNode) -> Item:
    variable, value = node.item(0, Variable, "a variable"), node.tensor(1)
    is_checked = node.op != "Assign" or node.attr("validate_shape", True)
    if is_checked and variable.shape:
        if len(variable.shape) != value.rank:
            node.refuse(f"{variable} has the shape {list(variable.shape)}, found {value.type}")
        value = tensor.expect_shape(value, [own if n is None else n for own, n in zip(value.shape, variable.shape)])
    node.state.store[variable.key] = value
    return variable


@stateful("AssignAdd", "AssignAddVariableOp", writes=True, combine=tensor.add)
@stateful("AssignSub", "AssignSubVariableOp", writes=True, combine=tensor.sub)
def _accumulate(node: StatefulNode, combine: OpDef) -> Item:
    return update(node, combine(current(node), node.tensor(1)))


@stateful("CountUpTo", "ResourceCountUpTo", writes=True)
def _count_up(node: StatefulNode) -> Item:
    before = current(node)
    tensor.assert_(before < node.attr("limit"), "the counter has reached its limit")
    update(node, before + 1)
    return before


@stateful("ResourceGather", only_reads=True)
def _gather(node: StatefulNode) -> Item:
    axis = node.builder.constant(node.attr("batch_dims", 0), i32)
    return node.delegate("GatherV2", current(node), node.tensor(1), axis)


@stateful("ResourceGatherNd", only_reads=True)
def _gather_nd(node: StatefulNode) -> Item:
    return node.delegate("GatherNd", current(node), node.tensor(1))


@stateful("ScatterUpdate", "ResourceScatterUpdate", writes=True, combine="set")
@stateful("ScatterAdd", "ResourceScatterAdd", writes=True, combine="add")
@stateful("ScatterSub", "ResourceScatterSub", writes=True, combine="sub")
@stateful("ScatterMul", "ResourceScatterMul", writes=True, combine="mul")
@stateful("ScatterDiv", "ResourceScatterDiv", writes=True, combine="div")
@stateful("ScatterMin", "ResourceScatterMin", writes=True, combine="min")
@stateful("ScatterMax", "ResourceScatterMax", writes=True, combine="max")
def _scatter(node: StatefulNode, combine: str) -> Item:
    target, indices, rows = current(node), node.tensor(1), node.tensor(2)
    if not rows.rank:
        rows = tensor.broadcast_to(rows, [*indices.shape, *target.shape[1:]])
    if combine == "div":
        divisors = tensor.scatter(
            tensor.full(node.builder, target.shape, 1, target.dtype), rows, indices, combine="mul"
        )
        return update(node, node.delegate("Div", target, divisors))
    rows, combine = (-rows, "add") if combine == "sub" else (rows, combine)
    return update(node, tensor.scatter(target, rows, indices, combine=combine))


@stateful("ScatterNdUpdate", "ResourceScatterNdUpdate", writes=True, op="TensorScatterUpdate")
@stateful("ScatterNdAdd", "ResourceScatterNdAdd", writes=True, op="TensorScatterAdd")
@stateful("ScatterNdSub", "ResourceScatterNdSub", writes=True, op="TensorScatterSub")
@stateful("ScatterNdMin", "ResourceScatterNdMin", writes=True, op="TensorScatterMin")
@stateful("ScatterNdMax", "ResourceScatterNdMax", writes=True, op="TensorScatterMax")
def _scatter_nd(node: StatefulNode, op: str) -> Item:
    return update(node, node.delegate(op, current(node), node.tensor(1), node.tensor(2)))


@stateful("StridedSliceAssign", "ResourceStridedSliceAssign", writes=True)
def _assign_slice(node: StatefulNode) -> Item:
    op = "TensorStridedSliceUpdate"
    return update(node, node.delegate(op, current(node), *map(node.tensor, range(1, 5))))
