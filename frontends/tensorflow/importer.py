"""Imports a TensorFlow model as a module."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tfc.dialects.core import (
    Builder,
    LoadError,
    Location,
    Module,
    VerifyError,
)
from tfc.frontends.tensorflow.formats.models import read_model
from tfc.frontends.tensorflow.functions import MainFunction, needed_variables
from tfc.frontends.tensorflow.graph.feeds import Feeds, Types
from tfc.frontends.tensorflow.graph.interface import Interface
from tfc.frontends.tensorflow.state.initialising import Runner, initial_values


def import_model(
    path: str | os.PathLike[str],
    *,
    inputs: Iterable[str] | Types | None = None,
    outputs: Sequence[str] | None = None,
    constants: Mapping[str, Any] | None = None,
    signature: str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    init: Sequence[str] | None = None,
    targets: Sequence[str] | None = None,
    run: Runner,
    ranks: Mapping[str, int] | None = None,
) -> Module:
    """A module whose `@main` takes `inputs`, runs `targets` and gives `outputs`.

    `run` calls a module that has no arguments and gives its variables afterwards; initialisers need it. `ranks`
    settles the rank of inputs for which neither the graph nor `inputs` does.
    """
    with in_file(Path(path)):
        interface = Interface(read_model(Path(path)), signature)
        outputs = (() if targets else interface.default_outputs()) if outputs is None else outputs
        feeds = Feeds(interface, inputs, constants or {}, ranks or {})
        plan = feeds.plan([*map(interface.output, outputs)], [interface.node(name, "target") for name in targets or ()])
        builder, serves = Builder(), any(name in interface.signature.outputs for name in outputs)
        arguments = feeds.arguments(plan, builder, serves)
        variables = initial_values(
            interface.model,
            needed_variables(plan),
            None if checkpoint is None else Path(checkpoint),
            [interface.node(name, "init node") for name in init or ()],
            feeds.constants,
            run,
        )
        main = MainFunction(plan, variables, builder)
        results = main.run(feeds.items(builder, arguments))
        return main.finish(list(arguments), outputs, list(results.values()))


@contextmanager
def in_file(path: Path) -> Iterator[None]:
    """Makes each refusal a `LoadError` that names the file."""
    try:
        yield
    except (LoadError, VerifyError) as error:
        location = error.location if error.location.file else Location(str(path), node=error.location.node)
        raise LoadError(error.message, location, error.notes) from error.__cause__
