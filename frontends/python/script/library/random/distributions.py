"""The methods of NumPy's generators, with their arguments, on plain values."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tfc.dialects import random as sample
from tfc.dialects import tensor
from tfc.dialects.core import DType, Shape, Size, Value, as_size, bool_, i64, product, u64
from tfc.frontends.python import random as keyed
from tfc.frontends.python.context import current, refuse
from tfc.frontends.python.operands import array_of, broadcast, cast, lift, require, to_axis, to_shape
from tfc.frontends.python.script.streams import draw_words
from tfc.frontends.python.tracer import Tracer

CHANCE_TOLERANCE = 1e-6


def _shape(size: Any, **parameters: Any) -> Shape:
    if size is None:
        return broadcast(*map(lift, parameters.values()))[0].shape if parameters else ()
    for name, parameter in parameters.items():
        keyed.fitted(lift(parameter), to_shape(size), name)
    return to_shape(size)


def _number(x: Any) -> Tracer:
    """A single draw is a Python number."""
    value = x if isinstance(x, Value) else x.value
    return Tracer(value, weak=not value.rank and value.dtype.bits == 64)


def _at_least_zero(given: Any, name: str) -> Any:
    require(~((x := array_of(given, float)) < 0), f"ValueError: {name} < 0")
    return x


def _positive(given: Any, name: str) -> Any:
    require(~((x := array_of(given, float)) <= 0), f"ValueError: {name} <= 0")
    return x


def _chance(given: Any) -> Any:
    x = array_of(given, float)
    require((x >= 0) & (x <= 1), "ValueError: p < 0, p > 1 or p is NaN")
    return x


def _uniform(shape: Shape) -> Any:
    return Tracer(sample.open_uniform(draw_words(shape)))


def _normal(shape: Shape) -> Any:
    return Tracer(sample.normal(draw_words(shape)) if shape else sample.scalar_normal(draw_words(())))


def _exponential(shape: Shape) -> Any:
    return Tracer(sample.exponential(draw_words(shape)))


def _log_gamma(shape: Shape, a: Any) -> Any:
    return Tracer(sample.log_gamma(draw_words(shape), keyed.fitted(lift(a), shape, "shape")))


def random(size: Any = None, dtype: Any = float) -> Any:
    return _number(sample.uniform(draw_words(_shape(size)), keyed.element_type(dtype, float, "f")))


def standard_normal(size: Any = None, dtype: Any = float) -> Any:
    return _number(_normal(_shape(size)).astype(dtype))


def standard_exponential(size: Any = None, dtype: Any = float, method: str = "zig") -> Any:
    return _number(_exponential(_shape(size)).astype(dtype))


def standard_gamma(shape: Any, size: Any = None, dtype: Any = float) -> Any:
    return _number(np.exp(_log_gamma(_shape(size, shape=shape), _at_least_zero(shape, "shape"))).astype(dtype))


def uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    start, fractions = array_of(low, float), Tracer(sample.uniform(draw_words(_shape(size, low=low, high=high))))
    return _number(start + (array_of(high, float) - start) * fractions)


def _placed(standard: Callable[[Shape], Any]) -> Callable[..., Any]:
    def draw(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        drawn = standard(_shape(size, loc=loc, scale=scale))
        return _number(array_of(loc, float) + _at_least_zero(scale, "scale") * drawn)

    return draw


def _scaled(standard: Callable[[Shape], Any]) -> Callable[..., Any]:
    return lambda scale=1.0, size=None: _number(_at_least_zero(scale, "scale") * standard(_shape(size, scale=scale)))


def _of_exponential(transform: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda a, size=None: _number(transform(_exponential(_shape(size, a=a)), _positive(a, "a")))


normal = _placed(_normal)


def gamma(shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    drawn = _log_gamma(_shape(size, shape=shape, scale=scale), _at_least_zero(shape, "shape"))
    return _number(_at_least_zero(scale, "scale") * np.exp(drawn))


def beta(a: Any, b: Any, size: Any = None) -> Any:
    shape = _shape(size, a=a, b=b)
    return _number(tensor.sigmoid((_log_gamma(shape, _positive(a, "a")) - _log_gamma(shape, _positive(b, "b"))).value))


def chisquare(df: Any, size: Any = None) -> Any:
    return gamma(_positive(df, "df") / 2, 2, size)


def standard_t(df: Any, size: Any = None) -> Any:
    return _number(_normal(_shape(size, df=df)) / np.sqrt(chisquare(df, size) / array_of(df, float)))


def triangular(left: Any, mode: Any, right: Any, size: Any = None) -> Any:
    u = _uniform(_shape(size, left=left, mode=mode, right=right))
    low, peak, high = (array_of(x, float) for x in (left, mode, right))
    require((low <= peak) & (peak <= high) & (low < high), "ValueError: left, mode and right are not in order")
    is_rising = u * (high - low) < peak - low
    reach = np.sqrt((high - low) * np.where(is_rising, u * (peak - low), (1 - u) * (high - peak)))
    return _number(np.where(is_rising, low + reach, high - reach))


def dirichlet(alpha: Any, size: Any = None) -> Any:
    shapes = _at_least_zero(alpha, "alpha")
    logarithms = _log_gamma((*_shape(size), *shapes.value.shape), shapes)
    weights = np.exp(logarithms - logarithms.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def multivariate_normal(mean: Any, cov: Any, size: Any = None) -> Any:
    """By eigenvectors, since the covariance may be singular."""
    centre, (variances, axes) = array_of(mean, float), np.linalg.eigh(array_of(cov, float))
    is_valid = ~(variances < -CHANCE_TOLERANCE * np.abs(variances).max())
    require(is_valid, "ValueError: covariance is not positive-semidefinite")
    return centre + _normal((*_shape(size), *centre.value.shape)) * np.sqrt(np.maximum(variances, 0)) @ axes.T


def poisson(lam: Any = 1.0, size: Any = None) -> Any:
    mean, shape = array_of(lam, float), _shape(size, lam=lam)
    require((mean >= 0) & (mean < 2.0**63), "ValueError: lam is negative, too large or NaN")
    return _number(sample.poisson(draw_words(shape), keyed.fitted(mean.value, shape, "lam")))


def binomial(n: Any, p: Any, size: Any = None) -> Any:
    _at_least_zero(n, "n")
    return _number(sample.binomial(draw_words(_shape(size, n=n, p=p)), lift(n, i64), _chance(p).value))


def geometric(p: Any, size: Any = None) -> Any:
    trials = _exponential(_shape(size, p=p)) / -np.log1p(-_positive(_chance(p), "p"))
    return _number((np.floor(trials) + 1).astype(int))


def integers(low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: bool = False) -> Any:
    low, high = (0, low) if high is None else (low, high)
    if type(high) is int and high >= 2**63 and not endpoint:
        high, endpoint = high - 1, True
    start, stop = (x if x.dtype.kind in "iu" else x.astype(int) for x in map(array_of, (low, high)))
    type_, words = DType.of(dtype), draw_words(_shape(size, low=start, high=stop))
    if type_.kind not in "iub":
        raise refuse(f"`dtype` must be an integer type, found {type_.numpy}")
    require(start <= stop if endpoint else start < stop, "ValueError: low >= high")
    least, most = (0, 1) if type_ is bool_ else (np.iinfo(type_.numpy).min, np.iinfo(type_.numpy).max)
    require((start >= least) & (stop - int(not endpoint) <= most), f"ValueError: a bound is beyond {type_.numpy}")
    first = cast(start.value, u64)
    span = cast(stop.value, u64) - first + int(endpoint)
    return Tracer(cast(first + tensor.select(tensor.eq(span, 0), words, sample.below(words, span)), type_))


def randint(low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
    drawn = integers(low, high, size, dtype)
    return _number(drawn) if dtype is int else drawn


def _order(size: Size) -> Value:
    return sample.shuffled_order(draw_words((size,)))


def permutation(x: Any, axis: int = 0) -> Any:
    items, axis, size = keyed.population(x, axis)
    return keyed.picked(items, _order(size), axis)


def permuted(x: Any, *, axis: int | None = None) -> Any:
    items = array_of(x)
    if axis is None:
        return permutation(items.ravel()).reshape(items.shape)
    rows = np.moveaxis(items, to_axis(axis, items.ndim), -1)
    order = sample.shuffled_order(draw_words(lift(rows).shape))
    return np.moveaxis(array_of(Tracer(tensor.take_along_last(lift(rows), order))), -1, axis)


def choice(a: Any, size: Any = None, replace: bool = True, p: Any = None, axis: int = 0, shuffle: bool = True) -> Any:
    shape, (items, axis, available) = _shape(size), keyed.population(a, axis)
    count, total = product(shape), current().builder.size(available)
    (keyed.require_items if replace else keyed.require_enough)(total, count)
    weights = None if p is None else keyed.weights_of(array_of(p, float), available, count, replace)
    if weights:
        require(abs(Tracer(weights).sum() - 1) <= CHANCE_TOLERANCE, "ValueError: probabilities do not sum to 1")
    if weights and replace:
        positions = sample.weighted_choice(sample.uniform(draw_words(shape)), weights)
    elif weights:
        positions = sample.weighted_sample(draw_words((available,)), tensor.log(weights), count)
    elif replace:
        positions = cast(sample.below(draw_words(shape), cast(total, u64)), i64)
    else:
        positions = tensor.slice_axis(_order(as_size(total)), 0, 0, count)
    return keyed.picked(items, tensor.reshape(positions, shape=shape), axis)


_BOTH = (random, standard_normal, standard_exponential, standard_gamma, uniform, gamma, beta, chisquare, standard_t)
_MORE = (triangular, dirichlet, multivariate_normal, poisson, binomial, geometric, permutation, choice)
SHARED: dict[str, Callable[..., Any]] = {
    **{sampler.__name__: sampler for sampler in (*_BOTH, *_MORE)},
    "normal": normal,
    "lognormal": lambda mean=0.0, sigma=1.0, size=None: _number(np.exp(normal(mean, sigma, size))),
    "laplace": _placed(lambda shape: _exponential(shape) - _exponential(shape)),
    "logistic": _placed(lambda shape: np.log(1 / _uniform(shape) - 1)),
    "gumbel": _placed(lambda shape: Tracer(sample.gumbel(draw_words(shape)))),
    "exponential": _scaled(_exponential),
    "rayleigh": _scaled(lambda shape: np.sqrt(2 * _exponential(shape))),
    "weibull": _of_exponential(lambda drawn, a: drawn ** (1 / a)),
    "pareto": _of_exponential(lambda drawn, a: np.expm1(drawn / a)),
    "power": _of_exponential(lambda drawn, a: np.exp(-drawn / a)),
    "standard_cauchy": lambda size=None: _number(np.tan(math.pi * (_uniform(_shape(size)) - 0.5))),
    "negative_binomial": lambda n, p, size=None: poisson(gamma(_positive(n, "n"), 1 / _chance(p) - 1, size)),
}
GENERATOR: dict[str, Callable[..., Any]] = SHARED | {"integers": integers, "permuted": permuted}
LEGACY: dict[str, Callable[..., Any]] = SHARED | {
    "rand": lambda *shape: random(shape),
    "randn": lambda *shape: standard_normal(shape),
    "random_sample": random,
    "randint": randint,
}
