"""Reductions, running totals and softmax. The losses come from the standard's own bodies."""

from __future__ import annotations

from collections.abc import Callable

from tfc.dialects import nn, scans, tensor
from tfc.dialects.core import Value, f64, product
from tfc.frontends.onnx.nodes import Node, converts

REDUCERS: dict[str, Callable[..., Value]] = {
    "ReduceL1": lambda x, axes: tensor.reduce_sum(tensor.abs_(x), axes=axes),
    "ReduceMax": tensor.reduce_max,
    "ReduceMean": tensor.mean,
    "ReduceMin": tensor.reduce_min,
    "ReduceProd": tensor.reduce_prod,
    "ReduceSum": tensor.reduce_sum,
    "ReduceSumSquare": lambda x, axes: tensor.reduce_sum(x * x, axes=axes),
}
FLOAT_REDUCERS: dict[str, Callable[..., Value]] = {
    "ReduceL2": lambda x, axes: nn.lp_norm(x, 2, axes),
    "ReduceLogSum": lambda x, axes: tensor.log(tensor.reduce_sum(x, axes=axes)),
    "ReduceLogSumExp": nn.logsumexp,
}


@converts(*REDUCERS, *FLOAT_REDUCERS, widens=True)
def _reduce(node: Node, x: Value, given: Value | None = None) -> Value:
    listed = node.listed(given, "axes") or range(0 if node.attr("noop_with_empty_axes") else x.rank)
    axes = sorted({node.axis(axis, x.rank) for axis in listed})
    if node.op in REDUCERS:
        reduced = REDUCERS[node.op](x, axes=axes)
    else:
        reduced = FLOAT_REDUCERS[node.op](x if x.dtype.is_float else tensor.cast(x, dtype=f64), axes=axes)
    return tensor.expand_dims(tensor.cast(reduced, dtype=x.dtype), *(axes if node.attr("keepdims") else []))


@converts("ArgMax", "ArgMin")
def _arg_extreme(node: Node, x: Value) -> Value:
    find, axis = tensor.argmax if node.op == "ArgMax" else tensor.argmin, node.axis(node.attr("axis"), x.rank)
    if node.attr("select_last_index"):
        found = tensor.sub(x.shape[axis] - 1, find(tensor.reverse(x, [axis]), axis))
    else:
        found = find(x, axis)
    return tensor.expand_dims(found, axis) if node.attr("keepdims") else found


@converts("CumSum", "CumProd", widens=True)
def _running_total(node: Node, x: Value, given: Value) -> Value:
    scan, start = (scans.cumsum, 0) if node.op == "CumSum" else (scans.cumprod, 1)
    axis = node.axis(node.integers(node.scalar(given))[0], x.rank)
    return scans.directed(scan, start, x, axis, node.attr("reverse"), node.attr("exclusive"))


def normalised_axes(node: Node, x: Value, version: int) -> range:
    """Before opset 13, the axis and all after it count as one."""
    axis = node.axis(node.attr("axis"), x.rank)
    return range(axis, axis + 1 if version >= 13 else x.rank)


@converts("Softmax", "LogSoftmax", widens=True)
def _softmax(node: Node, x: Value) -> Value:
    return (nn.softmax if node.op == "Softmax" else nn.log_softmax)(x, axes=normalised_axes(node, x, node.version))


@converts("Hardmax")
def _hardmax(node: Node, x: Value) -> Value:
    axes = normalised_axes(node, x, node.version)
    count = product(x.shape[axes.start : axes.stop])
    flat = tensor.reshape(x, shape=[*x.shape[: axes.start], count, *x.shape[axes.stop :]])
    hot = tensor.one_hot(tensor.argmax(flat, axes.start), count, axes.start)
    return tensor.reshape(tensor.cast(hot, dtype=x.dtype), shape=x.shape)
