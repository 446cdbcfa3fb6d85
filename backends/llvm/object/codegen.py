"""From LLVM's text to machine code."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from llvmlite.binding import ffi
from llvmlite.binding.newpassmanagers import NewPassManager

from tfc.backends.llvm.target import LEVELS, Target
from tfc.dialects.core import CompileError

PASSES = ("always_inliner", "global_dead_code_eliminate", "sroa", "loop_rotate", "simplify_cfg")
"""Kernels come vectorised and unrolled, and instruction selection hoists and merges, so little else pays its time."""


class Compilation(NamedTuple):
    """An LLVM context and a target machine, for one thread."""

    target: Target
    context: Any
    machine: Any

    def parse(self, definitions: Iterable[str]) -> Any:
        try:
            module = llvm.parse_assembly(module_text(definitions, self.target), self.context)
            module.verify()
        except RuntimeError as error:
            message = f"tfc generated invalid LLVM code, which is a bug in tfc: {str(error)[:2000]}"
            raise CompileError(message) from None
        module.data_layout = str(self.machine.target_data)
        return module

    def tidy(self, module: Any) -> None:
        manager = llvm.create_new_module_pass_manager()
        for name in PASSES:
            getattr(manager, f"add_{name}_pass")()
        _run_once(manager, module, llvm.create_pass_builder(self.machine, llvm.create_pipeline_tuning_options()))

    def optimise(self, module: Any) -> None:
        """Runs LLVM's whole optimiser, which on all of a large model would take seconds."""
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = options.loop_interleaving = options.slp_vectorization = True
        builder = llvm.create_pass_builder(self.machine, options)
        _run_once(builder.getModulePassManager(), module, builder)

    def emit(self, module: Any) -> bytes:
        """The object file. It is made outside llvmlite's lock, since LLVM needs none between separate contexts."""
        with ffi.OutputString() as problem:
            buffer = ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn(self.machine, module, 1, problem)
            if not buffer:
                raise CompileError(f"LLVM could not generate code: {problem}")
        try:
            return ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer))
        finally:
            ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)


@contextmanager
def compilation(target: Target, is_optimised: bool = True) -> Iterator[Compilation]:
    initialise()
    backend, level = llvm.Target.from_triple(target.triple), 2 * is_optimised
    with (
        llvm.create_context() as context,
        backend.create_target_machine(cpu=_baseline(target), opt=level, reloc="pic", codemodel="small") as machine,
    ):
        yield Compilation(target, context, machine)


def compile_text(definitions: Iterable[str], target: Target, is_optimised: bool) -> bytes:
    """An object for code that needs no passes and has no arrays."""
    with compilation(target, is_optimised) as compiler, compiler.parse(definitions) as module:
        return bytes(compiler.machine.emit_object(module))


def module_text(definitions: Iterable[str], target: Target) -> str:
    common, bits = f'nounwind uwtable "tune-cpu"="{target.tune}"', 8 * target.isa.vector_bytes
    widths = f'"prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}"'
    instructions = f'"target-cpu"="{target.cpu}" "target-features"="{target.features}"'
    lines = [
        f'target triple = "{target.triple}"',
        *definitions,
        f"attributes #0 = {{ {common} {instructions} {widths} }}",
        f'attributes #1 = {{ {common} "target-cpu"="{_baseline(target)}" }}',
    ]
    return "\n".join(lines) + "\n"


@functools.cache
def initialise() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def _baseline(target: Target) -> str:
    return LEVELS[target.architecture][0].cpu


def _run_once(manager: Any, module: Any, builder: Any) -> None:
    """Frees the manager afterwards. Its own `close` would not: it inherits an empty `_dispose` ahead of this one."""
    try:
        manager.run(module, builder)
    finally:
        NewPassManager._dispose(manager)
        manager.detach()
