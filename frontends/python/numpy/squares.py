"""Products and powers that may square a magnitude.

A magnitude has a kink at 0, where its square has none. The chain rule cannot see that: it gives the right slope there,
but a curvature of 0. So at 0, derivatives go through a form of the square that has no magnitude in it.
"""

from __future__ import annotations

from collections.abc import Callable

from tfc.dialects import tensor
from tfc.dialects.core import Value
from tfc.frontends.python.context import current
from tfc.frontends.python.numpy.complex_numbers import squared_magnitude
from tfc.frontends.python.tracer import Tracer

MAX_STEPS = 8
"""How many factors, casts and views may lie between a magnitude and its square."""


def square(x: Value) -> Value:
    if x.op and x.op.definition in (tensor.abs_, tensor.root) and x.op.operands[0].dtype.is_float:
        (inner,) = x.op.operands
        return inner if x.op.definition is tensor.root else inner * inner
    return _mended(x * x, lambda: _smooth_square(x))


def multiply(x: Value, y: Value) -> Value:
    return square(x) if x is y else _mended(x * y, lambda: _smooth_product(x, y) or _smooth_product(y, x))


def power(x: Value, y: Value) -> Value:
    def if_squared() -> Value | None:
        smooth = _smooth_square(x)
        return smooth and tensor.select(tensor.eq(y, 2), smooth, 1)

    return _mended(tensor.pow_(x, y), if_squared)


def _mended(result: Value, find_smooth: Callable[[], Value | None]) -> Value:
    """The smooth form rounds and overflows otherwise, so it stands in only where both are 0."""
    if not current().order or not result.dtype.is_float or not (smooth := find_smooth()):
        return result
    return tensor.select(tensor.eq(result, 0) & tensor.eq(smooth, 0), smooth, result)


def _smooth_product(x: Value, y: Value) -> Value | None:
    """For `c * y * y`, which Python groups as `(c * y) * y`."""
    made = x.made_by(tensor.mul) or x.made_by(tensor.div)
    factors = made.operands[: 1 + (made.definition is tensor.mul)] if made else ()
    if not made or y not in factors or not (smooth := _smooth_square(y)):
        return None
    operands = list(made.operands)
    operands[operands.index(y)] = smooth
    return x.builder.emit(made.definition, operands)[0]


def _smooth_square(x: Value, steps: int = MAX_STEPS) -> Value | None:
    """`x * x` without the magnitude that x is a multiple or a view of, if there is one."""
    if not (op := x.op) or not op.operands or not steps or not x.dtype.is_float:
        return None
    definition, (first, *others) = op.definition, op.operands
    if definition is tensor.root:
        return first
    if definition is tensor.abs_:
        return squared_magnitude(Tracer(first))
    if definition is tensor.neg:
        return _smooth_square(first, steps - 1)
    if definition in (tensor.mul, tensor.div, tensor.select):
        smooth = [_smooth_square(each, steps - 1) for each in op.operands]
        squares = (found or (each * each if each.dtype.is_float else each) for found, each in zip(smooth, op.operands))
        return x.builder.emit(definition, list(squares))[0] if any(smooth) else None
    if definition is tensor.cast or (definition.locate and not definition.writes):
        inner = _smooth_square(first, steps - 1)
        return inner and x.builder.emit(definition, [inner, *others], op.attrs)[0]
    return None
