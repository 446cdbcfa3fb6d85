"""The derivatives of eigenvalues, singular values and their vectors.

`bases` are the eigenvectors alone, or the left and the right singular vectors. The second case is the first for
`[[0, a], [a^H, 0]]`. Each rule works column by column, and differentiates no vector but the column's own. So a simple
value and its vectors have derivatives whatever the others do. Inside, cotangents are conjugated, which makes each rule
an adjoint.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from tfc.dialects import ad, tensor
from tfc.dialects.core import Op, OpDef, Tangents, TensorType, Typing, Value, lanewise, linear_in
from tfc.dialects.linalg import matrices
from tfc.dialects.linalg.matrices import adjoint, as_column, as_row, conj, like, on_diagonal, real
from tfc.dialects.linalg.usage import rough, used_columns

REPEAT_ROUNDINGS = 32
"""Values within so many roundings of the greatest may be one repeated value, so their gap is noise."""


def _over_or_zero(x: Value, divisor: Value) -> Value:
    """`x` over a real divisor, where 0 / 0 is 0: a repeated value harms only a derivative that uses its vectors."""
    return matrices.by_parts(lambda part: tensor.scale(part, 1 / divisor), x)


def _over_others(x: Value, divisors: Value) -> Value:
    is_own = on_diagonal(x)
    return _over_or_zero(tensor.select(is_own, 0, x), tensor.select(is_own, 1, divisors))


def _column_products(x: Value, y: Value) -> Value:
    return as_row(tensor.reduce_sum(conj(x) * y, axes=[x.rank - 2]))


def _halves(items: Sequence[Value]) -> tuple[Sequence[Value], Sequence[Value]]:
    return items[: len(items) // 2], items[len(items) // 2 :]


def _expand_resolvent(a: Value, values: Value, *rest: Value) -> list[Value]:
    (bases, sides), own = _halves(rest), real(values)
    other, inner = matrices.transposed(own), [adjoint(basis) @ side for basis, side in zip(bases, sides)]
    if len(bases) == 1:
        return [bases[0] @ _over_others(inner[0], own - other)]
    # One part turns both bases the same way, and the other turns them opposite ways.
    together = _over_others((inner[0] + inner[1]) * 0.5, own - other)
    apart = _over_others((inner[0] - inner[1]) * 0.5, own + other)

    def solution(basis: Value, turn: Value, side: Value, within: Value) -> Value:
        height, width = basis.shape[-2:]
        if height == width:
            return basis @ turn
        outside = tensor.select(basis.builder.size(height) > width, side - basis @ within, 0)
        return basis @ turn + _over_or_zero(outside, own)

    return list(map(solution, bases, (together + apart, together - apart), sides, inner))


def _resolve(a: Value, values: Value, bases: Sequence[Value], cotangents: Tangents) -> Sequence[Value]:
    sides = [conj(x) if x else tensor.zeros_like(basis) for x, basis in zip(cotangents, bases)]
    return a.builder.emit(RESOLVENTS[len(bases) - 1], [a, values, *bases, *sides])


def _matrix_cotangent(pulled: Sequence[Value], columns: Sequence[Value]) -> Value:
    """From that of the matrix's product with `columns`, or of the first part of that product."""
    found = pulled[0] @ adjoint(columns[-1])
    if len(columns) == 1:
        mirrored = matrices.triangle(found + adjoint(found), lower=True)
        return tensor.select(on_diagonal(found), like(real(found), found), mirrored)
    return found + columns[0] @ adjoint(pulled[1]) if pulled[1:] else found


def _resolvent_vjp(op: Op, cotangent: Value | Tangents, position: int) -> Value:
    cotangents = [cotangent] if isinstance(cotangent, Value) else cotangent
    (a, values, *rest), is_used = op.operands, used_columns(cotangents)
    bases, sides = _halves(rest)
    pulled, solutions = (
        [tensor.select(is_used, x, 0) for x in each] for each in (_resolve(a, values, bases, cotangents), op.results)
    )
    if position == 0:
        return conj(_matrix_cotangent(pulled, solutions))
    if position == 1:
        return like(-real(reduce(tensor.add, map(_column_products, pulled, solutions))), values)
    is_side, at = divmod(position - 2, len(bases))
    if is_side:
        return conj(pulled[at])
    found, given = pulled[at] * _column_products(sides[at], bases[at]), cotangents[at]
    return -conj(found + solutions[at] * _column_products(conj(given), bases[at]) if given else found)


