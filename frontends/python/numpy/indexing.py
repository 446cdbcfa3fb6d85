"""Reading and writing by NumPy's basic and advanced indices."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tfc.dialects import scans, scf, tensor
from tfc.dialects.core import Poly, Shape, Size, Value, bool_, i64, product
from tfc.frontends.python.context import current, refuse
from tfc.frontends.python.dispatch import implements
from tfc.frontends.python.numpy.ufuncs import loop_types
from tfc.frontends.python.operands import along, broadcast, cast, choose, lift, to_size, truth
from tfc.frontends.python.tracer import Tracer

Combine: TypeAlias = str | Callable[[Value, Value], Value]
"""How new values meet the old: one of the IR's ways by name, or else a function of both."""

COMBINES: dict[np.ufunc, str] = {
    np.add: "add",
    np.subtract: "add",
    np.multiply: "mul",
    np.maximum: "max",
    np.minimum: "min",
}


def _item(given: Any) -> Any:
    """One item of an index: None, an ellipsis, a slice, or a value of integers or bools."""
    if given is None or given is ... or isinstance(given, slice):
        return given
    value = lift(given, i64 if isinstance(given, list | tuple) and not given else None)
    if value.dtype.is_inexact or (value.dtype is bool_ and not value.rank):
        raise refuse(f"an index must be an integer, a slice, or an array of integers or bools, found {value.type}")
    return value


def _width(item: Any) -> int:
    """How many axes an item of an index uses."""
    if isinstance(item, Value) and item.dtype is bool_:
        return item.rank
    return int(item is not None and item is not ...)


def _coordinates(mask: Value) -> list[Value]:
    if mask.constant is not None:
        return [lift(indices) for indices in np.nonzero(mask.constant)]
    return tensor.unravel(scans.nonzero(tensor.flatten(mask)), mask.shape)


def _from_start(indices: Value, whole: Size) -> Value:
    if indices.dtype.numpy.kind == "u" or (indices.constant is not None and (indices.constant >= 0).all()):
        return indices
    wide = cast(indices, i64)
    return tensor.select(wide < 0, wide + whole, wide)


