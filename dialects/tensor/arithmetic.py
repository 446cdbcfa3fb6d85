"""Arithmetic, comparisons, logic, selection and conversion. Integers wrap round; floats are IEEE."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np

from tfc.dialects.core import (
    Array,
    DType,
    Op,
    RunError,
    Size,
    TensorType,
    Typing,
    Value,
    as_size,
    bool_,
    i32,
    i64,
    linear_in,
)
from tfc.dialects.core.attributes import DTYPE
from tfc.dialects.core.sizes import Monomial, as_symbol, divide_exactly, is_nonnegative, terms
from tfc.dialects.tensor import basics, layout, reductions
from tfc.dialects.tensor.elementwise import (
    ANY,
    BITS,
    COMPLEX,
    FLOAT,
    INTEGER,
    NUMBER,
    Elementwise,
    broadcast_shape,
    define,
    uniform,
)

DIVISION_BY_ZERO = "integer division by zero"


def _without(op: Op, identity: float, positions: tuple[int, ...]) -> Value | None:
    """Drops an operand that changes no bit of the other. For a float sum that is -0, since -0 + 0 is 0."""
    for position in positions:
        number = uniform(op.operands[position])
        if number is not None and number.tobytes() == np.array(identity).astype(number.dtype).tobytes():
            return layout.broadcast_to(op.operands[1 - position], op.result.shape)
    return None


def _known_sizes(op: Op) -> list[Size] | None:
    """The operands as polynomials that cannot have wrapped round: in tensors' sizes, or a counter as it stands."""
    if op.result.rank or op.operands[0].dtype not in (i32, i64):
        return None
    sizes = [as_size(operand) for operand in op.operands]
    for size in sizes:
        counter = as_symbol(size)
        is_counter = counter and counter.is_nonnegative and counter.value.dtype.bits <= op.operands[0].dtype.bits
        if not is_counter and not all(starmap(_is_modest_term, terms(size).items())):
            return None
    return sizes


def _is_modest_term(monomial: Monomial, factor: int) -> bool:
    """Whether it is far from wrapping round: a constant, or of the order of a tensor's count of elements."""
    is_count = all(symbol.axis is not None and monomial.count(symbol) <= 2 for symbol in monomial)
    return is_count and abs(factor) <= (2**24 if monomial else 2**62)


def _fold_comparison(compare: Callable[[int, int], Any], op: Op) -> Value | None:
    if not (sizes := _known_sizes(op)):
        return None
    gap = sizes[0] - sizes[1]
    possible = {-1: not is_nonnegative(gap), 1: not is_nonnegative(-gap)}
    possible[0] = not is_nonnegative(gap - 1) and not is_nonnegative(-gap - 1)
    outcomes = {bool(compare(sign, 0)) for sign, can_be in possible.items() if can_be}
    return op.result.builder.constant(outcomes.pop()) if len(outcomes) == 1 else None


def _fold_extreme(sign: int, op: Op) -> Value | None:
    first, second = op.operands
    sizes = _known_sizes(op)
    if first is second or (sizes and is_nonnegative(sign * (sizes[0] - sizes[1]))):
        return first
    return second if sizes and is_nonnegative(sign * (sizes[1] - sizes[0])) else None


def _has_floor(op: Op) -> bool:
    return op.result.dtype is i64 and any(x.constant is not None and x.constant >= 0 for x in op.operands)


def _fold_quotient(op: Op) -> Value | None:
    sizes = _known_sizes(op)
    if sizes and isinstance(sizes[1], int) and (quotient := divide_exactly(*sizes)) is not None:
        return op.result.builder.constant(quotient, op.result.dtype)
    return None if op.result.dtype.is_float and op.definition is floordiv else _without(op, 1, (1,))


def _may_divide_by_zero(op: Op) -> bool:
    divisor = op.operands[1]
    if divisor.dtype.is_inexact:
        return False
    known = divisor.constant if divisor.constant is not None else uniform(divisor)
    return known is None or not known.all()


def _guard_division(op: Op) -> None:
    basics.assert_(reductions.all_(layout.broadcast_to(ne(op.operands[1], 0), op.result.shape)), DIVISION_BY_ZERO)


def _division(
    name: str, summary: str, evaluate: Callable[..., Any], *partials: Any, kinds: str = NUMBER, **more: Any
) -> Elementwise:
    def checked(x: Array, y: Array) -> Any:
        if y.dtype.kind in "iu" and not np.broadcast_arrays(x, y)[1].all():
            raise RunError(DIVISION_BY_ZERO)
        return evaluate(x, y)

    return define(name, summary, kinds, checked, *partials, can_fail=_may_divide_by_zero, guard=_guard_division, **more)


def _divide(x: Array, y: Array) -> Any:
    return x / y if x.dtype.kind in "fc" else (x - np.fmod(x, y)) // y


def _floor_divide(x: Array, y: Array) -> Any:
    return np.floor(x / y) if x.dtype.kind == "f" else x // y


