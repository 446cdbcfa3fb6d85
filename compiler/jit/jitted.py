"""Compiles Python functions: `jit`, and `trace`, which stops at the module."""

from __future__ import annotations

import functools
import itertools
import sys
import threading
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from tfc import api
from tfc.backends.signature import Parameter
from tfc.dialects.core import Array, DType, Module, RunError, parse_type
from tfc.dialects.core.forking import after_fork
from tfc.dialects.random import STRIDE
from tfc.driver.pipeline import run_passes
from tfc.frontends.python import integers, trees
from tfc.frontends.python.context import Trace, active
from tfc.frontends.python.functions import Traced, parameter_names, signature_of, trace_function
from tfc.frontends.python.operands import listed
from tfc.frontends.python.statics import static_key
from tfc.frontends.python.tracer import Tracer, is_weak
from tfc.jit.calls import Form, Inputs, Slot, bind, check_names, check_numbers, declared_types, leaf_names
from tfc.jit.symbolic_sizes import Pattern, SizeSpecialiser
from tfc.program import Program

Compiled: TypeAlias = tuple[Program, Traced]

# The calls whose programs are remembered by their exact sizes. Forgetting one costs a look-up, not a compilation.
MAX_REMEMBERED = 4096


def trace(fun: Callable[..., Any], inputs: Inputs = ()) -> Module:
    """The module that a function traces to.

    `inputs` gives the arguments' types by name, as in `{"x": "f32[N]"}`, or by position. A type may be a nest of
    types, and an example array stands for its own. Results are named by the dict keys or fields that hold them.
    """
    return trace_module(fun, inputs, {})


def trace_module(fun: Callable[..., Any], inputs: Inputs, constants: Mapping[str, Any]) -> Module:
    """`trace`, with Python values for some of the arguments."""
    declared = declared_types(fun, inputs)
    given = dict.fromkeys([*declared, *constants])
    run = fun.for_module if isinstance(fun, Jitted) else fun
    leaves, structure = trees.flatten(declared)
    positional = parameter_names(fun, len(given))
    count = next((at for at, name in enumerate(positional) if name not in given), len(positional))

    def call(*values: Tracer) -> Any:
        named = trees.unflatten(structure, values) | dict(constants)
        return run(*[named.pop(name) for name in positional[:count]], **named)

    bind(signature_of(fun), positional[:count], dict.fromkeys(given.keys() - positional[:count]))
    # The module may yet be given to `tfc.grad`, so it keeps the rules of custom_vjp.
    module = trace_function(Trace(order=1), call, dict(zip(leaf_names(structure), leaves)), source=fun).module
    return run_passes(module, ["decide-comparisons", "simplify"])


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
    return Jitted.decorate(fun, inputs, static_argnums, static_argnames, options)


