"""`numpy.linalg`: norms, and the dense factorisations."""

from __future__ import annotations

import math
import operator
from collections import namedtuple
from typing import Any

import numpy as np

from tfc.dialects import linalg, tensor
from tfc.dialects.core import Value, f64, i32
from tfc.frontends.python.context import refuse
from tfc.frontends.python.dispatch import implements
from tfc.frontends.python.operands import cast, choose, inexact, lift, promote_arrays, to_axes
from tfc.frontends.python.tracer import Tracer

EighResult = namedtuple("EighResult", ["eigenvalues", "eigenvectors"])
QRResult = namedtuple("QRResult", ["Q", "R"])
SlogdetResult = namedtuple("SlogdetResult", ["sign", "logabsdet"])
SVDResult = namedtuple("SVDResult", ["U", "S", "Vh"])

_UNSET: Any = object()


def matrices(a: Any) -> Value:
    x = inexact(a)
    if x.rank < 2:
        raise refuse(f"expected a matrix or a stack of them, found {x.type}")
    return x


def square(a: Any) -> Value:
    x = matrices(a)
    height, width = x.shape[-2:]
    if isinstance(height, int) and isinstance(width, int) and height != width:
        raise refuse(f"expected a square matrix or a stack of them, found {x.type}")
    return tensor.expect_shape(x, [*x.shape[:-2], *[width if isinstance(width, int) else height] * 2])


def system(a: Value, b: Any) -> tuple[Value, Value, bool]:
    """Matrices and right-hand sides in one element type, and whether the latter was a vector, now a column."""
    a, right = promote_arrays([Tracer(a), Tracer(inexact(b))])
    if not right.rank:
        raise refuse(f"the right-hand side must be a vector, a matrix or a stack of matrices, found {right.type}")
    return a, tensor.expand_dims(right, 1) if right.rank == 1 else right, right.rank == 1


def solution(x: Value, is_vector: bool) -> Any:
    return Tracer(tensor.squeeze(x, x.rank - 1) if is_vector else x)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    if isinstance(ord, str):
        raise refuse(f"ord={ord!r} is a norm of matrices; a vector's is a number")
    values = inexact(x)
    axes = to_axes(axis, values.rank)
    if ord == 2:
        found = linalg.length(values, axes)
        return Tracer(tensor.expand_dims(found, *axes) if keepdims else found)
    magnitudes: Any = Tracer(tensor.abs_(values))
    if ord == math.inf:
        return magnitudes.max(axis, keepdims=keepdims, initial=0)
    if ord == -math.inf:
        return magnitudes.min(axis, keepdims=keepdims)
    if ord == 0:
        return np.sum(magnitudes != 0, axis, magnitudes.dtype, keepdims=keepdims)
    if ord == 1:
        return np.sum(magnitudes, axis, keepdims=keepdims)
    total = np.sum(magnitudes ** float(ord), axis, keepdims=keepdims)
    return np.where(total == 0, 0, total ** (1 / float(ord))) if ord > 0 else total ** (1 / float(ord))


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    axes = to_axes(axis, np.ndim(x))
    if ord is None or len(axes) == 1:
        return vector_norm(x, axis=axis, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise refuse(f"a norm is taken over one axis or two, found {len(axes)}")
    choose("ord", ord, None, "fro", "f", "nuc", 1, -1, 2, -2, math.inf, -math.inf)
    if ord in ("fro", "f"):
        return vector_norm(x, axis=axis, keepdims=keepdims)
    moved = np.moveaxis(x, axes, (-2, -1))
    sizes = svdvals(moved) if ord in ("nuc", 2, -2) else vector_norm(moved, axis=-2 if abs(ord) == 1 else -1, ord=1)
    found = sizes.sum(-1) if ord == "nuc" else sizes.max(-1, initial=0) if ord > 0 else sizes.min(-1)
    return np.expand_dims(found, axes) if keepdims else found


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(Tracer(matrices(x)), ord, (-2, -1), keepdims)


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    matrix, right, is_vector = system(square(a), b)
    return solution(linalg.solve(matrix, right), is_vector)


@implements(np.linalg.inv)
def inv(a: Any) -> Any:
    return Tracer(linalg.inv(square(a)))


@implements(np.linalg.det)
def det(a: Any) -> Any:
    return Tracer(linalg.det(square(a)))


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> SlogdetResult:
    return SlogdetResult(*map(Tracer, linalg.slogdet(square(a))))


@implements(np.linalg.cholesky)
def cholesky(a: Any, *, upper: bool = False) -> Any:
    if upper:
        return cholesky(Tracer(linalg.transposed(square(a)))).mT
    lower, is_definite = linalg.cholesky(square(a))
    tensor.assert_(tensor.all_(is_definite), "the matrix is not positive definite")
    return Tracer(lower)


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    choose("mode", mode, "reduced", "complete", "r")
    result = QRResult(*map(Tracer, linalg.qr(matrices(a), complete=mode == "complete")))
    return result.R if mode == "r" else result


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> EighResult:
    choose("UPLO", UPLO, "L", "U", "l", "u")
    return EighResult(*map(Tracer, linalg.eigh(square(a) if UPLO in "Ll" else linalg.adjoint(square(a)))))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    return eigh(a, UPLO).eigenvalues


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    values, lefts, rights = linalg.svd(_read(a, hermitian), complete=bool(full_matrices and compute_uv))
    return SVDResult(Tracer(lefts), Tracer(values), Tracer(linalg.adjoint(rights))) if compute_uv else Tracer(values)


def _read(a: Any, hermitian: bool) -> Value:
    return linalg.hermitian(square(a)) if hermitian else matrices(a)


@implements(np.linalg.svdvals)
def svdvals(x: Any) -> Any:
    return svd(x, compute_uv=False)


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = _UNSET) -> Any:
    if rcond is not None and rtol is not _UNSET:
        raise refuse("give `rcond` or `rtol`, and not both")
    x, share = _read(a, hermitian), rcond if rcond is not None else 1e-15 if rtol is _UNSET else rtol
    return Tracer(linalg.pinv(x, linalg.rounding_share(x) if share is None else lift(share, f64)))


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Any, ...]:
    matrix, right, is_vector = system(matrices(a), b)
    if matrix.rank != 2 or right.rank != 2:
        raise refuse(f"expected one matrix, and a vector or a matrix, found {matrix.type} and {right.type}; use vmap")
    given = linalg.rounding_share(matrix) if rcond is None else lift(rcond, f64)
    x, rank, values = linalg.lstsq(matrix, right, tensor.select(given < 0, linalg.epsilon(matrix) / 2, given))
    (height, width), misses = matrix.shape, right - matrix @ x
    # There are residuals only for a tall matrix of full rank.
    count = tensor.select(tensor.eq(rank, width) & (rank < height), matrix.builder.size(right.shape[1]), 0)
    residuals = tensor.slice_axis(tensor.reduce_sum(linalg.squared(misses), axes=[0]), 0, 0, count)
    return solution(x, is_vector), Tracer(residuals), Tracer(cast(rank, i32)), Tracer(values)


