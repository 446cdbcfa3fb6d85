"""An array is a view: a cell, and the steps that lead from the cell's elements to the array's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, TypeAlias

from tfc.dialects import scf, tensor
from tfc.dialects.core import DType, Shape, Size, Value, product
from tfc.frontends.python.context import current, refuse
from tfc.frontends.python.operands import cast
from tfc.frontends.python.script.objects.values import Alias, Reference
from tfc.frontends.python.script.state import Cell, state

Axis: TypeAlias = tuple[int | None, int]
"""The axis of the source that an axis of a view runs along, and its step. A new axis of the size 1 has None."""


@dataclass(frozen=True)
class Strided:
    """Any mix of slices, integer indices, new axes and transposes, taken of its input reshaped to `source`."""

    source: Shape
    starts: Shape
    axes: tuple[Axis, ...]
    shape: Shape

    @staticmethod
    def whole(shape: Shape) -> Strided:
        return Strided(shape, (0,) * len(shape), tuple((axis, 1) for axis in range(len(shape))), shape)

    def then(self, inner: Strided) -> Strided:
        """Both steps as one, so that an element of a view of a view is still one load or store."""
        starts = list(self.starts)
        for (axis, step), start in zip(self.axes, inner.starts):
            if axis is not None:
                starts[axis] += step * start
        outer = [(None, 1) if axis is None else self.axes[axis] for axis, _ in inner.axes]
        axes = tuple((axis, step * own) for (axis, step), (_, own) in zip(outer, inner.axes))
        return Strided(self.source, tuple(starts), axes, inner.shape)

    def covers(self, position: int) -> bool:
        """Whether an index that is out of range for this axis is out of range for the source too."""
        axis, step = self.axes[position]
        return axis is not None and (self.starts[axis], step, self.shape[position]) == (0, 1, self.source[axis])

    def _box(self) -> tuple[dict[str, Any], Shape, list[int]]:
        """The attributes and sizes of the slice, and the order in which the view has its axes."""
        spans = {axis: (size, step) for (axis, step), size in zip(self.axes, self.shape) if axis is not None}
        sizes, steps = ([spans.get(axis, (1, 1))[part] for axis in range(len(self.source))] for part in (0, 1))
        kept = iter(spans)
        order = [next(kept) if axis in spans else axis for axis in range(len(self.source))]
        return {"starts": self.starts, "steps": () if set(steps) <= {1} else steps}, tuple(sizes), order

    def read(self, x: Value) -> Value:
        attrs, sizes, order = self._box()
        x = tensor.reshape(x, shape=self.source)
        part = tensor.slice(x, sizes=sizes, **attrs) if x.rank else x
        return tensor.reshape(tensor.transpose(part, axes=order), shape=self.shape)

    def write(self, x: Value, values: Value) -> Value:
        attrs, sizes, order = self._box()
        part = tensor.reshape(values, shape=[sizes[axis] for axis in order])
        part = tensor.transpose(part, axes=[order.index(axis) for axis in range(len(order))])
        if self.source != sizes or attrs["steps"] or any(start != 0 for start in self.starts):
            part = tensor.update(tensor.reshape(x, shape=self.source), part, **attrs)
        return tensor.reshape(part, shape=x.shape)

    def strides(self) -> list[Size]:
        return [0 if axis is None else step * product(self.source[axis + 1 :]) for axis, step in self.axes]


@dataclass(frozen=True)
class Computed:
    """Any other view, as the function that reads it and, unless it is read-only, the one that writes it."""

    read: Callable[[Value], Value]
    write: Callable[[Value, Value], Value] | None
    shape: Shape
    dtype: DType
    depth: int = field(default_factory=lambda: state().builder.region.depth)
    """How deep the values that its functions use may be defined."""


Step: TypeAlias = Strided | Computed


@dataclass(frozen=True, eq=False)
class View(Reference):
    steps: tuple[Step, ...] = ()

    @staticmethod
    def new(value: Value, read_only: str = "") -> View:
        return View(Cell(value, read_only=read_only))

    @property
    def shape(self) -> Shape:
        assert self.cell.type is not None
        return self.steps[-1].shape if self.steps else self.cell.type.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> DType:
        assert self.cell.type is not None
        return next((step.dtype for step in self.steps[::-1] if isinstance(step, Computed)), self.cell.type.dtype)

    def then(self, step: Step) -> Self:
        last = self.steps[-1] if self.steps else None
        if not isinstance(step, Strided) or step.source != self.shape:
            return replace(self, steps=(*self.steps, step))
        if step == Strided.whole(self.shape):
            return replace(self)
        if not isinstance(last, Strided):
            return replace(self, steps=(*self.steps, step))
        return replace(self, steps=self.steps[:-1]).then(last.then(step))

    def through(self, other: Self) -> Self:
        assert self.cell.type is not None
        # The two have the same sizes whenever `other` is the one chosen, though under other symbols.
        for step in self.steps:
            if isinstance(step, Strided) and step is self.steps[0] and step.source == self.cell.type.shape:
                step = replace(step, source=other.shape)
            other = other.then(step)
        return other

    def read(self) -> Value:
        content = self.cell.load()
        if isinstance(content, Alias):
            # An element is chosen after it is loaded. Anything larger is sliced after the choice, where it can fuse.
            whole = View(self.cell) if self.ndim else self
            branches = [partial(whole._read_as, whole.through(option)) for option in content.options]
            content = scf.case(content.selector, branches)[0]
            if not self.ndim:
                return content
        value: Value = content
        for step in self.steps:
            value = step.read(value)
        return value

    def _read_as(self, option: View) -> list[Value]:
        return [tensor.expect_shape(cast(option.read(), self.dtype), self.shape)]

    def write(self, values: Value) -> None:
        """Replaces every element. The values have the view's type."""
        if isinstance(self.cell.peek(), Alias):
            self.cell.require_writable()
        for condition, option in self.alternatives():
            assert option is not None
            option.cell.require_writable()
            before = option.cell.load_to_write()
            update = partial(option._written, before, values)
            option.cell.store(
                (update() if condition is None else scf.if_(condition, update, partial(_same, before)))[0]
            )

    def _written(self, before: Value, values: Value) -> list[Value]:
        inputs = [before]
        for step in self.steps[:-1]:
            inputs.append(step.read(inputs[-1]))
        values = tensor.expect_shape(cast(values, self.dtype), self.shape)
        for step, source in zip(self.steps[::-1], inputs[::-1]):
            if step.write is None:
                raise refuse("NumPy gives this view as read-only; write to a `.copy()` of it, or to the array itself")
            values = step.write(source, values)
        return [values]

    def select(self, items: Sequence[Size | slice | None]) -> View:
        """The view for a basic index without an ellipsis. Slices have constant steps."""
        builder, sizes = state().builder, self.shape
        starts: list[Size] = []
        axes: list[tuple[Axis, Size]] = []
        for item in items:
            axis = len(starts)
            if item is None:
                axes.append(((None, 1), 1))
            elif isinstance(item, slice):
                start, count, step = tensor.slice_span(builder, item, sizes[axis])
                assert isinstance(step, int)
                starts.append(start)
                axes.append(((axis, step), count))
            else:
                starts.append(item if current().is_nonnegative(item) else tensor.from_start(builder, item, sizes[axis]))
                self._check(axis, starts[-1], item)
        step_ = Strided(sizes, tuple(starts), tuple(axis for axis, _ in axes), tuple(size for _, size in axes))
        last = self.steps[-1] if self.steps else None
        if isinstance(last, Strided) and any(last.axes[a][0] is None and n != 1 for (a, _), n in axes if a is not None):
            return replace(self, steps=(*self.steps, step_))  # A new axis is sliced, and may be left empty.
        return self.then(step_)

    def _check(self, axis: int, index: Size, written: Size) -> None:
        """The slice that reads an element checks it against the cell, which is not enough for a part of an axis."""
        last = self.steps[-1] if self.steps else None
        if (isinstance(last, Strided) and not last.covers(axis)) or isinstance(self.cell.peek(), Alias):
            at, size = (state().builder.size(value) for value in (index, self.shape[axis]))
            message = "the index {} is out of range for an axis of the size {}"
            tensor.assert_((at >= 0) & (at < size), message, written, size)

    def strides(self) -> list[Size] | None:
        """NumPy's strides for the view, in elements, if they are known."""
        if not self.cell.is_row_major or any(isinstance(step, Computed) for step in self.steps):
            return None
        strides: list[Size] | None = Strided.whole(View(self.cell).shape).strides()
        shape = View(self.cell).shape
        for step in self.steps:
            assert isinstance(step, Strided)
            if strides is None or (source := restride(shape, strides, step.source)) is None:
                return None
            strides, shape = [0 if axis is None else by * source[axis] for axis, by in step.axes], step.shape
        return strides

    @property
    def runs_in_order(self) -> bool:
        """Whether its axes are in memory in their own order, as those of a transpose are not."""
        orders = ([axis for axis, _ in s.axes if axis is not None] for s in self.steps if isinstance(s, Strided))
        return self.cell.is_row_major and all(order == sorted(order) for order in orders)

    @property
    def is_contiguous(self) -> bool:
        strides, dense = self.strides(), Strided.whole(self.shape).strides()
        return strides is not None and all(n == 1 or a == b for n, a, b in zip(self.shape, strides, dense))


@dataclass(frozen=True)
class Flat:
    """`array.flat`."""

    array: View

    @property
    def line(self) -> View:
        return self.array.then(Strided.whole((product(self.array.shape),)))


def _same(value: Value) -> list[Value]:
    return [value]


def restride(shape: Shape, strides: Sequence[Size], wanted: Shape) -> list[Size] | None:
    """The strides after a reshape, or None if NumPy must copy: it can split any axis, and merge those that abut."""
    runs: list[tuple[Size, Size]] = []
    for size, stride in zip(shape, strides):
        if size != 1:
            abuts = bool(runs) and runs[-1][1] == size * stride
            runs.append((runs.pop()[0] * size if abuts else size, stride))
    if len(runs) <= 1:
        return [(runs[0][1] if runs else 1) * stride for stride in Strided.whole(wanted).strides()]
    found: list[Size] = []
    taken: Size = 1
    for size in wanted[::-1]:
        found.append(taken * runs[-1][1] if runs else 0)
        taken = taken * size
        if runs and taken == runs[-1][0]:
            runs.pop()
            taken = 1
    return None if runs else found[::-1]
