"""`jax.random`: numbers that are a pure function of a key. A key is a u32[2], as JAX's `key_data` gives it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tfc.dialects import random, scf, sorting, tensor
from tfc.dialects.core import DTYPES, DType, Shape, Size, Value, f64, i64, product, u8, u32, u64
from tfc.dialects.core.types import float_limits
from tfc.frontends.python.context import refuse
from tfc.frontends.python.operands import cast, choose, inexact, lift, require, to_axis, to_shape, to_size
from tfc.frontends.python.tracer import Tracer

# Each round of a shuffle sorts by 32 bits, and there are enough to have this many bits for each of an index's.
SHUFFLE_MARGIN = 3
_KINDS = {"f": "a float", "fc": "a float or a complex", "u": "an unsigned integer", "iu": "an integer"}


def _joined(key: Any) -> Value:
    given = lift(key)
    if given.dtype is not u32 or given.rank != 1 or (isinstance(given.shape[0], int) and given.shape != (2,)):
        advice = (
            "use tfc.vmap for several" if given.dtype is u32 and given.rank > 1 else "tfc.random.key(seed) makes one"
        )
        raise refuse(f"a random key is a u32[2], found {given.type}; {advice}")
    halves = cast(tensor.expect_shape(given, [2]), u64)
    return tensor.row(halves, 0) << 32 | tensor.row(halves, 1)


def _keys(words: Value) -> Tracer:
    shifts = words.builder.constant(np.array([32, 0], np.uint64))
    return Tracer(cast(tensor.expand_dims(words, words.rank) >> shifts, u32))


def _words(key: Value, shape: Shape, unsigned: DType = u64) -> Value:
    words = random.threefry(key, random.counters(key.builder, shape))
    return words if unsigned is u64 else cast(words ^ (words >> 32), unsigned)


def _words_for(key: Any, shape: Shape, dtype: DType) -> Value:
    """JAX takes just a byte for a float that has fewer digits."""
    return _words(_joined(key), shape, u8 if float_limits(dtype.numpy).nmant < 8 else DTYPES[f"u{dtype.bits}"])


def element_type(dtype: Any, default: type, kinds: str) -> DType:
    try:
        found = DType.of(default if dtype is None else dtype)
    except TypeError:
        raise refuse(f"`dtype` must be an element type, such as np.float32; found {dtype!r:.60}") from None
    if found.kind not in kinds:
        raise refuse(f"`dtype` must be {_KINDS[kinds]} type, found {found.numpy}")
    return found


def _integer(given: Any, name: str) -> Value:
    value = lift(given)
    if value.rank or not value.dtype.is_integer:
        raise refuse(f"`{name}` must be one integer, found {value.type}")
    return value


def fitted(parameter: Value, shape: Shape, name: str) -> Value:
    """A parameter that must broadcast to the shape of what is drawn."""
    pairs = zip(reversed(parameter.shape), reversed(shape))
    if parameter.rank > len(shape) or any(
        isinstance(a, int) and isinstance(b, int) and a not in (1, b) for a, b in pairs
    ):
        raise refuse(f"`{name}` is {parameter.type}, which does not broadcast to the shape {[*shape]} of what is drawn")
    if not parameter.rank:
        return parameter
    stretched = tensor.align(parameter, tensor.full(parameter.builder, shape, 0, u8))[0]
    return tensor.broadcast_to(stretched, shape)


def _drawn_shape(shape: Any, parameter: Value) -> Shape:
    return parameter.shape if shape is None else to_shape(shape)


def key(seed: Any) -> Any:
    """The key for an integer."""
    value = _integer(seed, "seed")
    return _keys(cast(value if value.dtype.bits == 64 else cast(value, u32), u64))


def key_data(keys: Any) -> Any:
    """The words of some keys, which here are the keys themselves."""
    return Tracer(lift(keys))


def split(key: Any, num: Any = 2) -> Any:
    """`num` new keys, or an array of them with that shape."""
    return _keys(_words(_joined(key), to_shape(num)))


def fold_in(key: Any, data: Any) -> Any:
    """A new key for each value of an integer's low 32 bits."""
    return _keys(random.threefry(_joined(key), cast(cast(_integer(data, "data"), u32), u64)))


def bits(key: Any, shape: Any = (), dtype: Any = None) -> Any:
    """Unsigned integers that are uniform over the whole of their type, by default u64."""
    return Tracer(_words(_joined(key), to_shape(shape), element_type(dtype, np.uint64, "u")))


