"""A program in two versions: one for the usual calls, and a general one that is compiled if a call needs it."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Sequence
from functools import cache

from tfc.backends.forking import after_fork
from tfc.backends.signature import Executable, Signature
from tfc.dialects.core import ArgumentError, Array


class SpeculativeExecutable:
    """The sizes alone choose the version, so what was called before changes no bit of a result."""

    def __init__(self, signature: Signature, usual: Executable, compile_general: Callable[[], Executable]) -> None:
        self.signature = signature
        self._usual = usual
        self._general = cache(compile_general)
        self._holder = usual  # The version that has the current values of the variables.
        self._turn = threading.RLock()
        after_fork(self._recover_from_fork)

    def run(self, arguments: Sequence[Array]) -> list[Array]:
        if self.signature.variables:
            with self._turn:
                self._hand_variables_to(self._choose(arguments))
                return self._holder.run(arguments)
        try:
            return self._usual.run(arguments)
        except ArgumentError:
            pass
        return self._choose(arguments).run(arguments)

    def get_variable(self, name: str) -> Array:
        with self._turn:
            return self._holder.get_variable(name)

    def set_variable(self, name: str, value: Array) -> None:
        with self._turn:
            self._holder.set_variable(name, value)

    def _choose(self, arguments: Sequence[Array]) -> Executable:
        with contextlib.suppress(ArgumentError):
            self._usual.signature.check_sizes(arguments)
            return self._usual
        self.signature.check_sizes(arguments)
        return self._general()

    def _hand_variables_to(self, version: Executable) -> None:
        if version is not self._holder:
            for variable in self.signature.variables:
                version.set_variable(variable.name, self._holder.get_variable(variable.name))
            self._holder = version

    def _recover_from_fork(self) -> None:
        """A thread that had the turn does not exist in the child."""
        self._turn = threading.RLock()