class Selection:
    """An index resolved against an array: a slice of it, and then perhaps a gather along one axis of that slice."""

    def __init__(self, x: Value, index: Any) -> None:
        self.array = x
        self.spans: list[tuple[Size, Size, int]] = []
        self.shape: list[Size] = []
        """The slice's shape, with the new axes and without those that an integer picks from."""
        self.picks: dict[int, Value] = {}
        """The arrays of indices, by their axes in `shape`."""
        self.strides: dict[int, Value] = {}
        """Likewise the indices of each slice whose step is traced."""
        self.axis = 0
        """Where the axes of those arrays go in the result."""

        items = [_item(given) for given in (index if isinstance(index, tuple) else [index])]
        spare, ellipses = x.rank - sum(map(_width, items)), sum(item is ... for item in items)
        if spare < 0 or ellipses > 1:
            raise refuse(
                f"{x.type} takes at most {x.rank} indices and one ellipsis, found {x.rank - spare} and {ellipses}"
            )
        advanced = [position for position, item in enumerate(items) if isinstance(item, Value)]
        for position, item in enumerate(items if ellipses else [*items, ...]):
            if advanced and position == advanced[0] == advanced[-1] - len(advanced) + 1:
                self.axis = len(self.shape)
            for part in [slice(None)] * spare if item is ... else [item]:
                self._add(part)

    def _add(self, item: Any) -> None:
        sizes = self.array.shape[len(self.spans) :]
        if item is None:
            self.shape.append(1)
        elif isinstance(item, slice):
            start, stop = (None if bound is None else to_size(bound) for bound in (item.start, item.stop))
            step = 1 if item.step is None else to_size(item.step)
            first, count, step = tensor.slice_span(self.array.builder, slice(start, stop, step), sizes[0])
            if isinstance(step, Poly):
                self.strides[len(self.shape)] = tensor.arange(self.array.builder, count) * step + first
                first, count, step = 0, sizes[0], 1
            self.spans.append((first, count, step))
            self.shape.append(count)
        elif not item.rank:
            at = to_size(Tracer(item))
            is_forward = current().is_nonnegative(at)
            self.spans.append((at if is_forward else tensor.from_start(item.builder, at, sizes[0]), 1, 1))
        elif item.dtype is bool_:
            for indices, whole in zip(_coordinates(tensor.expect_shape(item, sizes[: item.rank])), sizes):
                self._pick(indices, whole)
        else:
            self._pick(_from_start(item, sizes[0]), sizes[0])

    def _pick(self, indices: Value, whole: Size) -> None:
        self.picks[len(self.shape)] = indices
        self.spans.append((0, whole, 1))
        self.shape.append(whole)

    def _slice_attrs(self) -> tuple[dict[str, Any], Shape]:
        starts, sizes, steps = zip(*self.spans) if self.spans else ((), (), ())
        return {"starts": starts, "steps": () if set(steps) <= {1} else steps}, sizes

    def _sliced(self) -> Value:
        attrs, sizes = self._slice_attrs()
        return tensor.reshape(tensor.slice(self.array, sizes=sizes, **attrs), shape=self.shape)

    def _parts(self) -> list[Value]:
        """The slice, and what is left of it after each traced step."""
        parts = [self._sliced()]
        for axis, indices in self.strides.items():
            parts.append(tensor.gather(parts[-1], indices, axis=axis))
        return parts

    def _order(self) -> list[int]:
        others = [axis for axis in range(len(self.shape)) if axis not in self.picks]
        return [*others[: self.axis], *self.picks, *others[self.axis :]]

    def _merged(self, part: Value) -> tuple[Value, Value]:
        """The part with the picked axes merged into one at `axis`, and the indices along that."""
        arranged, end = tensor.transpose(part, axes=self._order()), self.axis + len(self.picks)
        picked = arranged.shape[self.axis : end]
        merged = tensor.reshape(arranged, shape=(*arranged.shape[: self.axis], product(picked), *arranged.shape[end:]))
        return merged, tensor.flat_indices(broadcast(*self.picks.values()), picked)

    def read(self) -> Value:
        part = self._parts()[-1]
        return tensor.gather(*self._merged(part), axis=self.axis) if self.picks else part

    def write(self, values: Value, combine: Combine) -> Value:
        *parts, part = self._parts()
        if self.picks:
            (merged, indices), order = self._merged(part), self._order()
            shape = (*merged.shape[: self.axis], *indices.shape, *merged.shape[self.axis + 1 :])
            written = _scatter(merged, _fit(values, shape), indices, self.axis, combine)
            arranged = tensor.reshape(written, shape=[part.shape[axis] for axis in order])
            values, combine = tensor.transpose(arranged, axes=np.argsort(order)), "set"
        values = _fit(values, part.shape)
        if not isinstance(combine, str):
            values, combine = combine(part, values), "set"
        for outer, (axis, indices) in reversed(list(zip(parts, self.strides.items()))):
            values, combine = tensor.scatter(outer, values, indices, axis=axis, combine=combine), "set"
        attrs, sizes = self._slice_attrs()
        return tensor.update(self.array, tensor.reshape(values, shape=sizes), combine=combine, **attrs)


def _scatter(x: Value, values: Value, indices: Value, axis: int, combine: Combine) -> Value:
    if isinstance(combine, str):
        return tensor.scatter(x, values, indices, axis=axis, combine=combine)
    places = tensor.flatten(indices)
    rows = tensor.reshape(values, shape=(*x.shape[:axis], *places.shape, *x.shape[axis + 1 :]))

    def one_by_one(at: Value, target: Value) -> list[Value]:
        place = cast(tensor.row(places, at), i64)
        combined = combine(tensor.row(target, place, axis), tensor.row(rows, at, axis))
        return [tensor.update_row(target, place, combined, axis)]

    return scf.for_(x.builder.size(0), x.builder.size(places.shape[0]), [x], one_by_one)[0]


