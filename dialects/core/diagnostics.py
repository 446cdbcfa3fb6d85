"""Source locations, and the errors that carry them."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

QUOTE_WIDTH = 160


@dataclass(frozen=True, slots=True)
class Location:
    """Where an op came from: a place in a text file, a TensorFlow node, or both."""

    file: str = ""
    line: int = 0
    column: int = 0
    text: str = ""
    node: str = ""

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line, self.column) if part)
        node = f"node '{self.node}'" if self.node else ""
        return f"{place} ({node})" if place and node else place or node

    def quote(self) -> list[str]:
        """The source line with a caret under the column, cut to a readable width."""
        if not self.text:
            return []
        column = max(self.column - 1, 0)
        start = max(0, column - QUOTE_WIDTH // 2) if len(self.text) > QUOTE_WIDTH else 0
        shown = self.text[start : start + QUOTE_WIDTH].replace("\t", " ").rstrip()
        return [f"  {shown}", f"  {' ' * (column - start)}^"] if self.column else [f"  {shown}"]


NOWHERE = Location()


class Error(Exception):
    """Every refusal and run-time failure. `notes` point at the other places involved."""

    def __init__(self, message: str, location: Location = NOWHERE, notes: Sequence[tuple[str, Location]] = ()) -> None:
        super().__init__(message)
        self.message = message
        self.location = location
        self.notes = list(notes)

    def __str__(self) -> str:
        entries = [(self.message, self.location), *((f"note: {note}", place) for note, place in self.notes)]
        lines = []
        for message, place in entries:
            lines += [f"{place}: {message}" if str(place) else message, *place.quote()]
        return "\n".join(lines)


class ParseError(Error):
    """Text that is not IR."""


class VerifyError(Error):
    """IR that breaks a rule of types or scopes."""


class LoadError(Error):
    """A file that cannot be read or imported."""


class TraceError(Error):
    """Python code that cannot be traced."""


class GradientError(Error):
    """A derivative that does not exist."""


class CompileError(Error):
    """A module or an option that cannot be compiled."""


class ArgumentError(Error):
    """A call whose arguments do not fit the program's signature."""


class RunError(Error):
    """A failure while a program runs."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A clause that offers the nearest known names, or nothing."""
    nearest = difflib.get_close_matches(name, list(known), n=3)
    return f"; did you mean {' or '.join(repr(match) for match in nearest)}?" if nearest else ""


def kind_of(given: object) -> str:
    """What a message calls a Python value of the wrong type: "a str", "an int", "None"."""
    name = type(given).__name__
    return "None" if given is None else f"{'an' if name[0] in 'aeioAEIO' else 'a'} {name}"


OWN_ARITHMETIC = (
    "whose arithmetic is not that of a plain array; convert it, with np.asarray or a masked array's `filled`"
)


def redefines_operators(given: object) -> bool:
    """Whether it is a tuple or a list whose class gives `+`, `*` or indexing a meaning of its own."""
    names = ("__add__", "__mul__", "__rmul__", "__getitem__")
    return isinstance(given, tuple | list) and any(inspect.isfunction(getattr(type(given), name)) for name in names)


def has_own_arithmetic(given: object) -> bool:
    """Whether it is, or is a list of, a kind of array that means more than its numbers: masked, a matrix."""
    if isinstance(given, np.poly1d) or (not hasattr(given, "_fields") and redefines_operators(given)):
        return True
    if isinstance(given, list | tuple):
        return bool(given) and not isinstance(given[0], int | float) and any(map(has_own_arithmetic, given))
    methods = ("__array_ufunc__", "__array_function__", "__add__", "__mul__")
    return (
        isinstance(given, np.ndarray)
        and type(given) is not np.ndarray
        and any(getattr(type(given), name) is not getattr(np.ndarray, name) for name in methods)
    )
