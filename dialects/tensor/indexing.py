"""Ops that read part of a tensor, each beside the op that writes the same part.

A pair shares its index map, and each is the other's derivative: slice and update, window and unwindow, gather and
scatter.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tfc.dialects.core import (
    Array,
    Attrs,
    Op,
    OpDef,
    Reader,
    RunError,
    Shape,
    Size,
    TensorType,
    Typing,
    Value,
    bool_,
    i64,
    lanewise,
    linear_in,
)
from tfc.dialects.core.attributes import INT, INTS, POSITIONS, SHAPE, SIZES, choice
from tfc.dialects.tensor import arithmetic, basics, lanes, layout, reductions

COMBINE = choice("set", "add", "mul", "max", "min")
MAX_PAIRED_INDICES = 64
OUT_OF_RANGE = "an index is out of range for the size {}"


def write_at(target: Array, index: Any, values: Array, combine: str) -> Array:
    """A copy of `target` with `values` merged in. Where an index repeats, the later value is merged later."""
    result = np.array(target)
    if combine == "set":
        result[index] = values
    else:
        reductions.UFUNCS[combine].at(result, index, values)
    return result


def _written_type(typing: Typing, part: Shape) -> TensorType:
    typing.same_dtype(0, 1)
    arithmetic_on_bools = typing.tensor(0).dtype is bool_ and typing.attrs["combine"] in ("add", "mul")
    typing.require(not arithmetic_on_bools, "only numbers can be added or multiplied")
    orders_complex = typing.tensor(0).dtype.is_complex and typing.attrs["combine"] in ("max", "min")
    typing.require(not orders_complex, "complex numbers have no order")
    typing.require(typing.tensor(1).rank == len(part), f"the values to write must have the rank {len(part)}")
    for axis, size in enumerate(part):
        typing.expect(1, axis, size)
    return typing.tensor(0)


def _linear_write(op: Op) -> list[list[int]]:
    return [[0, 1]] if op.attrs["combine"] in ("set", "add") else []


def _is_last_of_few(op: Op) -> Value | None:
    """Where a scatter's index does not come again later. Comparing a few in pairs costs less than its whole target."""
    target, _, indices = op.operands
    count = indices.type.leaf.count
    if op.attrs["batch"] or not isinstance(count, int) or count > MAX_PAIRED_INDICES:
        return None
    later = indices.builder.constant(np.triu(np.ones((count, count), bool), 1))
    same = arithmetic.eq(layout.reshape(indices, shape=[count, 1]), layout.reshape(indices, shape=[count]))
    trailing = [1] * (target.rank - op.attrs["axis"] - 1)
    return layout.reshape(~reductions.reduce_max(same & later, axes=[1]), shape=[*indices.shape, *trailing])


def _write_vjp(read: Callable[[Op, Value], Value], op: Op, cotangent: Value, position: int) -> Value:
    target, values, *indices = op.operands
    combine = op.attrs["combine"]

    def write(into: Value, part: Value, how: str) -> Value:
        return op.definition(into, part, *indices, **{**op.attrs, "combine": how})

    if combine == "add":
        return read(op, cotangent) if position else cotangent
    if combine == "set":
        if not position:
            return write(cotangent, layout.zeros_like(values), "set")
        if not indices:
            return read(op, cotangent)
        if (is_last := _is_last_of_few(op)) is not None:
            return arithmetic.select(is_last, read(op, cotangent), 0)
        order = layout.reshape(basics.arange(values.builder, values.type.leaf.count), shape=values.shape)
        last = write(layout.full(values.builder, target.shape, -1, i64), order, "set")
        return arithmetic.select(arithmetic.eq(read(op, last), order), read(op, cotangent), 0)
    if combine == "mul":
        if not position:
            return write(cotangent, values, "mul")
        if not indices:
            return read(op, cotangent) * read(op, target)
        # Zeros stay out of the division and come back as a sum: beside one zero, the product is linear in it.
        is_zero = arithmetic.eq(values, 0)
        nonzero, zero = arithmetic.select(is_zero, 1, values), arithmetic.select(is_zero, values, 0)
        count, lone = (
            read(op, write(layout.full(values.builder, target.shape, 0, part.dtype), part, "add")) - part
            for part in (arithmetic.cast(is_zero, dtype=i64), zero)
        )
        zeros = arithmetic.select(arithmetic.eq(count, 0), 1, arithmetic.select(arithmetic.eq(count, 1), lone, 0))
        return read(op, cotangent * write(target, nonzero, "mul")) / nonzero * zeros
    # Those that tie for the extreme share its cotangent.
    wins = [arithmetic.eq(target, op.result), arithmetic.eq(values, read(op, op.result))]
    kept, written = (arithmetic.cast(won, dtype=target.dtype) for won in wins)
    share = cotangent / write(kept, written, "add")
    return arithmetic.select(wins[position], read(op, share) if position else share, 0)


