"""The NumPy functions that give a view of their argument, or make an array from nothing."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tfc.dialects import tensor
from tfc.dialects.core import Shape, Size, Value
from tfc.frontends.python import dispatch
from tfc.frontends.python.context import refuse
from tfc.frontends.python.operands import listed, to_axis, to_size, traced
from tfc.frontends.python.script.boundary import adopt, is_traced, plain
from tfc.frontends.python.script.flow.boxes import new_list
from tfc.frontends.python.script.flow.iteration import Generated, Indexed, Range, indexed, known_items
from tfc.frontends.python.script.library.arrays import basic_view, read_index
from tfc.frontends.python.script.library.calls import STAND_INS, call, call_numpy, stands_in
from tfc.frontends.python.script.library.written import prelude
from tfc.frontends.python.script.objects.values import Box
from tfc.frontends.python.script.objects.views import Computed, Strided, View, restride
from tfc.frontends.python.script.state import state
from tfc.frontends.python.tracer import Tracer, from_size

SPLITS = {np.split: None, np.array_split: None, np.hsplit: 1, np.vsplit: 0, np.dsplit: 2}


def _for_arrays(*functions: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Registers what these do to an array, given the function first. Anything else has no views, and is copied."""

    def register(implementation: Callable[..., Any]) -> Callable[..., Any]:
        def stand_in(function: Any, /, *args: Any, **kwargs: Any) -> Any:
            if not args:
                raise refuse(f"give the array to {dispatch.public_name(function)} by position")
            chosen = implementation if isinstance(args[0], View) else call_numpy
            return chosen(function, *args, **kwargs)

        STAND_INS.update({function: partial(stand_in, function) for function in functions})
        return implementation

    return register


def _traced(function: Any, x: Value, *args: Any, **kwargs: Any) -> Any:
    return function(Tracer(x), *plain(args), **{key: plain(option) for key, option in kwargs.items()})


