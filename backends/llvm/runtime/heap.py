"""Each worker's memory: blocks in size classes, which go back to a free list and not to the system.

There are four classes for each doubling of the size, so a block is less than a quarter larger than was asked.
"""

from __future__ import annotations

from collections.abc import Callable

from tfc.backends.llvm.code import NULL, Reg, literal, word
from tfc.backends.llvm.runtime.layout import SIZE_CLASSES, WORD, Block, Worker
from tfc.backends.llvm.runtime.routine import HOT, Steps, routine
from tfc.backends.llvm.runtime.system import system

MAX_BYTES = 1 << 46
PAGE = 4096
STAGGER = 9 * Block.SIZE
"""Large blocks start this far apart within a page, so that streams through them use different cache sets."""


def _size_class(code: Steps, worker: Reg, size: Reg) -> tuple[Reg, Reg]:
    """The free list for blocks of `size` bytes, and their capacity."""
    lines = code.binary("lshr", code.intrinsic("usub.sat", size, word(1)), 6)
    shift = word(code.sub(61, code.intrinsic("ctlz", code.binary("or", lines, 4), literal("i1", 1))))
    leading = code.binary("lshr", lines, shift)
    free_list = code.offset(code.at(worker, Worker.FREE_LISTS), "ptr", code.add(code.mul(shift, 4), leading))
    return free_list, code.binary("shl", word(code.mul(code.add(leading, 1), 64)), shift)


@routine("ptr", "ptr", "i64", kind=HOT)
def allocate(code: Steps, worker: Reg, size: Reg) -> Reg:
    code.leave_if(code.compare("ugt", size, MAX_BYTES), NULL)
    free_list, capacity = _size_class(code, worker, size)
    block = code.load("ptr", free_list)
    with code.when(code.is_zero(block)):
        code.leave(grow(code, worker, capacity))
    code.store(code.get(block, Block.NEXT_FREE), free_list)
    code.put(block, Block.REFERENCES, 1)
    return block


@routine("void", "ptr", "ptr", kind=HOT)
def free(code: Steps, worker: Reg, block: Reg) -> None:
    free_list, _ = _size_class(code, worker, code.get(block, Block.CAPACITY))
    code.put(block, Block.NEXT_FREE, code.load("ptr", free_list))
    code.store(block, free_list)


@routine("ptr", "ptr", "i64")
def grow(code: Steps, worker: Reg, capacity: Reg) -> Reg:
    """A new block from the system, or null."""
    boundary = code.select(code.compare("uge", capacity, 4 * PAGE), word(PAGE), Block.SIZE)
    allocation = code.external("ptr", "malloc", code.add(code.add(capacity, Block.SIZE), boundary))
    code.leave_if(code.is_zero(allocation), NULL)
    system(code).prefer_huge_pages(allocation, capacity)
    code.put(worker, Worker.POOLED, code.add(code.get(worker, Worker.POOLED), capacity))
    stagger = code.add(code.get(worker, Worker.STAGGER), STAGGER)
    code.put(worker, Worker.STAGGER, stagger)
    padding = code.binary("and", word(code.sub(stagger, code.address(allocation))), word(code.sub(boundary, 1)))
    return new_block(code, worker, code.offset(allocation, "i8", padding), capacity, allocation)


def new_block(code: Steps, worker: Reg, block: Reg, capacity: Reg, allocation: Reg) -> Reg:
    code.put(block, Block.REFERENCES, 1)
    code.put(block, Block.CAPACITY, capacity)
    code.put(block, Block.NEXT_FREE, NULL)
    code.put(block, Block.ALLOCATION, allocation)
    link(code, worker, block)
    return block


@routine("void", "ptr")
def discard(code: Steps, block: Reg) -> None:
    """Gives a block's memory to the system."""
    code.external("void", "free", code.get(block, Block.ALLOCATION))


@routine("void", "ptr", "ptr")
def link(code: Steps, worker: Reg, block: Reg) -> None:
    first = code.get(worker, Worker.BLOCKS)
    code.put(block, Block.NEXT, first)
    code.put(block, Block.REFERRER, code.at(worker, Worker.BLOCKS))
    code.put(worker, Worker.BLOCKS, block)
    with code.when(code.is_set(first)):
        code.put(first, Block.REFERRER, code.at(block, Block.NEXT))


def unlink(code: Steps, block: Reg) -> None:
    following, referrer = code.get(block, Block.NEXT), code.get(block, Block.REFERRER)
    code.store(following, referrer)
    with code.when(code.is_set(following)):
        code.put(following, Block.REFERRER, referrer)


def each_block(code: Steps, worker: Reg, visit: Callable[[Reg], object]) -> None:
    def step(block: Reg) -> list[Reg]:
        following = code.get(block, Block.NEXT)
        visit(block)
        return [following]

    code.repeat([code.get(worker, Worker.BLOCKS)], code.is_set, step)


def spare(code: Steps, block: Reg) -> None:
    """Marks a block that the next sweep must leave alone. No block on a free list points at itself."""
    code.put(block, Block.NEXT_FREE, block)


def sweep(code: Steps, worker: Reg) -> None:
    """Frees every block that was not spared."""

    def visit(block: Reg) -> None:
        unwanted = code.compare("ne", code.get(block, Block.NEXT_FREE), block)
        code.put(block, Block.NEXT_FREE, NULL)
        with code.when(unwanted):
            free(code, worker, block)

    code.clear(code.at(worker, Worker.FREE_LISTS), WORD * SIZE_CLASSES)
    each_block(code, worker, visit)
