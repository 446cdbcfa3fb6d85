"""Matrix products, diagonals and bands."""

from __future__ import annotations

from tfc.dialects import linalg, tensor
from tfc.dialects.core import Size, Value, f32, i64, product
from tfc.frontends.tensorflow.ops import operands
from tfc.frontends.tensorflow.ops.operands import expands, require_rank, scalar
from tfc.frontends.tensorflow.ops.registry import Node

ALIGNMENTS = ("LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT")


def _spec(batch: str, left_is_transposed: bool, right_is_transposed: bool) -> str:
    return f"{batch}{'ki' if left_is_transposed else 'ik'},{batch}{'jk' if right_is_transposed else 'kj'}->{batch}ij"


@expands("MatMul", "SparseMatMul")
def _product(node: Node, x: Value, y: Value) -> Value:
    for matrix in (x, y):
        require_rank(node, matrix, 2, exactly=True)
    if node.op == "SparseMatMul":
        x, y = tensor.cast(x, dtype=f32), tensor.cast(y, dtype=f32)
    return tensor.contract(x, y, spec=_spec("", node.attr("transpose_a", False), node.attr("transpose_b", False)))


@expands("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def _batched_product(node: Node, x: Value, y: Value) -> Value:
    for matrices in (x, y):
        require_rank(node, matrices, 2)
    if "Tout" in node.attrs:
        x, y = (tensor.cast(side, dtype=operands.element_type(node, "Tout")) for side in (x, y))
    adjoint_x, adjoint_y = node.attr("adj_x", False), node.attr("adj_y", False)
    x, y = tensor.conjugate(x) if adjoint_x else x, tensor.conjugate(y) if adjoint_y else y
    inner = {x.shape[-1 - adjoint_x], y.shape[adjoint_y - 2]}
    if len(inner) == 2 and 1 in inner:  # `einsum` would broadcast it.
        x, y = (
            tensor.expect(x, axis=x.rank - 1 - adjoint_x, size=1),
            tensor.expect(y, axis=y.rank + adjoint_y - 2, size=1),
        )
    return tensor.einsum(_spec("...", adjoint_x, adjoint_y), x, y, stretch=node.op != "BatchMatMul")


@expands("Einsum", "XlaEinsum")
def _einsum(node: Node, first: Value, *others: Value) -> Value:
    return tensor.einsum(node.attr("equation"), first, *others, stretch=True)


@expands("Cross")
def _cross(node: Node, x: Value, y: Value) -> Value:
    a, b = (operands.unstack(vectors, vectors.rank - 1, 3) for vectors in (x, y))
    return tensor.stack([a[at - 2] * b[at - 1] - a[at - 1] * b[at - 2] for at in range(3)], x.rank - 1)


@expands("MatrixBandPart", "BatchMatrixBandPart")
def _band(node: Node, x: Value, below: Value, above: Value) -> Value:
    require_rank(node, x, 2)
    row, column = linalg.grid(node.builder, *x.shape[-2:])
    for distance, given in ((row - column, below), (column - row, above)):
        limit = tensor.cast(scalar(node, given), dtype=i64)
        if limit.constant is None or limit.constant >= 0:
            x = tensor.select((distance <= limit) | (limit < 0), x, 0)
    return x


@expands("Diag")
def _diagonal_tensor(node: Node, x: Value) -> Value:
    return tensor.reshape(tensor.einsum("i->ii", tensor.flatten(x)), shape=x.shape * 2)


@expands("DiagPart")
def _tensor_diagonal(node: Node, x: Value) -> Value:
    shape = x.shape[: x.rank // 2]
    require_rank(node, x, 2 * max(len(shape), 1), exactly=True)
    square = tensor.reshape(tensor.expect_shape(x, shape * 2), shape=[product(shape)] * 2)
    return tensor.reshape(tensor.einsum("ii->i", square), shape=shape)


def _diagonals(node: Node, align: str, offsets: Value | None, packed: Value | None = None) -> linalg.Band:
    listed = operands.integers(node, offsets) if offsets else [0]
    if len(listed) not in (1, 2) or listed[0] > listed[-1]:
        node.refuse(f"expected one diagonal's offset, or the lowest and the highest, found {listed}")
    if packed:
        require_rank(node, packed, 1 if listed[0] == listed[-1] else 2)
    alignment = operands.option(node, "align", ALIGNMENTS, align)
    return linalg.Band(node.builder, listed[0], listed[-1], *(side == "RIGHT" for side in alignment.split("_")))


@expands("MatrixDiagPart", "MatrixDiagPartV2", "BatchMatrixDiagPart", align="LEFT_LEFT")
@expands("MatrixDiagPartV3", align="RIGHT_LEFT")
def _read_diagonals(
    node: Node, x: Value, offsets: Value | None = None, fill: Value | None = None, *, align: str
) -> Value:
    require_rank(node, x, 2)
    return _diagonals(node, align, offsets).read(x, scalar(node, fill) if fill else 0)


@expands("MatrixSetDiag", "MatrixSetDiagV2", "BatchMatrixSetDiag", align="LEFT_LEFT")
@expands("MatrixSetDiagV3", align="RIGHT_LEFT")
def _set_diagonals(node: Node, x: Value, diagonals: Value, offsets: Value | None = None, *, align: str) -> Value:
    require_rank(node, x, 2)
    return _diagonals(node, align, offsets, diagonals).write(diagonals, x.shape[-2], x.shape[-1], x)


@expands("MatrixDiag", "BatchMatrixDiag")
def _diagonal_matrix(node: Node, diagonal: Value) -> Value:
    return tensor.einsum("...i->...ii", diagonal)


@expands("MatrixDiagV2", align="LEFT_LEFT")
@expands("MatrixDiagV3", align="RIGHT_LEFT")
def _banded_matrix(
    node: Node, diagonals: Value, offsets: Value, height: Value, width: Value, fill: Value, *, align: str
) -> Value:
    """A size of -1 is the least that fits. If both are, the matrix is square."""
    band, builder, length = _diagonals(node, align, offsets, diagonals), node.builder, diagonals.shape[-1]
    rows, columns = operands.size(node, height), operands.size(node, width)
    below, above = -min(band.high, 0), max(band.low, 0)

    def settled(size: Size, other: Size, margin: int) -> Size:
        least = length + tensor.if_negative(builder, other, max(below, above), margin)
        return tensor.if_negative(builder, size, least, size)

    return band.write(diagonals, settled(rows, columns, below), settled(columns, rows, above), scalar(node, fill))
