"""Gaussian elimination with partial pivoting, and the systems that it solves.

An op that works from a factorisation takes both the matrix and its factors. It computes from the factors, and its
derivative is with respect to the matrix. So one factorisation serves a solve, a determinant and all their derivatives.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from tfc.dialects import ad, tensor
from tfc.dialects.core import Op, OpDef, Size, Tangents, TensorType, Typing, Value, i64, lanewise, linear_in
from tfc.dialects.core.attributes import BOOL, SIZE
from tfc.dialects.linalg import matrices, triangular
from tfc.dialects.linalg.matrices import columns, identity_like, like, rows, triangle, widened
from tfc.dialects.linalg.methods import elimination, unrolled
from tfc.dialects.linalg.methods.layout import over_stack, repeat
from tfc.dialects.linalg.triangular import substitute


class Factors(NamedTuple):
    packed: Value
    """U, and below the diagonal L, whose own diagonal is ones."""
    pivots: Value
    """The row that each step swapped its own with."""
    order: Value
    """Which row of the matrix each row of `L @ U` is."""


def _types(a: TensorType, side: Size) -> list[TensorType]:
    return [a, TensorType(i64, (*a.shape[:-2], side)), TensorType(i64, a.shape[:-1])]


def _eliminate(a: Value, side: Size) -> Sequence[Value]:
    if unrolled.is_tiny(a):
        return unrolled.lu(a)
    return over_stack(partial(elimination.lu, side=side), [a], _types(TensorType(a.dtype, a.shape[-2:]), side))


def _lu_jvp(op: Op, tangents: Tangents) -> Tangents:
    """A rectangular matrix has its factors filled out to squares with the identity."""
    assert tangents[0]
    (packed, _, order), side = op.results, op.attrs["side"]
    *stack, height, width = packed.shape

    def filled_out(x: Value, size: Size) -> Value:
        return tensor.pad(x, [*[(0, 0)] * len(stack), *((0, size - own) for own in x.shape[-2:])])

    lower = triangle(filled_out(columns(packed, 0, side), height), lower=True, strict=True)
    lower += identity_like(lower)
    upper = triangle(filled_out(rows(packed, 0, side), width), lower=False)
    upper = tensor.select(matrices.on_diagonal(upper) & (tensor.arange(packed.builder, width) >= side), 1, upper)
    moved = substitute(lower, matrices.take_rows(tangents[0], order), lower=True, unit=True)
    inner = triangular.divide_triangular(moved, upper, lower=False)
    return [lower @ triangle(inner, lower=True, strict=True) + triangle(inner, lower=False) @ upper, None, None]


lu_op = OpDef(
    "linalg.lu",
    "L and U in one matrix, the row that each of `side` steps swapped in, and the order of a's rows in `L @ U`",
    lambda typing: _types(matrices.matrix_type(typing), matrices.stated_side(typing)),
    attributes={"side": SIZE},
    expand=_eliminate,
    jvp=_lu_jvp,
    batch=lanewise(),
)


def lu(a: Value) -> Factors:
    packed, pivots, order = a.builder.emit(lu_op, [widened(a)], {"side": matrices.shorter_side(a)})
    return Factors(like(packed, a), pivots, order)


def order_of(pivots: Value) -> Value:
    """The order of a square matrix's rows, from its pivots."""
    each = tensor.arange(pivots.builder, pivots.shape[-1])

    def swap(step: Size, order: Value) -> list[Value]:
        other = columns(pivots, step, 1)
        given = tensor.select(tensor.eq(each, other), columns(order, step, 1), order)
        return [tensor.select(tensor.eq(each, step), tensor.take_along_last(order, other), given)]

    return repeat(pivots.shape[-1], [tensor.broadcast_to(each, pivots.shape)], swap)[0]


def _permute(b: Value, order: Value, is_tiny: bool, backwards: bool) -> Value:
    if is_tiny:
        return unrolled.permute(b, order, backwards)
    if backwards:
        return tensor.scatter(tensor.zeros_like(b), b, order, axis=b.rank - 2, batch=b.rank - 2)
    return matrices.take_rows(b, order)


def solve_factored(packed: Value, order: Value, b: Value, transposed: bool = False) -> Value:
    """Solves from the factors alone, so that its derivative is with respect to them."""
    is_tiny, step = unrolled.is_tiny(packed), partial(substitute, packed, transposed=transposed)
    if transposed:
        return _permute(step(step(b, lower=False), lower=True, unit=True), order, is_tiny, backwards=True)
    return step(step(_permute(b, order, is_tiny, backwards=False), lower=True, unit=True), lower=False)


def expect_factors(typing: Typing, first: int) -> None:
    """The operands from `first` on must fit the packed factors of operand 0, and the order of its rows."""
    a = typing.tensor(0)
    matrices.expect_type(typing, first, a)
    matrices.expect_type(typing, first + 1, TensorType(i64, a.shape[:-1]))


def _solve_rule(typing: Typing) -> TensorType:
    result = triangular.system_rule(typing)
    expect_factors(typing, 2)
    return result


def _solve_vjp(op: Op, cotangent: Value, position: int) -> Value | None:
    if position > 1:
        return None
    a, _, *factors = op.operands
    pulled = solve_op(a, cotangent, *factors, transposed=not op.attrs["transposed"])
    return pulled if position else triangular.matrix_cotangent(op.result, pulled, op.attrs["transposed"])


solve_op: OpDef = OpDef(
    "linalg.solve",
    "the x with `a @ x = b`, or with a `transposed`: a, b, and the first and last results of `linalg.lu` on a",
    _solve_rule,
    4,
    {"transposed": BOOL.optional(False)},
    expand=lambda a, b, packed, order, transposed: solve_factored(packed, order, b, transposed),
    vjp=_solve_vjp,
    linear=linear_in([1]),
    batch=triangular.batch_system,
)


def solve_lu(packed: Value, order: Value, b: Value, transposed: bool) -> Value:
    """`solve_factored`, on stacks that broadcast."""

    def solve_wide(packed: Value, b: Value, order: Value) -> Value:
        return solve_factored(packed, order, b, transposed)

    return like(triangular.solve_stacks(solve_wide, widened(packed), widened(b), order), b)


def require_regular(x: Value) -> None:
    """Fails if a triangular matrix has a zero on its diagonal."""
    tensor.assert_(tensor.all_(triangular.all_pivots(lambda pivot: tensor.ne(pivot, 0), x)), "the matrix is singular")


def solve(a: Value, b: Value, checked: bool = True) -> Value:
    """The x with `a @ x = b`. A singular matrix fails if it is `checked`, and otherwise gives infinities and NaN."""
    packed, _, order = lu(ad.stop(widened(a)))
    if checked:
        require_regular(packed)
    return like(triangular.solve_stacks(solve_op, widened(a), widened(b), packed, order), b)


def inv(a: Value, checked: bool = True) -> Value:
    return solve(a, identity_like(a), checked)
