"""Random numbers, as pure functions of a key: Philox 4x32-10, turned into numbers in the way that TensorFlow does.

A key is a u64[2]: the cipher's key, and the high half of its 128-bit counter. The low half counts blocks from `start`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tfc.dialects import scans, scf, sorting, tensor
from tfc.dialects.core import DType, Shape, Size, Value, f32, f64, i32, product, u16, u32, u64
from tfc.dialects.core.types import float_limits
from tfc.dialects.nn.exponentials import softmax

MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
KEY_STEPS = 0x9E3779B9, 0xBB67AE85
ROUNDS = 10
UNSIGNED = {16: u16, 32: u32, 64: u64}
TRUNCATION = 2
# The blocks set aside for each number that is drawn by rejection.
RESERVED_BLOCKS = 64


def split_words(x: Value) -> tuple[Value, Value]:
    """The low and the high 32 bits of a u64."""
    return tensor.cast(x, dtype=u32), tensor.cast(x >> 32, dtype=u32)


def join_words(low: Value, high: Value) -> Value:
    return tensor.cast(low, dtype=u64) | (tensor.cast(high, dtype=u64) << 32)


def philox(key: Value, blocks: Value, start: Value | int = 0) -> list[Value]:
    """The four u32 words of each block whose number is in `blocks`."""
    offsets = tensor.cast(blocks, dtype=u64)
    low = offsets + start
    words = [*split_words(low), *split_words(tensor.row(key, 1) + tensor.cast(low < offsets, dtype=u64))]
    keys = list(split_words(tensor.row(key, 0)))
    for _ in range(ROUNDS):
        first, second = (split_words(tensor.cast(word, dtype=u64) * by) for word, by in zip(words[::2], MULTIPLIERS))
        words = [second[1] ^ words[1] ^ keys[0], second[0], first[1] ^ words[3] ^ keys[1], first[0]]
        keys = [word + step for word, step in zip(keys, KEY_STEPS)]
    return words


def _per_block(dtype: DType) -> int:
    return 2 if dtype.bits == 64 else 4


def _blocks(key: Value, shape: Shape, dtype: DType) -> Value:
    width = _per_block(dtype)
    return tensor.arange(
        key.builder, tensor.compute_size(key.builder, tensor.floordiv, product(shape) + width - 1, width)
    )


def _arrange(columns: Sequence[Value], shape: Shape) -> Value:
    """The first numbers of the sequence that takes one from each column in turn."""
    rows = tensor.stack(columns, axis=1)
    flat = tensor.reshape(rows, shape=[product(rows.shape)])
    return tensor.reshape(tensor.slice_axis(flat, 0, 0, product(shape)), shape=shape)


def _uniforms(words: Sequence[Value], dtype: DType) -> list[Value]:
    """Random bits make the fraction of a number from 1 to below 2."""
    unsigned = UNSIGNED[dtype.bits]
    if dtype is f64:
        words = [join_words(low, high) for high, low in zip(words[::2], words[1::2])]
    fraction, one = 2 ** float_limits(dtype.numpy).nmant - 1, int(np.ones((), dtype.numpy).view(unsigned.numpy))
    return [tensor.bitcast(tensor.cast(word, dtype=unsigned) & fraction | one, dtype=dtype) - 1 for word in words]


def _normals(words: Sequence[Value], dtype: DType) -> list[Value]:
    """The Box-Muller transform, in f32 at least."""
    uniforms, normals = _uniforms(words, f32 if dtype.is_half else dtype), []
    for first, second in zip(uniforms[::2], uniforms[1::2]):
        radius, angle = tensor.sqrt(-2 * tensor.log(tensor.maximum(first, 1e-7))), second * math.tau
        normals += [tensor.sin(angle) * radius, tensor.cos(angle) * radius]
    return normals


def random_bits(key: Value, shape: Shape, dtype: DType = u32, start: Value | int = 0) -> Value:
    """Integers that are uniform over the whole of their type."""
    words = philox(key, _blocks(key, shape, dtype), start)
    if dtype.bits == 64:
        words = [join_words(low, high) for low, high in zip(words[::2], words[1::2])]
    return _arrange([tensor.cast(word, dtype=dtype) for word in words], shape)


def random_integers(key: Value, shape: Shape, low: Value, high: Value, start: Value | int = 0) -> Value:
    """Integers from `low` to below `high`, which must be greater."""
    unsigned = u64 if low.dtype.bits == 64 else u32
    span = tensor.cast(high, dtype=unsigned) - tensor.cast(low, dtype=unsigned)
    return low + tensor.cast(random_bits(key, shape, unsigned, start) % span, dtype=low.dtype)


def random_uniform(key: Value, shape: Shape, dtype: DType = f32, start: Value | int = 0) -> Value:
    """Multiples of the type's epsilon, from 0 to below 1."""
    return _arrange(_uniforms(philox(key, _blocks(key, shape, dtype), start), dtype), shape)


def random_normal(key: Value, shape: Shape, dtype: DType = f32, start: Value | int = 0) -> Value:
    return tensor.cast(_arrange(_normals(philox(key, _blocks(key, shape, dtype), start), dtype), shape), dtype=dtype)


def truncated_normal(key: Value, shape: Shape, dtype: DType = f32, start: Value | int = 0) -> Value:
    """Normal numbers within two standard deviations. Each group of them draws blocks until it is full."""
    builder, width, groups = key.builder, _per_block(dtype), _blocks(key, shape, dtype)

    def draw(trip: Value, filled: Value, *slots: Value) -> list[Value]:
        for number in _normals(philox(key, groups * (width * RESERVED_BLOCKS) + trip, start), dtype):
            # A number that is rejected is overwritten by the next.
            rounded = tensor.cast(number, dtype=dtype)
            slots = tuple(tensor.select(tensor.eq(filled, place), rounded, slot) for place, slot in enumerate(slots))
            filled = filled + tensor.cast(tensor.abs_(number) < TRUNCATION, dtype=i32)
        return [trip + 1, filled, *slots]

    empty = [tensor.full(builder, groups.shape, 0, type) for type in (i32, *[dtype] * width)]
    _, _, *slots = scf.while_(
        builder, [builder.size(0), *empty], lambda trip, filled, *slots: ~tensor.all_(filled >= width), draw
    )
    return _arrange(slots, shape)


def multinomial(key: Value, logits: Value, count: Size) -> Value:
    """`count` i64 classes for each row of a matrix of logits. A logit that is not finite is never drawn."""
    wide = tensor.cast(tensor.select(tensor.abs_(logits) < math.inf, logits, -math.inf), dtype=f64)
    running = scans.cumsum(softmax(wide, axes=[1]), axis=1)
    targets = random_uniform(key, (logits.shape[0], count), f64) * tensor.slice_axis(running, 1, logits.shape[1] - 1, 1)
    return sorting.searchsorted(running, targets, "right")
