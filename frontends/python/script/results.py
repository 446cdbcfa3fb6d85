"""Takes what a function returns apart into a program's results, and puts it together as CPython would have it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from tfc.dialects.core import Array, Value
from tfc.frontends.python.context import refuse
from tfc.frontends.python.script.boundary import instance
from tfc.frontends.python.script.flow.iteration import Iteration, collect
from tfc.frontends.python.script.library.calls import Native
from tfc.frontends.python.script.library.containers import copied
from tfc.frontends.python.script.objects.rows import Form, Leaf, Nested, Record, Rows, split
from tfc.frontends.python.script.objects.values import DEAD, Box, Conflict, Maybe, rebuilt
from tfc.frontends.python.script.objects.views import Flat, View
from tfc.frontends.python.script.state import Cell, Followed
from tfc.frontends.python.tracer import Tracer

Rebuild: TypeAlias = Callable[[Sequence[Array], Sequence[Array]], Any]
"""Takes the program's results and its arguments."""


class Results:
    def __init__(self, arguments: Mapping[Cell, int]) -> None:
        self.arguments = arguments
        self.values: list[Value] = []

    def _add(self, value: Value) -> int:
        if value not in self.values or value.rank:
            self.values.append(value)
            return len(self.values) - 1
        return self.values.index(value)

    def plan(self, x: Any) -> Rebuild:
        if isinstance(x, Conflict):
            raise x.error()
        if isinstance(x, Followed | Native | Flat):
            raise refuse("a compiled function returns numbers, arrays and containers of them, and not functions")
        if isinstance(x, Tracer):
            at = self._add(x.value)
            return (lambda results, _: results[at].item()) if x.weak else lambda results, _: results[at][()]
        if isinstance(x, View):
            if x.cell in self.arguments and not x.steps:
                position = self.arguments[x.cell]
                return lambda _, arguments: arguments[position]
            at = self._add(x.read())
            return lambda results, _: results[at]
        if isinstance(x, Maybe):
            at, inner = self._add(x.is_present), self.plan(x.value)
            return lambda results, arguments: inner(results, arguments) if results[at] else None
        if isinstance(x, tuple):
            items, kind = [self.plan(item) for item in x], type(x)
            return lambda results, arguments: rebuilt(kind, [item(results, arguments) for item in items])
        if isinstance(x, Box | Iteration):
            return self._container(x if isinstance(x, Box) else collect(x))
        return lambda results, arguments: None if x is DEAD else x

    def _container(self, box: Box) -> Rebuild:
        content, kind = copied(box).cell.load(), box.kind
        if isinstance(content, Conflict):
            raise content.error()
        if isinstance(content, Rows):
            form, columns = (
                Nested(content.form),
                [self._add(column) for column in _stacked(content.form, content.columns)],
            )
            return lambda results, _: _listed(form, [results[at] for at in columns])
        if isinstance(content, dict):
            keys, values = list(content), self.plan(tuple(content.values()))
            make = dict if issubclass(kind, dict) else lambda pairs: instance(kind, dict(pairs))
            return lambda results, arguments: make(zip(keys, values(results, arguments)))
        items = self.plan(tuple(content))
        return lambda results, arguments: kind(items(results, arguments))


def _stacked(form: Form | None, columns: Sequence[Value], depth: int = 0) -> list[Value]:
    """Each column of a list as one array."""
    if isinstance(form, Record):
        return [x for field, own in zip(form.fields, split(columns, form)) for x in _stacked(field, own, depth)]
    if isinstance(form, Nested):
        return _stacked(form.item, columns, depth + 1)
    for _ in range(depth):
        form = Nested(form)
    return [Rows(form, columns).stacked()]


def _listed(form: Form | None, arrays: Sequence[Array]) -> Any:
    if isinstance(form, Nested):
        if isinstance(form.item, Leaf) and form.item.kind.weak:
            return arrays[0].tolist()
        return [_listed(form.item, rows) for rows in zip(*arrays)]
    if isinstance(form, Record):
        return rebuilt(form.kind, map(_listed, form.fields, split(arrays, form)))
    return arrays[0].item() if form and form.kind.weak else arrays[0]