@_for_arrays(np.transpose, np.swapaxes, np.moveaxis, np.rollaxis, np.matrix_transpose, np.linalg.matrix_transpose)
@_for_arrays(np.flip, np.flipud, np.fliplr, np.rot90, np.expand_dims)
def rearranged(function: Any, array: View, /, *args: Any, **kwargs: Any) -> View:
    """NumPy itself says where the axes go, in the strides of what it makes of a small array."""
    probe = np.empty((2,) * array.ndim, np.uint8)
    made = function(probe, *plain(args), **{key: plain(option) for key, option in kwargs.items()})
    axes = tuple(
        (None, 1) if size == 1 else (probe.strides.index(abs(stride)), stride // abs(stride))
        for size, stride in zip(made.shape, made.strides)
    )
    starts = tuple(size - 1 if (axis, -1) in axes else 0 for axis, size in enumerate(array.shape))
    shape = tuple(1 if axis is None else array.shape[axis] for axis, _ in axes)
    return array.then(Strided(array.shape, starts, axes, shape))


@_for_arrays(np.atleast_1d, np.atleast_2d, np.atleast_3d)
def at_least(function: Any, *arrays: Any) -> Any:
    return rearranged(function, arrays[0]) if len(arrays) == 1 else tuple(call(function, [x], {}) for x in arrays)


def reshaped(array: View, shape: Shape) -> View | None:
    """The view with another shape, where NumPy has one."""
    own, wanted = ([axis for axis, size in enumerate(sizes) if size != 1] for sizes in (array.shape, shape))
    if [array.shape[axis] for axis in own] == [shape[axis] for axis in wanted]:
        axes = tuple((own[wanted.index(axis)] if axis in wanted else None, 1) for axis in range(len(shape)))
        return array.then(Strided(array.shape, (0,) * array.ndim, axes, shape))
    strides = [1] if array.ndim == 1 else array.strides()
    is_view = strides is not None and restride(array.shape, strides, shape) is not None
    return array.then(Strided.whole(shape)) if is_view else None


@_for_arrays(np.reshape, np.squeeze, np.ravel)
def reshape(function: Any, array: View, /, *args: Any, **kwargs: Any) -> Any:
    orders = [option for option in (*args, *kwargs.values()) if isinstance(option, str)]
    if orders == ["F"]:
        shape = _traced(function, array.read(), *args, **kwargs).shape
        return rearranged(np.transpose, reshape(np.reshape, rearranged(np.transpose, array), shape[::-1]))
    result = _traced(function, array.read(), *args, **kwargs).value
    view = reshaped(array, result.shape) if function is not np.ravel or array.is_contiguous else None
    return view or View.new(result)


@_for_arrays(np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray, np.array, np.astype)
def converted(function: Any, array: View, dtype: Any = None, **options: Any) -> Any:
    copies = options.pop("copy", function in (np.array, np.astype))
    order = options.pop("order", {np.ascontiguousarray: "C", np.asfortranarray: "F"}.get(function, "K"))
    rank = options.pop("ndmin", 0)
    if (dtype is not None and np.dtype(dtype) != array.dtype.numpy) or copies or options:
        array = call_numpy(np.astype, array, dtype or array.dtype.numpy, **options)
    elif order in ("C", "F") and not (array if order == "C" else rearranged(np.transpose, array)).is_contiguous:
        array = View.new(array.read())
    else:
        return rearranged(np.expand_dims, array, tuple(range(rank - array.ndim))) if rank > array.ndim else array
    if isinstance(array, View) and order in ("C", "F"):
        array.cell.is_row_major = order == "C" or array.ndim < 2
    return converted(np.asarray, array, ndmin=rank) if rank else array


@_for_arrays(np.copy, copy.copy, copy.deepcopy)
def copied(function: Any, array: View, order: str = "K") -> Any:
    return converted(np.array, array, order=order)


@_for_arrays(np.broadcast_to, np.diagonal, np.diag, np.lib.stride_tricks.sliding_window_view)
def read_only(function: Any, array: View, /, *args: Any, **kwargs: Any) -> Any:
    if function is np.diag and array.ndim == 1:
        return call_numpy(function, array, *args, **kwargs)

    def read(x: Value) -> Value:
        value: Value = _traced(function, x, *given, **options).value
        return value

    given, options = plain(args), {key: plain(option) for key, option in kwargs.items()}
    sample = read(array.read())
    return array.then(Computed(read, None, sample.shape, sample.dtype))


@_for_arrays(np.trim_zeros)
def trimmed(function: Any, array: View, trim: str = "fb") -> Any:
    x = plain(array)
    start = x.size - function(x, "f").size if "f" in trim.lower() else 0
    return basic_view(array, (slice(start, start + function(x, trim).size),))


@_for_arrays(np.unstack)
def unstack(function: Any, array: View, *, axis: int = 0) -> tuple[Any, ...]:
    return tuple(known_items(rearranged(np.moveaxis, array, axis, 0)))


@stands_in(np.broadcast_arrays)
def broadcast_arrays(*arrays: Any) -> tuple[Any, ...]:
    def spread(x: Any, made: Any) -> Any:
        if not isinstance(x, View):
            return made
        return x if x.shape == made.shape else read_only(np.broadcast_to, x, plain(made).shape)

    return tuple(map(spread, arrays, call_numpy(np.broadcast_arrays, *arrays)))


@stands_in(np.einsum)
def einsum(*args: Any, **kwargs: Any) -> Any:
    """With one operand and nothing to sum, it gives a view."""
    if len(args) == 2 and isinstance(args[0], str) and isinstance(args[1], View) and "out" not in kwargs:
        probe = np.empty((2,) * args[1].ndim)
        if np.shares_memory(np.einsum(args[0], probe), probe):
            return read_only(lambda x: np.einsum(args[0], x), args[1])
    return call_numpy(np.einsum, *args, **kwargs)


@_for_arrays(np.real, np.imag)
def part(function: Any, array: View) -> Any:
    if not array.dtype.is_complex:
        return array if function is np.real else call_numpy(function, array)

    def write(x: Value, values: Value) -> Value:
        return tensor.complex(values, tensor.imag(x)) if function is np.real else tensor.complex(tensor.real(x), values)

    return array.then(
        Computed(tensor.real if function is np.real else tensor.imag, write, array.shape, array.dtype.real)
    )


@_for_arrays(*SPLITS)
def split(function: Any, array: View, sections: Any, axis: int = 0) -> Box:
    fixed = SPLITS[function]
    axis = to_axis(axis if fixed is None else min(fixed, array.ndim - 1), array.ndim)
    points = plain(sections)
    if isinstance(points, int):
        parts = _traced(function, array.read(), points, *([axis] if fixed is None else []))
        bounds = list(itertools.accumulate((part.shape[axis] for part in parts), initial=0))
    else:
        bounds = [0, *known_items(sections), None]
    pieces = ((*[slice(None)] * axis, slice(*pair)) for pair in itertools.pairwise(bounds))
    return new_list(basic_view(array, index) for index in pieces)


def _made(function: Any, /, *args: Any, order: str = "C", **kwargs: Any) -> Any:
    """Traced even if all is constant, so that the program computes a large array and does not hold it."""
    given, options = list(plain(args)), {key: plain(option) for key, option in kwargs.items()}
    if function is np.arange and given and not is_traced(given) and all(isinstance(x, int) for x in given[:3]):
        given[0] = traced(given[0])
    result = dispatch.call_function(function, given, options)
    made = View.new(result.value)
    made.cell.is_row_major = order != "F" or made.ndim < 2
    return made


STAND_INS.update({f: partial(_made, f) for f in (np.zeros, np.empty, np.ones, np.full, np.eye, np.identity, np.arange)})
STAND_INS[np.ndarray] = partial(_made, np.empty)


def _joined(function: Any, arrays: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A list of run-time length is joined by a loop, since its items may differ in size."""
    arrays = arrays if isinstance(arrays, tuple | Box | View) else call(list, [arrays], {})
    if not isinstance(arrays, Box) or isinstance(arrays.cell.peek(), tuple):
        return call_numpy(function, arrays, *args, **kwargs)
    return state().follow(getattr(prelude, function.__name__), [arrays, *args], kwargs)


STAND_INS.update({f: partial(_joined, f) for f in (np.concatenate, np.stack, np.vstack, np.hstack, np.column_stack)})


def product_of(sources: list[Indexed]) -> Generated:
    """Nested loops, which give a tuple of items."""

    def run(loop: Any, body: Any, unrolls: int, taken: tuple[Any, ...] = ()) -> None:
        if len(taken) == len(sources):
            body(taken)
        else:
            sources[len(taken)].each(loop, lambda item: run(loop, body, unrolls, (*taken, item)), unrolls)

    return Generated(run).once()


@stands_in(itertools.product)
def product(*iterables: Any, repeat: int = 1) -> Generated:
    return product_of([indexed(each) for each in iterables] * repeat)


@stands_in(np.ndindex)
def ndindex(*shape: Any) -> Generated:
    sizes: list[Size] = [to_size(size) for size in listed(plain(shape[0] if len(shape) == 1 else shape))]
    return product_of([Range.of(0, size) for size in sizes])


@stands_in(np.ndenumerate)
def ndenumerate(array: Any) -> Generated:
    array = array if isinstance(array, View) else adopt(traced(plain(array)))
    indices = ndindex(tuple(map(from_size, array.shape))).take()

    def run(loop: Any, body: Any, unrolls: int) -> None:
        indices.each(loop, lambda index: body((index, read_index(array, index))), unrolls)

    return Generated(run).once()
