"""Imports a TensorFlow model as a module."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfc.dialects.core import (
    Builder,
    LoadError,
    Module,
)
from tfc.frontends.feeds import Types, in_file
from tfc.frontends.tensorflow.formats.models import read_model
from tfc.frontends.tensorflow.functions import MainFunction, needed_variables
from tfc.frontends.tensorflow.gradients import CustomGradients
from tfc.frontends.tensorflow.graph.feeds import Feeds
from tfc.frontends.tensorflow.graph.interface import Interface
from tfc.frontends.tensorflow.state.initialising import Runner, initial_values
from tfc.frontends.tensorflow.support import describe_unsupported, unsupported_ops
from tfc.frontends.tensorflow.translator import UnsupportedOp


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
    ignore_custom_gradients: bool = False,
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
        ends = [*map(interface.output, outputs)], [interface.node(name, "target") for name in targets or ()]
        starters = [interface.node(name, "init node") for name in init or ()]
        plan, builder = feeds.plan(*ends), Builder()
        gradients = None if ignore_custom_gradients else CustomGradients(interface.model)
        try:
            arguments = feeds.arguments(plan, builder, any(name in interface.signature.outputs for name in outputs))
            needed = needed_variables(plan) | (gradients.variables(plan) if gradients else {})
            source = None if checkpoint is None else Path(checkpoint)
            variables = initial_values(interface.model, needed, source, starters, feeds.constants, run)
            main = MainFunction(plan, variables, builder, gradients)
            results = main.run(feeds.items(builder, arguments))
        except UnsupportedOp:
            if not unsupported_ops(plan):
                raise
            interface.open_calls()  # The tensors to feed instead may be inside them.
            raise LoadError(describe_unsupported(feeds.plan(*ends), list(feeds.inputs))) from None
        module = main.finish(list(arguments), outputs, list(results.values()))
        return replace(module, unused_inputs=feeds.unused(plan, arguments))
