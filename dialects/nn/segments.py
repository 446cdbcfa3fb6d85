"""Reductions over segments: the rows that share an id."""

from __future__ import annotations

from tfc.dialects import tensor
from tfc.dialects.core import (
    Size,
    Value,
    as_size,
    i64,
)


def segment_count(indices: Value) -> Size:
    """One more than the greatest index, or 0 if there is none."""
    greatest = tensor.reduce_max(tensor.cast(indices, dtype=i64), axes=range(indices.rank))
    return as_size(tensor.maximum(greatest + 1, 0))


def reduce_segments(rows: Value, ids: Value, count: Size, combine: str = "add", start: float | None = None) -> Value:
    start = tensor.identity(combine, rows.dtype) if start is None else start
    empty = tensor.full(rows.builder, [count, *rows.shape[ids.rank :]], start, rows.dtype)
    return tensor.scatter(empty, rows, ids, combine=combine)


def segment_sizes(ids: Value, count: Size, rank: int = 1) -> Value:
    """How many rows each segment has, with 1s after that axis up to the rank."""
    return tensor.along_rows(reduce_segments(tensor.full(ids.builder, ids.shape, 1, i64), ids, count), rank)
