"""`numpy.linalg`: norms, and the dense factorisations."""

from __future__ import annotations

import math
import operator
from collections import namedtuple
from typing import Any

import numpy as np

from tfc.dialects import linalg, tensor
from tfc.frontends.python.context import refuse
from tfc.frontends.python.dispatch import implements
from tfc.frontends.python.numpy.complex_numbers import squared_magnitude
from tfc.frontends.python.numpy.creation import eye
from tfc.frontends.python.operands import choose, inexact, promote_arrays, to_axes
from tfc.frontends.python.tracer import Tracer

SlogdetResult = namedtuple("SlogdetResult", ["sign", "logabsdet"])


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    values: Any = Tracer(inexact(x))
    if ord == 2:
        return Tracer(tensor.root(Tracer(squared_magnitude(values)).sum(axis, keepdims=keepdims).value))
    if ord in (math.inf, -math.inf):
        magnitudes = abs(values)
        return (
            magnitudes.max(axis, keepdims=keepdims, initial=0) if ord > 0 else magnitudes.min(axis, keepdims=keepdims)
        )
    if ord == 0:
        return np.sum(values != 0, axis, values.real.dtype, keepdims=keepdims)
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


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    matrix, right = promote_arrays([_square(a), Tracer(inexact(b))])
    if right.rank == 1:
        return solve(Tracer(matrix), Tracer(right)[:, None])[..., 0]
    return Tracer(linalg.solve(*linalg.broadcast_stacks(matrix, right)))


@implements(np.linalg.inv)
def inv(a: Any) -> Any:
    matrix = _square(a)
    return solve(matrix, eye(matrix.shape[-1], dtype=matrix.dtype))


@implements(np.linalg.det)
def det(a: Any) -> Any:
    return Tracer(linalg.det(_square(a).value))


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> SlogdetResult:
    return SlogdetResult(*map(Tracer, linalg.slogdet(_square(a).value)))


@implements(np.linalg.cholesky)
def cholesky(a: Any, *, upper: bool = False) -> Any:
    if upper:
        return cholesky(a.mT).mT
    lower = linalg.cholesky(_square(a).value)
    tensor.assert_(tensor.all_(linalg.diagonal(lower) > 0), "the matrix is not positive definite")
    return Tracer(lower)


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Any:
    exponent = operator.index(n)
    if exponent < 0:
        return matrix_power(inv(a), -exponent)
    if exponent < 2:
        return a if exponent else np.broadcast_to(eye(a.shape[-1], dtype=a.dtype), a.shape)
    half = matrix_power(a, exponent // 2)
    return half @ half @ a if exponent % 2 else half @ half
