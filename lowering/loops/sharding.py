"""Where the rows of a batch never meet, runs whole loops on shares of the rows, one share to a thread.

The loop, the ops around it that keep the rows apart, and its reverse loop too, go into one parallel `scf.for`. So
threads meet once, not in every trip, and tapes stay in one core's cache. Sums over the rows, such as a weight's
gradient, are made for each share and added up afterwards. The number of shares depends on the sizes alone.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from tfc.dialects import func, kernel, scf, tensor
from tfc.dialects.core import (
    UNKNOWN,
    Attrs,
    Function,
    Op,
    Region,
    Rewriter,
    Shape,
    Size,
    Symbol,
    TensorType,
    Value,
    as_size,
)
from tfc.dialects.core.sizes import divide_exactly, symbols, typical
from tfc.lowering.loops.batches import Batch

MAX_SEARCHES = 8
MAX_SHARES = 64
SHARE_ROWS = 16
SHARE_ELEMENTS = 512
"""A share has at least this many rows and elements of the carry."""
HALVED_FRACTION = 4
"""But a batch is halved from this fraction of a share. Else threads meet in each trip: slow on distant cores."""
MAX_SHARED_ELEMENTS = 1 << 19
"""Each share packs the weights for itself. Past this size it is better that the threads split each product."""


def shard_loops(function: Function) -> Function:
    seen = 0
    for _ in range(MAX_SEARCHES):
        loops = [loop for op in function.body.ops if (loop := scf.Loop.of(op)) and not scf.is_parallel(op)]
        if seen >= len(loops):
            break
        if segment := _find_segment(function, loops[seen]):
            function = _Sharder(segment).function(function)
        else:
            seen += 1
    return function


class _Segment:
    """Sorts the function's top-level ops into those that run on shares, those that must follow, and the rest."""

    def __init__(self, function: Function, loop: scf.Loop, seed: Value, axis: int) -> None:
        body = function.body
        self.batch = batch = Batch(body, seed, axis)
        self.grain = max(SHARE_ROWS, SHARE_ELEMENTS * typical(batch.size) // max(typical(seed.type.leaf.count), 1))
        admitted = {op for op in body.ops if self._admits(op)}
        before = self._needed_first(body.ops, loop.op, admitted)
        self.inside: list[Op] = []
        self.after: list[Op] = []
        self.shared: set[Value] = set()
        late: set[Value] = set()
        is_closed = False
        for op in body.ops:
            follows = not self.shared.isdisjoint(op.inputs)
            is_late = not late.isdisjoint(op.inputs) or (is_closed and (op.can_fail or op.has_effects))
            if op in before or not (follows or is_late or batch.touches(op)):
                continue
            if op in admitted and not is_late and (follows or self._has_rows(op)):
                self.inside.append(op)
                self.shared.update(op.results)
            elif follows or is_late:
                self.after.append(op)
                late.update(op.results)
                is_closed |= op.has_effects
        used_later = dict.fromkeys([*(value for op in self.after for value in op.inputs), *body.results])
        self.results = [value for value in used_later if value in self.shared]
        self.captured = [v for v in dict.fromkeys(v for op in self.inside for v in op.inputs) if v not in self.shared]

    def _admits(self, op: Op) -> bool:
        takes_sum = not self.batch.partial.isdisjoint(op.inputs)
        is_for_later = func.uses_variable(op) or op.definition is tensor.assertion or scf.is_parallel(op)
        return not takes_sum and not is_for_later and self.batch.admits(op)

    def _has_rows(self, op: Op) -> bool:
        return any(value in self.batch.places for value in (*op.operands, *op.results))

    @staticmethod
    def _needed_first(ops: Sequence[Op], loop: Op, admitted: set[Op]) -> set[Op]:
        """What the loop needs and a share cannot compute, with all that that needs in turn."""
        needed, whole, before = set(loop.inputs), set[Value](), set[Op]()
        for op in reversed(ops[: ops.index(loop)]):
            is_needed = op.has_effects or not needed.isdisjoint(op.results)
            if is_needed and (op not in admitted or not whole.isdisjoint(op.results)):
                before.add(op)
                whole.update(op.inputs)
            needed.update(op.inputs if is_needed else ())
        return before

    @property
    def is_sound(self) -> bool:
        """Lists are one thread's own, and a share's sizes mean nothing outside it."""
        sizes = [self.batch.size, *(size for value in self.results for size in value.shape)]
        nested = [inner for op in self.inside for region in op.regions for inner in region.walk()]
        touched = {value for op in (*self.inside, *nested) for value in (*op.operands, *op.results)}
        return (
            not any(value.is_list for value in self.results)
            and not any(value.is_list and (not value.op or value.op.operands) for value in self.captured)
            and not any(
                symbol.value in self.shared or symbol.value.op in self.after
                for size in sizes
                for symbol in symbols(size)
            )
            and all(self.is_whole_rows(value) for value in self.batch.places if value in touched)
        )

    def is_whole_rows(self, value: Value) -> bool:
        axis, inner = self.batch.places[value]
        return divide_exactly(value.shape[axis], self.batch.size * inner) is not None

    @property
    def pays(self) -> bool:
        weights = [value for value in self.captured if value not in self.batch.places and not value.is_list]
        is_light = sum(typical(value.type.leaf.count) for value in weights) <= MAX_SHARED_ELEMENTS
        return is_light and not (isinstance(self.batch.size, int) and self.batch.size < self.grain // HALVED_FRACTION)


def _patches_a_variable(loop: scf.Loop) -> bool:
    """Shares would copy the whole of it, where the loop costs only the rows that it writes."""
    pairs = zip(loop.initial, loop.yields)
    return any(first.made_by(func.read_op) and last.op and last.op.definition.writes for first, last in pairs)


def _find_segment(function: Function, loop: scf.Loop) -> _Segment | None:
    if _patches_a_variable(loop):
        return None
    carries = [value for value in loop.initial if value.rank and not value.is_list]
    candidates = dict.fromkeys((value.shape[axis], axis) for axis in (0, 1) for value in carries if axis < value.rank)
    for size, axis in list(candidates)[:4]:
        seed = next(value for value in carries if value.shape[axis : axis + 1] == (size,))
        if size in (0, 1) or not seed.dtype.is_float:
            continue
        segment = _Segment(function, loop, seed, axis)
        if loop.op in segment.inside and segment.is_sound and segment.pays:
            return segment
    return None


class _Sharder(Rewriter):
    def __init__(self, segment: _Segment) -> None:
        super().__init__()
        self.segment, self.batch = segment, segment.batch
        self.held_back = {*segment.inside, *segment.after}

    def inline(self, region: Region, *arguments: Value) -> list[Value]:
        if region.depth:
            return super().inline(region, *arguments)
        self.bind(region.arguments, arguments)
        for op in region.ops:
            if op not in self.held_back:
                self.visit(op)
        with self.builder.at(next(op.location for op in self.segment.inside if op.regions)):
            self.parallel_loop()
        for op in self.segment.after:
            self.visit(op)
        return [self.value(result) for result in region.results]

    def share_count(self, rows: Size) -> Size:
        """A power of two, so that it divides well among threads."""
        builder, grain = self.builder, self.segment.grain
        total, count = builder.size(rows), builder.size(1)
        for shares in (2**power for power in range(1, int(math.log2(MAX_SHARES)) + 1)):
            count = tensor.select(total >= (grain // HALVED_FRACTION if shares == 2 else grain * shares), shares, count)
        return as_size(tensor.maximum(count, 1))

    def layout(self, value: Value, rows: Size) -> Shape:
        """The shape of a value that holds rows, with the batch as an axis of its own: the one after `place.axis`."""
        (axis, inner), shape = self.batch.places[value], value.shape
        outer = divide_exactly(shape[axis], self.batch.size * inner)
        assert outer is not None
        return (*map(self.size, (*shape[:axis], outer)), rows, *map(self.size, (inner, *shape[axis + 1 :])))

    def parallel_loop(self) -> None:
        builder, places, results = self.builder, self.batch.places, self.segment.results
        rows = self.size(self.batch.size)
        count = self.share_count(rows)
        shapes = [self.layout(v, rows) if v in places else (count, *map(self.size, v.shape)) for v in results]
        types = [TensorType(value.dtype, shape) for value, shape in zip(results, shapes)]
        empty = [builder.emit(kernel.allocate, (), {"type": type})[0] for type in types]

        def one_share(index: Value, *wholes: Value) -> list[Value]:
            start, stop = (
                tensor.compute_size(builder, tensor.floordiv, rows * (as_size(index) + end), count) for end in (0, 1)
            )
            share = _Share(self, start, tensor.compute_size(builder, tensor.maximum, stop - start, 0))
            return [share.write(whole, value, as_size(index)) for whole, value in zip(wholes, results)]

        bounds = [builder.size(0), builder.size(count)]
        for value, whole in zip(results, builder.emit(scf.for_op, [*bounds, *empty], {"parallel": True}, [one_share])):
            if value in places:
                self.bind([value], [tensor.reshape(whole, shape=map(self.size, value.shape))])
            else:
                is_sum = value in self.batch.partial
                self.bind([value], [tensor.reduce_sum(whole, axes=[0]) if is_sum else tensor.row(whole, 0)])


class _Share(Rewriter):
    """Copies the segment for `rows` rows from `start`."""

    def __init__(self, whole: _Sharder, start: Size, rows: Size) -> None:
        super().__init__(whole.builder)
        self.whole, self.places, self.start, self.rows = whole, whole.batch.places, start, rows
        for value in whole.segment.captured:
            if not value.is_list:
                is_cut = value in self.places and whole.segment.is_whole_rows(value)
                self.values[value] = self.read(value) if is_cut else whole.value(value)
        for op in [
            *(value.op for value in whole.segment.captured if value.is_list and value.op),
            *whole.segment.inside,
        ]:
            self.visit(op)

    def symbol(self, old: Symbol) -> Size:
        """The batch's own size keeps its meaning, as in the divisor of a mean."""
        is_outer = not old.value.region.depth and old.value not in self.whole.segment.shared
        return self.whole.symbol(old) if is_outer else super().symbol(old)

    def local_shape(self, value: Value) -> Shape:
        (axis, inner), shape = self.places[value], value.shape
        outer = divide_exactly(shape[axis], self.whole.batch.size * inner)
        assert outer is not None
        share = self.size(outer * inner) * self.rows
        return (*map(self.known, shape[:axis]), share, *map(self.known, shape[axis + 1 :]))

    def known(self, size: Size) -> Size:
        return size if size == UNKNOWN else self.size(size)

    def attrs(self, op: Op) -> Attrs:
        attrs = dict(super().attrs(op))
        for result in (result for result in op.results if result in self.places and not op.regions):
            for name in (name for name, kind in op.definition.attributes.items() if kind.is_shape):
                shape = self.local_shape(result)
                attrs[name] = shape if isinstance(attrs[name], tuple) else attrs[name].with_shape(shape)
        return attrs

    def read(self, value: Value) -> Value:
        split = tensor.reshape(
            self.whole.value(value), shape=self.whole.layout(value, self.size(self.whole.batch.size))
        )
        part = tensor.slice_axis(split, self.places[value].axis + 1, self.start, self.rows)
        return tensor.reshape(part, shape=self.local_shape(value))

    def write(self, whole: Value, value: Value, index: Size) -> Value:
        if value not in self.places:
            return tensor.update_row(whole, index, self.value(value))
        starts = [self.start if axis == self.places[value].axis + 1 else 0 for axis in range(whole.rank)]
        return tensor.update(
            whole, tensor.reshape(self.value(value), shape=self.whole.layout(value, self.rows)), starts=starts
        )
