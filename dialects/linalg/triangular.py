"""Triangular systems, and Cholesky's factorisation."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

from tfc.dialects import tensor
from tfc.dialects.core import Batching, Op, OpDef, Tangents, TensorType, Typing, Value, lanewise, linear_in, product
from tfc.dialects.core.attributes import BOOL
from tfc.dialects.linalg import matrices
from tfc.dialects.linalg.matrices import adjoint, as_matrix, conj, like, matrix_type, restacked, triangle, widened
from tfc.dialects.linalg.methods import elimination, unrolled
from tfc.dialects.linalg.methods.layout import over_stack


def system_rule(typing: Typing) -> TensorType:
    """For square matrices and their right-hand sides."""
    a, b = matrix_type(typing, square=True), matrix_type(typing, 1)
    typing.agree([(0, a.rank - 1), (1, a.rank - 2)])
    return b


def as_more_columns(solve: Callable[[Value], Value], b: Value, count: int) -> Value:
    """Solves for a stack of right-hand sides that share their matrices, by moving its first axes into the columns."""
    if not count:
        return solve(b)
    last = b.rank - count - 1
    moved = tensor.transpose(b, axes=[*range(count, b.rank - 1), *range(count), b.rank - 1])
    solved = solve(tensor.reshape(moved, shape=[*moved.shape[:last], product(moved.shape[last:])]))
    axes = [*range(last, b.rank - 1), *range(last), b.rank - 1]
    return tensor.transpose(tensor.reshape(solved, shape=moved.shape), axes=axes)


def batch_system(lanes: Batching) -> Value | Sequence[Value]:
    a, b, *factors = lanes.operands
    if sum(lanes.batched) == 1 and lanes.batched[1]:
        return as_more_columns(lambda wide: lanes.definition(a, wide, *factors, **lanes.attrs), b, 1)
    return lanewise()(lanes)


def solve_stacks(definition: Callable[..., Value], a: Value, b: Value, *factors: Value, **attrs: bool) -> Value:
    """Builds `definition(a, b, *factors)`, on stacks that broadcast. Each of `factors` goes with `a`."""
    stack = matrices.common_stack(a, b)
    own = stack[len(stack) + 2 - a.rank :]
    wide_a, *wide_factors = (restacked(x, own, x.rank + 2 - a.rank) for x in (a, *factors))

    def solve(wide: Value) -> Value:
        return definition(wide_a, wide, *wide_factors, **attrs)

    return as_more_columns(solve, restacked(b, stack), len(stack) - len(own))


def _substitute(a: Value, b: Value, lower: bool, unit: bool, transposed: bool) -> Value:
    if unrolled.is_tiny(a):
        return unrolled.substitute(a, b, lower, unit, transposed)
    method = partial(elimination.substitute, lower=lower != transposed, unit=unit)
    return over_stack(method, [matrices.transposed(a) if transposed else a, b], [TensorType(b.dtype, b.shape[-2:])])[0]


def matrix_cotangent(solution: Value, b_cotangent: Value, transposed: bool) -> Value:
    """The cotangent of a system's matrix, from that of its right-hand side."""
    left, right = (solution, -b_cotangent) if transposed else (-b_cotangent, solution)
    return left @ matrices.transposed(right)


def _substitute_vjp(op: Op, cotangent: Value, position: int) -> Value:
    pulled = substitute(op.operands[0], cotangent, **{**op.attrs, "transposed": not op.attrs["transposed"]})
    if position:
        return pulled
    return triangle(matrix_cotangent(op.result, pulled, op.attrs["transposed"]), op.attrs["lower"], op.attrs["unit"])


substitute: OpDef = OpDef(
    "linalg.solve_triangular",
    "the x with `a @ x = b`, from the lower or upper triangle of a alone, which may be `transposed`, and whose "
    "diagonal may be taken for ones (`unit`)",
    system_rule,
    2,
    {"lower": BOOL, "unit": BOOL.optional(False), "transposed": BOOL.optional(False)},
    expand=_substitute,
    vjp=_substitute_vjp,
    linear=linear_in([1]),
    batch=batch_system,
)


def solve_triangular(a: Value, b: Value, lower: bool, unit: bool = False, transposed: bool = False) -> Value:
    return like(solve_stacks(substitute, widened(a), widened(b), lower=lower, unit=unit, transposed=transposed), b)


def divide_triangular(b: Value, a: Value, lower: bool) -> Value:
    """The x with `x @ a = b`."""
    return matrices.transposed(substitute(a, matrices.transposed(b), lower=lower, transposed=True))


def _factorise(a: Value) -> Value:
    if unrolled.is_tiny(a):
        return unrolled.cholesky(a)
    return over_stack(elimination.cholesky, [a], [TensorType(a.dtype, a.shape[-2:])])[0]


def _cholesky_jvp(op: Op, tangents: Tangents) -> Value:
    assert tangents[0]
    factor = op.result
    inner = substitute(factor, adjoint(substitute(factor, matrices.hermitian(tangents[0]), lower=True)), lower=True)
    return factor @ tensor.select(matrices.on_diagonal(inner), inner * 0.5, triangle(inner, lower=True))


cholesky_op = OpDef(
    "linalg.cholesky",
    "the lower triangular l with `l @ l^H = a`, from the lower triangle of a; its diagonal is all positive only if a "
    "is positive definite",
    partial(matrix_type, square=True),
    expand=_factorise,
    jvp=_cholesky_jvp,
    batch=lanewise(),
)


def cholesky(a: Value) -> tuple[Value, Value]:
    """The lower factors, and whether each matrix is positive definite. If one is not, its factor means nothing."""
    factor = cholesky_op(widened(a))
    return like(factor, a), all_pivots(lambda pivot: matrices.real(pivot) > 0, factor)


def cholesky_or_nan(a: Value) -> Value:
    """The lower factors, with a triangle of NaN for a matrix that is not positive definite."""
    factor, is_definite = cholesky(a)
    return triangle(tensor.select(as_matrix(is_definite), factor, math.nan), lower=True)


def solve_cholesky(factor: Value, b: Value) -> Value:
    """The x with `a @ x = b`, given the lower factor of a."""
    return solve_triangular(conj(factor), solve_triangular(factor, b, lower=True), lower=True, transposed=True)


def fold_pivots(combine: OpDef, reduction: OpDef, change: Callable[[Value], Value], x: Value) -> Value:
    """Reduces a function of the diagonal. Tiny matrices give theirs entry by entry, and so need not be in memory."""
    if not unrolled.is_tiny(x):
        return reduction(change(matrices.diagonal(x)), axes=[x.rank - 2])
    return reduce(combine, (change(row[at]) for at, row in enumerate(unrolled.entries(x))))


def all_pivots(test: Callable[[Value], Value], x: Value) -> Value:
    return fold_pivots(tensor.and_, tensor.reduce_min, test, x)
