"""Cuts a unit into parts that LLVM compiles apart: the hot functions for its whole optimiser, the rest for threads."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator

from tfc.backends.llvm.code import Unit
from tfc.lowering import tuning

_GLOBAL = re.compile(r"@[\w.]+")


def head_of(definition: str) -> str:
    return definition.partition(" {\n")[0]


def declared(definition: str) -> str:
    return head_of(definition).replace("define internal", "declare", 1)


def exported(definition: str) -> str:
    return definition.replace("define internal", "define", 1)


def part(unit: Unit, own: Collection[str], elsewhere: Collection[str] = ()) -> Iterator[str]:
    """The text that exports `own`, with a private copy of all that they use and that is not `elsewhere`."""
    for name in _reached(unit, own, elsewhere):
        if name in unit.arrays:
            yield f"{name} = external constant [0 x i8]"
        else:
            text = unit.definitions[name]
            yield exported(text) if name in own else declared(text) if name in elsewhere else text


def separable(unit: Unit, root: str) -> list[str]:
    """The functions that `root` leads to and that gain nothing from their callers' company. The runtime's stay."""
    heads = {name: head_of(unit.definitions.get(name, "")) for name in _reached(unit, [root], unit.hot)}
    return [name for name, head in heads.items() if head.endswith(" #0") and "alwaysinline" not in head]


def deal(unit: Unit, functions: Iterable[str]) -> list[list[str]]:
    """Makes a few lots of about one length, the longest first, so that threads which take them finish together."""
    lengths = {name: unit.definitions[name].count("\n") for name in functions}
    limit = min(max(sum(lengths.values()) // tuning.USUAL_PARTS, tuning.MIN_PART_LINES), tuning.MAX_PART_LINES)
    lots, filled = list[list[str]](), limit
    for name in sorted(lengths, key=lambda name: -lengths[name]):
        if filled >= limit:
            lots, filled = [*lots, []], 0
        lots[-1].append(name)
        filled += lengths[name]
    return lots


def _reached(unit: Unit, starts: Collection[str], ends: Collection[str]) -> dict[str, None]:
    found, pending = dict[str, None](), list(starts)
    while pending:
        if (name := pending.pop()) not in found and (name in unit.definitions or name in unit.arrays):
            found[name] = None
            text = unit.definitions.get(name, "")
            is_string = ' x i8] c"' in text.partition("\n")[0]
            pending += () if is_string or (name in ends and name not in starts) else _GLOBAL.findall(text)
    return found
