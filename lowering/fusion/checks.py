"""Puts an assertion before each op that can fail, so that the kernels which replace it need check nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce

from tfc.dialects import tensor
from tfc.dialects.core import Builder, Function, Need, Op, Region, Rewriter, Shape, Size, Value, f64
from tfc.dialects.core.sizes import is_nonnegative, substitute, terms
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

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.definition is tensor.assertion or op.regions or not (op.needs or op.definition.guard):
            return self.copy(op)
        # The sizes come first: until they hold, the op's own result means nothing.
        for need in self.unproven.get(op, op.needs):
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


class _Blamer(Rewriter):
    """Has a guard's assertions fail in the name of the op that they guard."""

    def __init__(self, builder: Builder, name: str) -> None:
        super().__init__(builder)
        self.name = name

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.definition is tensor.assertion:
            return self.builder.emit(op.definition, self.operands(op), {**op.attrs, "blame": self.name})
        return self.copy(op)
