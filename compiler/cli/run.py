"""`tfc run`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from tfc import api
from tfc.cli import options
from tfc.cli.terminal import inert, print_json, progress
from tfc.cli.values import ARRAY_SUFFIXES, describe, save


@click.command("run")
@options.source_options
@options.call_arguments
@click.option("-o", "--output", type=options.PATH, help="Save the results in a .npz file, or the only one in a .npy.")
@click.option("--backend", type=click.Choice(api.BACKENDS), default="llvm", help="numpy is the reference interpreter.")
@options.threads_option
@options.cpu_option
@options.seed_option
@options.json_option
def command(
    source: options.Source,
    arguments: dict[str, Any],
    output: Path | None,
    backend: str,
    threads: int | None,
    cpu: str | None,
    seed: int | None,
    as_json: bool,
) -> None:
    """Run a program, from source or from a compiled object.

    A VALUE is a number, true or false, a nested list, or a .npy file. A .npz file gives several arguments by name.

    \b
    Examples:
      tfc run graph.ir 'x=[4,9]' w=w.npy
      tfc run model.pb inputs.npz --grad loss --wrt x -o out.npz
      tfc run graph.o 'x=[4,9]' --json
    """
    if output and output.suffix.lower() not in ARRAY_SUFFIXES:
        raise click.UsageError(f"-o takes a .npz or .npy file, found {output}")
    if source.is_compiled:
        if fixed := source.given_options() + ["--backend"] * (backend != "llvm") + ["--cpu"] * bool(cpu):
            raise click.UsageError(f"{fixed[0]} needs source, and {source.path} is already compiled")
        with progress(f"reading {source.path}"):
            program = api.load_compiled(source.path, threads=threads, seed=seed)
    else:
        module = source.load(arguments)
        with progress(f"compiling {source.path}"):
            program = api.compile(module, backend, entry=source.entry, threads=threads, cpu=cpu, seed=seed)
    names = [result.name for result in program.signature.results]
    if output and output.suffix.lower() == ".npy" and len(names) != 1:
        raise click.UsageError(f"a .npy file holds one array, and there are {len(names)} results; use a .npz file")
    with progress(f"running {source.path}"):
        returned = program(**arguments)
    results = dict(zip(names, returned if isinstance(returned, tuple) else [returned]))
    if output:
        save(output, results)
    if as_json:
        print_json({name: array.tolist() for name, array in results.items()})
    elif not output:
        for name, array in results.items():
            click.echo(inert(describe(name, array)))
