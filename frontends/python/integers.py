"""Python's ints, as i64 scalars. A result that does not fit is an error, where NumPy's integers wrap round.

Each check compares the operand that changes most often with limits made from the other. So it is affine in a loop's
index, and the passes can prove it or move it out of the loop.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tfc.dialects import tensor
from tfc.dialects.core import DType, RunError, Value, f64, i64

LOWEST, HIGHEST = -(2**63), 2**63 - 1
TOO_LARGE = "does not fit in the 64 bits of a traced int; use floats, or np.int64 to wrap round"
NOT_AN_INT = "would be a float; make the base one, as in 2.0**n"
MAX_UNROLLED_POWER = 4


def is_past_limits(error: RunError) -> bool:
    """Whether Python's own ints would have had an answer."""
    return TOO_LARGE in error.message or NOT_AN_INT in error.message


def convert(x: Value, dtype: DType) -> Value:
    """A Python int, or a float to be truncated, in an integer type that must hold it."""
    limits = np.iinfo(dtype.numpy)
    if x.dtype.is_float:
        whole = tensor.trunc(tensor.cast(x, dtype=f64))
        fits = (whole >= float(limits.min)) & (whole < float(limits.max + 1))
        tensor.assert_(fits, f"a float that is NaN, infinite or outside the range of {dtype} cannot become an int")
    elif not np.can_cast(x.dtype.numpy, dtype.numpy):
        own = np.iinfo(x.dtype.numpy)
        fits = (x >= max(limits.min, own.min)) & (x <= min(limits.max, own.max))
        if x.dtype is i64:
            tensor.assert_(fits, f"the Python integer {{}} is out of bounds for {dtype.numpy}", x)
        else:
            tensor.assert_(fits, f"this integer is out of bounds for {dtype}")
    return tensor.cast(x, dtype=dtype)


def _require(fits: Value, sign: str, x: Value, y: Value) -> None:
    tensor.assert_(fits, f"{{}} {sign} {{}} {TOO_LARGE}", x, y, blame="overflow")


def _by_pace(x: Value, y: Value) -> list[Value]:
    """The operand that is made further out, or is a constant, and then the other."""
    return sorted((y, x), key=lambda value: (value.constant is None, value.region.depth))


def _add(x: Value, y: Value) -> Value:
    steady, moving = _by_pace(x, y)
    _require(
        (moving >= LOWEST - tensor.minimum(steady, 0)) & (moving <= HIGHEST - tensor.maximum(steady, 0)), "+", x, y
    )
    return x + y


def _subtract(x: Value, y: Value) -> Value:
    if _by_pace(x, y)[0] is y:
        fits = (x >= LOWEST + tensor.maximum(y, 0)) & (x <= HIGHEST + tensor.minimum(y, 0))
    else:
        fits = (y >= tensor.maximum(x, -1) - HIGHEST) & (y <= tensor.minimum(x, -1) - LOWEST)
    _require(fits, "-", x, y)
    return x - y


def _is_near(estimate: Value, result: Value) -> Value:
    """Whether a result has not wrapped round, which would move it by 2**64 or more from its value in floats."""
    return (tensor.abs_(estimate) < 2.0**62) | (tensor.abs_(estimate - _real(result)) < 2.0**62)


def _real(x: Value) -> Value:
    return tensor.cast(x, dtype=f64)


def _multiply(x: Value, y: Value) -> Value:
    steady, moving = _by_pace(x, y)
    if steady.constant is None and steady.region is moving.region:
        fits = _is_near(_real(x) * _real(y), x * y)  # The limits would take two divisions each time.
    else:
        with x.builder.outside(steady.region.depth):
            low, high = _factor_limits(steady)
        fits = (moving >= low) & (moving <= high)
    _require(fits, "*", x, y)
    return x * y


def _factor_limits(factor: Value) -> tuple[Value, Value]:
    """The least and the greatest integer whose product with this one fits."""
    is_minus_one = tensor.eq(factor, -1)
    divisor = tensor.select(is_minus_one | tensor.eq(factor, 0), 1, factor)
    ends = tensor.div(LOWEST, divisor), tensor.div(HIGHEST, divisor)
    return tensor.select(is_minus_one, -HIGHEST, tensor.minimum(*ends)), tensor.maximum(*ends)


