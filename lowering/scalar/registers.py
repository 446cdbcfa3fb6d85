"""Chooses the small tensors of loops that are better held as one scalar for each element.

Small tensors that ops link together are chosen together, so that none goes back and forth between registers and memory.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from tfc.dialects import scf, tensor
from tfc.dialects.core import Op, Region, TensorType, Value, product
from tfc.dialects.tensor.contraction import labels
from tfc.lowering.loops.analysis import journaled

MAX_ELEMENTS = 36
MAX_OP_COST = 220
"""In scalar instructions. A kernel's call, and the memory for its result, cost less than an op past this."""
MAX_GROUP_COST = 6000
MAX_CHOICES = 4
"""An index that is known only at run time picks among at most this many registers."""


def count_of(value: Value) -> int | None:
    count = value.type.count if isinstance(value.type, TensorType) and value.type.is_static else None
    return count if isinstance(count, int) else None


def is_small(value: Value) -> bool:
    return bool(value.rank) and 0 < (count_of(value) or 0) <= MAX_ELEMENTS


def is_scalar_loop(loop: scf.Loop) -> bool:
    """Whether no op in it does the work of a kernel."""
    ops = (op for op in loop.body.walk() if not op.regions and not is_view(op))
    results = (value for op in ops for value in (op.operands[1:] if op.definition.writes else op.results))
    return all(value.is_list or not value.rank or is_small(value) for value in results)


def is_view(op: Op) -> bool:
    """A broadcast that only the run settles has no plain index map."""
    stretches = op.definition is tensor.broadcast and bool(op.needs)
    return op.definition.locate is not None and not op.definition.writes and not stretches


def scalar_cost(op: Op) -> int | None:
    """What it takes to run the op an element at a time, if it can be."""
    definition = op.definition
    if definition.writes and definition.locate:
        return count_of(op.operands[1]) if is_small(op.operands[1]) or not op.operands[1].rank else None
    if len(op.results) != 1 or op.result.is_list or (op.result.rank and not is_small(op.result)):
        return None
    count = count_of(op.result) or 1
    if isinstance(definition, tensor.Elementwise):
        return count * (1 if definition.cost < tensor.exp.cost else 2 * definition.cost)
    if is_view(op) or definition in (tensor.iota, tensor.concat):
        return 0
    # Kernels sum the narrowest floats in a wider type.
    if not all(map(is_small, op.operands)) or (op.result.dtype.is_float and op.result.dtype.bytes < 4):
        return None
    if definition is tensor.contract:
        sizes = {
            label: size for word, x in zip(labels(op.attrs["spec"]), op.operands) for label, size in zip(word, x.shape)
        }
        points = product(sizes.values())
        return points if isinstance(points, int) else None
    return count_of(op.operands[0]) if isinstance(definition, tensor.Reduction) else None


def _choices(op: Op) -> int:
    """How many places in its first operand each element of a partial read or write may be at."""
    shape = op.operands[0].shape
    if op.definition in (tensor.gather, tensor.scatter):
        sizes = [1 if op.operands[-1].constant is not None else shape[op.attrs["axis"]]]
    else:
        sizes = [size for size, start in zip(shape, op.attrs.get("starts", ())) if not isinstance(start, int)]
    count = product(sizes)
    return count if isinstance(count, int) else MAX_CHOICES + 1


class Registers:
    def __init__(self, body: Region) -> None:
        self.ops: set[Op] = set()
        """The ops inside loops that may run an element at a time."""
        self._leaders: dict[Value, Value] = {}
        self._costs: dict[Value, int] = defaultdict(int)
        self._journaled = journaled(body)
        self._region(body, is_in_loop=False)
        totals: dict[Value, int] = defaultdict(int)
        for value, cost in self._costs.items():
            totals[self._leader(value)] += cost
        self.chosen = {value for value in list(self._leaders) if totals[self._leader(value)] <= MAX_GROUP_COST}

    def is_wanted(self, op: Op) -> bool:
        """Whether the op is to run an element at a time."""
        if op not in self.ops:
            return False
        if op.definition.writes and op.result not in self.chosen:
            return count_of(op.operands[1]) == 1 or not self.is_refused(op.operands[1])
        if not op.result.rank:
            return is_view(op) or not any(map(self.is_refused, op.operands))
        return op.result in self.chosen

    def is_journaled(self, op: Op) -> bool:
        """A variable is written where it lies by kernels alone, which save what they overwrite."""
        return op.definition.writes and op.result in self._journaled

    def is_refused(self, value: Value) -> bool:
        return value in self._leaders and value not in self.chosen

    def _leader(self, value: Value) -> Value:
        while (leader := self._leaders[value]) is not value:
            self._leaders[value] = self._leaders[leader]
            value = leader
        return value

    def _link(self, made: Sequence[Value], used: Sequence[Value], cost: int = 0) -> None:
        self._leaders.update({value: value for value in made if is_small(value) and value not in self._leaders})
        if members := [value for value in (*made, *used) if value in self._leaders]:
            self._costs[members[0]] += cost
            for value in members[1:]:
                self._leaders[self._leader(value)] = self._leader(members[0])

    def _region(self, region: Region, is_in_loop: bool) -> None:
        for op in region.ops:
            if loop := scf.Loop.of(op):
                for inner in op.regions:
                    for carry, result, initial in zip(loop.carries_in(inner), op.results, loop.initial):
                        self._link([carry, result], [initial] if is_in_loop and is_small(carry) else [])
                    self._region(inner, is_in_loop=True)
                self._merge(op.results, [loop.body])
            elif op.regions:
                for inner in op.regions:
                    self._region(inner, is_in_loop)
                self._merge(op.results if is_in_loop else (), op.regions)
            elif is_in_loop and not any(value.is_list for value in (*op.operands, *op.results)):
                self._op(op)

    def _merge(self, results: Sequence[Value], regions: Sequence[Region]) -> None:
        for result, *yields in zip(results, *(region.results for region in regions)):
            if is_small(result):
                self._link([result], yields)

    def _op(self, op: Op) -> None:
        if not any(value.rank for value in (*op.operands, *op.results)):
            return
        cost = None if self.is_journaled(op) else scalar_cost(op)
        if is_possible := cost is not None and cost <= MAX_OP_COST:
            self.ops.add(op)
        is_scattered = bool(op.operands) and op.operands[0] in self._leaders and _choices(op) > MAX_CHOICES
        if is_possible and is_scattered:
            # Only the tensor that is indexed has to be in memory, and not the part of it.
            self._link(op.results if op.definition.writes else (), op.operands[:1], MAX_GROUP_COST + 1)
            self._link(() if op.definition.writes else op.results, op.operands[1:])
        else:
            self._link(op.results, op.operands, cost or 0 if is_possible else MAX_GROUP_COST + 1)
