"""`tfc check`."""

from __future__ import annotations

from collections import Counter
from typing import Any

import click

from tfc.backends.signature import Signature
from tfc.cli import options
from tfc.cli.terminal import inert, print_json, progress
from tfc.dialects.core import ArgumentError, Error, suggest, type_of
from tfc.driver.arguments import convert


@click.command("check")
@options.source_options
@options.call_arguments
@click.option("--cpu", metavar="NAME", multiple=True, help="Check this CPU's code alone; repeatable.")
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="For the arguments that are made up.")
@options.json_option
def command(source: options.Source, arguments: dict[str, Any], cpu: tuple[str, ...], seed: int, as_json: bool) -> None:
    """Hold each pass and instruction set against the reference.

    Gradients are held against finite differences. Arguments that are left out are made up. Exits with 1, and names it,
    at the first pass or kernel that differs by more than rounding explains.

    \b
    Examples:
      tfc check graph.ir 'x=[4,9]'
      tfc check model.pb inputs.npz --grad loss --wrt w
    """
    from tfc.check import Checker, Verdict, complete_arguments

    if source.is_compiled:
        raise click.UsageError(f"check needs source, and {source.path} is already compiled")
    module = source.load(arguments)
    signature = Signature.of(module, module.entry(source.entry))
    parameters = {parameter.name: parameter for parameter in signature.arguments}
    for name in arguments.keys() - parameters.keys():
        hint = suggest(name, parameters) or f"; it takes ({', '.join(parameters)})"
        raise ArgumentError(f"@{signature.name} has no argument '{name}'{hint}")
    with progress(f"checking {source.path}"):
        checker = Checker(module, source.entry, cpus=cpu)
        given = {name: convert(value, parameters[name]) for name, value in arguments.items()}
        arrays = complete_arguments(module, signature.name, given, seed)
        findings = list(checker.findings(arrays))

    made_up = {name: str(type_of(array)) for name, array in zip(parameters, arrays) if name not in given}
    counts = Counter(finding.verdict for finding in findings)
    if as_json:
        rows = [{"subject": f.subject, "verdict": f.verdict.name.lower(), "detail": f.detail} for f in findings]
        print_json({"made_up": made_up, "findings": rows})
    else:
        lines = [f"made up {name}: {type}" for name, type in made_up.items()] + list(map(str, findings))
        click.echo(inert("\n".join(lines)))
    if counts[Verdict.DIFFERS]:
        raise Error(f"{findings[-1].subject} differs from the reference")
    if not as_json:
        click.echo(f"ok: {counts[Verdict.AGREES]} agree, {counts[Verdict.INCONCLUSIVE]} inconclusive")
