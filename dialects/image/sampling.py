"""Reading images [batch, *space, channels] between their pixels, in any number of dimensions."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import reduce

from tfc.dialects import nn, scf, tensor
from tfc.dialects.core import Size, Value, as_size, i64, product
from tfc.dialects.image.filters import keys
from tfc.dialects.image.resampling import clamped, take


def _reflected(at: Value, size: Size, from_centres: bool) -> Value:
    """Mirrors a position in the outer pixels' centres, or else in their edges, until it lies between them."""
    low, span = (0.0, size - 1) if from_centres else (-0.5, size)
    width = at.builder.constant(span, at.dtype)
    phase = tensor.abs_(at - low) % (2 * width)
    return tensor.select(width > 0, tensor.select(phase > width, 2 * width - phase, phase) + low, 0)


def _taps(at: Value, size: Size, mode: str, outside: str, from_centres: bool) -> list[tuple[Value, Value]]:
    """The index and the weight of each pixel that a position reads along one axis."""

    def inside(at: Value) -> Value:
        return tensor.clamp(_reflected(at, size, from_centres) if outside == "reflection" else at, 0, size - 1)

    if mode != "cubic" and outside != "zeros":
        at = inside(at)
    below = tensor.floor(at)
    if mode == "nearest":
        taps = [(tensor.round_(at), at.builder.constant(1, at.dtype))]
    elif mode == "linear":
        taps = [(below, 1 - (at - below)), (below + 1, at - below)]
    else:
        taps = [(below + offset, keys(-0.75, tensor.abs_(at - below - offset))) for offset in (-1, 0, 1, 2)]
    if outside == "zeros":
        return [(clamped(tap, size), tensor.select((tap >= 0) & (tap < size), weight, 0)) for tap, weight in taps]
    return [(clamped(inside(tap) if mode == "cubic" else tap, size), weight) for tap, weight in taps]


def sample(images: Value, positions: Sequence[Value], mode: str, outside: str, from_centres: bool = False) -> Value:
    """The pixels at positions [batch, ...], of which there is one tensor for each axis of space.

    The mode is "nearest", "linear" or "cubic". Outside, there are "zeros", or the "border", or its "reflection".
    """
    space, terms = images.shape[1:-1], []
    flat = tensor.reshape(images, shape=[images.shape[0], product(space), images.shape[-1]])
    for corner in itertools.product(
        *(_taps(at, size, mode, outside, from_centres) for at, size in zip(positions, space))
    ):
        offsets = reduce(tensor.add, [index * product(space[axis + 1 :]) for axis, (index, _) in enumerate(corner)])
        weight = tensor.cast(reduce(tensor.mul, [weight for _, weight in corner]), dtype=images.dtype)
        terms.append(
            tensor.scale(tensor.gather(flat, offsets, axis=1, batch=1), tensor.expand_dims(weight, weight.rank))
        )
    return reduce(tensor.add, terms)


def _bin_taps(start: Value, extent: Value, bins: int, samples: int, size: Size) -> tuple[Value, Value]:
    """The pixels that evenly spaced samples in each bin read, and their weights, as [bins, samples, 2]."""
    builder, step = start.builder, extent / bins
    count = samples or as_size(tensor.maximum(tensor.cast(tensor.ceil(step), dtype=i64), 0))
    firsts = tensor.expand_dims(start + tensor.ramp(builder, bins, start.dtype) * step, 1)
    at = firsts + (tensor.ramp(builder, count, start.dtype) + 0.5) * step / count
    is_near, at = (at >= -1) & (at <= size), tensor.clamp(at, 0, size - 1)
    below = tensor.floor(at)
    weights = [tensor.select(is_near, weight, 0) for weight in (1 - (at - below), at - below)]
    return tensor.stack([below, below + 1], 2), tensor.stack(weights, 2)


def align_regions(
    images: Value,
    which: Value,
    starts: Sequence[Value],
    extents: Sequence[Value],
    sizes: Sequence[int],
    samples: int,
    takes_maximum: bool,
) -> Value:
    """Pools region i of `images[which[i]]` into a grid of bins. With no `samples`, a bin has about one a pixel."""
    builder = images.builder

    def pool(region: Value, pooled: Value) -> list[Value]:
        (rows, down), (columns, across) = (
            _bin_taps(tensor.row(start, region), tensor.row(extent, region), bins, samples, size)
            for start, extent, bins, size in zip(starts, extents, sizes, images.shape[1:3])
        )
        pixels = take(take(tensor.row(images, tensor.row(which, region)), 0, rows), 3, columns)
        terms = pixels * (tensor.along_rows(down, 7) * tensor.along_rows(across, 4))
        count, inner = builder.size(rows.shape[1] * columns.shape[1]), [1, 2, 4, 5]
        if takes_maximum:
            result = tensor.reduce_max(terms, axes=inner)
        else:
            result = tensor.reduce_sum(terms, axes=inner) / tensor.cast(tensor.maximum(count, 1), dtype=terms.dtype)
        return [tensor.update_row(pooled, region, tensor.select(count > 0, result, 0))]

    empty = tensor.full(builder, [which.shape[0], *sizes, images.shape[3]], 0, images.dtype)
    return scf.for_(builder.size(0), builder.size(which.shape[0]), [empty], pool)[0]


def convolve_deformed(
    convolution: nn.Convolution, images: Value, filter: Value, offsets: Value, mask: Value | None, shares: int
) -> Value:
    """A convolution in which each tap of each window is moved by an offset, and scaled by a mask.

    The channels of `offsets` run through `shares` equal shares of the image's channels, the taps, and the axes.
    """
    builder, windows, count = images.builder, convolution.windows, images.rank - 2
    grid, taps = (images.shape[0], *windows.counts), product(windows.sizes)
    offsets = tensor.reshape(offsets, shape=[*grid, shares, taps, count])
    within, positions = tensor.unravel(tensor.arange(builder, taps), windows.sizes), []
    for axis in range(count):
        first = tensor.positions(builder, grid[axis + 1], axis, count + 2) * windows.steps[axis] - windows.before[axis]
        regular = tensor.cast(first + within[axis] * windows.dilations[axis], dtype=images.dtype)
        positions.append(regular + tensor.row(offsets, axis, count + 3))
    parts = tensor.split(images, count + 1, [tensor.remaining_size(builder, images.shape[-1:], [shares])] * shares)
    read = [
        sample(part, [tensor.row(at, share, count + 1) for at in positions], "linear", "zeros")
        for share, part in enumerate(parts)
    ]
    patches = tensor.stack(read, count + 2)
    if mask:
        patches *= tensor.move_axis(tensor.reshape(mask, shape=[*grid, shares, taps, 1]), count + 1, count + 2)
    rows = tensor.reshape(patches, shape=[product(grid), taps, images.shape[-1]])
    sums = nn.convolve(rows, tensor.reshape(filter, shape=[taps, *filter.shape[-2:]]), groups=convolution.groups)
    return tensor.reshape(sums, shape=[*grid, filter.shape[-1]])
