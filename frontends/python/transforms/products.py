"""`jvp` and `vjp`: the product of a function's Jacobian with a vector, from the right and from the left."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tfc.dialects import ad, tensor
from tfc.dialects.core import GradientError, Tangents, Value, f64
from tfc.frontends.python import trees
from tfc.frontends.python.context import current, here, user_operation
from tfc.frontends.python.functions import require_function
from tfc.frontends.python.operands import lift, traced
from tfc.frontends.python.tracer import Tracer
from tfc.frontends.python.transforms.gradients import Derivative
from tfc.frontends.python.transforms.recording import Recording


def push_forward(body: Callable[..., Sequence[Value]], primals: Sequence[Value], tangents: Tangents) -> list[Value]:
    """What `body` gives, and then a tangent for each of those. That of an integer or a bool is zero."""
    moving = [at for at, tangent in enumerate(tangents) if tangent]
    builder, count = current().builder, 0

    def region(*arguments: Value) -> Sequence[Value]:
        nonlocal count
        results = body(*(dict(enumerate(primals)) | dict(zip(moving, arguments))).values())
        count = len(results)
        return results

    found = builder.emit(ad.jvp_op, [*(primals[at] for at in moving), *filter(None, tangents)], bodies=[region])
    results, slopes = found[:count], iter(found[count:])
    fitted = [
        tensor.expect_shape(next(slopes), x.shape) if x.dtype.is_inexact else tensor.zeros_like(x) for x in results
    ]
    return [*results, *fitted]


def pull_back(recording: Recording, cotangents: Tangents, remat: bool = False) -> list[Value]:
    """The cotangent of each operand, as the gradient of the outputs weighted by theirs."""
    operands = recording.operands
    moving = [at for at, operand in enumerate(operands) if operand.dtype.is_inexact]

    def weighted(*arguments: Value) -> list[Value]:
        total = recording.region.builder.constant(-0.0, f64)
        outputs = recording.build_outputs(*(dict(enumerate(operands)) | dict(zip(moving, arguments))).values())
        for output, cotangent in zip(outputs, cotangents):
            if cotangent:
                term = output * tensor.expect_shape(cotangent, output.shape)
                total += tensor.cast(tensor.reduce_sum(term, axes=range(term.rank)), dtype=f64)
        return [total]

    found = dict(zip(moving, ad.grad([operands[at] for at in moving], weighted, remat)[1:])) if moving else {}
    return [found.get(at) or tensor.zeros_like(operand) for at, operand in enumerate(operands)]


def matched(given: Any, name: str, structure: trees.Structure, primals: Sequence[Value], role: str) -> Tangents:
    """The leaves of a nest of tangents or cotangents, each checked against its primal. None is zero."""
    try:
        leaves = trees.flatten_like(structure, given, whole_leaves=True)
    except trees.Mismatch as error:
        message = f"`{trees.spell(name, error.path)}` must be {error.wanted}, as the {role} is; found {error.found}"
        raise GradientError(message, here()) from None
    places = [f"`{trees.spell(name, path)}`" for path in trees.paths(structure)]
    return [_matched_leaf(*each, role) for each in zip(leaves, primals, places)]


def _matched_leaf(leaf: Any, primal: Value, place: str, role: str) -> Value | None:
    if leaf is None:
        return None
    given = traced(leaf)
    if not primal.dtype.is_inexact:
        if role != "output" and not tensor.is_zero(given.value) and given.size != 0:
            message = f"the {role} of {place} is {primal.type}, and an integer or a bool has no derivative"
            raise GradientError(f"{message}; pass a float, such as 3.0 for 3, or give it the tangent None", here())
        return None
    pairs = zip(given.value.shape, primal.shape)
    differs = given.ndim != primal.rank or any(a != b and isinstance(a - b, int) for a, b in pairs)
    if differs or (given.value.dtype.is_complex and not primal.dtype.is_complex):
        raise GradientError(f"{place} must be {primal.type}, as the {role} is; found {given.value.type}", here())
    return tensor.expect_shape(lift(given, primal.dtype), primal.shape)


def _record(fun: Callable[..., Any], primals: Sequence[Any], has_aux: bool) -> tuple[Recording, trees.Structure]:
    require_function(fun)
    leaves, structure = trees.flatten(trees.map_leaves(traced, tuple(primals)))

    def run(values: Sequence[Value]) -> tuple[Any, Any]:
        arguments = trees.unflatten(structure, (Tracer(value, leaf.weak) for value, leaf in zip(values, leaves)))
        return Derivative(fun, has_aux=has_aux).split(fun(*arguments))

    return Recording(run, leaves), structure


def jvp(fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False) -> Any:
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        message = "jvp takes a tuple of arguments and a tuple of their tangents, as in jvp(f, (x,), (dx,))"
        raise GradientError(message, here())
    recording, structure = _record(fun, primals, has_aux)
    moves = matched(tuple(tangents), "tangents", structure, recording.operands, "argument")
    found = push_forward(recording.build, recording.operands, moves)
    results, slopes = found[: len(found) // 2], found[len(found) // 2 :]
    pair = recording.nest(results), recording.nest(slopes)
    return (*pair, recording.aux(results)) if has_aux else pair


def vjp(fun: Callable[..., Any], *primals: Any, has_aux: bool = False) -> Any:
    recording, structure = _record(fun, primals, has_aux)
    results = recording.build(*recording.operands)
    outputs = [Tracer(result) for result in results[: len(recording.outputs)]]
    pair = recording.nest(results), partial(_pull_back_nest, recording, structure, outputs)
    return (*pair, recording.aux(results)) if has_aux else pair


def _pull_back_nest(recording: Recording, structure: trees.Structure, outputs: Sequence[Tracer], cotangent: Any) -> Any:
    values = [output.value for output in outputs]  # This refuses a pullback that has outlived its region.
    with user_operation():
        cotangents = matched(cotangent, "cotangent", recording.structure, values, "output")
        return trees.unflatten(structure, map(Tracer, pull_back(recording, cotangents)))
