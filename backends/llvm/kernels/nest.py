"""A kernel op as a loop nest: its loops, merged where they can be, and the offsets that it loads and stores at."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tfc.dialects import kernel, tensor
from tfc.dialects.core import Op, Size, Symbol, Value, as_size, product
from tfc.dialects.core.sizes import from_terms, symbols, terms, typical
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


class Nest:
    def __init__(self, op: Op) -> None:
        self.op = op
        (self.body,) = op.regions
        self.updates = op.definition is kernel.update
        self.indices = [symbols(as_size(argument))[0] for argument in self.body.arguments]
        self.stores = self._stores()
        self.ops = self._needed_ops()
        self.loads = [op for op in self.ops if op.definition is kernel.load]
        self.dependence = self._dependence()
        self.axes = [axis for axis in self._axes() if axis.extent != 1]
        first = self.axes[0] if self.axes and self.axes[0].is_parallel else None
        self.rows: Size = first.extent if first else 1
        """The extent of the first axis before any merging, if it is parallel. Neighbouring kernels share it."""
        self.row_symbol = first and first.symbol
        self.row_scale: Size = 1
        """How many points of the merged first axis make a row."""
        self._merge_axes()

    def _stores(self) -> list[Store]:
        op, yielded, index = self.op, self.body.results, tuple(symbol.size for symbol in self.indices)
        if self.updates:
            return [Store(op.result, tuple(yielded[:-1]), op.attrs["combine"], as_size(yielded[-1]))]
        kept = tuple(at for axis, at in enumerate(index) if axis not in op.attrs["reduced"])
        return [
            Store(
                result,
                tuple(yielded) if how == kernel.DOT else (value,),
                how,
                flat_index(index if how == "set" else kept, result.shape),
            )
            for result, value, how in zip(op.results, yielded, op.attrs["combine"])
        ]

    def _needed_ops(self) -> list[Op]:
        needed = {value for store in self.stores for value in store.values}
        needed.update(symbol.value for store in self.stores for symbol in symbols(store.offset))
        for op in reversed(self.body.ops):
            if op.result in needed:
                needed.update(op.inputs)
        return [op for op in self.body.ops if op.result in needed]

    def _dependence(self) -> dict[Value, frozenset[Symbol]]:
        """The indices that each value of the body varies with."""
        found = {symbol.value: frozenset([symbol]) for symbol in self.indices}
        for op in self.ops:
            found[op.result] = frozenset().union(*(found.get(value, ()) for value in op.inputs))
        return found

    def _axes(self) -> list[Axis]:
        attrs, is_dot = self.op.attrs, self.stores[0].combine == kernel.DOT
        axes = []
        for position, (symbol, extent) in enumerate(zip(self.indices, attrs["extents"])):
            if self.updates:
                is_reduced = is_dot and not self.varies(self.stores[0].offset, symbol)
                axes.append(Axis(symbol, extent, is_reduced, position in attrs["disjoint"]))
            else:
                is_reduced = position in attrs["reduced"]
                axes.append(Axis(symbol, extent, is_reduced, not is_reduced))
        if not is_dot:
            return axes

        def by_stride(axis: Axis) -> int:
            return -sum(typical(self.stride(load.attrs["at"], axis.symbol) or 0) for load in self.loads)

        return [axis for axis in axes if not axis.is_reduced] + sorted((a for a in axes if a.is_reduced), key=by_stride)

    def _merge_axes(self) -> None:
        """Two loops are one if stepping the outer equals running off the end of the inner, for every use."""
        used = [value for op in self.ops for value in op.operands] + [v for store in self.stores for v in store.values]
        sizes = {as_size(value) for value in used if value in self.body.arguments}
        sizes.update(store.offset for store in self.stores)
        sizes.update(load.attrs["at"] for load in self.loads)
        sizes.update(op.attrs["value"] for op in self.ops if op.definition is tensor.size)
        merged = self.axes[:1]
        for inner in self.axes[1:]:
            outer = merged[-1]
            same_kind = (outer.is_reduced, outer.is_parallel) == (inner.is_reduced, inner.is_parallel)
            if (
                same_kind
                and (inner.is_reduced or inner.is_parallel)
                and all(_runs_on(size, outer, inner) for size in sizes)
            ):
                merged[-1] = replace(inner, extent=outer.extent * inner.extent)
                self.row_scale *= inner.extent if len(merged) == 1 else 1
            else:
                merged.append(inner)
        self.axes = merged

    @property
    def points(self) -> Size:
        return product(axis.extent for axis in self.axes)

    def varies(self, size: Size, index: Symbol) -> bool:
        return any(index in self.dependence.get(symbol.value, ()) for symbol in symbols(size))

    def stride(self, offset: Size, index: Symbol) -> Size | None:
        """How far `offset` moves for a step of the index, if that is the same everywhere."""
        if any(symbol is not index and self.varies(symbol.size, index) for symbol in symbols(offset)):
            return None
        stride = _coefficient(offset, index)
        return None if any(symbol.value.region is self.body for symbol in symbols(stride)) else stride

    def stays_in_its_row(self, value: Value, offset: Size) -> bool:
        """Whether row r of the kernel touches only the r-th of `rows` equal parts of `value`."""
        stride = self.stride(offset, self.row_symbol) if self.row_symbol else None
        return stride is not None and stride * self.rows == value.type.leaf.count


def _coefficient(size: Size, index: Symbol) -> Size:
    return from_terms(
        {
            monomial[: monomial.index(index)] + monomial[monomial.index(index) + 1 :]: factor
            for monomial, factor in terms(size).items()
            if index in monomial
        }
    )


def _runs_on(size: Size, outer: Axis, inner: Axis) -> bool:
    step = _coefficient(size, inner.symbol)
    is_linear = not {outer.symbol, inner.symbol} & set(symbols(step))
    return is_linear and _coefficient(size, outer.symbol) == step * inner.extent
