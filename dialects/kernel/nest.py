"""A kernel op as a loop nest: its loops, merged where they can be, and the offsets that it loads and stores at."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace

from tfc.dialects import tensor
from tfc.dialects.core import Op, Size, Symbol, Value, as_size, bool_, product
from tfc.dialects.core.sizes import from_terms, substitute, symbols, terms, typical
from tfc.dialects.kernel.ops import DOT, LOADS, update
from tfc.dialects.tensor.layout import flat_index


@dataclass(frozen=True)
class Axis:
    symbol: Symbol
    extent: Size
    is_reduced: bool
    is_parallel: bool
    """Its points write to different elements. An axis that is neither this nor reduced runs in order."""


@dataclass(frozen=True)
class Store:
    """Where a result's elements go. A dot product has two `values`."""

    result: Value
    values: tuple[Value, ...]
    combine: str
    offset: Size


def offset_of(write: Op) -> Size:
    """Where each point of an update goes."""
    return as_size(write.regions[0].results[-1])


class Nest:
    def __init__(self, op: Op, as_written: bool = False) -> None:
        """With `as_written`, no axis is dropped, moved or merged."""
        self.op = op
        (self.body,) = op.regions
        self.updates = op.definition is update
        self.indices = [symbols(as_size(argument))[0] for argument in self.body.arguments[: len(op.attrs["extents"])]]
        self.stores = self._stores()
        needed = [value for store in self.stores for value in store.values]
        self.ops = self._needed_ops(
            [*needed, *(symbol.value for store in self.stores for symbol in symbols(store.offset))]
        )
        self.loads = [op for op in self.ops if op.definition in LOADS]
        self.dependence = self._dependence()
        self.axes = self._axes()
        if not as_written:
            self.axes = self._merged(self._ordered([axis for axis in self.axes if axis.extent != 1]))

    def _stores(self) -> list[Store]:
        op, yielded, index = self.op, self.body.results, tuple(symbol.size for symbol in self.indices)
        if self.updates:
            return [Store(op.result, tuple(yielded[:-1]), op.attrs["combine"], offset_of(op))]
        kept = tuple(at for axis, at in enumerate(index) if axis not in op.attrs["reduced"])
        return [
            Store(
                result,
                tuple(yielded) if how == DOT else (value,),
                how,
                flat_index(index if how == "set" else kept, result.shape),
            )
            for result, value, how in zip(op.results, yielded, op.attrs["combine"])
        ]

    def leading_to(self, value: Value) -> Nest:
        """The same loops, with only the ops that make this value."""
        part = copy(self)
        part.ops = self._needed_ops([value])
        part.loads = [op for op in self.loads if op in part.ops]
        return part

    def _needed_ops(self, values: Sequence[Value]) -> list[Op]:
        needed = set(values)
        for op in reversed(self.body.ops):
            if op.result in needed:
                needed.update(op.inputs)
        return [op for op in self.body.ops if op.result in needed]

    def _dependence(self) -> dict[Value, frozenset[Symbol]]:
        """The indices that each value of the body varies with."""
        found = dict.fromkeys(self.body.arguments, frozenset(self.indices))
        found |= {symbol.value: frozenset([symbol]) for symbol in self.indices}
        for op in self.ops:
            found[op.result] = frozenset().union(*(found.get(value, ()) for value in op.inputs))
        return found

    def _axes(self) -> list[Axis]:
        attrs, is_dot = self.op.attrs, self.stores[0].combine == DOT
        axes = []
        for position, (symbol, extent) in enumerate(zip(self.indices, attrs["extents"])):
            if self.updates:
                is_reduced = is_dot and not self.varies(self.stores[0].offset, symbol)
                axes.append(Axis(symbol, extent, is_reduced, position in attrs["disjoint"]))
            else:
                is_reduced = position in attrs["reduced"]
                axes.append(Axis(symbol, extent, is_reduced, not is_reduced))
        return axes

    def _ordered(self, axes: list[Axis]) -> list[Axis]:
        """A dot product sums innermost, and along memory."""
        if self.stores[0].combine != DOT:
            return axes

        def by_stride(axis: Axis) -> int:
            return -sum(typical(self.stride(load.attrs["at"], axis.symbol) or 0) for load in self.loads)

        return [axis for axis in axes if not axis.is_reduced] + sorted((a for a in axes if a.is_reduced), key=by_stride)

    def _merged(self, axes: list[Axis]) -> list[Axis]:
        """Two loops are one if stepping the outer equals running off the end of the inner, for every use."""
        used = [value for op in self.ops for value in op.operands] + [v for store in self.stores for v in store.values]
        sizes = {as_size(value) for value in used if value in self.body.arguments}
        sizes.update(store.offset for store in self.stores)
        sizes.update(size for load in self.loads for size in (load.attrs["at"], *load.attrs.get("index", ())))
        sizes.update(op.attrs["value"] for op in self.ops if op.definition is tensor.size)
        merged = axes[:1]
        for inner in axes[1:]:
            outer = merged[-1]
            same_kind = (outer.is_reduced, outer.is_parallel) == (inner.is_reduced, inner.is_parallel)
            if (
                same_kind
                and (inner.is_reduced or inner.is_parallel)
                and all(_runs_on(size, outer, inner) for size in sizes)
            ):
                merged[-1] = replace(inner, extent=outer.extent * inner.extent)
            else:
                merged.append(inner)
        return merged

    @property
    def points(self) -> Size:
        return product(axis.extent for axis in self.axes)

    @property
    def arithmetic(self) -> int:
        """Roughly how many vector instructions a point takes, beside its loads and stores."""
        return sum(op.definition.cost for op in self.ops if isinstance(op.definition, tensor.Elementwise))

    @property
    def widest(self) -> int:
        """The bytes of the elements that fill its vectors: its widest floats, if it has any."""
        values = [*(op.result for op in self.ops), *(store.result for store in self.stores)]
        floats = [value for value in values if value.dtype.is_float]
        return max(4, *(value.dtype.bytes for value in floats or values))

    def varies(self, size: Size, index: Symbol) -> bool:
        return any(index in self.dependence.get(symbol.value, ()) for symbol in symbols(size))

    def stride(self, offset: Size, index: Symbol) -> Size | None:
        """How far `offset` moves for a step of the index, if that is the same everywhere."""
        if any(symbol is not index and self.varies(symbol.size, index) for symbol in symbols(offset)):
            return None
        stride = coefficient(offset, index)
        return None if any(symbol.value.region is self.body for symbol in symbols(stride)) else stride

    def is_contiguous(self, offset: Size, index: Symbol) -> bool:
        """Whether a step of the index moves the offset by one or by nothing, even if only the run knows which."""
        stride = self.stride(offset, index)
        return stride is not None and (stride in (0, 1) or is_flag(stride))

    def on_axes(self, size: Size, axes: Sequence[Axis] | None = None) -> Size:
        """The size with 0 for each index but those of the axes. One that was dropped or merged is always 0."""
        stopped = set(self.indices).difference(axis.symbol for axis in (self.axes if axes is None else axes))
        moved: Size = substitute(size, lambda symbol: 0 if symbol in stopped else symbol.size)
        return moved


def is_flag(size: Size) -> bool:
    """Whether it is made of bools, as is the stride of an axis that may be broadcast."""
    casts = [symbol.value.made_by(tensor.cast) if symbol.axis is None else None for symbol in symbols(size)]
    return [*terms(size).values()] == [1] and all(cast and cast.operands[0].dtype is bool_ for cast in casts)


def coefficient(size: Size, index: Symbol) -> Size:
    """What the index is multiplied by in the size."""
    return from_terms(
        {
            monomial[: monomial.index(index)] + monomial[monomial.index(index) + 1 :]: factor
            for monomial, factor in terms(size).items()
            if index in monomial
        }
    )


def _runs_on(size: Size, outer: Axis, inner: Axis) -> bool:
    step = coefficient(size, inner.symbol)
    is_linear = not {outer.symbol, inner.symbol} & set(symbols(step))
    return is_linear and coefficient(size, outer.symbol) == step * inner.extent
