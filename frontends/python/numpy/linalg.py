"""Norms, and dense factorisations as loops, which differentiate to any order like any other."""

from __future__ import annotations

import math
import operator
from collections import namedtuple
from collections.abc import Callable
from typing import Any

import numpy as np

from tfc.dialects import tensor
from tfc.frontends.python.context import refuse
from tfc.frontends.python.control import fori_loop, scan
from tfc.frontends.python.dispatch import implements
from tfc.frontends.python.numpy.creation import arange, eye
from tfc.frontends.python.operands import choose, inexact, promote_arrays, to_axes
from tfc.frontends.python.tracer import Tracer

SlogdetResult = namedtuple("SlogdetResult", ["sign", "logabsdet"])


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    values: Any = Tracer(inexact(x))
    if ord == 2:
        return np.sqrt(np.sum(values * values, axis, keepdims=keepdims))
    if ord in (math.inf, -math.inf):
        magnitudes = abs(values)
        return (
            magnitudes.max(axis, keepdims=keepdims, initial=0) if ord > 0 else magnitudes.min(axis, keepdims=keepdims)
        )
    if ord == 0:
        return np.sum(values != 0, axis, values.dtype, keepdims=keepdims)
    return np.sum(abs(values) ** ord, axis, keepdims=keepdims) ** (1 / ord)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    axes = to_axes(axis, x.ndim)
    if ord is None or len(axes) == 1:
        return vector_norm(x, axis=axis, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise refuse(f"a norm is taken over one axis or two, found {len(axes)}")
    choose("ord", ord, None, "fro", 1, -1, math.inf, -math.inf)
    if ord == "fro":
        return vector_norm(x, axis=axis, keepdims=keepdims)
    sums = vector_norm(x, axis=axes[abs(ord) != 1], keepdims=True, ord=1)
    return (sums.max if ord > 0 else sums.min)(axes, keepdims=keepdims)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)


def _square(a: Any) -> Any:
    x = inexact(a)
    if x.rank < 2:
        raise refuse(f"expected a square matrix or a stack of them, found {x.type}")
    return Tracer(tensor.expect(x, axis=x.rank - 1, size=x.shape[-2]))


def _each_matrix(function: Callable[[Any], Any], stack: Any) -> Any:
    return function(stack) if stack.ndim == 2 else scan(lambda _, m: (None, _each_matrix(function, m)), None, stack)[1]


def _eliminate(matrix: Any) -> tuple[Any, Any]:
    """Gaussian elimination with partial pivoting: the upper triangle, and the sign of the rows' permutation."""
    rows = arange(matrix.shape[0])

    def clear_column(k: Any, state: tuple[Any, Any]) -> tuple[Any, Any]:
        m, sign = state
        best = np.argmax(np.where(rows >= k, abs(m[:, k]), -1))
        pivot_row = m[best]
        m = m.at[best].set(m[k]).at[k].set(pivot_row)
        factors = m[:, k] / np.where(pivot_row[k] == 0, 1, pivot_row[k])
        return np.where(rows[:, None] > k, m - np.outer(factors, pivot_row), m), np.where(best == k, sign, -sign)

    result: tuple[Any, Any] = fori_loop(0, matrix.shape[0], clear_column, (matrix, matrix.dtype.type(1)))
    return result


def _solve_augmented(matrix: Any) -> Any:
    """Solves the system whose right-hand sides follow its square matrix."""
    size, upper = matrix.shape[0], _eliminate(matrix)[0]
    tensor.assert_(np.all(np.diagonal(upper) != 0).value, "the matrix is singular")  # type: ignore[attr-defined]
    left = Tracer(tensor.slice_axis(upper.value, 1, 0, upper.value.shape[0]))
    right = Tracer(tensor.slice_axis(upper.value, 1, left.value.shape[1], upper.value.shape[1] - left.value.shape[1]))

    def substitute(step: Any, x: Any) -> Any:
        k = size - 1 - step
        return x.at[k].set((right[k] - left[k] @ x) / left[k, k])

    return fori_loop(0, size, substitute, Tracer(tensor.zeros_like(right.value)))


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    matrix, right = promote_arrays([_square(a), Tracer(inexact(b))])
    if right.rank == 1:
        return solve(Tracer(matrix), Tracer(right)[:, None])[..., 0]
    batch = tensor.align(*(tensor.full(x.builder, x.shape[:-2], 0, x.dtype) for x in (matrix, right)))
    shape = (batch[0] + batch[1]).shape
    parts = (tensor.broadcast_to(x, (*shape, *x.shape[-2:])) for x in (matrix, right))
    return _each_matrix(_solve_augmented, Tracer(tensor.concat(*parts, axis=len(shape) + 1)))


@implements(np.linalg.inv)
def inv(a: Any) -> Any:
    matrix = _square(a)
    return solve(matrix, eye(matrix.shape[-1], dtype=matrix.dtype))


def _pivots(a: Any) -> tuple[Any, Any]:
    upper, sign = _each_matrix(_eliminate, _square(a))
    return np.diagonal(upper, 0, -2, -1), sign


@implements(np.linalg.det)
def det(a: Any) -> Any:
    pivots, sign = _pivots(a)
    return sign * np.prod(pivots, -1)


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> SlogdetResult:
    pivots, sign = _pivots(a)
    return SlogdetResult(sign * np.prod(np.sign(pivots), -1), np.sum(np.log(abs(pivots)), -1))


def _cholesky(matrix: Any) -> Any:
    rows = arange(matrix.shape[0])

    def add_column(k: Any, lower: Any) -> Any:
        column = matrix[:, k] - lower @ lower[k]
        return lower.at[:, k].set(np.where(rows >= k, column / np.sqrt(column[k]), 0))

    lower = fori_loop(0, matrix.shape[0], add_column, np.zeros_like(matrix))
    tensor.assert_((np.diagonal(lower) > 0).all().value, "the matrix is not positive definite")  # type: ignore[attr-defined]
    return lower


@implements(np.linalg.cholesky)
def cholesky(a: Any, *, upper: bool = False) -> Any:
    return cholesky(a.mT).mT if upper else _each_matrix(_cholesky, _square(a))


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Any:
    exponent = operator.index(n)
    if exponent < 0:
        return matrix_power(inv(a), -exponent)
    if exponent < 2:
        return a if exponent else np.broadcast_to(eye(a.shape[-1], dtype=a.dtype), a.shape)
    half = matrix_power(a, exponent // 2)
    return half @ half @ a if exponent % 2 else half @ half
