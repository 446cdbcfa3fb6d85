"""Two generators that turn a counter into 64 random bits, so that any element can be computed without the others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from tfc.dialects import tensor
from tfc.dialects.core import Array, Builder, Shape, TensorType, Typing, Value, product, u64
from tfc.dialects.tensor.elementwise import Elementwise, broadcast_shape

Half = TypeVar("Half")

ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
PARITY = 0x1BD11BDA
KEY_INJECTIONS = 5

STRIDE = 0x9E3779B97F4A7C15
"""The step between the states of SplitMix64."""


def encrypt(combine: Callable[[str, Half, Any], Half], key: Sequence[Half], block: Sequence[Half]) -> list[Half]:
    """Threefry 2x32-20, of Salmon and others. `combine` does "add", "xor" and "rotate" on a backend's 32-bit words."""
    keys = [*key, combine("xor", combine("xor", key[0], key[1]), PARITY)]
    x, y = combine("add", block[0], keys[0]), combine("add", block[1], keys[1])
    for count in range(1, KEY_INJECTIONS + 1):
        for distance in ROTATIONS[1 - count % 2]:
            x = combine("add", x, y)
            y = combine("xor", combine("rotate", y, distance), x)
        x, y = combine("add", x, keys[count % 3]), combine("add", y, combine("add", keys[(count + 1) % 3], count))
    return [x, y]


def _evaluate(key: Array, counter: Array) -> Any:
    def halves(word: Array) -> list[Array]:
        return [(word >> 32).astype(np.uint32), word.astype(np.uint32)]

    def combine(name: str, x: Array, y: Any) -> Any:
        return np.add(x, y) if name == "add" else x ^ y if name == "xor" else x << y | x >> 32 - y

    high, low = encrypt(combine, halves(key), halves(counter))
    return high.astype(np.uint64) << 32 | low


def _rule(typing: Typing) -> TensorType:
    typing.require(typing.tensor(0).dtype is typing.tensor(1).dtype is u64, "the key and the counter must be u64")
    return TensorType(u64, broadcast_shape(typing))


threefry = Elementwise(
    "random.threefry",
    "the Threefry 2x32 cipher of a counter under a key; each u64 has its first word in the high half",
    _rule,
    2,
    evaluate=_evaluate,
    kinds="u",
    partials=[None, None],
    cost=80,
)


def scramble(state: Value) -> Value:
    """The output function of SplitMix64, of Steele and others. It is an eighth of Threefry's work, but has no key."""
    mixed = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9
    mixed = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EB
    return mixed ^ (mixed >> 31)


def further(words: Value, number: Value | int) -> Value:
    """For a distribution that needs several words for one number: those that follow from each given one."""
    count = words.builder.constant(number, u64) if isinstance(number, int) else tensor.cast(number, dtype=u64)
    return scramble(words + (count + 1) * STRIDE)


def counters(builder: Builder, shape: Shape) -> Value:
    """Each element's position in row-major order, as a u64."""
    total, positions = builder.size(0), [tensor.positions(builder, n, axis, len(shape)) for axis, n in enumerate(shape)]
    for axis, position in enumerate(positions):
        total = total + position * builder.size(product(shape[axis + 1 :]))
    return tensor.cast(total, dtype=u64)
