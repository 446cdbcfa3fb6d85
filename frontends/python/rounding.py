"""Python's `round(x, digits)`, which goes by a float's exact value where NumPy's goes by a rounded product."""

from __future__ import annotations

from tfc.dialects import tensor
from tfc.dialects.core import Value
from tfc.frontends.python.context import refuse

# The powers of 10 up to this one are floats exactly.
MAX_DIGITS = 22


def round_decimal(x: Value, digits: int) -> Value:
    """0.15 is a little under that, so it rounds to 0.1, although `0.15 * 10` is 1.5."""
    if abs(digits) > MAX_DIGITS:
        raise refuse(f"a traced float can be rounded to at most {MAX_DIGITS} digits, found {digits}")
    scale = x.builder.constant(10.0 ** abs(digits), x.dtype)
    scaled = x * scale if digits >= 0 else x / scale
    excess = _product_error(x, scale) if digits >= 0 else x - scaled * scale - _product_error(scaled, scale)
    is_false_tie = tensor.eq(scaled - tensor.floor(scaled), 0.5) & tensor.ne(excess, 0)
    whole = tensor.round_(tensor.select(is_false_tie, scaled + tensor.sign(excess) * 0.25, scaled))
    return tensor.select(tensor.abs_(scaled) < 2.0**53, whole / scale if digits >= 0 else whole * scale, x)


def _product_error(x: Value, y: Value) -> Value:
    """What rounding takes off `x * y`, by Dekker's product."""
    (x_high, x_low), (y_high, y_low) = _halves(x), _halves(y)
    return x_high * y_high - x * y + x_high * y_low + x_low * y_high + x_low * y_low


def _halves(x: Value) -> tuple[Value, Value]:
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    return high, x - high
