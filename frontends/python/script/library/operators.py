"""Python's operators, subscripts and tests of truth."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from tfc.dialects.core import Value
from tfc.frontends.python import operands
from tfc.frontends.python.context import refuse
from tfc.frontends.python.operands import lift, traced
from tfc.frontends.python.script.boundary import adopt, is_traced, known, plain
from tfc.frontends.python.script.flow.boxes import present
from tfc.frontends.python.script.flow.branches import branch
from tfc.frontends.python.script.flow.iteration import Indexed, Range, iteration, length
from tfc.frontends.python.script.library import containers
from tfc.frontends.python.script.library.arrays import assign_result, read_index, write_index
from tfc.frontends.python.script.library.calls import Native, call, is_users, like_arguments
from tfc.frontends.python.script.library.numpy_writes import write_flat
from tfc.frontends.python.script.library.written import prelude
from tfc.frontends.python.script.objects.values import Box, Maybe, Reference, describe, is_number
from tfc.frontends.python.script.objects.views import Flat, View
from tfc.frontends.python.script.state import fail, state
from tfc.frontends.python.tracer import Tracer, from_size, python_int

MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def special_method(x: Any, name: str) -> Any:
    """The method of one of the user's classes that gives an operator its meaning."""
    found = getattr(x.kind if isinstance(x, Box) else type(x), f"__{name}__", None)
    return found if hasattr(found, "__code__") and is_users(found) else None


def _operand(x: Any) -> Any:
    """A first trip is traced before it is known that a later one replaces a None, so that fails only at run time."""
    if x is None:
        fail("TypeError: this value is None here")
    return present(x)


def _is_list(x: Any) -> bool:
    return isinstance(x, Box) and x.kind is list


def unary(name: str, x: Any) -> Any:
    x = _operand(x)
    if method := special_method(x, name):
        return call(method, [x], {})
    if name == "invert" and isinstance(x, Tracer) and x.weak and x.dtype == bool:
        x = python_int(x)  # Under `jit`, `~` has to stand in for `not`.
    return like_arguments(adopt(getattr(operator, name)(plain(x))), [x])


def binary(name: str, left: Any, right: Any) -> Any:
    """`name` is that of the operator's method, such as `add`."""
    left, right = _operand(left), _operand(right)
    compute: Callable[..., Any] = divmod if name == "divmod" else getattr(operator, f"__{name}__")
    if is_number(left) and is_number(right):
        return _arithmetic(compute, left, right)
    for own, other, spelt in ((left, right, name), (right, left, MIRRORED.get(name, f"r{name}"))):
        if (method := special_method(own, spelt)) and (result := call(method, [own, other], {})) is not NotImplemented:
            return result
    if not any(isinstance(x, View | np.generic) for x in (left, right)):
        if name == "add" and _is_list(left) and _is_list(right):
            return in_place("add", containers.copied(left), right)
        if name == "mul" and (_is_list(left) or _is_list(right)):
            return containers.repeated(*((left, right) if _is_list(left) else (right, left)))
        if isinstance(left, tuple) or (isinstance(right, tuple) and not isinstance(left, str)):
            if name in MIRRORED and isinstance(left, tuple) and isinstance(right, tuple):
                return _compare_sequences(name, left, right)
            return compute(*(operator.index(x) if isinstance(x, Tracer) else x for x in (left, right)))
        if name in MIRRORED and _is_list(left) and _is_list(right):
            return _compare_sequences(name, left, right)
        if isinstance(left, str):
            return compute(left, text_argument(right))
    return like_arguments(adopt(compute(plain(left), plain(right))), [left, right])


def _compare_sequences(name: str, left: Any, right: Any) -> Any:
    return state().follow(prelude.compare_sequences, [Native(compare, name), left, right], {})


def text_argument(x: Any) -> Any:
    """A value that goes into a string, and so must be known while tracing."""
    x = known(plain(x))
    if isinstance(x, Tracer):
        x.concrete("text cannot be made of a value that is known only at run time; return the value instead")
    return type(x)(map(text_argument, x)) if type(x) in (tuple, list) else x


