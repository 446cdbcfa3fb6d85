"""The ops that make complex numbers and take them apart.

They have no derivative rules, since `split-complex` leaves only real numbers for `differentiate`.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from tfc.dialects.core import Array, Op, OpDef, TensorType, Typing, Value, f32, f64
from tfc.dialects.tensor import functions, layout
from tfc.dialects.tensor.elementwise import COMPLEX, Elementwise, broadcast_shape, define


def _complex_rule(typing: Typing) -> TensorType:
    typing.same_dtype(0, 1)
    typing.require(typing.tensor(0).dtype in (f32, f64), "the parts must be f32 or f64")
    return TensorType(typing.tensor(0).dtype.complex, broadcast_shape(typing))


def _join(x: Array, y: Array) -> Array:
    """`x + 1j * y` would turn an infinite y into a NaN."""
    z = np.empty(np.broadcast_shapes(x.shape, y.shape), np.result_type(x, np.complex64))
    z.real, z.imag = x, y
    return z


def _fold_complex(op: Op) -> Value | None:
    first, second = op.operands[0].made_by(real), op.operands[1].made_by(imag)
    return first.operands[0] if first and second and first.operands == second.operands else None


def _fold_part(position: int, op: Op) -> Value | None:
    made = op.operands[0].made_by(complex)
    return layout.broadcast_to(made.operands[position], op.result.shape) if made else None


complex: Elementwise = Elementwise(
    "tensor.complex", "the complex number x + iy", _complex_rule, 2, evaluate=_join, fold=_fold_complex, kinds=COMPLEX
)
real = define("real", "the real part", COMPLEX, np.real, None, is_real=True, fold=partial(_fold_part, 0))
imag = define("imag", "the imaginary part", COMPLEX, np.imag, None, is_real=True, fold=partial(_fold_part, 1))
conj = define("conj", "the complex conjugate", COMPLEX, np.conj, None)


def _to_pairs_rule(typing: Typing) -> TensorType:
    source = typing.tensor(0)
    typing.require(source.dtype.is_complex, "the operand must hold complex numbers")
    return TensorType(source.dtype.real, (*source.shape, 2))


def _from_pairs_rule(typing: Typing) -> TensorType:
    source = typing.tensor(0)
    typing.require(source.dtype in (f32, f64) and source.rank, "the operand must hold f32 or f64, and have an axis")
    typing.expect(0, source.rank - 1, 2)
    return TensorType(source.dtype.complex, source.shape[:-1])


def _fold_to_pairs(op: Op) -> Value | None:
    made = op.operands[0].made_by(from_pairs)
    return made.operands[0] if made else None


to_pairs = OpDef(
    "tensor.to_pairs",
    "complex numbers as they lie in memory: a new last axis holds the real and the imaginary part",
    _to_pairs_rule,
    evaluate=lambda z: np.stack([z.real, z.imag], -1),
    fold=_fold_to_pairs,
    consumes=True,
)
from_pairs: OpDef = OpDef(
    "tensor.from_pairs",
    "the complex numbers whose two parts lie along the last axis",
    _from_pairs_rule,
    evaluate=lambda x: _join(x[..., 0], x[..., 1]),
    consumes=True,
)


def conjugate(x: Value) -> Value:
    """For any element type: a real number is its own conjugate."""
    return conj(x) if x.dtype.is_complex else x


def angle(z: Value) -> Value:
    """From -pi to pi, against the positive real axis."""
    return functions.atan2(imag(z), real(z))
