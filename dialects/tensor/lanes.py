"""The batching rules of the primitives: each builds an op for many lanes at once, along a new first axis."""

from __future__ import annotations

import string
from collections.abc import Sequence

from tfc.dialects import tensor
from tfc.dialects.core import Batching, Shape, Size, Value, i64, product


def _with_rank(x: Value, rank: int) -> Value:
    """A batched value with 1s after its lane axis, so that each lane has this rank."""
    return tensor.expand_dims(x, *range(1, rank + 2 - x.rank))


def elementwise(lanes: Batching) -> Value:
    (shape,), pairs = lanes.shapes, list(zip(lanes.operands, lanes.batched))
    own = [x for x, is_batched in pairs if is_batched]
    split = own[0].made_by(tensor.reshape) if len(own) == 1 and shape and own[0].shape[1:] == shape else None
    is_tall = split and split.operands[0].shape == (lanes.count * shape[0], *shape[1:])
    if split and is_tall and all(is_batched or x.rank < len(shape) for x, is_batched in pairs):
        # In a tall product's own shape, a bias can be added as the product is made.
        operands = [split.operands[0] if is_batched else x for x, is_batched in pairs]
    else:
        operands = [_with_rank(x, len(shape)) if is_batched else x for x, is_batched in pairs]
    return tensor.reshape(lanes.definition(*operands, **lanes.attrs), shape=(lanes.count, *shape))


def broadcast(lanes: Batching) -> Value:
    shape = lanes.attrs["shape"]
    return tensor.broadcast(_with_rank(lanes.operands[0], len(shape)), shape=(lanes.count, *shape))


def reshape(lanes: Batching) -> Value:
    return tensor.reshape(lanes.operands[0], shape=(lanes.count, *lanes.attrs["shape"]))


def transpose(lanes: Batching) -> Value:
    return tensor.transpose(lanes.operands[0], axes=[0, *(axis + 1 for axis in lanes.attrs["axes"])])


def spare_label(spec: str) -> str:
    return next(label for label in string.ascii_letters if label not in spec)


def contract(lanes: Batching) -> Value:
    spec, operands = lanes.attrs["spec"], list(lanes.operands)
    *words, result = tensor.labels(spec)
    side = lanes.batched.index(True)
    if not all(lanes.batched) and result and words[side][:1] == result[0] and result[0] not in words[1 - side]:
        # The lanes join the rows, so that the product is tall however few rows each lane has.
        operands[side] = tensor.merge_leading(operands[side], 2)
        return tensor.reshape(tensor.contract(*operands, spec=spec), shape=(lanes.count, *lanes.shapes[0]))
    lane = spare_label(spec)
    sides = [(x, lane * is_batched + word) for x, is_batched, word in zip(operands, lanes.batched, words)]
    # The lanes are the product's rows, and what they share is the operand to pack.
    (x, left), (y, right) = sides if side == 0 else reversed(sides)
    return tensor.contract(x, y, spec=f"{left},{right}->{lane}{result}")


def _leading(lanes: Batching) -> dict[str, object]:
    """The attributes of a slice or an update that takes all of the lanes."""
    steps = lanes.attrs["steps"]
    return {**lanes.attrs, "starts": (0, *lanes.attrs["starts"]), "steps": steps and (1, *steps)}


def _indexed(lanes: Batching, sizes: Shape) -> tuple[int, Value]:
    """For a slice whose start differs by lane: how many leading axes it cuts, and its offsets within those axes."""
    x, starts = lanes.operands[0], lanes.attrs["starts"]
    whole, steps = x.shape[x.rank - len(sizes) :], lanes.attrs["steps"] or [1] * len(sizes)
    cut = 1 + max(axis for axis, span in enumerate(zip(starts, sizes, steps)) if span != (0, whole[axis], 1))

    def along(axis: int, start: Size | Value) -> Value:
        first = tensor.along_rows(start, cut + 1) if isinstance(start, Value) else start
        return tensor.add(tensor.positions(x.builder, sizes[axis], axis + 1, cut + 1) * steps[axis], first)

    return cut, tensor.flat_indices([along(axis, starts[axis]) for axis in range(cut)], whole[:cut])


def _merged(x: Value, first: int, count: int) -> Value:
    end = first + count
    return tensor.reshape(x, shape=[*x.shape[:first], product(x.shape[first:end]), *x.shape[end:]])


def _moves(starts: Sequence[Size | Value]) -> bool:
    return any(isinstance(start, Value) for start in starts)


def slice_(lanes: Batching) -> Value:
    (x,), sizes = lanes.operands, lanes.attrs["sizes"]
    if not _moves(lanes.attrs["starts"]):
        return tensor.slice(x, **{**_leading(lanes), "sizes": (lanes.count, *sizes)})
    (cut, offsets), lead = _indexed(lanes, sizes), int(lanes.batched[0])
    return tensor.gather(_merged(x, lead, cut), offsets, axis=lead, batch=lead)


def update(lanes: Batching) -> Value:
    x, values = lanes.stacked(0), lanes.stacked(1)
    if not _moves(lanes.attrs["starts"]):
        return tensor.update(x, values, **_leading(lanes))
    cut, offsets = _indexed(lanes, values.shape[1:])
    written = tensor.scatter(_merged(x, 1, cut), values, offsets, axis=1, batch=1, combine=lanes.attrs["combine"])
    return tensor.reshape(written, shape=x.shape)


def gather(lanes: Batching) -> Value:
    (x, indices), axis, batch = lanes.operands, lanes.attrs["axis"], lanes.attrs["batch"]
    if lanes.batched[0]:
        return scatter(lanes)
    return tensor.move_axis(tensor.gather(x, tensor.move_axis(indices, 0, batch), **lanes.attrs), axis, 0)


def scatter(lanes: Batching) -> Value:
    """Also the rule of a gather from a batched tensor. Indices that all lanes share stay as they are."""
    *data, last = range(len(lanes.operands))
    goes_along = lanes.batched[last] or lanes.attrs["batch"] > 0
    attrs = {**lanes.attrs, "axis": lanes.attrs["axis"] + 1, "batch": lanes.attrs["batch"] + goes_along}
    indices = lanes.stacked(last) if goes_along else lanes.operands[last]
    return lanes.definition(*map(lanes.stacked, data), indices, **attrs)


def assertion(lanes: Batching) -> Sequence[Value]:
    """The message shows the numbers of the first lane that fails."""
    holds, builder = lanes.stacked(0), lanes.operands[0].builder
    numbers = tensor.arange(builder, lanes.count)

    def at_fault(shown: Value) -> Value:
        first = tensor.reduce_min(tensor.select(holds, builder.constant(lanes.count, i64), numbers), axes=[0])
        return tensor.reduce_sum(tensor.select(tensor.eq(numbers, first), shown, 0), axes=[0])

    shown = [at_fault(x) if is_batched else x for x, is_batched in zip(lanes.operands[1:], lanes.batched[1:])]
    return builder.emit(lanes.definition, [tensor.all_(holds), *shown], lanes.attrs)
