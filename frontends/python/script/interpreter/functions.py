"""Functions, and calls of them."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Mapping, Sequence
from functools import partial
from types import FunctionType
from typing import Any

from tfc.dialects.core import TraceError
from tfc.dialects.core.builder import MAX_DEPTH
from tfc.frontends.python.context import here, refuse
from tfc.frontends.python.script.interpreter.scopes import Outer, Scope
from tfc.frontends.python.script.interpreter.statements import Statements
from tfc.frontends.python.script.objects.values import Box
from tfc.frontends.python.script.state import Cell, Followed, state
from tfc.frontends.python.script.syntax.source import Definition, find_definition

MAX_CALLS = 32
MAX_NOTES = 8
Parameter = inspect.Parameter


class Function(Followed):
    def __init__(self, definition: Definition, parent: Scope | Outer, defaults: Mapping[str, Any]) -> None:
        super().__init__()
        self.definition, self.parent = definition, parent
        self.__name__ = definition.name
        given = definition.node.args
        kinds = (
            (given.posonlyargs, Parameter.POSITIONAL_ONLY),
            (given.args, Parameter.POSITIONAL_OR_KEYWORD),
            ([given.vararg], Parameter.VAR_POSITIONAL),
            (given.kwonlyargs, Parameter.KEYWORD_ONLY),
            ([given.kwarg], Parameter.VAR_KEYWORD),
        )
        self.__signature__ = inspect.Signature(
            [
                Parameter(each.arg, kind, default=defaults.get(each.arg, Parameter.empty))
                for names, kind in kinds
                for each in names
                if each
            ]
        )

    @staticmethod
    def of(function: FunctionType) -> Function:
        definition = find_definition(function)
        values = _by_name(definition.node.args, function.__defaults__ or ()) | (function.__kwdefaults__ or {})
        read = state().surroundings.read
        defaults = {name: read(partial(values.get, name), id(value)) for name, value in values.items()}
        return Function(definition, Outer(function), defaults)

    def run(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        calls, definition, place = state().calls, self.definition, here()
        is_recursive = any(call.definition is definition for call in calls)
        if is_recursive and (len(calls) >= MAX_CALLS or len(state().frames) >= MAX_DEPTH // 2):
            raise refuse(
                f"`{definition.name}` calls itself to a depth that is not a small constant, which cannot be compiled; "
                "write it as a loop, with a list for its stack"
            )
        try:
            bound = self.__signature__.bind(*args, **kwargs)
        except TypeError as error:
            raise refuse(f"`{definition.name}` cannot take these arguments: {error}") from None
        bound.apply_defaults()
        scope = Scope(definition.locals, self.parent, definition.globals)
        for name, value in bound.arguments.items():
            is_keywords = self.__signature__.parameters[name].kind is Parameter.VAR_KEYWORD
            scope.store(name, Box(Cell(dict(value)), dict) if is_keywords else value)
        is_library = str(scope.outer.globals.get("__name__")).startswith("tfc.")
        calls.append(Call(definition, scope, is_library))
        try:
            return calls[-1].run()
        except TraceError as error:
            if not is_library and len(calls) > 1 and len(error.notes) < MAX_NOTES:
                error.notes.append((f"`{definition.name}` is called from here", place))
            raise
        finally:
            calls.pop()


class Call(Statements):
    def make_function(self, node: ast.FunctionDef | ast.Lambda) -> Function:
        given = node.args
        defaults = _by_name(given, [self.evaluate(default) for default in given.defaults])
        defaults |= {name.arg: self.evaluate(x) for name, x in zip(given.kwonlyargs, given.kw_defaults) if x}
        return Function(self.definition.file.definition(node), self.scope, defaults)


def _by_name(parameters: ast.arguments, defaults: Sequence[Any]) -> dict[str, Any]:
    names = [parameter.arg for parameter in (*parameters.posonlyargs, *parameters.args)]
    return dict(zip(names[::-1], defaults[::-1]))
