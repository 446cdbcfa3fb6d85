"""Any kernel as vector loops: parallel axes outside, reduced axes inside, and the vector axis last of its kind."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from tfc.backends.llvm.code import Int, Reg, Unit
from tfc.backends.llvm.emit.elementwise import from_memory, memory_type, to_memory
from tfc.backends.llvm.kernels import access
from tfc.backends.llvm.kernels.accumulate import Accumulator, combine
from tfc.backends.llvm.kernels.body import VectorBody
from tfc.backends.llvm.kernels.frame import Extra, Frame, Kernel
from tfc.backends.llvm.kernels.turning import Turning
from tfc.dialects import kernel
from tfc.dialects.core import Op, Size, f64, product
from tfc.dialects.core.sizes import divide_exactly, typical
from tfc.dialects.kernel import Axis, Nest, Store
from tfc.dialects.kernel.groups import cover, row_counts
from tfc.lowering import tuning


def build_loops(unit: Unit, nest: Nest, rows: Size | None) -> Kernel:
    """A kernel that is in no group is cut into rows along its first axis."""
    return _Loops(unit, nest, (row_counts(nest.op) or [1])[0] if rows is None else rows).build()


class _Loops:
    def __init__(self, unit: Unit, nest: Nest, rows: Size) -> None:
        self.nest, self.isa, self.rows = nest, unit.target.isa, rows
        self.cut, self.scale = cover(tuple(axis.extent for axis in nest.axes), rows) or (0, 1)
        """The rows are cut from so many leading axes, of whose points they each have `scale`."""
        self.frame = Frame(unit, nest)
        self.code = self.frame.code
        self.vector_axis, self.lanes, self.cost = self._choose_vectors()
        self.body = VectorBody(self.frame, nest, self.vector_axis.symbol if self.vector_axis else None)
        self.turning = self._turning(self.vector_axis)
        across = self.turning and self.turning.across
        self.order = sorted(nest.axes, key=lambda axis: (axis.is_reduced, axis is self.vector_axis, axis is across))
        self.outer = sum(not axis.is_reduced for axis in nest.axes)
        self.ranges: dict[Axis, tuple[Int, Int]] = {}
        self.ragged: set[Axis] = set()
        """Axes whose range may not be a whole number of vectors, whatever their extent."""
        self.part: Int | None = None

        count = product(axis.extent for axis in self.order[self.outer :])
        sums = self.lanes if self.vector_axis and self.vector_axis.is_reduced else 1
        is_short = isinstance(count, int) and count <= tuning.SHORT_SUM * sums
        reductions = [
            store
            for store in nest.stores
            if store.combine == kernel.DOT or not (nest.updates or store.combine == "set")
        ]
        self.accumulators = [Accumulator.of(store, is_short) for store in reductions]
        self.short_accumulators = [Accumulator.of(store, is_short=True) for store in reductions]
        # With no wider type to fall back on, an f64 sum is cut into short ones along every axis.
        self.has_long_f64_sum = not is_short and any(
            each.is_sum and each.dtype is f64 for each in self.short_accumulators
        )
        self.direct = [store for store in nest.stores if store not in reductions]

    def _choose_vectors(self) -> tuple[Axis | None, int, float]:
        """The axis, the lanes, and the instructions for each point, that cost least."""
        nest = self.nest
        arithmetic, widest = nest.arithmetic, nest.widest
        offsets = [load.attrs["at"] for load in nest.loads] + [store.offset for store in nest.stores]
        best: tuple[Axis | None, int, float] = (None, 0, (arithmetic + len(offsets)) * 0.8)
        for axis in reversed(nest.axes[max(self.cut - 1, 0) :]):
            if not self._can_vectorise(axis):
                continue
            lanes, extent = self.isa.vector_bytes // widest, max(typical(axis.extent), 1)
            while lanes > 2 and lanes // 2 >= extent:
                lanes //= 2
            turning = self._turning(axis)
            while turning and lanes > typical(turning.across.extent):
                lanes //= 2
            each = arithmetic + len(offsets) + self._cost_of_strides(axis, lanes, turning)
            cost = (each * -(-extent // lanes) + (8 if axis.is_reduced else 2)) / extent
            if cost < best[2]:
                reduces_columns = not axis.is_reduced and any(other.is_reduced for other in nest.axes)
                for _ in range(2):
                    lanes *= 2 if reduces_columns and each <= tuning.WIDE_BODY and extent % (2 * lanes) == 0 else 1
                best = (axis, lanes, cost)
        return best

    def _turning(self, axis: Axis | None) -> Turning | None:
        return Turning.find(self.nest, axis, self.nest.axes[max(self.cut - 1, 0) :]) if axis else None

    def _cost_of_strides(self, axis: Axis, lanes: int, turning: Turning | None) -> float:
        """What the loads and stores that do not run along memory add for each vector."""
        nest, scattered = self.nest, tuning.GATHER_COST * lanes / 16

        def cost(load: Op) -> float:
            stride = nest.stride(load.attrs["at"], axis.symbol)
            if turning and load in turning.loads:
                return tuning.TURNING_COST
            is_shuffled = load.definition is kernel.load and stride in tuning.SHUFFLED_STRIDES
            return (
                0
                if nest.is_contiguous(load.attrs["at"], axis.symbol)
                else 2 * typical(stride or 0)
                if is_shuffled
                else scattered
            )

        stores = sum(nest.stride(store.offset, axis.symbol) not in (0, 1) for store in nest.stores)
        return sum(map(cost, nest.loads)) + stores * scattered

    def _can_vectorise(self, axis: Axis) -> bool:
        if axis.is_parallel or axis.is_reduced:
            return True
        # Overlapping windows may be summed in any order, and a fixed step never meets the same element twice.
        (store,) = self.nest.stores
        stride = self.nest.stride(store.offset, axis.symbol)
        shape = store.result.shape
        steps = (divide_exactly(stride, product(shape[at + 1 :])) for at in range(len(shape)) if stride)
        return store.combine == "add" and any(isinstance(step, int) for step in steps)

    def build(self) -> Kernel:
        nest, frame = self.nest, self.frame
        self.ranges = {axis: (0, frame.size(axis.extent)) for axis in nest.axes}
        kept = product(axis.extent for axis in self.order[: self.outer])
        is_long = typical(nest.points) * self.cost >= tuning.PARTIAL_WORK / 4 and not nest.updates
        if (
            nest.axes
            and nest.axes[0].is_reduced
            and is_long
            and isinstance(kept, int)
            and kept <= tuning.MAX_PARTIAL_RESULTS
        ):
            return self._in_parts(kept)

        cut, scale = nest.axes[: self.cut], frame.size(self.scale)
        shared = next((axis for axis in nest.axes[self.cut :] if axis.is_parallel), None) if scale == 1 else cut[-1]
        bounds = self.code.mul(frame.first_row, scale), self.code.mul(frame.end_row, scale)
        in_vectors = [self.vector_axis, self.turning and self.turning.across]
        width = self.lanes if shared and shared in in_vectors else 1
        if self.scale != 1:
            bounds = frame.share(*bounds, width)
        elif shared:
            self.ranges[shared] = frame.share(*self.ranges[shared], width)
        if cut and any(divide_exactly(size, self.lanes or 1) is None for size in (self.scale, cut[-1].extent)):
            self.ragged.add(cut[-1])

        def one_run(line: Int, start: Int, stop: Int) -> None:
            self.ranges[cut[-1]] = start, stop
            for depth, axis in enumerate(cut[:-1], 1):
                self.body.enter(axis.symbol, [inner.symbol for inner in self.order[depth:]])
            self._parallel(len(cut) - 1)

        if cut:
            self.body.enter(None, [axis.symbol for axis in self.order])
            frame.runs(cut, *bounds, one_run)
        else:
            self._nest()
        columns = self.scale if self.scale != 1 else shared.extent if shared else 1
        grain = tuning.TURNED_GRAIN if self.turning and self.scale == 1 and cut and cut[-1] in in_vectors else 1
        return Kernel(frame.close(), tuple(frame.slots), self.rows, nest.points, self.cost, columns, width, grain)

    def _in_parts(self, kept: int) -> Kernel:
        """Cuts the first axis into parts, each with results of its own, which a second function combines."""
        frame, code, axis = self.frame, self.code, self.nest.axes[0]
        width, extent = self.lanes if axis is self.vector_axis else 1, frame.size(axis.extent)
        length = code.mul(code.div_up(code.div_up(extent, width), frame.slot(Extra.PARTS, "i64")), width)

        def one_part(part: Reg) -> None:
            start = code.min(code.mul(part, length), extent)
            self.part, self.ranges[axis] = part, (start, code.min(code.add(start, length), extent))
            self._nest()

        self.kept = kept
        code.loop(frame.first_row, frame.end_row, one_part)
        function, finish = frame.close(), self._finish()
        whole = Kernel(function, tuple(frame.slots), 1, self.nest.points, self.cost)
        return replace(whole, finish=finish, partial_bytes=8 * kept * len(self.accumulators))

    def _partials(self, frame: Frame, part: Int, number: int) -> Reg:
        code = frame.code
        row = code.add(code.mul(part, len(self.accumulators)), number)
        return code.offset(frame.slot(Extra.PARTIALS, "ptr"), "i64", code.mul(row, self.kept))

    def _finish(self) -> Reg:
        frame = Frame(self.code.unit, self.nest, self.frame.slots)
        code = frame.code

        def one_result(at: Reg) -> None:
            def add_part(part: Reg, *totals: Reg) -> list[Reg]:
                merged = []
                for number, (accumulator, total) in enumerate(zip(self.accumulators, totals)):
                    element = memory_type(accumulator.dtype)
                    partial = code.load(element, code.offset(self._partials(frame, part, number), element, at))
                    merged.append(accumulator.merge(code, total, from_memory(code, partial, accumulator.dtype)))
                return merged

            starts = [accumulator.identity(code, 0) for accumulator in self.accumulators]
            for accumulator, total in zip(
                self.accumulators, code.loop(0, frame.slot(Extra.PARTS, "i64"), add_part, starts)
            ):
                result = accumulator.store.result
                stored = to_memory(code, accumulator.result(code, total), result.dtype)
                code.store(stored, code.offset(frame.data(result), stored.type, at))

        code.loop(0, self.kept, one_result)
        return frame.close()

    def _nest(self) -> None:
        self.body.enter(None, [axis.symbol for axis in self.order])
        self._parallel(0)

    def _parallel(self, depth: int) -> Sequence[Reg]:
        if self.turning and depth == self.outer - 2:
            self._in_squares(self.turning)
        if depth < self.outer:
            return self._loop(depth, [], lambda _: self._parallel(depth + 1))
        across = self.vector_axis is not None and self.vector_axis.is_reduced
        starts = [each.identity(self.code, self.lanes if across else self.body.lanes) for each in self.accumulators]
        for number, (accumulator, total) in enumerate(zip(self.accumulators, self._reduced(depth, starts))):
            self._store_total(number, accumulator, accumulator.across_lanes(self.code, total) if across else total)
        return []

    def _in_squares(self, turning: Turning) -> None:
        """Runs as much of the last two axes as whole squares cover, and leaves the rest in their range."""
        code, body, (start, stop) = self.code, self.body, self.ranges[turning.across]
        along, (first, end) = turning.along, self.ranges[turning.along]
        whole = code.sub(stop, code.rem(code.sub(stop, start), self.lanes))

        def one_band(top: Reg) -> None:
            bottom = code.min(code.add(top, tuning.TURNED_BAND), whole)

            def one_line(index: Reg) -> None:
                self.frame.indices[turning.across.symbol] = index
                body.enter(turning.across.symbol, ())
                self._point([], [])

            def one_vector(index: Reg) -> None:
                self.frame.indices[along.symbol] = index
                body.enter(along.symbol, [turning.across.symbol])
                if body.lanes:
                    turning.squares(body, top, bottom, end, lambda: self._point([], []))
                else:
                    code.loop(top, bottom, one_line)

            body.loop(first, end, self.lanes, 1 if along in self.ragged else along.extent, one_vector)

        code.loop(start, whole, one_band, step=tuning.TURNED_BAND)
        self.ranges[turning.across] = whole, stop

    def _reduced(self, depth: int, totals: Sequence[Reg]) -> Sequence[Reg]:
        if depth == len(self.order):
            return self._point(self.accumulators, totals)
        if self.has_long_f64_sum or (depth == len(self.order) - 1 and self.accumulators != self.short_accumulators):
            return self._in_blocks(depth, totals)
        return self._loop(depth, totals, lambda inner: self._reduced(depth + 1, inner))

    def _in_blocks(self, depth: int, totals: Sequence[Reg]) -> Sequence[Reg]:
        """A long sum is made of short ones, and only those are added up in f64."""
        axis, code, is_last = self.order[depth], self.code, depth == len(self.order) - 1
        short = self.short_accumulators if is_last else self.accumulators
        start, stop = self.ranges[axis]
        length = tuning.SHORT_SUM * (self.lanes if axis is self.vector_axis else 1)

        def inside(totals: Sequence[Reg]) -> Sequence[Reg]:
            return self._point(short, totals) if is_last else self._reduced(depth + 1, totals)

        def block(first: Reg, *totals: Reg) -> list[Reg]:
            self.ranges[axis] = first, code.min(code.add(first, length), stop)
            starts = [each.identity(code, total.lanes) for each, total in zip(short, totals)]
            sums = self._loop(depth, starts, inside)
            return [long.absorb(code, *parts) for long, *parts in zip(self.accumulators, totals, sums)]

        totals = code.loop(start, stop, block, totals, length)
        self.ranges[axis] = start, stop
        return totals

    def _point(self, accumulators: Sequence[Accumulator], totals: Sequence[Reg]) -> Sequence[Reg]:
        for store in self.direct:
            self._store(store, store.combine, self.body.value(store.values[0]))
        following = []
        for accumulator, total in zip(accumulators, totals):
            added = accumulator.add(self.code, total, [self.body.lanes_of(value) for value in accumulator.store.values])
            is_masked = self.body.mask and self.order[-1] is self.vector_axis and self.order[-1].is_reduced
            following.append(self.code.select(self.body.mask, added, total) if self.body.mask and is_masked else added)
        return following

    def _store(self, store: Store, how: str, value: Reg) -> None:
        if how != "set":
            value = combine(self.code, how, store.result.dtype, self.body.load(store.result, store.offset), value)
        self.body.store(store.result, store.offset, value)

    def _store_total(self, number: int, accumulator: Accumulator, total: Reg) -> None:
        store = accumulator.store
        if self.part is None:
            self._store(store, "add" if self.nest.updates else "set", accumulator.result(self.code, total))
            return
        partials = self._partials(self.frame, self.part, number)
        address, lanes = self.body.address(partials, memory_type(accumulator.dtype), store.offset)
        access.store(
            self.code, to_memory(self.code, total, accumulator.dtype), address, self.body.mask if lanes else None
        )

    def _is_tiny(self, depth: int) -> bool:
        """Whether the loops from here inwards, such as those over a pooling window, are better written out."""
        inner = self.order[depth:]
        trips = product(axis.extent for axis in inner if axis is not self.vector_axis)
        is_short = self.vector_axis not in inner or self.vector_axis.extent == self.lanes
        return is_short and isinstance(trips, int) and trips * len(self.nest.ops) <= tuning.MAX_UNROLLED_OPS

    def _loop(
        self, depth: int, carried: Sequence[Reg], inside: Callable[[Sequence[Reg]], Sequence[Reg]]
    ) -> Sequence[Reg]:
        axis, code, body = self.order[depth], self.code, self.body
        start, stop = self.ranges[axis]

        def trip(index: Int, *values: Reg) -> Sequence[Reg]:
            self.frame.indices[axis.symbol] = index
            body.enter(axis.symbol, [inner.symbol for inner in self.order[depth + 1 :]])
            return inside(values)

        if axis is not self.vector_axis and isinstance(stop, int) and start == 0 and self._is_tiny(depth):
            for index in range(stop):
                carried = trip(index, *carried)
            return carried
        if axis is not self.vector_axis:
            return code.loop(start, stop, trip, carried)
        return body.loop(start, stop, self.lanes, 1 if axis in self.ragged else axis.extent, trip, carried)
