"""Gradients of Python functions, as `ad.grad` regions."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tfc.dialects import ad
from tfc.dialects.core import GradientError, Value
from tfc.dialects.core.types import number_kind
from tfc.frontends.python import trees
from tfc.frontends.python.context import current, definition_of, here, user_operation
from tfc.frontends.python.functions import parameter_names
from tfc.frontends.python.operands import lift, listed, traced
from tfc.frontends.python.tracer import Tracer


def stop_gradient(x: Any) -> Any:
    """The same nest of values, as constants for every derivative."""
    with user_operation():
        return trees.map_leaves(lambda leaf: Tracer(ad.stop(leaf.value), leaf.weak), trees.map_leaves(traced, x))


def is_pair(returned: Any) -> bool:
    return isinstance(returned, tuple | list) and len(returned) == 2


@dataclass(frozen=True)
class Derivative:
    """A function and what to differentiate it for. Each public method takes the function's own arguments."""

    function: Callable[..., Any]
    argnums: int | Sequence[int] = 0
    has_aux: bool = False
    remat: bool = False
    holomorphic: bool = False

    def value_and_grad(self, /, *args: Any, **kwargs: Any) -> Any:
        with user_operation():
            call = Call(self, args, kwargs)
            value, aux, gradients = call.differentiate(self._scalar)
            if self.holomorphic and any(x.dtype.kind != "c" for x in (value, *gradients)):
                raise self.fault("with holomorphic=True, the arguments and the output must all be complex")
            return (value, aux) if self.has_aux else value, call.nest(gradients)

    def grad(self, /, *args: Any, **kwargs: Any) -> Any:
        value, gradients = self.value_and_grad(*args, **kwargs)
        return (gradients, value[1]) if self.has_aux else gradients

    def split(self, returned: Any) -> tuple[Any, Any]:
        """The output and the aux, from what the function returned."""
        if not self.has_aux:
            return returned, None
        if not is_pair(returned):
            found = trees.describe(trees.flatten(returned)[1])
            raise self.fault(f"with has_aux=True the function must return (value, aux), found {found}")
        return returned[0], returned[1]

    def fault(self, message: str) -> GradientError:
        return GradientError(message, here(), [("the function is defined here", definition_of(self.function))])

    def _inexact(self, output: Any) -> Value:
        value = lift(output)
        if value.dtype.is_complex and not self.holomorphic:
            advice = "differentiate its `.real`, `.imag` or `abs`, or pass holomorphic=True if it is holomorphic"
            raise self.fault(f"the function returns {value.type}; {advice}")
        if not value.dtype.is_inexact:
            raise self.fault(f"the function returns {value.type}, and an integer or a bool has no gradient")
        return value

    def _scalar(self, output: Any) -> Value:
        if (structure := trees.flatten(output)[1]) is not None:
            found = trees.describe(structure)
            raise self.fault(
                f"grad needs a scalar, but the function returns {found}; for (value, aux), pass has_aux=True"
            )
        if (value := self._inexact(output)).rank:
            raise self.fault(f"grad needs a scalar, but the function returns {value.type}; sum it, or use tfc.jacobian")
        return value


class Call:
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
            if number_kind(leaf.dtype) not in "fc":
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
        return self.derivative.split(self.derivative.function(*args, **self.kwargs))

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
