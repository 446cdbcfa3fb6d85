"""Native code for a module: through the cache into this process, or from an object file."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import TYPE_CHECKING

from tfc import cache
from tfc.backends.llvm.executable import NativeExecutable
from tfc.backends.llvm.target import Target, runnable_target
from tfc.backends.signature import Executable
from tfc.dialects.core import LoadError, Location, Module
from tfc.files import read_bytes

if TYPE_CHECKING:
    from tfc.backends.llvm.objects import Assembly


def compile_native(
    module: Module, entry: str | None = None, threads: int | None = None, cpu: str | None = None
) -> Executable:
    target, guard_pages = runnable_target(cpu), os.environ.get("TFC_GUARD_PAGES") == "1"
    key = cache.key(module, module.entry(entry).name, target, guard_pages)
    if image := cache.read(key):
        with contextlib.suppress(LoadError):
            return NativeExecutable(image, threads)
    image = assemble(module, entry, target, guard_pages=guard_pages).image()
    cache.write(key, image)
    return NativeExecutable(image, threads)


def load_compiled(path: str | os.PathLike[str], threads: int | None = None) -> Executable:
    image = read_bytes(Path(path))
    try:
        return NativeExecutable(image, threads)
    except LoadError as error:
        raise LoadError(error.message, Location(os.fspath(path))) from None


def assemble(
    module: Module, entry: str | None, target: Target, prefix: str = "tfc", guard_pages: bool = False
) -> Assembly:
    # Imported here, since a process that finds its object in the cache needs neither.
    from tfc import pipeline
    from tfc.backends.llvm.build import generate

    return generate(pipeline.run_passes(module, pipeline.NATIVE, entry), target, prefix, guard_pages)
