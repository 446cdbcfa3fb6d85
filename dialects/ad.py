"""The `ad` dialect: derivatives as regions. The `differentiate` pass removes all of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tfc.dialects import tensor
from tfc.dialects.core import Attrs, Body, Builder, OpDef, Region, Type, Typing, Value, VerifyError, at_least, lanewise
from tfc.dialects.core.attributes import BOOL, INT, TEXT
from tfc.dialects.core.sizes import is_spelt
from tfc.dialects.core.types import join
from tfc.dialects.scf import seen_outside


def _build_grad(builder: Builder, operands: Sequence[Value], attrs: Attrs, bodies: Sequence[Body]) -> list[Region]:
    return [builder.build_region([operand.type for operand in operands], bodies[0])]


def _grad_rule(typing: Typing) -> list[Type]:
    (body,) = typing.regions
    types = [typing.tensor(position) for position in range(len(typing.operands))]
    typing.require([argument.type for argument in body.arguments] == types, "the region must take the operands")
    for type in types:
        if not type.dtype.is_inexact:
            raise VerifyError(f"a gradient is taken with respect to floats, found {type}: an integer or bool has none")
    if not body.results or body.results[0].is_list or not body.results[0].dtype.is_inexact:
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


def _build_jvp(builder: Builder, operands: Sequence[Value], attrs: Attrs, bodies: Sequence[Body]) -> list[Region]:
    return _build_grad(builder, operands[: len(operands) // 2], attrs, bodies)


def _jvp_rule(typing: Typing) -> list[Type]:
    (body,), count = typing.regions, len(typing.operands) // 2
    typing.require(len(typing.operands) == 2 * count, "each argument needs a tangent after all the arguments")
    types = [typing.tensor(position) for position in range(count)]
    typing.require([argument.type for argument in body.arguments] == types, "the region must take the arguments")
    for position, type in enumerate(types, count):
        if not type.dtype.is_inexact:
            raise VerifyError(
                f"a derivative is taken with respect to floats, found {type}: an integer or bool has none"
            )
        if not join(type, typing.tensor(position)):
            raise VerifyError(f"an argument is {type}, but its tangent is {typing.tensor(position)}")
        for axis, size in enumerate(type.shape):
            typing.expect(position, axis, size)
    if any(result.is_list for result in body.results):
        raise VerifyError("ad.jvp must yield tensors; stack a list first", body.end)
    yielded = [seen_outside(result.type, body) for result in body.results]
    return [*yielded, *(type for type in yielded if type.leaf.dtype.is_inexact)]


jvp_op = OpDef(
    "ad.jvp",
    "the yielded values, then the tangent of each float among them; the operands are arguments, then their tangents",
    _jvp_rule,
    at_least(0),
    build_regions=_build_jvp,
    terminators=("ad.yield",),
)
stop = OpDef(
    "ad.stop",
    "x itself, as a constant for every derivative",
    lambda typing: typing.operands[0].type,
    evaluate=lambda x: x,
    symbolic=lambda x: x,
    vjp=lambda op, cotangent, position: None,
    batch=lanewise(),
)


def _build_custom(builder: Builder, operands: Sequence[Value], attrs: Attrs, bodies: Sequence[Body]) -> list[Region]:
    return [builder.build_region([output.type for output in operands[: attrs["outputs"]]], bodies[0])]


def _outputs_and_inputs(typing: Typing) -> tuple[list[Type], list[Type]]:
    count, closed = typing.attrs["outputs"], typing.attrs["closed"]
    types: list[Type] = [typing.tensor(position) for position in range(len(typing.operands))]
    typing.require(0 < count <= len(types), f"`outputs` must be from 1 to {len(types)}")
    typing.require(0 <= closed <= len(types) - count, f"`closed` must be from 0 to {len(types) - count}")
    typing.require(all(type.leaf.dtype.is_inexact for type in types), "only floats have gradients")
    return types[:count], types[count : len(types) - closed]


def _check_yields(rule: Region, wanted: Sequence[Type], role: str, derivative: str) -> None:
    if len(rule.results) != len(wanted):
        message = f"the rule must give {len(wanted)} {derivative}s, one for each {role}, found {len(rule.results)}"
        raise VerifyError(message, rule.end)
    for position, (type, result) in enumerate(zip(wanted, rule.results), 1):
        pairs = zip(type.leaf.shape, result.shape)
        if not join(type, result.type) or any(a != b and is_spelt(a) and is_spelt(b) for a, b in pairs):
            message = f"{role} {position} is {type}, but the rule gives {result.type} as its {derivative}"
            raise VerifyError(message, rule.end)


def _custom_rule(typing: Typing) -> list[Type]:
    (rule,), (outputs, inputs) = typing.regions, _outputs_and_inputs(typing)
    typing.require([argument.type for argument in rule.arguments] == outputs, "the region must take the outputs")
    _check_yields(rule, inputs, "input", "gradient")
    return outputs


def _build_custom_jvp(
    builder: Builder, operands: Sequence[Value], attrs: Attrs, bodies: Sequence[Body]
) -> list[Region]:
    return _build_grad(builder, operands[attrs["outputs"] : len(operands) - attrs["closed"]], attrs, bodies)


def _custom_jvp_rule(typing: Typing) -> list[Type]:
    (rule,), (outputs, inputs) = typing.regions, _outputs_and_inputs(typing)
    typing.require([argument.type for argument in rule.arguments] == inputs, "the region must take the inputs")
    _check_yields(rule, outputs, "output", "tangent")
    return outputs


custom_op = OpDef(
    "ad.custom",
    "the first `outputs` operands themselves; the region turns their cotangents into those of the other operands, "
    "but for the last `closed`, whose gradient is an error that gives `reason`; forward mode takes it only "
    "`in_gradient`",
    _custom_rule,
    at_least(1),
    {"outputs": INT, "closed": INT.optional(0), "in_gradient": BOOL.optional(False), "reason": TEXT.optional("")},
    build_regions=_build_custom,
    terminators=("ad.yield",),
)
custom_jvp_op = OpDef(
    "ad.custom_jvp",
    "like `ad.custom`, but the region turns the inputs' tangents into those of the outputs, and serves both modes",
    _custom_jvp_rule,
    at_least(1),
    {"outputs": INT, "closed": INT.optional(0)},
    build_regions=_build_custom_jvp,
    terminators=("ad.yield",),
)

DERIVATIVES = (grad_op, jvp_op)
CUSTOM = (custom_op, custom_jvp_op)
CHOOSERS = (tensor.select, tensor.scale, tensor.maximum, tensor.minimum, tensor.reduce_max, tensor.reduce_min)
"""These give an exact zero to what they did not choose. `scale` is among them so that the rule holds at every order."""


def custom(
    outputs: Sequence[Value], inputs: Sequence[Value], backward: Body, closed: Sequence[Value] = ()
) -> Sequence[Value]:
    """Returns `outputs`, already computed from `inputs`, with `backward` as their derivative rule.

    `backward(*cotangents)` takes a cotangent for each output, zeros if it is unused, and returns one for each input.
    It closes over whatever residuals it needs. No gradient flows back through the ops that computed `outputs`, so a
    value that is not among `inputs` gets none this way; list it in `closed`, and asking for one is an error.
    All are float tensors: leave the rest out.
    """
    attrs = {"outputs": len(outputs), "closed": len(closed)}
    return outputs[0].builder.emit(custom_op, [*outputs, *inputs, *closed], attrs, [backward])


def grad(arguments: Sequence[Value], body: Body, remat: bool = False) -> Sequence[Value]:
    return arguments[0].builder.emit(grad_op, arguments, {"remat": remat}, [body])


def jvp(arguments: Sequence[Value], tangents: Sequence[Value], body: Body) -> Sequence[Value]:
    return arguments[0].builder.emit(jvp_op, [*arguments, *tangents], bodies=[body])


def pull_back(function: Callable[[Value], Value], x: Value, cotangent: Value) -> Value:
    """The cotangent of `x`, given that of `function(x)`."""

    def weighted(argument: Value) -> list[Value]:
        result = function(argument)
        return [result * tensor.expect_shape(tensor.cast(cotangent, dtype=result.dtype), result.shape)]

    return grad([x], weighted)[1]


def with_slope_of(surrogate: Value, value: Value) -> Value:
    """`value`, but with the derivative of `surrogate`."""
    operands = [value, tensor.broadcast_to(surrogate, value.shape)]
    return value.builder.emit(custom_jvp_op, operands, {"outputs": 1}, [lambda tangent: [tangent]])[0]
