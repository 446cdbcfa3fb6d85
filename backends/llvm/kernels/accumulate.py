"""Accumulators of reductions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfc.backends.llvm.code import Code, Reg
from tfc.backends.llvm.emit.elementwise import emit_elementwise, multiply_add, scalar_constant
from tfc.dialects import kernel, tensor
from tfc.dialects.core import DType, f32, f64
from tfc.dialects.kernel import Store

OPS = {**tensor.COMBINERS, kernel.DOT: tensor.add}


def combine(code: Code, how: str, dtype: DType, first: Reg, second: Reg) -> Reg:
    lanes = max(first.lanes, second.lanes)
    return emit_elementwise(code, OPS[how], [code.splat(first, lanes), code.splat(second, lanes)], dtype, dtype)


@dataclass(frozen=True)
class Accumulator:
    store: Store
    dtype: DType

    @staticmethod
    def of(store: Store, is_short: bool) -> Accumulator:
        short = Accumulator(store, f32 if store.result.dtype.is_half else store.result.dtype)
        return Accumulator(store, f64) if short.is_sum and short.dtype is f32 and not is_short else short

    @property
    def is_sum(self) -> bool:
        return OPS[self.store.combine] is tensor.add

    def identity(self, code: Code, lanes: int) -> Reg:
        how = "add" if self.store.combine == kernel.DOT else self.store.combine
        return code.splat(scalar_constant(np.array(tensor.identity(how, self.dtype), self.dtype.numpy)), lanes)

    def merge(self, code: Code, first: Reg, second: Reg) -> Reg:
        return combine(code, self.store.combine, self.dtype, first, second)

    def absorb(self, code: Code, total: Reg, short_total: Reg) -> Reg:
        return self.merge(code, total, code.convert("fpext", short_total, total.element))

    def add(self, code: Code, total: Reg, values: Sequence[Reg]) -> Reg:
        """Takes in the values of one point in each lane. A scalar goes into the first lane."""
        wide = [_convert(code, value, self.store.result.dtype, self.dtype) for value in values]
        if total.lanes and not wide[0].lanes:
            first = self.add(code, code.op(total.element, f"extractelement {total}, i64 0"), values)
            return code.op(total.type, f"insertelement {total}, {first}, i64 0")
        # A maximum tests its first operand for NaN. As the second, the total does not wait for that test.
        return multiply_add(code, wide[0], wide[1], total) if wide[1:] else self.merge(code, wide[0], total)

    def across_lanes(self, code: Code, total: Reg) -> Reg:
        while total.lanes > 1:
            half = total.lanes // 2
            total = self.merge(code, *(code.shuffle(total, total, range(start, start + half)) for start in (0, half)))
        return code.op(total.element, f"extractelement {total}, i64 0") if total.lanes else total

    def result(self, code: Code, total: Reg) -> Reg:
        return _convert(code, total, self.dtype, self.store.result.dtype)


def _convert(code: Code, value: Reg, source: DType, target: DType) -> Reg:
    return value if source is target else emit_elementwise(code, tensor.cast, [value], source, target)
