"""Math functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tfc.dialects.core import Array, Op, OpDef, Operand, RunError, TensorType, Typing, Value, f16, f64, lanewise
from tfc.dialects.tensor import basics, layout, reductions
from tfc.dialects.tensor.arithmetic import abs_, eq, maximum, scale, select, weigh
from tfc.dialects.tensor.elementwise import COMPLEX, FLOAT, NUMBER, Elementwise, define, uniform

NEGATIVE_POWER = "an integer cannot be raised to a negative power"
ERF_SLOPE = 2 / math.sqrt(math.pi)


def _function(
    name: str,
    summary: str,
    evaluate: Callable[..., Any],
    *partials: Callable[..., Operand],
    kinds: str = FLOAT + COMPLEX,
) -> Elementwise:
    """The reference computes in f64 or c128, and rounds once."""

    def rounded(*operands: Array) -> Array:
        wide = np.result_type(operands[0], np.float64)
        return np.asarray(evaluate(*(x.astype(wide) for x in operands)), wide).astype(operands[0].dtype)

    return define(name, summary, kinds, rounded, *partials, cost=16)


def _sigmoid(x: Array) -> Any:
    tail = np.exp(-np.abs(x))
    return np.where(x < 0, tail, 1) / (1 + tail)


def _power(x: Array, y: Array) -> Any:
    if y.dtype.kind == "i" and (np.broadcast_arrays(x, y)[1] < 0).any():
        raise RunError(NEGATIVE_POWER)
    if y.dtype.kind == "c":
        return np.power(x.astype(np.complex128), y.astype(np.complex128)).astype(x.dtype)
    if y.dtype.kind != "f":
        return np.power(x, np.maximum(y, 0))
    # NumPy takes a square root for a scalar exponent of one half, which differs at -0 and -inf.
    return np.float_power(x.astype(np.float64), y.astype(np.float64)).astype(x.dtype)


def _fold_power(op: Op) -> Value | None:
    base, exponent = op.operands[0], uniform(op.operands[1])
    if exponent is not None and exponent == 3 and base.dtype.is_float and base.dtype.bits >= 32:
        return layout.broadcast_to(base * base * base, op.result.shape)
    if exponent is None or exponent not in (1, 2):
        return None
    return layout.broadcast_to(base if exponent == 1 else base * base, op.result.shape)


def _guard_power(op: Op) -> None:
    basics.assert_(reductions.all_(layout.broadcast_to(op.operands[1] >= 0, op.result.shape)), NEGATIVE_POWER)


def _sigmoid_slope(x: Value, z: Value) -> Value:
    """`1 - z` cancels as z nears 1. The narrow types that networks train in put up with that, to save an `exp`."""
    return z * (sigmoid(-x) if x.dtype is f64 else 1 - z)


def _tanh_slope(x: Value, z: Value) -> Value:
    """As for `sigmoid`."""
    if x.dtype is not f64:
        return 1 - z * z
    tail = exp(-2 * abs_(x))
    return select(abs_(x) < 1, 1 - z * z, 4 * tail / ((1 + tail) * (1 + tail)))


def _one_minus_square(x: Value) -> Value:
    """The product does not cancel near 1, but its derivative does near 0."""
    return select(abs_(x) < 0.5, 1 - x * x, (1 - x) * (1 + x))


def _over_squared_radius(side: Value, x: Value, y: Value) -> Value:
    """`side / (x*x + y*y)`, scaled by a power of two so that the squares neither overflow nor vanish."""
    exponents = {f16: 16, f64: 1024}.get(x.dtype, 128)
    far, shrink = 2.0 ** (exponents // 4), x.builder.constant(2.0 ** (-5 * exponents // 8), x.dtype)
    reach = maximum(abs_(x), abs_(y))
    by = select(reach > far, shrink, select(reach < 1 / far, 1 / shrink, 1))
    return side * by / ((x * by) * (x * by) + (y * by) * (y * by)) * by


def _power_slope(x: Value, y: Value, z: Value) -> Value:
    """`x**0` is flat even at 0, where `x**-1` is infinite."""
    known = uniform(y)
    return scale(y, pow_(x, y - 1)) if known is None or known == 0 else y * pow_(x, y - 1)


def _root_rule(typing: Typing) -> TensorType:
    typing.require(typing.tensor(0).dtype.is_float, "the operand must hold floats")
    return typing.tensor(0)


def _root_vjp(op: Op, cotangent: Value, position: int) -> Value:
    is_zero = eq(op.result, 0)
    return select(is_zero, 0, weigh(cotangent, 0.5 / select(is_zero, 1, op.result)))


sqrt = define("sqrt", "the square root", FLOAT + COMPLEX, np.sqrt, lambda x, z: 0.5 / z, cost=6)
root = OpDef(
    "tensor.root",
    "the square root of a sum of squares, as in a norm; like `abs`, it has the slope 0 at 0",
    _root_rule,
    evaluate=np.sqrt,
    expand=sqrt,
    vjp=_root_vjp,
    batch=lanewise(),
)
exp: Elementwise = _function("exp", "e to the power x", np.exp, lambda x, z: z)
expm1 = _function("expm1", "exp(x) - 1, accurate near 0", np.expm1, lambda x, z: exp(x))
log = _function("log", "the natural logarithm", np.log, lambda x, z: 1 / x)
log1p = _function("log1p", "log(1 + x), accurate near 0", np.log1p, lambda x, z: 1 / (1 + x))
sigmoid: Elementwise = _function("sigmoid", "1 / (1 + exp(-x))", _sigmoid, _sigmoid_slope, kinds=FLOAT)
tanh = _function("tanh", "the hyperbolic tangent", np.tanh, _tanh_slope)
sinh = _function("sinh", "the hyperbolic sine", np.sinh, lambda x, z: cosh(x))
cosh: Elementwise = _function("cosh", "the hyperbolic cosine", np.cosh, lambda x, z: sinh(x))
asinh = _function("asinh", "the inverse of sinh", np.arcsinh, lambda x, z: 1 / cosh(z))
acosh = _function("acosh", "the inverse of cosh", np.arccosh, lambda x, z: 1 / sinh(z))
atanh = _function("atanh", "the inverse of tanh", np.arctanh, lambda x, z: 1 / _one_minus_square(x))
sin = _function("sin", "the sine", np.sin, lambda x, z: cos(x))
cos: Elementwise = _function("cos", "the cosine", np.cos, lambda x, z: -sin(x))
tan = _function("tan", "the tangent", np.tan, lambda x, z: 1 + z * z)
asin = _function("asin", "the inverse of sin", np.arcsin, lambda x, z: 1 / sqrt(_one_minus_square(x)))
acos = _function("acos", "the inverse of cos", np.arccos, lambda x, z: -1 / sqrt(_one_minus_square(x)))
atan = _function("atan", "the inverse of tan", np.arctan, lambda x, z: 1 / (1 + x * x))
atan2 = _function(
    "atan2",
    "the angle of the point whose height is the first operand",
    np.arctan2,
    lambda y, x, z: _over_squared_radius(x, x, y),
    lambda y, x, z: _over_squared_radius(-y, x, y),
    kinds=FLOAT,
)
erf = _function(
    "erf", "the error function", np.frompyfunc(math.erf, 1, 1), lambda x, z: ERF_SLOPE * exp(-(x * x)), kinds=FLOAT
)
erfc = _function(
    "erfc", "1 - erf(x)", np.frompyfunc(math.erfc, 1, 1), lambda x, z: -ERF_SLOPE * exp(-(x * x)), kinds=FLOAT
)
pow_: Elementwise = define(
    "pow",
    "x to the power y",
    NUMBER + COMPLEX,
    _power,
    _power_slope,
    lambda x, y, z: z * log(select((x <= 0) | eq(z, 0), 1, x)),
    cost=40,
    fold=_fold_power,
    can_fail=lambda op: op.operands[1].dtype.is_signed,
    guard=_guard_power,
)
