"""Elementwise arithmetic, comparisons, logic, selection and casts."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from itertools import zip_longest

import numpy as np

from tfc.dialects import ad, scf, tensor
from tfc.dialects.core import DTYPES, DType, OpDef, Value, VerifyError, bool_, f32, u8
from tfc.dialects.core.types import float_limits
from tfc.frontends.tensorflow.ops.operands import element_type, expands
from tfc.frontends.tensorflow.ops.registry import Node


def _rounding(op: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: op(x) if x.dtype.is_float else x


def _population_count(x: Value) -> Value:
    shifts = x.builder.constant(np.arange(x.dtype.bits), x.dtype)
    return tensor.reduce_sum(tensor.cast((tensor.expand_dims(x, x.rank) >> shifts) & 1, dtype=u8), axes=[x.rank])


def _is_finite(x: Value) -> Value:
    return tensor.abs_(x) < math.inf


def _multiply_no_nan(x: Value, y: Value) -> Value:
    """A finite x stays in the product, where it is the derivative for y."""
    return tensor.select(tensor.eq(y, 0) & ~_is_finite(x), 0, x) * y


def _unless_zero(x: Value, result: Value) -> Value:
    return tensor.select(tensor.eq(x, 0), 0, result)


def _next_after(x: Value, towards: Value) -> Value:
    if not x.dtype.is_float:
        raise VerifyError(f"NextAfter: the inputs must hold floats, found {x.type}")
    bits = tensor.bitcast(x, dtype=DTYPES[f"i{x.dtype.bits}"])
    moved = tensor.bitcast(tensor.select(tensor.eq(x < towards, x > 0), bits + 1, bits - 1), dtype=x.dtype)
    tiniest = float(float_limits(x.dtype.numpy).smallest_subnormal)
    moved = tensor.select(tensor.eq(x, 0), tensor.sign(towards) * tiniest, moved)
    moved = tensor.select((x < towards) | (x > towards), moved, tensor.select(tensor.ne(x, x), x, towards))
    return ad.stop(moved) - tensor.select(_is_finite(x), ad.stop(x) - x, 0)


UNARY: dict[str, Callable[[Value], Value]] = {
    "Abs": tensor.abs_,
    "Acos": tensor.acos,
    "Acosh": tensor.acosh,
    "Angle": tensor.angle,
    "Asin": tensor.asin,
    "Asinh": tensor.asinh,
    "Atan": tensor.atan,
    "Atanh": tensor.atanh,
    "Ceil": _rounding(tensor.ceil),
    "ComplexAbs": tensor.abs_,
    "Conj": tensor.conj,
    "Cos": tensor.cos,
    "Cosh": tensor.cosh,
    "Erf": tensor.erf,
    "Erfc": tensor.erfc,
    "Exp": tensor.exp,
    "Expm1": tensor.expm1,
    "Floor": _rounding(tensor.floor),
    "Imag": tensor.imag,
    "Inv": lambda x: 1 / x,
    "Invert": tensor.not_,
    "IsFinite": _is_finite,
    "IsInf": lambda x: tensor.eq(tensor.abs_(x), math.inf),
    "IsNan": lambda x: tensor.ne(x, x),
    "Log": tensor.log,
    "Log1p": tensor.log1p,
    "LogicalNot": tensor.not_,
    "Neg": tensor.neg,
    "PopulationCount": _population_count,
    "Real": tensor.real,
    "Reciprocal": lambda x: 1 / x,
    "Rint": _rounding(tensor.round_),
    "Round": _rounding(tensor.round_),
    "Rsqrt": lambda x: 1 / tensor.sqrt(x),
    "Sign": tensor.sign,
    "Sin": tensor.sin,
    "Sigmoid": lambda x: 1 / (1 + tensor.exp(-x)) if x.dtype.is_complex else tensor.sigmoid(x),
    "Sinh": tensor.sinh,
    "Tanh": tensor.tanh,
    "Sqrt": tensor.sqrt,
    "Square": lambda x: x * x,
    "Tan": tensor.tan,
}

BINARY: dict[str, Callable[[Value, Value], Value]] = {
    "Add": tensor.add,
    "AddV2": tensor.add,
    "Atan2": tensor.atan2,
    "BitwiseAnd": tensor.and_,
    "BitwiseOr": tensor.or_,
    "BitwiseXor": tensor.xor,
    "Complex": tensor.complex,
    "Div": tensor.div,
    "DivNoNan": lambda x, y: _unless_zero(y, x / y),
    "FloorDiv": tensor.floordiv,
    "FloorMod": tensor.mod,
    "Greater": tensor.gt,
    "GreaterEqual": tensor.ge,
    "InvGrad": lambda y, dy: _multiply_no_nan(-y * y, dy),
    "LeftShift": tensor.shl,
    "Less": tensor.lt,
    "LessEqual": tensor.le,
    "LogicalAnd": tensor.and_,
    "LogicalOr": tensor.or_,
    "Maximum": tensor.maximum,
    "Minimum": tensor.minimum,
    "Mod": tensor.rem,
    "Mul": tensor.mul,
    "MulNoNan": _multiply_no_nan,
    "NextAfter": _next_after,
    "Pow": tensor.pow_,
    "RealDiv": tensor.div,
    "ReciprocalGrad": lambda y, dy: _multiply_no_nan(-y * y, dy),
    "RightShift": tensor.shr,
    "RsqrtGrad": lambda y, dy: _multiply_no_nan(-0.5 * y * y, _multiply_no_nan(y, dy)),
    "SigmoidGrad": lambda y, dy: dy * y * (1 - y),
    "SqrtGrad": lambda y, dy: _multiply_no_nan(0.5 / y, dy),
    "TanhGrad": lambda y, dy: dy * (1 - y * y),
    "SquaredDifference": lambda x, y: tensor.conjugate(x - y) * (x - y),
    "Sub": tensor.sub,
    "TruncateDiv": lambda x, y: _rounding(tensor.trunc)(x / y),
    "TruncateMod": tensor.rem,
    "Xdivy": lambda x, y: _unless_zero(x, x / y),
    "Xlog1py": lambda x, y: _multiply_no_nan(tensor.log1p(y), x),
    "Xlogy": lambda x, y: _multiply_no_nan(tensor.log(y), x),
}
CONJUGATING = ("InvGrad", "ReciprocalGrad", "RsqrtGrad", "SqrtGrad")
"""These take the conjugate of their first input. For the gradients of other ops, the graph does."""


@expands(*UNARY)
def _unary(node: Node, x: Value) -> Value:
    return tensor.broadcasting(UNARY[node.op], x)


@expands(*BINARY)
def _binary(node: Node, x: Value, y: Value) -> Value:
    return tensor.broadcasting(BINARY[node.op], tensor.conjugate(x) if node.op in CONJUGATING else x, y)


@expands("Equal", compare=tensor.eq)
@expands("NotEqual", compare=tensor.ne)
def _equality(node: Node, x: Value, y: Value, *, compare: OpDef) -> Value:
    """Python's `==` asks for one bool where the shapes do not broadcast.

    The rank cannot wait for run time, so a clash that only shows then gives that bool with axes of the size 1.
    """
    builder, pairs = node.builder, list(zip_longest(reversed(x.shape), reversed(y.shape), fillvalue=1))
    doubtful = [(a, b) for a, b in pairs if a != b and 1 not in (a, b)]
    if not doubtful or node.attr("incompatible_shape_error", True):
        return tensor.broadcasting(compare, x, y)
    if any(isinstance(a, int) and isinstance(b, int) for a, b in doubtful):
        return builder.constant(compare is tensor.ne)
    if any(isinstance(a, int) and isinstance(b, int) and a * b != 1 for a, b in pairs):
        return tensor.broadcasting(compare, x, y)  # A known size is worth more to what follows; a clash is an error.
    fits = (tensor.eq(a, b) | tensor.eq(a, 1) | tensor.eq(b, 1) for a, b in (map(builder.size, p) for p in doubtful))
    clashed = tensor.full(builder, [1] * len(pairs), compare is tensor.ne, bool_)
    return scf.if_(reduce(tensor.and_, fits), lambda: [tensor.broadcasting(compare, x, y)], lambda: [clashed])[0]


@expands("ApproximateEqual")
def _approximate_equal(node: Node, x: Value, y: Value) -> Value:
    return tensor.le(tensor.abs_(x - y), node.attr("tolerance", 1e-5))


@expands("AddN", "AccumulateNV2")
def _add_all(node: Node, first: Value, *others: Value) -> Value:
    return reduce(tensor.add, others, first)


@expands("ClipByValue")
def _clip(node: Node, x: Value, low: Value, high: Value) -> Value:
    return tensor.maximum(tensor.minimum(x, high), low)


@expands("Select")
def _select_rows(node: Node, condition: Value, chosen: Value, other: Value) -> Value:
    if condition.rank not in (0, 1, chosen.rank) or chosen.rank != other.rank:
        node.refuse(f"{condition.type} cannot choose between {chosen.type} and {other.type}")
    if chosen.rank == 1 and chosen.shape == other.shape and condition.shape in ((), chosen.shape):
        return tensor.broadcasting(tensor.select, condition, chosen, other)
    rows = tensor.expand_dims(condition, *range(1, chosen.rank)) if condition.rank == 1 else condition
    return tensor.select(rows, chosen, other)


@expands("SelectV2")
def _select(node: Node, condition: Value, chosen: Value, other: Value) -> Value:
    return tensor.broadcasting(tensor.select, condition, chosen, other)


def _drop_low_bits(x: Value, dtype: DType) -> Value:
    """Clears the bits of the significand that the narrower type lacks."""
    lost = float_limits(x.dtype.numpy).nmant - float_limits(dtype.numpy).nmant
    kept = tensor.bitcast(tensor.bitcast(x, dtype=DTYPES[f"i{x.dtype.bits}"]) & -(1 << lost), dtype=x.dtype)
    return tensor.select(_is_finite(x), kept - (ad.stop(x) - x), x)


@expands("Cast")
def _cast(node: Node, x: Value) -> Value:
    dtype = element_type(node, "DstT")
    if x.dtype.is_float and dtype.is_float and dtype.bits < x.dtype.bits and node.attr("Truncate", False):
        x = _drop_low_bits(x, dtype)
    return tensor.cast(tensor.cast(x, dtype=f32) if dtype.is_half and x.dtype is not dtype else x, dtype=dtype)


@expands("Bitcast")
def _bitcast(node: Node, x: Value) -> Value:
    """A wide element is a last axis of narrow ones, the lowest first."""
    dtype = element_type(node, "type")
    x = tensor.cast(x, dtype=u8) if x.dtype is bool_ else x
    if dtype.bits == x.dtype.bits:
        return tensor.bitcast(x, dtype=dtype)
    narrow, wide = (DTYPES[f"u{bits}"] for bits in sorted([dtype.bits, x.dtype.bits]))
    shifts = node.builder.constant(np.arange(0, wide.bits, narrow.bits), wide)
    if dtype.bits < x.dtype.bits:
        parts = tensor.expand_dims(tensor.bitcast(x, dtype=wide), x.rank) >> shifts
        return tensor.bitcast(tensor.cast(parts, dtype=narrow), dtype=dtype)
    parts = tensor.expect(tensor.bitcast(x, dtype=narrow), axis=x.rank - 1, size=shifts.shape[0])
    return tensor.bitcast(tensor.reduce_sum(tensor.cast(parts, dtype=wide) << shifts, axes=[x.rank - 1]), dtype=dtype)


@expands("ToBool")
def _to_bool(node: Node, x: Value) -> Value:
    return node.builder.size(x.type.leaf.count) > 0 if x.rank else tensor.cast(x, dtype=bool_)
