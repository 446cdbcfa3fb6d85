"""Reductions and running totals, and the axes that undo a broadcast."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from tfc.dialects import scans, special, tensor
from tfc.dialects.core import Shape, Size, Value, as_size, i64
from tfc.frontends.tensorflow.ops.operands import axis_of, element_type, expands, from_front, sizes
from tfc.frontends.tensorflow.ops.registry import Node

Reducer = Callable[..., Value]

REDUCERS: dict[str, Reducer] = {
    "All": tensor.reduce_min,
    "Any": tensor.reduce_max,
    "EuclideanNorm": lambda x, axes: tensor.sqrt(tensor.reduce_sum(tensor.conjugate(x) * x, axes=axes)),
    "Max": tensor.reduce_max,
    "Mean": tensor.mean,
    "Min": tensor.reduce_min,
    "Prod": tensor.reduce_prod,
    "Sum": tensor.reduce_sum,
}


@expands(*REDUCERS)
def _reduce(node: Node, x: Value, axes: Value) -> Value:
    reducer, keeps = REDUCERS[node.op], node.attr("keep_dims", False)
    if node.op == "Sum" and (shape := _unstretched_shape(x, axes)) is not None:
        # The rank would depend on the sizes, so the summed axes stay. TensorFlow's gradients always reshape next.
        return tensor.sum_to(x, shape)
    listed = sizes(node, axes) if axes.type.leaf.is_static else None
    if listed is None or not all(isinstance(axis, int) for axis in listed):
        return _reduce_at_run_time(node, reducer, x, axes)
    known = sorted({from_front(node, axis, x.rank) for axis in node.integers(1)})
    reduced = reducer(x, axes=known)
    return tensor.expand_dims(reduced, *known) if keeps else reduced


def _unstretched_shape(x: Value, axes: Value) -> Shape | None:
    """If the axes are those of a broadcast over the leading axes of `x`: the shape that was broadcast."""
    stretched = axes.made_by(scans.stretched_axes)
    if not stretched or not all(shape.shape[0] in range(x.rank + 1) for shape in stretched.operands):
        return None
    own, other = map(tensor.sizes_of, stretched.operands)
    leading = (*[1] * (len(other) - len(own)), *own)
    return (*leading, *x.shape[len(leading) :])


def _reduce_at_run_time(node: Node, reducer: Reducer, x: Value, axes: Value) -> Value:
    """Splits each axis in two, of which the first is reduced and one has the size 1."""
    builder, count, keeps = node.builder, axes.type.leaf.count, node.attr("keep_dims", False)
    if not keeps and not isinstance(count, int):
        node.refuse("the number of axes is known only at run time, and so the result's rank is too")
    wide = tensor.flatten(tensor.cast(axes, dtype=i64))
    tensor.assert_(tensor.all_((wide >= -x.rank) & (wide < x.rank)), f"an axis is out of range for the rank {x.rank}")
    listed = tensor.reduce_max(tensor.one_hot(wide % max(x.rank, 1), x.rank), axes=[0])
    split: list[Size] = []
    for axis, size in enumerate(map(builder.size, x.shape)):
        is_listed = tensor.row(listed, axis)
        split += [as_size(tensor.select(is_listed, size, 1)), as_size(tensor.select(is_listed, 1, size))]
    reduced = reducer(tensor.reshape(x, shape=split), axes=range(0, len(split), 2))
    if keeps:
        return reduced
    kept = tensor.gather(tensor.size_vector(builder, x.shape), scans.nonzero(~listed))
    return tensor.reshape(reduced, shape=tensor.sizes_of(tensor.expect(kept, axis=0, size=x.rank - count)))


@expands("BroadcastGradientArgs", outputs=("r0", "r1"))
def _broadcast_gradient_axes(node: Node, first: Value, second: Value) -> list[Value]:
    return [scans.stretched_axes(first, second), scans.stretched_axes(second, first)]


@expands("ArgMax", "ArgMin")
def _arg_extreme(node: Node, x: Value, axis: Value) -> Value:
    find, worst = (tensor.argmax, -math.inf) if node.op == "ArgMax" else (tensor.argmin, math.inf)
    if x.dtype.is_float:
        x = tensor.select(tensor.ne(x, x), worst, x)  # TensorFlow passes over NaN.
    return tensor.cast(find(x, axis_of(node, axis, x.rank)), dtype=element_type(node, "output_type", i64))


SCANS: dict[str, tuple[Reducer, float]] = {
    "Cumprod": (scans.cumprod, 1),
    "Cumsum": (scans.cumsum, 0),
    "CumulativeLogsumexp": (partial(scans.accumulate, special.logaddexp, -math.inf), -math.inf),
}


@expands(*SCANS)
def _scan(node: Node, x: Value, along: Value) -> Value:
    (scan, start), axis = SCANS[node.op], axis_of(node, along, x.rank)
    return scans.directed(scan, start, x, axis, node.attr("reverse", False), node.attr("exclusive", False))
