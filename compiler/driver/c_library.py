"""The files that `tfc compile` writes for C: an object or a library, and its header."""

from __future__ import annotations

import re
from pathlib import Path

from tfc.backends.llvm.object.assembly import Assembly
from tfc.backends.llvm.object.header import write_header
from tfc.backends.llvm.object.link import shared_library, static_library
from tfc.driver.files import OBJECTS, SHARED_LIBRARIES, STATIC_LIBRARIES

SUFFIXES = (*OBJECTS, *STATIC_LIBRARIES, *SHARED_LIBRARIES)


def library_name(path: Path) -> str:
    """`graph`, for `graph.o` or `libgraph.so`."""
    return path.stem if path.suffix.lower() in OBJECTS else path.stem.removeprefix("lib") or path.stem


def default_prefix(path: Path) -> str:
    prefix = re.sub(r"\W", "_", library_name(path), flags=re.ASCII)
    return prefix if prefix[0].isalpha() else f"model_{prefix}"


def files_for_c(assembly: Assembly, path: Path) -> dict[Path, bytes]:
    header, contents = write_header(assembly.manifest), assembly.image()
    if path.suffix.lower() in STATIC_LIBRARIES:
        contents = static_library(contents, path.name)
    elif path.suffix.lower() in SHARED_LIBRARIES:
        contents = shared_library(contents, path.name, assembly.unit.target)
    return {path: contents, path.with_name(f"{library_name(path)}.h"): header.encode()}