class Jitted:
    """A function that runs as a compiled program."""

    maker = "jit"

    @classmethod
    def decorate(
        cls, function: Callable[..., Any] | None, inputs: Inputs, numbers: Any, names: Any, options: Mapping[str, Any]
    ) -> Callable[..., Any]:
        """The compiled function or, without one, the decorator. `numbers` and `names` give the static arguments."""
        static = [*([] if numbers is None else listed(numbers)), *([names] if isinstance(names, str) else names or [])]
        decorator = functools.partial(cls, inputs=inputs, static=static, options=options)
        return decorator if function is None else decorator(function)

    def __init__(
        self, function: Callable[..., Any], inputs: Inputs, static: Sequence[int | str], options: Mapping[str, Any]
    ) -> None:
        self.declared_types = declared_types(function, inputs)
        functools.update_wrapper(self, function, updated=())
        self._function, self._inputs, self._static, self._options = function, inputs, static, options
        self._signature = signature_of(function)
        check_names(self._signature, [name for name in static if isinstance(name, str)], "static_argnames")
        check_numbers(self._signature, [number for number in static if isinstance(number, int)])
        self._forms: dict[object, Form] = {}
        self._specialisers: dict[object, SizeSpecialiser[Any]] = {}
        self._remembered: dict[object, Any] = {}
        self._compilations = 0
        self._renew_lock()
        after_fork(self._renew_lock)

    def _renew_lock(self) -> None:
        self._lock = threading.RLock()

    def _arrange(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[Form, tuple[Any, ...]]:
        """The form of a call, and its arguments in the order of that form's slots."""
        spelling = (len(args), *kwargs)
        if (form := self._forms.get(spelling)) is None:
            form = self._forms[spelling] = Form.of(
                self._function, len(args), list(kwargs), self.declared_types, self._static
            )
        return form, tuple(map((*args, *kwargs.values()).__getitem__, form.order)) if kwargs else args

    def _program(self, module: Module) -> Program:
        """Each has a seed of its own, so that a call at new sizes does not repeat an earlier call's random numbers."""
        options = dict(self._options)
        if self._compilations:
            options["seed"] = int(options["seed"] or 0) + self._compilations * STRIDE
        program = api.compile(module, **options)
        self._compilations += 1
        return program

    def for_module(self, /, *args: Any, **kwargs: Any) -> Any:
        """The call as a module has it."""
        return self(*args, **kwargs)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        form, args = self._arrange(args, kwargs)
        if active():
            return form.call(self._function, list(map(Slot.inlined, form.slots, args)))
        arrays: list[Array] = []
        key = (form, *map(Slot.summarise, form.slots, args, itertools.repeat(arrays)))
        program, traced = self._remembered.get(key) or self._compile(key, form, args, arrays)
        try:
            return traced.nest(program(*arrays))
        except RunError as error:
            if not (traced.has_guessed_sizes and integers.is_past_limits(error)):
                raise
        # Python's own ints have no limits, so `10 ** x.shape[0]` gets the answer that it would have at a first call.
        program, traced = self._compile(key, form, args, arrays, exact_sizes=True)
        return traced.nest(program(*arrays))

    def _compile(
        self, key: object, form: Form, values: Sequence[Any], arrays: list[Array], exact_sizes: bool = False
    ) -> Compiled:
        static = {slot.name: static_key(value) for slot, value in zip(form.slots, values) if slot.is_static}
        leaves, structure = trees.flatten(
            {
                slot.name: value if slot.declared is None else trees.unflatten(slot.structure, slot.declared)
                for slot, value in zip(form.slots, values)
                if not slot.is_static
            }
        )
        names = leaf_names(structure)
        weak = tuple(name for name, leaf in zip(names, leaves) if is_weak(leaf))
        dtypes = [leaf.dtype if isinstance(leaf, Parameter) else DType.of(x.dtype) for leaf, x in zip(leaves, arrays)]
        declared = [
            size
            for leaf, x in zip(leaves, arrays)
            for size in (leaf.shape if isinstance(leaf, Parameter) else [None] * x.ndim)
        ]

        def call(*tracers: Tracer) -> Any:
            named = trees.unflatten(structure, tracers)
            return form.call(self._function, [named.get(slot.name, value) for slot, value in zip(form.slots, values)])

        def record(trace: Trace, pattern: Pattern) -> Traced:
            sizes = iter(pattern)
            shapes = [tuple(next(sizes) for _ in array.shape) for array in arrays]
            types = {p.name: parse_type(p.type) for p in map(Parameter, names, dtypes, shapes)}
            return trace_function(trace, call, types, weak, self._function)

        def finish(traced: Traced) -> Compiled:
            return self._program(traced.module), traced

        family = (
            tuple(static.items()),
            structure,
            weak,
            *zip(dtypes, (x.shape if exact_sizes else x.ndim for x in arrays)),
        )
        with self._lock:
            specialiser = self._specialisers.setdefault(family, SizeSpecialiser(declared))
            compiled: Compiled = specialiser.select([size for array in arrays for size in array.shape], record, finish)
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
        return type(self), (self._function, self._inputs, self._static, self._options)

    def __repr__(self) -> str:
        return f"<tfc.{self.maker} of {getattr(self, '__qualname__', self._function)}{self._signature}>"