def _scale(x: Array, y: Array) -> Any:
    return np.where((x == 0) | (y == 0), x.dtype.type(0), x * y)


def _extreme(wins: np.ufunc, x: Array, y: Array) -> Any:
    """Between 0 and -0 this gives y, where NumPy's choice depends on the type and the CPU."""
    return np.where(wins(x, y) | (x != x), x, y)


def _extreme_vjp(op: Op, cotangent: Value, position: int) -> Value:
    """A tie goes to the first operand, as in TensorFlow."""
    first_wins = (ge if op.definition is maximum else le)(*op.operands)
    return select(first_wins, 0, cotangent) if position else select(first_wins, cotangent, 0)


def _shift(move: np.ufunc, x: Array, count: Array) -> Any:
    return move(x, np.clip(count, 0, 8 * x.itemsize - 1).astype(x.dtype))


def _comparison(name: str, sign: str, compare: np.ufunc, kinds: str = ANY) -> Elementwise:
    fold = partial(_fold_comparison, compare)
    return define(name, f"x {sign} y", kinds, compare, None, None, compares=True, fold=fold)


def _fold_logic(neutral: bool, op: Op) -> Value | None:
    if op.operands[0] is op.operands[1]:
        return op.operands[0]
    return _without(op, neutral, (0, 1)) if op.result.dtype is bool_ else None


def _one(*values: Value) -> float:
    return 1


def _minus_one(*values: Value) -> float:
    return -1


def _minus_quotient(x: Value, y: Value, remainder: Value) -> Value:
    """From the remainder, since `1.0 / 0.1` rounds up to 10 but `1.0 % 0.1` takes off 9 tenths."""
    return round_((remainder - x) / y)


add = define(
    "add",
    "x + y",
    NUMBER + COMPLEX,
    np.add,
    _one,
    _one,
    symbolic=np.add,
    fold=lambda op: _without(op, -0.0, (0, 1)),
    linear=linear_in([0, 1]),
)
sub = define(
    "sub",
    "x - y",
    NUMBER + COMPLEX,
    np.subtract,
    _one,
    _minus_one,
    symbolic=np.subtract,
    fold=lambda op: _without(op, 0, (1,)),
    linear=linear_in([0, 1]),
)
mul = define(
    "mul",
    "x * y",
    NUMBER + COMPLEX,
    np.multiply,
    lambda x, y, z: y,
    lambda x, y, z: x,
    symbolic=np.multiply,
    fold=lambda op: _without(op, 1, (0, 1)),
    linear=linear_in([0], [1]),
)
scale = define(
    "scale",
    "x * y, but 0 if either is 0, even beside an infinity or a NaN",
    FLOAT + COMPLEX,
    _scale,
    lambda x, y, z: y,
    lambda x, y, z: x,
    linear=linear_in([0], [1]),
    cost=3,
)
neg = define("neg", "-x", NUMBER + COMPLEX, np.negative, _minus_one, symbolic=np.negative, linear=linear_in([0]))
div = _division(
    "div",
    "x / y; integers round towards zero",
    _divide,
    lambda x, y, z: 1 / y,
    lambda x, y, z: -z / y,
    kinds=NUMBER + COMPLEX,
    linear=lambda op: [[0]] if op.result.dtype.is_inexact else [],
    cost=4,
    fold=_fold_quotient,
)
floordiv = _division(
    "floordiv", "x / y rounded down", _floor_divide, None, None, cost=5, fold=_fold_quotient, is_stepwise=True
)
mod = _division("mod", "the remainder with the sign of y", np.mod, _one, _minus_quotient, cost=20)
rem = _division("rem", "the remainder with the sign of x", np.fmod, _one, _minus_quotient, cost=20)
abs_ = define("abs", "the magnitude of x", NUMBER + COMPLEX, np.abs, lambda x, z: sign(x), is_real=True, has_kinks=True)
sign: Elementwise = define(
    "sign", "x over its magnitude, or 0; NaN stays NaN", NUMBER + COMPLEX, np.sign, None, cost=3, is_stepwise=True
)
maximum = define(
    "max",
    "the greater; NaN wins",
    ANY,
    partial(_extreme, np.greater),
    None,
    None,
    vjp=_extreme_vjp,
    fold=partial(_fold_extreme, 1),
    is_nonnegative=_has_floor,
    has_kinks=True,
)
minimum = define(
    "min",
    "the lesser; NaN wins",
    ANY,
    partial(_extreme, np.less),
    None,
    None,
    vjp=_extreme_vjp,
    fold=partial(_fold_extreme, -1),
    has_kinks=True,
)
floor = define("floor", "x rounded down", FLOAT, np.floor, None, is_stepwise=True)
ceil = define("ceil", "x rounded up", FLOAT, np.ceil, None, is_stepwise=True)
trunc: Elementwise = define("trunc", "x rounded towards zero", FLOAT, np.trunc, None, is_stepwise=True)
round_: Elementwise = define(
    "round", "x rounded to the nearest integer, ties to even", FLOAT, np.rint, None, is_stepwise=True
)

