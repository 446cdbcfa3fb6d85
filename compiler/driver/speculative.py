"""A program in two versions: one for the usual calls, and a general one that is compiled if a call needs it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence

from tfc.backends.signature import Executable, Signature
from tfc.dialects.core import ArgumentError, Array, RunError
from tfc.dialects.core.forking import after_fork
from tfc.driver.activity import announce
from tfc.lowering.speculate import ASSUMPTION


class SpeculativeExecutable:
    """The arguments alone choose the version, so what was called before changes no bit of a result.

    If calls write variables, they take turns, and the variables move to the version that runs. If not, each version
    is told of every value that is set.
    """

    def __init__(
        self, signature: Signature, usual: Executable, compile_general: Callable[[], Executable], writes: bool
    ) -> None:
        self.signature = signature
        self._versions, self._compile_general, self._writes = [usual], compile_general, writes
        self._holder = usual  # A version that has the current values of the variables.
        self._assigned: set[str] = set()
        self._renew_lock()
        after_fork(self._renew_lock)

    def run(self, arguments: Sequence[Array]) -> list[Array]:
        try:
            return self._run(self._versions[0], arguments)
        except ArgumentError:
            self.signature.check_sizes(arguments)
        except RunError as error:
            if ASSUMPTION not in error.message:
                raise
        return self._run(self._general(), arguments)

    def _run(self, version: Executable, arguments: Sequence[Array]) -> list[Array]:
        if not self._writes:
            return version.run(arguments)
        version.signature.check_sizes(arguments)
        with self._turn:
            for variable in self.signature.variables if version is not self._holder else ():
                version.set_variable(variable.name, self._holder.get_variable(variable.name))
            self._holder = version
            return version.run(arguments)

    def get_variable(self, name: str) -> Array:
        with self._turn:
            return self._holder.get_variable(name)

    def set_variable(self, name: str, value: Array) -> None:
        with self._turn:
            self._assigned.add(name)
            for version in [self._holder] if self._writes else self._versions:
                version.set_variable(name, value)

    def trim(self) -> None:
        for version in self._versions:
            version.trim()

    def _general(self) -> Executable:
        if len(self._versions) == 1:
            general = self._compile_general()
            announce("calling the general version")
            with self._turn:
                for name in self._assigned:
                    general.set_variable(name, self._holder.get_variable(name))
                self._versions[1:] = [general]
        return self._versions[1]

    def _renew_lock(self) -> None:
        self._turn = threading.RLock()
