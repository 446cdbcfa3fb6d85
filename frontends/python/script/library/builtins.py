"""Python's builtins."""

from __future__ import annotations

import collections
import copy
import functools
import operator
from functools import partial
from types import MethodDescriptorType, WrapperDescriptorType
from typing import Any

import numpy as np

from tfc.dialects import tensor
from tfc.dialects.core import Size
from tfc.frontends.python.context import refuse
from tfc.frontends.python.operands import dtype_of, lift, to_size
from tfc.frontends.python.script.boundary import adopt, is_traced, known, plain
from tfc.frontends.python.script.flow.branches import branch
from tfc.frontends.python.script.flow.iteration import (
    Generated,
    Indexed,
    Iteration,
    Range,
    collect,
    indexed,
    iteration,
    known_items,
    length,
)
from tfc.frontends.python.script.library import containers, operators
from tfc.frontends.python.script.library.attributes import Parent, read_attribute, write_attribute
from tfc.frontends.python.script.library.calls import NAMED_STAND_INS, STAND_INS, Native, call, follow, stands_in
from tfc.frontends.python.script.library.numpy_views import copied
from tfc.frontends.python.script.library.written import prelude
from tfc.frontends.python.script.objects.values import Box, Kind
from tfc.frontends.python.script.objects.views import Flat, View
from tfc.frontends.python.script.state import Cell, Variable, state
from tfc.frontends.python.tracer import Tracer, from_size, python_int

WRITTEN = {
    sum: prelude.total,
    any: prelude.any_of,
    all: prelude.all_of,
    map: prelude.mapped,
    filter: prelude.filtered,
    sorted: prelude.ordered,
    next: prelude.first,
    functools.reduce: prelude.reduce,
    np.fromiter: prelude.fromiter,
}
STAND_INS.update({original: partial(follow, written) for original, written in WRITTEN.items()})
STAND_INS.update({divmod: partial(operators.binary, "divmod"), abs: partial(operators.unary, "abs"), slice: slice})
STAND_INS.update({operator.getitem: operators.read, operator.setitem: operators.write, setattr: write_attribute})
STAND_INS.update({text: lambda *args, text=text: text(*operators.text_argument(args)) for text in (str, repr, format)})
for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor"):
    STAND_INS[getattr(operator, f"__{_name}__")] = partial(operators.binary, _name)
    STAND_INS[getattr(operator, f"__i{_name}__")] = partial(operators.in_place, _name)


