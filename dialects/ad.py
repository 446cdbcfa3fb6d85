"""The `ad` dialect: gradients as regions. The `differentiate` pass removes all of it."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects.core import Attrs, Body, Builder, OpDef, Region, Type, Typing, Value, VerifyError, at_least
from tfc.dialects.core.attributes import BOOL
from tfc.dialects.scf import seen_outside


def _build_grad(builder: Builder, operands: Sequence[Value], attrs: Attrs, bodies: Sequence[Body]) -> list[Region]:
    return [builder.build_region([operand.type for operand in operands], bodies[0])]


def _grad_rule(typing: Typing) -> list[Type]:
    (body,) = typing.regions
    types = [typing.tensor(position) for position in range(len(typing.operands))]
    typing.require([argument.type for argument in body.arguments] == types, "the region must take the operands")
    for type in types:
        if not type.dtype.is_float:
            raise VerifyError(f"a gradient is taken with respect to floats, found {type}: an integer or bool has none")
    if not body.results or body.results[0].is_list or not body.results[0].dtype.is_float:
        found = body.results[0].type if body.results else "nothing"
        raise VerifyError(
            f"ad.grad must yield a float tensor, found {found}: an integer or bool has no gradient", body.end
        )
    return [*(seen_outside(result.type, body) for result in body.results), *types]


grad_op = OpDef(
    "ad.grad",
    "the yielded values, then for each argument the gradient of the sum of the first one's elements",
    _grad_rule,
    at_least(1),
    {"remat": BOOL.optional(False)},
    build_regions=_build_grad,
    terminators=("ad.yield",),
)
stop = OpDef(
    "ad.stop",
    "x itself, as a constant for every derivative",
    lambda typing: typing.operands[0].type,
    evaluate=lambda x: x,
    symbolic=lambda x: x,
    vjp=lambda op, cotangent, position: None,
)


def grad(arguments: Sequence[Value], body: Body, remat: bool = False) -> Sequence[Value]:
    return arguments[0].builder.emit(grad_op, arguments, {"remat": remat}, [body])
