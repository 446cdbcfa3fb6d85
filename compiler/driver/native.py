"""Native code for a module: through the cache into this process, or from an object file."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from tfc.backends.llvm.host.executable import NativeExecutable
from tfc.backends.llvm.target import Target, runnable_target
from tfc.backends.signature import Executable, Signature
from tfc.dialects import BUILT_IN
from tfc.dialects.core import Array, CompileError, LoadError, Location, Module, VerifyError, type_of
from tfc.dialects.core.float_mode import in_default_float_mode
from tfc.dialects.core.forking import no_fork
from tfc.dialects.core.weights import immutable
from tfc.dialects.func import writes_variables
from tfc.driver import cache, pipeline
from tfc.driver.activity import announce
from tfc.driver.files import read_bytes
from tfc.driver.speculative import SpeculativeExecutable
from tfc.lowering.expand import inline_calls
from tfc.lowering.speculate import assume_no_stretch, has_costly_stretch

if TYPE_CHECKING:
    from tfc.backends.llvm.object.assembly import Assembly


def compile_native(
    module: Module, entry: str | None = None, threads: int | None = None, cpu: str | None = None
) -> Executable:
    """Where the program broadcasts at run time, the code for calls that do not is compiled first, and alone."""
    module = _without_foreign_ops(module, entry)
    function, target = module.entry(entry), runnable_target(cpu)
    guard_pages = os.environ.get("TFC_GUARD_PAGES") == "1"
    weights = {} if guard_pages else _shared_weights(module)

    def image_of(version: Module) -> bytes:
        return assemble(version, function.name, target, guard_pages=guard_pages, has_weights=not weights).image()

    def usual_image() -> bytes:
        announce("specialising for the usual sizes")
        # The assumption may contradict a size in a branch that such calls never take.
        with contextlib.suppress(VerifyError, CompileError):
            if narrowed := assume_no_stretch(function):
                return image_of(Module({function.name: narrowed}, module.variables))
        return image_of(module)

    def load(version: str, build: Callable[[], bytes]) -> Executable:
        announce("looking in the cache")
        types = tuple((name, type_of(array)) for name, array in weights.items())
        key = cache.key(
            Module(module.functions) if weights else module, types, function.name, target, guard_pages, version
        )
        return _through_cache(key, build, threads, weights)

    signature, usual = Signature.of(module, function), load("usual", usual_image)
    if usual.signature.arguments == signature.arguments and not has_costly_stretch(inline_calls(function)):
        return usual
    return SpeculativeExecutable(
        signature, usual, lambda: load("general", lambda: image_of(module)), writes_variables(function)
    )


def _shared_weights(module: Module) -> dict[str, Array]:
    """Variables that are only read stay out of the object, so that they are neither hashed nor stored nor held twice.

    The runtime finds them by name, and not every name survives as a C string.
    """
    if any(map(writes_variables, module.functions.values())) or not all(map(str.isprintable, module.variables)):
        return {}
    return {name: immutable(array) for name, array in module.variables.items()}


def _without_foreign_ops(module: Module, entry: str | None) -> Module:
    """The cache knows only tfc's own code, so it must be given what an op from outside has turned into."""
    if all(op.definition in BUILT_IN for function in module.functions.values() for op in function.body.walk()):
        return module
    return pipeline.run_passes(module, pipeline.NATIVE[: pipeline.NATIVE.index("expand") + 1], entry)


@in_default_float_mode
def _through_cache(
    key: str, build: Callable[[], bytes], threads: int | None, weights: Mapping[str, Array]
) -> Executable:
    if image := cache.read(key):
        with contextlib.suppress(LoadError):
            return NativeExecutable(image, threads, weights)
    image = build()
    announce("saving and loading the code")
    cache.write(key, image)
    return NativeExecutable(image, threads, weights)


def load_compiled(path: str | os.PathLike[str], threads: int | None = None) -> Executable:
    image = read_bytes(Path(path))
    try:
        return NativeExecutable(image, threads)
    except LoadError as error:
        raise LoadError(error.message, Location(os.fspath(path))) from None


@in_default_float_mode
def assemble(
    module: Module,
    entry: str | None,
    target: Target,
    prefix: str = "",
    guard_pages: bool = False,
    has_weights: bool = True,
) -> Assembly:
    # Imported here, since a process that finds its object in the cache does not need it.
    with no_fork:
        from tfc.backends.llvm.build import generate

    lowered = pipeline.lower(module, entry)
    announce("generating code")
    return generate(lowered, target, prefix, guard_pages, has_weights)
