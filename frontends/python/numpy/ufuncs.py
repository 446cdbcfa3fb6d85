"""Elementwise ufuncs. NumPy itself chooses the element types; each entry here gets operands that have them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tfc.dialects import ad, special, tensor
from tfc.dialects.core import DTYPES, Value, bool_, f32, i64, u64
from tfc.dialects.tensor import eq, ne, select
from tfc.frontends.python import integers
from tfc.frontends.python.context import refuse
from tfc.frontends.python.dispatch import UFUNC_METHODS, UFUNCS, public_name
from tfc.frontends.python.numpy import exact, squares
from tfc.frontends.python.numpy.complex_numbers import COMPLEX_UFUNCS
from tfc.frontends.python.operands import align, cast, dtype_of, lift, stand_in, truth
from tfc.frontends.python.tracer import Tracer, is_weak

Build = Callable[..., Any]


def loop_types(ufunc: np.ufunc, operands: Sequence[Any], dtype: Any = None) -> Sequence[np.dtype[Any]]:
    """The element types in which NumPy would hand the operands to the ufunc."""
    types: list[Any] = [dtype_of(x) if not is_weak(x) else type(stand_in(x)) for x in operands]
    types = [np.dtype(given) if given is bool or all(map(is_weak, operands)) else given for given in types]
    wanted: Any = {} if dtype is None else {"signature": (None,) * ufunc.nin + (np.dtype(dtype),) * ufunc.nout}
    try:
        return ufunc.resolve_dtypes((*types, *[None] * ufunc.nout), **wanted)[: ufunc.nin]
    except TypeError as error:
        found = " and ".join(str(dtype_of(x)) for x in operands)
        raise refuse(f"{public_name(ufunc)} does not take {found}: {error}") from None


def apply(build: Build, ufunc: np.ufunc, *operands: Any, dtype: Any = None) -> Any:
    values = align(*map(lift, operands, loop_types(ufunc, operands, dtype)))
    result = (COMPLEX_UFUNCS.get(ufunc.__name__, build) if values[0].dtype.is_complex else build)(*values)
    return Tracer(result) if isinstance(result, Value) else tuple(map(Tracer, result))


def _compare(compare: Build, ufunc: np.ufunc, *operands: Any) -> Tracer:
    """Integers compare by value, whatever their types."""
    if all(dtype_of(x).kind in "biu" for x in operands if not _is_huge(x)):
        # Beyond all integers of 64 bits, only the sign matters.
        operands = tuple(np.float64(math.inf if x > 0 else -math.inf) if _is_huge(x) else x for x in operands)
    types = loop_types(ufunc, operands)
    if types[0].kind in "iu" and any(is_weak(x) and not _fits(x, types[0]) for x in operands):
        types = [dtype_of(x) for x in operands]
    x, y = align(*map(lift, operands, types))
    if x.dtype is y.dtype or u64 not in (x.dtype, y.dtype):
        return Tracer(compare(x, y) if x.dtype is y.dtype else compare(cast(x, i64), cast(y, i64)))
    signed, by_sign = (x, compare(x, 0)) if y.dtype is u64 else (y, compare(0, y))
    return Tracer(select(signed < 0, by_sign, compare(cast(x, u64), cast(y, u64))))


def _is_huge(number: Any) -> bool:
    return type(number) is int and not -(2**63) <= number < 2**64


def _fits(number: Any, dtype: np.dtype[Any]) -> bool:
    return not isinstance(number, Tracer) and np.iinfo(dtype).min <= number <= np.iinfo(dtype).max


def _logic(build: Build, ufunc: np.ufunc, *operands: Any) -> Tracer:
    return Tracer(build(*align(*map(truth, operands))))


def _outer(ufunc: np.ufunc, left: Any, right: Any) -> Any:
    x, y = lift(left), lift(right)
    return ufunc(Tracer(tensor.reshape(x, shape=x.shape + (1,) * y.rank)), Tracer(y))


def _by_kind(for_floats: Build, otherwise: Build) -> Build:
    return lambda *values: (for_floats if values[0].dtype.is_float else otherwise)(*values)


def _on_bools(for_bools: Build, otherwise: Build) -> Build:
    return lambda *values: (for_bools if values[0].dtype is bool_ else otherwise)(*values)


def _widened(build: Build) -> Build:
    """Computes f16 and bf16 in f32 and rounds once, as NumPy does."""
    return lambda *xs: cast(build(*(cast(x, f32) for x in xs)), xs[0].dtype) if xs[0].dtype.is_half else build(*xs)


def _same(x: Value) -> Value:
    return x


def _filled(flag: bool, x: Value) -> Value:
    return tensor.full(x.builder, x.shape, flag, bool_)


def _floor_divide(x: Value, y: Value) -> Value:
    """From the exact remainder, since `1.0 / 0.1` rounds up to 10 but `1.0 // 0.1` is 9."""
    x, y = ad.stop(x), ad.stop(y)
    remainder = tensor.rem(x, y)
    quotient = (x - remainder) / y - cast(ne(remainder, 0) & ne(y < 0, remainder < 0), x.dtype)
    whole = tensor.round_(quotient)
    return select(eq(y, 0), x / y, select(eq(whole, 0), _copysign(whole, x / y), whole))


def _power(x: Value, y: Value) -> Value:
    exponent = tensor.uniform(y) if x.dtype.is_float and not y.rank else None
    if exponent is not None and exponent == 2:
        return squares.square(x)
    if exponent is not None and exponent in (3, 4) and not x.dtype.is_half:
        return x * x * x if exponent == 3 else squares.square(squares.square(x))
    if exponent is not None and exponent in (-1, 0.5):
        return 1 / x if exponent == -1 else tensor.sqrt(x)
    return squares.power(x, y)


def _signbit(x: Value) -> Value:
    return tensor.bitcast(x, dtype=DTYPES[f"i{x.dtype.bits}"]) < 0


def _copysign(x: Value, y: Value) -> Value:
    return select(eq(_signbit(x), _signbit(y)), x, -x)


def _is_infinite(x: Value) -> Value:
    return eq(tensor.abs_(x), math.inf)


def _modf(x: Value) -> tuple[Value, Value]:
    whole, is_negative = tensor.trunc(x), _signbit(x)
    size = select(_is_infinite(x), 0, select(is_negative, whole - x, x - whole))
    return select(is_negative, -size, size), whole


def _cbrt(x: Value) -> Value:
    """A step of Newton's method mends the rounding of the exponent."""
    root = tensor.sign(x) * tensor.pow_(tensor.abs_(x), 1 / 3)
    refined = select(_is_infinite(x), x, root - (root - x / (root * root)) / 3)
    return select(eq(x, 0), tensor.sqrt(x), refined)  # Both are infinitely steep at 0.


