"""Chooses which sizes a jitted function is compiled for, and which stay symbolic."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Generic, TypeAlias, TypeVar

from tfc.frontends.python.context import Trace
from tfc.frontends.python.functions import Traced

Pattern: TypeAlias = tuple[int | str, ...]
"""For each axis of each argument: a number, a symbol's name, or `?`."""

Compiled = TypeVar("Compiled")
GUESSED = "_s"


class SizeSpecialiser(Generic[Compiled]):
    """The programs for calls that differ in nothing but their sizes.

    An axis that `declared` leaves as None keeps its number for as long as every call has had it. After that it is a
    symbol, which it shares with the axes that have always been equal to it, so each new program serves all the
    calls before it. An axis is pinned to a number again if the function turns out to need one.
    """

    def __init__(self, declared: Sequence[int | str | None]) -> None:
        self.declared = declared
        self.seen: Pattern | None = None
        self.pinned: set[int] = set()
        self.programs: dict[Pattern, Compiled] = {}

    def select(
        self, sizes: Sequence[int], record: Callable[[Trace, Pattern], Traced], finish: Callable[[Traced], Compiled]
    ) -> Compiled:
        seen, pinned = self._generalise(sizes), set(self.pinned)
        while (pattern := _pin(seen, pinned, sizes)) not in self.programs:
            guessed = {axis for axis, size in enumerate(pattern) if str(size).startswith(GUESSED)}
            trace = Trace(strict=not guessed)
            try:
                traced = record(trace, pattern)
            except Exception:
                # Any failure may come from a guess. If it does not, the trace with numbers fails too.
                if not (needed := trace.needed_axes() or guessed):
                    raise
            else:
                if not (needed := trace.needed_axes()):
                    self.programs[pattern] = finish(traced)
            pinned |= needed
        self.seen, self.pinned = seen, pinned
        return self.programs[pattern]

    def _generalise(self, sizes: Sequence[int]) -> Pattern:
        names: dict[tuple[int | str, int], str] = {}

        def widened(before: int | str, size: int) -> int | str:
            return size if before == size else names.setdefault((before, size), f"{GUESSED}{len(names)}")

        axes = zip(self.declared, self.seen or sizes, sizes)
        return tuple(widened(before, size) if given is None else given for given, before, size in axes)


def _pin(pattern: Pattern, pinned: set[int], sizes: Sequence[int]) -> Pattern:
    """Axes that share a symbol get one number, so the program still checks that they agree."""
    numbers = {pattern[axis]: sizes[axis] for axis in pinned if isinstance(pattern[axis], str) and pattern[axis] != "?"}
    return tuple(
        sizes[axis] if size == "?" and axis in pinned else numbers.get(size, size) for axis, size in enumerate(pattern)
    )