def _as_method(name: str, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`list.append(x, 1)` is `x.append(1)`."""
    return call(read_attribute(owner, name), args, kwargs)


for _kind in (list, dict, set, np.ndarray, collections.deque):
    for _name, _member in vars(_kind).items():
        if isinstance(_member, MethodDescriptorType | WrapperDescriptorType):
            STAND_INS[_member] = partial(_as_method, _name)


@stands_in(range)
def range_of(*bounds: Any) -> Range:
    sizes = [to_size(known(plain(bound))) for bound in bounds]
    return Range.of(*([0, *sizes] if len(sizes) == 1 else sizes))


NAMED_STAND_INS["numba", "prange"] = range_of


@stands_in(len)
def length_of(x: Any) -> Any:
    if method := operators.special_method(x, "len"):
        return call(method, [x], {})
    if isinstance(x, View | Flat | Range) and getattr(x, "ndim", True):
        return from_size(indexed(x).count)
    return from_size(length(x)) if isinstance(x, Box) else len(x)


@stands_in(enumerate)
def enumerated(iterable: Any, start: Any = 0) -> Iteration:
    source = iteration(iterable)
    if isinstance(source, Indexed):
        pair = lambda index: (index + start, source.item(index))  # noqa: E731
        return Indexed(source.count, pair, source.limit, lists=source.lists).once()

    def run(loop: Any, body: Any, unrolls: int) -> None:
        counter = Variable("the count", start)

        def counted(item: Any) -> None:
            counter.store((index := counter.load()) + 1)
            body((index, item))

        source.each(loop, counted, unrolls)

    return Generated(run).once()


@stands_in(zip)
def zipped(*iterables: Any, strict: bool = False) -> Iteration:
    sources, builder = [indexed(iterable) for iterable in iterables], state().builder
    count: Size = sources[0].count if sources else 0
    for source in sources[1:]:
        if strict:
            is_equal = tensor.eq(builder.size(count), builder.size(source.count))
            tensor.assert_(is_equal, "ValueError: zip() was given {} items and {}", count, source.count)
        if source.count != count:
            count = tensor.compute_size(builder, tensor.minimum, count, source.count)
    limit = min((source.limit for source in sources if source.limit is not None), default=None)
    lists = [cell for source in sources for cell in source.lists]
    return Indexed(count, lambda index: tuple(source.item(index) for source in sources), limit, lists=lists).once()


@stands_in(reversed)
def backwards(sequence: Any) -> Iteration:
    source = indexed(sequence)
    if isinstance(source, Range):
        return source.reversed().once()
    item = lambda index: source.item(from_size(source.count - 1 - to_size(index)))  # noqa: E731
    return Indexed(source.count, item, source.limit, lists=source.lists).once()


def _extreme(is_greatest: bool, /, *args: Any, key: Any = None, **default: Any) -> Any:
    if len(args) == 1 or key is not None:
        return follow(prelude.extreme, is_greatest, args[0] if len(args) == 1 else args, key, (*default.values(),))

    def better(best: Any, item: Any) -> Any:
        wins = operators.truth(operators.binary("gt" if is_greatest else "lt", item, best))
        return branch(wins, lambda: item, lambda: best)

    return functools.reduce(better, args)


STAND_INS.update({max: partial(_extreme, True), min: partial(_extreme, False)})


def _scalar(x: Any) -> Any:
    x = plain(x)
    return x.reshape(()) if isinstance(x, Tracer) and x.ndim else x


@stands_in(int, operator.index)
def to_int(x: Any = 0, *base: Any) -> Any:
    x = _scalar(x)
    return python_int(x) if isinstance(x, Tracer) else int(x, *base)


@stands_in(float)
def to_float(x: Any = 0.0) -> Any:
    x = _scalar(x)
    return Tracer(lift(x, float), weak=True) if isinstance(x, Tracer) else float(x)


@stands_in(complex)
def to_complex(*parts: Any) -> Any:
    given = [_scalar(part) for part in parts]
    if not is_traced(given):
        return complex(*given)
    real, imag = (*given, 0)[:2]
    if any(dtype_of(part).kind == "c" for part in given):
        return Tracer(lift(real, complex), weak=True) + (
            1j * Tracer(lift(imag, complex), weak=True) if given[1:] else 0
        )
    return Tracer(tensor.complex(lift(real, float), lift(imag, float)), weak=True)


@stands_in(bool)
def to_bool(x: Any = False) -> Any:
    return operators.as_bool(operators.truth(x))


@stands_in(pow)
def power(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return operators.binary("pow", base, exp)
    return follow(prelude.modular_power, base, exp, mod) if is_traced((base, exp, mod)) else pow(base, exp, mod)


@stands_in(list)
def to_list(iterable: Any = ()) -> Box:
    return containers.copied(iterable) if isinstance(iterable, Box) and iterable.kind is list else collect(iterable)


@stands_in(tuple)
def to_tuple(iterable: Any = ()) -> tuple[Any, ...]:
    return tuple(known_items(iterable))


@stands_in(dict)
def to_dict(source: Any = (), /, **more: Any) -> Box:
    found = containers.entries(source)
    return Box(Cell(dict(found if isinstance(found, dict) else [known_items(pair, 2) for pair in found], **more)), dict)


@stands_in(set)
def to_set(iterable: Any = ()) -> Box:
    return Box(Cell(frozenset(known_items(iterable))), set)


@stands_in(copy.copy)
def shallow_copy(x: Any) -> Any:
    return copied(np.copy, x) if isinstance(x, View) else containers.copied(x) if isinstance(x, Box) else x


@stands_in(copy.deepcopy)
def deep_copy(x: Any) -> Any:
    if isinstance(x, Box) and x.kind is list:
        return call(list, [call(map, [Native(deep_copy), x], {})], {})
    return adopt(plain(x))


@stands_in(super)
def parent_of(*given: Any) -> Parent:
    running = state().calls[-1]
    names = ("__class__", *(each.arg for each in running.definition.node.args.args[:1]))
    return Parent(*(given or map(running.scope.load, names)))


@stands_in(type)
def type_of(x: Any) -> type:
    if isinstance(x, Tracer):
        return type(Kind.of(x).zero)
    if isinstance(x, View | Box | Range):
        return np.ndarray if isinstance(x, View) else range if isinstance(x, Range) else x.kind
    return type(x)


@stands_in(isinstance)
def is_instance(x: Any, kinds: Any) -> bool:
    return issubclass(type_of(x), kinds)


@stands_in(np.isscalar)
def is_scalar(x: Any) -> bool:
    return isinstance(x, Tracer) or bool(np.isscalar(x))


@stands_in(hasattr)
def has_attribute(x: Any, name: str) -> bool:
    if isinstance(x, Box) and isinstance(own := x.cell.peek(), dict) and x.kind is not dict and name in own:
        return True
    return hasattr(type_of(x) if isinstance(x, Tracer | View | Box | Range) else x, name)


@stands_in(getattr)
def get_attribute(x: Any, name: str, *default: Any) -> Any:
    return default[0] if default and not has_attribute(x, name) else read_attribute(x, name)


@stands_in(print)
def cannot_print(*args: Any, **options: Any) -> None:
    raise refuse("compiled code cannot print; return what you want to see, or append it to a list")
