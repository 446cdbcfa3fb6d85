"""Subscripts as Python and NumPy have them: clamped slices, and indices into several axes at once."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from types import EllipsisType
from typing import TypeAlias

from tfc.dialects.core import Builder, Poly, Size, Value, VerifyError, as_size, i64, product
from tfc.dialects.core.types import MAX_ELEMENTS
from tfc.dialects.tensor import arithmetic, basics, indexing, layout, reductions
from tfc.dialects.tensor.shapes import compute_size, never_negative

Subscript: TypeAlias = "Size | Value | slice | EllipsisType | None"
"""A slice's bounds and step may be sizes or integer scalars too."""

_ZERO_STEP = "a slice's step must not be 0"


def subscript(x: Value, items: Sequence[Subscript]) -> Value:
    """`x[items]`, by NumPy's basic indexing. An index counts from the end if negative, and must be in range."""
    starts, sizes, steps, shape = _resolve(x, items)
    for axis, step in enumerate(steps):
        if isinstance(step, Poly):
            x = indexing.gather(x, basics.arange(x.builder, sizes[axis]) * step + starts[axis], axis=axis)
            starts[axis], steps[axis] = 0, 1
    return layout.reshape(indexing.slice(x, starts=starts, sizes=sizes, steps=_unless_ones(steps)), shape=shape)


def update_subscript(x: Value, items: Sequence[Subscript], values: Value, combine: str = "set") -> Value:
    """`x` with the values, broadcast as needed, merged in where `subscript` would read."""
    starts, sizes, steps, shape = _resolve(x, items)
    values = layout.broadcast_to(values, shape)
    if all(isinstance(step, int) for step in steps):
        part = layout.reshape(values, shape=sizes)
        return indexing.update(x, part, starts=starts, steps=_unless_ones(steps), combine=combine)
    offsets = subscript(layout.reshape(basics.arange(x.builder, product(x.shape)), shape=x.shape), items)
    return layout.reshape(indexing.scatter(_merged(x, x.rank), values, offsets, combine=combine), shape=x.shape)


def _unless_ones(steps: Sequence[Size]) -> Sequence[Size]:
    return () if set(steps) <= {1} else steps


def _resolve(x: Value, items: Sequence[Subscript]) -> tuple[list[Size], list[Size], list[Size], list[Size]]:
    """The start, the size and the step along each axis of `x`, and then the shape of `x[items]`."""
    used = sum(item is not None and item is not ... for item in items)
    ellipses = [at for at, item in enumerate(items) if item is ...]
    if used > x.rank or len(ellipses) > 1:
        raise VerifyError(f"{x.type} takes at most {x.rank} indices and one ellipsis, found {used} and {len(ellipses)}")
    split = ellipses[0] if ellipses else len(items)
    spans: list[tuple[Size, Size, Size]] = []
    shape: list[Size] = []
    for item in (*items[:split], *[slice(None)] * (x.rank - used), *items[split + 1 :]):
        if isinstance(item, slice):
            spans.append(slice_span(x.builder, item, x.shape[len(spans)]))
            shape.append(spans[-1][1])
        elif item is None or item is ...:
            shape.append(1)
        else:
            spans.append((from_start(x.builder, _size(item), x.shape[len(spans)]), 1, 1))
    starts, sizes, steps = ([span[part] for span in spans] for part in range(3))
    return starts, sizes, steps, shape


def _size(item: Size | Value) -> Size:
    if isinstance(item, Value):
        return as_size(item)
    return item if isinstance(item, Poly) else max(-MAX_ELEMENTS, min(int(item), MAX_ELEMENTS))


def if_negative(builder: Builder, size: Size, then: Size, otherwise: Size) -> Size:
    if never_negative(size) or never_negative(-1 - size):
        return otherwise if never_negative(size) else then
    return as_size(arithmetic.select(builder.size(size) < 0, builder.size(then), builder.size(otherwise)))


def from_start(builder: Builder, index: Size, whole: Size) -> Size:
    """An index that counts from the end if negative, as one that counts from the start."""
    return index if index == whole else index + if_negative(builder, index, whole, 0)


def _greater(builder: Builder, first: Size, second: Size) -> Size:
    if never_negative(first - second) or never_negative(second - first):
        return first if never_negative(first - second) else second
    return compute_size(builder, arithmetic.maximum, first, second)


def _lesser(builder: Builder, first: Size, second: Size) -> Size:
    if never_negative(first - second) or never_negative(second - first):
        return second if never_negative(first - second) else first
    return compute_size(builder, arithmetic.minimum, first, second)


def slice_span(builder: Builder, item: slice, whole: Size) -> tuple[Size, Size, Size]:
    """The first index, the count and the step that a Python slice takes from an axis of this size."""
    step = 1 if item.step is None else _size(item.step)
    if step == 0:
        raise VerifyError(_ZERO_STEP)
    if isinstance(step, Poly):
        basics.assert_(arithmetic.ne(builder.size(step), 0), _ZERO_STEP)
    # A longer step takes the same one element, and could wrap round below.
    step = _lesser(builder, _greater(builder, step, -MAX_ELEMENTS), MAX_ELEMENTS)

    # A backward slice is a forward one of the reversed axis, where the index i is -1 - i.
    def forward(bound: Size | Value) -> Size:
        return if_negative(builder, step, -1 - _size(bound), _size(bound))

    low: Size = 0
    high = whole
    if item.start is not None:
        low = _greater(builder, from_start(builder, forward(item.start), whole), 0)
    if item.stop is not None and (stop := forward(item.stop)) != MAX_ELEMENTS:
        high = _lesser(builder, from_start(builder, stop, whole), whole)
        if isinstance(stop, Poly) and high != whole:
            high = _greater(builder, high, 0)  # Far below 0, the subtraction could wrap round.
    span = whole if high - low == whole else _greater(builder, high - low, 0)
    stride = if_negative(builder, step, -step, step)
    count = compute_size(builder, arithmetic.floordiv, span + stride - 1, stride)
    return if_negative(builder, step, whole - 1 - low, low), count, step


def flat_indices(coordinates: Sequence[Value], sizes: Sequence[Size]) -> Value:
    """Row-major offsets from one tensor of indices for each axis, which broadcast together. Each is checked."""
    if len(coordinates) == 1:
        return coordinates[0]  # The gather or scatter checks it.
    wide = [arithmetic.cast(coordinate, dtype=i64) for coordinate in coordinates]
    for coordinate, size in zip(wide, sizes, strict=True):
        basics.assert_(reductions.all_((coordinate >= 0) & (coordinate < size)), indexing.OUT_OF_RANGE, size)
    return reduce(lambda offset, axis: offset * sizes[axis] + wide[axis], range(1, len(wide)), wide[0])


def _merged(x: Value, count: int) -> Value:
    if count > x.rank:
        raise VerifyError(f"{x.type} takes at most {x.rank} indices, found {count}")
    return layout.reshape(x, shape=[product(x.shape[:count]), *x.shape[count:]])


def gather_nd(x: Value, coordinates: Sequence[Value]) -> Value:
    """`x[i, j, ...]`, for tensors of indices into the leading axes. None may be negative."""
    count = len(coordinates)
    return indexing.gather(_merged(x, count), flat_indices(coordinates, x.shape[:count]))


def scatter_nd(x: Value, coordinates: Sequence[Value], values: Value, combine: str = "set") -> Value:
    """`x` with the values merged in, in order, where `gather_nd` would read."""
    count = len(coordinates)
    written = indexing.scatter(_merged(x, count), values, flat_indices(coordinates, x.shape[:count]), combine=combine)
    return layout.reshape(written, shape=x.shape)
