"""How the arguments of a Python call meet `inputs` and the static options of `jit` and `trace`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from tfc.backends.signature import Parameter
from tfc.dialects import tensor
from tfc.dialects.core import ArgumentError, Array, DType, TensorType, bf16, parse_type, suggest, type_of
from tfc.dialects.core.diagnostics import OWN_ARITHMETIC, has_own_arithmetic, kind_of
from tfc.dialects.core.types import is_bfloat16, number_kind
from tfc.driver.arguments import as_array, convert
from tfc.frontends.python import trees
from tfc.frontends.python.context import here, user_operation
from tfc.frontends.python.functions import parameter_names, require_function, signature_of
from tfc.frontends.python.operands import lift, traced
from tfc.frontends.python.statics import is_hashable, static_key
from tfc.frontends.python.tracer import Tracer

Inputs: TypeAlias = Mapping[str, Any] | Sequence[Any]

_NUMPY_TYPES = {each for dtype in DType if dtype is not bf16 for each in (dtype.numpy, dtype.numpy.newbyteorder())}


def is_supported(dtype: np.dtype[Any]) -> bool:
    return dtype in _NUMPY_TYPES or is_bfloat16(dtype)


@dataclass(frozen=True)
class Slot:
    """How one of a call's arguments is treated."""

    name: str
    is_static: bool
    structure: trees.Structure = None
    declared: Sequence[Parameter] | None = None

    def declared_leaves(self, value: Any) -> list[Any]:
        try:
            return trees.flatten_like(self.structure, value, whole_leaves=True)
        except trees.Mismatch as error:
            place = trees.spell(self.name, error.path)
            raise ArgumentError(f"`inputs` makes `{place}` {error.wanted}; found {error.found}", here()) from None

    def check_static_fields(self, structure: trees.Structure) -> None:
        for name, value in structure.static if structure else ():
            require_hashable(value, f"the static field `{name}` in the argument `{self.name}`")
        for child in filter(None, structure.children if structure else ()):
            self.check_static_fields(child)

    def summarise(self, value: Any, arrays: list[Array]) -> object:
        """Adds the argument's leaves to `arrays`, and returns all that the choice of a program depends on."""
        if self.is_static:
            require_hashable(value, f"the static argument `{self.name}`")
            return static_key(value)
        if self.declared is not None:
            leaves = [value] if self.structure is None else self.declared_leaves(value)
            converted = [
                leaf if type(leaf) is np.ndarray and leaf.ndim == len(parameter.shape) else convert(leaf, parameter)
                for leaf, parameter in zip(leaves, self.declared)
            ]
            arrays += converted
            return tuple([array.shape for array in converted])
        if type(value) is np.ndarray and is_supported(value.dtype):
            arrays.append(value)
            return value.dtype, value.shape
        if type(value) is float:
            arrays.append(np.array(value))
            return float
        leaves, structure = trees.flatten(value)
        self.check_static_fields(structure)
        summary: list[object] = [structure]
        for leaf in leaves:
            if has_own_arithmetic(leaf):
                raise ArgumentError(f"the argument `{self.name}` has {kind_of(leaf)}, {OWN_ARITHMETIC}", here())
            array = leaf if type(leaf) is np.ndarray else as_array(leaf)
            if not is_supported(array.dtype):
                found = f"elements of {array.dtype}" if hasattr(leaf, "dtype") else f"{leaf!r:.60}"
                raise ArgumentError(
                    f"the argument `{self.name}` must hold numbers and arrays of them, but it has {found}; "
                    "name it in static_argnames, or close over it",
                    here(),
                )
            arrays.append(array)
            summary += array.dtype, array.shape, type(leaf)
        return tuple(summary)

    def inlined(self, value: Any) -> Any:
        """The argument of a call from traced code, as the function would get it from compiled code."""
        if self.is_static:
            return value
        with user_operation():
            if self.declared is None:
                return trees.map_leaves(traced, value)
            return trees.unflatten(self.structure, map(_conformed, self.declared_leaves(value), self.declared))


