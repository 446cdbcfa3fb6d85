"""Makes one product, before a loop, of the products of each row of a sequence with an invariant.

`concat([x[t], h]) @ W + b` splits into `(x @ W_x + b)[t] + h @ W_h`. Only rows that exist and that the loop would read
are multiplied, and a trip that reads any other row fails as it did before.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from tfc.dialects import ad, scf, tensor
from tfc.dialects.core import Function, Op, Rewriter, Size, Value
from tfc.dialects.tensor.contraction import labels
from tfc.lowering.loops.analysis import Uses, index_of, loops_in
from tfc.lowering.loops.stacks import MAX_GROWTH, Sweep, apply_to_stack, changing_operand, is_modest
from tfc.lowering.simplify import simplify

MAX_CHAIN = 16
MAX_EMBEDDING = 4096


def batch_projections(function: Function) -> Function:
    for rewriter in (_Splitter, _Projector):
        # A sequence's worth of products would undo the saving that `remat` asks for.
        lean = {op for outer in function.body.walk() if _is_remat(outer) for op in outer.regions[0].walk()}
        loops = [loop for loop in loops_in(function.body) if index_of(loop) and loop.op not in lean]
        products = {op: loop for loop in loops for op in loop.body.ops if op.definition is tensor.contract}
        if products and (planned := rewriter(products, Uses(function))).plans:
            function = simplify(planned.function(function))
    return function


def _is_remat(op: Op) -> bool:
    return op.definition is ad.grad_op and op.attrs["remat"]


@dataclass(frozen=True)
class Chain:
    """A read of the next row of an invariant, then ops whose other operands are invariant."""

    read: Op
    sweep: Sweep
    ops: Sequence[Op]

    @staticmethod
    def ending_in(value: Value, loop: scf.Loop) -> Chain | None:
        ops: list[Op] = []
        while value.op and value.region is loop.body and len(ops) < MAX_CHAIN:
            op = value.op
            if op.definition is tensor.slice and op.operands[0].region is not loop.body:
                sweep = Sweep.of(op, loop)
                return Chain(op, sweep, ops[::-1]) if sweep and _stays_modest(op.result, ops[::-1]) else None
            if not (operand := changing_operand(op, loop)):
                break
            ops.append(op)
            value = operand
        return None


def _stays_modest(row: Value, ops: Sequence[Op]) -> bool:
    """An index stands for the embedding that it picks, up to a point."""
    held = row
    for op in ops:
        is_lookup = held is row and op.definition.locate and op.operands[0].region is not row.region
        if not is_modest(held, op.result, MAX_EMBEDDING if is_lookup else MAX_GROWTH):
            return False
        held = op.result if is_lookup else held
    return True


def _biased(product: Op, loop: scf.Loop, uses: Uses) -> Op:
    """The op that adds an invariant to the product, or else the product itself."""
    user = uses.sole(product.result)
    if user and user.definition is tensor.add and changing_operand(user, loop):
        return user if user.result.shape == product.result.shape else product
    return product


class _Splitter(Rewriter):
    def __init__(self, products: dict[Op, scf.Loop], uses: Uses) -> None:
        super().__init__()
        self.plans: dict[Op, tuple[Op, Op, list[bool]]] = {}
        """By the last op of a product and its bias: the product, its `concat`, and which parts can leave the loop."""
        for product, loop in products.items():
            operand = changing_operand(product, loop)
            if operand and (joined := operand.made_by(tensor.concat)):
                words = labels(product.attrs["spec"])
                leaves = [
                    bool(Chain.ending_in(part, loop)) and is_modest(part, product.result) for part in joined.operands
                ]
                if any(leaves) and words[product.operands.index(operand)][joined.attrs["axis"]] not in words[2]:
                    self.plans[_biased(product, loop, uses)] = product, joined, leaves

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.plans:
            return self.copy(op)
        product, joined, leaves = self.plans[op]
        side, axis, words = product.operands.index(joined.result), joined.attrs["axis"], labels(product.attrs["spec"])
        weights, weights_axis = self.value(product.operands[1 - side]), words[1 - side].index(words[side][axis])
        leaving, staying = list[Value](), list[Value]()
        start: Size = 0
        for does_leave, run in itertools.groupby(zip(leaves, self.operands(joined)), key=lambda pair: pair[0]):
            parts = [part for _, part in run]
            for part in parts if does_leave else [tensor.concat(*parts, axis=axis)]:
                with self.builder.outside(self.builder.region.depth - 1):
                    share = tensor.slice_axis(weights, weights_axis, start, part.shape[axis])
                with self.builder.at(product.location):
                    term = tensor.contract(*([share, part] if side else [part, share]), **product.attrs)
                (leaving if does_leave else staying).append(term)
                start += part.shape[axis]
        bias = [self.value(operand) for operand in op.operands if op is not product and operand is not product.result]
        return [sum([*bias, *leaving[1:], *staying], leaving[0])]


class _Projector(Rewriter):
    def __init__(self, products: dict[Op, scf.Loop], uses: Uses) -> None:
        super().__init__()
        self.plans: dict[Op, Chain] = {}
        for product, loop in products.items():
            last, rows = _biased(product, loop, uses), changing_operand(product, loop)
            if rows and is_modest(rows, product.result) and (chain := Chain.ending_in(last.result, loop)):
                self.plans[last] = chain

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.plans:
            return self.copy(op)
        builder, chain = self.builder, self.plans[op]
        sweep, source = chain.sweep, self.value(chain.read.operands[0])

        def clamped(size: Size, low: Size) -> Size:
            size = tensor.compute_size(builder, tensor.maximum, size, low)
            return tensor.compute_size(builder, tensor.minimum, size, source.shape[sweep.axis])

        with builder.outside(builder.region.depth - 1):
            first = clamped(self.size(sweep.lowest), 0)
            count = clamped(self.size(sweep.highest) + 1, first) - first
            rows = tensor.move_axis(tensor.slice_axis(source, sweep.axis, first, count), sweep.axis, 0)
            stack = apply_to_stack(self, chain.ops, chain.read.result, tensor.expand_dims(rows, sweep.axis + 1))
        with builder.at(chain.read.location):
            return [tensor.row(stack, self.size(sweep.row) - first)]
