"""Runs LLVM's whole optimiser on a unit's hot functions alone, since on all of a large model it would take seconds."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import llvmlite.binding as llvm

from tfc.backends.llvm.code import Unit
from tfc.backends.llvm.object.optimiser import run_once

_GLOBAL = re.compile(r"@[\w.]+")


def cold_definitions(unit: Unit) -> Iterator[str]:
    """The unit's text, in which the hot functions are only declared."""
    for name, text in unit.definitions.items():
        yield text.partition(" {\n")[0].replace("define internal", "declare") if name in unit.hot else text


def hot_definitions(unit: Unit) -> Iterator[str]:
    """The hot functions, with a copy of their own of all that they use."""
    needed, pending = set[str](), list(unit.hot)
    while pending:
        if (name := pending.pop()) in unit.definitions and name not in needed:
            needed.add(name)
            pending += _GLOBAL.findall(unit.definitions[name]) if unit.definitions[name].startswith("define") else ()
    for name, text in unit.definitions.items():
        if name in needed:
            yield text.replace("define internal", "define", 1) if name in unit.hot else text


def link_optimised(module: Any, hot: Any, unit: Unit, machine: Any) -> None:
    """Optimises the module of hot functions, and moves it into the other."""
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.loop_interleaving = options.slp_vectorization = True
    builder = llvm.create_pass_builder(machine, options)
    hot.data_layout = module.data_layout
    run_once(builder.getModulePassManager(), hot, builder)
    module.link_in(hot)
    for function in module.functions:
        if f"@{function.name}" in unit.hot:
            function.linkage = "internal"
