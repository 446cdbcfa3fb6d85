"""Where a scripted function's random bits come from: a SplitMix64 state, which loops and branches carry like an array.

A region of other code, such as that of `tfc.grad`, cannot hand the state back. So a function that runs in one starts a
stream of its own, from one draw of its caller's and the number of each lane and trip in between.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tfc.dialects import random, tensor
from tfc.dialects.core import Shape, Value, product, u64
from tfc.frontends.python.context import current, refuse
from tfc.frontends.python.script.state import Cell, State, state


class NeedsSeed(Exception):
    """This call draws random numbers, so its trace starts again with a seed."""

    def __init__(self, call: State) -> None:
        self.call = call


def draw_words(shape: Shape) -> Value:
    """New u64 words."""
    cell, builder = _stream(), state().builder
    before = cell.load()
    after = before + builder.constant(random.STRIDE, u64) * tensor.cast(builder.size(product(shape)), dtype=u64)
    cell.store(after)
    return random.scramble(after - random.counters(builder, shape) * random.STRIDE)


def seed_from(caller: State | None) -> Value:
    """The start of a stream in the current region, for a call from that scripted function or from other code."""
    trace = current()
    if caller is None or caller.trace is not trace:
        depth, seed = 0, trace.new_seed()
    else:
        depth = caller.frames[-1].region.depth
        with caller.running(), trace.builder.outside(depth):
            seed = draw_words(())
    for region in trace.builder.open_regions[depth + 1 :]:
        if region in trace.repeats:
            if not (number := trace.repeats[region]):
                raise refuse(
                    "every trip of this tfc.while_loop would draw the same random numbers; "
                    "write it as a `while` under tfc.script, or carry a key of tfc.random"
                )
            seed = random.threefry(seed, tensor.cast(number(), dtype=u64))
    return seed


@contextmanager
def _only(count: int) -> Iterator[None]:
    """Steps out to the last of so many frames."""
    call = state()
    frames, call.frames = call.frames, call.frames[:count]
    try:
        yield
    finally:
        call.frames = frames


def _stream() -> Cell:
    call = state()
    home = next((frame for frame in reversed(call.frames) if frame.is_sealed), call.frames[0])
    if home.stream is None:
        with call.builder.outside(home.region.depth):
            with _only(home.depth):
                seed = seed_from(call) if home.depth else call.seed
            if seed is None:
                raise NeedsSeed(call)
            with _only(home.depth + 1):
                home.stream = Cell(seed)
    return home.stream
