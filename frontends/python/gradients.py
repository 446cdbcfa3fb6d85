"""Derivatives of Python functions, as `ad.grad` and `ad.custom` regions."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tfc.dialects import ad, scf, tensor
from tfc.dialects.core import GradientError, Op, Region, Value, product
from tfc.frontends.python import trees
from tfc.frontends.python.context import current, definition_of, here, refuse, user_operation
from tfc.frontends.python.functions import parameter_names
from tfc.frontends.python.operands import lift, listed, traced
from tfc.frontends.python.tracer import Tracer


def stop_gradient(x: Any) -> Any:
    """The same nest of values, as constants for every derivative."""
    with user_operation():
        return trees.map_leaves(lambda leaf: Tracer(ad.stop(leaf.value), leaf.weak), trees.map_leaves(traced, x))


def _is_pair(returned: Any) -> bool:
    return isinstance(returned, tuple | list) and len(returned) == 2


@dataclass(frozen=True)
class Derivative:
    """A function and what to differentiate it for. Each public method takes the function's own arguments."""

    function: Callable[..., Any]
    argnums: int | Sequence[int]
    has_aux: bool
    remat: bool

    def value_and_grad(self, /, *args: Any, **kwargs: Any) -> Any:
        with user_operation():
            call = _Call(self, args, kwargs)
            value, aux, gradients = call.differentiate(self._scalar)
            return (value, aux) if self.has_aux else value, call.nest(gradients)

    def grad(self, /, *args: Any, **kwargs: Any) -> Any:
        value, gradients = self.value_and_grad(*args, **kwargs)
        return (gradients, value[1]) if self.has_aux else gradients

    def jacobian(self, /, *args: Any, **kwargs: Any) -> Any:
        with user_operation():
            call = _Call(self, args, kwargs)
            output, aux = call.run([leaf.value for leaf in call.leaves])
            leaves, structure = trees.flatten(output)
            blocks = (call.nest(call.jacobian(position, self._real(leaf))) for position, leaf in enumerate(leaves))
            return (trees.unflatten(structure, blocks), aux) if self.has_aux else trees.unflatten(structure, blocks)

    def fault(self, message: str) -> GradientError:
        return GradientError(message, here(), [("the function is defined here", definition_of(self.function))])

    def _real(self, output: Any) -> Value:
        value = lift(output)
        if value.dtype.is_complex:
            raise self.fault(f"the function returns {value.type}; differentiate its `.real`, `.imag` or `abs`")
        if not value.dtype.is_float:
            raise self.fault(f"the function returns {value.type}, and an integer or a bool has no gradient")
        return value

    def _scalar(self, output: Any) -> Value:
        if (structure := trees.flatten(output)[1]) is not None:
            found = trees.describe(structure)
            raise self.fault(
                f"grad needs a scalar, but the function returns {found}; for (value, aux), pass has_aux=True"
            )
        if (value := self._real(output)).rank:
            raise self.fault(f"grad needs a scalar, but the function returns {value.type}; sum it, or use tfc.jacobian")
        return value


