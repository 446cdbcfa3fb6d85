"""How rows are sorted: short ones by counting, in vectors, and long ones by the digits of their keys, in linear time.

Each method gives the sorted rows and their order. The order is dead code where nothing uses it.
"""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import scans, scf, tensor
from tfc.dialects.core import Value, as_size, i64, u16
from tfc.dialects.sorting.keys import order_keys

MAX_COUNTED = 200
"""The longest row that is sorted by comparing every pair."""
DIGIT_BITS = (6, 11)
"""The least and the most bits of a digit. Longer rows pay for more buckets."""


def ranks(x: Value) -> Value:
    """Where each element would go if its row were sorted. It compares every pair."""
    keys, last, size = order_keys(x), x.rank - 1, x.shape[-1]
    own, other = tensor.expand_dims(keys, last), tensor.expand_dims(keys, last + 1)
    is_earlier = tensor.positions(x.builder, size, 0, 2) < tensor.arange(x.builder, size)
    precedes = (other < own) | (is_earlier & tensor.eq(other, own))
    return tensor.reduce_sum(tensor.cast(precedes, dtype=i64), axes=[last])


def _unmoved(x: Value) -> Value:
    return tensor.broadcast_to(tensor.arange(x.builder, x.shape[-1]), x.shape)


def _by_counting(rows: Value) -> list[Value]:
    places = ranks(rows)
    return [tensor.scatter(tensor.zeros_like(x), x, places, axis=1, batch=1) for x in (rows, _unmoved(rows))]


def _distribute(digits: Value, buckets: Value, vectors: Sequence[Value], spares: Sequence[Value]) -> Sequence[Value]:
    """Writes the vectors over the spares in the order of their digits, and otherwise in the order that they had."""
    builder = digits.builder
    start, stop = builder.size(0), builder.size(digits.shape[0])

    def digit(at: Value) -> Value:
        return tensor.cast(tensor.row(digits, at), dtype=i64)

    def count(at: Value, counts: Value) -> list[Value]:
        return [tensor.update_row(counts, digit(at), tensor.row(counts, digit(at)) + 1)]

    def move(at: Value, free: Value, *targets: Value) -> list[Value]:
        place = tensor.row(free, digit(at))
        moved = (tensor.update_row(target, place, tensor.row(x, at)) for target, x in zip(targets, vectors))
        return [tensor.update_row(free, digit(at), place + 1), *moved]

    (counts,) = scf.for_(start, stop, [tensor.full(builder, [as_size(buckets)], 0, i64)], count)
    return scf.for_(start, stop, [scans.cumsum(counts, axis=0) - counts, *spares], move)[1:]


def _by_digits(row: Value) -> Sequence[Value]:
    """A radix sort, from the last digit to the first. The digits cover only the range that the keys span."""
    builder, (size,) = row.builder, row.shape
    reductions = tensor.reduce_min, tensor.reduce_max
    least, greatest = (tensor.cast(reduction(order_keys(row), axes=[0]), dtype=i64) for reduction in reductions)
    span = greatest - least
    bits = tensor.select(tensor.eq(span >> 62, 0), tensor.bit_length(builder, as_size(span)), 64)
    widest = tensor.clamp(tensor.bit_length(builder, size) - 1, *DIGIT_BITS)
    passes = (bits + widest - 1) // widest
    width = (bits + passes - 1) // tensor.maximum(passes, 1)
    buckets = tensor.shl(1, width)

    def one_pass(done: Value, values: Value, order: Value, *spares: Value) -> list[Value]:
        digits = ((tensor.cast(order_keys(values), dtype=i64) - least) >> (done * width)) & (buckets - 1)
        return [*_distribute(tensor.cast(digits, dtype=u16), buckets, [values, order], spares), values, order]

    initial = [row, _unmoved(row)]
    return scf.for_(builder.size(0), passes, [*initial, *map(tensor.zeros_like, initial)], one_pass)[:2]


def _each_by_digits(rows: Value) -> Sequence[Value]:
    builder, count = rows.builder, rows.shape[0]
    if count == 1:
        return [tensor.expand_dims(x, 0) for x in _by_digits(tensor.squeeze(rows, 0))]

    def one_row(at: Value, *results: Value) -> list[Value]:
        return [tensor.update_row(whole, at, x) for whole, x in zip(results, _by_digits(tensor.row(rows, at)))]

    blank = [tensor.zeros_like(rows), tensor.full(builder, rows.shape, 0, i64)]
    return builder.emit(scf.for_op, [builder.size(0), builder.size(count), *blank], {"parallel": True}, [one_row])


def sort_rows(rows: Value) -> Sequence[Value]:
    size = rows.shape[1]
    if isinstance(size, int):
        return _by_counting(rows) if size <= MAX_COUNTED else _each_by_digits(rows)
    return scf.if_(rows.builder.size(size) <= MAX_COUNTED, lambda: _by_counting(rows), lambda: _each_by_digits(rows))
