"""The terms in which an op tells a pass how it batches, which of its axes are linked, and what it is linear in."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from tfc.dialects.core.ir import Attrs, Op, Value
from tfc.dialects.core.sizes import Shape, Size, Symbol, symbols

if TYPE_CHECKING:
    from tfc.dialects.core.definition import OpDef


@dataclass(frozen=True)
class Batching:
    """What a batching rule sees: an op that is to run on `count` lanes at once. Its shapes are the same in all."""

    definition: OpDef
    count: Size
    operands: Sequence[Value]
    batched: Sequence[bool]
    """Which operands have a leading lane axis. The others are shared by all lanes. Some operand or position differs."""
    attrs: Attrs
    shapes: Sequence[Shape]
    """The shape of each result in one lane."""
    stacked: Callable[[int], Value]
    """The operand at a position with a lane axis, which a shared one gets by broadcasting."""


def lanewise(*axes: str) -> Callable[[Batching], Sequence[Value]]:
    """The batching rule of an op that takes further leading axes on all its operands. The attributes named in `axes`
    count axes from the first, and move up by one."""

    def rule(lanes: Batching) -> Sequence[Value]:
        def moved(axis: int | tuple[int, ...]) -> int | list[int]:
            return axis + 1 if isinstance(axis, int) else [each + 1 for each in axis]

        operands = [lanes.stacked(position) for position in range(len(lanes.operands))]
        attrs = {**lanes.attrs, **{name: moved(lanes.attrs[name]) for name in axes}}
        return operands[0].builder.emit(lanes.definition, operands, attrs)

    return rule


def linear_in(*groups: Sequence[int]) -> Callable[[Op], Sequence[Sequence[int]]]:
    """A sum is `linear_in([0, 1])`, and a product is `linear_in([0], [1])`."""
    return lambda op: groups


class Link(NamedTuple):
    """Axes of an op's operands and results that move together, so that the op can run on a part of all of them."""

    places: Sequence[tuple[Value, int]]
    is_summed: bool = False
    """The op adds along these axes, so its results on the parts add up to the whole."""


def axis_by_axis(op: Op, skipped: int | None = None) -> Iterator[Link]:
    """The links of an op that matches each axis of its operands with the same axis of its results."""
    values = [value for value in (*op.operands, *op.results) if value.rank]
    for axis in range(values[0].rank if values else 0):
        if axis != skipped:
            yield Link([(value, axis) for value in values])


def by_index_map(op: Op) -> Iterator[Link]:
    """The links of an op that moves data: an axis is linked if its index reaches others unchanged, or not at all."""
    if not op.definition.locate:
        return
    walked = op.operands[1] if op.definition.writes else op.result
    index = tuple(Symbol().size for _ in walked.shape)
    reads: list[tuple[Value, Shape]] = []

    def read(value: Value, at: Shape) -> Size:
        reads.append((value, at))
        return Symbol().size

    target = op.definition.locate(op, index, read)
    reads += [(op.operands[0], target), *([(op.result, target)] if op.definition.writes else [])]
    for axis, at in enumerate(index):
        (symbol,) = symbols(at)
        met = [(value, own, to) for value, place in reads for own, to in enumerate(place) if symbol in symbols(to)]
        is_plain = all(to == at and value.shape[own] == walked.shape[axis] for value, own, to in met)
        # A value that is read twice, as in `p[p]`, must be followed both times.
        is_plain &= all(at in place for value, place in reads if any(value is other for other, _, _ in met))
        if is_plain and (at in target or not op.definition.writes):
            yield Link([(walked, axis), *((value, own) for value, own, _ in met)])
