"""Resizing, sampling, blocks and detection."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

from tfc.dialects import ad, image, scans, tensor
from tfc.dialects.core import Size, Value, as_size, f32, i64
from tfc.dialects.image.boxes import OUT
from tfc.frontends.onnx.nodes import Node, converts, settled
from tfc.frontends.onnx.ops.convolution import channels_first, channels_last

TRANSFORMS = (
    *("asymmetric", "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel"),
    *("align_corners", "tf_half_pixel_for_nn", "tf_crop_and_resize"),
)
ROUNDINGS: dict[str, Callable[[Value], Value]] = {
    "floor": tensor.floor,
    "ceil": tensor.ceil,
    "round_prefer_floor": lambda at: tensor.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: tensor.floor(at + 0.5),
}


def _floats(value: Value, count: int) -> list[Value]:
    vector = tensor.reshape(tensor.cast(settled(value), dtype=f32), shape=[count])
    return [tensor.row(vector if vector.constant is not None else ad.stop(vector), at) for at in range(count)]


def _scaled(size: Size, scale: Value, rounding: float = 0) -> Size:
    if scale.constant is not None and float(scale.constant).is_integer():
        return size * int(scale.constant)
    return as_size(tensor.cast(scale * size + rounding, dtype=i64))


def _targets(node: Node, old: Sequence[Size], scales: Value | None, sizes: Value | None) -> list[tuple[Size, Value]]:
    """The new size and the scale of each axis."""
    builder = node.builder
    if sizes is None or sizes.shape == (0,):
        factors = _floats(scales or builder.constant(node.attr("scales"), f32), len(old))
        return [(_scaled(size, factor), factor) for size, factor in zip(old, factors)]
    new = node.sizes(sizes, len(old))
    factors = [builder.constant(1, f32) if a == b else builder.constant(b, f32) / a for a, b in zip(old, new)]
    policy = node.option("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    if policy == "stretch":
        return list(zip(new, factors))
    common = reduce(tensor.minimum if policy == "not_larger" else tensor.maximum, factors)
    return [(_scaled(size, common, 0.5), common) for size in old]


def _centres(transform: str, old: Size, new: Size, scale: Value, region: Sequence[Value]) -> Value:
    """Where each new pixel lies among the old ones."""
    places, is_several = tensor.ramp(scale.builder, new, f32), scale.builder.size(new) > 1
    if transform == "asymmetric":
        return places / scale
    if transform == "align_corners":
        return tensor.select(is_several, places * (old - 1) / (new - 1), 0)
    if transform == "tf_crop_and_resize":
        start, end = region
        spaced = start * (old - 1) + places * (end - start) * (old - 1) / (new - 1)
        return tensor.select(is_several, spaced, 0.5 * (start + end) * (old - 1))
    centres = (places + 0.5) / scale
    if transform == "half_pixel_symmetric":
        return (centres - 0.5) + (1 - tensor.div(new, scale * old)) * 0.5 * old
    if transform == "pytorch_half_pixel":
        return tensor.select(is_several, centres - 0.5, 0)
    return centres - 0.5 if transform == "half_pixel" else centres


def _resample(node: Node, mode: str, x: Value, axis: int, centres: Value, scale: Value) -> Value:
    if mode == "nearest" and node.version < 11:
        return image.take(x, axis, tensor.select(scale < 1, tensor.ceil(centres), tensor.floor(centres)))
    if mode == "nearest":
        return image.take(x, axis, ROUNDINGS[node.option("nearest_mode", *ROUNDINGS)](centres))
    slope, excludes = node.attr("cubic_coeff_a"), bool(node.attr("exclude_outside"))
    if node.attr("antialias"):
        radius, weight = (2, partial(image.keys, slope)) if mode == "cubic" else image.FILTERS["triangle"]
        return image.antialiased(x, axis, centres, radius, weight, 1 / tensor.minimum(scale, 1), excludes)
    return image.cubic(x, axis, centres, slope, excludes) if mode == "cubic" else image.linear(x, axis, centres)


@converts("Resize", "Upsample", widens=True)
def _resize(node: Node, given: Value, *settings: Value | None) -> Value:
    roi, scales, sizes = [*[None] * (node.version < 11), *settings, None, None, None][:3]
    axes = node.axes(node.attr("axes") or range(given.rank), given.rank)
    mode, transform = (
        node.option("mode", "nearest", "linear", "bilinear", "cubic"),
        node.option("coordinate_transformation_mode", *TRANSFORMS),
    )
    crops = transform == "tf_crop_and_resize"
    region = _floats(roi, 2 * len(axes)) if crops and roi else []
    targets = _targets(node, [given.shape[axis] for axis in axes], scales, sizes)
    x = given if given.dtype.is_float or mode == "nearest" else tensor.cast(given, dtype=f32)
    order = [0, *range(2, x.rank), 1] if x.rank > 2 else list(range(x.rank))
    x, inside = tensor.transpose(x, axes=order), node.builder.constant(True)
    for at, (axis, (new, scale)) in reversed(list(enumerate(zip(map(order.index, axes), targets)))):
        old = x.shape[axis]
        if crops or new != old or scale.constant != 1:
            centres = _centres(transform, old, new, scale, region[at :: len(axes)])
            x = _resample(node, mode, x, axis, centres, scale)
            if crops:
                inside &= tensor.along_rows((centres >= 0) & (centres <= old - 1), x.rank - axis)
    x = tensor.select(inside, x, node.attr("extrapolation_value", 0))
    if x.dtype is not given.dtype and node.attr("antialias"):
        x = tensor.round_(x)
    return tensor.transpose(tensor.cast(x, dtype=given.dtype), axes=[order.index(axis) for axis in range(x.rank)])


@converts("GridSample", widens=True)
def _grid_sample(node: Node, x: Value, grid: Value) -> Value:
    """The last axis of the grid holds positions from -1 to 1, along the image's axes in reverse."""
    mode = node.option("mode", "linear", "bilinear", "nearest", "cubic", "bicubic").removeprefix("bi")
    count, aligns = x.rank - 2, bool(node.attr("align_corners"))
    grid, positions = tensor.expect_shape(grid, [x.shape[0], *grid.shape[1:-1], count]), []
    for axis, size in enumerate(x.shape[2:]):
        at = tensor.row(grid, count - 1 - axis, grid.rank - 1) + 1
        positions.append(at / 2 * (size - 1) if aligns else (at * size - 1) / 2)
    outside = node.option("padding_mode", "zeros", "border", "reflection")
    images = channels_last(x if x.dtype.is_float else tensor.cast(x, dtype=grid.dtype))
    return channels_first(tensor.cast(image.sample(images, positions, mode, outside, aligns), dtype=x.dtype))


