"""The runtime as objects of its own, which are linked with each program that is compiled for this process.

It is most of a small program's code. So it is compiled once, and its cold routines without any optimisation.
"""

from __future__ import annotations

import functools

from tfc.backends.llvm.code import Unit
from tfc.backends.llvm.object.assembly import compile_text
from tfc.backends.llvm.object.entry import EXPORTS, SERVICES, VARIABLE_EXPORTS
from tfc.backends.llvm.runtime import context, journal
from tfc.backends.llvm.runtime.routine import HOT
from tfc.backends.llvm.target import LEVELS, find_target

ROUTINES = EXPORTS | VARIABLE_EXPORTS


@functools.cache
def runtime_objects() -> list[bytes]:
    # Python checks the CPU before it loads a program, so the runtime asks for nothing.
    unit = Unit(find_target(cpu=LEVELS[find_target().architecture][0].cpu))
    unit.definitions[context.PROGRAM.name] = f"{context.PROGRAM.name} = external constant i8"
    # Programs bring their own copy of the last, but the others look for it to see whether there is a journal.
    for routine in (*SERVICES, journal.remember, *ROUTINES.values()):
        routine.define(unit)

    def part(is_hot: bool) -> list[str]:
        return [_kept_or_declared(text, is_hot) for text in unit.definitions.values()]

    return [compile_text(part(is_hot), unit.target, is_hot) for is_hot in (False, True)]


def _kept_or_declared(text: str, is_hot: bool) -> str:
    if not text.startswith("define internal"):
        return text
    head = text.partition(" {\n")[0]
    if head.endswith(f") {HOT} #1") == is_hot:
        return text.replace("define internal", "define", 1)
    return head.replace("define internal", "declare", 1)