@implements(np.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    if tol is not None and rtol is not None:
        raise refuse("give `tol` or `rtol`, and not both")
    if np.ndim(A) < 2:
        return np.any(A != 0).astype(int)
    values = svd(A, compute_uv=False, hermitian=hermitian)
    if tol is None:
        tol = values.max(-1, initial=0) * (Tracer(linalg.rounding_share(matrices(A))) if rtol is None else rtol)
    return np.sum(values > Tracer(lift(tol))[..., None], -1)


@implements(np.linalg.cond)
def cond(x: Any, p: Any = None) -> Any:
    if p in (None, 2, -2):
        values = svdvals(x)
        ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    else:
        ratio = matrix_norm(x, ord=p) * matrix_norm(Tracer(linalg.inv(square(x), checked=False)), ord=p)
    return np.where(np.isnan(ratio) & ~np.isnan(x).any((-2, -1)), math.inf, ratio)


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Any:
    exponent, shape = operator.index(n), square(a).shape
    if exponent < 0:
        return matrix_power(inv(a), -exponent)
    if exponent < 2:
        x = tensor.expect_shape(lift(a), shape)
        return Tracer(x if exponent else linalg.identity_like(x))
    half = matrix_power(a, exponent // 2)
    return half @ half @ a if exponent % 2 else half @ half


@implements(np.linalg.tensorinv)
def tensorinv(a: Any, ind: int = 2) -> Any:
    if operator.index(ind) <= 0:
        raise refuse(f"`ind` must be positive, found {ind}")
    inner, outer = a.shape[:ind], a.shape[ind:]
    return inv(a.reshape(math.prod(inner), math.prod(outer))).reshape(*outer, *inner)


@implements(np.linalg.tensorsolve)
def tensorsolve(a: Any, b: Any, axes: Any = None) -> Any:
    x: Any = Tracer(lift(a))
    moved = np.moveaxis(x, axes, range(x.ndim - len(axes), x.ndim)) if axes else x
    unknowns = moved.shape[np.ndim(b) :]
    return solve(moved.reshape(math.prod(unknowns), math.prod(unknowns)), np.ravel(b)).reshape(unknowns)


@implements(np.linalg.diagonal)
def diagonal(x: Any, *, offset: int = 0) -> Any:
    return np.diagonal(x, offset, -2, -1)


@implements(np.linalg.trace)
def trace(x: Any, *, offset: int = 0, dtype: Any = None) -> Any:
    return np.sum(diagonal(x, offset=offset), -1, dtype)
