"""Diagonals, triangles and bands of stacks of matrices."""

from __future__ import annotations

from dataclasses import dataclass

from tfc.dialects import tensor
from tfc.dialects.core import (
    Builder,
    Size,
    Value,
    product,
)


def grid(builder: Builder, rows: Size, columns: Size) -> tuple[Value, Value]:
    """The row and the column of each element of a matrix."""
    return tensor.positions(builder, rows, 0, 2), tensor.arange(builder, columns)


def band_part(x: Value, below: Value | int | None, above: Value | int | None) -> Value:
    """`x` with zeros further than so many diagonals below and above the main one. None sets no limit."""
    row, column = grid(x.builder, *x.shape[-2:])
    for distance, limit in ((row - column, below), (column - row, above)):
        if limit is not None:
            x = tensor.select(distance <= limit, x, 0)
    return x


@dataclass(frozen=True)
class Band:
    """The diagonals from `high` down to `low`, and how they pack into rows as long as the longest."""

    builder: Builder
    low: int
    high: int
    right_above: bool = False
    """Whether a short diagonal above the main one is packed at the end of its row."""
    right_below: bool = False

    @property
    def count(self) -> int:
        return self.high - self.low + 1

    def longest(self, rows: Size, columns: Size) -> Size:
        limits = rows + min(self.high, 0), columns - max(self.low, 0)
        return tensor.compute_size(self.builder, tensor.minimum, *limits)

    def padding(self, offset: Value, rows: Size, columns: Size) -> Value | int:
        """How many places come before the first element of the diagonal at each offset."""
        if self.count == 1:
            return 0
        length = tensor.minimum(tensor.minimum(offset, 0) + rows, tensor.sub(columns, tensor.maximum(offset, 0)))
        is_right = ((offset < 0) | self.right_above) & ((offset > 0) | self.right_below)
        return tensor.select(is_right, tensor.sub(self.longest(rows, columns), length), 0)

    def read(self, x: Value, fill: Value | int) -> Value:
        rows, columns = x.shape[-2:]
        which, place = grid(self.builder, self.count, self.longest(rows, columns))
        offset = self.high - which
        place = place - self.padding(offset, rows, columns)
        row, column = place - tensor.minimum(offset, 0), place + tensor.maximum(offset, 0)
        packed = _pick(x, row, column, (place >= 0) & (row < rows) & (column < columns), fill)
        return tensor.squeeze(packed, x.rank - 2) if self.count == 1 else packed

    def write(self, diagonals: Value, rows: Size, columns: Size, others: Value | int) -> Value:
        packed = tensor.expand_dims(diagonals, diagonals.rank - 1) if self.count == 1 else diagonals
        packed = tensor.expect_shape(packed, [*packed.shape[:-2], self.count, self.longest(rows, columns)])
        row, column = grid(self.builder, rows, columns)
        offset = column - row
        if self.low == self.high == 0 and rows == columns:
            return tensor.select(tensor.eq(offset, 0), packed, others)
        place = tensor.minimum(row, column) + self.padding(offset, rows, columns)
        return _pick(packed, self.high - offset, place, (offset >= self.low) & (offset <= self.high), others)


def _pick(x: Value, row: Value, column: Value, is_inside: Value, others: Value | int) -> Value:
    flat = tensor.reshape(x, shape=[*x.shape[:-2], product(x.shape[-2:])])
    picked = tensor.gather(flat, tensor.select(is_inside, row * x.shape[-1] + column, 0), axis=x.rank - 2)
    return tensor.select(is_inside, picked, others)
