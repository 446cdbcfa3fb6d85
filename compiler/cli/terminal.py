"""What the commands print. Colour and progress appear only on a terminal."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from tfc.dialects.core import Module
from tfc.driver.activity import watching
from tfc.driver.files import write_files


def inert(text: str) -> str:
    """The text without control characters, by which a name from a file could drive the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", text)


def report(message: str) -> None:
    from rich.console import Console
    from rich.text import Text

    text = Text.assemble(("error: ", "bold red"), inert(message))
    text.highlight_regex(r"(?m)^ +\^$", "bold green")
    text.highlight_regex(r"\bnote:", "bold cyan")
    Console(stderr=True).print(text, soft_wrap=True)


@contextmanager
def progress(activity: str) -> Iterator[None]:
    """Shows a line with a spinner while the block runs, and in it each stage that is announced."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.text import Text

    status = Console(stderr=True).status(Text(inert(activity)))
    with status, watching(lambda stage: status.update(Text(inert(f"{activity}: {stage}")))):
        yield


def print_table(title: str, rows: Sequence[Sequence[str]]) -> None:
    """Prints aligned columns under a title. No cell is wrapped or cut, so that each can be searched for and copied."""
    if not rows:
        return
    from rich.console import Console
    from rich.text import Text

    console, widths = Console(soft_wrap=True), [max(map(len, column)) for column in zip(*rows)]
    console.print(Text(title, "bold"))
    for row in rows:
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths))
        console.print(Text(f"  {inert(line)}".rstrip()))


def print_json(document: Any) -> None:
    """Prints strict JSON, in which numbers that are not finite become the strings "inf", "-inf" and "nan", and
    a complex number is the list of its two parts."""
    text = json.dumps(document, default=lambda number: [number.real, number.imag])
    strict = json.loads(text, parse_constant=lambda word: str(float(word)))
    click.echo(json.dumps(strict))


def write_module(module: Module, output: Path | None) -> None:
    with progress("printing the IR"):
        text = str(module)
    write_text(text, output)


def write_text(text: str, output: Path | None) -> None:
    """Writes to a file, or for none or `-` to standard output."""
    if output is None or str(output) == "-":
        click.echo(text, nl=False)
    else:
        write_files({output: text.encode()})
