"""Computes a small whole or half power by multiplication, which is many times faster than through a logarithm."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tfc.dialects import tensor
from tfc.dialects.core import Function, Op, Rewriter, Value, f32, f64

MAX_EXPONENT = 12
"""Each factor may add an ulp of error."""


def multiply_powers(function: Function) -> Function:
    """Replaces each power with a small constant exponent by products."""
    return _Multiplier().function(function) if any(map(is_multiplied, function.body.walk())) else function


def _exponent(op: Op) -> float | None:
    number = tensor.uniform(op.operands[1]) if op.definition is tensor.pow_ and op.result.dtype in (f32, f64) else None
    is_simple = number is not None and 0 < abs(number) <= MAX_EXPONENT and (2 * number) % 1 == 0
    return float(number) if number is not None and is_simple else None


def is_multiplied(op: Op) -> bool:
    return _exponent(op) is not None


def _whole_power(base: Value, exponent: int) -> Value:
    if exponent == 1:
        return base
    half = _whole_power(base, exponent // 2)
    return half * half * base if exponent % 2 else half * half


class _Multiplier(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if (exponent := _exponent(op)) is None:
            return self.copy(op)
        base, (whole, half) = self.value(op.operands[0]), divmod(abs(exponent), 1)
        if half:
            # A fractional power of -0 or -inf is that of 0 or inf.
            base = tensor.select(tensor.eq(base, -math.inf), math.inf, base + 0)
        # The reciprocal is taken first, so that no product overflows unless the result does.
        factors = [_whole_power(base if exponent > 0 else 1 / base, int(whole))] if whole else []
        factors += [tensor.sqrt(base) if exponent > 0 else 1 / tensor.sqrt(base)] if half else []
        power = factors[0] * factors[1] if factors[1:] else factors[0]
        return [tensor.broadcast_to(power, [*map(self.size, op.result.shape)])]
