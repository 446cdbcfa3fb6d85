"""A compiled function, as Python sees it."""

from __future__ import annotations

import inspect
import keyword
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tfc.backends.signature import Executable, Parameter, Signature
from tfc.dialects.core import ArgumentError, Array, CompileError, Module, suggest
from tfc.dialects.func import RANDOM_STATE
from tfc.driver.arguments import convert


class Program:
    """A compiled function. Call it with its arguments by position or by name; a single result comes bare.

    `tfc.compile` and `tfc.load_compiled` make programs. A program pickles, with its variables as they stand.
    """

    def __init__(self, build: Callable[[], Executable], module: Module | None = None) -> None:
        # `build` pickles where an executable does not, and it compiles for the machine that it lands on.
        self._build = build
        self._module = module
        self._executable = build()
        self._run = self._executable.run
        self._parameters = self.signature.arguments
        self._layouts = [(parameter.dtype.numpy, len(parameter.shape)) for parameter in self._parameters]
        names = [parameter.name for parameter in self._parameters]
        self._identifiers = _identifiers(names)
        self._positions = {name: at for spelling in (self._identifiers, names) for at, name in enumerate(spelling)}

    @property
    def signature(self) -> Signature:
        """The name, element type and shape of each of its `arguments`, `results` and `variables`."""
        return self._executable.signature

    @property
    def variables(self) -> Variables:
        """The state that lasts between calls, by name. Reading gives a copy, and assigning sets a variable."""
        return Variables(self._executable)

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        arrays = self._bind(arguments, named) if named or len(arguments) != len(self._layouts) else [*arguments]
        for position, (dtype, rank) in enumerate(self._layouts):
            given = arrays[position]
            if not (type(given) is np.ndarray and given.dtype is dtype and given.ndim == rank and given.flags.carray):
                arrays[position] = convert(given, self._parameters[position])
        results = self._run(arrays)
        return results[0] if len(results) == 1 else tuple(results)

    def _bind(self, arguments: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        def refuse(fault: str) -> ArgumentError:
            return ArgumentError(f"@{self.signature.name} takes ({_listed(self._parameters)}), but {fault}")

        if len(arguments) > len(self._parameters):
            raise refuse(f"was given {len(arguments)} argument{'s' * (len(arguments) != 1)}")
        given = dict(enumerate(arguments))
        for name, value in named.items():
            if name not in self._positions:
                if self._module and name in self._module.unused_inputs:
                    continue
                raise refuse(f"was given '{name}'{suggest(name, self._positions)}")
            if self._positions[name] in given:
                raise refuse(f"was given '{name}' twice")
            given[self._positions[name]] = value
        if len(given) < len(self._parameters):
            missing = [f"'{parameter.name}'" for at, parameter in enumerate(self._parameters) if at not in given]
            raise refuse(f"{', '.join(missing)} {'is' if len(missing) == 1 else 'are'} missing")
        return [given[position] for position in range(len(given))]

    def trim(self) -> None:
        """Gives back the memory that the program keeps for later calls. Results and variables stay as they are."""
        self._executable.trim()

    def to_module(self) -> Module:
        """The module that this program was compiled from, with its variables as they stand: `str` of it saves them."""
        if self._module is None:
            raise CompileError("a program from load_compiled has no source; read its `variables` instead")
        return Module(self._module.functions, self._module.variables | self._state(), self._module.unused_inputs)

    def _state(self) -> dict[str, Array]:
        return {variable.name: self._executable.get_variable(variable.name) for variable in self.signature.variables}

    def __reduce__(self) -> tuple[Any, ...]:
        # A state in a tuple is restored even when it is empty.
        return Program, (self._build, self._module), (self._state(),)

    def __setstate__(self, state: tuple[dict[str, Array]]) -> None:
        for name, value in state[0].items():
            self._executable.set_variable(name, value)

    @property
    def __signature__(self) -> inspect.Signature:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        pairs = zip(self._identifiers, self._parameters)
        return inspect.Signature(
            [inspect.Parameter(name, kind, annotation=parameter.type) for name, parameter in pairs],
            return_annotation=f"({_listed(self.signature.results)})",
        )

    def __repr__(self) -> str:
        signature = self.signature
        return f"<tfc.Program @{signature.name}({_listed(signature.arguments)}) -> ({_listed(signature.results)})>"


class Variables(Mapping[str, Array]):
    """A program's variables. The state of its random ops is not among them."""

    def __init__(self, executable: Executable) -> None:
        self._executable = executable
        self._declared = {item.name: item for item in executable.signature.variables if item.name != RANDOM_STATE}

    def __getitem__(self, name: str) -> Array:
        return self._executable.get_variable(self._declared[name].name)

    def __setitem__(self, name: str, value: Any) -> None:
        if name not in self._declared:
            raise ArgumentError(f"there is no variable '{name}'{suggest(name, self._declared)}")
        declared = self._declared[name]
        array = convert(value, declared, "variable")
        if array.shape != declared.shape:
            raise ArgumentError(f"the variable '{name}' must be {declared.type}; found the shape {list(array.shape)}")
        self._executable.set_variable(name, array)

    def update(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            self[name] = value

    def __iter__(self) -> Iterator[str]:
        return iter(self._declared)

    def __len__(self) -> int:
        return len(self._declared)

    def __repr__(self) -> str:
        return f"<variables {_listed(list(self._declared.values()))}>"


def _listed(parameters: Sequence[Parameter]) -> str:
    return ", ".join(f"{parameter.name}: {parameter.type}" for parameter in parameters)


def _identifiers(names: Sequence[str]) -> list[str]:
    """A distinct Python name for each argument: `input:0` is also `input_0`."""
    taken, identifiers = set(names), []
    for name in names:
        identifier = name
        if not name.isidentifier() or keyword.iskeyword(name):
            identifier = re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)
            while identifier in taken:
                identifier += "_"
        taken.add(identifier)
        identifiers.append(identifier)
    return identifiers
