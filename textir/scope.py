"""What names mean inside a function, and the sizes, types and attributes that are written with them."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lark import Token

from tfc.dialects.core import (
    DTYPES,
    UNKNOWN,
    DType,
    ListType,
    ParseError,
    Size,
    Symbol,
    TensorType,
    Type,
    Value,
    VerifyError,
    as_size,
    suggest,
)
from tfc.dialects.core.attributes import DTYPE, TYPE, Kind
from tfc.dialects.core.sizes import terms
from tfc.dialects.core.types import MAX_ELEMENTS, MAX_RANK
from tfc.textir.syntax import Block, Compound, Expression, Source, is_integer, kind_of, start_of

MAX_TERMS = 256
MAX_DEGREE = 64

_WORDS = {"true": True, "false": False, "inf": math.inf, "nan": math.nan}
_NUMPY_NAMES = {dtype.value: name for name, dtype in DTYPES.items()} | {"i1": "bool", "float": "f32", "int": "i64"}


class Scope:
    """The values and named sizes that are visible at one place in the function `body`."""

    def __init__(self, source: Source, body: Block | None = None) -> None:
        self.source = source
        self.body = body
        self.values: ChainMap[str, tuple[Value, Token]] = ChainMap()
        self.sizes: ChainMap[str, Size] = ChainMap()

    @contextmanager
    def nested(self) -> Iterator[None]:
        outer = self.values, self.sizes
        self.values, self.sizes = self.values.new_child(), self.sizes.new_child()
        try:
            yield
        finally:
            self.values, self.sizes = outer

    def define(self, name: Token, value: Value, may_shadow: bool = False) -> None:
        if earlier := (self.values.maps[0] if may_shadow else self.values).get(name):
            notes = [("it is first defined here", self.source.at(earlier[1]))]
            raise VerifyError(f"{name} is defined twice; give this value a new name", self.source.at(name), notes)
        self.values[str(name)] = value, name
        value.name = name[1:]

    def value(self, name: Token) -> Value:
        try:
            return self.values[name][0]
        except KeyError:
            raise self._undefined(name) from None

    def _undefined(self, use: Token) -> VerifyError:
        found = [(name, block) for name, block in _definitions(self.body) if name == use] if self.body else []
        if not found:
            return VerifyError(f"{use} is not defined{suggest(use, self.values)}", self.source.at(use))
        earlier = [name for name, block in found if (block.end.start_pos or 0) < (use.start_pos or 0)]
        if earlier:
            message = f"{use} is used outside the region that defines it; yield it from the region to use it here"
        else:
            message = f"{use} is used before it is defined"
        notes = [("it is defined here", self.source.at(earlier[-1] if earlier else found[0][0]))]
        return VerifyError(message, self.source.at(use), notes)

    def size(self, expression: Expression) -> Size:
        match kind_of(expression), expression:
            case "NUMBER", Token() as token:
                return self.source.integer(token)
            case "NAME", Token() as name:
                if name not in self.sizes:
                    hint = suggest(name, self.sizes) or "; a symbol gets its size from an argument's type"
                    raise VerifyError(f"there is no size named {name}{hint}", self.source.at(name))
                return self.sizes[name]
            case "VALUE", Token() as name:
                value = self.value(name)
                try:
                    return as_size(value)
                except VerifyError as error:
                    raise VerifyError(error.message, self.source.at(name)) from None
            case "dim", Compound(start="dim", parts=[Token() as name, axis]):
                return self.dim(self.value(name), self.size(axis), name)
            case "negated", Compound(parts=[part]):
                return -self.size(part)
            case "sum" | "product", Compound() as compound:
                return self._polynomial(compound)
        message = f"expected a size, such as 4, N + 1, %count or dim(%x, 0), found {start_of(expression)[:40]}"
        raise ParseError(message, self.source.at(expression))

    def dim(self, value: Value, axis: object, place: Token) -> Size:
        if value.is_list or not isinstance(axis, int) or not -value.rank <= axis < value.rank:
            raise VerifyError(f"{value.type} has no axis {axis}", self.source.at(place))
        return value.shape[axis]

    def _polynomial(self, expression: Compound) -> Size:
        total, *rest = map(self.size, expression.parts)
        for size in rest:
            total = total + size if expression.kind == "sum" else total * size
            found = terms(total)
            if len(found) > MAX_TERMS or any(len(key) > MAX_DEGREE or abs(found[key]) > 2**63 for key in found):
                message = f"this size is past the limits: {MAX_TERMS} terms, of degree {MAX_DEGREE}, and 64 bits"
                raise VerifyError(message, self.source.at(expression))
        return total

    def dtype(self, name: Token) -> DType:
        if name not in DTYPES:
            hint = f"; did you mean '{_NUMPY_NAMES[name]}'?" if name in _NUMPY_NAMES else suggest(name, DTYPES)
            message = f"unknown element type '{name}'{hint or '; expected one of ' + ', '.join(DTYPES)}"
            raise ParseError(message, self.source.at(name))
        return DTYPES[name]

    def type(self, expression: Expression, new_symbols: bool = False) -> Type:
        """With `new_symbols`, a name that has no size yet gives a symbol that no value binds."""
        match kind_of(expression), expression:
            case "NAME", Token() as name:
                return TensorType(self.dtype(name))
            case "list_of", Compound(start="list", parts=[element]):
                return ListType(self.type(element, new_symbols))
            case "shaped", Compound(start=name, parts=sizes):
                if len(sizes) > MAX_RANK:
                    raise VerifyError(f"the rank {len(sizes)} is above the limit of {MAX_RANK}", self.source.at(name))
                type = TensorType(self.dtype(name), tuple(self._extent(size, new_symbols) for size in sizes))
                if math.prod(size for size in type.shape if isinstance(size, int) and size) > MAX_ELEMENTS:
                    raise VerifyError(f"{type} has too many elements: the limit is 2**56", self.source.at(name))
                return type
        raise ParseError("expected a type, such as f32[N,4] or list<f32>", self.source.at(expression))

    def _extent(self, expression: Expression, new_symbols: bool) -> Size:
        if kind_of(expression) == "UNKNOWN":
            return UNKNOWN
        if new_symbols and kind_of(expression) == "NAME" and start_of(expression) not in self.sizes:
            return Symbol(name=str(expression)).size
        size = self.size(expression)
        if isinstance(size, int) and size < 0:
            raise VerifyError(f"the size {size} is negative; an unknown size is written ?", self.source.at(expression))
        return size

    def attribute(self, expression: Expression, kind: Kind | None) -> Any:
        """What is written, as a Python value. The op's definition then checks it."""
        match kind_of(expression), expression:
            case "NAME", Token() as name if kind and kind.normalise is DTYPE.normalise:
                return self.dtype(name)
            case "NAME", Token() as name if kind and kind.normalise is TYPE.normalise:
                return self.type(name)
            case "NAME", Token() as name if name in _WORDS and name not in self.sizes:
                return _WORDS[name]
            case "shaped" | "list_of", _:
                return self.type(expression)
            case "STRING", Token() as string:
                return self.source.text(string)
            case "NUMBER", Token() as number if not is_integer(number):
                return float(number)
            case "negated", Compound(parts=[Token(type="NUMBER" | "NAME") as part]):
                return -self.attribute(part, None)
            case "sequence", Compound(parts=items):
                return [self.attribute(item, None) for item in items]
        return self.size(expression)


def _definitions(block: Block) -> Iterator[tuple[Token, Block]]:
    """Each name that is defined in the block or inside it, with the block that it belongs to."""
    for statement in block.statements:
        yield from ((name, block) for name in statement.results)
        for inner in statement.blocks:
            yield from ((name, inner) for name in (*statement.operands.parameters, *inner.parameters))
            yield from _definitions(inner)
