"""Eigenvalues of Hermitian matrices, and singular values, with their vectors.

Small matrices of fixed size take Jacobi's methods. Any other is reduced by reflections, and then divided and conquered.
Vectors that nothing uses are dead code, so there is no op for the values alone.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from tfc.dialects import scf, sorting, tensor
from tfc.dialects.core import Body, OpDef, Size, TensorType, Typing, Value, f64, lanewise
from tfc.dialects.core.attributes import SIZE
from tfc.dialects.linalg import matrices
from tfc.dialects.linalg.matrices import adjoint, as_column, as_matrix, as_row, conj, like, over, real
from tfc.dialects.linalg.methods import householder, jacobi, merging
from tfc.dialects.linalg.methods.layout import flipped, is_small, over_stack
from tfc.dialects.linalg.orthogonal import qr
from tfc.dialects.linalg.perturbation import spectral_vjp

MAX_JACOBI_SIDE = 16


def _types(a: Value | TensorType, side: Size, *heights: Size) -> list[TensorType]:
    """The values, and matrices of vectors of these heights."""
    stack = a.shape[:-2]
    return [TensorType(a.dtype.real, (*stack, side)), *(TensorType(a.dtype, (*stack, each, side)) for each in heights)]


def _one_of(a: Value) -> TensorType:
    return TensorType(a.dtype, a.shape[-2:])


def _scaled(a: Value) -> tuple[Value, Value]:
    """The matrices with their greatest element from 1 to 2, and the scale of each. If that is not finite, zeros."""
    greatest = tensor.reduce_max(tensor.abs_(a), axes=[a.rank - 2, a.rank - 1])
    unit = matrices.power_below(tensor.maximum(greatest, 0))
    return tensor.select(as_matrix(unit < math.inf), over(a, as_matrix(unit)), 0), unit


def _unscaled(unit: Value, values: Value, *vectors: Value) -> list[Value]:
    """A matrix that is not finite gives NaN throughout."""
    return [values * as_column(unit), *(tensor.select(as_matrix(unit < math.inf), x, math.nan) for x in vectors)]


def _take_columns(x: Value, order: Value) -> Value:
    return tensor.gather(x, order, axis=x.rank - 1, batch=x.rank - 2)


def _eigh_by_merging(a: Value) -> list[Value]:
    on, off, normals, weights = householder.tridiagonalise(a)
    values, vectors = merging.eigh(on, off)
    return [like(values, on), flipped(householder.reflect(like(vectors, a), normals, weights))]


def _expand_eigh(a: Value) -> list[Value]:
    (a, unit), size = _scaled(matrices.hermitian(a)), a.shape[-1]
    types = _types(_one_of(a), size, size)
    if not is_small(a, MAX_JACOBI_SIDE):
        return _unscaled(unit, *over_stack(_eigh_by_merging, [a], types, has_lanes=False))
    values, vectors = over_stack(jacobi.eigh, [a], types)
    values, order = sorting.sort(values)
    return _unscaled(unit, values, _take_columns(vectors, order))


def _eigh_rule(typing: Typing) -> list[TensorType]:
    a = matrices.matrix_type(typing, square=True)
    return _types(a, a.shape[-1], a.shape[-1])


eigh_op = OpDef(
    "linalg.eigh",
    "the eigenvalues of a Hermitian matrix, from the least up, and its eigenvectors as columns; it reads the lower "
    "triangle",
    _eigh_rule,
    expand=_expand_eigh,
    vjp=spectral_vjp,
    batch=lanewise(),
)


def _svd_by_merging(a: Value) -> list[Value]:
    on, above, *reflections = householder.bidiagonalise(a)
    values, lefts, rights = (tensor.reverse(x, [0]) for x in merging.svd(on, above))
    lefts = tensor.pad(like(lefts, a), [(0, 0), (0, a.shape[0] - a.shape[1])])
    lefts, rights = householder.reflect(lefts, *reflections[:2]), householder.reflect(like(rights, a), *reflections[2:])
    return [like(values, on), flipped(lefts), flipped(rights)]


def _tall_svd(a: Value) -> Sequence[Value]:
    height, width = a.shape[-2:]
    types = _types(_one_of(a), width, height, width)
    if not (is_small(a) and is_small(a, MAX_JACOBI_SIDE, slice(-1, None))):
        return over_stack(_svd_by_merging, [a], types, has_lanes=False)
    images, rights = over_stack(jacobi.orthogonalise, [a], types[1:])
    negated, order = sorting.sort(-tensor.sqrt(tensor.reduce_sum(matrices.squared(images), axes=[a.rank - 2])))
    # Unlike dividing each image by its length, this also gives the left vectors of the values that are 0.
    lefts, lengths = qr(_take_columns(images, order))
    lefts = tensor.select(as_row(real(matrices.diagonal(lengths)) < 0), -lefts, lefts)
    return [-negated, lefts, _take_columns(rights, order)]


def _expand_svd(a: Value, side: Size) -> list[Value]:
    (a, unit), (*stack, height, width) = _scaled(a), a.shape
    is_wide = a.builder.size(height) < width

    def either(if_wide: Body, if_tall: Body) -> Sequence[Value]:
        known = is_wide.constant
        return scf.if_(is_wide, if_wide, if_tall) if known is None else (if_wide if known else if_tall)()

    (tall,) = either(lambda: [adjoint(a)], lambda: [a])
    values, lefts, rights = _tall_svd(tensor.expect_shape(tall, [*stack, height + width - side, side]))
    vectors = either(lambda: [rights, lefts], lambda: [lefts, rights])
    return _unscaled(
        unit, values, *(tensor.expect_shape(x, [*stack, n, side]) for x, n in zip(vectors, (height, width)))
    )


def _svd_rule(typing: Typing) -> list[TensorType]:
    a = matrices.matrix_type(typing)
    return _types(a, matrices.stated_side(typing), *a.shape[-2:])


svd_op = OpDef(
    "linalg.svd",
    "the `side` singular values, from the greatest down, and their left and right vectors as columns",
    _svd_rule,
    attributes={"side": SIZE},
    expand=_expand_svd,
    vjp=spectral_vjp,
    batch=lanewise(),
)


def _signs(vectors: Value) -> Value:
    """The factors that give each column a positive product with one fixed vector, whatever method found it.

    That vector has no symmetry, so that rounding does not decide the signs of a symmetric problem's vectors.
    """
    weights = like(1 / (tensor.ramp(vectors.builder, vectors.shape[-2], f64) + 1 / math.pi), vectors)
    products = tensor.reduce_sum(vectors * as_column(weights), axes=[vectors.rank - 2])
    return as_row(tensor.select(tensor.eq(products, 0), 1, conj(tensor.sign(products))))


def eigh(a: Value) -> tuple[Value, Value]:
    values, vectors = a.builder.emit(eigh_op, [matrices.widened(a)])
    return tensor.cast(values, dtype=a.dtype.real), like(vectors * _signs(vectors), a)


def _completed(basis: Value) -> Value:
    *stack, height, side = basis.shape
    if height == side:
        return basis

    def extended() -> list[Value]:
        rest = matrices.columns(qr(basis, complete=True)[0], side, height - side)
        return [tensor.concat(basis, rest, axis=basis.rank - 1)]

    is_short = basis.builder.size(height) > side
    (square,) = extended() if is_short.constant is not None else scf.if_(is_short, extended, lambda: [basis])
    return tensor.expect_shape(square, [*stack, height, height])


def svd(a: Value, complete: bool = False) -> tuple[Value, Value, Value]:
    """The s, u and v with `a = u * s @ v^H`. If `complete`, further columns make u and v square."""
    values, *vectors = a.builder.emit(svd_op, [matrices.widened(a)], {"side": matrices.shorter_side(a)})
    lefts, rights = (x * _signs(vectors[1]) for x in vectors)
    if complete:
        lefts, rights = _completed(lefts), _completed(rights)
    return tensor.cast(values, dtype=a.dtype.real), like(lefts, a), like(rights, a)
