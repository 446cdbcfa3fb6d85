"""Determinants, whose derivatives of every order are right at singular matrices too."""

from __future__ import annotations

import math

from tfc.dialects import ad, tensor
from tfc.dialects.core import Op, OpDef, Size, Tangents, TensorType, Typing, Value, as_size, i64, lanewise
from tfc.dialects.linalg import matrices
from tfc.dialects.linalg.matrices import as_column, as_matrix, as_row, identity_like, like, real, total, widened
from tfc.dialects.linalg.methods.layout import repeat
from tfc.dialects.linalg.systems import expect_factors, lu, solve_op
from tfc.dialects.linalg.triangular import fold_pivots


def _rule(is_real: bool, typing: Typing) -> TensorType:
    a = matrices.matrix_type(typing, square=True)
    expect_factors(typing, 1)
    return TensorType(a.dtype.real if is_real else a.dtype, a.shape[:-2])


def _inverse_transpose(a: Value, packed: Value, order: Value) -> Value:
    return solve_op(a, identity_like(a), packed, order, transposed=True)


def _lifts(a: Value, packed: Value) -> Value:
    """How much to add to each pivot: nothing, except to the least ones if they are negligible beside the next."""
    last, scales = a.rank - 2, tensor.reduce_max(tensor.abs_(ad.stop(a)), axes=[a.rank - 2])
    scales = tensor.select(scales > 0, scales, 1)
    sizes = tensor.abs_(matrices.diagonal(ad.stop(packed))) / scales
    least = as_column(tensor.reduce_min(sizes, axes=[last]))
    following = tensor.minimum(as_column(tensor.reduce_min(tensor.select(sizes > least, sizes, 1), axes=[last])), 1)
    is_lifted = tensor.eq(sizes, least) & (least < math.sqrt(matrices.epsilon(a)) * following)
    return tensor.select(is_lifted, matrices.power_below(following * scales), 0)


def _cofactors(a: Value, packed: Value, order: Value) -> Value:
    """The derivative of `det_op`. For a regular matrix it is the determinant times the inverse's transpose.

    Adding t times the lifts to r of the pivots adds a matrix of rank r to `a`, and makes it regular. Near `a`, the
    cofactors are then a polynomial of degree r in t. So Chebyshev's nodes, which avoid 0, give them exactly at 0.
    """
    builder, lifts = a.builder, _lifts(a, packed)
    ranks = tensor.reduce_sum(tensor.cast(lifts > 0, dtype=i64), axes=[lifts.rank - 1])
    rank = tensor.maximum(tensor.reduce_max(ranks, axes=range(ranks.rank)), 0)
    count = tensor.select(rank > 0, (rank | 1) + 1, 1)

    lower = matrices.triangle(ad.stop(packed), lower=True, strict=True) + identity_like(a)
    pivot_change, lower_change = (x * as_row(like(lifts, a)) for x in (identity_like(a), lower))
    change = tensor.scatter(tensor.zeros_like(a), lower_change, order, axis=a.rank - 2, batch=a.rank - 2)

    def angle(number: Value) -> Value:
        return (like(number, lifts) + 0.5) * math.pi / like(count, lifts)

    def node(number: Value) -> Value:
        """The nodes are symmetric to the bit, and the outermost are 1 and -1."""
        mirrored = tensor.minimum(number, count - 1 - number)
        place = tensor.cos(angle(mirrored)) / tensor.cos(angle(builder.size(0)))
        return tensor.select(mirrored < number, -place, place)

    numbers = tensor.arange(builder, count)
    slopes = tensor.sin(angle(tensor.minimum(numbers, count - 1 - numbers))) * like(1 - 2 * (numbers & 1), lifts)
    weights = slopes / node(numbers)
    weights /= tensor.reduce_sum(weights, axes=[0])

    def add_node(number: Size, found: Value) -> list[Value]:
        t = like(node(builder.size(number)), a)
        shifted = a + t * change, packed + t * pivot_change, order
        return [
            found + as_matrix(like(tensor.row(weights, number), a) * det_op(*shifted)) * _inverse_transpose(*shifted)
        ]

    return repeat(as_size(count), [tensor.zeros_like(a)], add_node)[0]


def _det_jvp(op: Op, tangents: Tangents) -> Value | None:
    return total(_cofactors(*op.operands) * tangents[0]) if tangents[0] else None


def _log_det_jvp(op: Op, tangents: Tangents) -> Value | None:
    return real(total(_inverse_transpose(*op.operands) * tangents[0])) if tangents[0] else None


def _log_magnitude(pivot: Value) -> Value:
    return tensor.log(tensor.abs_(pivot))


det_op: OpDef = OpDef(
    "linalg.det",
    "the determinant of a with its rows in the factors' order: a, and the first and last results of `linalg.lu` on a",
    lambda typing: _rule(False, typing),
    3,
    expand=lambda a, packed, order: fold_pivots(tensor.mul, tensor.reduce_prod, lambda pivot: pivot, packed),
    jvp=_det_jvp,
    batch=lanewise(),
)
log_det_op = OpDef(
    "linalg.log_det",
    "the logarithm of the determinant's magnitude: a, and the first and last results of `linalg.lu` on a",
    lambda typing: _rule(True, typing),
    3,
    expand=lambda a, packed, order: fold_pivots(tensor.add, tensor.reduce_sum, _log_magnitude, packed),
    jvp=_log_det_jvp,
    batch=lanewise(),
)


def _parity(pivots: Value, a: Value) -> Value:
    """The sign of the rows' permutation."""
    swaps = tensor.cast(tensor.ne(pivots, tensor.arange(a.builder, pivots.shape[-1])), dtype=i64)
    return like(1 - 2 * (tensor.reduce_sum(swaps, axes=[pivots.rank - 1]) & 1), a)


def det(a: Value) -> Value:
    packed, pivots, order = lu(ad.stop(wide := widened(a)))
    return like(_parity(pivots, wide) * det_op(wide, packed, order) + 0.0, a)


def slogdet(a: Value) -> tuple[Value, Value]:
    """The determinant's sign, and the logarithm of its magnitude."""
    packed, pivots, order = lu(ad.stop(wide := widened(a)))
    turning = lu(wide).packed if a.dtype.is_complex else packed  # Only a complex sign has a derivative.
    sign = _parity(pivots, wide) * fold_pivots(tensor.mul, tensor.reduce_prod, tensor.sign, turning) + 0.0
    return like(sign, a), tensor.cast(log_det_op(wide, packed, order), dtype=a.dtype.real)
