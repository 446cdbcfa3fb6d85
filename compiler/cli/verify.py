"""`tfc verify`."""

from __future__ import annotations

import click

from tfc import api
from tfc.cli import options


@click.command("verify")
@options.source_options
def command(source: options.Source) -> None:
    """Check a program's syntax, types and scopes.

    Prints nothing and exits with 0, or prints the diagnostic and exits with 1.

    \b
    Examples:
      tfc verify graph.ir
      tfc opt graph.ir --passes simplify | tfc verify -
    """
    api.verify(source.load())
