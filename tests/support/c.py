"""Builds and runs C programs against what `tfc compile` writes."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from click.testing import CliRunner

from tfc.cli import main

EXAMPLE = Path(__file__).parents[2] / "examples" / "c"
STRICT = ("-Wall", "-Wextra", "-pedantic", "-Werror")


def tfc_compile(*arguments):
    result = CliRunner().invoke(main, ["compile", *map(str, arguments)])
    assert result.exit_code == 0, result.output
    return result.output


def run(*command, **options):
    """What the command prints. The test is skipped if it is not installed, and fails if it does."""
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    environment = {**os.environ, "WINEDEBUG": "-all"}
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=300, env=environment, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@dataclass(frozen=True)
class Machine:
    options: tuple[str, ...] = ()
    compiler: tuple[str, ...] = ("cc", "-pthread")
    runner: tuple[str, ...] = ()

    def run(self, folder, source, *objects):
        """Compiles C source against the objects and headers in the folder, and gives what it prints."""
        (folder / "main.c").write_text(source)
        run(*self.compiler, "-std=c99", *STRICT, "-o", "main.exe", "main.c", *objects, "-lm", cwd=folder)
        return run(*self.runner, folder / "main.exe")


HOST = Machine()
VALGRIND = Machine(
    ("--cpu", "avx2"),
    runner=("valgrind", "-q", "--error-exitcode=1", "--leak-check=full", "--errors-for-leak-kinds=all"),
)
AARCH64 = Machine(("--target", "aarch64-linux"), ("aarch64-linux-gnu-gcc", "-static", "-pthread"), ("qemu-aarch64",))
WINDOWS = Machine(("--target", "x86_64-windows", "--cpu", "avx2"), ("x86_64-w64-mingw32-gcc",), ("wine",))

each_machine = pytest.mark.parametrize(
    "machine",
    [
        pytest.param(HOST, id="host"),
        pytest.param(VALGRIND, id="valgrind", marks=pytest.mark.toolchain),
        pytest.param(AARCH64, id="aarch64", marks=pytest.mark.toolchain),
        pytest.param(WINDOWS, id="windows", marks=pytest.mark.toolchain),
    ],
)
