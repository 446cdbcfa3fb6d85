"""Groups: kernels that can run together, a block of rows at a time.

To cut a kernel into `rows` is to cut its points, in order, into that many equal parts. A tensor is cut in the same way.
In a group, a kernel's row r reads only row r of what the others write. The one exception is a halo.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, takewhile
from operator import mul
from typing import NamedTuple

from tfc.dialects.core import (
    Attrs,
    Body,
    Builder,
    Module,
    Op,
    OpDef,
    Region,
    Shape,
    Size,
    Symbol,
    Type,
    Typing,
    Value,
    VerifyError,
    always,
    as_size,
)
from tfc.dialects.core import product as product_of
from tfc.dialects.core.attributes import SIZE, SIZES
from tfc.dialects.core.sizes import divide_exactly, is_nonnegative, substitute, symbols
from tfc.dialects.kernel.nest import coefficient, offset_of
from tfc.dialects.kernel.ops import LOADS, make, update
from tfc.dialects.kernel.products import product


class Halo(NamedTuple):
    """How a group's second kernel slides a window down the result of its first, the lead, which has rows of its own.

    The group's rows are images of `height` rows, and the lead's are images of `lead_height`. Row r of an image reads
    the lead's from `r * step + low` to below `r * step + high`, as far as they are in the image.
    """

    height: Size
    lead_height: Size
    step: Size
    low: Size
    high: Size


def is_kernel(op: Op) -> bool:
    return op.definition in (make, update, product)


def written_over(op: Op) -> Value | None:
    """The tensor that a kernel's result is a new version of."""
    return op.operands[0] if op.operands and op.definition in (update, product) else None


def inherited(op: Op) -> dict[Value, Value]:
    """For each result of a kernel that is to lie in an operand's memory, that operand."""
    return {op.results[position]: operand for position, operand in zip(op.attrs.get("reuses", (0,)), op.operands)}


def cover(extents: Shape, rows: Size) -> tuple[int, Size] | None:
    """The fewest leading axes that hold a whole number of points for each row, and that number."""
    for count, points in enumerate(accumulate(extents, mul, initial=1)):
        if (scale := divide_exactly(points, rows)) is not None:
            return count, scale
    return None


@dataclass(frozen=True)
class Space:
    """The points that one region of a kernel runs over. Only the first `leading` axes can be cut."""

    body: Region
    extents: Shape
    leading: int

    @staticmethod
    def of(op: Op) -> list[Space]:
        attrs, extents = op.attrs, op.attrs["extents"]
        if op.definition is product:
            leading = len(extents) - 2 if attrs["slides"] else max(attrs["rows"], default=len(extents) - 2) + 1
            sums = Space(op.regions[0], extents + attrs["summed"], leading)
            return [sums, Space(op.regions[1], attrs["shape"], len(attrs["shape"]) - 1)]

        def is_parallel(axis: int) -> bool:
            return extents[axis] == 1 or (
                axis in attrs["disjoint"] if op.definition is update else axis not in attrs["reduced"]
            )

        return [Space(op.regions[0], extents, len([*takewhile(is_parallel, range(len(extents)))]))]

    def axes(self, start: int, stop: int | None) -> list[tuple[Symbol, Size]]:
        pairs = zip(self.body.arguments[start:stop], self.extents[start:stop])
        return [(symbols(as_size(index))[0], extent) for index, extent in pairs if extent != 1]

    def is_inside(self, symbol: Symbol) -> bool:
        return symbol.value.region is self.body

    def moves_evenly(self, count: int, tensor: Value, offset: Size, coordinates: Shape = ()) -> bool:
        """Whether the first `count` axes step through equal parts of the tensor, in order.

        The rest of the offset is the same in each part, and in range in the first and the last: so it stays inside.
        """
        axes = self.axes(0, count)
        if not axes:
            return True
        if any(symbol.value.op and self.is_inside(symbol) for symbol in symbols(offset)):
            return False
        if any(
            (symbol.value.op and self.is_inside(symbol)) or symbol in dict(axes)
            for size in coordinates
            for symbol in symbols(size)
        ):
            return False
        stride = coefficient(offset, axes[-1][0])
        if any(map(self.is_inside, symbols(stride))):
            return False
        for index, extent in reversed(axes):
            if coefficient(offset, index) != stride:
                return False
            stride *= extent
        return stride == tensor.type.leaf.count

    def keeps_to_its_row(self, rows: Size, tensor: Value, offset: Size, coordinates: Shape = ()) -> bool:
        covered = cover(self.extents[: self.leading], rows)
        return covered is not None and self.moves_evenly(covered[0], tensor, offset, coordinates)


def row_counts(op: Op) -> list[Size]:
    """The ways to cut a kernel that leave its last axis whole, if it has others, from the coarsest to the finest."""
    space = Space.of(op)[0]
    long = [axis for axis, extent in enumerate(space.extents) if extent != 1]
    leading = [space.extents[axis] for axis in long[: max(len(long) - 1, 1)] if axis < space.leading]
    return list(accumulate(leading, mul))


def loads_of(op: Op, tensors: Container[Value]) -> Iterator[tuple[Space, Op]]:
    for space in Space.of(op):
        yield from (
            (space, inner) for inner in space.body.ops if inner.definition in LOADS and inner.operands[0] in tensors
        )


def writes_own_rows(op: Op, rows: Size) -> bool:
    if op.definition is not update:
        return True
    return Space.of(op)[0].keeps_to_its_row(rows, op.result, offset_of(op))