eq = _comparison("eq", "==", np.equal, ANY + COMPLEX)
ne = _comparison("ne", "!=", np.not_equal, ANY + COMPLEX)
lt = _comparison("lt", "<", np.less)
le = _comparison("le", "<=", np.less_equal)
gt = _comparison("gt", ">", np.greater)
ge = _comparison("ge", ">=", np.greater_equal)

and_ = define("and", "bitwise or logical and", BITS, np.bitwise_and, None, None, fold=partial(_fold_logic, True))
or_ = define("or", "bitwise or logical or", BITS, np.bitwise_or, None, None, fold=partial(_fold_logic, False))
xor = define("xor", "bitwise or logical exclusive or", BITS, np.bitwise_xor, None, None)
not_ = define("not", "bitwise or logical not", BITS, np.invert, None)
shl = define("shl", "x << y, with y clamped to below the width", INTEGER, partial(_shift, np.left_shift), None, None)
shr = define("shr", "x >> y, with y clamped to below the width", INTEGER, partial(_shift, np.right_shift), None, None)
meet = define(
    "meet",
    "the size that x and y broadcast to: y if x is 1, or else x",
    INTEGER,
    lambda x, y: np.where(x == 1, y, x),
    None,
    None,
    fold=lambda op: op.operands[0] if op.operands[0] is op.operands[1] else _without(op, 1, (0, 1)),
)


def _select_rule(typing: Typing) -> TensorType:
    typing.require(typing.tensor(0).dtype is bool_, "the condition must be bool")
    typing.same_dtype(1, 2)
    return TensorType(typing.tensor(1).dtype, broadcast_shape(typing))


def _fold_select(op: Op) -> Value | None:
    condition, chosen, other = op.operands
    known = uniform(condition)
    if known is None and chosen is not other:
        return None
    return layout.broadcast_to(chosen if known is None or known else other, op.result.shape)


def _select_vjp(op: Op, cotangent: Value, position: int) -> Value:
    return select(op.operands[0], cotangent, 0) if position == 1 else select(op.operands[0], 0, cotangent)


select = Elementwise(
    "tensor.select",
    "x where the condition holds, or else y",
    _select_rule,
    3,
    evaluate=np.where,
    vjp=_select_vjp,
    fold=_fold_select,
    conditions=1,
    linear=linear_in([1, 2]),
)


def _convert(x: Array, dtype: DType) -> Any:
    if x.dtype.kind == "c" and not dtype.is_complex and dtype is not bool_:
        x = x.real
    if x.dtype.kind != "f" or not dtype.is_integer:
        return x.astype(dtype.numpy)
    limits, wide = np.iinfo(dtype.numpy), x.astype(np.float64)
    too_high = wide >= float(limits.max)
    inside = np.where(too_high | np.isnan(wide), 0, np.maximum(wide, float(limits.min)))
    return np.where(too_high, dtype.numpy.type(limits.max), inside.astype(dtype.numpy))


def _fold_conversion(op: Op) -> Value | None:
    return op.operands[0] if op.operands[0].dtype is op.result.dtype else None


def _bitcast_rule(typing: Typing) -> TensorType:
    source, dtype = typing.tensor(0), typing.attrs["dtype"]
    fits = source.dtype.bits == dtype.bits and {dtype.kind, source.dtype.kind} <= set(NUMBER)
    typing.require(fits, f"the operand must be a real number as wide as {dtype}")
    return TensorType(dtype, source.shape)


cast: Elementwise = Elementwise(
    "tensor.cast",
    "x in another element type; floats to integers truncate and saturate, and NaN gives 0; "
    "a real type keeps the real part",
    lambda typing: TensorType(typing.attrs["dtype"], typing.tensor(0).shape),
    attributes={"dtype": DTYPE},
    evaluate=_convert,
    symbolic=lambda x, dtype: x,
    fold=_fold_conversion,
    vjp=lambda op, cotangent, position: cast(cotangent, dtype=op.operands[0].dtype),
    linear=lambda op: [[0]] if op.operands[0].dtype.is_float and op.result.dtype.is_float else [],
)
bitcast = Elementwise(
    "tensor.bitcast",
    "the bits of x as another element type of the same width",
    _bitcast_rule,
    attributes={"dtype": DTYPE},
    evaluate=lambda x, dtype: x.view(dtype.numpy),
    copies_bits=True,
    fold=_fold_conversion,
    partials=[None],
)


def weigh(cotangent: Value, factor: Value) -> Value:
    """Their product, where a cotangent of 0 wins over a NaN. A factor of 0 may have underflowed, so it does not."""
    return select(eq(factor, 0), cotangent * factor, scale(cotangent, factor))
