"""A function and its variables, run on the reference interpreter."""

from __future__ import annotations

import threading
from collections.abc import Sequence

from tfc.backends.numpy.interpreter import interpret
from tfc.backends.signature import Signature
from tfc.dialects.core import Array, Module
from tfc.dialects.core.forking import after_fork
from tfc.dialects.func import writes_variables


class NumpyExecutable:
    """Runs the entry function of a module that has no gradients or composite ops left."""

    def __init__(self, module: Module, entry: str | None = None) -> None:
        self.function = module.entry(entry)
        self.signature = Signature.of(module, self.function)
        # Arrays are replaced and never written to, so the module's own can serve as the first state.
        self.variables = dict(module.variables)
        self.takes_turns = writes_variables(self.function)
        self.renew_lock()
        after_fork(self.renew_lock)

    def renew_lock(self) -> None:
        self.lock = threading.Lock()

    def run(self, arguments: Sequence[Array]) -> list[Array]:
        self.signature.check_sizes(arguments)
        if not self.takes_turns:
            return interpret(self.function, arguments, dict(self.variables))
        with self.lock:
            return interpret(self.function, arguments, self.variables)

    def get_variable(self, name: str) -> Array:
        with self.lock:
            return self.variables[name].copy()

    def set_variable(self, name: str, value: Array) -> None:
        with self.lock:
            self.variables[name] = value.copy()

    def trim(self) -> None:
        """Nothing is kept between calls."""
