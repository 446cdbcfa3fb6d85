"""`tfc import`."""

from __future__ import annotations

from pathlib import Path

import click

from tfc.cli import options
from tfc.cli.terminal import write_module


@click.command("import")
@options.source_options
@click.option("-o", "--output", type=options.PATH, help="The file to write; by default standard output.")
def command(source: options.Source, output: Path | None) -> None:
    """Turn a TensorFlow or ONNX model into text IR.

    The text holds everything, weights included: large ones are at the end of the file.

    \b
    Examples:
      tfc import saved_model/ -o model.ir
      tfc import model.pb --inputs 'x=f32[B,?,28]' --outputs logits -o model.ir
    """
    write_module(source.load_for_reading(), output)