def _arithmetic(compute: Callable[..., Any], left: Any, right: Any) -> Any:
    if not is_traced((left, right)):
        # Where Python raises, the result is the one that run time would give.
        with suppress(ZeroDivisionError, OverflowError), np.errstate(all="ignore"):
            return compute(left, right)
        left = traced(left)
    return compute(left, right)


def in_place(name: str, left: Any, right: Any) -> Any:
    left = _operand(left)
    if method := special_method(left, f"i{name}"):
        return call(method, [left, right], {})
    if isinstance(left, View):
        assign_result(left, plain(binary(name, left, right)))
    elif _is_list(left) and name == "add":
        containers.method(left, "extend", right)
    elif _is_list(left):
        containers.write_item(left, slice(None), binary(name, left, right))
    elif isinstance(left, Box) and left.kind in (dict, set):
        raise refuse(f"a {left.kind.__name__} cannot be changed by an operator; use its methods")
    else:
        return binary(name, left, right)
    return left


def compare(name: str, left: Any, right: Any) -> Any:
    if name in ("eq", "ne") and (left is None or right is None):
        return identical(left, right) if name == "eq" else negated(identical(left, right))
    return binary(name, left, right)


def identical(left: Any, right: Any) -> Any:
    if isinstance(right, Maybe):
        left, right = right, left
    if isinstance(left, Maybe):
        if right is None:
            return Tracer(~left.is_present, weak=True)
        return branch(left.is_present, lambda: identical(left.value, right), lambda: identical(None, right))
    if isinstance(left, Reference) and isinstance(right, Reference) and vars(left) != vars(right):
        if any(x.cell.copied_at or x.cell.root is not x.cell or len([*x.alternatives()]) > 1 for x in (left, right)):
            raise refuse("whether these are one object depends on the path, which `is` cannot follow; keep a flag")
        return False
    if is_traced((left, right)) and is_number(left) and is_number(right):
        is_bool = [type(x) is bool or (isinstance(x, Tracer) and x.weak and x.dtype == bool) for x in (left, right)]
        if not any(is_bool):
            raise refuse("`is` on numbers has no fixed meaning; use `==`")
        return all(is_bool) and left == right
    return left is right or (isinstance(left, Reference) and isinstance(right, Reference))


def contains(container: Any, wanted: Any) -> Any:
    container = present(container)
    if method := special_method(container, "contains"):
        return call(method, [container, wanted], {})
    if isinstance(container, View):
        return Tracer(lift(np.any(plain(container) == plain(wanted))), weak=True)
    if isinstance(container, str):
        return text_argument(wanted) in container
    return state().follow(prelude.contains, [container, wanted], {})


def truth(x: Any) -> Value | bool:
    if isinstance(x, Maybe):
        found = branch(x.is_present, lambda: as_bool(truth(x.value)), lambda: False)
        return truth(found)
    if isinstance(x, View):
        x = plain(x)
        count = x.size
        message = "the truth of an array with more or less than one element is ambiguous; use `.any()` or `.all()`"
        if isinstance(count, int) and count != 1:
            raise refuse(message)
        branch(truth(count != 1), lambda: fail(f"ValueError: {message}"))
        x = x.reshape(())
    if isinstance(x, Tracer):
        value = operands.truth(x)
        return value if value.constant is None else bool(value.constant)
    if method := special_method(x, "bool") or special_method(x, "len"):
        return truth(call(method, [x], {}))
    if isinstance(x, Box) and x.kind in (list, dict, set):
        return truth(from_size(length(x)))
    return truth(from_size(x.count)) if isinstance(x, Range) else bool(x)


def as_bool(holds: Value | bool) -> Any:
    return holds if isinstance(holds, bool) else Tracer(holds, weak=True)


