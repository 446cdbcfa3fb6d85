"""`script`: compiles ordinary Python, and gives a call the effects that it has in CPython."""

from __future__ import annotations

import inspect
import itertools
import random
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tfc.backends.signature import Parameter
from tfc.dialects.core import ArgumentError, Array, DType, RunError, parse_type
from tfc.dialects.core.diagnostics import OWN_ARITHMETIC, has_own_arithmetic, kind_of
from tfc.dialects.core.forking import no_fork
from tfc.driver.arguments import as_array, convert
from tfc.frontends.python import integers, trees
from tfc.frontends.python.context import Trace, active, current, here
from tfc.frontends.python.functions import Traced, trace_function
from tfc.frontends.python.statics import static_key
from tfc.frontends.python.tracer import Tracer
from tfc.jit.calls import Form, Inputs, is_supported, leaf_names
from tfc.jit.jitted import MAX_REMEMBERED, Jitted
from tfc.jit.symbolic_sizes import Pattern, SizeSpecialiser
from tfc.program import Program

if TYPE_CHECKING:
    from tfc.frontends.python.script.entry import Outcome

# A longer list of numbers is one argument, and not one for each.
MAX_LISTED = 32
# How hard NumPy may try to show that two strided arrays have no element in common.
OVERLAP_WORK = 10**5
NUMBERS = {int: np.int64, float: np.float64, complex: np.complex128}


