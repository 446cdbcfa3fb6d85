"""`tfc opt`."""

from __future__ import annotations

import inspect
import time
from contextlib import nullcontext
from pathlib import Path

import click

from tfc.cli import options
from tfc.cli.terminal import print_table, progress, write_module
from tfc.dialects.core import suggest
from tfc.driver import pipeline
from tfc.lowering.requirements import requirements_of
from tfc.textir import print_module


def _list_passes(context: click.Context, parameter: click.Parameter, wanted: bool) -> None:
    if wanted and not context.resilient_parsing:
        print_table("passes", [(name, _summary(run)) for name, run in pipeline.PASSES.items()])
        pipelines = {"llvm": pipeline.NATIVE, "numpy": pipeline.REFERENCE}
        print_table("backends", [(backend, ",".join(names)) for backend, names in pipelines.items()])
        context.exit()


def _summary(run: pipeline.Pass) -> str:
    summary = (run.__doc__ or inspect.getmodule(run).__doc__ or "").strip().partition("\n")[0]
    providers = [requirement.provider for requirement in requirements_of(run)]
    return f"{summary} After: {', '.join(providers)}." if providers else summary


@click.command("opt")
@options.source_options
@click.option(
    "--passes", metavar="NAMES", multiple=True, callback=options.split_list, help="By default, all that compile runs."
)
@click.option("--list", is_flag=True, expose_value=False, callback=_list_passes, help="List the passes and exit.")
@click.option("--print-after-all", is_flag=True, help="Print the IR after each pass, on standard error.")
@click.option("--time", "timed", is_flag=True, help="Print each pass's time and op count, on standard error.")
@click.option("-o", "--output", type=options.PATH, help="The file to write; by default standard output.")
def command(
    source: options.Source, passes: list[str] | None, print_after_all: bool, timed: bool, output: Path | None
) -> None:
    """Run passes, and print the IR.

    The verifier runs after each pass.

    \b
    Examples:
      tfc opt --list
      tfc opt graph.ir --passes differentiate,simplify
      tfc opt graph.ir --time -o lowered.ir
    """
    for name in passes or ():
        if name not in pipeline.PASSES:
            hint = suggest(name, pipeline.PASSES) or f"; the passes are {', '.join(pipeline.PASSES)}"
            raise click.UsageError(f"there is no pass '{name}'{hint}")
    module = source.load()
    stages = pipeline.stages(module, pipeline.NATIVE if passes is None else passes, source.entry)
    start = time.perf_counter()
    with nullcontext() if timed or print_after_all else progress(f"optimising {source.path}"):
        for name, module in stages:
            if timed:
                elapsed = 1000 * (time.perf_counter() - start)
                count = sum(1 for function in module.functions.values() for _ in function.body.walk())
                click.echo(f"{name:24}{elapsed:9.1f} ms{count:9,} ops", err=True)
            if print_after_all:
                click.echo(f"// after {name}\n{print_module(module, data=False)}", err=True)
            start = time.perf_counter()
    write_module(module, output)
