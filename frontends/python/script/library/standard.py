"""The standard library's tools for functions, iterators and plain objects."""

from __future__ import annotations

import bisect
import functools
import heapq
import itertools
import operator
from functools import partial
from types import SimpleNamespace
from typing import Any

from tfc.frontends.python.context import refuse
from tfc.frontends.python.script.flow.iteration import MAX_UNROLLED, Indexed, Iteration, indexed, iteration
from tfc.frontends.python.script.library import containers, operators
from tfc.frontends.python.script.library.attributes import read_attribute
from tfc.frontends.python.script.library.calls import STAND_INS, Native, call, call_structural, follow, stands_in
from tfc.frontends.python.script.library.written import iterators, ordering
from tfc.frontends.python.script.objects.values import Box
from tfc.frontends.python.script.objects.views import View
from tfc.frontends.python.script.state import Cell, state
from tfc.frontends.python.tracer import Tracer, from_size

ENDLESS = 2**62


@stands_in(functools.partial)
def with_arguments(function: Any, /, *first: Any, **named: Any) -> Native:
    return Native(lambda *args, **kwargs: call(function, [*first, *args], named | kwargs))


def _getter(read: Any, *keys: Any) -> Native:
    return Native(lambda x: tuple(read(x, key) for key in keys) if len(keys) > 1 else read(x, keys[0]))


STAND_INS[operator.itemgetter] = partial(_getter, operators.read)
STAND_INS[operator.attrgetter] = partial(_getter, lambda x, path: functools.reduce(read_attribute, path.split("."), x))
STAND_INS[operator.delitem] = containers.delete_item


@stands_in(operator.methodcaller)
def method_caller(name: str, /, *args: Any, **kwargs: Any) -> Native:
    return Native(lambda x: call(read_attribute(x, name), args, kwargs))


@stands_in(SimpleNamespace)
def namespace(**attributes: Any) -> Box:
    return Box(Cell(attributes), SimpleNamespace)


@stands_in(itertools.count)
def count_from(start: Any = 0, step: Any = 1) -> Iteration:
    return Indexed(ENDLESS, lambda index: start + step * index).once()


@stands_in(itertools.cycle)
def cycle(iterable: Any) -> Iteration:
    source = indexed(iterable)
    if not isinstance(source.count, int):
        raise refuse("`cycle` needs a known number of items; index them by `i % len(items)`")
    items = tuple(map(source.item, range(source.count)))
    return Indexed(ENDLESS if items else 0, lambda index: operators.read(items, index % len(items))).once()


@stands_in(itertools.islice)
def sliced(iterable: Any, *bounds: Any) -> Iteration:
    if not isinstance(source := iteration(iterable), Indexed):
        raise refuse("`islice` cannot stop a generator; use a loop with a `break`")
    taken = operators.read(call(range, [from_size(source.count)], {}), slice(*bounds))
    return Indexed(taken.count, lambda index: source.item(taken.item(index)), source.limit).once()


def _is_fixed(x: Any) -> bool:
    """Whether Python's own iterators can take it, and so give items that need not be of one kind."""
    if isinstance(x, Indexed):
        return isinstance(x.count, int) and x.count <= MAX_UNROLLED
    return isinstance(x.cell.peek(), tuple) if isinstance(x, Box) else not isinstance(x, View | Tracer | Iteration)


def _iterator(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    if original in (itertools.chain, itertools.pairwise, itertools.combinations) and all(map(_is_fixed, args)):
        return call_structural(original, args, kwargs)
    if original is itertools.repeat and len(args) + len(kwargs) == 1:
        return Indexed(ENDLESS, lambda _: args[0]).once()
    return iteration(state().follow(getattr(iterators, original.__name__), args, kwargs)).once()


for _name in ("chain", "repeat", "compress", "pairwise", "accumulate", "takewhile", "combinations"):
    STAND_INS[getattr(itertools, _name)] = partial(_iterator, getattr(itertools, _name))

for _name, _written in vars(ordering).items():
    if not _name.startswith("_") and (_original := getattr(heapq, _name, None) or getattr(bisect, _name, None)):
        STAND_INS[_original] = partial(follow, _written)
