"""Puts an assertion before each op that can fail, so that the kernels which replace it need check nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce

from tfc.dialects import scf, tensor
from tfc.dialects.core import (
    Attrs,
    Builder,
    Function,
    Need,
    Op,
    Region,
    Rewriter,
    Shape,
    Size,
    Value,
    as_size,
    f64,
    i64,
    u64,
)
from tfc.dialects.core.sizes import is_nonnegative, substitute, symbols, terms
from tfc.dialects.core.types import MAX_ELEMENTS
from tfc.lowering.loops.analysis import loops_in
from tfc.lowering.requirements import PRIMITIVE, needs
from tfc.lowering.scalar.facts import Facts


@needs(*PRIMITIVE)
def separate_checks(function: Function) -> Function:
    """Makes an assertion of each condition that an op needs, unless the loops around it show that it holds."""
    unproven = {}
    if any(loops_in(function.body)):
        facts = Facts(function.body)
        unproven = {op: facts.check(op) for op in facts.walk(function.body) if op.needs}
    return _Checker(unproven).function(function)


class _Checker(Rewriter):
    def __init__(self, unproven: Mapping[Op, Sequence[Need]]) -> None:
        super().__init__()
        self.unproven = unproven
        self.asserted: dict[Value, Region] = {}
        self.loop_depth = 0
        self.wrapped: dict[tuple[Size, Size], Value] = {}
        """For an index that may count from the end, and its axis's size: the index once it is wrapped and checked."""

    def attrs(self, op: Op) -> Attrs:
        attrs = super().attrs(op)
        if op.definition not in (tensor.slice, tensor.update):
            return attrs
        found = [self.wrapped.get(pair) for pair in zip(attrs["starts"], self.value(op.operands[0]).shape)]
        starts = [
            at if at and at.region in self.builder.open_regions else start for at, start in zip(found, attrs["starts"])
        ]
        return {**attrs, "starts": starts}

    def wrap_and_check(self, op: Op, need: Need) -> bool:
        """For an element's index that changes on each trip, one unsigned comparison shows that it needs neither."""
        if need.unless_zero != (1,) or len(need.shown) != 3 or op.definition not in (tensor.slice, tensor.update):
            return False
        builder, (start, _, whole) = self.builder, map(self.size, need.shown)
        given = _unwrapped(start, whole)
        if given is None or not self.loop_depth or given.region.depth < self.loop_depth:
            return False

        def from_end() -> list[Value]:
            at = given + tensor.select(given < 0, builder.size(whole), 0)
            self.check(op, (given < 0) & (at >= 0), need.message, (as_size(at), as_size(at), whole))
            return [at]

        is_plain = tensor.cast(given, dtype=u64) < tensor.cast(builder.size(whole), dtype=u64)
        (self.wrapped[start, whole],) = scf.if_(is_plain, lambda: [given], from_end)
        return True

    def rewrite(self, op: Op) -> Sequence[Value]:
        if scf.Loop.of(op):
            outer, self.loop_depth = self.loop_depth, self.builder.region.depth + 1
            results = self.copy(op)
            self.loop_depth = outer
            return results
        if op.definition is tensor.assertion or op.regions or not (op.needs or op.definition.guard):
            return self.copy(op)
        # The sizes come first: until they hold, the op's own result means nothing.
        for need in self.unproven.get(op, op.needs):
            if not self.wrap_and_check(op, need):
                self.check(op, self.holds(need), need.message, tuple(map(self.size, need.shown)))
        if op.needs and not (op.result.is_list or op.definition.writes or op.definition is tensor.slice):
            self.check_count(op, tuple(self.size(size) for size in op.result.shape if size != 1))
        if op.definition.guard and op.definition.can_fail(op):
            with self.builder.nested() as scratch:
                unbuilt = Op(op.definition, self.operands(op), self.attrs(op), location=op.location)
                unbuilt.results = (Value(op.result.type.with_shape(tuple(map(self.size, op.result.shape))), scratch),)
                op.definition.guard(unbuilt)
            _Blamer(self.builder, op.name).inline(scratch)
        return self.copy(op)

    def holds(self, need: Need) -> Value:
        def scalars(sizes: Shape) -> list[Value]:
            return [self.builder.size(self.size(size)) for size in sizes]

        in_range = reduce(tensor.and_, [size >= 0 for size in scalars(need.nonnegative)])
        return reduce(tensor.or_, [tensor.eq(size, 0) for size in scalars(need.unless_zero)], in_range)

    def check_count(self, op: Op, shape: Shape) -> None:
        """Sizes that come from data may be large enough for their product to wrap round."""

        def estimate(size: Size) -> Value:
            found = substitute(size, lambda symbol: tensor.cast(self.builder.size(symbol.size), dtype=f64))
            return tensor.maximum(found, 1) if isinstance(found, Value) else self.builder.constant(max(found, 1), f64)

        is_product = len(shape) > 1 or any(len(monomial) > 1 for size in shape for monomial in terms(size))
        if is_product and not all(map(is_nonnegative, shape)):
            count = reduce(tensor.mul, map(estimate, shape))
            self.check(op, count <= MAX_ELEMENTS, "out of memory", ())

    def check(self, op: Op, condition: Value, message: str, shown: Shape) -> None:
        builder = self.builder
        if self.asserted.get(condition) in builder.open_regions:
            return
        if condition.constant is None or not condition.constant:
            values = [builder.size(size) for size in shown]
            builder.emit(tensor.assertion, [condition, *values], {"message": message, "blame": op.name})
            self.asserted[condition] = builder.region


def _unwrapped(start: Size, whole: Size) -> Value | None:
    """The index that `tensor.from_start` made this start of."""
    for symbol in symbols(start):
        if symbol.axis is None and (choice := symbol.value.made_by(tensor.select)):
            test, given = choice.operands[0].made_by(tensor.lt), start - symbol.size
            sizes = [as_size(x) for x in (*test.operands, *choice.operands[1:]) if x.dtype is i64] if test else []
            if test and sizes == [given, 0, whole, 0]:
                return test.operands[0]
    return None


class _Blamer(Rewriter):
    """Has a guard's assertions fail in the name of the op that they guard."""

    def __init__(self, builder: Builder, name: str) -> None:
        super().__init__(builder)
        self.name = name

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.definition is tensor.assertion:
            return self.builder.emit(op.definition, self.operands(op), {**op.attrs, "blame": self.name})
        return self.copy(op)