def _logarithm(base: int, x: Value) -> Value:
    """Exact at the powers of the base, so that its floor or ceiling counts digits."""
    rough = tensor.log(x) / math.log(base)
    nearest = tensor.round_(rough)
    is_exact = eq(tensor.pow_(base, nearest), x) & (tensor.abs_(rough) < math.inf)
    if base != 2:  # A subnormal power is rounded too coarsely to count.
        is_exact &= x >= 2.0 ** (-1022 if x.dtype.bits == 64 else -126)
    return rough + ad.stop(select(is_exact, nearest - rough, 0))


def _ignoring_nan(extreme: Build) -> Build:
    return lambda x, y: select(ne(x, x), y, select(ne(y, y), x, extreme(x, y)))


_quotient = _by_kind(_widened(_floor_divide), tensor.floordiv)

ELEMENTWISE: dict[str, Build] = {
    "add": _on_bools(tensor.or_, tensor.add),
    "subtract": tensor.sub,
    "multiply": _on_bools(tensor.and_, squares.multiply),
    "divide": tensor.div,
    "floor_divide": _quotient,
    "remainder": tensor.mod,
    "fmod": tensor.rem,
    "divmod": lambda x, y: (_quotient(x, y), x % y),
    "modf": _modf,
    "negative": tensor.neg,
    "positive": _same,
    "conjugate": _same,
    "absolute": _on_bools(_same, tensor.abs_),
    "fabs": tensor.abs_,
    "sign": tensor.sign,
    "signbit": _signbit,
    "copysign": _copysign,
    "heaviside": lambda x, y: select(eq(x, 0), y, tensor.maximum(tensor.sign(x), 0)),
    "maximum": tensor.maximum,
    "minimum": tensor.minimum,
    "fmax": _ignoring_nan(tensor.maximum),
    "fmin": _ignoring_nan(tensor.minimum),
    "floor": _by_kind(tensor.floor, _same),
    "ceil": _by_kind(tensor.ceil, _same),
    "trunc": _by_kind(tensor.trunc, _same),
    "rint": tensor.round_,
    "square": squares.square,
    "reciprocal": lambda x: 1 / x,
    "sqrt": tensor.sqrt,
    "cbrt": _widened(_cbrt),
    "hypot": _widened(lambda x, y: tensor.abs_(tensor.complex(x, y))),
    "power": _power,
    "float_power": squares.power,
    "exp": tensor.exp,
    "exp2": lambda x: tensor.pow_(2, x),
    "expm1": tensor.expm1,
    "log": tensor.log,
    "log2": _widened(partial(_logarithm, 2)),
    "log10": _widened(partial(_logarithm, 10)),
    "log1p": tensor.log1p,
    "logaddexp": _widened(special.logaddexp),
    "logaddexp2": _widened(lambda x, y: special.logaddexp(x * math.log(2), y * math.log(2)) / math.log(2)),
    "sin": tensor.sin,
    "cos": tensor.cos,
    "tan": tensor.tan,
    "arcsin": tensor.asin,
    "arccos": tensor.acos,
    "arctan": tensor.atan,
    "arctan2": tensor.atan2,
    "sinh": tensor.sinh,
    "cosh": tensor.cosh,
    "tanh": tensor.tanh,
    "arcsinh": tensor.asinh,
    "arccosh": tensor.acosh,
    "arctanh": tensor.atanh,
    **dict.fromkeys(["deg2rad", "radians"], _widened(lambda x: x * (math.pi / 180))),
    **dict.fromkeys(["rad2deg", "degrees"], _widened(lambda x: x * (180 / math.pi))),
    "isnan": lambda x: ne(x, x),
    "isinf": _by_kind(_is_infinite, partial(_filled, False)),
    "isfinite": _by_kind(lambda x: tensor.abs_(x) < math.inf, partial(_filled, True)),
    "bitwise_and": tensor.and_,
    "bitwise_or": tensor.or_,
    "bitwise_xor": tensor.xor,
    "invert": tensor.not_,
    "left_shift": partial(tensor.shift_out, tensor.shl),
    "right_shift": partial(tensor.shift_out, tensor.shr),
    "gcd": exact.gcd,
    "lcm": exact.lcm,
    "bitwise_count": exact.bitwise_count,
    "ldexp": exact.ldexp,
    "nextafter": exact.nextafter,
    "frexp": exact.frexp,
}
COMPARISONS: dict[str, Build] = {ufunc.__name__: compare for ufunc, compare in integers.COMPARISONS.items()}
LOGIC: dict[str, Build] = {
    "logical_and": tensor.and_,
    "logical_or": tensor.or_,
    "logical_xor": tensor.xor,
    "logical_not": tensor.not_,
}

UFUNCS.update({name: partial(apply, build) for name, build in ELEMENTWISE.items()})
UFUNCS.update({name: partial(_compare, build) for name, build in COMPARISONS.items()})
UFUNCS.update({name: partial(_logic, build) for name, build in LOGIC.items()})
UFUNC_METHODS["outer"] = _outer
