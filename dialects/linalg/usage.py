"""Which parts of a result a derivative can depend on.

A cotangent that happens to be zero may still have a derivative, as that of `(x - 1)**2` has at 1. So this reads how
the cotangent was built, and not its value.
"""

from __future__ import annotations

import math
from functools import cache, reduce

from tfc.dialects import tensor
from tfc.dialects.core import Op, OpDef, Tangents, TensorType, Typing, Value, bool_, f32, lanewise
from tfc.dialects.linalg import matrices

MAX_DEPTH = 32
POSITIVE = (tensor.add, tensor.mul, tensor.scale, tensor.select, tensor.contract, tensor.reduce_sum, tensor.concat)
"""With the ops that move data, these make nothing negative out of operands that are not, so nothing cancels."""


def _support(cotangent: Value) -> Value | None:
    """An f32 tensor that is zero only where the cotangent is zero at all points nearby. None stands for nowhere."""

    @cache
    def visit(x: Value, depth: int) -> Value | None:
        if x.constant is not None:
            return None if x.constant.all() else x.builder.constant(x.constant != 0, f32)
        if not x.dtype.is_inexact:
            return tensor.cast(tensor.ne(tensor.cast(x, dtype=f32), 0), dtype=f32)
        if not x.op or depth > MAX_DEPTH:
            return None
        op, definition = x.op, tensor.add if x.op.definition is tensor.sub else x.op.definition
        if definition in (tensor.neg, tensor.div, tensor.cast):
            found = visit(op.operands[0], depth + 1)
            return found and tensor.broadcast_to(found, x.shape)
        if definition not in POSITIVE and not definition.locate:
            return None
        known = {at: visit(op.operands[at], depth + 1) for group in definition.linear(op) for at in group}
        if not any(known.values()):
            return None
        operands = [
            known[at] or tensor.full(x.builder, each.shape, 1, f32) if at in known else each
            for at, each in enumerate(op.operands)
        ]
        return x.builder.emit(definition, operands, op.attrs)[0]

    return visit(cotangent, 0)


def _expand_is_used(x: Value) -> Value:
    support = _support(x)
    return tensor.ne(support, 0) if support else tensor.full(x.builder, x.shape, True, bool_)


def _is_used_rule(typing: Typing) -> TensorType:
    typing.require(typing.tensor(0).dtype.is_float, "the operand must hold floats")
    return TensorType(bool_, typing.tensor(0).shape)


# As an op it is expanded only if a further derivative needs it, and after complex cotangents have been split.
is_used = OpDef(
    "linalg.is_used",
    "false only where the ops that made the cotangent x show it to be zero at all points nearby",
    _is_used_rule,
    expand=_expand_is_used,
    batch=lanewise(),
)


def used_columns(cotangents: Tangents) -> Value:
    """A row of bools, for some cotangents of matrices."""
    given = list(filter(None, cotangents))
    parts = [part for x in given for part in ((tensor.real(x), tensor.imag(x)) if x.dtype.is_complex else (x,))]
    return matrices.as_row(reduce(tensor.or_, [tensor.reduce_max(is_used(x), axes=[x.rank - 2]) for x in parts]))


def _rough_rule(typing: Typing) -> TensorType:
    x = typing.tensor(0)
    typing.require(x.dtype.is_float, "the first operand must hold floats")
    matrices.expect_type(typing, 1, TensorType(bool_, x.shape))
    return x


def _rough_jvp(op: Op, tangents: Tangents) -> Value:
    assert tangents[0]
    is_rough = op.operands[1]
    return rough(
        tangents[0] * tensor.select(is_rough, op.result.builder.constant(math.nan, op.result.dtype), 1), is_rough
    )


def _rough_vjp(op: Op, cotangent: Value, position: int) -> Value:
    return tensor.select(op.operands[1] & is_used(cotangent), math.nan, cotangent)


rough: OpDef = OpDef(
    "linalg.rough",
    "x itself; where the second operand holds, a derivative that depends on it is NaN",
    _rough_rule,
    2,
    expand=lambda x, is_rough: x,
    jvp=_rough_jvp,
    vjp=_rough_vjp,
    batch=lanewise(),
)
