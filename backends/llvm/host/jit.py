"""Loads object files into this process."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import Any

import llvmlite.binding as llvm

from tfc.backends.llvm.object.codegen import initialise
from tfc.dialects.core import CompileError


class Library:
    """Machine code, which stays in memory for as long as this is referred to."""

    def __init__(
        self, objects: Iterable[bytes], exports: Iterable[str], imports: Iterable[tuple[str, int]] = ()
    ) -> None:
        """The objects must be intact, and for this machine."""
        initialise()
        builder = llvm.JITLibraryBuilder().add_current_process()
        for image in objects:
            builder.add_object_img(image)
        for name in exports:
            builder.export_symbol(name)
        for name, address in imports:
            builder.import_symbol(name, address)
        engine = llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
        try:
            self._tracker = builder.link(engine, "tfc")
        except RuntimeError as error:
            raise CompileError(f"the compiled code cannot be loaded: {error}") from None
        # Not at exit, when a daemon thread may still be running the code.
        weakref.finalize(self, _unload, self._tracker, engine).atexit = False

    def address(self, name: str) -> int:
        return int(self._tracker[name])


def _unload(tracker: Any, engine: Any) -> None:
    tracker.close()
    engine.close()
