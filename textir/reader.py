"""Reads text into a syntax tree, and explains syntax errors."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from importlib import resources
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken
from lark.lark import PostLex

from tfc.dialects.core import ParseError, suggest
from tfc.textir.syntax import Block, Compound, FunctionText, Operands, Source, Statement, start_of

MAX_BRACKETS = 100

Item = tuple[str, Any]
"""A top-level declaration: its keyword, and its parts."""

_OPENING = {"LPAR", "LSQB", "LBRACE", "LESSTHAN", "_ATTRIBUTES"}
_CLOSING = {"RPAR", "RSQB", "BLOCK_END", "MORETHAN"}
_DESCRIPTIONS = {
    "NAME": "a name",
    "VALUE": "a %value",
    "GLOBAL": "an @name",
    "DATA": "a $name",
    "STRING": "a string",
    "NUMBER": "a number",
    "SCALAR": "a number",
    "_ATTRIBUTES": "'{'",
    "_NL": "the end of the line",
    "$END": "the end of the file",
}


def read(text: str, source: Source) -> list[Item]:
    try:
        items: Any = _lark().parse(text)
    except UnexpectedToken as error:
        raise _unexpected(error, source) from None
    except UnexpectedCharacters as error:
        message = "this string is not closed" if error.char == '"' else f"unexpected character {error.char!r}"
        fix = "; a comment starts with //" if error.char in "#/" else ""
        raise ParseError(message + fix, source.place(error.line, error.column)) from None
    except _TooDeep as error:
        message = f"brackets nest more than {MAX_BRACKETS} deep, which is the limit"
        raise ParseError(message, source.at(error.args[0])) from None
    return list(items)


@cache
def _lark() -> Lark:
    grammar = resources.files(__package__).joinpath("grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", transformer=_ToSyntax(), postlex=_Brackets())


def _unexpected(error: UnexpectedToken, source: Source) -> ParseError:
    def describe(terminal: str) -> str:
        return _DESCRIPTIONS.get(terminal) or f"'{_lark().get_terminal(terminal).pattern.value}'"

    token, state = error.token, error.interactive_parser.parser_state
    accepted = [terminal for terminal in state.parse_conf.states[state.position] if _accepts(state, terminal)]
    *others, last = sorted(set(map(describe, accepted)))
    expected = f"{', '.join(others)} or {last}" if others else last
    if token.type == "$END":
        lines = [number for number, line in enumerate(source.lines, 1) if line.strip()]
        place = source.place(lines[-1], len(source.lines[lines[-1] - 1]) + 1)
        return ParseError(f"expected {expected}, found the end of the file", place)
    found = describe("_NL") if token.type == "_NL" else repr(token[:40])
    keywords = [word.strip("'") for word in (*others, last) if word.startswith("'")]
    fix = _likely_fix(token, accepted) or suggest(token[:40], keywords)
    return ParseError(f"expected {expected}, found {found}{fix}", source.at(token))


def _likely_fix(token: Token, accepted: list[str]) -> str:
    if token.type == "VALUE" and "COMMA" in accepted:
        return "; put a comma before it"
    if token.type in ("NUMBER", "SCALAR") and accepted == ["VALUE"]:
        return f"; give the number a name first, as in %c = tensor.constant {token[:40]} : f32"
    return ""


def _accepts(state: Any, terminal: str) -> bool:
    """Whether the parser would shift this terminal. Its table alone also lists those that fail after a reduction."""
    table, stack = state.parse_conf.states, list(state.state_stack)
    while terminal.isupper() and terminal in table[stack[-1]]:
        action, rule = table[stack[-1]][terminal]
        if action.name == "Shift" or rule.origin.name == "start":
            return True
        del stack[len(stack) - len(rule.expansion) :]
        stack.append(table[stack[-1]][rule.origin.name][1])
    return False


class _TooDeep(Exception):
    pass


class _Brackets(PostLex):
    """Drops newlines inside any brackets but a block's, and bounds how deep brackets nest."""

    always_accept = ("_NL",)

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        opened = ["LBRACE"]
        for token in stream:
            if token.type in _OPENING:
                opened.append(token.type)
                if len(opened) > MAX_BRACKETS + 1:
                    raise _TooDeep(token)
            elif token.type in _CLOSING and len(opened) > 1:
                opened.pop()
            elif token.type == "_NL" and opened[-1] != "LBRACE":
                continue
            yield token


class _ToSyntax(Transformer[Token, Any]):
    """Has a method for each rule of the grammar, which takes the rule's parts."""

    start = results = values = bindings = regions = types = list
    argument = named = binding = attribute = tuple

    def version(self, parts: list[Any]) -> Item:
        return "version", parts

    def variable(self, parts: list[Any]) -> Item:
        return "variable", parts

    def unused(self, parts: list[Any]) -> Item:
        return "unused", parts

    def data(self, parts: list[Any]) -> Item:
        return "data", parts

    def function(self, parts: list[Any]) -> Item:
        name, *arguments, results, wrapping, body = parts
        return "func", [name, FunctionText(name, arguments, results or (), body, wrapping is not None)]

    def unnamed(self, parts: list[Any]) -> Any:
        return None, parts[0]

    def block(self, parts: list[Any]) -> Block:
        return Block(parts[:-1], parts[-1])

    def op(self, parts: list[Any]) -> Statement:
        results, name, operands, attributes, blocks, types, node = parts
        return Statement(results or (), name, operands or Operands(), attributes or (), blocks or (), types or (), node)

    def plain(self, parts: list[Any]) -> Operands:
        return Operands(parts[0])

    def bound(self, parts: list[Any]) -> Operands:
        return Operands([value for _, value in parts[0]], [name for name, _ in parts[0]])

    def counted(self, parts: list[Any]) -> Operands:
        index, start, stop, bindings = parts
        carries = self.bound([bindings or ()])
        return Operands([start, stop, *carries.values], [index, *carries.parameters])

    def called(self, parts: list[Any]) -> Operands:
        return Operands(parts[1] or (), callee=parts[0])

    def constant(self, parts: list[Any]) -> Operands:
        return Operands(literal=parts[0])

    def region(self, parts: list[Any]) -> Block:
        case, parameters, block = parts
        return Block(block.statements, block.end, parameters or (), case)

    def label(self, parts: list[Any]) -> Any:
        return parts[0] if parts else None

    def attributes(self, parts: list[Any]) -> Any:
        return parts[:-1]

    def scalar(self, parts: list[Any]) -> Any:
        return parts[0]

    def sum(self, parts: list[Any]) -> Compound:
        first, signs, rest = parts[0], parts[1::2], parts[2::2]
        terms = [Compound("negated", sign, [term]) if sign == "-" else term for sign, term in zip(signs, rest)]
        return Compound("sum", start_of(first), [first, *terms])

    def product(self, parts: list[Any]) -> Compound:
        return Compound("product", start_of(parts[0]), parts)

    def __default__(self, rule: Any, parts: list[Any], meta: Any) -> Any:
        if rule.startswith("_"):
            return super().__default__(rule, parts, meta)  # type: ignore[no-untyped-call]
        return Compound(str(rule), parts[0], parts[1:])