def negated(x: Any) -> Any:
    holds = truth(x)
    return not holds if isinstance(holds, bool) else Tracer(~holds, weak=True)


def read(x: Any, index: Any) -> Any:
    """`x[index]`."""
    x = _operand(x)
    if isinstance(x, View):
        return read_index(x, index)
    if method := special_method(x, "getitem"):
        return call(method, [x, index], {})
    if isinstance(x, tuple):
        return containers.read_tuple(x, index)
    if isinstance(x, Box):
        return containers.read_item(x, index)
    if isinstance(x, Flat):
        return adopt(plain(read_index(x.line, index)))
    if isinstance(x, Range | range):
        source, index = iteration(x), plain(index)
        assert isinstance(source, Range)
        if isinstance(index, slice):
            return containers.sliced_range(source, index)
        return source.item(containers.position(index, source.count))
    if stand_in := SUBSCRIPTED.get(id(x)):
        return adopt(stand_in(plain(index)))
    if isinstance(x, Indexed):
        raise refuse("an iterator has no items to index; make it a list first")
    return adopt(x[plain(index)]) if isinstance(x, Tracer) or is_traced(plain(index)) else _read_outer(x, plain(index))


def _read_outer(x: Any, index: Any) -> Any:
    """An item of a string, of one of NumPy's index makers, or of a container from outside of another class."""
    if type(x).__module__.startswith("numpy"):
        return adopt(x[index])
    if isinstance(x, defaultdict) and index not in x:
        raise refuse("a defaultdict cannot gain a key in compiled code; use a dict that has its keys from the start")
    return state().surroundings.read(lambda: x[index])


def _grid(is_dense: bool, index: Any) -> Any:
    spans = index if isinstance(index, tuple) else (index,)
    bounds = [bound for span in spans for bound in (span.start, span.stop, span.step) if bound is not None]
    dtype = float if operands.common_dtype(*bounds).kind in "fc" else int
    lines = [_line(span).astype(dtype) for span in spans]
    if not isinstance(index, tuple):
        return lines[0]
    grids = np.meshgrid(*lines, indexing="ij", sparse=not is_dense)
    return np.stack(grids) if is_dense else tuple(grids)


def _line(span: slice) -> Any:
    start, step = 0 if span.start is None else span.start, 1 if span.step is None else span.step
    if operands.dtype_of(step).kind == "c":
        return plain(call(np.linspace, [start, span.stop, call(int, [abs(step)], {})], {}))
    return plain(call(np.arange, [start, span.stop, step], {}))


def _rows(index: Any) -> Any:
    parts = index if isinstance(index, tuple) else (index,)
    parts = tuple(_line(part) if isinstance(part, slice) else part for part in parts)
    dtype = operands.common_dtype(*parts)
    return np.concatenate([np.atleast_1d(Tracer(lift(part, dtype))) for part in parts])


SUBSCRIPTED: dict[int, Callable[[Any], Any]] = {
    id(np.mgrid): lambda index: _grid(True, index),
    id(np.ogrid): lambda index: _grid(False, index),
    id(np.r_): _rows,
    id(np.c_): lambda index: np.column_stack([traced(part) for part in index]),
}


def holds_in_place(container: Any, item: Any) -> bool:
    """Whether a change to an item that was just read has already changed its container."""
    if isinstance(container, View):
        return isinstance(item, View) and item.cell is container.cell
    return isinstance(item, Reference) and isinstance(container, Box) and container.kind in (list, dict)


def write(x: Any, index: Any, value: Any) -> None:
    """`x[index] = value`."""
    x = _operand(x)
    if isinstance(x, View):
        write_index(x, index, _operand(value))
    elif method := special_method(x, "setitem"):
        call(method, [x, index, value], {})
    elif isinstance(x, Box) and x.kind in (list, dict):
        containers.write_item(x, index, value)
    elif isinstance(x, Flat):
        write_flat(x.array, index, value)
    else:
        raise refuse(f"an item of {describe(x)} cannot be assigned")
