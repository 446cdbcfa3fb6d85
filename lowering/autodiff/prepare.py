"""Puts the region of a gradient into the form that is reversed.

A list read with a default becomes a branch. Under `remat`, a loop becomes a loop over segments of 1, 2, 3, ... trips.
Of n trips there are then about sqrt(2n) segments, none longer than that, and no bound on n is needed. Only the state
between segments is taped, and each is run again just before it is reversed.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tfc.dialects import ad, lists, scf, tensor
from tfc.dialects.core import Builder, Op, Rewriter, Value, i64
from tfc.lowering.autodiff.activity import Activity
from tfc.lowering.loops.analysis import stride
from tfc.lowering.scalar.registers import is_scalar_loop


class Preparer(Rewriter):
    def __init__(self, builder: Builder, activity: Activity, remat: bool) -> None:
        super().__init__(builder)
        self.activity, self.remat = activity, remat
        self.segments: set[Op | None] = set()
        """The loops that run one segment."""
        self.depth = 0

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.definition is ad.custom_op:
            # Its rule has served reverse mode, so forward mode over this gradient may transpose it.
            return self.builder.emit(
                op.definition, self.operands(op), {**op.attrs, "in_gradient": True}, self.bodies(op)
            )
        if not self.activity.involves(op):
            return self.copy(op)
        if op.definition is lists.get and op.operands[1:]:
            (source, default), attrs = self.operands(op), self.attrs(op)
            return scf.if_(lists.has(source, **attrs), lambda: [lists.get(source, **attrs)], lambda: [default])
        loop = scf.Loop.of(op)
        if not (self.remat and loop) or (self.depth and _sweeps(loop)):
            return self.copy(op)
        self.depth += 1
        results = self.segment_for(op) if loop.bounds else self.segment_while(op)
        self.depth -= 1
        return results

    def segment_for(self, op: Op) -> Sequence[Value]:
        start, stop, *initial = self.operands(op)

        def segment(length: Value, first: Value, *carries: Value) -> list[Value]:
            left = tensor.cast(stop, dtype=i64) - tensor.cast(first, dtype=i64)
            end = first + tensor.cast(tensor.minimum(length, left), dtype=start.dtype)
            results = scf.for_(first, end, carries, partial(self.inline, op.regions[0]))
            self.segments.add(results[0].op)
            return [length + 1, end, *results]

        state = [self.builder.size(1), start, *initial]
        return scf.while_(self.builder, state, lambda length, first, *carries: first < stop, segment)[2:]

    def segment_while(self, op: Op) -> Sequence[Value]:
        condition, body = self.bodies(op)

        def segment(length: Value, *initial: Value) -> list[Value]:
            _, *results = scf.while_(
                self.builder,
                [self.builder.size(0), *initial],
                lambda done, *carries: (done < length) & condition(*carries)[0],
                lambda done, *carries: [done + 1, *body(*carries)],
            )
            self.segments.add(results[0].op)
            return [length + 1, *results]

        state = [self.builder.size(1), *self.operands(op)]
        return scf.while_(self.builder, state, lambda length, *carries: condition(*carries)[0], segment)[1:]


def _sweeps(loop: scf.Loop) -> bool:
    """Whether a loop of scalars goes through a tensor, so that its tapes are about as large as one checkpoint."""
    parts = (op for op in loop.body.walk() if op.definition in (tensor.slice, tensor.update))
    return is_scalar_loop(loop) and any(stride(start, loop) for op in parts for start in op.attrs["starts"])
