"""Distributions of floats. Each takes a word for each number, and parameters that broadcast to the words' shape."""

from __future__ import annotations

import math

from tfc.dialects import ad, scf, special, tensor
from tfc.dialects.core import DTYPES, DType, Op, OpDef, TensorType, Typing, Value, f32, f64, lanewise, u64
from tfc.dialects.core.types import float_limits
from tfc.dialects.random.generators import further

# Past this shape, the slope of a gamma variate is a short series, where the continued fraction would be long.
LARGE_SHAPE = 1e5
TINY_LOGARITHM = -40
"""Below this, the distribution function of a gamma variate is its first term."""


def uniform(words: Value, dtype: DType = f64) -> Value:
    """From 0 to below 1. The leading bits of unsigned words of any width make the fraction."""
    unsigned, digits = DTYPES[f"u{dtype.bits}"], float_limits(dtype.numpy).nmant
    one = tensor.bitcast(words.builder.constant(1, dtype), dtype=unsigned)
    return tensor.bitcast(tensor.cast(words >> words.dtype.bits - digits, dtype=unsigned) | one, dtype=dtype) - 1


def open_uniform(words: Value, dtype: DType = f64) -> Value:
    """Above 0 and below 1."""
    return tensor.maximum(uniform(words, dtype), float(float_limits(dtype.numpy).tiny))


def normal(words: Value, dtype: DType = f64) -> Value:
    """By the inverse of the distribution function, with JAX's roundings, which show in the tails."""
    y = 2 * uniform(words, dtype) + (float(float_limits(dtype.numpy).epsneg) - 1)
    wide = tensor.cast(y, dtype=f32 if dtype.is_half else dtype)
    return math.sqrt(2) * tensor.cast(wide * special.inverse_erf_ratio(-tensor.log(1 - wide * wide)), dtype=dtype)


def exponential(words: Value, dtype: DType = f64) -> Value:
    return 0 - tensor.log(1 - uniform(words, dtype))


def gumbel(words: Value, dtype: DType = f64) -> Value:
    return -tensor.log(-tensor.log(open_uniform(words, dtype)))


def parameter_rule(typing: Typing) -> TensorType:
    typing.require((typing.tensor(0).dtype, typing.tensor(1).dtype) == (u64, f64), "it takes u64 words and f64")
    typing.require(typing.tensor(0).rank == typing.tensor(1).rank, "the operands must have one shape")
    return TensorType(f64, tuple(typing.agree([(0, axis), (1, axis)]) for axis in range(typing.tensor(0).rank)))


def _draw_log_gamma(words: Value, shape: Value) -> Value:
    """Marsaglia and Tsang's rejection method. A shape below 1 is raised by 1, and the result is scaled back."""
    is_ordinary = (shape > 0) & (shape < math.inf)
    mode = tensor.select(is_ordinary, tensor.select(shape < 1, shape + 1, shape), 1) - 1 / 3
    spread = 1 / tensor.sqrt(9 * mode)

    def attempt(trip: Value, found: Value) -> list[Value]:
        x = normal(further(words, trip))
        step = spread * x
        logarithm = 3 * tensor.log1p(step)
        bound = x * x / 2 + mode * (logarithm - step * (3 + step * (3 + step)))
        is_taken = tensor.ne(found, found) & (tensor.log(open_uniform(further(words, trip + 1))) < bound)
        return [trip + 2, tensor.select(is_taken, logarithm, found)]

    builder = words.builder
    initial = [builder.size(0), tensor.full(builder, words.shape, math.nan, f64)]
    _, found = scf.while_(builder, initial, lambda trip, found: ~tensor.all_(tensor.eq(found, found)), attempt)
    shrinking = tensor.select(shape < 1, tensor.log(open_uniform(words)) / shape, 0)
    return tensor.select(is_ordinary, tensor.log(mode) + found + shrinking, tensor.log(shape))


def _log_gamma_vjp(op: Op, cotangent: Value, position: int) -> Value:
    """The variate moves with the shape so as to keep its quantile."""
    shape, logarithm = op.operands[1], op.result
    is_large, is_tiny = shape > LARGE_SHAPE, logarithm < TINY_LOGARITHM
    a, log_x = tensor.select(is_large | is_tiny, 1, shape), tensor.select(is_large | is_tiny, 0, logarithm)
    x, ones = tensor.exp(log_x), tensor.full(shape.builder, a.shape, 1, f64)
    rise = ad.jvp([a], [ones], lambda moved: special.incomplete_gammas(moved, x)[:1])[1]
    usual = -rise * tensor.exp(special.log_gamma(a) + x - a * log_x)
    gap = logarithm - tensor.log(shape)
    large = (1 - gap / 2 + gap * gap / 6 - gap * gap * gap / 24 + (1 - gap) / (6 * shape)) / shape
    tiny = (special.digamma(shape + 1) - logarithm) / shape
    return tensor.scale(cotangent, tensor.select(is_large, large, tensor.select(is_tiny, tiny, usual)))


log_gamma_op = OpDef(
    "random.log_gamma",
    "for each u64 word and f64 shape, the logarithm of a gamma variate; NaN if the shape is negative",
    parameter_rule,
    2,
    expand=_draw_log_gamma,
    vjp=_log_gamma_vjp,
    batch=lanewise(),
)


def log_gamma(words: Value, shape: Value) -> Value:
    """For a small shape, this is finite where the variate itself would round to 0."""
    return log_gamma_op(words, tensor.broadcast_to(tensor.cast(shape, dtype=f64), words.shape))


def gamma(words: Value, shape: Value) -> Value:
    return tensor.exp(log_gamma(words, shape))
