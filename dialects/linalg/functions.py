"""Functions of a matrix that rest on the factorisations: the pseudo-inverse, least squares and the exponential."""

from __future__ import annotations

import math

from tfc.dialects import ad, tensor
from tfc.dialects.core import Op, OpDef, Size, Tangents, TensorType, Typing, Value, as_size, f64, i64, lanewise
from tfc.dialects.linalg import matrices
from tfc.dialects.linalg.matrices import adjoint, as_column, as_matrix, as_row, like, widened
from tfc.dialects.linalg.methods.layout import repeat
from tfc.dialects.linalg.spectral import svd
from tfc.dialects.linalg.systems import solve

PADE_DEGREE = 13
PADE_REACH = 5.371920351148152
"""Up to this 1-norm, that approximant's backward error is below f64's rounding (Higham, 2005)."""
MAX_SQUARINGS = 1024


def _pinv_rule(typing: Typing) -> TensorType:
    a = matrices.matrix_type(typing)
    inverse = a.with_shape((*a.shape[:-2], a.shape[-1], a.shape[-2]))
    matrices.expect_type(typing, 1, inverse)
    return inverse


def _pinv_jvp(op: Op, tangents: Tangents) -> Value | None:
    """Golub and Pereyra's formula. Unlike the singular vectors' derivatives, it holds where values repeat."""
    if not tangents[0]:
        return None
    a, inverse, back = op.operands[0], op.result, adjoint(tangents[0])
    left, right = inverse @ adjoint(inverse) @ back, back @ adjoint(inverse) @ inverse
    return left + right - (left @ a + inverse @ tangents[0]) @ inverse - inverse @ a @ right


pinv_op = OpDef(
    "linalg.pinv",
    "the second operand, which must be the pseudo-inverse of the first, with that as its derivative at a constant rank",
    _pinv_rule,
    2,
    expand=lambda a, inverse: inverse,
    jvp=_pinv_jvp,
    batch=lanewise(),
)


def rounding_share(a: Value) -> Value:
    """The share of the greatest singular value that rounding alone may give another."""
    return tensor.cast(tensor.maximum(*map(a.builder.size, a.shape[-2:])), dtype=f64) * matrices.epsilon(a)


def _inverse_factors(a: Value, share: Value) -> tuple[Value, Value, Value, Value]:
    """Two matrices whose product is the pseudo-inverse, the singular values, and which of them it counts."""
    values, lefts, rights = svd(a)
    is_kept = ~(values <= as_column(like(share, values) * tensor.reduce_max(values, axes=[values.rank - 1])))
    first = tensor.select(as_row(is_kept), matrices.over(rights, as_row(values)), 0)
    return ad.stop(first), ad.stop(adjoint(lefts)), values, is_kept


def pinv(a: Value, share: Value) -> Value:
    """The pseudo-inverse, without the singular values that are at most a share of the greatest."""
    first, second, *_ = _inverse_factors(wide := widened(a), share)
    return like(pinv_op(wide, first @ second), a)


def lstsq(a: Value, b: Value, share: Value) -> tuple[Value, Value, Value]:
    """The least x among those that make `a @ x - b` least, with the rank and the singular values of a."""
    first, second, values, is_kept = _inverse_factors(wide := widened(a), share)
    # Only the factors in turn give a small residual when the condition is bad.
    found, surrogate = first @ (second @ widened(b)), pinv_op(wide, first @ second) @ widened(b)
    surrogate = tensor.select(tensor.abs_(surrogate) < math.inf, surrogate, 0)
    rank = tensor.reduce_sum(tensor.cast(is_kept, dtype=i64), axes=[is_kept.rank - 1])
    return like(ad.with_slope_of(surrogate, found), b), rank, tensor.cast(values, dtype=a.dtype.real)


def expm(a: Value) -> Value:
    """The exponential: Padé's approximant of a matrix that is halved until it is small, then squared as often."""
    x, stack = widened(a), range(a.rank - 2)
    norm = tensor.reduce_max(tensor.reduce_sum(tensor.abs_(ad.stop(x)), axes=[a.rank - 2]), axes=[a.rank - 2])
    unit = matrices.power_below(tensor.maximum(norm * (2 / PADE_REACH), 1))
    halvings = tensor.cast(tensor.round_(tensor.log(unit) / math.log(2)), dtype=i64)
    x = matrices.over(x, as_matrix(unit))

    def term(degree: int) -> float:
        return math.comb(PADE_DEGREE, degree) / math.perm(2 * PADE_DEGREE, degree)

    powers = [matrices.identity_like(x), square := x @ x, fourth := square @ square, fourth @ square]

    def polynomial(parity: int) -> Value:
        low = [power * term(2 * at + parity) for at, power in enumerate(powers)]
        high = [power * term(2 * at + 6 + parity) for at, power in enumerate(powers) if at]
        return sum(low, powers[-1] @ sum(high[1:], high[0]))

    def square_again(done: Size, y: Value) -> list[Value]:
        return [tensor.select(as_matrix(halvings > done), y @ y, y)]

    even, odd = polynomial(0), x @ polynomial(1)
    count = as_size(tensor.minimum(tensor.reduce_max(halvings, axes=stack), MAX_SQUARINGS))
    return like(repeat(count, [solve(even - odd, even + odd, checked=False)], square_again)[0], a)
