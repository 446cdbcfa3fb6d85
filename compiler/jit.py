"""Compiles Python functions: `jit`, and `trace`, which stops at the module."""

from __future__ import annotations

import functools
import inspect
import sys
import threading
import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from tfc import api
from tfc.arguments import as_array, convert
from tfc.backends.signature import Parameter
from tfc.dialects import tensor
from tfc.dialects.core import ArgumentError, Array, DType, Module, TensorType, parse_type, suggest, type_of
from tfc.frontends.python import trees
from tfc.frontends.python.context import Trace, active, here, user_operation
from tfc.frontends.python.functions import Traced, parameter_names, signature_of, trace_function
from tfc.frontends.python.operands import lift, listed, traced
from tfc.frontends.python.tracer import Tracer, is_weak
from tfc.pipeline import run_passes
from tfc.program import Program
from tfc.variants import Pattern, Variants

Inputs: TypeAlias = Mapping[str, Any] | Sequence[Any]
Compiled: TypeAlias = tuple[Program, Traced]

# The calls whose programs are remembered by their exact sizes. Forgetting one costs a look-up, not a compilation.
MAX_REMEMBERED = 4096
_SUPPORTED = {each for dtype in DType for each in (dtype.numpy, dtype.numpy.newbyteorder())}


def trace(fun: Callable[..., Any], inputs: Inputs = ()) -> Module:
    """The module that a function traces to.

    `inputs` gives the arguments' types by name, as in `{"x": "f32[N]"}`, or by position. A type may be a nest of
    types, and an example array stands for its own. Results are named by the dict keys or fields that hold them.
    """
    declared = _declared(fun, inputs)
    leaves, structure = trees.flatten(declared)
    positional = parameter_names(fun, len(declared))
    count = next((at for at, name in enumerate(positional) if name not in declared), len(positional))

    def call(*values: Tracer) -> Any:
        named = trees.unflatten(structure, values)
        return fun(*[named.pop(name) for name in positional[:count]], **named)

    _bind(signature_of(fun), positional[:count], dict.fromkeys(declared.keys() - positional[:count]))
    # The module may yet be given to `tfc.grad`, so it keeps the rules of custom_vjp.
    module = trace_function(Trace(order=1), call, dict(zip(_leaf_names(structure), leaves)), source=fun).module
    return run_passes(module, ["simplify"])


def jit(
    fun: Callable[..., Any] | None = None,
    /,
    *,
    inputs: Inputs = (),
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Sequence[str] | None = None,
    donate_argnums: Any = None,
    donate_argnames: Any = None,
    backend: str = "llvm",
    threads: int | None = None,
    cpu: str | None = None,
    seed: int | None = None,
) -> Callable[..., Any]:
    """Compiles a function of arrays and numbers, in nests of tuples, lists and dicts, when it is first called.

    Args:
        inputs: types for some or all of the arguments, as for `trace`. The others take the sizes of the first call,
            and a size that changes becomes symbolic.
        static_argnums, static_argnames: arguments that stay Python objects. Each new value compiles again.
        donate_argnums, donate_argnames: have no effect, since arguments are never written to.
        backend, threads, cpu, seed: as for `compile`.
    """
    options = {"backend": backend, "threads": threads, "cpu": cpu, "seed": seed}
    numbers = [] if static_argnums is None else listed(static_argnums)
    names = [static_argnames] if isinstance(static_argnames, str) else static_argnames or []
    decorate = functools.partial(Jitted, inputs=inputs, static=[*numbers, *names], options=options)
    return decorate if fun is None else decorate(fun)


@dataclass(frozen=True)
class _Slot:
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