def _steps(attrs: Attrs) -> Sequence[int]:
    return attrs["steps"] or [1] * len(attrs["starts"])


def _check_slice(typing: Typing, sizes: Shape) -> None:
    source, starts, steps = typing.tensor(0), typing.attrs["starts"], _steps(typing.attrs)
    typing.require(len(starts) == len(sizes) == len(steps) == source.rank, "each axis needs a start, a size and a step")
    typing.require(all(steps), "no step may be 0")
    for whole, start, size, step in zip(source.shape, starts, sizes, steps):
        last = start + (size - 1) * step
        low, high = (start, last) if step > 0 else (last, start)
        message = "indices {} to {} are out of range for the size {}"
        typing.need(message, start, last, whole, nonnegative=[low, whole - 1 - high, whole - size], unless_zero=(size,))


def _slice_rule(typing: Typing) -> TensorType:
    sizes = typing.shape(typing.attrs["sizes"])
    _check_slice(typing, sizes)
    return typing.tensor(0).with_shape(sizes)


def _update_rule(typing: Typing) -> TensorType:
    _check_slice(typing, typing.tensor(1).shape)
    return _written_type(typing, typing.tensor(1).shape)


def _slices(starts: Sequence[int], sizes: Sequence[int], steps: Sequence[int]) -> Any:
    def one(start: int, size: int, step: int) -> builtins.slice:
        stop = start + size * step
        return builtins.slice(start, stop if stop >= 0 else None, step) if size else builtins.slice(0, 0)

    return (*map(one, starts, sizes, steps or [1] * len(starts)), ...)


def _take_slice(x: Array, starts: Sequence[int], sizes: Sequence[int], steps: Sequence[int]) -> Any:
    return x[_slices(starts, sizes, steps)]


def _update(x: Array, values: Array, starts: Sequence[int], steps: Sequence[int], combine: str) -> Array:
    index = _slices(starts, values.shape, steps)
    return write_at(x, index, values if combine == "set" else reductions.UFUNCS[combine](x[index], values), "set")


def _locate_slice(op: Op, index: Shape, read: Reader) -> Shape:
    return tuple(start + at * step for start, at, step in zip(op.attrs["starts"], index, _steps(op.attrs)))


def _is_whole(op: Op, part: Value) -> bool:
    return part.shape == op.operands[0].shape and not op.needs and set(_steps(op.attrs)) <= {1}


def _fold_slice(op: Op) -> Value | None:
    source, starts, sizes = op.operands[0], op.attrs["starts"], op.attrs["sizes"]
    if _is_whole(op, op.result):
        return source
    if not op.needs and (inner := source.made_by(layout.broadcast)) and not inner.operands[0].rank:
        return layout.broadcast(inner.operands[0], shape=sizes)
    if not op.needs and (inner := source.made_by(layout.concat)) and set(_steps(op.attrs)) == {1}:
        axis, start = inner.attrs["axis"], starts[inner.attrs["axis"]]
        for part in inner.operands:
            room = part.shape[axis] - start - sizes[axis]
            if isinstance(start, int) and isinstance(room, int) and start >= 0 and room >= 0:
                return slice(part, starts=(*starts[:axis], start, *starts[axis + 1 :]), sizes=sizes)
            start -= part.shape[axis]
    return None


def _fold_update(op: Op) -> Value | None:
    return op.operands[1] if op.attrs["combine"] == "set" and _is_whole(op, op.operands[1]) else None


def _slice_vjp(op: Op, cotangent: Value, position: int) -> Value:
    zeros = layout.zeros_like(op.operands[0])
    return update(zeros, cotangent, starts=op.attrs["starts"], steps=op.attrs["steps"], combine="add")


def _read_updated(op: Op, x: Value) -> Value:
    return slice(x, starts=op.attrs["starts"], sizes=op.operands[1].shape, steps=op.attrs["steps"])


slice = OpDef(
    "tensor.slice",
    "`sizes` elements along each axis, from `starts`, `steps` apart",
    _slice_rule,
    attributes={"starts": POSITIONS, "sizes": SHAPE, "steps": INTS.optional(())},
    evaluate=_take_slice,
    symbolic=_take_slice,
    locate=_locate_slice,
    fold=_fold_slice,
    vjp=_slice_vjp,
    linear=linear_in([0]),
    batch=lanes.slice_,
)
update = OpDef(
    "tensor.update",
    "x with the values written over a slice of it, or combined with that slice",
    _update_rule,
    2,
    {"starts": POSITIONS, "steps": INTS.optional(()), "combine": COMBINE.optional("set")},
    evaluate=_update,
    locate=_locate_slice,
    writes=True,
    fold=_fold_update,
    vjp=partial(_write_vjp, _read_updated),
    linear=_linear_write,
    batch=lanes.update,
)


