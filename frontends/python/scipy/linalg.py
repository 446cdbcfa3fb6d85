"""`scipy.linalg`, with SciPy's arguments. Those that only tune LAPACK, or allow it to overwrite, change nothing."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfc.dialects import linalg, tensor
from tfc.dialects.core import i32, i64
from tfc.frontends.python.context import refuse
from tfc.frontends.python.numpy import linalg as numpy_linalg
from tfc.frontends.python.numpy.linalg import matrices, solution, square, system
from tfc.frontends.python.operands import cast, choose, lift
from tfc.frontends.python.tracer import Tracer

_TRANSPOSITIONS = {0: "N", 1: "T", 2: "C", "N": "N", "T": "T", "C": "C"}


def _transposition(trans: Any) -> str:
    choose("trans", trans, *_TRANSPOSITIONS)
    return _TRANSPOSITIONS[trans]


def _pair(given: Any, maker: str) -> Any:
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise refuse(f"the first argument must be the pair that `{maker}` returns")
    return given


def solve_triangular(
    a: Any,
    b: Any,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    """The x with `a @ x = b`, from one triangle of a. `trans` is "T" for its transpose, and "C" for its adjoint."""
    (matrix, right, is_vector), how = system(square(a), b), _transposition(trans)
    matrix = linalg.conj(matrix) if how == "C" else matrix
    return solution(linalg.solve_triangular(matrix, right, bool(lower), bool(unit_diagonal), how != "N"), is_vector)


def cholesky(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    """The upper or lower factor, from that triangle of a. It is NaN where a is not positive definite."""
    if lower:
        return Tracer(linalg.cholesky_or_nan(square(a)))
    return Tracer(linalg.transposed(linalg.cholesky_or_nan(linalg.transposed(square(a)))))


def cho_factor(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Any, bool]:
    """What `cho_solve` takes: the result of `cholesky`, and `lower`."""
    return cholesky(a, lower), lower


def cho_solve(c_and_lower: tuple[Any, Any], b: Any, overwrite_b: bool = False, check_finite: bool = True) -> Any:
    """The x with `a @ x = b`, given `cho_factor(a)`."""
    given, lower = _pair(c_and_lower, "cho_factor")
    factor, right, is_vector = system(square(given), b)
    # The flag is a traced value if the pair came in as an argument.
    factor = tensor.select(lift(lower, bool), factor, linalg.adjoint(factor))
    return solution(linalg.solve_cholesky(factor, right), is_vector)


def lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Any, Any]:
    """L and U in one matrix, and the row that each row was swapped with."""
    packed, pivots, _ = linalg.lu(matrices(a))
    return Tracer(packed), Tracer(cast(pivots, i32))


def lu_solve(
    lu_and_piv: tuple[Any, Any], b: Any, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    """The x with `a @ x = b`, given `lu_factor(a)`. `trans` is 1 for a's transpose, and 2 for its adjoint."""
    given, swaps = _pair(lu_and_piv, "lu_factor")
    (packed, right, is_vector), pivots, how = system(square(given), b), lift(swaps), _transposition(trans)
    if not pivots.dtype.is_integer or pivots.rank != packed.rank - 1:
        raise refuse(f"the pivots must be integers, one for each row of {packed.type}, found {pivots.type}")
    order = linalg.order_of(tensor.expect_shape(cast(pivots, i64), packed.shape[:-1]))
    return solution(linalg.solve_lu(linalg.conj(packed) if how == "C" else packed, order, right, how != "N"), is_vector)


def expm(A: Any) -> Any:
    """The matrix exponential."""
    return Tracer(linalg.expm(square(A)))


def checked_cholesky(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    """As SciPy's own, it fails for a matrix that is not positive definite."""
    return numpy_linalg.cholesky(a, upper=not lower)


def checked_cho_factor(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return checked_cholesky(a, lower), lower


def checked_solve_triangular(
    a: Any, b: Any, trans: Any = 0, lower: bool = False, unit_diagonal: bool = False, *hints: bool, **named_hints: bool
) -> Any:
    if not unit_diagonal:
        linalg.require_regular(square(a))
    return solve_triangular(a, b, trans, lower, unit_diagonal, *hints, **named_hints)


def solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Any:
    choose("assume_a", assume_a, None, "gen", "general", "pos", "positive definite")
    if assume_a in ("pos", "positive definite"):
        factor = checked_cholesky(a, lower)
        return cho_solve((np.conj(factor) if transposed else factor, lower), b)
    return numpy_linalg.solve(Tracer(square(a)).mT if transposed else a, b)


def inv(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return numpy_linalg.inv(a)


def det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    x = square(a)
    return numpy_linalg.det(Tracer(cast(x, np.result_type(x.dtype.numpy, float))))


def norm(a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True) -> Any:
    return numpy_linalg.norm(a, ord, axis, keepdims)


def qr(a: Any, overwrite_a: bool = False, lwork: Any = None, mode: str = "full", *, check_finite: bool = True) -> Any:
    choose("mode", mode, "full", "economic", "r")
    q, r = numpy_linalg.qr(a, "reduced" if mode == "economic" else "complete")
    return (r,) if mode == "r" else (q, r)


def eigh(
    a: Any, *, lower: bool = True, eigvals_only: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    values, vectors = numpy_linalg.eigh(a, "L" if lower else "U")
    return values if eigvals_only else (values, vectors)


def eigvalsh(a: Any, *, lower: bool = True, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return eigh(a, lower=lower, eigvals_only=True)


def svd(
    a: Any,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    found = numpy_linalg.svd(a, full_matrices, compute_uv)
    return tuple(found) if compute_uv else found


def svdvals(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return numpy_linalg.svdvals(a)


def pinv(a: Any, *, rtol: Any = None, check_finite: bool = True) -> Any:
    return numpy_linalg.pinv(a, rtol=rtol)
