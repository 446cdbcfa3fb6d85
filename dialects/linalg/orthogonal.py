"""The QR factorisation."""

from __future__ import annotations

from functools import partial

from tfc.dialects import ad, tensor
from tfc.dialects.core import Op, OpDef, Size, Tangents, TensorType, Typing, Value, lanewise
from tfc.dialects.core.attributes import BOOL, SIZE
from tfc.dialects.linalg import matrices
from tfc.dialects.linalg.matrices import adjoint, columns, like, on_diagonal, rows, triangle
from tfc.dialects.linalg.methods import householder
from tfc.dialects.linalg.methods.layout import over_stack
from tfc.dialects.linalg.systems import lu, solve_op
from tfc.dialects.linalg.triangular import divide_triangular


def _types(a: TensorType, side: Size, complete: bool) -> list[TensorType]:
    *stack, height, width = a.shape
    kept = height if complete else side
    return [a.with_shape((*stack, height, kept)), a.with_shape((*stack, kept, width))]


def _rule(typing: Typing) -> list[TensorType]:
    return _types(matrices.matrix_type(typing), matrices.stated_side(typing), typing.attrs["complete"])


def _expand(a: Value, side: Size, complete: bool) -> list[Value]:
    types = _types(TensorType(a.dtype, a.shape[-2:]), side, complete)
    return over_stack(partial(householder.qr, side=side, kept=types[0].shape[1]), [a], types)


def _complement_tangent(q: Value, rest: Value, tangent: Value) -> Value:
    """The tangent of the columns that complete `q`, from its own.

    Their span follows from orthogonality. How they turn within it follows from the form of a product of reflections:
    with `w = I - q`, and `top` for its first rows, that is `I - w @ inv(top)^H @ w^H`.
    """
    side, extra = q.shape[-1], rest.shape[-1]
    top = matrices.identity_like(rows(q, 0, side)) - rows(q, 0, side)
    packed, _, order = lu(ad.stop(top))
    # Where a column needed no reflection, the complement jumps, and has no rate of turning.
    packed = tensor.select(on_diagonal(packed) & tensor.eq(packed, 0), 1, packed)
    tilt = solve_op(top, -rows(rest, 0, side), packed, order)
    back = adjoint(rows(tangent, 0, side)) @ tilt - adjoint(rows(tangent, side, extra))
    return rest @ (adjoint(rest) @ tangent @ tilt + adjoint(tilt) @ back) - q @ (adjoint(tangent) @ rest)


def _jvp(op: Op, tangents: Tangents) -> Tangents:
    assert tangents[0]
    side, extra = op.attrs["side"], op.results[0].shape[-1] - op.attrs["side"]
    q, r = columns(op.results[0], 0, side), rows(op.results[1], 0, side)
    divided = divide_triangular(columns(tangents[0], 0, side), columns(r, 0, side), lower=False)
    inner = adjoint(q) @ divided
    below = tensor.select(on_diagonal(inner), inner * 0.5, triangle(inner, lower=True))
    turn = below - adjoint(below)
    q_tangent, r_tangent = q @ (turn - inner) + divided, triangle(adjoint(q) @ tangents[0] - turn @ r, lower=False)
    if extra == 0:
        return [q_tangent, r_tangent]
    more = _complement_tangent(q, columns(op.results[0], side, extra), q_tangent)
    margins = [*[(0, 0)] * (r.rank - 2), (0, extra), (0, 0)]
    return [tensor.concat(q_tangent, more, axis=q.rank - 1), tensor.pad(r_tangent, margins)]


qr_op = OpDef(
    "linalg.qr",
    "an orthonormal q and an upper triangular r with `q @ r = a`; q has `side` columns, or is square if `complete`",
    _rule,
    attributes={"side": SIZE, "complete": BOOL.optional(False)},
    expand=_expand,
    jvp=_jvp,
    batch=lanewise(),
)


def qr(a: Value, complete: bool = False) -> tuple[Value, Value]:
    """With LAPACK's signs."""
    q, r = a.builder.emit(qr_op, [matrices.widened(a)], {"side": matrices.shorter_side(a), "complete": complete})
    return like(q, a), like(r, a)
