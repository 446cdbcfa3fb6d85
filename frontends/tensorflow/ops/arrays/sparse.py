"""Sparse tensors, which are three dense ones: a row of coordinates for each entry, the values, and the shape."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import scans, sorting, tensor
from tfc.dialects.core import OpDef, Size, Value, as_size, bool_, i64
from tfc.frontends.tensorflow.ops import operands
from tfc.frontends.tensorflow.ops.operands import expands, require_rank, scalar
from tfc.frontends.tensorflow.ops.registry import Node


def _columns(node: Node, indices: Value, shape: Value, rank: int | None = None) -> tuple[list[Value], Sequence[Size]]:
    """The entries' coordinates along each axis, and the sizes of the axes."""
    require_rank(node, shape, 1, exactly=True)
    if indices.rank < 2:
        indices = tensor.reshape(indices, shape=[indices.type.leaf.count, 1])
    known = [size for size in (rank, indices.shape[1], shape.shape[0]) if isinstance(size, int)]
    if not known:
        node.refuse(f"the rank of a sparse tensor must be known, but its shape is {shape.type}; give that in inputs=")
    return operands.unstack(indices, 1, known[0]), tensor.sizes_of(tensor.expect(shape, axis=0, size=known[0]))


@expands("SparseToDense")
def _to_dense(node: Node, indices: Value, shape: Value, values: Value, fill: Value) -> Value:
    columns, sizes = _columns(node, indices, shape)
    empty = tensor.broadcast_to(scalar(node, fill), sizes)
    return tensor.scatter_nd(empty, columns, tensor.broadcast_to(values, columns[0].shape))


@expands("SparseReduceSum")
def _sum(node: Node, indices: Value, values: Value, shape: Value, axes: Value) -> Value:
    columns, sizes = _columns(node, indices, shape)
    summed = sorted({operands.from_front(node, axis, len(sizes)) for axis in operands.integers(node, axes)})
    zeros = tensor.full(node.builder, [1 if at in summed else size for at, size in enumerate(sizes)], 0, values.dtype)
    kept = [tensor.zeros_like(column) if at in summed else column for at, column in enumerate(columns)]
    totals = tensor.scatter_nd(zeros, kept, values, "add")
    return totals if node.attr("keep_dims", False) else tensor.squeeze(totals, *summed)


@expands("SparseTensorDenseAdd")
def _add_dense(node: Node, indices: Value, values: Value, shape: Value, dense: Value) -> Value:
    columns, sizes = _columns(node, indices, shape, dense.rank)
    return tensor.scatter_nd(tensor.expect_shape(dense, sizes), columns, values, "add")


@expands("SparseDenseCwiseAdd", combine=tensor.add)
@expands("SparseDenseCwiseMul", combine=tensor.mul)
@expands("SparseDenseCwiseDiv", combine=tensor.div)
def _with_dense(node: Node, indices: Value, values: Value, shape: Value, dense: Value, *, combine: OpDef) -> Value:
    columns, sizes = _columns(node, indices, shape)
    if dense.rank:
        dense = tensor.gather_nd(tensor.broadcast_to(dense, sizes[-dense.rank :]), columns[-dense.rank :])
    return combine(values, dense)


@expands("SparseTensorDenseMatMul")
def _times_dense(node: Node, indices: Value, values: Value, shape: Value, dense: Value) -> Value:
    require_rank(node, dense, 2, exactly=True)
    columns, sizes = _columns(node, indices, shape, 2)
    outer, inner = (1, 0) if node.attr("adjoint_a", False) else (0, 1)
    dense = tensor.conjugate(tensor.transpose(dense, axes=[1, 0])) if node.attr("adjoint_b", False) else dense
    rows = tensor.gather(tensor.expect(dense, axis=0, size=sizes[inner]), columns[inner])
    values = tensor.conjugate(values) if outer else values
    zeros = tensor.full(node.builder, [sizes[outer], dense.shape[1]], 0, dense.dtype)
    return tensor.scatter(zeros, rows * tensor.expand_dims(values, 1), columns[outer], combine="add")


