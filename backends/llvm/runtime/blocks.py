"""Blocks of memory: their size classes, the chains that they hang in, and how the system gives and takes them."""

from __future__ import annotations

from collections.abc import Callable

from tfc.backends.llvm.code import NULL, Int, Reg, literal, word
from tfc.backends.llvm.runtime.layout import WORD, Block, Context, Field, Worker
from tfc.backends.llvm.runtime.routine import Steps, routine
from tfc.backends.llvm.runtime.system import system

MAX_BYTES = 1 << 46
LARGE_BYTES = 1 << 19
"""From this size on, blocks come from the arena. Smaller ones are better off staying in one core's cache."""
PAGE = 4096
STAGGER = 9 * Block.SIZE
"""Large blocks start this far apart within a page, so that streams through them use different cache sets."""


def size_class(code: Steps, worker: Reg, size: Reg) -> tuple[Reg, Reg]:
    """The free list for blocks of `size` bytes, and their capacity. Each doubling of the size has four classes."""
    lines = code.binary("lshr", code.intrinsic("usub.sat", size, word(1)), 6)
    shift = word(code.sub(61, code.intrinsic("ctlz", code.binary("or", lines, 4), literal("i1", 1))))
    leading = code.binary("lshr", lines, shift)
    free_list = code.offset(code.at(worker, Worker.FREE_LISTS), "ptr", code.add(code.mul(shift, 4), leading))
    return free_list, code.binary("shl", word(code.mul(code.add(leading, 1), 64)), shift)


@routine("ptr", "ptr", "i64")
def obtain(code: Steps, worker: Reg, capacity: Reg) -> Reg:
    """A block from the system, in no chain yet, or null. There is room for one more header after it."""
    boundary = code.select(code.compare("uge", capacity, 4 * PAGE), word(PAGE), Block.SIZE)
    allocation = code.external("ptr", "malloc", code.add(code.add(capacity, 2 * Block.SIZE), boundary))
    code.leave_if(code.is_zero(allocation), NULL)
    system(code).prefer_huge_pages(allocation, capacity)
    count(code, code.get(worker, Worker.CONTEXT), capacity)
    stagger = code.add(code.get(worker, Worker.STAGGER), STAGGER)
    code.put(worker, Worker.STAGGER, stagger)
    padding = code.binary("and", word(code.sub(stagger, code.address(allocation))), word(code.sub(boundary, 1)))
    return prepare(code, code.offset(allocation, "i8", padding), capacity, allocation)


def prepare(code: Steps, block: Reg, capacity: Int, allocation: Reg) -> Reg:
    code.put(block, Block.REFERENCES, 1)
    code.put(block, Block.CAPACITY, capacity)
    code.put(block, Block.NEXT_FREE, NULL)
    code.put(block, Block.ALLOCATION, allocation)
    return block


def count(code: Steps, context: Reg, change: Int) -> None:
    code.update("add", context, Context.POOLED, change)


@routine("void", "ptr")
def discard(code: Steps, block: Reg) -> None:
    """Gives a block's memory to the system."""
    code.external("void", "free", code.get(block, Block.ALLOCATION))


@routine("void", "ptr", "ptr")
def retire(code: Steps, context: Reg, block: Reg) -> None:
    """Takes a block that is on no free list out of the context, and discards it."""
    capacity = code.get(block, Block.CAPACITY)
    count(code, context, code.sub(0, capacity))
    code.update("add", context, Context.RETIRED, capacity)
    unlink(code, block)
    allocation = code.get(block, Block.ALLOCATION)
    with code.when(code.compare("uge", capacity, LARGE_BYTES)):
        system(code).drop_pages(allocation, capacity)
    code.external("void", "free", allocation)


def mark_free(code: Steps, context: Reg, block: Reg) -> None:
    code.put(block, Block.REFERENCES, code.get(context, Context.STAMP))


def is_stale(code: Steps, context: Reg, block: Reg) -> Reg:
    """Whether a free block has lain unused since before the present call."""
    return code.compare("ne", code.get(block, Block.REFERENCES), code.get(context, Context.STAMP))


@routine("void", "ptr", "ptr", "i64")
def _insert(code: Steps, place: Reg, block: Reg, chain: Reg) -> None:
    following, links = code.load("ptr", place), code.offset(block, "i8", chain)
    code.store(following, links)
    code.store(place, code.offset(links, "i8", WORD))
    code.store(block, place)
    with code.when(code.is_set(following)):
        code.store(links, code.offset(following, "i8", code.add(chain, WORD)))


@routine("void", "ptr", "i64")
def _remove(code: Steps, block: Reg, chain: Reg) -> None:
    following, referrer = (code.load("ptr", code.offset(block, "i8", code.add(chain, at))) for at in (0, WORD))
    code.store(following, referrer)
    with code.when(code.is_set(following)):
        code.store(referrer, code.offset(following, "i8", code.add(chain, WORD)))


def link(code: Steps, place: Reg, block: Reg, chain: Field = Block.NEXT) -> None:
    """Makes the pointer at `place` lead to the block. After its `chain` field, a block has that place's address."""
    _insert(code, place, block, chain.offset)


def unlink(code: Steps, block: Reg, chain: Field = Block.NEXT) -> None:
    _remove(code, block, chain.offset)


def each_block(code: Steps, first: Reg, visit: Callable[[Reg], object], chain: Field = Block.NEXT) -> None:
    """`visit` may discard the block that it is given."""

    def step(block: Reg) -> list[Reg]:
        following = code.get(block, chain)
        visit(block)
        return [following]

    code.repeat([first], code.is_set, step)
