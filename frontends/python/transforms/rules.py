"""Calls of functions whose derivative the user gives, as `ad.custom` and `ad.custom_jvp` ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tfc.dialects import ad, tensor
from tfc.dialects.core import Op, OpDef, Region, Rewriter, Value
from tfc.dialects.core.types import number_kind
from tfc.frontends.python import trees
from tfc.frontends.python.context import current, definition_of, refuse, user_operation
from tfc.frontends.python.operands import lift, traced
from tfc.frontends.python.tracer import Tracer
from tfc.frontends.python.transforms.gradients import is_pair
from tfc.frontends.python.transforms.products import matched


def call_with_vjp(
    forward: Callable[..., Any], backward: Callable[..., Any], args: Sequence[Any], fixed: Sequence[int]
) -> Any:
    """Calls `forward`, and makes `backward` its derivative for the arguments whose positions are not in `fixed`.

    Both may call the function that they are the rule of. They are differentiated once less than it is, so this ends.
    """
    with user_operation(), current().differentiated(-1):
        given = _free_arguments(ad.custom_op, args, fixed)
        inputs, input_structure = trees.flatten(tuple(given.values()))
        region = current().builder.region
        earlier = len(region.ops)
        returned = forward(*(given.get(at, argument) for at, argument in enumerate(args)))
        if not is_pair(returned):
            note = ("it is defined here", definition_of(forward))
            raise refuse("the forward function of a custom_vjp must return a pair (output, residuals)", note)
        outputs, structure = trees.flatten(trees.map_leaves(traced, returned[0]))

        def rule(*cotangents: Value) -> list[Value]:
            cotangent = _with_floats(
                structure, cotangents, [Tracer(tensor.zeros_like(x.value), x.weak) for x in outputs]
            )
            found = backward(*(args[at] for at in fixed), returned[1], cotangent)
            return _input_cotangents(inputs, input_structure, found, backward)

        floats = [[x.value for x in leaves if number_kind(x.dtype) in "fc"] for leaves in (outputs, inputs)]
        closed = [x for x in _origins(floats[0], region, set(region.ops[earlier:])) if x not in floats[1]]
        return _with_floats(
            structure, ad.custom(floats[0], floats[1], rule, closed) if all(floats) else floats[0], outputs
        )


def call_with_jvp(rule: Callable[..., Any], args: Sequence[Any], fixed: Sequence[int]) -> Any:
    """Calls `rule`, which gives the output and its tangent. Only what depends on tangents goes in the op's region."""
    with user_operation() as builder, current().differentiated(-1):
        primals = tuple(_free_arguments(ad.custom_jvp_op, args, fixed).values())
        leaves, input_structure = trees.flatten(primals)
        inputs, earlier = [x.value for x in leaves if x.value.dtype.is_inexact], len(builder.region.ops)
        with builder.nested() as whole:
            zeros = [Tracer(tensor.zeros_like(x.value), x.weak) for x in leaves]
            tangents = _with_floats(input_structure, [builder.argument(x.type) for x in inputs], zeros)
            returned = rule(*(args[at] for at in fixed), primals, tangents)
            if not is_pair(returned):
                note = ("it is defined here", definition_of(rule))
                raise refuse("the rule of a custom_jvp must return a pair (output, tangent)", note)
            outputs, structure = trees.flatten(trees.map_leaves(traced, returned[0]))
            values = [x.value for x in outputs]
            slopes = matched(returned[1], "tangent", structure, values, "output")
            whole.results = [
                *values,
                *(t or tensor.zeros_like(x) for t, x in zip(slopes, values) if x.dtype.is_inexact),
            ]
        copier = Rewriter(builder)
        results = copier.inline(whole, *map(tensor.zeros_like, inputs))[: len(outputs)]
        outputs = [Tracer(result, x.weak) for result, x in zip(results, outputs)]
        floats: Sequence[Value] = [x for x in results if x.dtype.is_inexact]
        if floats and inputs:
            closed = [x for x in _origins(floats, builder.region, set(builder.region.ops[earlier:])) if x not in inputs]
            attrs = {"outputs": len(floats), "closed": len(closed)}
            linear = partial(_linear_part, copier, whole, len(outputs))
            floats = builder.emit(ad.custom_jvp_op, [*floats, *inputs, *closed], attrs, [linear])
        return _with_floats(structure, floats, outputs)


