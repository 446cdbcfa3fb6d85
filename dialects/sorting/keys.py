"""The order that sorting and searching share."""

from __future__ import annotations

from tfc.dialects import tensor
from tfc.dialects.core import (
    DTYPES,
    Value,
    bool_,
    u8,
)


def order_keys(x: Value) -> Value:
    """Integers in the same order as the elements, with the two zeros equal and NaN above all."""
    if not x.dtype.is_float:
        return tensor.cast(x, dtype=u8) if x.dtype is bool_ else x
    dtype = DTYPES[f"i{x.dtype.bits}"]
    bits, highest = tensor.bitcast(x + 0.0, dtype=dtype), tensor.identity("min", dtype)
    return tensor.select(tensor.ne(x, x), highest, bits ^ ((bits >> (dtype.bits - 1)) & highest))