def uniform(key: Any, shape: Any = (), dtype: Any = None, minval: Any = 0.0, maxval: Any = 1.0) -> Any:
    """Floats from `minval` to below `maxval`."""
    sizes, type = to_shape(shape), element_type(dtype, float, "f")
    low, high = fitted(lift(minval, type), sizes, "minval"), fitted(lift(maxval, type), sizes, "maxval")
    return Tracer(tensor.maximum(random.uniform(_words_for(key, sizes, type), type) * (high - low) + low, low))


def normal(key: Any, shape: Any = (), dtype: Any = None) -> Any:
    """Floats or complex numbers with the mean 0 and the variance 1."""
    type = element_type(dtype, float, "fc")
    if type.is_complex:
        parts = [normal(each, shape, type.real.numpy).value / math.sqrt(2) for each in split(key)]
        return Tracer(tensor.complex(*parts))
    return Tracer(random.normal(_words_for(key, to_shape(shape), type), type))


def exponential(key: Any, shape: Any = (), dtype: Any = None) -> Any:
    """Floats with the density `exp(-x)`."""
    type = element_type(dtype, float, "f")
    return Tracer(random.exponential(_words_for(key, to_shape(shape), type), type))


def gamma(key: Any, a: Any, shape: Any = None, dtype: Any = None) -> Any:
    """Floats with a density in proportion to `x**(a - 1) * exp(-x)`. They have a derivative with respect to `a`."""
    sizes = _drawn_shape(shape, lift(a))
    drawn = random.gamma(_words(_joined(key), sizes), fitted(lift(a, float), sizes, "a"))
    return Tracer(cast(drawn, element_type(dtype, float, "f")))


def poisson(key: Any, lam: Any, shape: Any = None, dtype: Any = None) -> Any:
    """Counts with the mean `lam`, or -1 where that is negative or NaN."""
    sizes = _drawn_shape(shape, lift(lam))
    drawn = random.poisson(_words(_joined(key), sizes), fitted(lift(lam, float), sizes, "lam"))
    return Tracer(cast(drawn, element_type(dtype, int, "iu")))


def bernoulli(key: Any, p: Any = 0.5, shape: Any = None, mode: str = "low") -> Any:
    """Bools that are true with the chance `p`. The mode "high" draws twice the bits, for chances below the epsilon."""
    choose("mode", mode, "low", "high")
    sizes = _drawn_shape(shape, inexact(p))
    chance = Tracer(fitted(inexact(p), sizes, "p"))
    if mode == "low":
        return Tracer(random.uniform(_words_for(key, sizes, chance.value.dtype), chance.value.dtype)) < chance
    coarse, fine = uniform(key, (2, *Tracer(tensor.broadcast_to(chance.value, sizes)).shape), chance.dtype)
    return fine * float(float_limits(chance.dtype).eps) < chance - coarse


