"""Binary search in sorted rows."""

from __future__ import annotations

from collections.abc import Callable

from tfc.dialects import scf, tensor
from tfc.dialects.core import (
    Value,
    i64,
)
from tfc.dialects.sorting.keys import order_keys


def bisect(rows: Value, start: Value, end: Value, steps: Value, precedes: Callable[[Value], Value]) -> Value:
    """Advances each of `start` past the elements of its row that `precedes` accepts, by under `2**steps`."""

    def halve(step: Value, at: Value) -> list[Value]:
        further = at + tensor.shl(1, steps - 1 - step)
        probe = tensor.take_along_last(rows, tensor.minimum(further, rows.shape[-1]) - 1)
        return [tensor.select((further <= end) & precedes(probe), further, at)]

    return scf.for_(rows.builder.size(0), steps, [start], halve)[0]


def searchsorted(rows: Value, values: Value, side: str = "left") -> Value:
    """Where each value would go in its own sorted row, as i64: before its equals, or after them for "right"."""
    builder, size, wanted = rows.builder, rows.shape[-1], order_keys(values)
    start, compare = tensor.full(builder, values.shape, 0, i64), tensor.lt if side == "left" else tensor.le
    return bisect(
        order_keys(rows), start, builder.size(size), tensor.bit_length(builder, size), lambda at: compare(at, wanted)
    )
