"""`tfc compile`."""

from __future__ import annotations

import os
from pathlib import Path

import click

from tfc.cli import options
from tfc.cli.terminal import progress, write_module, write_text
from tfc.driver.files import write_files


@click.command("compile")
@options.source_options
@click.option("-o", "--output", type=options.PATH, help="A .o, .a, .so, .dll or .dylib file; by default NAME.o.")
@click.option(
    "--emit",
    type=click.Choice(["ir", "llvm", "asm"]),
    help="Print the lowered IR, LLVM's IR or assembly instead. The last two show the weights as zeros.",
)
@click.option("--prefix", metavar="NAME", help="What the C names start with; by default the output's name.")
@click.option("--target", metavar="NAME", help="The machine to compile for: x86_64-linux, aarch64-linux and so on.")
@options.cpu_option
def command(
    source: options.Source,
    output: Path | None,
    emit: str | None,
    prefix: str | None,
    target: str | None,
    cpu: str | None,
) -> None:
    """Write an object file or a library, and its C header.

    The targets are x86_64-linux, aarch64-linux, x86_64-windows, x86_64-macos and aarch64-macos. A CPU is an
    instruction set (sse2, avx2, avx512, neon) or a model such as znver4. A shared library is linked by $CC or cc.

    \b
    Examples:
      tfc compile graph.ir
      tfc compile model.pb -o libmodel.so --cpu avx2
      tfc compile model.pb --grad loss --wrt x --target aarch64-linux -o libmodel.a
      tfc compile graph.ir --emit asm
    """
    from tfc.backends.llvm.target import find_target
    from tfc.driver import c_library, native, pipeline
    from tfc.driver.loading import python_source

    machine = find_target(target, cpu)
    _, function = python_source(source.path) or (source.path, "")
    name = "graph" if source.is_stdin else function or Path(os.path.abspath(source.path)).stem
    path = output if output and not emit else Path(f"{name}.o")
    if path.suffix.lower() not in c_library.SUFFIXES:
        raise click.UsageError(f"-o takes a file that ends in one of {', '.join(c_library.SUFFIXES)}; found {path}")
    if prefix is not None and not (prefix.isascii() and prefix.isidentifier()):
        raise click.UsageError(f"--prefix takes a C identifier, such as my_model; found {prefix!r}")
    module = source.load()
    if emit == "ir":
        with progress(f"compiling {source.path}"):
            lowered = pipeline.lower(module, source.entry)
        return write_module(lowered, output)
    with progress(f"compiling {source.path}"):
        assembly = native.assemble(module, source.entry, machine, prefix or c_library.default_prefix(path))
        if not emit:
            return write_files(c_library.files_for_c(assembly, path))
        text = assembly.optimised_text() if emit == "llvm" else assembly.machine_text()
    return write_text(text, output)