def _offsets(key: Value, shape: Shape, span: Value) -> Value:
    """Two words as one number of twice the width, modulo the span. A span of 0 is the whole of the type."""
    high, low = (_words(random.threefry(key, number), shape, span.dtype) for number in (0, 1))
    divisor = tensor.maximum(span, 1)
    root = tensor.mod(2 ** (span.dtype.bits // 2), divisor)
    return tensor.select(tensor.eq(span, 0), low, (high % divisor * (root * root % divisor) + low % divisor) % divisor)


def _clipped(bound: Value, dtype: DType) -> Value:
    own, wanted = np.iinfo(bound.dtype.numpy), np.iinfo(dtype.numpy)
    return cast(tensor.clamp(bound, max(own.min, wanted.min), min(own.max, wanted.max)), dtype)


def randint(key: Any, shape: Any, minval: Any, maxval: Any, dtype: Any = None) -> Any:
    """Integers from `minval` to below `maxval`, or `minval` if there are none."""
    sizes, type = to_shape(shape), element_type(dtype, int, "iu")
    unsigned, greatest = u64 if type.bits == 64 else u32, np.iinfo(type.numpy).max
    start, stop = (
        fitted(bound if bound.dtype.is_integer else cast(bound, i64), sizes, name)
        for bound, name in ((lift(minval), "minval"), (lift(maxval), "maxval"))
    )
    low, high = _clipped(start, type), _clipped(stop, type)
    is_past = stop > min(greatest, np.iinfo(stop.dtype.numpy).max)
    span = tensor.select(high > low, cast(high, unsigned) - cast(low, unsigned) + cast(is_past, unsigned), 1)
    return Tracer(low + cast(_offsets(_joined(key), sizes, span), type))


def categorical(key: Any, logits: Any, axis: int = -1, shape: Any = None, replace: bool = True) -> Any:
    """Positions along an axis, with the chances `softmax(logits, axis)`. `shape` must end in that of the other axes."""
    given = inexact(logits)
    axis = to_axis(axis, given.rank)
    others = (*given.shape[:axis], *given.shape[axis + 1 :])
    sizes = others if shape is None else to_shape(shape)
    fitted(tensor.full(given.builder, others, 0, u8), sizes, "logits, without their axis")
    extra = len(sizes) - len(others)
    stretched = (*sizes[: extra + axis], given.shape[axis], *sizes[extra + axis :])
    if replace:
        noise = random.gumbel(_words_for(key, stretched, given.dtype), given.dtype)
        return Tracer(tensor.argmax(noise + given, extra + axis))
    count, stretched = product(sizes[:extra]), stretched[extra:]
    require_enough(given.builder.size(given.shape[axis]), count)
    words, rows = (tensor.move_axis(x, axis, given.rank - 1) for x in (_words_for(key, stretched, given.dtype), given))
    drawn = tensor.move_axis(random.weighted_sample(words, rows, count), given.rank - 1, 0)
    return Tracer(cast(tensor.reshape(drawn, shape=sizes), np.int32))


def _shuffled(key: Value, x: Value, axis: int) -> Value:
    """Each row along the axis, in an order of its own."""
    builder, last = key.builder, x.rank - 1

    def shuffle(_: Value, key: Value, rows: Value) -> list[Value]:
        words = tensor.move_axis(_words(random.threefry(key, 1), x.shape, u32), axis, last)
        return [random.threefry(key, 0), tensor.take_along_last(rows, sorting.argsort(words))]

    count = tensor.maximum(builder.constant(product(x.shape), f64), 1)
    rounds = cast(tensor.ceil(SHUFFLE_MARGIN * tensor.log(count) / math.log(2**32 - 1)), i64)
    return tensor.move_axis(
        scf.for_(builder.size(0), rounds, [key, tensor.move_axis(x, axis, last)], shuffle)[1], last, axis
    )


def population(x: Any, axis: int) -> tuple[Value | None, int, Size]:
    """What to choose from, its axis and their number. An integer stands for its range, which is None here."""
    items = lift(x)
    if items.rank:
        return items, (axis := to_axis(axis, items.rank)), items.shape[axis]
    return None, 0, to_size(Tracer(items))


def picked(items: Value | None, positions: Value, axis: int) -> Tracer:
    return Tracer(tensor.gather(items, positions, axis=axis) if items else positions)


def require_enough(available: Value, count: Size) -> None:
    tensor.assert_(available >= count, "cannot draw {} of {} items without replacement", count, available)


def require_items(available: Value, count: Size) -> None:
    tensor.assert_((available > 0) | tensor.eq(available.builder.size(count), 0), "there is nothing to choose from")


def weights_of(given: Any, size: Size, count: Size, replace: bool) -> Value:
    """The chances of so many items, from which `count` are to be drawn."""
    weights = inexact(given)
    if weights.rank != 1 or (isinstance(weights.shape[0] - size, int) and weights.shape[0] != size):
        raise refuse(f"there must be one chance for each of the {size} items, found {weights.type}")
    weights = tensor.expect_shape(weights, [size])
    require(Tracer((weights >= 0) & (weights < math.inf)), "a chance is negative, infinite or NaN")
    possible = tensor.reduce_sum(cast(weights > 0, i64), axes=[0])
    (require_items if replace else require_enough)(possible, count)
    return weights


def permutation(key: Any, x: Any, axis: int = 0, independent: bool = False) -> Any:
    """`x` shuffled along an axis, or `arange(x)` shuffled. With `independent`, each row has an order of its own."""
    joined, (items, axis, size) = _joined(key), population(x, axis)
    if items and independent:
        return Tracer(_shuffled(joined, items, axis))
    return picked(items, _shuffled(joined, tensor.arange(joined.builder, size), 0), axis)


def choice(key: Any, a: Any, shape: Any = (), replace: bool = True, p: Any = None, axis: int = 0) -> Any:
    """Items along an axis of `a`, or of `arange(a)`, with chances in proportion to `p`."""
    joined, sizes, (items, axis, size) = _joined(key), to_shape(shape), population(a, axis)
    builder, count = joined.builder, product(sizes)
    (require_items if replace else require_enough)(builder.size(size), count)
    weights = None if p is None else weights_of(p, size, count, replace)
    if weights and replace:
        positions = random.weighted_choice(
            random.uniform(_words_for(key, sizes, weights.dtype), weights.dtype), weights
        )
    elif weights:
        positions = random.weighted_sample(_words_for(key, (size,), weights.dtype), tensor.log(weights), count)
    elif replace:
        positions = cast(_offsets(joined, sizes, cast(builder.size(size), u64)), i64)
    else:
        positions = tensor.slice_axis(_shuffled(joined, tensor.arange(builder, size), 0), 0, 0, count)
    return picked(items, tensor.reshape(positions, shape=sizes), axis)
