"""Linear systems, determinants and factorisations."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tfc.dialects import ad, linalg, tensor
from tfc.dialects.core import Value, i32
from tfc.frontends.tensorflow.ops.operands import element_type, expands, require_rank, scalar
from tfc.frontends.tensorflow.ops.registry import Node


def _square(node: Node, x: Value) -> Value:
    require_rank(node, x, 2)
    x = tensor.expect(x, axis=x.rank - 1, size=x.shape[-2])
    return linalg.adjoint(x) if node.attr("adjoint", False) else x


def _with_even_slope(a: Value) -> Value:
    """The lower triangle, with its gradient shared evenly with the upper one, as for TensorFlow's `Cholesky`."""
    half = tensor.select(tensor.abs_(a) < math.inf, a, 0) / 2
    return ad.with_slope_of(half + linalg.adjoint(half), linalg.triangle(a, lower=True))


@expands("MatrixSolve", "BatchMatrixSolve")
def _solve(node: Node, a: Value, b: Value) -> Value:
    require_rank(node, b, 2)
    return linalg.solve(_square(node, a), b)


@expands("MatrixTriangularSolve", "BatchMatrixTriangularSolve")
def _solve_triangular(node: Node, a: Value, b: Value) -> Value:
    require_rank(node, b, 2)
    return linalg.solve_triangular(_square(node, a), b, lower=node.attr("lower", True) != node.attr("adjoint", False))


@expands("MatrixSolveLs", "BatchMatrixSolveLs")
def _least_squares(node: Node, a: Value, b: Value, damping: Value) -> Value:
    """The fast way adds the regulariser, as further equations. The other ignores it."""
    for x in (a, b):
        require_rank(node, x, 2)
    *stack, _, width = a.shape
    if node.attr("fast", True):
        unit = linalg.identity_like(tensor.full(node.builder, [*stack, width, width], 0, a.dtype))
        a = tensor.concat(a, unit * tensor.cast(tensor.sqrt(scalar(node, damping)), dtype=a.dtype), axis=a.rank - 2)
        b = tensor.pad(b, [*[(0, 0)] * (b.rank - 2), (0, width), (0, 0)])
    return linalg.lstsq(a, b, linalg.rounding_share(a))[0]


@expands("MatrixInverse", "BatchMatrixInverse")
def _invert(node: Node, a: Value) -> Value:
    return linalg.inv(_square(node, a))


@expands("MatrixDeterminant", "BatchMatrixDeterminant")
def _determinant(node: Node, a: Value) -> Value:
    return linalg.det(_square(node, a))


@expands("LogMatrixDeterminant", outputs=("sign", "log_abs_determinant"))
def _log_determinant(node: Node, a: Value) -> list[Value]:
    return [tensor.cast(part, dtype=a.dtype) for part in linalg.slogdet(_square(node, a))]


@expands("Lu", outputs=("lu", "p"))
def _lu(node: Node, a: Value) -> list[Value]:
    packed, _, order = linalg.lu(_square(node, a))
    linalg.require_regular(packed)
    return [packed, tensor.cast(order, dtype=element_type(node, "output_idx_type", i32))]


@expands("Cholesky", "BatchCholesky")
def _cholesky(node: Node, a: Value) -> Value:
    return linalg.cholesky_or_nan(_with_even_slope(_square(node, a)))


@expands("Qr", outputs=("q", "r"))
def _qr(node: Node, a: Value) -> tuple[Value, Value]:
    require_rank(node, a, 2)
    return linalg.qr(a, complete=node.attr("full_matrices", False))


def _values_and_vectors(a: Value, found: Sequence[Value], has_vectors: bool) -> list[Value]:
    """TensorFlow leaves an empty vector in place of what was not asked for."""
    values, *vectors = found
    return [values, *(x if has_vectors else tensor.full(a.builder, [0], 0, a.dtype) for x in vectors)]


@expands("SelfAdjointEigV2", "BatchSelfAdjointEigV2", outputs=("e", "v"))
def _eigenvalues(node: Node, a: Value) -> list[Value]:
    values, vectors = linalg.eigh(_square(node, a))
    return _values_and_vectors(a, [tensor.cast(values, dtype=a.dtype), vectors], node.attr("compute_v", True))


@expands("Svd", "BatchSvd", outputs=("s", "u", "v"))
def _singular_values(node: Node, a: Value) -> list[Value]:
    require_rank(node, a, 2)
    values, *vectors = linalg.svd(a, complete=node.attr("full_matrices", False))
    return _values_and_vectors(a, [tensor.cast(values, dtype=a.dtype), *vectors], node.attr("compute_uv", True))