def _resolvent_rule(count: int, typing: Typing) -> list[TensorType]:
    a, side = matrices.matrix_type(typing, square=count == 1), matrices.matrix_type(typing, 1).shape[-1]
    types = [a.with_shape((*a.shape[:-2], height, side)) for height in (1, *a.shape[-2:][:count])]
    for index, type in enumerate([*types, *types[1:]], 1):
        matrices.expect_type(typing, index, type)
    return types[1:]


def _resolvent(name: str, summary: str, count: int) -> OpDef:
    return OpDef(
        f"linalg.{name}_resolvent",
        summary,
        partial(_resolvent_rule, count),
        2 + 2 * count,
        expand=_expand_resolvent,
        vjp=_resolvent_vjp,
        linear=linear_in(range(2 + count, 2 + 2 * count)),
        batch=lanewise(),
    )


RESOLVENTS: tuple[OpDef, OpDef] = (
    _resolvent(
        "eigh",
        "each column of b, solved for in that column's eigenvalue less a, away from its own eigenvector: a, its "
        "eigenvalues as a row, its eigenvectors, b",
        1,
    ),
    _resolvent(
        "svd",
        "the same for `[[0, a], [a^H, 0]]`: a, its singular values as a row, its left and right vectors, and b's two "
        "parts",
        2,
    ),
)


def _is_repeated(a: Value, values: Value, is_singular: bool) -> Value:
    """A row of bools. A singular value of 0 counts too, unless the matrix is real and square."""
    last = values.rank - 1
    noise = as_column(tensor.reduce_max(tensor.abs_(values), axes=[last])) * (REPEAT_ROUNDINGS * matrices.epsilon(a))
    is_close = tensor.abs_(as_row(values) - as_column(values)) <= as_column(noise)
    found = tensor.reduce_max(is_close & ~on_diagonal(is_close), axes=[last])
    if is_singular:
        found |= (values <= noise) & (
            tensor.ne(a.builder.size(a.shape[-2]), a.builder.size(a.shape[-1])) | a.dtype.is_complex
        )
    return as_row(found)


def spectral_vjp(op: Op, cotangents: Tangents, position: int) -> Value:
    (a,), (values, *vectors), (of_values, *of_bases) = op.operands, op.results, cotangents
    weights = of_values and as_row(of_values)
    is_used, is_repeated = used_columns([weights, *of_bases]), _is_repeated(a, values, len(vectors) == 2)

    def guarded(basis: Value) -> Value:
        """A further derivative must see the repeated values that are used, and none of those that are not."""
        marked = matrices.by_parts(lambda part: rough(part, tensor.broadcast_to(is_repeated, basis.shape)), basis)
        return tensor.select(is_used, marked, ad.stop(basis))

    bases = [guarded(basis) for basis in vectors]
    pulled = list(_resolve(a, like(as_row(values), a), bases, of_bases)) if any(of_bases) else []
    weights = weights and like(weights, a)
    if pulled and len(bases) == 2 and a.dtype.is_complex:
        # The left and right vectors' phases move apart.
        twists = [
            sign * tensor.imag(_column_products(basis, conj(x)))
            for sign, basis, x in zip((0.5, -0.5), bases, of_bases)
            if x
        ]
        twist = _over_or_zero(reduce(tensor.add, twists), as_row(values))
        phase = tensor.complex(tensor.zeros_like(twist), twist)
        weights = weights + phase if weights else phase
    if weights:
        pulled[:1] = [reduce(tensor.add, pulled[:1], bases[0] * weights)]
    return conj(_matrix_cotangent([tensor.select(is_used, x, ad.stop(x)) for x in pulled], bases))
