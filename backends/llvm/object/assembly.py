"""From a unit's text to an object file."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tfc.backends.llvm.code import Unit, escape
from tfc.backends.llvm.object import bundle, parts
from tfc.backends.llvm.object.codegen import compilation
from tfc.backends.llvm.object.manifest import MAGIC, Manifest, sealed
from tfc.dialects.core import CompileError

ALIGNMENT = 64
MAX_DATA_BYTES = 2_000_000_000
"""Code reaches its data by 32-bit offsets."""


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
        """The object file; or, for a program with no prefix, a bundle."""
        if not self.manifest.prefix:
            return bundle.pack(self.unit, self.manifest)
        with self._optimised() as (module, machine):
            image = bytearray(machine.emit_object(module))
        start = image.find(MAGIC)
        image[start : start + len(self.head)] = self.head
        for name, array in self.unit.arrays.items():
            np.ndarray(array.shape, array.dtype.newbyteorder("<"), image, start + self.offsets[name])[...] = array
        return sealed(image)

    @contextmanager
    def _optimised(self) -> Iterator[tuple[Any, Any]]:
        unit = self.unit
        cold = [parts.declared(text) if name in unit.hot else text for name, text in unit.definitions.items()]
        with compilation(unit.target) as compiler, compiler.parse([*self._data(), *cold]) as module:
            compiler.tidy(module)
            if unit.hot:
                compiler.optimise(hot := compiler.parse(parts.part(unit, sorted(unit.hot))))
                module.link_in(hot)
                for name in unit.hot:
                    module.get_function(name[1:]).linkage = "internal"
            yield module, compiler.machine
