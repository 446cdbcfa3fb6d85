"""The layout that the looping methods work in, and their vocabulary.

A method sees one matrix, `[rows, columns]`, or else many small ones as `[rows, columns, lanes]`. The same code serves
both, since whatever it computes for each matrix broadcasts along that last axis, where the vectors then run.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tfc.dialects import scf, tensor
from tfc.dialects.core import Body, Size, TensorType, Value, as_size, product

BLOCK = 32
"""So many rows or columns are done one by one, and the rest of the matrix then catches up by products."""

MIN_LANES = 4
LANE_STEP = 16
LANE_ELEMENTS = 4096
"""Small matrices go across the lanes in groups of about this many elements, which stay in the nearest cache."""

Index = Size | tuple[Size, Size] | None
"""Along one axis: a position, which drops the axis; a start and a count; or None for all of it."""


def is_small(x: Value, limit: int = BLOCK, axes: slice = slice(-2, None)) -> bool:
    return all(isinstance(size, int) and size <= limit for size in x.shape[axes])


def over_stack(
    method: Body, operands: Sequence[Value], types: Sequence[TensorType], has_lanes: bool = True
) -> list[Value]:
    """Runs a method on each matrix of some stacks. `types` has the results' types for one matrix."""
    builder, stack = operands[0].builder, operands[0].shape[:-2]
    count = product(stack)

    def run(matrices: Sequence[Value], *lanes: Size) -> list[Value]:
        return [tensor.expect_shape(x, [*type.shape, *lanes]) for x, type in zip(method(*matrices), types, strict=True)]

    if count == 1:
        results = run([tensor.reshape(x, shape=x.shape[-2:]) for x in operands])
        return [tensor.reshape(x, shape=[*stack, *x.shape]) for x in results]

    flat = [tensor.reshape(x, shape=[count, *x.shape[-2:]]) for x in operands]
    lanes = _lane_count(operands, count) if has_lanes else 1

    def group(index: Value) -> list[Value]:
        if lanes == 1:
            return [tensor.expand_dims(x, 0) for x in run([tensor.row(x, index) for x in flat])]
        # The last group is filled up with copies of the last matrix.
        members = tensor.minimum(index * lanes + tensor.arange(builder, lanes), count - 1)
        results = run([tensor.move_axis(tensor.gather(x, members), 0, 2) for x in flat], lanes)
        return [tensor.move_axis(x, x.rank - 1, 0) for x in results]

    def trip(index: Value, *results: Value) -> list[Value]:
        return [put(whole, x, (as_size(index) * lanes, lanes)) for whole, x in zip(results, group(index))]

    groups = tensor.compute_size(builder, tensor.floordiv, count + lanes - 1, lanes)
    blank = [tensor.full(builder, [groups * lanes, *type.shape], 0, type.dtype) for type in types]
    filled = builder.emit(scf.for_op, [builder.size(0), builder.size(groups), *blank], {"parallel": True}, [trip])
    return [tensor.reshape(part(x, (0, count)), shape=[*stack, *x.shape[1:]]) for x in filled]


def _lane_count(operands: Sequence[Value], count: Size) -> int:
    if not all(map(is_small, operands)) or (isinstance(count, int) and count < MIN_LANES):
        return 1
    elements = sum(product(x.shape[-2:]) for x in operands)
    assert isinstance(elements, int)
    lanes = max(LANE_ELEMENTS // max(elements, 1) // LANE_STEP, 1) * LANE_STEP
    return min(lanes, count) if isinstance(count, int) else lanes


def _spans(x: Value, indices: Sequence[Index]) -> tuple[list[Size], list[Size]]:
    spans = [
        (0, size) if index is None else index if isinstance(index, tuple) else (index, 1)
        for size, index in zip(x.shape, [*indices, *[None] * x.rank])
    ]
    return [start for start, _ in spans], [count for _, count in spans]


def _dropped(indices: Sequence[Index]) -> list[int]:
    return [axis for axis, index in enumerate(indices) if index is not None and not isinstance(index, tuple)]


def part(x: Value, *indices: Index) -> Value:
    starts, sizes = _spans(x, indices)
    return tensor.squeeze(tensor.slice(x, starts=starts, sizes=sizes), *_dropped(indices))


def put(x: Value, values: Value, *indices: Index, combine: str = "set") -> Value:
    starts, sizes = _spans(x, indices)
    values = tensor.expect_shape(tensor.expand_dims(values, *_dropped(indices)), sizes)
    return tensor.update(x, values, starts=starts, combine=combine)


def flipped(x: Value) -> Value:
    """The transpose."""
    return tensor.move_axis(x, 0, 1)


def beside(vector: Value) -> Value:
    """A vector as a column, to broadcast against a matrix."""
    return tensor.expand_dims(vector, 1)


def places(x: Value, axis: int = 0) -> Value:
    """The positions along an axis, to broadcast against `x`."""
    return tensor.positions(x.builder, x.shape[axis], axis, x.rank)


def blank(matrix: Value, *shape: Size, real: bool = False) -> Value:
    """Zeros of a shape, in the matrix's lanes."""
    dtype = matrix.dtype.real if real else matrix.dtype
    return tensor.full(matrix.builder, [*shape, *matrix.shape[2:]], 0, dtype)


def times(spec: str, x: Value, y: Value) -> Value:
    """A contraction, in each lane."""
    if x.rank > spec.index(","):
        spec = spec.replace(",", "z,").replace("->", "z->") + "z"
    return tensor.contract(x, y, spec=spec)


def repeat(count: Size, initial: Sequence[Value], step: Body) -> Sequence[Value]:
    """`step(index, *carries)` gets its index as a size."""
    builder = initial[0].builder
    return scf.for_(builder.size(0), builder.size(count), initial, lambda at, *carries: step(as_size(at), *carries))


def in_blocks(total: Size, initial: Sequence[Value], step: Body, backwards: bool = False) -> Sequence[Value]:
    """Covers the positions below `total` by `step(start, count, *carries)`."""
    builder = initial[0].builder
    if isinstance(total, int) and total <= BLOCK:
        return step(0, total, *initial)
    blocks = tensor.compute_size(builder, tensor.floordiv, total + BLOCK - 1, BLOCK)

    def block(number: Size, *carries: Value) -> Sequence[Value]:
        start = (blocks - 1 - number if backwards else number) * BLOCK
        is_even = isinstance(total, int) and total % BLOCK == 0
        count = BLOCK if is_even else tensor.compute_size(builder, tensor.minimum, BLOCK, total - start)
        return step(start, count, *carries)

    return repeat(blocks, initial, block)


def less(x: Value, depth: Size, amount: Callable[[], Value]) -> Value:
    """`x` less a product of that depth, which is not built if it is evidently empty."""
    return x if depth == 0 else x - amount()
