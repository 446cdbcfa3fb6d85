"""`tfc profile`."""

from __future__ import annotations

import math
from dataclasses import asdict
from typing import Any

import click

from tfc.cli import options
from tfc.cli.terminal import inert, print_json, progress


@click.command("profile")
@options.source_options
@options.call_arguments
@click.option("--top", type=click.IntRange(min=1), default=25, show_default=True, help="How many kernels to list.")
@click.option("--seconds", type=float, default=0.5, show_default=True, help="How long to keep calling the program.")
@options.threads_option
@options.cpu_option
@options.json_option
def command(
    source: options.Source,
    arguments: dict[str, Any],
    top: int,
    seconds: float,
    threads: int | None,
    cpu: str | None,
    as_json: bool,
) -> None:
    """Time each kernel, by source line or TensorFlow node.

    Times are for one call of the program, and each is the kernel's best, which other work on the machine has
    disturbed least. Each kernel is timed by itself, whereas in a real call neighbouring kernels share a pass over
    their rows. --json lists every kernel.

    \b
    Examples:
      tfc profile graph.ir 'x=[4,9]'
      tfc profile model.pb x=batch.npy --grad loss --wrt x --threads 1
    """
    from tfc.driver.profile import profile

    if not 0 <= seconds < math.inf:
        raise click.UsageError(f"--seconds takes a time that is finite and not negative, found {seconds}")
    module = source.load(arguments)
    with progress(f"profiling {source.path}"):
        kernels = profile(module, arguments, source.entry, threads, cpu, seconds)
    if as_json:
        print_json({"kernels": [asdict(kernel) for kernel in kernels]})
        return
    click.echo(f"{'ms':>9} {'share':>6} {'runs':>7} {'GFLOP/s':>8} {'GB/s':>6}  {'kernel':<40} source")
    for kernel in kernels[:top]:
        time = f"{kernel.seconds * 1e3:9.4f} {kernel.share:6.1%} {kernel.runs:7}"
        rates = f"{kernel.gflops:8.1f} {kernel.gigabytes_per_second:6.1f}"
        click.echo(inert(f"{time} {rates}  {kernel.kernel:<40} {kernel.source}"))
    total = sum(kernel.seconds for kernel in kernels)
    click.echo(f"{total * 1e3:9.4f} in {len(kernels)} kernel{'s' * (len(kernels) != 1)}")