def _along(axis: int, item: Any, others: Sequence[Any]) -> list[Any]:
    return [*others[:axis], item, *others[axis + 1 :]]


def slice_axis(x: Value, axis: int, start: Size | Value, size: Size | Value, step: int = 1) -> Value:
    steps = _along(axis, step, [1] * x.rank) if step != 1 else ()
    return slice(x, starts=_along(axis, start, [0] * x.rank), sizes=_along(axis, size, x.shape), steps=steps)


def row(x: Value, index: Size | Value, axis: int = 0) -> Value:
    """`x[index]` along an axis, which the result lacks."""
    return layout.squeeze(slice_axis(x, axis, index, 1), axis)


def update_row(x: Value, index: Size | Value, values: Value, axis: int = 0, combine: str = "set") -> Value:
    part = basics.expect_shape(layout.expand_dims(values, axis), _along(axis, 1, x.shape))
    return update(x, part, starts=_along(axis, index, [0] * x.rank), combine=combine)


def reverse(x: Value, axes: Sequence[int]) -> Value:
    starts = [size - 1 if axis in axes else 0 for axis, size in enumerate(x.shape)]
    return slice(x, starts=starts, sizes=x.shape, steps=[-1 if axis in axes else 1 for axis in range(x.rank)])


def pad(x: Value, widths: Sequence[tuple[Size, Size]], fill: Value | float = 0) -> Value:
    """`x` with a (before, after) margin of the scalar `fill` along each axis."""
    if all(width == (0, 0) for width in map(tuple, widths)):
        return x
    scalar = fill if isinstance(fill, Value) else x.builder.constant(fill, x.dtype)
    shape = [before + size + after for size, (before, after) in zip(x.shape, widths, strict=True)]
    return update(layout.broadcast_to(scalar, shape), x, starts=[before for before, _ in widths])


_WINDOW = {"axes": INTS, "counts": SIZES, "sizes": SIZES, "steps": INTS, "dilations": INTS}


def _window_shape(typing: Typing) -> Shape:
    source, attrs = typing.tensor(0), typing.attrs
    typing.axes(attrs["axes"], source.rank)
    typing.require(len({len(attrs[name]) for name in _WINDOW}) == 1, "the attributes must be of one length")
    typing.require(min((*attrs["steps"], *attrs["dilations"], 1)) > 0, "steps and dilations must be positive")
    shape, counts, sizes = list(source.shape), typing.shape(attrs["counts"]), typing.shape(attrs["sizes"])
    for axis, count, size, step, dilation in zip(attrs["axes"], counts, sizes, attrs["steps"], attrs["dilations"]):
        span, whole = (count - 1) * step + (size - 1) * dilation + 1, shape[axis]
        typing.need(
            "the windows span {} of {} elements", span, whole, nonnegative=[whole - span], unless_zero=(count, size)
        )
        shape[axis] = count
    return (*shape, *sizes)


def _window_index(index: Sequence[Any], attrs: Attrs) -> tuple[Any, ...]:
    rank = len(index) - len(attrs["axes"])
    source = list(index[:rank])
    for axis, inside, step, dilation in zip(attrs["axes"], index[rank:], attrs["steps"], attrs["dilations"]):
        source[axis] = source[axis] * step + inside * dilation
    return tuple(source)


def _window_grid(x: Array, attrs: Attrs) -> tuple[Any, ...]:
    counts = dict(zip(attrs["axes"], attrs["counts"]))
    shape = [*(counts.get(axis, size) for axis, size in enumerate(x.shape)), *attrs["sizes"]]
    return _window_index(np.indices(shape, sparse=True), attrs)


def _view_windows(x: Array, **attrs: Any) -> Array:
    shape, strides = list(x.shape), list(x.strides)
    for axis, count, step in zip(attrs["axes"], attrs["counts"], attrs["steps"]):
        shape[axis], strides[axis] = count, step * x.strides[axis]
    inner = [dilation * x.strides[axis] for axis, dilation in zip(attrs["axes"], attrs["dilations"])]
    return np.lib.stride_tricks.as_strided(x, (*shape, *attrs["sizes"]), (*strides, *inner), writeable=False)


def _read_windows(op: Op, x: Value) -> Value:
    return window(x, **{name: op.attrs[name] for name in _WINDOW})


