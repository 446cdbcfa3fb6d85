"""Sorts long rows by the digits of their keys, in linear time. The order is dead code where nothing uses it."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import scans, scf, tensor
from tfc.dialects.core import Value, as_size, i64, u16
from tfc.dialects.sorting.keys import order_keys

DIGIT_BITS = (6, 11)
"""The least and the most bits of a digit. Longer rows pay for more buckets."""
SPARE_BITS = 13
"""With so many more bits than it takes to count a row, a 64-bit key usually settles all but a few neighbours."""
MOVES_EACH = 4
"""Insertion may move each element this far on average, before the other bits are sorted by after all."""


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


def _by_bits(least: Value, low: Value, high: Value, values: Value, order: Value) -> Sequence[Value]:
    """Sorts by those bits of each key's distance from the least, the last digit first."""
    builder = values.builder
    widest = tensor.clamp(tensor.bit_length(builder, values.shape[0]) - 1, *DIGIT_BITS)
    passes = (high - low + widest - 1) // widest
    width = (high - low + passes - 1) // tensor.maximum(passes, 1)
    buckets = tensor.shl(1, width)

    def one_pass(done: Value, values: Value, order: Value, *spares: Value) -> list[Value]:
        digits = ((tensor.cast(order_keys(values), dtype=i64) - least) >> (low + done * width)) & (buckets - 1)
        return [*_distribute(tensor.cast(digits, dtype=u16), buckets, [values, order], spares), values, order]

    spares = tensor.zeros_like(values), tensor.zeros_like(order)
    return scf.for_(builder.size(0), passes, [values, order, *spares], one_pass)[:2]


def _by_insertion(values: Value, order: Value) -> Sequence[Value]:
    """Finishes a row that is nearly sorted. First comes how many moves were to spare: none if it gave up."""
    builder, (size,) = values.builder, values.shape

    def goes_on(place: Value, spare: Value, values: Value, order: Value) -> Value:
        before, own = (order_keys(tensor.row(values, at)) for at in (tensor.maximum(place - 1, 0), place))
        return (own < before) & (spare > 0)

    def swap(place: Value, spare: Value, *vectors: Value) -> list[Value]:
        pairs = [(tensor.row(x, place - 1), tensor.row(x, place)) for x in vectors]
        swapped = (tensor.update_row(tensor.update_row(x, place, a), place - 1, b) for x, (a, b) in zip(vectors, pairs))
        return [place - 1, spare - 1, *swapped]

    def insert(*state: Value) -> Sequence[Value]:
        return scf.while_(builder, state, goes_on, swap)[1:]

    return scf.for_(builder.size(0), builder.size(size), [builder.size(MOVES_EACH * size + 1), values, order], insert)


def _sort_row(row: Value) -> Sequence[Value]:
    builder, order = row.builder, tensor.arange(row.builder, row.shape[0])
    reductions = tensor.reduce_min, tensor.reduce_max
    least, greatest = (tensor.cast(reduction(order_keys(row), axes=[0]), dtype=i64) for reduction in reductions)
    span = greatest - least
    bits = tensor.select(tensor.eq(span >> 62, 0), tensor.bit_length(builder, as_size(span)), 64)
    if row.dtype.bits < 64:
        return _by_bits(least, builder.size(0), bits, row, order)

    def attempt(skipped: Value, *vectors: Value) -> list[Value]:
        spare, *vectors_after = _by_insertion(*_by_bits(least, skipped, bits, *vectors))
        return [tensor.select(spare > 0, builder.size(-1), 0), *vectors_after]

    initial = [tensor.maximum(bits - tensor.bit_length(builder, row.shape[0]) - SPARE_BITS, 0), row, order]
    return scf.while_(builder, initial, lambda skipped, *_: skipped >= 0, attempt)[1:]


def sort_by_digits(rows: Value) -> Sequence[Value]:
    builder, count = rows.builder, rows.shape[0]
    if count == 1:
        return [tensor.expand_dims(x, 0) for x in _sort_row(tensor.squeeze(rows, 0))]

    def one_row(at: Value, *results: Value) -> list[Value]:
        return [tensor.update_row(whole, at, x) for whole, x in zip(results, _sort_row(tensor.row(rows, at)))]

    blank = [tensor.zeros_like(rows), tensor.full(builder, rows.shape, 0, i64)]
    return builder.emit(scf.for_op, [builder.size(0), builder.size(count), *blank], {"parallel": True}, [one_row])
