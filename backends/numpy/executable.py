"""A function and its variables, run on the reference interpreter."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from tfc.backends.numpy.interpreter import interpret
from tfc.backends.signature import Signature
from tfc.dialects.core import Array, Module


class NumpyExecutable:
    """Runs the entry function of a module that has no gradients or composite ops left."""

    def __init__(self, module: Module, entry: str | None = None) -> None:
        self.function = module.entry(entry)
        self.signature = Signature.of(module, self.function)
        # Arrays are replaced and never written to, so the module's own can serve as the first state.
        self.variables = dict(module.variables)
        self.lock: AbstractContextManager[object] = threading.Lock() if self.variables else nullcontext()

    def run(self, arguments: Sequence[Array]) -> list[Array]:
        self.signature.check_sizes(arguments)
        with self.lock:
            return interpret(self.function, arguments, self.variables)

    def get_variable(self, name: str) -> Array:
        with self.lock:
            return self.variables[name].copy()

    def set_variable(self, name: str, value: Array) -> None:
        with self.lock:
            self.variables[name] = value.copy()