@expands("SparseReshape", outputs=("output_indices", "output_shape"))
def _reshape(node: Node, indices: Value, shape: Value, target: Value) -> list[Value]:
    columns, sizes = _columns(node, indices, shape)
    wanted = tensor.infer_reshape(tensor.full(node.builder, sizes, 0, i64), operands.sizes(node, target)).shape
    moved = tensor.unravel(tensor.flat_indices(columns, sizes), wanted)
    return [tensor.stack(moved, 1), tensor.size_vector(node.builder, wanted)]


@expands("SparseReorder", outputs=("output_indices", "output_values"))
def _reorder(node: Node, indices: Value, values: Value, shape: Value) -> list[Value]:
    order = sorting.argsort(tensor.flat_indices(*_columns(node, indices, shape)))
    return [tensor.gather(indices, order), tensor.gather(values, order)]


@expands("SparseSlice", outputs=("output_indices", "output_values", "output_shape"))
def _slice(node: Node, indices: Value, values: Value, shape: Value, start: Value, counts: Value) -> list[Value]:
    require_rank(node, indices, 2, exactly=True)
    kept = scans.nonzero(tensor.reduce_min((indices >= start) & (indices - start < counts), axes=[1]))
    remaining = tensor.maximum(tensor.minimum(counts, shape - start), 0)
    return [tensor.gather(indices, kept) - start, tensor.gather(values, kept), remaining]


@expands("SparseSoftmax")
def _softmax(node: Node, indices: Value, values: Value, shape: Value) -> Value:
    columns, sizes = _columns(node, indices, shape)
    if len(sizes) < 2:
        node.refuse(f"the sparse tensor must have the rank 2 or more, found {len(sizes)}")
    firsts, rows = sorting.unique(tensor.flat_indices(columns[:-1], sizes[:-1]))

    def over_rows(x: Value, combine: str) -> Value:
        start = tensor.full(node.builder, firsts.shape, tensor.identity(combine, x.dtype), x.dtype)
        return tensor.gather(tensor.scatter(start, x, rows, combine=combine), rows)

    weights = tensor.exp(values - over_rows(values, "max"))
    return weights / over_rows(weights, "add")


@expands("SparseFillEmptyRows", outputs=("output_indices", "output_values", "empty_row_indicator", "reverse_index_map"))
def _fill_empty_rows(node: Node, indices: Value, values: Value, shape: Value, fill: Value) -> list[Value]:
    require_rank(node, indices, 2, exactly=True)
    builder, rows = node.builder, tensor.row(indices, 0, 1)
    everywhere = tensor.full(builder, [as_size(tensor.row(shape, 0))], True, bool_)
    is_empty = tensor.scatter(everywhere, rows < 0, rows)
    added = scans.nonzero(is_empty)
    new_indices = tensor.pad(tensor.expand_dims(added, 1), [(0, 0), (0, indices.shape[1] - 1)])
    all_indices = tensor.concat(indices, new_indices, axis=0)
    all_values = tensor.pad(values, [(0, added.shape[0])], scalar(node, fill))
    order = sorting.argsort(tensor.concat(rows, added, axis=0))
    places = tensor.scatter(tensor.zeros_like(order), tensor.arange(builder, order.shape[0]), order)
    moved = tensor.slice_axis(places, 0, 0, rows.shape[0])
    return [tensor.gather(all_indices, order), tensor.gather(all_values, order), is_empty, moved]


@expands("SparseFillEmptyRowsGrad", outputs=("d_values", "d_default_value"))
def _fill_empty_rows_gradient(node: Node, moved: Value, dy: Value) -> list[Value]:
    given = tensor.gather(dy, moved)
    return [given, tensor.reduce_sum(tensor.scatter(dy, tensor.zeros_like(given), moved), axes=[0])]
