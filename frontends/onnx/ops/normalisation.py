"""The normalising layers."""

from __future__ import annotations

from tfc.dialects import nn, tensor
from tfc.dialects.core import Value
from tfc.frontends.onnx.nodes import Node, converts, widened


def _per_channel(vector: Value, x: Value) -> Value:
    return tensor.along_rows(tensor.cast(vector, dtype=x.dtype), x.rank - 1)


@converts("BatchNormalization")
def _batch_norm(node: Node, given: Value, scale: Value, offset: Value, *running: Value) -> list[Value]:
    x, axes = widened(given), [0, *range(2, given.rank)]
    is_training = node.attr("training_mode", node.version < 14 and any(node.outputs[1:]))
    used = [*map(tensor.flatten, nn.moments(x, axes))] if is_training else running
    centre, variance, scale, offset = (_per_channel(vector, x) for vector in (*used, scale, offset))
    y = tensor.cast(nn.batch_norm(x, centre, variance, scale, offset, node.attr("epsilon")), dtype=given.dtype)
    if not is_training:
        return [y]
    kept = node.attr("momentum")
    return [y, *(old * kept + tensor.cast(new, dtype=old.dtype) * (1 - kept) for old, new in zip(running, used))]


@converts("InstanceNormalization", widens=True)
def _instance_norm(node: Node, x: Value, scale: Value, offset: Value) -> Value:
    return nn.layer_norm(x, range(2, x.rank), node.attr("epsilon")) * _per_channel(scale, x) + _per_channel(offset, x)


@converts("GroupNormalization", widens=True)
def _group_norm(node: Node, x: Value, scale: Value, offset: Value) -> Value:
    """Before opset 21, the scale and the offset have an element for each group, and not for each channel."""
    groups = node.attr("num_groups")
    width = tensor.remaining_size(node.builder, x.shape[1:2], [groups])
    grouped = tensor.reshape(x, shape=[x.shape[0], groups, width, *x.shape[2:]])
    scale, offset = (tensor.infer_reshape(vector, [groups, -1, *[1] * (x.rank - 2)]) for vector in (scale, offset))
    normal = nn.layer_norm(grouped, range(2, grouped.rank), node.attr("epsilon"))
    return tensor.reshape(normal * scale + offset, shape=x.shape)


def _affine(x: Value, scale: Value, offset: Value | None) -> Value:
    scaled = tensor.broadcasting(tensor.mul, x, tensor.cast(scale, dtype=x.dtype))
    return tensor.broadcasting(tensor.add, scaled, tensor.cast(offset, dtype=x.dtype)) if offset else scaled


def _last_axes(node: Node, x: Value) -> range:
    return range(node.axis(node.attr("axis", -1), x.rank), x.rank)


@converts("LayerNormalization")
def _layer_norm(node: Node, given: Value, scale: Value, offset: Value | None = None) -> list[Value]:
    x, axes, epsilon = widened(given), _last_axes(node, given), node.attr("epsilon")
    y = tensor.cast(_affine(nn.layer_norm(x, axes, epsilon), scale, offset), dtype=given.dtype)
    if len(node.outputs) == 1:
        return [y]
    centre, variance = nn.moments(x, axes)
    stashed = node.element_type("stash_type")
    return [y, tensor.cast(centre, dtype=stashed), tensor.cast(1 / tensor.sqrt(variance + epsilon), dtype=stashed)]


@converts("SimplifiedLayerNormalization", attributes={"axis": -1, "epsilon": 1e-5, "stash_type": 1})
@converts("RMSNormalization")
def _rms_norm(node: Node, x: Value, scale: Value) -> Value:
    normal = nn.rms_norm(widened(x), _last_axes(node, x), node.attr("epsilon"))
    return tensor.cast(_affine(normal, scale, None), dtype=scale.dtype)


@converts("LpNormalization", widens=True)
def _unit_norm(node: Node, x: Value) -> Value:
    axis = node.axis(node.attr("axis"), x.rank)
    norm = tensor.expand_dims(nn.lp_norm(x, node.attr("p"), [axis]), axis)
    return x / tensor.select(tensor.eq(norm, 0), 1, norm)


@converts("LRN", widens=True)
def _local_norm(node: Node, x: Value) -> Value:
    size = node.attr("size")
    response = nn.sum_neighbours(x * x, 1, size) * (node.attr("alpha") / size) + node.attr("bias")
    return x * tensor.pow_(response, -node.attr("beta"))
