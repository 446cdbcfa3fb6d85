"""Numbers, references to mutable objects, and the stand-ins for what only some paths have."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from tfc.dialects import tensor
from tfc.dialects.core import DType, Location, TraceError, Value
from tfc.frontends.python.context import here
from tfc.frontends.python.operands import dtype_of
from tfc.frontends.python.script.state import Cell
from tfc.frontends.python.tracer import Tracer, is_weak


class Absent(enum.Enum):
    UNBOUND = "a variable that has not been assigned"
    DEAD = "a value that nothing will read"


UNBOUND, DEAD = Absent


@dataclass(frozen=True, eq=False)
class Maybe:
    """A value that is None, or unbound, on some paths."""

    is_present: Value
    value: Any
    otherwise: Absent | None

    def require(self, message: str) -> Any:
        tensor.assert_(self.is_present, message)
        return self.value


@dataclass(frozen=True)
class Conflict:
    """Values that no one type holds. It is an error only if the program uses it."""

    message: str
    location: Location

    def error(self) -> TraceError:
        return TraceError(self.message, here(), [("the paths meet here", self.location)])


class Exit(enum.IntEnum):
    NONE, CONTINUE, BREAK, RETURN = range(4)


@dataclass(frozen=True, eq=False)
class Flow:
    """How a function's statements have been left so far: the exits that are possible, and which it is."""

    possible: frozenset[Exit]
    code: Any

    @staticmethod
    def of(*possible: Exit, code: Any = None) -> Flow:
        return Flow(frozenset(possible), int(possible[0]) if len(set(possible)) == 1 else code)

    def without(self, exit: Exit) -> Flow:
        """The flow where it is known not to be that."""
        return Flow.of(*self.possible - {exit}, code=self.code)

    def resumed(self, exit: Exit) -> Flow:
        """The flow once that exit has reached its target."""
        if exit not in self.possible:
            return self
        possible = self.possible - {exit} | {Exit.NONE}
        if len(possible) == 1:
            return Flow.of(Exit.NONE)
        code = self.code.value
        return Flow.of(*possible, code=Tracer(tensor.select(tensor.eq(code, int(exit)), 0, code), weak=True))


@dataclass(frozen=True, eq=False)
class Reference:
    """An array or a container. Two names for one object are two references to one cell."""

    cell: Cell

    def through(self, other: Self) -> Self:
        """This reference, with `other` in place of its whole cell."""
        return other

    def alternatives(self) -> Iterator[tuple[Value | None, Self | None]]:
        """Each object that this may be, with the condition under which it is."""
        content = self.cell.peek()
        if not isinstance(content, Alias):
            yield None, self
            return
        for number, option in enumerate(content.options):
            chosen = tensor.eq(content.selector, number)
            for condition, inner in [(None, None)] if option is None else self.through(option).alternatives():
                yield chosen if condition is None else chosen & condition, inner


@dataclass(frozen=True, eq=False)
class Alias:
    """The content of a cell that stands for one of several objects. None is a container that was not kept."""

    selector: Value
    options: Sequence[Any]


@dataclass(frozen=True, eq=False)
class Box(Reference):
    """A list, a dict, a set, or an instance of one of the user's classes, whose content is a dict of attributes."""

    kind: type


def is_number(x: Any) -> bool:
    return isinstance(x, Tracer | int | float | complex | np.number | np.bool_) and not isinstance(x, enum.Enum)


def rebuilt(like: Any, items: Iterable[Any]) -> tuple[Any, ...]:
    """A tuple of that class, or of that tuple's class, which may be a named one."""
    kind: Any = like if isinstance(like, type) else type(like)
    made: tuple[Any, ...] = kind._make(items) if hasattr(kind, "_make") else tuple(items)
    return made


class Kind(NamedTuple):
    """An element type, and whether it is that of a Python number."""

    dtype: DType
    weak: bool

    @staticmethod
    def of(x: Any) -> Kind:
        if isinstance(x, Kind):
            return x
        return Kind(DType.of(type(x) if is_weak(x) and not isinstance(x, Tracer) else dtype_of(x)), is_weak(x))

    @property
    def zero(self) -> Any:
        zero = self.dtype.numpy.type(0)
        return zero.item() if self.weak else zero


def common_kind(numbers: Sequence[Any]) -> Kind:
    """The kind that holds each of these numbers, or kinds. A Python int takes a NumPy type only if it may fit."""
    kinds = [Kind.of(number) for number in numbers]
    dtype = np.result_type(*(kind.zero for kind in kinds))
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        if any(type(number) is int and not limits.min <= number <= limits.max for number in numbers):
            dtype = np.dtype(np.int64)
    return Kind(DType.of(dtype), all(kind.weak for kind in kinds))


def describe(x: Any) -> str:
    """What a message calls a value."""
    if isinstance(x, Maybe):
        return describe(x.value)
    if isinstance(x, Reference):
        return f"a {x.kind.__name__}" if isinstance(x, Box) else f"an array of the rank {x.ndim}"  # type: ignore[attr-defined]
    if isinstance(x, Kind) or is_number(x):
        return "a number"
    return f"a tuple of {len(x)}" if isinstance(x, tuple) else f"{x!r:.40}"