class Jitted:
    """A function that runs as a compiled program."""

    def __init__(
        self, function: Callable[..., Any], inputs: Inputs, static: Sequence[int | str], options: Mapping[str, Any]
    ) -> None:
        self._declared = _declared(function, inputs)
        functools.update_wrapper(self, function, updated=())
        self._function, self._inputs, self._static, self._options = function, inputs, static, options
        self._signature = signature_of(function)
        _check_names(self._signature, [name for name in static if isinstance(name, str)], "static_argnames")
        _check_numbers(self._signature, [number for number in static if isinstance(number, int)])
        self._slots: dict[object, list[_Slot]] = {}
        self._variants: dict[object, Variants[Compiled]] = {}
        self._remembered: dict[object, Compiled] = {}
        self._lock = threading.RLock()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if kwargs:
            bound = _bind(self._signature, args, kwargs)
            args, kwargs = bound.args, dict(sorted(bound.kwargs.items()))
        form, values = ((len(args), *kwargs), (*args, *kwargs.values())) if kwargs else (len(args), args)
        slots = self._slots.get(form) or self._slots.setdefault(form, self._make_slots(args, kwargs))
        if active():
            return self._call([_inlined(slot, value) for slot, value in zip(slots, values)], list(kwargs))
        arrays: list[Array] = []
        key = (form, *[_summarise(slot, value, arrays) for slot, value in zip(slots, values)])
        program, traced = self._remembered.get(key) or self._compile(key, slots, values, list(kwargs), arrays)
        return traced.nest(program(*arrays))

    def _call(self, values: Sequence[Any], keywords: Sequence[str]) -> Any:
        count = len(values) - len(keywords)
        return self._function(*values[:count], **dict(zip(keywords, values[count:])))

    def _make_slots(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[_Slot]:
        _bind(self._signature, args, kwargs)
        places = parameter_names(self._function, max(len(args), len(self._signature.parameters)))
        numbered = dict(enumerate(places[: len(args)], -len(args))) | dict(enumerate(places))
        static = {at if isinstance(at, str) else numbered.get(at) for at in self._static}
        slots = []
        for name in (*places[: len(args)], *kwargs):
            slot = _Slot(name, name in static)
            if name in self._declared:
                leaves, structure = trees.flatten(self._declared[name])
                names = _leaf_names(trees.flatten({name: self._declared[name]})[1])
                slot = replace(slot, structure=structure, declared=list(map(Parameter.of, names, leaves)))
            slots.append(slot)
        return slots

    def _compile(
        self, key: object, slots: Sequence[_Slot], values: Sequence[Any], keywords: list[str], arrays: list[Array]
    ) -> Compiled:
        static = {slot.name: (type(value), value) for slot, value in zip(slots, values) if slot.is_static}
        leaves, structure = trees.flatten(
            {
                slot.name: value if slot.declared is None else trees.unflatten(slot.structure, slot.declared)
                for slot, value in zip(slots, values)
                if not slot.is_static
            }
        )
        names = _leaf_names(structure)
        weak = tuple(name for name, leaf in zip(names, leaves) if is_weak(leaf))
        dtypes = [DType.of(array.dtype) for array in arrays]
        declared = [
            size
            for leaf, x in zip(leaves, arrays)
            for size in (leaf.shape if isinstance(leaf, Parameter) else [None] * x.ndim)
        ]

        def call(*tracers: Tracer) -> Any:
            named = trees.unflatten(structure, tracers)
            return self._call([named.get(slot.name, value) for slot, value in zip(slots, values)], keywords)

        def record(trace: Trace, pattern: Pattern) -> Traced:
            sizes = iter(pattern)
            shapes = [tuple(next(sizes) for _ in array.shape) for array in arrays]
            types = {p.name: parse_type(p.type) for p in map(Parameter, names, dtypes, shapes)}
            return trace_function(trace, call, types, weak, self._function)

        def finish(traced: Traced) -> Compiled:
            return api.compile(traced.module, **self._options), traced

        family = (tuple(static.items()), structure, weak, *zip(dtypes, (array.ndim for array in arrays)))
        with self._lock:
            variants = self._variants.setdefault(family, Variants(declared))
            compiled = variants.select([size for array in arrays for size in array.shape], record, finish)
            if len(self._remembered) >= MAX_REMEMBERED:
                self._remembered.clear()
            self._remembered[key] = compiled
        return compiled

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """A decorated function pickles by its name, which no longer leads to the function inside."""
        name: str = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        return Jitted, (self._function, self._inputs, self._static, self._options)

    def __repr__(self) -> str:
        return f"<tfc.jit of {getattr(self, '__qualname__', self._function)}{self._signature}>"


def _summarise(slot: _Slot, value: Any, arrays: list[Array]) -> object:
    """Adds the argument's leaves to `arrays`, and returns all that the choice of a program depends on."""
    if slot.is_static:
        try:
            hash(value)
        except TypeError:
            message = (
                f"the static argument `{slot.name}` must be hashable, such as a tuple; found a {type(value).__name__}"
            )
            raise ArgumentError(message, here()) from None
        return type(value), value
    if slot.declared is not None:
        leaves = [value] if slot.structure is None else slot.declared_leaves(value)
        converted = list(map(convert, leaves, slot.declared))
        arrays += converted
        return tuple([array.shape for array in converted])
    if type(value) is np.ndarray and value.dtype in _SUPPORTED:
        arrays.append(value)
        return value.dtype, value.shape
    leaves, structure = trees.flatten(value)
    summary: list[object] = [structure]
    for leaf in leaves:
        array = leaf if type(leaf) is np.ndarray else as_array(leaf)
        if array.dtype not in _SUPPORTED:
            found = f"elements of {array.dtype}" if hasattr(leaf, "dtype") else f"a {type(leaf).__name__}"
            raise ArgumentError(
                f"the argument `{slot.name}` must hold real numbers and arrays of them, but it has {found}; "
                "name it in static_argnames, or close over it",
                here(),
            )
        arrays.append(array)
        summary += array.dtype, array.shape, type(leaf)
    return tuple(summary)


def _inlined(slot: _Slot, value: Any) -> Any:
    """The argument of a call from traced code, as the function would get it from compiled code."""
    if slot.is_static:
        return value
    with user_operation():
        if slot.declared is None:
            return trees.map_leaves(traced, value)
        return trees.unflatten(slot.structure, map(_conformed, slot.declared_leaves(value), slot.declared))


def _conformed(leaf: Any, parameter: Parameter) -> Tracer:
    if not isinstance(leaf, Tracer):
        return traced(convert(leaf, parameter))
    if leaf.ndim != len(parameter.shape) or (leaf.dtype.kind == "f" and not parameter.dtype.is_float):
        raise ArgumentError(
            f"the argument '{parameter.name}' must be {parameter.type}; found {leaf.value.type}", here()
        )
    shape = [wanted if isinstance(wanted, int) else own for wanted, own in zip(parameter.shape, leaf.value.shape)]
    return Tracer(tensor.expect_shape(lift(leaf, parameter.dtype), shape))


def _declared(function: Callable[..., Any], inputs: Inputs) -> dict[str, Any]:
    """Each declared argument's nest of types, in the order of the function's parameters."""
    if not callable(function):
        raise ArgumentError(f"expected a function, found a {type(function).__name__}", here())
    if not isinstance(inputs, Mapping):
        given = [inputs] if isinstance(inputs, str) else inputs
        return {name: trees.map_leaves(_type, nest) for name, nest in zip(parameter_names(function, len(given)), given)}
    signature = signature_of(function)
    _check_names(signature, list(inputs), "inputs")
    return {name: trees.map_leaves(_type, inputs[name]) for name in (*signature.parameters, *inputs) if name in inputs}


def _type(given: Any) -> TensorType:
    return parse_type(given) if isinstance(given, str) else type_of(as_array(given))


def _check_names(signature: inspect.Signature, names: Sequence[str], option: str) -> None:
    known = signature.parameters
    for name in names:
        if name not in known and not any(parameter.kind is parameter.VAR_KEYWORD for parameter in known.values()):
            message = f"`{option}` names '{name}', but the function takes {signature}{suggest(name, known)}"
            raise ArgumentError(message, here())


def _check_numbers(signature: inspect.Signature, numbers: Sequence[int]) -> None:
    known = signature.parameters.values()
    for number in numbers:
        if not -len(known) <= number < len(known) and not any(p.kind is p.VAR_POSITIONAL for p in known):
            raise ArgumentError(f"`static_argnums` has {number}, but the function takes {signature}", here())


def _bind(signature: inspect.Signature, args: Sequence[Any], kwargs: Mapping[str, Any]) -> inspect.BoundArguments:
    try:
        return signature.bind(*args, **kwargs)
    except TypeError as error:
        raise ArgumentError(f"the function takes {signature}: {error}", here()) from None


def _leaf_names(structure: trees.Structure) -> list[str]:
    return [trees.dotted([key for _, key in path]) for path in trees.paths(structure)]
