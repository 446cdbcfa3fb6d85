"""Native code for a module that the passes have lowered to one function."""

from __future__ import annotations

from tfc.backends.llvm.code import Unit
from tfc.backends.llvm.emit.function import emit_function
from tfc.backends.llvm.host.executable import NativeExecutable
from tfc.backends.llvm.object.assembly import Assembly
from tfc.backends.llvm.object.entry import assemble
from tfc.backends.llvm.target import Target, runnable_target
from tfc.dialects.core import Module


def generate(
    module: Module, target: Target, prefix: str = "", guard_pages: bool = False, has_weights: bool = True
) -> Assembly:
    """With a prefix, the object has the runtime and the C interface. Without one, it is a bundle."""
    unit = Unit(target)
    body = emit_function(unit, module.entry(), list(module.variables))
    return assemble(unit, body, module, prefix, guard_pages, has_weights)


def build_executable(
    module: Module, threads: int | None = None, cpu: str | None = None, guard_pages: bool = False
) -> NativeExecutable:
    """Compiles and loads it, with no cache."""
    return NativeExecutable(generate(module, runnable_target(cpu), guard_pages=guard_pages).image(), threads)
