"""Random ops. The stateless ones give TensorFlow's own numbers; the others draw from the program's seed."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tfc.dialects import ad, nn, sorting, tensor
from tfc.dialects.core import DType, Shape, Value, f32, i32, i64, u64
from tfc.frontends.tensorflow.ops.layers import counted, ranked
from tfc.frontends.tensorflow.ops.registry import Node, converts

PHILOX, AUTOMATIC = 1, 3
SCRAMBLING_KEY = 0x02461E29_3EC8F720

Stream = Callable[[Node, int], tuple[Value, Value | int]]
"""Gives the key and the first block, from the inputs at a position if the op is stateless."""


def _words(node: Node, position: int, count: int) -> Value:
    return tensor.cast(tensor.expect_shape(ranked(node, position, 1), [count]), dtype=u64)


def _scramble(node: Node, position: int) -> Value:
    """The key for a seed: its two numbers are the counter of one block under a fixed key."""
    low, high = (tensor.row(_words(node, position, 2), place) for place in range(2))
    return nn.random_bits(tensor.stack([node.builder.constant(SCRAMBLING_KEY, u64), high]), (2,), u64, low)


def require_philox(node: Node, algorithm: Value) -> None:
    is_philox = tensor.eq(algorithm, PHILOX) | tensor.eq(algorithm, AUTOMATIC)
    if is_philox.constant is not None and not is_philox.constant:
        node.refuse(f"the input 'alg' must choose Philox ({PHILOX} or {AUTOMATIC}), found {algorithm.constant}")
    tensor.assert_(is_philox, "the only random algorithm is Philox")


def _drawn(node: Node, position: int) -> tuple[Value, Value | int]:
    return node.draw_key(), 0


def _seeded(node: Node, position: int) -> tuple[Value, Value | int]:
    return _scramble(node, position), 0


def _keyed(node: Node, position: int) -> tuple[Value, Value | int]:
    counter = ranked(node, position + 1, 1)
    require_philox(node, ranked(node, position + 2, 0))
    return tensor.stack([tensor.row(_words(node, position, 1), 0), tensor.row(counter, 1)]), tensor.row(counter, 0)


def _dtype(node: Node, name: str, default: DType) -> DType:
    dtype: Any = node.attr(name, default)
    if not isinstance(dtype, DType) or (dtype.is_float, dtype.is_integer) != (default.is_float, default.is_integer):
        node.refuse(f"the attribute '{name}' must be a type such as {default}, found {dtype}")
    return dtype


@converts("RandomUniform", advances=True, stream=_drawn, draw=nn.random_uniform)
@converts("StatelessRandomUniform", stream=_seeded, draw=nn.random_uniform)
@converts("StatelessRandomUniformV2", stream=_keyed, draw=nn.random_uniform)
@converts("RandomStandardNormal", advances=True, stream=_drawn, draw=nn.random_normal)
@converts("StatelessRandomNormal", stream=_seeded, draw=nn.random_normal)
@converts("StatelessRandomNormalV2", stream=_keyed, draw=nn.random_normal)
@converts("TruncatedNormal", advances=True, stream=_drawn, draw=nn.truncated_normal)
@converts("StatelessTruncatedNormal", stream=_seeded, draw=nn.truncated_normal)
@converts("StatelessTruncatedNormalV2", stream=_keyed, draw=nn.truncated_normal)
def _floats(node: Node, stream: Stream, draw: Callable[[Value, Shape, DType, Value | int], Value]) -> Value:
    key, start = stream(node, 1)
    return draw(key, node.sizes(0), _dtype(node, "dtype", f32), start)


@converts("RandomUniformInt", advances=True, stream=_drawn)
@converts("StatelessRandomUniformInt", stream=_seeded)
@converts("StatelessRandomUniformIntV2", stream=_keyed)
def _integers(node: Node, stream: Stream) -> Value:
    (key, start), shape, (low, high) = stream(node, 1), node.sizes(0), (ranked(node, at, 0) for at in (-2, -1))
    is_empty = tensor.eq(node.builder.size(math.prod(shape)), 0)
    tensor.assert_((low < high) | is_empty, "minval must be less than maxval")
    return nn.random_integers(key, shape, low, high, start)


@converts("StatelessRandomUniformFullInt", stream=_seeded)
@converts("StatelessRandomUniformFullIntV2", stream=_keyed)
def _bits(node: Node, stream: Stream) -> Value:
    key, start = stream(node, 1)
    return nn.random_bits(key, node.sizes(0), _dtype(node, "dtype", u64), start)


@converts("Multinomial", advances=True, stream=_drawn)
@converts("StatelessMultinomial", stream=_seeded)
def _multinomial(node: Node, stream: Stream) -> Value:
    logits, (count,) = ad.stop(ranked(node, 0, 2)), counted(node, 1, 1)
    return tensor.cast(nn.multinomial(stream(node, 2)[0], logits, count), dtype=_dtype(node, "output_dtype", i64))


@converts("RandomShuffle", advances=True)
def _shuffle(node: Node) -> Value:
    x: Value = node.inputs[0]
    return tensor.gather(x, sorting.argsort(nn.random_bits(node.draw_key(), x.shape[:1], u64))) if x.rank else x


@converts("StatelessRandomGetKeyCounter", outputs=("key", "counter"))
def _key_and_counter(node: Node) -> list[Value]:
    scrambled = _scramble(node, 0)
    return [tensor.slice_axis(scrambled, 0, 0, 1), tensor.pad(tensor.slice_axis(scrambled, 0, 1, 1), [(1, 0)])]


@converts("StatelessRandomGetAlg")
def _algorithm(node: Node) -> Value:
    return node.builder.constant(PHILOX, i32)


@converts("StatelessRandomGetKeyCounterAlg", outputs=("key", "counter", "alg"))
def _key_counter_and_algorithm(node: Node) -> list[Value]:
    return [*_key_and_counter(node), _algorithm(node)]
