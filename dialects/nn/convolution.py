"""Convolution in any number of dimensions, and its two gradients: each is one contraction over sliding windows.

An image is [batch, *space, channels] and a filter is [*window, channels of a group, output channels].
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from tfc.dialects import tensor
from tfc.dialects.core import (
    Batching,
    Builder,
    Op,
    OpDef,
    Shape,
    Size,
    TensorType,
    Typing,
    Value,
    VerifyError,
    bool_,
    linear_in,
    product,
)
from tfc.dialects.core.attributes import SIZE
from tfc.dialects.core.sizes import divide_exactly, is_nonnegative
from tfc.dialects.nn.windows import ATTRIBUTES, Padding, Windows

PLACES, OFFSETS = "ABCDEF", "abcdef"
# So few channels fill a vector only together with the offsets of a window.
FEW_CHANNELS = 3


@dataclass(frozen=True)
class Convolution:
    """One convolution's geometry, from which any of image, filter and output gives the others' gradients."""

    windows: Windows
    groups: Size

    @staticmethod
    def of(
        builder: Builder,
        image: Shape,
        filter: Shape,
        strides: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
        padding: Padding = "VALID",
        groups: Size | None = None,
    ) -> Convolution:
        """Unless it is given, the number of groups is what the channels evidently make it, or else 1."""
        if len(image) != len(filter) or len(image) < 2:
            raise VerifyError(f"an image and its filter must have one rank, found {list(image)} and {list(filter)}")
        windows = Windows.over(builder, image, range(1, len(image) - 1), filter[:-2], strides, dilations, padding)
        evident = divide_exactly(image[-1], filter[-2])
        return Convolution(windows, groups or (evident if evident and isinstance(evident, int) else 1))

    def apply(self, image: Value, filter: Value) -> Value:
        return conv(image, filter, groups=self.groups, **vars(self.windows))

    def expand(self, image: Value, filter: Value) -> Value:
        terms = _Terms(self, image.builder, filter.shape)
        return _join_channels(
            terms.multiply(terms.patches(image), terms.filter(filter), terms.output_labels), image.rank
        )

    def filter_gradient(self, image: Value, cotangent: Value, shape: Shape) -> Value:
        terms = _Terms(self, image.builder, shape)
        # A depthwise sum is no matrix product, and runs through memory in order only if it goes a row at a time.
        rows = "" if "i" in terms.sizes else terms.image_labels[: max(image.rank - 2, 0)]
        sums = terms.multiply(terms.patches(image), terms.output(cotangent), rows + terms.filter_labels)
        return tensor.reshape(tensor.reduce_sum(sums, axes=range(len(rows))), shape=shape)

    def image_gradient(self, filter: Value, cotangent: Value, shape: Shape) -> Value:
        terms, windows = _Terms(self, filter.builder, filter.shape), self.windows
        cotangent = tensor.expect_shape(cotangent, [*windows.spread(windows.counts, shape)[:-1], filter.shape[-1]])
        is_narrow = isinstance(shape[-1], int) and shape[-1] <= FEW_CHANNELS
        if not is_narrow and (mirror := _mirrored(windows, shape)):
            flipped = tensor.reverse(filter, range(filter.rank - 2))
            patches = mirror.read(terms.output(cotangent)[0]), terms.output_labels + terms.offsets
            grouped = terms.multiply(patches, terms.filter(flipped), terms.image_labels)
        else:
            # Unless they are few, the channels come last, so that both the product and its sums run along them.
            wanted, places = terms.image_labels + terms.offsets, terms.image_labels[: len(shape) - 1]
            made = wanted if is_narrow else places + terms.offsets + terms.labels_of("gi")
            parts = terms.multiply(terms.output(cotangent), terms.filter(filter), made)
            parts = tensor.transpose(parts, axes=[made.index(label) for label in wanted])
            grouped = windows.add_back(parts, (*shape[:-1], *terms.sizes_of("gi")))
        return tensor.expect_shape(_join_channels(grouped, len(shape)), shape)


def _mirrored(windows: Windows, shape: Shape) -> Windows | None:
    """At stride 1, the windows on the output that hold all that each place of the image adds to."""
    reaches = [(size - 1) * dilation for size, dilation in zip(windows.sizes, windows.dilations)]
    before = tuple(reach - margin for reach, margin in zip(reaches, windows.before))
    after = tuple(whole + margin - count for whole, margin, count in zip(shape[1:], windows.before, windows.counts))
    if set(windows.steps) - {1} or not all(map(is_nonnegative, (*before, *after))):
        return None
    return replace(windows, counts=shape[1:-1], before=before, after=after)


def _join_channels(x: Value, rank: int) -> Value:
    return tensor.reshape(x, shape=[*x.shape[: rank - 1], product(x.shape[rank - 1 :])])


Labelled = tuple[Value, str]


class _Terms:
    """The operands of the contractions, with channels split into the group `g` and the input `i` or output `o` in it.

    An axis of size 1 is left out, so that a plain or a depthwise convolution has a long last axis to vectorise.
    """

    def __init__(self, convolution: Convolution, builder: Builder, filter: Shape) -> None:
        self.windows, groups = convolution.windows, convolution.groups
        sizes = {"g": groups, "i": filter[-2], "o": tensor.compute_size(builder, tensor.floordiv, filter[-1], groups)}
        self.sizes = {label: size for label, size in sizes.items() if size != 1 or (groups == 1 and label != "g")}
        places, self.offsets = "n" + PLACES[: len(filter) - 2], OFFSETS[: len(filter) - 2]
        self.image_labels = places + self.labels_of("gi")
        self.output_labels = places + self.labels_of("go")
        self.filter_labels = self.offsets + self.labels_of("igo")

    def labels_of(self, labels: str) -> str:
        return "".join(label for label in labels if label in self.sizes)

    def sizes_of(self, labels: str) -> list[Size]:
        return [self.sizes[label] for label in self.labels_of(labels)]

    def patches(self, image: Value) -> Labelled:
        grouped = tensor.reshape(image, shape=[*image.shape[:-1], *self.sizes_of("gi")])
        return self.windows.read(grouped), self.image_labels + self.offsets

    def filter(self, filter: Value) -> Labelled:
        return tensor.reshape(filter, shape=[*filter.shape[:-2], *self.sizes_of("igo")]), self.filter_labels

    def output(self, output: Value) -> Labelled:
        return tensor.reshape(output, shape=[*output.shape[:-1], *self.sizes_of("go")]), self.output_labels

    @staticmethod
    def multiply(left: Labelled, right: Labelled, result: str) -> Value:
        return tensor.contract(left[0], right[0], spec=f"{left[1]},{right[1]}->{result}")


def _rule(typing: Typing) -> TensorType:
    image, filter, groups, windows = typing.tensor(0), typing.tensor(1), typing.attrs["groups"], Windows.checked(typing)
    typing.same_dtype(0, 1)
    typing.require(image.dtype is not bool_, "the operands must hold numbers")
    typing.require(2 <= image.rank == filter.rank <= len(PLACES) + 2, f"ranks must agree, from 2 to {len(PLACES) + 2}")
    typing.require(windows.axes == tuple(range(1, image.rank - 1)), "`axes` must be all but the first and the last")
    for axis, size in enumerate(windows.sizes):
        typing.expect(1, axis, size)
    if groups == 1:
        typing.agree([(0, image.rank - 1), (1, image.rank - 2)])
    else:
        typing.expect(0, image.rank - 1, groups * filter.shape[-2])
    if isinstance(groups, int) and isinstance(outputs := filter.shape[-1], int):
        typing.require(groups > 0 and outputs % groups == 0, f"{groups} groups must share the output channels evenly")
    return image.with_shape((image.shape[0], *windows.counts, filter.shape[-1]))


def _described(groups: Size, **windows: Any) -> Convolution:
    return Convolution(Windows(**windows), groups)


def _vjp(op: Op, cotangent: Value, position: int) -> Value:
    convolution, (image, filter) = _described(**op.attrs), op.operands
    if position:
        return convolution.filter_gradient(image, cotangent, filter.shape)
    return convolution.image_gradient(filter, cotangent, image.shape)


def _batch(lanes: Batching) -> Value | None:
    """The lanes join the images, if they share the filter."""
    if lanes.batched[1]:
        return None
    merged = conv(tensor.merge_leading(lanes.operands[0], 2), lanes.operands[1], **lanes.attrs)
    return tensor.reshape(merged, shape=(lanes.count, *lanes.shapes[0]))


conv: OpDef = OpDef(
    "nn.conv",
    "the cross-correlation of an image [batch, *space, channels], padded with zeros, with a filter "
    "[*window, channels of a group, output channels]",
    _rule,
    2,
    {**ATTRIBUTES, "groups": SIZE.optional(1)},
    expand=lambda image, filter, **attrs: _described(**attrs).expand(image, filter),
    vjp=_vjp,
    linear=linear_in([0], [1]),
    batch=_batch,
)


def convolve(
    image: Value,
    filter: Value,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    padding: Padding = "VALID",
    groups: Size | None = None,
) -> Value:
    return Convolution.of(image.builder, image.shape, filter.shape, strides, dilations, padding, groups).apply(
        image, filter
    )


def depthwise_as_grouped(filter: Shape) -> Shape:
    """The shape under which a depthwise filter [*window, channels, multiplier] has one group for each channel."""
    return (*filter[:-2], 1, product(filter[-2:]))
