"""Linear systems, determinants and factorisations."""

from __future__ import annotations

import math

from tfc.dialects import ad, linalg, tensor
from tfc.dialects.core import Value
from tfc.frontends.tensorflow.ops.operands import expands, require_rank
from tfc.frontends.tensorflow.ops.registry import Node


def _square(node: Node, x: Value) -> Value:
    require_rank(node, x, 2)
    x = tensor.expect(x, axis=x.rank - 1, size=x.shape[-2])
    return linalg.transposed(x) if node.attr("adjoint", False) else x


def _system(node: Node, a: Value, b: Value) -> list[Value]:
    """The matrices and the right-hand sides, in stacks of one shape."""
    require_rank(node, b, 2)
    return linalg.broadcast_stacks(_square(node, a), b)


@expands("MatrixSolve", "BatchMatrixSolve")
def _solve(node: Node, a: Value, b: Value) -> Value:
    return linalg.solve(*_system(node, a, b))


@expands("MatrixTriangularSolve", "BatchMatrixTriangularSolve")
def _solve_triangular(node: Node, a: Value, b: Value) -> Value:
    a, b = _system(node, a, b)
    return linalg.solve_triangular(a, b, lower=node.attr("lower", True) != node.attr("adjoint", False))


@expands("MatrixInverse", "BatchMatrixInverse")
def _invert(node: Node, a: Value) -> Value:
    a = _square(node, a)
    return linalg.solve(a, linalg.identity_like(a))


@expands("MatrixDeterminant", "BatchMatrixDeterminant")
def _determinant(node: Node, a: Value) -> Value:
    return linalg.det(_square(node, a))


@expands("LogMatrixDeterminant", outputs=("sign", "log_abs_determinant"))
def _log_determinant(node: Node, a: Value) -> tuple[Value, Value]:
    return linalg.slogdet(_square(node, a))


@expands("Cholesky", "BatchCholesky")
def _cholesky(node: Node, a: Value) -> Value:
    """The gradient is symmetric, and a matrix that is not positive definite gives a triangle of NaN."""
    a = _square(node, a)
    in_triangle = tensor.ge(*linalg.grid(node.builder, *a.shape[-2:]))
    lower = tensor.select(in_triangle, a, 0)
    mean = tensor.select(tensor.abs_(a) < math.inf, a, 0) / 2
    factor = linalg.cholesky(ad.with_slope_of(mean + linalg.transposed(mean), lower))
    is_definite = tensor.reduce_min(linalg.diagonal(factor) > 0, axes=[a.rank - 2])
    return tensor.select(
        tensor.along_rows(is_definite, a.rank) | ~in_triangle, tensor.select(in_triangle, factor, 0), math.nan
    )


@expands("Qr", outputs=("q", "r"))
def _qr(node: Node, a: Value) -> tuple[Value, Value]:
    require_rank(node, a, 2)
    return linalg.qr(a, complete=node.attr("full_matrices", False))
