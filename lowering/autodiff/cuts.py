"""Chooses the fewest scalars to tape, as a least cut between what cannot be computed again and what is needed.

Of `w * (a + b + c)`, with three elements that are later overwritten, that is their sum alone.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache

from tfc.dialects import tensor
from tfc.dialects.core import Builder, Op, OpDef, Operand, Region, TensorType, Value, bool_, f64
from tfc.lowering.autodiff.activity import Activity, differentiable_operands
from tfc.lowering.liveness import find_live, reach

Port = tuple[Value, bool]
"""The side of a value that faces what it is made from, or with False, what is made from it."""


def least_cut(region: Region, taped: Collection[Value], free: Collection[Op], activity: Activity) -> set[Value]:
    """Values from which the reverse pass can compute all it needs of the region, in place of the `taped` ones.

    It can run the `free` ops with no tape.
    """
    needed = dict.fromkeys(value for op in region.ops if activity.involves(op) for value in _needed(op, activity))
    edges: dict[Port | None, list[Port | None]] = defaultdict(list)
    edges[None] = [(value, False) for value in needed if value.region is region]
    for value in (*region.arguments, *(result for op in region.ops for result in op.results)):
        edges[value, False].append((value, True))
        if value.op and value not in taped and value.op not in free:
            edges[value, True] += [(source, False) for source in value.op.inputs if source.region is region]
    while path := _path(edges, taped):
        for start, end in itertools.pairwise(path):
            # Only the edge through a value is used up. All others can take any flow.
            if start and end and (start[0] is end[0] or start[1] is False):
                edges[start].remove(end)
            edges[end].append(start)
    reached = reach([None], edges)
    return {port[0] for port in reached if port and not port[1] and (port[0], True) not in reached}


def _path(edges: dict[Port | None, list[Port | None]], taped: Collection[Value]) -> list[Port | None]:
    came_from: dict[Port | None, Port | None] = {None: None}
    pending: list[Port | None] = [None]
    for port in pending:
        if port and port[1] and port[0] in taped:
            path: list[Port | None] = [port]
            while path[-1]:
                path.append(came_from[path[-1]])
            return path[::-1]
        fresh = [other for other in dict.fromkeys(edges[port]) if other not in came_from]
        came_from.update(dict.fromkeys(fresh, port))
        pending += fresh
    return []


def _needed(op: Op, activity: Activity) -> Iterator[Value]:
    definition = op.definition
    yield from op.size_inputs()
    if op.regions:
        yield from (value for region in op.regions for value in region.captures())
        yield from (value for value in op.operands if not value.dtype.is_float)
    elif isinstance(definition, tensor.Elementwise):
        values = (*op.operands, op.result)
        for position in differentiable_operands(op) if not op.attrs else ():
            if op.operands[position] in activity.active:
                yield from (values[at] for at in _read_by_derivative(definition, position))
    elif definition.locate or definition in (tensor.concat, tensor.reduce_sum):
        yield from (value for value in op.operands if not value.dtype.is_float)
    else:
        yield from op.operands


@cache
def _read_by_derivative(definition: tensor.Elementwise, position: int) -> Iterable[int]:
    """The places, among the operands and then the result, of what one operand's derivative reads. It is tried out."""
    builder, count = Builder(), _arity(definition)
    values = [builder.argument(TensorType(bool_ if at < definition.conditions else f64)) for at in range(count + 1)]
    op = Op(definition, values[:-1], {})
    op.results = (values[-1],)
    found: Operand | None
    if definition.vjp:
        found = definition.vjp(op, builder.argument(TensorType(f64)), position)
    elif definition.partials and (partial := definition.partials[position]):
        found = partial(*values)
    else:
        return range(count + 1)
    builder.region.results = [found] if isinstance(found, Value) else []
    live = find_live(builder.region)
    return [at for at, value in enumerate(values) if value in live]


def _arity(definition: OpDef) -> int:
    return definition.arity if isinstance(definition.arity, int) else definition.arity[0]