window = OpDef(
    "tensor.window",
    "sliding windows: each of `axes` counts windows, and a new last axis for each runs through a window",
    lambda typing: typing.tensor(0).with_shape(_window_shape(typing)),
    attributes=_WINDOW,
    evaluate=_view_windows,
    locate=lambda op, index, read: _window_index(index, op.attrs),
    vjp=lambda op, cotangent, position: unwindow(layout.zeros_like(op.operands[0]), cotangent, **op.attrs),
    linear=linear_in([0]),
    batch=lanewise("axes"),
)
unwindow: OpDef = OpDef(
    "tensor.unwindow",
    "x with each window's values added where `tensor.window` would read them",
    lambda typing: _written_type(typing, _window_shape(typing)),
    2,
    {**_WINDOW, "combine": choice("add").optional("add")},
    evaluate=lambda x, values, **attrs: write_at(x, _window_grid(x, attrs), values, "add"),
    locate=window.locate,
    writes=True,
    vjp=partial(_write_vjp, _read_windows),
    linear=_linear_write,
    batch=lanewise("axes"),
)


def _gathered_shape(typing: Typing) -> Shape:
    last = len(typing.operands) - 1
    source, indices, axis, batch = typing.tensor(0), typing.tensor(last), typing.attrs["axis"], typing.attrs["batch"]
    typing.require(indices.dtype.is_integer, "the indices must be integers")
    typing.axes([axis], source.rank)
    typing.require(0 <= batch <= min(axis, indices.rank), f"{batch} batch axes must come before the axis {axis}")
    for shared in range(batch):
        typing.agree([(0, shared), (last, shared)])
    return (*source.shape[:axis], *indices.shape[batch:], *source.shape[axis + 1 :])


def _gather_index(
    index: Sequence[Any], rank: int, axis: int, batch: int, read: Callable[[Any], Any]
) -> tuple[Any, ...]:
    end = len(index) - (rank - axis - 1)
    return (*index[:axis], read((*index[:batch], *index[axis:end])), *index[end:])


def _gather_grid(x: Array, indices: Array, axis: int, batch: int) -> tuple[Any, ...]:
    if ((indices < 0) | (indices >= x.shape[axis])).any():
        raise RunError(OUT_OF_RANGE.format(x.shape[axis]))
    grid = np.indices((*x.shape[:axis], *indices.shape[batch:], *x.shape[axis + 1 :]), sparse=True)
    return _gather_index(grid, x.ndim, axis, batch, indices.astype(np.int64).__getitem__)


def _locate_gather(op: Op, index: Shape, read: Reader) -> Shape:
    return _gather_index(
        index, op.operands[0].rank, op.attrs["axis"], op.attrs["batch"], partial(read, op.operands[-1])
    )


def _may_miss(op: Op) -> bool:
    known, size = op.operands[-1].constant, op.operands[0].shape[op.attrs["axis"]]
    return known is None or not isinstance(size, int) or bool(((known < 0) | (known >= size)).any())


def _guard_indices(op: Op) -> None:
    indices, size = arithmetic.cast(op.operands[-1], dtype=i64), op.operands[0].shape[op.attrs["axis"]]
    basics.assert_(reductions.all_((indices >= 0) & (indices < size)), OUT_OF_RANGE, size)


def _fold_gather(op: Op) -> Value | None:
    source, index = op.operands
    return None if index.rank else row(source, index, op.attrs["axis"])


def _read_scattered(op: Op, x: Value) -> Value:
    return gather(x, op.operands[2], axis=op.attrs["axis"], batch=op.attrs["batch"])


def _gather_vjp(op: Op, cotangent: Value, position: int) -> Value:
    return scatter(layout.zeros_like(op.operands[0]), cotangent, op.operands[1], **op.attrs, combine="add")


def _scatter(x: Array, values: Array, indices: Array, axis: int, batch: int, combine: str) -> Array:
    return write_at(x, _gather_grid(x, indices, axis, batch), values, combine)


_GATHER = {"axis": INT.optional(0), "batch": INT.optional(0)}

gather = OpDef(
    "tensor.gather",
    "x at the given indices along `axis`; the first `batch` axes of x and the indices go together",
    lambda typing: typing.tensor(0).with_shape(_gathered_shape(typing)),
    2,
    _GATHER,
    evaluate=lambda x, indices, **attrs: x[_gather_grid(x, indices, **attrs)],
    locate=_locate_gather,
    can_fail=_may_miss,
    guard=_guard_indices,
    fold=_fold_gather,
    vjp=_gather_vjp,
    linear=linear_in([0]),
    batch=lanes.gather,
)
scatter = OpDef(
    "tensor.scatter",
    "x with the values written, in order, where `tensor.gather` would read: x, values, indices",
    lambda typing: _written_type(typing, _gathered_shape(typing)),
    3,
    {**_GATHER, "combine": COMBINE.optional("set")},
    evaluate=_scatter,
    locate=_locate_gather,
    writes=True,
    can_fail=_may_miss,
    guard=_guard_indices,
    vjp=partial(_write_vjp, _read_scattered),
    linear=_linear_write,
    batch=lanes.scatter,
)
