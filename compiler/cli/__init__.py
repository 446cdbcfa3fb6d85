"""The `tfc` command. Each subcommand has a file, and imports what is slow to load only when it runs."""

from __future__ import annotations

import io
import os
import sys
from typing import Any

import click

from tfc.cli import check, compile, import_, opt, profile, run, show, verify
from tfc.cli.terminal import report
from tfc.dialects.core import Error

INTERRUPTED = 130


class _Commands(click.Group):
    """Turns every failure into a message and an exit status."""

    def invoke(self, context: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(context)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            report("interrupted")
            context.exit(INTERRUPTED)
        except Exception as error:
            if os.environ.get("TFC_TRACEBACK") == "1":
                raise
            report(_explain(error))
            context.exit(1)


def _explain(error: Exception) -> str:
    if isinstance(error, Error | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory"
    return f"internal error: {error!r}\nThis is a bug in tfc. Set TFC_TRACEBACK=1 to see where it is."


@click.group("tfc", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="tfc-compiler", prog_name="tfc", message="%(prog)s %(version)s")
def main() -> None:
    """Compile tensor programs with loops, branches and gradients to native CPU code.

    A SOURCE is text IR (.ir, or - for standard input), a TensorFlow graph (.pb, .pbtxt, .meta) or a SavedModel folder.

    \b
    Examples:
      tfc show saved_model/
      tfc run graph.ir 'x=[4,9]'
      tfc run model.pb x=batch.npy --grad loss --wrt x -o out.npz
      tfc compile graph.ir -o libgraph.so

    \b
    Shell completion (or zsh_source, fish_source):
      eval "$(_TFC_COMPLETE=bash_source tfc)"
    """


main.add_command(check.command)
main.add_command(compile.command)
main.add_command(import_.command)
main.add_command(opt.command)
main.add_command(profile.command)
main.add_command(run.command)
main.add_command(show.command)
main.add_command(verify.command)
