"""Works backwards through a function to find how each tensor is read, and so which must be in memory."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from tfc.dialects import kernel, scf, tensor
from tfc.dialects.core import Op, Region, Shape, Size, Symbol, Value, bool_, i32
from tfc.dialects.core.sizes import divide_exactly, typical
from tfc.dialects.tensor.contraction import labels
from tfc.dialects.tensor.layout import flat_index, split_groups
from tfc.lowering import tuning

MAX_PROLOGUE = 3


@dataclass
class Demand:
    """How a value is read, by the ops that use it and through the views of it."""

    readers: int = 0
    whole_readers: int = 0
    """Those that read all of it, as opposed to a slice."""
    in_memory: bool = False
    repeated: bool = False
    """An element is read many times: under a broadcast, by a window, or in each trip of a loop."""
    by_strides: int = 0
    """The readers that are contractions, for which each element must be a plain load."""
    prologues: int = 0
    dequantisers: int = 0
    """Those of them that can widen it as they load; and those that can also shift and scale it."""
    windowed: bool = False
    needs_padding: bool = False
    """A window slides over it; and a contraction reads it that could not tell its border from its interior."""
    last_read: int = -1
    overwritten_at: int | None = None
    """The places, in the function's order, of the last op to read it and the first that may update it in place."""

    def outlasts(self, source: Demand) -> bool:
        """Whether this value would still be waiting to read the source when that is written."""
        return source.overwritten_at is not None and source.overwritten_at <= self.last_read


def is_view(op: Op) -> bool:
    return op.definition.locate is not None and not op.definition.writes


def is_elementwise(op: Op) -> bool:
    return isinstance(op.definition, tensor.Elementwise)


def keeps_order(op: Op) -> bool:
    return op.definition in (tensor.reshape, tensor.expect)


def needs_flat_operand(op: Op) -> bool:
    return op.definition is tensor.reshape and split_groups(op.operands[0].shape, op.result.shape) is None


def run_start(op: Op) -> Size | None:
    """For a view that is one unbroken run of its operand's elements, where the run starts."""
    if keeps_order(op):
        return 0 if op.operands[0].rank else None
    if op.definition is not tensor.slice or not op.definition.locate:
        return None
    shape, source = op.result.shape, op.operands[0].shape
    index: Shape = tuple(0 if size == 1 else Symbol().size for size in shape)
    start = flat_index(op.attrs["starts"], source)
    offset = flat_index(op.definition.locate(op, index, lambda value, at: 0), source)
    return start if offset - start == flat_index(index, shape) else None


def margin_of(op: Op) -> Value | None:
    """For a write that only puts a margin round a tensor, the scalar or constant in that margin."""
    if op.definition is not tensor.update or op.attrs["combine"] != "set" or set(op.attrs["steps"]) - {1}:
        return None
    target = op.operands[0]
    if (spread := target.made_by(tensor.broadcast)) and not spread.operands[0].rank:
        return spread.operands[0]
    return target if target.constant is not None and tensor.uniform(target) is not None else None


def padding_of(op: Op) -> Value | None:
    """The same, if the margin is round an image with enough channels."""
    if not (fill := margin_of(op)) or not op.result.rank:
        return None
    whole, own = (operand.shape[-1] for operand in op.operands)
    return fill if own == whole and typical(own) >= tuning.MIN_UNPADDED_CHANNELS else None


def _is_convolved(operand: Value, word: str, kept: str) -> bool:
    """Whether the operand is windows that the contraction sums over."""
    widened = operand.made_by(tensor.cast)
    window = (widened.operands[0] if widened else operand).made_by(tensor.window)
    return window is not None and set(word[window.operands[0].rank :]).isdisjoint(kept)


def _narrow_source(op: Op, depth: int = MAX_PROLOGUE) -> Value | None:
    """If the op widens a tensor, or shifts or scales one that is widened, the operand that leads to that tensor."""
    if op.definition is tensor.cast:
        (source,) = op.operands
        is_narrow = source.dtype.bytes < op.result.dtype.bytes and source.dtype is not bool_
        return (
            source
            if source.rank and (is_narrow or (depth and source.op and _narrow_source(source.op, depth - 1)))
            else None
        )
    whole = [operand for operand in op.operands if operand.shape == op.result.shape]
    if not depth or op.definition not in (tensor.add, tensor.sub, tensor.mul) or len(whole) != 1 or not whole[0].op:
        return None
    return whole[0] if _narrow_source(whole[0].op, depth - 1) else None


def _underlying(value: Value) -> Value:
    while value.op and keeps_order(value.op):
        value = value.op.operands[0]
    return value