@converts("AffineGrid", widens=True)
def _affine_grid(node: Node, matrices: Value, shape: Value) -> Value:
    space = node.sizes(shape)[2:]
    coordinates = [tensor.full(node.builder, space, 1, matrices.dtype)]
    for axis, size in enumerate(space):
        places = tensor.along_rows(tensor.ramp(node.builder, size, matrices.dtype), len(space) - axis)
        span = tensor.maximum(node.builder.constant(size - 1, matrices.dtype), 1)
        spaced = 2 * places / span if node.attr("align_corners") else (2 * places + 1) / size
        coordinates.insert(0, tensor.broadcast_to(spaced - 1, space))
    return tensor.einsum("nij,j...->n...i", matrices, tensor.stack(coordinates))


@converts("RoiAlign", widens=True)
def _roi_align(node: Node, x: Value, boxes: Value, which: Value) -> Value:
    node.require_rank(x, 4)
    is_centred = node.option("coordinate_transformation_mode", "output_half_pixel", "half_pixel") == "half_pixel"
    scaled = tensor.expect_shape(boxes, [which.shape[0], 4]) * node.attr("spatial_scale") - 0.5 * is_centred
    left, top, right, bottom = (tensor.row(scaled, column, 1) for column in range(4))
    extents = [extent if is_centred else tensor.maximum(extent, 1) for extent in (bottom - top, right - left)]
    sizes, takes_maximum = (
        [node.attr("output_height"), node.attr("output_width")],
        node.option("mode", "avg", "max") == "max",
    )
    pooled = image.align_regions(
        channels_last(x), which, [top, left], extents, sizes, node.attr("sampling_ratio"), takes_maximum
    )
    return channels_first(pooled)


@converts("DepthToSpace", "SpaceToDepth")
def _move_blocks(node: Node, x: Value) -> Value:
    node.require_rank(x, 4)
    move = image.depth_to_space if node.op == "DepthToSpace" else image.space_to_depth
    return channels_first(move(channels_last(x), node.attr("blocksize"), node.option("mode", "DCR", "CRD") == "CRD"))


@converts("NonMaxSuppression")
def _suppress(
    node: Node,
    boxes: Value,
    scores: Value,
    limit: Value | None = None,
    most: Value | None = None,
    least: Value | None = None,
) -> Value:
    """A row of (batch, class, box) for each pick."""
    node.require_rank(scores, 3)
    boxes, scores = ad.stop(tensor.expect_shape(boxes, [scores.shape[0], scores.shape[2], 4])), ad.stop(scores)
    if node.attr("center_point_box"):
        centres, extents = tensor.split(boxes, 2, [2, 2])
        boxes = tensor.concat(centres - extents / 2, centres + extents / 2, axis=2)
    room = as_size(tensor.clamp(node.builder.size(node.size(limit) if limit else 0), 0, scores.shape[2]))
    overlaps = partial(image.box_overlaps, tensor.broadcast_to(tensor.expand_dims(boxes, 1), [*scores.shape, 4]))
    bounds = [node.scalar(given) if given else default for given, default in ((most, 0), (least, -math.inf))]
    indices, picked, _ = image.suppress(scores, overlaps, room, *bounds)
    kept = scans.nonzero(tensor.flatten(picked > OUT))
    return tensor.stack([*tensor.unravel(kept, picked.shape)[:2], tensor.gather(tensor.flatten(indices), kept)], 1)
