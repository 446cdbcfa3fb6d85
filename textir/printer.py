"""Prints a module as text that parses back to the same module."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tfc.dialects import ad, func, scf
from tfc.dialects.core import (
    UNKNOWN,
    Array,
    Function,
    ListType,
    Module,
    Op,
    Poly,
    Region,
    Symbol,
    TensorType,
    Value,
    i32,
)
from tfc.dialects.core.float_mode import in_default_float_mode
from tfc.dialects.core.sizes import spell
from tfc.dialects.core.types import type_of
from tfc.textir.functions import FAILS, RETURN
from tfc.textir.literals import MAX_INLINE, encode, spell_array
from tfc.textir.parser import VERSION

INDENT = "  "


class Line(NamedTuple):
    text: str
    op: Op | None = None


@in_default_float_mode
def print_module(module: Module, data: bool = True) -> str:
    """The module as text. Without `data`, large constants are left out, and the text is only for reading."""
    return "".join(f"{line.text}\n" for line in print_lines(module, data))


def print_lines(module: Module, data: bool = True) -> list[Line]:
    """Each line of the text, with the op that it belongs to."""
    arrays = _Arrays()
    variables = [
        Line(f"variable @{_quoted(name)} : {type_of(array)} = {arrays.literal(array)}")
        for name, array in module.variables.items()
    ]
    unused = [Line(f"unused {json.dumps(name)}") for name in module.unused_inputs]
    functions = [list(_FunctionPrinter(arrays).function(function)) for function in module.functions.values()]
    stored = [Line(f'data {name} = "{encode(array)}"') for name, array in arrays.stored.values()] if data else []
    paragraphs = filter(None, [variables, unused, *functions, stored])
    return [Line(f"version {VERSION}"), *(line for lines in paragraphs for line in (Line(""), *lines))]


def _quoted(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else json.dumps(name)


class _Arrays:
    def __init__(self) -> None:
        self.stored: dict[int, tuple[str, Array]] = {}

    def literal(self, array: Array) -> str:
        if array.size <= MAX_INLINE:
            return spell_array(array)
        return self.stored.setdefault(id(array), (f"${len(self.stored)}", array))[0]


class _FunctionPrinter:
    def __init__(self, arrays: _Arrays) -> None:
        self.arrays = arrays
        self.names: dict[Value, str] = {}
        self.taken: set[str] = set()
        self.suffixes: Counter[str] = Counter()

    def define(self, value: Value, wanted: str = "") -> str:
        """Gives the value its own name if that is free, or else one with a number."""
        stem = re.sub(r"[^\w.]", "_", wanted or value.name, flags=re.ASCII)
        name = stem = "" if stem.isdecimal() else stem
        while not name or name in self.taken:
            name = f"{stem}_{self.suffixes[stem] + 1}" if stem else str(self.suffixes[stem])
            self.suffixes[stem] += 1
        self.taken.add(name)
        self.names[value] = f"%{name}"
        return self.names[value]

    def use(self, value: Value) -> str:
        # Broken IR prints too, since that is when it is most needed.
        return self.names.get(value) or self.define(value)

    def uses(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.use, values))

    def function(self, function: Function) -> Iterator[Line]:
        body, arguments = function.body, []
        for public, value in zip(function.argument_names, body.arguments):
            name = self.define(value, public)
            arguments.append(f"{name}{'' if name[1:] == public else ' ' + json.dumps(public)}: {value.type}")
        results = [f"{_quoted(name)}: {value.type}" for name, value in zip(function.result_names, body.results)]
        arrow = f" -> ({', '.join(results)})" if results else ""
        has_i32 = any(value.dtype is i32 for op in body.walk() for value in op.results)
        wrapping = " wrapping" if has_i32 and not body.builder.follows_i32 else ""
        yield Line(f"func @{_quoted(function.name)}({', '.join(arguments)}){arrow}{wrapping} {{")
        yield from self.block(body, RETURN, INDENT)
        yield Line("}")

    def block(self, region: Region, terminator: str, indent: str) -> Iterator[Line]:
        for op in region.ops:
            yield from self.op(op, indent)
        yield Line(indent + _words(terminator, self.uses(region.results)))

    def op(self, op: Op, indent: str) -> Iterator[Line]:
        results = ", ".join(map(self.define, op.results))
        line = _words(results and f"{results} =", op.name, self.operands(op), self.attributes(op))
        terminators = op.definition.terminators
        for position, region in enumerate(op.regions):
            unnamed = ", ".join(self.define(value) for value in region.arguments if value not in self.names)
            yield Line(indent + _words(line, _label(op, position), unnamed and f"({unnamed})", "{"), op)
            yield from self.block(region, terminators[min(position, len(terminators) - 1)], indent + INDENT)
            line = "}"
        types = ", ".join(str(result.type) for result in op.results)
        node = op.location.node
        yield Line(indent + _words(line, types and f": {types}", node and f"loc({json.dumps(node)})"), op)

    def operands(self, op: Op) -> str:
        if op.definition.is_constant:
            return self.arrays.literal(op.attrs["value"])
        if op.definition is func.call:
            return f"@{_quoted(op.attrs['callee'].name)}({self.uses(op.operands)})"
        if op.definition is scf.for_op:
            (index, *carries), (start, stop, *initial) = op.regions[0].arguments, op.operands
            bounds = f"{self.define(index)} = {self.use(start)} to {self.use(stop)}"
            return _words(bounds, self.bindings([carries], initial))
        if op.definition in (scf.while_op, ad.grad_op):
            return self.bindings([region.arguments for region in op.regions], op.operands)
        return self.uses(op.operands)

    def bindings(self, parameters: Sequence[Sequence[Value]], operands: Sequence[Value]) -> str:
        """`(%a = %x)`, where each region's argument goes by the same name."""
        pairs = []
        for operand, *arguments in zip(operands, *parameters):
            name = self.define(arguments[-1])
            self.names.update(dict.fromkeys(arguments, name))
            pairs.append(f"{name} = {self.use(operand)}")
        return f"({', '.join(pairs)})" if pairs else ""

    def attributes(self, op: Op) -> str:
        if op.definition.is_constant or op.definition is func.call:
            return ""
        kinds = op.definition.attributes
        attrs = {name: op.attrs[name] for name in kinds if op.attrs[name] != kinds[name].default}
        if any(need.never_holds for need in op.needs):
            attrs[FAILS] = True
        listed = ", ".join(f"{name} = {self.attribute(attribute)}" for name, attribute in attrs.items())
        return listed and f"{{{listed}}}"

    def attribute(self, attribute: Any) -> str:
        match attribute:
            case bool() | str():
                return json.dumps(attribute)
            case tuple():
                return f"[{', '.join(map(self.attribute, attribute))}]"
            case Poly() if attribute != UNKNOWN:
                return spell(attribute, self.symbol)
            case ListType():
                return f"list<{self.attribute(attribute.element)}>"
            case TensorType() if attribute.shape:
                return f"{attribute.dtype}[{','.join(map(self.attribute, attribute.shape))}]"
        return str(attribute)

    def symbol(self, symbol: Symbol) -> str:
        if symbol.name:
            return symbol.name
        return self.use(symbol.value) if symbol.axis is None else f"dim({self.use(symbol.value)}, {symbol.axis})"


def _label(op: Op, position: int) -> str:
    if op.definition is scf.case_op:
        return "default" if position == len(op.regions) - 1 else f"case {position}"
    return {scf.if_op: "else", scf.while_op: "do"}.get(op.definition, "") if position else ""


def _words(*words: str) -> str:
    return " ".join(filter(None, words))
