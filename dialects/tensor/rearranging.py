"""Rearrangements that are a few primitives each: reshaping with -1, splitting, rolling, and padding from the edges."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from tfc.dialects.core import Builder, Poly, Size, Value, as_size, i64, product
from tfc.dialects.core.sizes import divide_exactly
from tfc.dialects.tensor import arithmetic, basics, derived, indexing, layout, shapes, subscripts


def remaining_size(builder: Builder, shape: Sequence[Size], known: Sequence[Size]) -> Size:
    """The size that stands for -1. Equal sizes cancel first. If a known size is 0, all zeros count as 1."""
    left, divisor = list(shape), []
    for size in known:
        if size in left:
            left.remove(size)
        else:
            divisor.append(size)
    if 0 not in (*known, *left) and (quotient := divide_exactly(product(left), product(divisor))) is not None:
        return quotient

    def without_zeros(sizes: Sequence[Size]) -> Size:
        return product([shapes.compute_size(builder, arithmetic.maximum, size, 1) for size in sizes])

    count = product(left)
    if not all(isinstance(size, int) and size for size in divisor) or 0 in known:
        is_empty = arithmetic.eq(builder.size(product(known)), 0)
        count = as_size(arithmetic.select(is_empty, builder.size(without_zeros(left)), builder.size(count)))
    return shapes.compute_size(builder, arithmetic.floordiv, count, without_zeros(divisor))


def infer_reshape(x: Value, shape: list[Size]) -> Value:
    """One of the sizes may be -1."""
    builder = x.builder
    if -1 in shape:
        free = shape.index(-1)
        before, after = shape[:free], shape[free + 1 :]
        shape = [*before, remaining_size(builder, x.shape, before + after), *after]
    elif product(shape) != product(x.shape):
        # A size that comes from data may turn out to be -1.
        shape = [
            size
            if size in x.shape or shapes.never_negative(size)
            else subscripts.if_negative(
                builder, size, remaining_size(builder, x.shape, shape[:at] + shape[at + 1 :]), size
            )
            for at, size in enumerate(shape)
        ]
    return layout.reshape(x, shape=shape)


def squeeze_all(x: Value) -> Value:
    """`x` without its axes of the size 1. The rank is static, so a size that is 1 only at run time is an error."""
    for axis, size in enumerate(x.shape):
        if isinstance(size, Poly):
            message = f"Squeeze lists no axes, and axis {axis} is 1 only at run time; give that size in inputs="
            basics.assert_(arithmetic.ne(x.builder.size(size), 1), message)
    return layout.reshape(x, shape=[size for size in x.shape if size != 1])


def split(x: Value, axis: int, counts: Sequence[Size]) -> list[Value]:
    x = basics.expect(x, axis=axis, size=sum(counts))
    starts = itertools.accumulate([0, *counts])
    return [indexing.slice_axis(x, axis, start, count) for start, count in zip(starts, counts)]


def roll(x: Value, axis: int, shift: Size) -> Value:
    """`x` moved along an axis, with what leaves at the end coming in at the start."""
    whole = x.shape[axis]
    moved = shapes.compute_size(
        x.builder, arithmetic.mod, shift, shapes.compute_size(x.builder, arithmetic.maximum, whole, 1)
    )
    return layout.concat(*reversed(split(x, axis, [whole - moved, moved])), axis=axis)


def fold_inside(places: Value, whole: Size, mode: str) -> Value:
    """Which element each place shows, on an axis that goes on past its ends in one of NumPy's modes of padding."""
    if mode == "edge":
        return derived.clamp(places, 0, whole - 1)
    period = {"wrap": whole, "symmetric": 2 * whole, "reflect": 2 * whole - 2}[mode]
    phase = places % arithmetic.maximum(places.builder.size(period), 1)
    return arithmetic.select(phase < whole, phase, arithmetic.sub(period - int(mode == "symmetric"), phase))


def pad_from_edges(x: Value, widths: Sequence[tuple[Size, Size]], mode: str) -> Value:
    """`x` with margins of its own elements: the mode is "edge", "wrap", "symmetric" or "reflect"."""
    for axis, (before, after) in enumerate(widths):
        if (before, after) != (0, 0):
            places = basics.arange(x.builder, before + x.shape[axis] + after) - before
            x = indexing.gather(x, fold_inside(places, x.shape[axis], mode), axis=axis)
    return x


def reverse_sequences(x: Value, lengths: Value, batch: int, time: int) -> Value:
    """Reverses the first `lengths[i]` times of each sequence i, and leaves the rest."""
    order = [batch, time, *(axis for axis in range(x.rank) if axis not in (batch, time))]
    steps, ends = basics.arange(x.builder, x.shape[time]), layout.expand_dims(arithmetic.cast(lengths, dtype=i64), 1)
    sources = arithmetic.select(steps < ends, ends - 1 - steps, steps)
    gathered = indexing.gather(layout.transpose(x, axes=order), sources, axis=1, batch=1)
    return layout.transpose(gathered, axes=[order.index(axis) for axis in range(x.rank)])