@dataclass(frozen=True, eq=False)
class Form:
    """One way to call a function, with its arguments in the order of its parameters however they were passed."""

    slots: Sequence[Slot]
    order: Sequence[int]
    """Where each slot's value is, among the positional arguments followed by the keyword ones."""
    keywords: Sequence[str]
    """The names of the last slots, which the function gets by keyword."""

    @staticmethod
    def of(
        function: Callable[..., Any],
        count: int,
        named: Sequence[str],
        declared: Mapping[str, Any],
        static: Sequence[int | str],
    ) -> Form:
        signature = signature_of(function)
        bound = bind(signature, range(count), {name: at for at, name in enumerate(named, count)})
        count, keywords = len(bound.args), sorted(bound.kwargs)
        places = parameter_names(function, max(count, len(signature.parameters)))
        numbered = dict(enumerate(places[:count], -count)) | dict(enumerate(places))
        static_names = {at if isinstance(at, str) else numbered.get(at) for at in static}
        slots = []
        for name in (*places[:count], *keywords):
            slot = Slot(name, name in static_names)
            if name in declared:
                leaves, structure = trees.flatten(declared[name])
                names = leaf_names(trees.flatten({name: declared[name]})[1])
                slot = replace(slot, structure=structure, declared=list(map(Parameter.of, names, leaves)))
            slots.append(slot)
        return Form(slots, [*bound.args, *(bound.kwargs[name] for name in keywords)], keywords)

    def call(self, function: Callable[..., Any], values: Sequence[Any]) -> Any:
        count = len(values) - len(self.keywords)
        return function(*values[:count], **dict(zip(self.keywords, values[count:])))


def require_hashable(value: Any, role: str) -> None:
    if not is_hashable(value):
        raise ArgumentError(f"{role} must be hashable, such as a tuple; found a {type(value).__name__}", here())


def _conformed(leaf: Any, parameter: Parameter) -> Tracer:
    if not isinstance(leaf, Tracer):
        return traced(convert(leaf, parameter))
    if leaf.ndim != len(parameter.shape) or (number_kind(leaf.dtype) == "f" and not parameter.dtype.is_inexact):
        raise ArgumentError(
            f"the argument '{parameter.name}' must be {parameter.type}; found {leaf.value.type}", here()
        )
    shape = [wanted if isinstance(wanted, int) else own for wanted, own in zip(parameter.shape, leaf.value.shape)]
    return Tracer(tensor.expect_shape(lift(leaf, parameter.dtype), shape))


def declared_types(function: Callable[..., Any], inputs: Inputs) -> dict[str, Any]:
    """Each declared argument's nest of types, in the order of the function's parameters."""
    require_function(function)
    if not isinstance(inputs, Mapping):
        given = [inputs] if isinstance(inputs, str) else inputs
        return {name: trees.map_leaves(_type, nest) for name, nest in zip(parameter_names(function, len(given)), given)}
    signature = signature_of(function)
    check_names(signature, list(inputs), "inputs")
    return {name: trees.map_leaves(_type, inputs[name]) for name in (*signature.parameters, *inputs) if name in inputs}


def _type(given: Any) -> TensorType:
    if isinstance(given, TensorType):
        return given
    return parse_type(given) if isinstance(given, str) else type_of(as_array(given))


def check_names(signature: inspect.Signature, names: Sequence[str], option: str) -> None:
    known = signature.parameters
    for name in names:
        if name not in known and not any(parameter.kind is parameter.VAR_KEYWORD for parameter in known.values()):
            message = f"`{option}` names '{name}', but the function takes {signature}{suggest(name, known)}"
            raise ArgumentError(message, here())


def check_numbers(signature: inspect.Signature, numbers: Sequence[int]) -> None:
    known = signature.parameters.values()
    for number in numbers:
        if not -len(known) <= number < len(known) and not any(p.kind is p.VAR_POSITIONAL for p in known):
            raise ArgumentError(f"`static_argnums` has {number}, but the function takes {signature}", here())


def bind(signature: inspect.Signature, args: Sequence[Any], kwargs: Mapping[str, Any]) -> inspect.BoundArguments:
    try:
        return signature.bind(*args, **kwargs)
    except TypeError as error:
        raise ArgumentError(f"the function takes {signature}: {error}", here()) from None


def leaf_names(structure: trees.Structure) -> list[str]:
    return trees.distinct(trees.dotted([key for _, key in path]) for path in trees.paths(structure))