def _fit(values: Value, shape: Sequence[Size]) -> Value:
    spare = range(values.rank - len(shape))
    return tensor.broadcast_to(tensor.squeeze(tensor.expect_shape(values, [1] * len(spare)), *spare), shape)


@implements(operator.getitem)
def read(a: Any, index: Any) -> Tracer:
    return Tracer(Selection(lift(a), index).read())


@implements(operator.setitem)
def write(a: Any, index: Any, values: Any, ufunc: np.ufunc | None = None) -> Tracer:
    """A copy of the array after `a[index] = values`, or after `ufunc.at(a, index, values)`."""
    x = lift(a)

    def apply(old: Value, new: Value) -> Value:
        return new if ufunc is None else cast(ufunc(Tracer(old), Tracer(new)).value, x.dtype)

    given = lift(values, x.dtype if ufunc is None else loop_types(ufunc, [Tracer(x), values])[1])
    if isinstance(index, Tracer) and index.dtype == bool and index.ndim == x.rank and not given.rank:
        return Tracer(tensor.select(tensor.expect_shape(index.value, x.shape), apply(x, given), x))
    if ufunc is None:
        return Tracer(Selection(x, index).write(given, "set"))
    # The IR combines in the array's own type. That is the same, but for rounding, for a sum of the same kind.
    is_sum = ufunc in (np.add, np.subtract) and np.can_cast(given.dtype.numpy, x.dtype.numpy, "same_kind")
    if ufunc not in COMBINES or x.dtype is bool_ or not (is_sum or given.dtype is x.dtype):
        return Tracer(Selection(x, index).write(given, apply))
    given = cast(given, x.dtype)
    return Tracer(Selection(x, index).write(-given if ufunc is np.subtract else given, COMBINES[ufunc]))


@implements(np.take)
def take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Tracer:
    """`np.take`, for a NumPy array and indices that may be traced."""
    choose("mode", mode, "raise", "wrap", "clip")
    (x, axis), at = along(lift(a), axis), _item(indices)
    at = cast(at, i64) if mode != "raise" or at.dtype is bool_ else at
    if mode != "raise":
        size = tensor.maximum(x.builder.size(x.shape[axis]), 1)  # An empty axis fails in the read, as out of range.
        at = at % size if mode == "wrap" else tensor.minimum(tensor.maximum(at, 0), size - 1)
    return read(Tracer(x), (*[slice(None)] * axis, Tracer(at)))


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Tracer:
    (x, axis), at = along(lift(arr), axis), _item(indices)
    if at.rank != x.rank:
        raise refuse(f"the indices must have the rank of the array, found {at.type} for {x.type}")
    rows, picks = (tensor.move_axis(value, axis, x.rank - 1) for value in (x, _from_start(at, x.shape[axis])))
    batch = [tensor.common_size(x.builder, *sizes) for sizes in zip(rows.shape[:-1], picks.shape[:-1])]
    rows, picks = (tensor.broadcast_to(value, (*batch, value.shape[-1])) for value in (rows, picks))
    return Tracer(tensor.move_axis(tensor.take_along_last(rows, picks), x.rank - 1, axis))


@implements(np.nonzero)
def nonzero(a: Any) -> tuple[Tracer, ...]:
    if not a.ndim:
        raise refuse("a scalar has no indices; give it an axis with np.atleast_1d")
    return tuple(map(Tracer, _coordinates(truth(a))))


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Tracer:
    return nonzero(a.ravel())[0]


@implements(np.argwhere)
def argwhere(a: Any) -> Tracer:
    if not a.ndim:
        return argwhere(a[None])[:, :0]
    return Tracer(tensor.stack(_coordinates(truth(a)), 1))
