"""The `batch` dialect: a region that runs once for each lane, which is a row of each of its operands."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects.core import Attrs, Body, Builder, OpDef, Region, Size, Type, Typing, Value, VerifyError, at_least
from tfc.dialects.core.attributes import INTS, SIZE
from tfc.dialects.scf import seen_outside


def lane_type(stacked: Value) -> Type:
    return stacked.type.with_shape(stacked.shape[1:])


def _build(builder: Builder, operands: Sequence[Value], attrs: Attrs, bodies: Sequence[Body]) -> list[Region]:
    return [builder.build_region([lane_type(operand) for operand in operands], bodies[0])]


def _rule(typing: Typing) -> list[Type]:
    (body,), (count,), shared = typing.regions, typing.shape((typing.attrs["count"],)), typing.attrs["shared"]
    for position in range(len(typing.operands)):
        typing.require(typing.tensor(position).rank, "each operand needs an axis of lanes")
        typing.expect(position, 0, count)
    rows = [lane_type(operand) for operand in typing.operands]
    typing.require([argument.type for argument in body.arguments] == rows, "the region must take a row of each operand")
    if any(result.is_list for result in body.results):
        raise VerifyError("the region must yield tensors; stack a list first", body.end)
    if not set(shared) <= set(range(len(body.results))):
        raise VerifyError(f"`shared` must hold positions of the {len(body.results)} results, found {list(shared)}")
    types = [seen_outside(result.type, body) for result in body.results]
    return [type if at in shared else type.with_shape((count, *type.leaf.shape)) for at, type in enumerate(types)]


vmap_op = OpDef(
    "batch.vmap",
    "what the region yields for each of `count` rows of the operands, stacked; the results at the positions `shared` "
    "are the same in every lane, and are not stacked",
    _rule,
    at_least(0),
    {"count": SIZE, "shared": INTS.optional(())},
    build_regions=_build,
    terminators=("batch.yield",),
)


def vmap(builder: Builder, count: Size, operands: Sequence[Value], body: Body) -> Sequence[Value]:
    return builder.emit(vmap_op, operands, {"count": count}, [body])