def can_follow(op: Op, earlier: Container[Value], rows: Size) -> bool:
    """Whether the kernel can be cut into these rows, each of which needs only its own of the `earlier` results."""
    if not all(cover(space.extents[: space.leading], rows) for space in Space.of(op)):
        return False
    loads = list(loads_of(op, earlier))
    needed = {load.operands[0] for _, load in loads} | {operand for operand in op.operands if operand in earlier}
    return (
        all(
            space.keeps_to_its_row(rows, load.operands[0], load.attrs["at"], load.attrs.get("index", ()))
            for space, load in loads
        )
        and all(value.op and writes_own_rows(value.op, rows) for value in needed)
        and (needed.isdisjoint(op.operands) or writes_own_rows(op, rows))
    )


def find_halo(lead: Op, reader: Op, rows: Size) -> Halo | None:
    """How the reader, cut into these rows, slides a window down the lead's result, if it does."""
    loads, lead_rows = list(loads_of(reader, lead.results)), row_counts(lead)[-1:]
    if (
        len(loads) != 1
        or len(lead.results) != 1
        or written_over(lead)
        or lead.result in reader.operands
        or not lead_rows
    ):
        return None
    (space, load), tensor = loads[0], lead.result
    count, scale = cover(space.extents[: space.leading], rows) or (0, 0)
    offset = load.attrs["at"]
    if scale != 1 or not count or not space.moves_evenly(count - 1, tensor, offset, load.attrs.get("index", ())):
        return None
    (down, height), *others = space.axes(count - 1, None)
    strides = [coefficient(offset, index) for index, _ in [(down, height), *others]]
    is_affine = not any(symbol.value.op and space.is_inside(symbol) for symbol in symbols(offset))
    if not is_affine or any(not is_nonnegative(size) or any(map(space.is_inside, symbols(size))) for size in strides):
        return None
    first = substitute(offset, lambda symbol: 0 if space.is_inside(symbol) else symbol.size)
    end = first + 1 + sum(stride * (extent - 1) for stride, (_, extent) in zip(strides[1:], others))
    if not (unit := divide_exactly(tensor.type.leaf.count, lead_rows[0])):
        return None
    if isinstance(unit, int) and isinstance(first, int) and isinstance(end, int):
        first, end = first - first % unit, end + -end % unit
    images = product_of(space.extents[: count - 1])
    sizes = [divide_exactly(lead_rows[0], images), *(divide_exactly(size, unit) for size in (strides[0], first, end))]
    known = [size for size in sizes if size is not None]
    return Halo(height, *known) if len(known) == len(sizes) else None


def _build(builder: Builder, operands: Sequence[Value], attrs: Attrs, bodies: Sequence[Body]) -> list[Region]:
    return [builder.build_region([], bodies[0])]


def _group_rule(typing: Typing) -> list[Type]:
    (body,) = typing.regions
    typing.require(body.ops and all(map(is_kernel, body.ops)), "a group holds kernels and nothing else")
    made = {result for op in body.ops for result in op.results}
    typing.require(all(value.rank for value in made), "a kernel that makes a scalar has no rows")
    typing.require(
        len(made.intersection(body.results)) == len(body.results), "a group yields its own tensors, once each"
    )
    return [value.type for value in body.results]


def _verify_rows(group: Op, module: Module, depth: int) -> None:
    (body,), rows, halo = group.regions, group.attrs["rows"], group.attrs["halo"]
    made = {result for op in body.ops for result in op.results}
    users = Counter([*body.results, *(value for op in body.ops for value in op.inputs)])
    if halo:
        is_read_once = len(body.ops) > 1 and users[body.ops[0].results[0]] == 1
        if (found := find_halo(body.ops[0], body.ops[1], rows) if is_read_once else None) != halo:
            raise VerifyError(
                f"the halo should be {[*found]}"
                if found
                else "the second kernel must be the only reader of the first, through a window"
            )
        made.discard(body.ops[0].result)
    for position, op in list(enumerate(body.ops, 1))[bool(halo) :]:
        later = (
            {*body.results, *(value for other in body.ops[position:] for value in other.inputs)}
            if op.operands
            else set()
        )
        if any(
            value in later or (written_over(op) and [*loads_of(op, [value])])
            for value in made.intersection(op.operands)
        ):
            raise VerifyError(f"kernel {position} writes over a tensor of the group that is still needed")
        if not can_follow(op, made, rows):
            raise VerifyError(f"kernel {position} cannot be cut into {rows} rows that each read only their own")


group = OpDef(
    "kernel.group",
    "its kernels, which run together on one block of `rows` at a time, so that a tensor that is not yielded is never "
    "whole; with a `halo` of [height, lead height, step, low, high], the second reads a window of the first one's rows",
    _group_rule,
    0,
    {"rows": SIZE, "halo": SIZES.optional(())},
    verify=_verify_rows,
    build_regions=_build,
    terminators=("kernel.yield",),
    can_fail=always,
)


def members(op: Op) -> Sequence[Op]:
    """The kernels that are launched together: those of a group, or a kernel by itself."""
    return op.regions[0].ops if op.definition is group else [op] if is_kernel(op) else []


def launches(region: Region) -> Iterator[Op]:
    """Each group, and each kernel that is in none, at any depth."""
    for op in region.ops:
        if members(op):
            yield op
        else:
            yield from (found for inner in op.regions for found in launches(inner))


def maker(value: Value) -> Op | None:
    """The op that makes a value, inside its group if it has one."""
    op = value.made_by(group)
    return op.regions[0].results[op.results.index(value)].op if op else value.op
