"""The options that commands share.

@click.command("name")
@source_options      # gives `source: Source`
@call_arguments      # gives `arguments: dict[str, Any]`
@json_option         # gives `as_json: bool`
def command(source, arguments, as_json):
    module = source.load(arguments)
"""

from __future__ import annotations

import functools
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import click

from tfc import api, transforms
from tfc.cli.terminal import progress
from tfc.cli.values import rank_of, read_assignments
from tfc.dialects.core import Module
from tfc.driver.files import OBJECTS, decode, run_python_file
from tfc.driver.freezing import freeze_variables
from tfc.driver.loading import is_onnx, is_tensorflow, load_module, python_source
from tfc.driver.pipeline import run_passes

STDIN = "<stdin>"


@dataclass(frozen=True)
class Source:
    """A source file, with all that the command line says about how to read it."""

    path: Path
    entry: str | None
    inputs: Sequence[str] | None
    outputs: Sequence[str] | None
    constants: Mapping[str, Any]
    signature: str | None
    checkpoint: Path | None
    init: Sequence[str] | None
    targets: Sequence[str] | None
    freeze: bool
    ignore_custom_gradients: bool
    grad: str | None
    wrt: Sequence[str] | None
    remat: bool

    @property
    def is_stdin(self) -> bool:
        return str(self.path) == "-"

    @property
    def is_compiled(self) -> bool:
        return self.path.suffix.lower() in OBJECTS

    @property
    def is_model(self) -> bool:
        """Whether it is imported from TensorFlow or ONNX."""
        return not self.is_stdin and (is_onnx(self.path) or is_tensorflow(self.path))

    def given_options(self) -> list[str]:
        return [f"--{field.name.replace('_', '-')}" for field in fields(self)[1:] if getattr(self, field.name)]

    def load(self, arguments: Mapping[str, Any] | None = None) -> Module:
        """The module, with its gradient if one is asked for. `arguments` settle the ranks that a graph leaves open."""
        text = decode(sys.stdin.buffer.read(), STDIN) if self.is_stdin else None
        pairs = [item.partition("=") for item in self.inputs or ()]
        types = {name.strip(): type or None for name, _, type in pairs}
        with progress(f"reading {self.path}"):
            module = load_module(
                Path(STDIN) if self.is_stdin else self.path,
                text=text,
                entry=self.entry,
                ranks={name: rank_of(value) for name, value in (arguments or {}).items()},
                examples=arguments,
                inputs=types if any(types.values()) else list(types) or None,
                outputs=self.outputs,
                constants=self.constants,
                signature=self.signature,
                checkpoint=self.checkpoint,
                init=self.init,
                targets=self.targets,
                ignore_custom_gradients=self.ignore_custom_gradients,
            )
            if self.entry is not None:
                module.entry(self.entry)
            if self.grad is not None:
                module = transforms.grad(module, self.grad, self.wrt, remat=self.remat, entry=self.entry)
            return freeze_variables(module) if self.freeze else module

    def load_for_reading(self) -> Module:
        """The module, less the dead ops that importing a graph leaves behind. Text IR stays as it was written."""
        module = self.load()
        with progress(f"reading {self.path}"):
            return run_passes(module, ["simplify"], self.entry) if self.is_model else module


def split_list(context: click.Context, parameter: click.Parameter, given: Sequence[str]) -> list[str] | None:
    """The items of an option that may be repeated, and may list several with commas outside brackets."""
    items = [item.strip() for text in given for item in re.findall(r"(?:\[[^\]]*\]|[^,])+", text)]
    return [item for item in items if item] if given else None


def _assignments(context: click.Context, parameter: click.Parameter, words: Sequence[str]) -> dict[str, Any]:
    return {} if context.resilient_parsing else read_assignments(words)


def _load_plugins(context: click.Context, parameter: click.Parameter, paths: Sequence[Path]) -> None:
    for path in () if context.resilient_parsing else {path.resolve(): path for path in paths}.values():
        run_python_file(path)


def _names(option: str, help: str) -> Callable[[Any], Any]:
    return click.option(option, metavar="NAMES", multiple=True, callback=split_list, help=help)


PATH = click.Path(path_type=Path, readable=False, allow_dash=True)

_SOURCE_OPTIONS = [
    click.argument("path", metavar="SOURCE", type=PATH),
    click.option("--entry", metavar="NAME", help="The function to use, if not @main."),
    _names("--inputs", "The tensors to feed, each with a type if it needs one: 'x=f32[B,?,28],n'."),
    _names("--outputs", "The tensors to return."),
    click.option(
        "--constants", metavar="NAME=VALUE", multiple=True, callback=_assignments, help="Freeze an input; repeatable."
    ),
    click.option("--signature", metavar="NAME", help="Which of a SavedModel's signatures to import."),
    click.option("--checkpoint", type=PATH, help="The checkpoint with the variables' values."),
    _names("--init", "Nodes to run once, at load."),
    _names("--targets", "Nodes to run on each call."),
    click.option("--freeze", is_flag=True, help="Make constants of the variables that are never written."),
    click.option(
        "--ignore-custom-gradients", is_flag=True, help="Differentiate TensorFlow's ops, not a model's rules."
    ),
    click.option("--grad", metavar="RESULT", help="Also give this result's gradients, as d_NAME."),
    _names("--wrt", "The arguments to differentiate by; by default every float one."),
    click.option("--remat", is_flag=True, help="Keep less for the gradient of a loop, and recompute the rest."),
    click.option(
        "--plugin",
        metavar="FILE.py",
        type=PATH,
        multiple=True,
        is_eager=True,
        expose_value=False,
        callback=_load_plugins,
        help="Run this file first, for the ops and passes that it adds; repeatable.",
    ),
]


def source_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds SOURCE and the options on how to read it, and passes them all as `source`."""

    @functools.wraps(command)
    def with_source(**options: Any) -> None:
        source = Source(**{field.name: options.pop(field.name) for field in fields(Source)})
        if source.grad is None and (source.wrt or source.remat):
            raise click.UsageError("--wrt and --remat need --grad, which names the result to differentiate")
        output = options.get("output")
        file, _ = python_source(source.path) or (source.path, "")
        if output and os.path.isfile(output) and os.path.isfile(file) and output.samefile(file):
            raise click.UsageError(f"-o {output} would overwrite the source; name another file")
        command(source=source, **options)

    decorated: Callable[..., None] = with_source
    for option in reversed(_SOURCE_OPTIONS):
        decorated = option(decorated)
    return decorated


call_arguments = click.argument("arguments", metavar="[NAME=VALUE]...", nargs=-1, callback=_assignments)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
threads_option = click.option(
    "--threads", type=click.IntRange(0, api.MAX_THREADS), metavar="N", help="By default, one for each core."
)
cpu_option = click.option("--cpu", metavar="NAME", help="The CPU to generate code for; by default this machine's.")
seed_option = click.option("--seed", type=int, metavar="N", help="Where the numbers of random ops start.")
