"""Static and shared libraries, made of an object by the system's tools."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tfc.backends.llvm.target import TRIPLES, Target, host_platform
from tfc.dialects.core import CompileError

OBJECT = "tfc-program.o"
CROSS_COMPILERS = {
    "x86_64-linux": "x86_64-linux-gnu-gcc",
    "aarch64-linux": "aarch64-linux-gnu-gcc",
    "x86_64-windows": "x86_64-w64-mingw32-gcc",
    "x86_64-macos": "clang --target=x86_64-apple-macos11",
    "aarch64-macos": "clang --target=arm64-apple-macos11",
}
SYSTEM_OF_SUFFIX = {".dll": "windows", ".dylib": "macos"}


def static_library(image: bytes, name: str) -> bytes:
    # Each `ar` has its own way to leave dates out: a flag, or on macOS a variable.
    flags = "rcs" if host_platform().endswith("macos") else "rcsD"
    return _run(_tool("AR", "ar", "an archiver"), [flags, f"./{name}", OBJECT], image, name)


def shared_library(image: bytes, name: str, target: Target) -> bytes:
    system = SYSTEM_OF_SUFFIX.get(Path(name).suffix.lower(), target.system)
    if system != target.system:
        fix = f"add --target {next(each for each in TRIPLES if each.endswith(system))}"
        raise CompileError(f"{name} names a library for {system}, but the target is {target.platform}; {fix}")
    compiler = "cc" if target.platform == host_platform() else CROSS_COMPILERS[target.platform]
    flags = {
        "linux": ["-lm", "-pthread"],
        "windows": ["-Wl,--no-insert-timestamp"],
        "macos": ["-install_name", f"@rpath/{name}"],
    }[target.system]
    return _run(_tool("CC", compiler, "a C compiler"), ["-shared", "-o", f"./{name}", OBJECT, *flags], image, name)


def _tool(variable: str, default: str, kind: str) -> list[str]:
    try:
        program, *options = shlex.split(os.environ.get(variable, "")) or default.split()
    except ValueError as error:
        raise CompileError(f"${variable} is not a command: {error}") from None
    if not (path := shutil.which(program)):
        fix = f"install one, name one in ${variable}, or write a .o file, which needs none"
        raise CompileError(f"making this library needs {kind}, but '{program}' was not found; {fix}")
    return [os.path.abspath(path), *options]


def _run(tool: Sequence[str], arguments: Sequence[str], image: bytes, name: str) -> bytes:
    """The tool sees only relative paths, so nothing in its output depends on where it ran."""
    environment = {**os.environ, "ZERO_AR_DATE": "1"}
    try:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, OBJECT).write_bytes(image)
            subprocess.run([*tool, *arguments], cwd=folder, env=environment, capture_output=True, check=True)
            return Path(folder, name).read_bytes()
    except subprocess.CalledProcessError as error:
        raise CompileError(
            f"{tool[0]} could not make {name}:\n{error.stderr.decode(errors='replace')}".strip()
        ) from None
    except OSError as error:
        raise CompileError(f"{tool[0]} could not make {name}: {error.strerror}") from None
