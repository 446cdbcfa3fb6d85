"""The transposed convolution, which spreads each pixel over a window of a larger image."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import tensor
from tfc.dialects.core import Size, Value
from tfc.dialects.nn.convolution import Convolution, convolve
from tfc.dialects.nn.windows import Windows


def convolve_transposed(
    image: Value,
    filter: Value,
    strides: Sequence[int],
    dilations: Sequence[int],
    groups: int,
    starts: Sequence[Size],
    sizes: Sequence[Size],
) -> Value:
    """`sizes` pixels from `starts` of the result. The filter is [*window, outputs of a group, image's channels]."""
    builder, space, window = image.builder, image.shape[1:-1], filter.shape[:-2]
    wholes = [(n - 1) * step + (width - 1) * gap + 1 for n, step, width, gap in zip(space, strides, window, dilations)]
    ends = [whole - start - size for whole, start, size in zip(wholes, starts, sizes)]
    widths = [width for width, step in zip(window, strides) if isinstance(width, int) and width % step == 0]
    shape = (image.shape[0], *sizes, groups * filter.shape[-2])
    if len(widths) == len(window) and set(dilations) == {1}:
        beyond = [(0, tensor.if_negative(builder, end, -end, 0)) for end in ends]
        spread = tensor.pad(_by_phases(image, filter, widths, strides, groups), [(0, 0), *beyond, (0, 0)])
        return tensor.slice(spread, starts=[0, *starts, 0], sizes=shape)
    after = tuple(tensor.if_negative(builder, end, 0, end) for end in ends)
    axes = tuple(range(1, image.rank - 1))
    windows = Windows(axes, space, window, tuple(strides), tuple(dilations), tuple(starts), after)
    return Convolution(windows, groups).image_gradient(filter, image, shape)


def _by_phases(image: Value, filter: Value, window: Sequence[int], strides: Sequence[int], groups: int) -> Value:
    """The pixels at each offset within a stride are a plain convolution, so one with more channels gives them all."""
    count, outputs = len(window), filter.shape[-2]
    taps, inputs = (
        [width // step for width, step in zip(window, strides)],
        tensor.remaining_size(image.builder, filter.shape[-1:], [groups]),
    )
    split = tensor.reshape(filter, shape=[*(n for pair in zip(taps, strides) for n in pair), outputs, groups, inputs])
    tap_axes, phase_axes, last = range(0, 2 * count, 2), range(1, 2 * count, 2), split.rank - 1
    ordered = tensor.transpose(tensor.reverse(split, tap_axes), axes=[*tap_axes, last, last - 1, *phase_axes, last - 2])
    wide = tensor.infer_reshape(ordered, [*taps, inputs, -1])
    phases = convolve(image, wide, padding=[(tap - 1, tap - 1) for tap in taps], groups=groups)
    batch, *places, _ = phases.shape
    parted = tensor.reshape(phases, shape=[batch, *places, groups, *strides, outputs])
    pairs = (axis for at in range(1, count + 1) for axis in (at, at + count + 1))
    woven = tensor.transpose(parted, axes=[0, *pairs, count + 1, parted.rank - 1])
    return tensor.reshape(woven, shape=[batch, *(n * step for n, step in zip(places, strides)), groups * outputs])