def script(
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
    """Compiles a function of ordinary Python and NumPy, with its loops, branches and writes in place.

    It means what it means in CPython, and writes to the caller's arrays. Under a transform it works on copies. Arrays,
    ints and floats among the arguments are run-time values; bools, strings, None and other objects are static. The
    options are those of `jit`.
    """
    options = {"backend": backend, "threads": threads, "cpu": cpu, "seed": seed}
    return Scripted.decorate(fun, inputs, static_argnums, static_argnames, options)


@dataclass(frozen=True)
class Compiled:
    program: Program
    outcome: Outcome
    has_guessed_sizes: bool

    def is_current(self) -> bool:
        return all(guard() for guard in self.outcome.guards)


class Scripted(Jitted):
    """A function that `script` has made."""

    maker = "script"

    @property
    def py_func(self) -> Callable[..., Any]:
        """The function as it was written, under Numba's name for it."""
        return self._function

    def __reduce__(self) -> str | tuple[Any, ...]:
        with no_fork:
            from tfc.frontends.python.script.syntax.source import attach_sources

        attach_sources(inspect.unwrap(self._function))
        return super().__reduce__()

    def derived(self, function: Callable[..., Any]) -> Scripted:
        """A transform of this function, compiled with the same options."""
        return Scripted(function, self._inputs, self._static, self._options)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        form, values = self._arrange(args, kwargs)
        if active():
            given = [value if slot.declared is None else slot.inlined(value) for slot, value in zip(form.slots, values)]
            return self._trace(form, given).result
        call = _Call(form, values)
        compiled = self._remembered.get(call.key)
        if not (compiled and compiled.is_current()):
            compiled = self._specialise(call)
        try:
            return call.run(compiled)
        except RunError as error:
            if not (compiled.has_guessed_sizes and integers.is_past_limits(error)):
                raise
        return call.run(self._specialise(call, exact_sizes=True))

    def for_module(self, /, *args: Any, **kwargs: Any) -> Any:
        """Its results, and then each argument that it writes, as `NAME_out`."""
        with no_fork:
            from tfc.frontends.python.script.entry import Argument

        form, values = self._arrange(args, kwargs)
        given = trees.map_leaves(lambda x: Argument(x.value) if isinstance(x, Tracer) and x.ndim else x, values)
        outcome, arguments = self._trace(form, given), current().builder.region.arguments
        written = {f"{arguments[at].name}_out": Tracer(value) for at, value in sorted(outcome.written.items())}
        result = outcome.result._asdict() if hasattr(outcome.result, "_asdict") else outcome.result
        return (result if isinstance(result, dict) else {"result": result}) | written

    def _trace(self, form: Form, values: Sequence[Any], is_direct: bool = False) -> Outcome:
        with no_fork:
            from tfc.frontends.python.script.entry import trace_call

        function = self._function
        outcome: Outcome = form.call(lambda *args, **kwargs: trace_call(function, args, kwargs, is_direct), values)
        return outcome

    def _specialise(self, call: _Call, exact_sizes: bool = False) -> Compiled:
        outcomes: list[Outcome] = []

        def run(*tracers: Tracer) -> Any:
            outcomes.append(outcome := self._trace(call.form, call.traced(tracers), is_direct=True))
            return [Tracer(value) for value in (*(outcome.result or ()), *outcome.written.values())]

        def record(trace: Trace, pattern: Pattern) -> Traced:
            sizes = iter(pattern)
            parameters = (
                Parameter(name, DType.of(array.dtype), tuple(next(sizes) for _ in array.shape))
                for name, array in zip(call.names(), call.arrays)
            )
            return trace_function(trace, run, {p.name: parse_type(p.type) for p in parameters}, (), self._function)

        def finish(traced: Traced) -> Compiled:
            return Compiled(self._program(traced.module), outcomes[-1], traced.has_guessed_sizes)

        sizes = [size for array in call.arrays for size in array.shape]
        with self._lock:
            family = call.key if exact_sizes else call.key[0]
            specialiser = self._specialisers.setdefault(family, SizeSpecialiser(call.declared_sizes))
            specialiser.programs = {key: each for key, each in specialiser.programs.items() if each.is_current()}
            compiled: Compiled = specialiser.select(sizes, record, finish)
            if len(self._remembered) >= MAX_REMEMBERED:
                self._remembered.clear()
            self._remembered[call.key] = compiled
        return compiled


class _Same:
    """An object that cannot be hashed, as a key that only it equals."""

    def __init__(self, held: Any) -> None:
        self.held = held

    def __hash__(self) -> int:
        return id(self.held)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.held is self.held


def _is_long_list(x: Any) -> bool:
    return type(x) is list and len(x) > MAX_LISTED and {int, float, complex}.issuperset(map(type, x))


class _Call:
    """The arguments of a direct call, sorted into the program's arrays and what the program is chosen by."""

    def __init__(self, form: Form, values: Sequence[Any]) -> None:
        self.form = form
        self.arrays: list[Array] = []
        self.declared_sizes: list[int | str | None] = []
        self.nests: list[tuple[list[Any], trees.Structure]] = []
        self.roles: list[tuple[Any, ...]] = []
        """For each leaf: what it is, with the position of its array or, if it is static, its key."""
        for slot, value in zip(form.slots, values):
            if slot.is_static:
                self.nests.append(([value], None))
                self.roles.append((object, slot.summarise(value, [])))
                continue
            if slot.declared is not None:
                leaves, structure = slot.declared_leaves(value), slot.structure
            else:
                leaves, structure = (
                    ([value], None) if type(value) is np.ndarray else trees.flatten(value, _is_long_list)
                )
            slot.check_static_fields(structure)
            self.nests.append((leaves, structure))
            for leaf, parameter in itertools.zip_longest(leaves, slot.declared or ()):
                self.roles.append(self._role(slot.name, leaf, parameter))
        structures = [structure for _, structure in self.nests]
        family = (form, *structures, *self.roles, *[(array.dtype, array.ndim) for array in self.arrays])
        self.key = family, *[array.shape for array in self.arrays]

    def _role(self, name: str, leaf: Any, parameter: Parameter | None) -> tuple[Any, ...]:
        kind = type(leaf)
        if parameter and not (isinstance(leaf, np.ndarray) and leaf.dtype == parameter.dtype.numpy):
            converted = convert(leaf, parameter)
            return "converted" if converted.ndim else np.generic, self._add(converted, parameter)
        if kind in NUMBERS or kind is list:
            if (array := np.array(leaf)).dtype.kind in "uO" or (kind is list and array.dtype != np.result_type(*leaf)):
                raise ArgumentError(f"the argument `{name}` has an int that does not fit in 64 bits", here())
            return kind, self._add(array)
        if kind is not np.ndarray:
            if kind in (np.random.Generator, np.random.RandomState, random.Random):
                return object, kind  # Its state is not used, so any other would give the same program.
            if isinstance(leaf, str | type) or not (hasattr(leaf, "__array__") or hasattr(leaf, "__dlpack__")):
                return object, static_key(leaf) if isinstance(leaf, Hashable) else _Same(leaf)
            if has_own_arithmetic(leaf):
                raise ArgumentError(f"the argument `{name}` has {kind_of(leaf)}, {OWN_ARITHMETIC}", here())
        array = leaf if isinstance(leaf, np.ndarray) else as_array(leaf)
        if not is_supported(array.dtype):
            raise ArgumentError(
                f"the argument `{name}` must hold numbers, but it has elements of {array.dtype}", here()
            )
        if isinstance(leaf, np.generic):
            return np.generic, self._add(array)
        for position, other in enumerate(self.arrays):
            if array is other or (array.base is not None and _is_same_view(array, other)):
                return np.ndarray, position, array.flags.c_contiguous
        return np.ndarray, self._add(array, parameter), array.flags.c_contiguous

    def _add(self, array: Array, parameter: Parameter | None = None) -> int:
        if parameter and len(parameter.shape) != array.ndim:
            convert(array, parameter)
        self.arrays.append(array)
        self.declared_sizes += parameter.shape if parameter else [None] * array.ndim
        return len(self.arrays) - 1

    def names(self) -> list[str]:
        nest = {
            slot.name: trees.unflatten(s, [0] * len(leaves)) for slot, (leaves, s) in zip(self.form.slots, self.nests)
        }
        found: dict[int, str] = {}
        for name, (kind, position, *_) in zip(leaf_names(trees.flatten(nest)[1]), self.roles):
            if kind is not object:
                found.setdefault(position, name)
        return list(found.values())

    def traced(self, tracers: Sequence[Tracer]) -> list[Any]:
        """The arguments as the function is to get them."""
        with no_fork:
            from tfc.frontends.python.script.entry import Argument

        def stand_in(leaf: Any, role: tuple[Any, ...]) -> Any:
            if role[0] is object:
                return leaf
            value = tracers[role[1]].value
            if role[0] in (np.generic, *NUMBERS):
                return Tracer(value, weak=role[0] is not np.generic)
            return Argument(value, is_row_major=all(role[2:]), is_list=role[0] is list)

        roles = iter(self.roles)
        return [trees.unflatten(s, [stand_in(leaf, next(roles)) for leaf in leaves]) for leaves, s in self.nests]

    def run(self, compiled: Compiled) -> Any:
        outcome = compiled.outcome
        arrays = [*self.arrays, *[get() for get in outcome.outer_arrays]]
        for position in outcome.written:
            self._require_separate(compiled, arrays, position)
        results = compiled.program(*arrays)
        results = results if type(results) is tuple else (results,)
        for position, value in zip(outcome.written, results[len(results) - len(outcome.written) :]):
            if arrays[position].flags.writeable and ("converted", position) not in self.roles:
                np.copyto(arrays[position], value)
            elif not np.array_equal(arrays[position], value, equal_nan=True):
                name = compiled.program.signature.arguments[position].name
                message = f"the function writes to `{name}`, so that must be a writable array of the declared type"
                raise ArgumentError(message, here())
        return outcome.rebuild(results, arrays)

    @staticmethod
    def _require_separate(compiled: Compiled, arrays: Sequence[Array], position: int) -> None:
        written = arrays[position]
        for at, other in enumerate(arrays):
            if at != position and other.ndim and np.may_share_memory(written, other) and _overlap(written, other):
                first, second = (compiled.program.signature.arguments[each].name for each in (position, at))
                message = f"the function writes to `{first}`, which shares memory with `{second}`; pass a copy of one"
                raise ArgumentError(message, here())


def _is_same_view(first: Array, second: Array) -> bool:
    is_alike = (first.shape, first.strides, first.dtype) == (second.shape, second.strides, second.dtype)
    return is_alike and np.may_share_memory(first, second) and first.ctypes.data == second.ctypes.data


def _overlap(first: Array, second: Array) -> bool:
    try:
        return np.shares_memory(first, second, OVERLAP_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True
