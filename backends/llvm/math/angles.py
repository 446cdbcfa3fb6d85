"""The inverses of the sine, cosine and tangent. Each folds its argument to a small angle, and unfolds the result."""

from __future__ import annotations

from tfc.backends.llvm.math.coefficients import ASIN, ATAN, FUSED_HALF_PI
from tfc.backends.llvm.math.real import Real, routine


def _short_of(quarter_turns: int, angle: Real) -> Real:
    """So many quarter turns less the angle."""
    head, tail, _ = FUSED_HALF_PI[angle.reg.element]
    return quarter_turns * head - (angle - quarter_turns * tail)


def _folded_asin(size: Real) -> Real:
    """The inverse sine up to one half, and half of the inverse cosine beyond it."""
    is_steep = size > 0.5
    square = (size * size).unless(is_steep, (1 - size) * 0.5)
    sine = size.unless(is_steep, square.intrinsic("sqrt"))
    return (sine * square).times_plus(square.polynomial(ASIN[size.reg.element]), sine)


@routine(inline=True)
def asin(x: Real) -> Real:
    angle = _folded_asin(abs(x))
    return angle.unless(abs(x) > 0.5, _short_of(1, angle * 2)).with_sign(x)


@routine(inline=True)
def acos(x: Real) -> Real:
    angle = _folded_asin(abs(x))
    return _short_of(1, angle.with_sign(x)).unless(x > 0.5, angle * 2).unless(x < -0.5, _short_of(2, angle * 2))


def _first_quadrant(height: Real, width: Real) -> Real:
    is_steep = height > width
    slope = height.unless(is_steep, width) / width.unless(is_steep, height)
    slope = slope.unless(height.compare("oeq", width), slope.like(1).unless(height.compare("oeq", 0), 0))
    square = slope * slope
    angle = (slope * square).times_plus(square.polynomial(ATAN[slope.reg.element]), slope)
    return angle.unless(is_steep, _short_of(1, angle))


@routine(inline=True)
def atan(x: Real) -> Real:
    return _first_quadrant(abs(x), x.like(1)).with_sign(x)


@routine(inline=True)
def atan2(y: Real, x: Real) -> Real:
    angle = _first_quadrant(abs(y), abs(x))
    return angle.unless(x.like(1).with_sign(x) < 0, _short_of(2, angle)).with_sign(y)
