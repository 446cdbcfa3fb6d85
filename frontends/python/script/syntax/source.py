"""Finds a function's syntax tree in its file, or in its cell of a notebook."""

from __future__ import annotations

import ast
import contextlib
import copy
import dis
import functools
import linecache
import warnings
from collections.abc import Iterator, Sequence
from types import CodeType, FunctionType

from tfc.dialects.core import Location, TraceError
from tfc.frontends.python.context import refuse
from tfc.frontends.python.script.syntax.liveness import Liveness, binds, own_nodes

# The instructions that tell an edited function from the one that Python loaded.
_TELLING = ("BINARY_OP", "COMPARE_OP", "LOAD_CONST", "LOAD_GLOBAL", "STORE_FAST")
_CARRIED = "_tfc_source"


class File:
    def __init__(self, name: str, text: str) -> None:
        self.name, self.lines = name, text.split("\n")
        with warnings.catch_warnings(action="ignore"):
            self.tree = ast.parse(text, name)
            self.code = compile(self.tree, name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        self._locations: dict[ast.AST, Location] = {}
        self._definitions: dict[ast.AST, Definition] = {}

    def locate(self, node: ast.expr | ast.stmt) -> Location:
        if node not in self._locations:
            text = self.lines[node.lineno - 1].rstrip()
            column = len(text.encode()[: node.col_offset].decode(errors="ignore")) + 1
            self._locations[node] = Location(self.name, node.lineno, column, text)
        return self._locations[node]

    def definition(self, node: ast.FunctionDef | ast.Lambda) -> Definition:
        if node not in self._definitions:
            self._definitions[node] = Definition(self, node)
        return self._definitions[node]


class Definition:
    """A `def` or a lambda, ready to be run."""

    def __init__(self, file: File, node: ast.FunctionDef | ast.Lambda) -> None:
        self.file, self.node = file, node
        self.name = node.name if isinstance(node, ast.FunctionDef) else "<lambda>"
        if isinstance(node, ast.Lambda):
            self.body: list[ast.stmt] = [ast.copy_location(ast.Return(node.body), node)]
        else:
            self.body = _nest_after_exits([*node.body, ast.copy_location(ast.Return(None), node)])
        nodes = [inner for statement in self.body for inner in own_nodes(statement)]
        for inner in nodes:
            if isinstance(inner, ast.Yield | ast.YieldFrom):
                message = f"`{self.name}` is a generator, which cannot be compiled; append to a list and return that"
                raise TraceError(message, file.locate(inner))
        self.globals = {name for inner in nodes if isinstance(inner, ast.Global) for name in inner.names}
        outer = {name for inner in nodes if isinstance(inner, ast.Nonlocal) for name in inner.names}
        given = node.args
        parameters = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
        names = [parameter.arg for parameter in parameters if parameter]
        self.locals = list(dict.fromkeys([*names, *sorted(binds(*self.body) - self.globals - outer)]))
        self.liveness = Liveness(self.body)


def _always_exits(block: Sequence[ast.stmt]) -> bool:
    last = block[-1] if block else None
    if isinstance(last, ast.If):
        return _always_exits(last.body) and _always_exits(last.orelse)
    return isinstance(last, ast.Return | ast.Break | ast.Continue)


def _nest_after_exits(block: Sequence[ast.stmt]) -> list[ast.stmt]:
    """Moves what follows `if c: return` into its `else`, so that no flag has to say whether it runs."""
    nested: list[ast.stmt] = []
    for position, statement in enumerate(block):
        if not isinstance(statement, ast.If | ast.For | ast.While):
            nested.append(statement)
            continue
        statement, rest, sides = copy.copy(statement), block[position + 1 :], [statement.body, statement.orelse]
        exits = [isinstance(statement, ast.If) and _always_exits(side) for side in sides]
        statement.body, statement.orelse = (
            _nest_after_exits([*side, *rest] if any(exits) and not leaves else side)
            for side, leaves in zip(sides, exits)
        )
        nested.append(statement)
        if any(exits):
            break
    return nested


_read = functools.lru_cache(maxsize=64)(File)


def _source(function: FunctionType) -> tuple[str, str]:
    """The name and the text of its file. The text is empty if Python has none."""
    name = function.__code__.co_filename
    text = "".join(linecache.getlines(name, function.__globals__))
    return (name, text) if text else vars(function).get(_CARRIED, (name, ""))


def has_source(function: FunctionType) -> bool:
    return bool(_source(function)[1])


def attach_sources(function: object) -> None:
    """Puts its source on a function, and on those that it names in its module, since cloudpickle sends only code."""
    pending, seen = [function], set()
    while pending:
        item = pending.pop()
        if id(item) in seen or getattr(item, "__module__", None) != function.__module__:
            continue
        seen.add(id(item))
        if isinstance(item, FunctionType):
            vars(item)[_CARRIED] = _source(item)
            pending += [item.__globals__.get(name) for code in _codes(item.__code__) for name in code.co_names]
            for cell in item.__closure__ or ():
                with contextlib.suppress(ValueError):  # The variable has no value yet.
                    pending.append(cell.cell_contents)
        else:
            pending += vars(item).values() if isinstance(item, type) else [type(item)]


def find_definition(function: FunctionType) -> Definition:
    code = function.__code__
    if not has_source(function):
        raise refuse(
            f"tfc.script needs the source of `{function.__name__}`, and Python has none for code from "
            f"{code.co_filename}; define it in a file or in a notebook's cell"
        )
    found = _find(code, *_source(function))
    if found is None:
        raise refuse(
            f"`{function.__name__}` is not as {code.co_filename} has it on line {code.co_firstlineno}; "
            "if the file has changed since it was imported, import it again"
        )
    return found


@functools.lru_cache(maxsize=1024)
def _find(code: CodeType, filename: str, text: str) -> Definition | None:
    """The file is a part of the key, since code from two files may compare equal."""
    try:
        file = _read(filename, text)
    except SyntaxError:
        return None
    nodes = [node for node in ast.walk(file.tree) if isinstance(node, ast.FunctionDef | ast.Lambda)]
    # Lambdas may share a line and nest, so the innermost one around the instructions is meant.
    node = next((node for node in reversed(nodes) if _defines(node, code)), None)
    if node is None:
        return None
    # Test runners rewrite `assert`, so its lines say nothing.
    asserts = [inner for inner in ast.walk(node) if isinstance(inner, ast.Assert)]
    skipped = {line for inner in asserts for line in range(inner.lineno, (inner.end_lineno or 0) + 1)}
    twins = [other for other in _codes(file.code) if other.co_firstlineno == code.co_firstlineno]
    is_same = any(_fingerprint(other, skipped) == _fingerprint(code, skipped) for other in twins)
    return file.definition(node) if is_same else None


def _defines(node: ast.FunctionDef | ast.Lambda, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
        return (node.name, first) == (code.co_name, code.co_firstlineno)
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    places = [i.positions for i in dis.get_instructions(code) if i.positions and not i.opname.startswith("RETURN")]
    inside = (start <= (place.lineno or 0, place.col_offset or 0) < end for place in places if place.end_col_offset)
    return (code.co_name, code.co_firstlineno) == ("<lambda>", node.lineno) and all(inside)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _fingerprint(code: CodeType, skipped: set[int]) -> set[tuple[object, ...]]:
    return {
        (step.positions.lineno, step.positions.col_offset, step.opname, repr(step.argval))
        for inner in _codes(code)
        for step in dis.get_instructions(inner)
        if step.opname in _TELLING and step.positions and step.positions.lineno not in skipped
        if isinstance(step.argval, int | float | complex) or step.opname != "LOAD_CONST"
    }
