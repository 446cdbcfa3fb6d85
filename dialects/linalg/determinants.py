"""Determinants, whose derivatives of every order are right at singular matrices too."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from tfc.dialects import ad, scans, tensor
from tfc.dialects.core import DTYPES, Op, OpDef, Size, Tangents, TensorType, Typing, Value, as_size, i64, lanewise
from tfc.dialects.linalg import matrices
from tfc.dialects.linalg.bands import grid
from tfc.dialects.linalg.matrices import as_column, as_matrix, as_row, identity_like, like, real, total, widened
from tfc.dialects.linalg.methods.elimination import pivot_size
from tfc.dialects.linalg.methods.layout import is_small, repeat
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


def _exponent(x: Value) -> Value:
    """Roughly that of each number, already `_clamped`."""
    size = pivot_size(x)
    limits = np.finfo(size.dtype.numpy)
    stored = (tensor.bitcast(size, dtype=DTYPES[f"i{size.dtype.bits}"]) >> limits.nmant) + (limits.minexp - 1)
    return _clamped(stored, x)


def _clamped(exponents: Value, x: Value) -> Value:
    least = np.finfo(x.dtype.real.numpy).minexp
    return tensor.minimum(tensor.maximum(exponents, least), -least)


def _times_power(x: Value, exponents: Value) -> Value:
    """`x * 2**exponents`, for exponents that are `_clamped`."""
    limits = np.finfo(x.dtype.real.numpy)
    factor = tensor.bitcast((exponents + (1 - limits.minexp)) << limits.nmant, dtype=x.dtype.real)
    return matrices.by_parts(partial(tensor.mul, factor), x)


def _shifted(x: Value, exponents: Value) -> Value:
    """`x * 2**exponents`, in three factors, since the power alone may be out of range."""
    for _ in range(3):
        part = _clamped(exponents, x)
        x, exponents = _times_power(x, part), exponents - part
    return x


def _exponents(sizes: Value) -> Value:
    """The powers of two to divide some sizes by, so that their product stays in range all along."""
    if is_small(sizes, axes=slice(-1, None)):
        return _exponent(sizes)
    logarithms = tensor.select((sizes > 0) & (sizes < math.inf), tensor.log(sizes) * (1 / math.log(2)), 0)
    totals = scans.cumsum(logarithms, axis=sizes.rank - 1)
    return tensor.cast(tensor.round_(totals) - tensor.round_(totals - logarithms), dtype=DTYPES[f"i{sizes.dtype.bits}"])


def _expand_det(a: Value, packed: Value, order: Value) -> Value:
    """A product of some of the pivots may be out of range where that of all is not."""
    if is_small(packed, 2):
        return fold_pivots(tensor.mul, tensor.reduce_prod, lambda pivot: pivot, packed)
    if is_small(packed):
        digits = fold_pivots(tensor.mul, tensor.reduce_prod, lambda x: _times_power(x, -_exponent(x)), packed)
        return _shifted(digits, fold_pivots(tensor.add, tensor.reduce_sum, _exponent, packed))
    pivots, last = matrices.diagonal(packed), [packed.rank - 2]
    exponents = _exponents(tensor.abs_(pivots))
    return _shifted(
        tensor.reduce_prod(_shifted(pivots, -exponents), axes=last), tensor.reduce_sum(exponents, axes=last)
    )


def _cofactors(a: Value, packed: Value, order: Value) -> Value:
    """The derivative of `det_op`.

    The determinant or the inverse may be out of range where the cofactors are not. So each column is scaled, exactly,
    to bring its pivot near 1.
    """
    lifts = _lifts(a, packed)
    exponents = _exponents(tensor.abs_(matrices.diagonal(ad.stop(packed))) + lifts)
    down = as_row(-exponents)
    scaled = tensor.select(tensor.gt(*grid(a.builder, *a.shape[-2:])), packed, _shifted(packed, down))
    found = _lifted_cofactors(_shifted(a, down), scaled, order, _shifted(lifts, -exponents))
    return _shifted(found, as_matrix(tensor.reduce_sum(exponents, axes=[a.rank - 2])) + down)


def _lifted_cofactors(a: Value, packed: Value, order: Value, lifts: Value) -> Value:
    """For a regular matrix they are the determinant times the inverse's transpose.

    Adding t times the lifts to r of the pivots adds a matrix of rank r to `a`, and makes it regular. Near `a`, the
    cofactors are then a polynomial of degree r in t. So Chebyshev's nodes, which avoid 0, give them exactly at 0.
    """
    builder = a.builder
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
    expand=_expand_det,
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