def _linear_part(copier: Rewriter, rule: Region, outputs: int, *tangents: Value) -> list[Value]:
    """Copies again the ops of a rule that depend on its tangents. The copier already has the others."""
    copier.bind(rule.arguments, tangents)
    moving = set(rule.arguments)
    for op in rule.ops:
        if not moving.isdisjoint(op.inputs):
            moving.update(op.results)
            copier.visit(op)
    return [copier.value(result) for result in rule.results[outputs:]]


def _with_floats(structure: trees.Structure, values: Sequence[Value], leaves: Sequence[Tracer]) -> Any:
    """The nest of `leaves`, with `values` in place of those that are floats."""
    floats = iter(values)
    return trees.unflatten(structure, (Tracer(next(floats), x.weak) if x.value.dtype.is_inexact else x for x in leaves))


def _free_arguments(custom: OpDef, args: Sequence[Any], fixed: Sequence[int]) -> dict[int, Any]:
    return {at: trees.map_leaves(partial(_renamed, custom), arg) for at, arg in enumerate(args) if at not in fixed}


def _renamed(custom: OpDef, leaf: Any) -> Tracer:
    """An argument as a value of its own, so that its uses differ from those of the same value closed over."""
    x = traced(leaf)
    if number_kind(x.dtype) not in "fc" or x.value.constant is not None:
        return x
    (renamed,) = x.value.builder.emit(custom, [x.value, x.value], {"outputs": 1}, [lambda same: [same]])
    return Tracer(renamed, x.weak)


def _origins(outputs: Sequence[Value], region: Region, ops: set[Op]) -> list[Value]:
    """The values from before `ops`, which are the region's last, that a gradient of the outputs could reach."""
    found, pending, seen = [], list(outputs), set()
    while pending:
        value = pending.pop()
        if value in seen or not value.dtype.is_inexact or value.constant is not None or value.made_by(ad.stop):
            continue
        seen.add(value)
        if value.op not in ops and value.region.depth <= region.depth:
            found.append(value)
        elif op := value.op:
            regions = () if op.definition in ad.CUSTOM else op.regions
            pending += [*op.operands, *(result for inner in regions for result in inner.results)]
    return found


def _input_cotangents(
    inputs: Sequence[Tracer], structure: trees.Structure, found: Any, backward: Callable[..., Any]
) -> list[Value]:
    """Checks what a backward function returned. None stands for zeros, in place of a leaf or of a whole argument."""
    assert structure is not None
    note = ("the backward function is defined here", definition_of(backward))
    if not isinstance(found, tuple | list) or len(found) != len(structure.children):
        wanted, got = len(structure.children), trees.describe(trees.flatten(found)[1])
        raise refuse(f"the backward function must return a tuple of {wanted}, one for each argument; found {got}", note)
    leaves: list[Any] = []
    for position, (child, item) in enumerate(zip(structure.children, found)):
        try:
            leaves += [None] * len(trees.paths(child)) if item is None else trees.flatten_like(child, item, True)
        except trees.Mismatch as error:
            place = trees.spell(f"gradients[{position}]", error.path)
            raise refuse(f"`{place}` must be {error.wanted}, as its argument is; found {error.found}", note) from None
    pairs = [(x.value, leaf) for x, leaf in zip(inputs, leaves) if number_kind(x.dtype) in "fc"]
    return [tensor.zeros_like(x) if leaf is None else lift(leaf, x.dtype) for x, leaf in pairs]
