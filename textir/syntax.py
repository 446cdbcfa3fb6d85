"""The syntax tree. Its leaves are lark's tokens, which know their line and column."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from lark import Token

from tfc.dialects.core import Location, ParseError

MAX_DIGITS = 40


@dataclass(slots=True)
class Compound:
    """A part of an attribute, a type or a constant. `kind` is the grammar's name for it, and `start` its place."""

    kind: str
    start: Token
    parts: Sequence[Expression]


Expression: TypeAlias = Token | Compound


def start_of(expression: Expression) -> Token:
    return expression.start if isinstance(expression, Compound) else expression


def kind_of(expression: Expression) -> str:
    return expression.kind if isinstance(expression, Compound) else expression.type


@dataclass(slots=True)
class Operands:
    """`parameters` are names that every region of the op takes, as in `(%carry = %initial)`."""

    values: Sequence[Token] = ()
    parameters: Sequence[Token] = ()
    callee: Token | None = None
    literal: Expression | None = None


@dataclass(slots=True)
class Statement:
    """An op, or the terminator of a block."""

    results: Sequence[Token]
    name: Token
    operands: Operands
    attributes: Sequence[tuple[Token, Expression]]
    blocks: Sequence[Block]
    types: Sequence[Expression]
    node: Token | None


@dataclass(slots=True)
class Block:
    statements: Sequence[Statement]
    end: Token
    parameters: Sequence[Token] = ()
    case: Token | None = None

    def walk(self) -> Iterator[Statement]:
        for statement in self.statements:
            yield statement
            for block in statement.blocks:
                yield from block.walk()


@dataclass(slots=True)
class FunctionText:
    name: Token
    arguments: Sequence[tuple[Token, Token | None, Expression]]
    results: Sequence[tuple[Token | None, Expression]]
    body: Block
    is_wrapping: bool


class Source:
    """A file's lines, to turn tokens into places."""

    def __init__(self, text: str, filename: str) -> None:
        self.filename = filename
        self.lines = text.split("\n")

    def place(self, line: int, column: int, node: str = "") -> Location:
        return Location(self.filename, line, column, self.lines[line - 1], node)

    def at(self, expression: Expression, node: str = "") -> Location:
        token = start_of(expression)
        return self.place(token.line or 1, token.column or 1, node)

    def text(self, token: Token) -> str:
        """What a name or a string stands for, without its sigil or quotes."""
        word = token.lstrip("%@")
        try:
            return str(json.loads(word, strict=False)) if word.startswith('"') else word
        except json.JSONDecodeError:
            raise ParseError("this string has a bad escape; a backslash is written \\\\", self.at(token)) from None

    def integer(self, token: Token) -> int:
        digits = token.lstrip("+-")
        if len(digits) > MAX_DIGITS:
            raise ParseError(f"an integer may have at most {MAX_DIGITS} digits", self.at(token))
        if not is_integer(token):
            raise ParseError(f"expected an integer, found {token}", self.at(token))
        return int(token, 16 if digits.startswith("0x") else 10)


def is_integer(token: Token) -> bool:
    return token.lstrip("+-").isdecimal() or "0x" in token