class Demands:
    def __init__(self, body: Region) -> None:
        self.of: dict[Value, Demand] = defaultdict(Demand)
        self.aliases: dict[Op, Size] = {}
        """The views that share their operand's memory, each with its start."""
        self.paddings: dict[Op, Value] = {}
        """The margins that are never written, since each load tests for them; each with its fill."""
        self.prologues: set[Op] = set()
        """The ops that contractions do as they read a narrow operand."""
        self._places = {op: place for place, op in enumerate(body.walk())}
        self._place = 0
        self._region(body)

    def _region(self, region: Region) -> None:
        for result in region.results:
            self.of[result].in_memory = True
        for op in reversed(region.ops):
            for inner in op.regions:
                self._region(inner)
            self._place = self._places[op]
            self._op(op, region)

    def _op(self, op: Op, region: Region) -> None:
        if is_view(op):
            self._view(op, region)
        elif is_elementwise(op) and self._is_prologue(op):
            self._prologue(op, region)
        elif is_elementwise(op):
            for operand in op.operands:
                self._read(operand, region, repeated=operand.shape != op.result.shape)
        elif op.definition is tensor.contract:
            *words, kept = labels(op.attrs["spec"])
            for operand, word, other in zip(op.operands, words, reversed(words)):
                demand = self._read(operand, region, repeated=True)
                demand.by_strides += 1
                # A tile reads the operand that has the columns in vectors. It spreads the other's elements one by one.
                has_columns = kept[-1:] not in other
                demand.prologues += has_columns or (op.result.dtype is i32 and kept[-1:] not in word)
                demand.dequantisers += has_columns
                demand.needs_padding |= not _is_convolved(operand, word, kept)
        elif isinstance(op.definition, tensor.Reduction) or op.definition is tensor.concat:
            for operand in op.operands:
                self._read(operand, region)
        elif (fill := padding_of(op)) and self._skips_padding(self.of[op.result]):
            self.paddings[op] = fill
            self._read(op.operands[1], region, repeated=True).in_memory = True
        elif op.definition.writes:
            target, values, *indices = op.operands
            self._consume(target)
            self._read(values, region)
            for operand in indices:
                self._read(operand, region, repeated=operand.shape != values.shape)
        elif scf.Loop.of(op) or op.definition is kernel.store:
            for operand in op.operands:
                self._consume(operand)
        else:
            for operand in op.operands:
                self.of[operand].in_memory = True

    def _is_prologue(self, op: Op) -> bool:
        own = self.of[op.result]
        if own.in_memory or not 0 < own.by_strides == own.prologues or not (source := _narrow_source(op)):
            return False
        is_widening = op.definition is tensor.cast and source.dtype.bytes < op.result.dtype.bytes
        return is_widening or own.dequantisers == own.readers

    def _prologue(self, op: Op, region: Region) -> None:
        self.prologues.add(op)
        own, source = self.of[op.result], _narrow_source(op)
        for operand in op.operands:
            demand = self._read(operand, region, repeated=True)
            demand.last_read = max(demand.last_read, own.last_read)
            demand.by_strides += 1
            demand.needs_padding |= own.needs_padding
            if operand is source and own.dequantisers == own.readers:
                demand.prologues += 1
                demand.dequantisers += 1

    @staticmethod
    def _skips_padding(demand: Demand) -> bool:
        return demand.windowed and not (demand.in_memory or demand.needs_padding)

    def _read(self, value: Value, region: Region, repeated: bool = False) -> Demand:
        demand = self.of[value]
        demand.last_read = max(demand.last_read, self._place)
        demand.readers += 1
        demand.whole_readers += 1
        demand.repeated |= repeated or value.region is not region
        return demand

    def _consume(self, value: Value) -> None:
        self.of[value].in_memory = True
        self.of[_underlying(value)].overwritten_at = self._place

    def _view(self, op: Op, region: Region) -> None:
        own, (source, *indices) = self.of[op.result], op.operands
        is_part = op.definition is tensor.slice or bool(indices)
        spreads = not is_part and divide_exactly(op.result.type.leaf.count, source.type.leaf.count) != 1
        underlying = _underlying(source)
        own.in_memory |= (is_part and own.outlasts(self.of[underlying])) or bool(indices and own.by_strides)
        if not op.result.rank:
            own = Demand(in_memory=True)
        elif (
            own.in_memory and (start := run_start(op)) is not None and not (is_part and self._is_copied(source, region))
        ):
            self.aliases[op] = start
            self.of[source].in_memory = True
            return

        passed = Demand(readers=1, whole_readers=1, last_read=self._place) if own.in_memory else own
        demand = self.of[source]
        demand.last_read = max(demand.last_read, passed.last_read)
        demand.readers += passed.readers
        demand.whole_readers += 0 if op.definition is tensor.slice else passed.whole_readers
        demand.repeated |= passed.repeated or spreads or bool(indices) or source.region is not region
        demand.by_strides += passed.by_strides
        demand.prologues += passed.prologues
        demand.dequantisers += passed.dequantisers
        demand.windowed |= passed.windowed or op.definition is tensor.window
        demand.needs_padding |= passed.needs_padding
        demand.in_memory |= needs_flat_operand(op)
        for operand in indices:
            self._read(operand, region, repeated=True)

    def _is_copied(self, source: Value, region: Region) -> bool:
        """Whether a part of it gets memory of its own. To share that of a reversal, say, all of that must be made."""
        value = source
        while value.op and is_view(value.op) and run_start(value.op) is not None:
            value = value.op.operands[0]
        is_rearranged = value.op is not None and is_view(value.op) and value.region is region
        return (is_rearranged and not self.of[value].in_memory) or self._may_change(_underlying(source))

    def _may_change(self, value: Value) -> bool:
        """A part that shared this value's memory would force a copy of the whole when it is next written."""
        op = value.op
        is_carried = (
            bool(op.regions or op.definition.writes or op.definition is kernel.store) if op else value.region.depth > 0
        )
        return is_carried or self.of[value].overwritten_at is not None