class _Call:
    """One call of a derivative, with the leaves of the arguments that it is taken for."""

    def __init__(self, derivative: Derivative, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.derivative, self.args, self.kwargs = derivative, args, kwargs
        numbers = [operator.index(number) for number in listed(derivative.argnums)]
        if not all(-len(args) <= number < len(args) for number in numbers):
            raise derivative.fault(f"argnums is {derivative.argnums}, but {len(args)} arguments came by position")
        self.positions = [number % len(args) for number in numbers]
        self.chosen = {position: args[position] for position in self.positions}
        leaves, self.structure = trees.flatten(self.chosen)
        self.leaves = [traced(leaf) for leaf in leaves]
        for position, leaf in enumerate(self.leaves):
            if leaf.dtype.kind not in "fc":
                (_, number), *path = trees.paths(self.structure)[position]
                name = trees.spell(parameter_names(derivative.function, len(args))[number], tuple(path))
                raise derivative.fault(
                    f"`{name}` is {leaf.value.type}, and an integer or a bool has no gradient; "
                    "pass a float, such as 3.0 for 3, or choose other arguments with argnums"
                )

    def nest(self, gradients: Sequence[Tracer]) -> Any:
        found = trees.unflatten(self.structure, gradients)
        ordered = tuple(found[position] for position in self.positions)
        return ordered if isinstance(self.derivative.argnums, Sequence) else ordered[0]

    def run(self, values: Sequence[Value]) -> tuple[Any, Any]:
        """The function's output and aux, with these values in place of the leaves."""
        given = trees.unflatten(self.structure, (Tracer(value, leaf.weak) for value, leaf in zip(values, self.leaves)))
        args = [given.get(position, argument) for position, argument in enumerate(self.args)]
        returned = self.derivative.function(*args, **self.kwargs)
        if self.derivative.has_aux and not _is_pair(returned):
            found = trees.describe(trees.flatten(returned)[1])
            raise self.derivative.fault(f"with has_aux=True the function must return (value, aux), found {found}")
        output, aux = returned if self.derivative.has_aux else (returned, None)
        return output, aux

    def differentiate(self, pick: Callable[[Any], Value]) -> tuple[Tracer, Any, list[Tracer]]:
        """The scalar that `pick` takes from the output, the aux, and the scalar's gradient for each leaf."""
        trace, operands = current(), [leaf.value for leaf in self.leaves]
        builder = trace.builder
        with builder.nested() as region, trace.differentiated(1):
            # A nest with no leaves has an empty gradient, but the op needs an operand.
            operands = operands or [builder.constant(0.0)]
            output, aux = self.run([builder.argument(operand.type) for operand in operands])
            leaves, structure = trees.flatten(trees.map_leaves(traced, aux))
            region.results = [pick(output), *(leaf.value for leaf in leaves)]
        value, *rest = builder.attach(ad.grad_op, operands, {"remat": bool(self.derivative.remat)}, [region])
        results = [Tracer(result, leaf.weak) for result, leaf in zip(rest, (*leaves, *self.leaves))]
        return Tracer(value), trees.unflatten(structure, results), results[len(leaves) :]

    def jacobian(self, position: int, output: Value) -> list[Tracer]:
        """A loop over the elements of one leaf of the output, which takes the gradient of each."""
        builder, count, inputs = output.builder, product(output.shape), [leaf.value for leaf in self.leaves]

        def add_rows(index: Value, *blocks: Value) -> list[Value]:
            def element(outputs: Any) -> Value:
                return tensor.row(tensor.flatten(lift(trees.flatten(outputs)[0][position])), index)

            gradients = self.differentiate(element)[2]
            return [tensor.update_row(block, index, row.value) for block, row in zip(blocks, gradients)]

        blanks = [tensor.full(builder, (count, *x.shape), 0, x.dtype) for x in inputs]
        blocks = scf.for_(builder.size(0), builder.size(count), blanks, add_rows)
        return [Tracer(tensor.reshape(block, shape=output.shape + x.shape)) for block, x in zip(blocks, inputs)]


def call_with_rule(
    forward: Callable[..., Any], backward: Callable[..., Any], args: Sequence[Any], fixed: Sequence[int]
) -> Any:
    """Calls `forward`, and makes `backward` its derivative for the arguments whose positions are not in `fixed`.

    Both may call the function that they are the rule of. They are differentiated once less than it is, so this ends.
    """
    with user_operation(), current().differentiated(-1):
        given = {at: trees.map_leaves(_renamed, argument) for at, argument in enumerate(args) if at not in fixed}
        inputs, input_structure = trees.flatten(tuple(given.values()))
        region = current().builder.region
        earlier = len(region.ops)
        returned = forward(*(given.get(at, argument) for at, argument in enumerate(args)))
        if not _is_pair(returned):
            note = ("it is defined here", definition_of(forward))
            raise refuse("the forward function of a custom_vjp must return a pair (output, residuals)", note)
        outputs, structure = trees.flatten(trees.map_leaves(traced, returned[0]))

        def with_floats(values: Sequence[Value], others: Sequence[Tracer]) -> Any:
            floats = iter(values)
            leaves = (Tracer(next(floats), x.weak) if x.dtype.kind in "fc" else x for x in others)
            return trees.unflatten(structure, leaves)

        def rule(*cotangents: Value) -> list[Value]:
            cotangent = with_floats(cotangents, [Tracer(tensor.zeros_like(x.value), x.weak) for x in outputs])
            found = backward(*(args[at] for at in fixed), returned[1], cotangent)
            return _input_cotangents(inputs, input_structure, found, backward)

        floats = [[x.value for x in leaves if x.dtype.kind in "fc"] for leaves in (outputs, inputs)]
        closed = [x for x in _origins(floats[0], region, set(region.ops[earlier:])) if x not in floats[1]]
        return with_floats(ad.custom(floats[0], floats[1], rule, closed) if all(floats) else floats[0], outputs)


def _renamed(leaf: Any) -> Tracer:
    """An argument as a value of its own, so that its uses differ from those of the same value closed over."""
    x = traced(leaf)
    if x.dtype.kind not in "fc" or x.value.constant is not None:
        return x
    return Tracer(ad.custom([x.value], [x.value], lambda cotangent: [cotangent])[0], x.weak)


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
            regions = () if op.definition is ad.custom_op else op.regions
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
    pairs = [(x.value, leaf) for x, leaf in zip(inputs, leaves) if x.dtype.kind in "fc"]
    return [tensor.zeros_like(x) if leaf is None else lift(leaf, x.dtype) for x, leaf in pairs]
