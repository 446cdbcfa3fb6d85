"""Turns text into a verified module."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from lark import Token

from tfc.dialects.core import Array, Function, Module, ParseError, TensorType, VerifyError, suggest, verify
from tfc.dialects.core.float_mode import in_default_float_mode
from tfc.textir.functions import FunctionBuilder
from tfc.textir.literals import Literals
from tfc.textir.reader import Item, read
from tfc.textir.scope import Scope
from tfc.textir.syntax import FunctionText, Source

VERSION = 1

MAX_CALL_DEPTH = 64
MAX_INLINED_GROWTH = 200_000
"""How many ops inlining may add to those that the file spells out."""
MAX_VARIABLE_GROWTH = 2**28
"""How many bytes of variables a file may ask for beyond its own length."""


@in_default_float_mode
def parse(text: str, filename: str = "<text>") -> Module:
    """Parses and verifies text IR. `filename` is what errors call the text."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    source = Source(text, filename)
    items = read(text, source)
    for token, *_ in _declared(items, "version", source).values():
        if token != str(VERSION):
            message = f"the file is in version {token} of the format, and this tfc reads version {VERSION}; upgrade tfc"
            raise ParseError(message, source.at(token))
    literals = Literals(source, {name: string for name, (_, string) in _declared(items, "data", source).items()})
    texts = {name: function for name, (_, function) in _declared(items, "func", source).items()}
    if not texts:
        raise ParseError("expected a function, such as `func @main() { ... }`, found none", source.place(1, 1))
    functions: dict[str, Function] = {}
    for name in _CallOrder(texts, source).sizes:
        functions[name] = FunctionBuilder(texts[name], literals, functions).build()
    variables = _variables(_declared(items, "variable", source), literals, len(text))
    module = Module(functions, variables, tuple(_declared(items, "unused", source)))
    verify(module)
    return module


def _declared(items: Sequence[Item], keyword: str, source: Source) -> dict[str, Any]:
    """The parts of each declaration of one kind, by its name."""
    found: dict[str, Any] = {}
    for parts in (parts for kind, parts in items if kind == keyword):
        if (name := source.text(parts[0])) in found:
            notes = [("it is first defined here", source.at(found[name][0]))]
            raise VerifyError(f"{keyword} {parts[0]} is defined twice", source.at(parts[0]), notes)
        found[name] = parts
    return found


def _variables(declared: Mapping[str, Any], literals: Literals, length: int) -> dict[str, Array]:
    source, variables, room = literals.source, {}, length + MAX_VARIABLE_GROWTH
    for name, (token, written, literal) in declared.items():
        type = Scope(source).type(written)
        if not isinstance(type, TensorType) or not type.is_static:
            raise VerifyError(f"a variable needs a tensor type with known sizes, found {type}", source.at(written))
        array = literals.array(literal, type)
        if (room := room - array.nbytes) < 0:
            message = f"variables whose values are not written out may take {MAX_VARIABLE_GROWTH >> 20} MiB in all"
            raise VerifyError(f"{message}, which is the limit", source.at(token))
        variables[name] = np.asarray(array, order="C")
    return variables


class _CallOrder:
    """Orders functions with callees first, and refuses calls that could not be inlined."""

    def __init__(self, texts: Mapping[str, FunctionText], source: Source) -> None:
        self.texts = texts
        self.source = source
        self.sizes: dict[str, int] = {}
        self.heights: dict[str, int] = {}
        self.limit = MAX_INLINED_GROWTH + sum(1 for text in texts.values() for _ in text.body.walk())
        for text in texts.values():
            self.visit(text.name, [])

    def visit(self, use: Token, callers: list[str]) -> str:
        name, place = self.source.text(use), self.source.at(use)
        if name not in self.texts:
            raise VerifyError(f"there is no function {use}{suggest(name, self.texts)}", place)
        if name in callers:
            cycle = " calls ".join(f"@{caller}" for caller in (*callers[callers.index(name) :], name))
            raise VerifyError(f"recursion is not allowed: {cycle}; write a loop instead", place)
        if len(callers) + self.heights.get(name, 0) > MAX_CALL_DEPTH:
            raise VerifyError(f"calls nest more than {MAX_CALL_DEPTH} deep, which is the limit", place)
        if name not in self.sizes:
            calls = [statement.operands.callee for statement in self.texts[name].body.walk()]
            callees = [self.visit(callee, [*callers, name]) for callee in calls if callee]
            self.heights[name] = max((self.heights[callee] + 1 for callee in callees), default=0)
            self.sizes[name] = len(calls) + sum(self.sizes[callee] for callee in callees)
            if self.sizes[name] > self.limit:
                message = f"inlining the calls of @{name} would add more than {MAX_INLINED_GROWTH} ops, the limit"
                raise VerifyError(message, place)
        return name
