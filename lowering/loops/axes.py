"""Which axes of an op's operands and results move together, so that the op can run on a part of all of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfc.dialects import lists, scf, tensor
from tfc.dialects.core import Op, Shape, Size, Symbol, Value
from tfc.dialects.core.sizes import symbols
from tfc.dialects.tensor.contraction import labels


class Link(NamedTuple):
    axes: dict[Value, int]
    is_summed: bool = False
    """The op adds along these axes, so its results on the parts add up to the whole."""


def links(op: Op) -> list[Link]:
    """A reshape has none: what it keeps is a stride, not an axis."""
    return [Link(dict(places), is_summed) for places, is_summed in _links(op) if _is_single_valued(places)]


Places = Sequence[tuple[Value, int]]


def _is_single_valued(places: Places) -> bool:
    return len(set(places)) == len(dict(places))


def _along(values: Sequence[Value], skipped: int | None = None) -> Iterator[tuple[Places, bool]]:
    return (([(value, axis) for value in values], False) for axis in range(values[0].rank) if axis != skipped)


def _links(op: Op) -> Iterator[tuple[Places, bool]]:
    definition = op.definition
    if isinstance(definition, tensor.Elementwise):
        for back in range(1, op.result.rank + 1):
            sharing = [value for value in (*op.operands, op.result) if value.rank >= back and value.shape[-back] != 1]
            yield [(value, value.rank - back) for value in sharing], False
    elif isinstance(definition, tensor.Reduction):
        (source,), kept = op.operands, iter(range(op.result.rank))
        for axis in range(source.rank):
            if axis not in op.attrs["axes"]:
                yield [(source, axis), (op.result, next(kept))], False
            elif definition.combine == "add":
                yield [(source, axis)], True
    elif definition is tensor.contract:
        words = labels(op.attrs["spec"])
        for label in dict.fromkeys("".join(words)):
            found = [(value, word.find(label)) for value, word in zip((*op.operands, op.result), words)]
            if op.operands[0] is not op.operands[1] or found[0] == found[1]:
                yield [place for place in found if place[1] >= 0], label not in words[2]
    elif definition is tensor.concat:
        yield from _along([*op.operands, op.result], op.attrs["axis"])
    elif definition in (lists.empty_op, lists.get, lists.set_, lists.resize):
        yield from _along([*op.operands, op.result])
    elif definition in (lists.length, lists.has):
        yield from _along(op.operands)
    elif definition.locate and definition is not tensor.reshape and not (definition is tensor.broadcast and op.needs):
        yield from _located(op)


def _located(op: Op) -> Iterator[tuple[Places, bool]]:
    """From the index map: an axis is linked if its index reaches others unchanged, or not at all."""
    assert op.definition.locate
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
        is_checked = op.definition is tensor.expect and op.attrs["axis"] == axis
        if is_plain and not is_checked and (at in target or not op.definition.writes):
            yield [(walked, axis), *((value, own) for value, own, _ in met)], False


def passed_on(op: Op) -> list[list[Value]]:
    """For a loop or a branch, the sets of values that are one thing under several names."""
    if loop := scf.Loop.of(op):
        return [list(names) for names in zip(loop.initial, loop.yields, op.results, *map(loop.carries_in, op.regions))]
    return [list(names) for names in zip(op.results, *(region.results for region in op.regions))]
