"""What a compiled program takes, gives and keeps, and what a backend must offer to run one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from tfc.dialects.core import ArgumentError, Array, DType, Function, Module, TensorType, Value, type_of


@dataclass(frozen=True)
class Parameter:
    """Each size is a number, or else text as a type spells it: `N`, `2*N` or `?`."""

    name: str
    dtype: DType
    shape: tuple[int | str, ...]

    @staticmethod
    def of(name: str, type: TensorType) -> Parameter:
        return Parameter(name, type.dtype, tuple(size if isinstance(size, int) else str(size) for size in type.shape))

    @property
    def type(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]" if self.shape else str(self.dtype)


@dataclass(frozen=True)
class Signature:
    name: str
    arguments: tuple[Parameter, ...]
    results: tuple[Parameter, ...]
    variables: tuple[Parameter, ...]

    @staticmethod
    def of(module: Module, function: Function) -> Signature:
        def listed(names: Sequence[str], values: Sequence[Value]) -> tuple[Parameter, ...]:
            return tuple(Parameter.of(name, value.type.leaf) for name, value in zip(names, values))

        return Signature(
            function.name,
            listed(function.argument_names, function.body.arguments),
            listed(function.result_names, function.body.results),
            tuple(Parameter.of(name, type_of(array)) for name, array in module.variables.items()),
        )

    def check_sizes(self, arguments: Sequence[Array]) -> None:
        """Raises `ArgumentError` unless each size is the declared number, or the same wherever its symbol appears."""
        bound: dict[str, tuple[int, str]] = {}
        for parameter, array in zip(self.arguments, arguments, strict=True):
            for wanted, found in zip(parameter.shape, array.shape):
                reason = ""
                if isinstance(wanted, str) and wanted != "?":
                    size, binder = bound.setdefault(wanted, (found, parameter.name))
                    wanted, reason = size, f", where {wanted} is {size} from '{binder}'"
                if wanted not in ("?", found):
                    expected = f"the argument '{parameter.name}' must be {parameter.type}{reason}"
                    raise ArgumentError(f"{expected}; found the shape {list(array.shape)}")


class Executable(Protocol):
    """A program on one backend. Arrays that it is given are dense, aligned and of the declared type and rank."""

    signature: Signature

    def run(self, arguments: Sequence[Array]) -> list[Array]:
        """Raises `ArgumentError` for sizes that do not fit the signature, and `RunError` for a failure."""

    def get_variable(self, name: str) -> Array: ...

    def set_variable(self, name: str, value: Array) -> None: ...

    def trim(self) -> None:
        """Gives back the memory that is kept for later calls."""