def _negative(x: Value) -> Value:
    tensor.assert_(x > LOWEST, f"the negative of {{}} {TOO_LARGE}", x)
    return -x


def _absolute(x: Value) -> Value:
    tensor.assert_(x > LOWEST, f"the magnitude of {{}} {TOO_LARGE}", x)
    return tensor.abs_(x)


def _floor_divide(x: Value, y: Value) -> Value:
    _require((x > LOWEST) | tensor.ne(y, -1), "//", x, y)
    return x // y


def _divide(x: Value, y: Value) -> Value:
    tensor.assert_(tensor.ne(y, 0), "division by zero")
    return _real(x) / _real(y)


def _power(x: Value, y: Value) -> Value:
    exponent = None if y.constant is None else int(y.constant)
    if exponent is not None and exponent < 0:
        tensor.assert_(tensor.ne(x, 0), "0 cannot be raised to a negative power")
        return tensor.pow_(_real(x), _real(y))
    if exponent is not None and exponent <= MAX_UNROLLED_POWER:
        return _multiply(_power(x, y - 1), x) if exponent else y + 1
    tensor.assert_(y >= 0, f"the int {{}} to the negative power {{}} {NOT_AN_INT}", x, y)
    result = tensor.pow_(x, y)
    # A float loses the parity of a huge exponent, which matters only to -1, whose powers are small either way.
    _require(_is_near(tensor.pow_(_real(x), _real(y)), result), "**", x, y)
    return result


def _right_shift(x: Value, y: Value) -> Value:
    tensor.assert_(y >= 0, "the shift count {} is negative", y)
    return x >> y


def _left_shift(x: Value, y: Value) -> Value:
    tensor.assert_(y >= 0, "the shift count {} is negative", y)
    if x.constant is not None and (known := int(x.constant)):
        fits = y <= 63 - max(known, ~known).bit_length()
    else:
        fits = ((y < 64) | tensor.eq(x, 0)) & (x >= tensor.shr(LOWEST, y)) & (x <= tensor.shr(HIGHEST, y))
    _require(fits, "<<", x, y)
    return x << y


def round_decimal(x: Value, digits: int) -> Value:
    """`round(x, digits)`, where a tie goes to the even multiple."""
    if digits >= 0:
        return x
    unit = 10 ** min(-digits, 20)
    if unit > HIGHEST:
        half = min(unit // 2, HIGHEST)
        tensor.assert_((x <= half) & (x >= -half - (half == HIGHEST)), f"{{}}, rounded, {TOO_LARGE}", x)
        return x * 0
    below, rest = x // unit, x % unit
    goes_up = rest + (below & 1) > unit // 2
    return _multiply(below + tensor.cast(goes_up, dtype=i64), x.builder.size(unit))


def compare_exactly(compare: Callable[..., Value], x: Value, y: Value) -> Value:
    """Python compares an int with a float by value. Rounding the int first can only make a false tie."""
    as_ints = compare(*(tensor.cast(each, dtype=i64) for each in (x, y)))
    float_is_greater = compare(*(x.builder.size(int(each.dtype.is_float)) for each in (x, y)))
    at_tie = tensor.select(_real(x) < 2.0**63, as_ints, float_is_greater)
    return tensor.select(tensor.eq(_real(x), _real(y)), at_tie, compare(_real(x), _real(y)))


COMPARISONS: dict[np.ufunc, Callable[..., Value]] = {
    np.equal: tensor.eq,
    np.not_equal: tensor.ne,
    np.less: tensor.lt,
    np.less_equal: tensor.le,
    np.greater: tensor.gt,
    np.greater_equal: tensor.ge,
}
OPERATORS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: _add,
    np.subtract: _subtract,
    np.multiply: _multiply,
    np.negative: _negative,
    np.absolute: _absolute,
    np.floor_divide: _floor_divide,
    np.divmod: lambda x, y: (_floor_divide(x, y), x % y),
    np.divide: _divide,
    np.power: _power,
    np.left_shift: _left_shift,
    np.right_shift: _right_shift,
}
"""The operators that differ on Python's ints from NumPy's on i64."""
