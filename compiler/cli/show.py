"""`tfc show`."""

from __future__ import annotations

from pathlib import Path

import click

from tfc.cli import options
from tfc.cli.terminal import print_json, print_table, progress
from tfc.dialects.core import CompileError, Error
from tfc.driver.files import write_files
from tfc.driver.loading import is_onnx
from tfc.show.drawing import to_svg
from tfc.show.page import to_html
from tfc.show.summary import Row, summarise

MAX_ROWS = 20


@click.command("show")
@options.source_options
@click.option("-o", "--output", type=options.PATH, help="Draw it: an .svg graph, or an .html page of the passes.")
@options.json_option
def command(source: options.Source, output: Path | None, as_json: bool) -> None:
    """Summarise a model, or draw it.

    The summary has inputs, outputs, loops and weights. For a TensorFlow or ONNX model it adds signatures or opsets and
    unsupported ops, and it is given even if the model cannot be imported.

    \b
    Examples:
      tfc show saved_model/
      tfc show model.pb --outputs logits -o graph.svg
      tfc show graph.ir --grad loss -o passes.html
      tfc show solver.py:relax --inputs 'u=f64[N]' -o passes.html
    """
    if output:
        _draw(source, output)
    if as_json:
        print_json(_tables(source))
    elif not output:
        _print_tables(_tables(source))


def _draw(source: options.Source, output: Path) -> None:
    suffix = output.suffix.lower()
    if suffix not in (".svg", ".html"):
        raise click.UsageError(f"-o takes an .svg or .html file, found {output}")
    module = source.load_for_reading()
    function, failure = module.entry(source.entry), None
    with progress(f"drawing {source.path}"):
        if suffix == ".html":
            page, failure = to_html(module, source.entry, source.path.name)
            contents = page.encode(errors="replace")
        else:
            contents = to_svg(function)
    write_files({output: contents})
    if failure:
        message = f"{failure.message}; {output} shows the passes up to there"
        raise CompileError(message, failure.location, failure.notes) from failure


def _tables(source: options.Source) -> dict[str, list[Row]]:
    if not source.is_model or not source.path.exists():
        module = source.load_for_reading()
        return summarise(module, module.entry(source.entry))
    with progress(f"reading {source.path}"):
        tables = _read_tables(source)
    try:
        module = source.load_for_reading()
    except Error as error:
        return tables | {"cannot be imported": [{"reason": line} for line in str(error).split("\n")]}
    return {"inputs": [], "outputs": []} | tables | summarise(module, module.entry(source.entry))


def _read_tables(source: options.Source) -> dict[str, list[Row]]:
    """What the file itself says, whether or not it can be imported."""
    if is_onnx(source.path):
        from tfc.frontends import onnx

        return onnx.summarise_model(source.path, outputs=source.outputs)
    from tfc.frontends import tensorflow

    return tensorflow.summarise_model(source.path, signature=source.signature, outputs=source.outputs)


def _print_tables(tables: dict[str, list[Row]]) -> None:
    for title, rows in tables.items():
        if title == "loops":
            print_table(title, [line for row in rows for line in _loop_lines(row)])
        elif title in ("weights", "variables"):
            largest = sorted(rows, key=lambda row: -row["bytes"])
            lines = [(row["name"], row["type"], _bytes(row["bytes"])) for row in largest]
            print_table(f"{title} ({len(rows)}, {_bytes(sum(row['bytes'] for row in rows))})", _first(lines))
        elif title == "ops":
            lines = [(row["name"], f"{row['count']:,}", "") for row in rows]
            print_table(f"{title} ({sum(row['count'] for row in rows):,})", _first(lines))
        elif title == "signatures":
            print_table(title, [(row["name"], f"({row['inputs']}) -> ({row['outputs']})") for row in rows])
        elif title != "functions" or len(rows) > 1:
            print_table(title, [[str(cell) for cell in row.values()] for row in rows])


def _loop_lines(loop: Row) -> list[tuple[str]]:
    indent = "    " * loop["depth"]
    carries = [": ".join(filter(None, carry.values())) for carry in loop["carries"]]
    head = f"{indent}{loop['op']} {loop['name']}, {loop['ops']:,} ops"
    return [(head,), *((f"{indent}  carries {carry}",) for carry in carries)]


def _first(lines: list[tuple[str, str, str]]) -> list[tuple[str, str, str]]:
    rest = len(lines) - MAX_ROWS
    return [*lines[:MAX_ROWS], (f"and {rest} more, which --json lists", "", "")] if rest > 1 else lines


def _bytes(count: int) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 1e6 else f"{count / 1e3:.1f} kB" if count >= 1e3 else f"{count} B"
