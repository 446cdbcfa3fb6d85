"""From a unit's text to an object file."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from tfc.backends.llvm.code import Unit, escape
from tfc.backends.llvm.object import hot
from tfc.backends.llvm.object.manifest import MAGIC, Manifest, seal
from tfc.backends.llvm.object.optimiser import run_once
from tfc.backends.llvm.target import LEVELS, Target
from tfc.dialects.core import CompileError

ALIGNMENT = 64
MAX_DATA_BYTES = 2_000_000_000
"""Code reaches its data by 32-bit offsets."""

PASSES = ("always_inliner", "global_dead_code_eliminate", "sroa", "loop_rotate", "simplify_cfg")
"""Kernels come vectorised and unrolled, and instruction selection hoists and merges, so little else pays its time."""


class Assembly:
    """A unit and its manifest as one LLVM module.

    LLVM is slow with large constants, so it sees zeros in place of the arrays, and they are written into its output.
    """

    def __init__(self, unit: Unit, manifest: Manifest) -> None:
        self.unit = unit
        self.manifest = manifest
        self.head = manifest.encode()
        self.offsets: dict[str, int] = {}
        self.size = len(self.head)
        for name, array in unit.arrays.items():
            self.offsets[name] = self.size + -self.size % ALIGNMENT
            self.size = self.offsets[name] + max(array.nbytes, 1)
        if self.size > MAX_DATA_BYTES:
            limit = f"an object holds at most {MAX_DATA_BYTES:,} bytes of constants and variables"
            raise CompileError(f"{limit}, found {self.size:,}; pass the largest as arguments")

    def text(self) -> str:
        return _module([*self._data(), *self.unit.definitions.values()], self.unit.target)

    def _data(self) -> list[str]:
        magic, rest = f"[{len(MAGIC)} x i8]", f"[{self.size - len(MAGIC)} x i8]"
        data = f'<{{{magic}, {rest}}}> <{{{magic} c"{escape(MAGIC)}", {rest} zeroinitializer}}>'
        arrays = (
            f"{name} = private alias i8, getelementptr (i8, ptr @tfc.data, i64 {offset})"
            for name, offset in self.offsets.items()
        )
        return [
            f"@tfc.data = internal externally_initialized constant {data}, align {ALIGNMENT}",
            '@llvm.compiler.used = appending global [1 x ptr] [ptr @tfc.data], section "llvm.metadata"',
            *arrays,
        ]

    def optimised_text(self) -> str:
        with self._optimised() as (module, _):
            return str(module)

    def machine_text(self) -> str:
        with self._optimised() as (module, machine):
            return str(machine.emit_assembly(module))

    def image(self) -> bytes:
        """The object file."""
        with self._optimised() as (module, machine):
            image = bytearray(machine.emit_object(module))
        start = image.find(MAGIC)
        image[start : start + len(self.head)] = self.head
        for name, array in self.unit.arrays.items():
            np.ndarray(array.shape, array.dtype.newbyteorder("<"), image, start + self.offsets[name])[...] = array
        seal(image)
        return bytes(image)

    @contextmanager
    def _optimised(self) -> Iterator[tuple[Any, Any]]:
        with (
            llvm.create_context() as context,
            _machine(self.unit.target) as machine,
            _parse(_module([*self._data(), *hot.cold_definitions(self.unit)], self.unit.target), context) as module,
        ):
            module.data_layout = str(machine.target_data)
            manager = llvm.create_new_module_pass_manager()
            for name in PASSES:
                getattr(manager, f"add_{name}_pass")()
            run_once(manager, module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
            if self.unit.hot:
                hot.link_optimised(
                    module,
                    _parse(_module(hot.hot_definitions(self.unit), self.unit.target), context),
                    self.unit,
                    machine,
                )
            yield module, machine


def compile_text(definitions: Iterable[str], target: Target, is_optimised: bool) -> bytes:
    """An object for code that needs no passes and has no arrays."""
    with (
        llvm.create_context() as context,
        _machine(target, is_optimised) as machine,
        _parse(_module(definitions, target), context) as module,
    ):
        return bytes(machine.emit_object(module))


def _module(definitions: Iterable[str], target: Target) -> str:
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


def _parse(text: str, context: Any) -> Any:
    try:
        module = llvm.parse_assembly(text, context)
        module.verify()
    except RuntimeError as error:
        raise CompileError(f"tfc generated invalid LLVM code, which is a bug in tfc: {str(error)[:2000]}") from None
    return module


def _baseline(target: Target) -> str:
    return LEVELS[target.architecture][0].cpu


def _machine(target: Target, is_optimised: bool = True) -> Any:
    initialise()
    backend = llvm.Target.from_triple(target.triple)
    return backend.create_target_machine(cpu=_baseline(target), opt=2 * is_optimised, reloc="pic", codemodel="small")


@functools.cache
def initialise() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
