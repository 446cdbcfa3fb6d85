"""Reading and writing by NumPy's basic and advanced indices."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfc.dialects import scans, tensor
from tfc.dialects.core import Shape, Size, Value, bool_, i64, product
from tfc.frontends.python.context import current, refuse
from tfc.frontends.python.dispatch import implements
from tfc.frontends.python.operands import along, broadcast, cast, choose, lift, to_size, truth
from tfc.frontends.python.tracer import Tracer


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
            step = 1 if item.step is None else operator.index(item.step)
            first, count, _ = tensor.slice_span(self.array.builder, slice(start, stop, step), sizes[0])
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

    def _order(self) -> list[int]:
        others = [axis for axis in range(len(self.shape)) if axis not in self.picks]
        return [*others[: self.axis], *self.picks, *others[self.axis :]]

    def _merged(self) -> tuple[Value, Value]:
        """The slice with the picked axes merged into one at `axis`, and the indices along that."""
        arranged, end = tensor.transpose(self._sliced(), axes=self._order()), self.axis + len(self.picks)
        picked = arranged.shape[self.axis : end]
        merged = tensor.reshape(arranged, shape=(*arranged.shape[: self.axis], product(picked), *arranged.shape[end:]))
        return merged, tensor.flat_indices(broadcast(*self.picks.values()), picked)

    def read(self) -> Value:
        return tensor.gather(*self._merged(), axis=self.axis) if self.picks else self._sliced()

    def write(self, values: Value, combine: str) -> Value:
        if self.picks:
            (merged, indices), order = self._merged(), self._order()
            shape = (*merged.shape[: self.axis], *indices.shape, *merged.shape[self.axis + 1 :])
            written = tensor.scatter(merged, _fit(values, shape), indices, axis=self.axis, combine=combine)
            arranged = tensor.reshape(written, shape=[self.shape[axis] for axis in order])
            values, combine = tensor.transpose(arranged, axes=np.argsort(order)), "set"
        attrs, sizes = self._slice_attrs()
        return tensor.update(
            self.array, tensor.reshape(_fit(values, self.shape), shape=sizes), combine=combine, **attrs
        )


def _fit(values: Value, shape: Sequence[Size]) -> Value:
    return tensor.broadcast_to(tensor.squeeze(values, *range(values.rank - len(shape))), shape)


@implements(operator.getitem)
def read(a: Any, index: Any) -> Tracer:
    return Tracer(Selection(lift(a), index).read())


@implements(operator.setitem)
def write(a: Any, index: Any, values: Any, combine: str) -> Tracer:
    x = lift(a)
    given = lift(values, x.dtype)
    if x.dtype is bool_:
        combine = {"add": "max", "mul": "min"}.get(combine, combine)
    is_mask = isinstance(index, Tracer) and index.dtype == bool and index.value.shape == x.shape
    if is_mask and combine == "set" and not given.rank:
        return Tracer(tensor.select(index.value, given, x))
    return Tracer(Selection(x, index).write(given, combine))


@implements(np.take)
def take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Tracer:
    """`np.take`, for a NumPy array and indices that may be traced."""
    choose("mode", mode, "raise", "wrap", "clip")
    (x, axis), at = along(lift(a), axis), _item(indices)
    at = cast(at, i64) if mode != "raise" or at.dtype is bool_ else at
    if mode != "raise":
        at = at % x.shape[axis] if mode == "wrap" else tensor.minimum(tensor.maximum(at, 0), x.shape[axis] - 1)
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
    return tuple(map(Tracer, _coordinates(truth(a))))


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Tracer:
    return nonzero(a.ravel())[0]


@implements(np.argwhere)
def argwhere(a: Any) -> Tracer:
    return Tracer(tensor.stack(_coordinates(truth(a)), 1))


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any) -> tuple[Tracer, ...]:
    return tuple(map(Tracer, tensor.unravel(lift(indices, i64), [to_size(size) for size in shape])))


@implements(np.bincount)
def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Tracer:
    indices = cast(_item(x), i64)
    count = tensor.maximum(tensor.maximum(tensor.reduce_max(indices, axes=[0]), -1) + 1, to_size(minlength))
    amounts = _fit(lift(1) if weights is None else lift(weights, float), indices.shape)
    totals = tensor.full(indices.builder, [to_size(Tracer(count))], 0, amounts.dtype)
    return Tracer(tensor.scatter(totals, amounts, indices, combine="add"))
