"""The routines that programs and their callers ask of the runtime, and the runtime as objects of its own.

It is most of a small program's code. So bundles share one copy, whose cold routines are not optimised at all.
"""

from __future__ import annotations

import functools

from tfc.backends.llvm.code import Unit
from tfc.backends.llvm.object import parts
from tfc.backends.llvm.object.codegen import compile_text
from tfc.backends.llvm.runtime import context, failures, heap, journal, pool
from tfc.backends.llvm.runtime.routine import HOT
from tfc.backends.llvm.target import LEVELS, find_target

SERVICES = (heap.allocate, heap.free, failures.fail, failures.poll, pool.threads, pool.parallel, pool.clock)
EXPORTS = {
    "create": context.create,
    "destroy": context.destroy,
    "error": context.error,
    "tfc_call": context.call,
    "tfc_lend": context.lend,
    "tfc_take_back": context.take_back,
    "tfc_trim": heap.trim,
}
VARIABLE_EXPORTS = {
    "get_variable": context.get_variable,
    "set_variable": context.set_variable,
    "tfc_share_variable": context.share_variable,
}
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
    is_kept = parts.head_of(text).endswith(f") {HOT} #1") == is_hot
    return parts.exported(text) if is_kept else parts.declared(text)
