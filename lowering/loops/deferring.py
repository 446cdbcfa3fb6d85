"""Makes one product, after a loop, of products that no trip depends on. The loop collects their operands instead.

That is done for a product with an invariant that is only written to a row, such as an output projection, and for a
sum of products that are each too shallow to run well, such as a weight's gradient at a batch size of 1.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tfc.dialects import lists, scf, tensor
from tfc.dialects.core import Function, Op, Rewriter, Size, Value, as_size, product
from tfc.dialects.core.ir import sizes_in
from tfc.dialects.core.sizes import typical
from tfc.dialects.tensor.contraction import labels
from tfc.dialects.tensor.lanes import spare_label
from tfc.lowering.loops.analysis import Ranges, Uses, index_of, is_outside, loops_in, stride
from tfc.lowering.loops.stacks import Sweep, apply_to_stack, changing_operand, is_modest
from tfc.lowering.simplify import simplify

MIN_DEPTH = 8
MAX_CACHED_SUM = 16_384
"""Where the depth is not known, a sum with more elements than this is too costly to load and store in each trip."""


def defer_products(function: Function) -> Function:
    loops = [loop for loop in loops_in(function.body) if index_of(loop)]
    if not any(op.definition is tensor.contract for loop in loops for op in loop.body.ops):
        return function
    uses, ranges = Uses(function), Ranges(loops)
    plans = {loop.op: found for loop in loops if (found := [*_written(loop, uses, ranges), *_summed(loop, uses)])}
    return simplify(_Deferrer(plans).function(function)) if plans else function


@dataclass(frozen=True)
class Deferred:
    """`merge` puts into carry `position` what `ops` make of `sources`. Without it the carry is still `rest`."""

    position: int
    merge: Op
    rest: Value
    sources: Sequence[Value]
    ops: Sequence[Op]
    sweep: Sweep | None = None


def _written(loop: scf.Loop, uses: Uses, ranges: Ranges) -> Iterator[Deferred]:
    for position, carry in enumerate(loop.carries):
        write = uses.last_write(loop, position)
        if not write or write.definition is not tensor.update or uses.of[carry] != [write]:
            continue
        sweep = Sweep.of(write, loop)
        if not sweep or not ranges.is_within(sweep.row, carry.shape[sweep.axis]):
            continue
        value, ops = write.operands[1], list[Op]()
        while value.op and uses.sole(value) and (operand := changing_operand(value.op, loop)) and not value.op.can_fail:
            ops.append(value.op)
            if not is_modest(write.operands[1], operand):
                break
            if value.made_by(tensor.contract):
                yield Deferred(position, write, carry, [operand], ops[::-1], sweep)
                break
            value = operand


def _summed(loop: scf.Loop, uses: Uses) -> Iterator[Deferred]:
    # Memory that grows with the trips is taken only by a loop that is already reading through as much.
    reads = (op for op in loop.body.ops if op.definition in (lists.get, tensor.slice))
    rows = [op.result for op in reads if any(stride(at, loop) for at in sizes_in(tuple(op.attrs.values())))]
    for position, total in enumerate(loop.carries):
        found = []
        while (add := uses.sole(total)) and add.definition is tensor.add and add.result.shape == total.shape:
            term = add.operands[add.operands[0] is total]
            is_shallow = term.op and uses.sole(term) and term.shape == total.shape and _is_shallow(term.op, loop)
            if term.op and is_shallow and all(any(is_modest(row, x) for row in rows) for x in term.op.operands):
                found.append(Deferred(position, add, total, term.op.operands, [term.op]))
            total = add.result
        if total is loop.yields[position] and uses.of[total] == [loop.body]:
            yield from found


def _is_shallow(op: Op, loop: scf.Loop) -> bool:
    if op.definition is not tensor.contract:
        return False
    left, right, result = labels(op.attrs["spec"])
    depth = product(size for label, size in zip(left, op.operands[0].shape) if label not in result)
    is_outer = set(left) - set(right) and set(right) - set(left)
    changes = all(x.region is loop.body and all(is_outside(size, loop.body) for size in x.shape) for x in op.operands)
    is_large = typical(op.result.type.leaf.count) > MAX_CACHED_SUM
    return bool(is_outer) and changes and (depth < MIN_DEPTH if isinstance(depth, int) else is_large)


class _Deferrer(Rewriter):
    def __init__(self, plans: dict[Op, list[Deferred]]) -> None:
        super().__init__()
        self.plans = plans
        self.skipped = {deferred.merge: deferred.rest for found in plans.values() for deferred in found}

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.skipped:
            return [self.value(self.skipped[op])]
        if op not in self.plans:
            return self.copy(op)
        loop, builder, count = scf.Loop(op), self.builder, len(op.results)
        start, stop, *initial = self.operands(op)
        trips = tensor.compute_size(builder, tensor.maximum, as_size(stop), as_size(start)) - as_size(start)
        done = as_size(loop.body.arguments[0]) - as_size(loop.bounds[0])

        def slot(deferred: Deferred) -> Size:
            return deferred.sweep.row - deferred.sweep.lowest if deferred.sweep else done

        collected = list(dict.fromkeys((x, slot(deferred)) for deferred in self.plans[op] for x in deferred.sources))
        blanks = [tensor.full(builder, [trips, *map(self.size, x.shape)], 0, x.dtype) for x, _ in collected]

        def body(index: Value, *carries: Value) -> list[Value]:
            results = self.inline(loop.body, index, *carries[:count])
            pairs = zip(carries[count:], collected)
            return [*results, *(tensor.update_row(rows, self.size(at), self.value(x)) for rows, (x, at) in pairs)]

        results = list(scf.for_(start, stop, [*initial, *blanks], body))
        stacks = dict(zip(collected, results[count:]))
        for deferred in self.plans[op]:
            rows = [stacks[source, slot(deferred)] for source in deferred.sources]
            with builder.at(deferred.ops[0].location):
                results[deferred.position] = self.merge(deferred, results[deferred.position], rows)
        return results[:count]

    def merge(self, deferred: Deferred, target: Value, stacks: Sequence[Value]) -> Value:
        if not (sweep := deferred.sweep):
            left, right, result = labels(deferred.ops[0].attrs["spec"])
            if left[0] == right[0] and left[0] not in result:
                return target + tensor.contract(
                    *(tensor.merge_leading(stack, 2) for stack in stacks), **deferred.ops[0].attrs
                )
            trips = spare_label(left + right)
            return target + tensor.contract(*stacks, spec=f"{trips}{left},{trips}{right}->{result}")
        stack = apply_to_stack(self, deferred.ops, deferred.sources[0], stacks[0])
        rows = tensor.move_axis(tensor.squeeze(stack, sweep.axis + 1), 0, sweep.axis)
        starts = [self.size(sweep.lowest) if axis == sweep.axis else 0 for axis in range(target.rank)]
        return tensor.update(target, rows, starts=starts, combine=deferred.merge.attrs["combine"])
