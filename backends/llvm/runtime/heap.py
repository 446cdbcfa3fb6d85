"""A context's memory. Freed blocks go to a free list of their size class or to the arena, and not to the system.

Each free block has the stamp of the call that last used it. When the context would hold more than `HEADROOM` times
what its largest call needed, the stale ones go. What is left at the end of such a call is what that call needed.
"""

from __future__ import annotations

from collections.abc import Callable

from tfc.backends.llvm.code import NULL, Int, Reg, word
from tfc.backends.llvm.runtime import arena, blocks
from tfc.backends.llvm.runtime.blocks import LARGE_BYTES, MAX_BYTES, size_class
from tfc.backends.llvm.runtime.layout import SIZE_CLASSES, WORD, Block, Context, Worker
from tfc.backends.llvm.runtime.pool import each_worker
from tfc.backends.llvm.runtime.routine import HOT, Steps, routine
from tfc.backends.llvm.runtime.system import system

HEADROOM = (11, 8)
"""As a fraction. It is short of the 1.5 that is promised, since size classes blur what a call needs."""
MIN_RETURNED_BYTES = 8 << 20
"""Asking the C library to pass free memory on to the system is slow, and so is taking it again."""
LISTS_THINNED, ARENA_THINNED = 1, 2


@routine("ptr", "ptr", "i64", kind=HOT)
def allocate(code: Steps, worker: Reg, size: Reg) -> Reg:
    code.leave_if(code.compare("ugt", size, MAX_BYTES), NULL)
    free_list, capacity = size_class(code, worker, size)
    block = code.load("ptr", free_list)
    with code.when(code.is_zero(block)):
        code.leave(grow(code, worker, size, capacity))
    code.store(code.get(block, Block.NEXT_FREE), free_list)
    code.put(block, Block.REFERENCES, 1)
    return block


@routine("void", "ptr", "ptr", kind=HOT)
def free(code: Steps, worker: Reg, block: Reg) -> None:
    context = code.get(worker, Worker.CONTEXT)
    with code.when(arena.is_piece(code, block)):
        arena.put_back(code, context, block)
        code.leave()
    free_list, _ = size_class(code, worker, code.get(block, Block.CAPACITY))
    blocks.mark_free(code, context, block)
    code.put(block, Block.NEXT_FREE, code.load("ptr", free_list))
    code.store(block, free_list)


@routine("ptr", "ptr", "i64", "i64")
def grow(code: Steps, worker: Reg, size: Reg, capacity: Reg) -> Reg:
    """A block when its free list has none, or null."""
    context = code.get(worker, Worker.CONTEXT)
    with code.when(code.compare("ult", size, LARGE_BYTES)):
        make_room(code, worker, capacity)
        code.leave(fresh_block(code, worker, capacity))

    def attempt() -> None:
        piece = arena.cut(code, context, size)
        code.leave_if(code.is_set(piece), piece)
        make_room(code, worker, capacity)
        code.leave_if(code.is_zero(arena.extend(code, worker, capacity)), NULL)

    code.forever(attempt)  # Another thread may take the new chunk first.
    return NULL


@routine("ptr", "ptr", "i64")
def fresh_block(code: Steps, worker: Reg, capacity: Reg) -> Reg:
    block = blocks.obtain(code, worker, capacity)
    with code.when(code.is_set(block)):
        adopt(code, worker, block)
    return block


def adopt(code: Steps, worker: Reg, block: Reg) -> None:
    blocks.link(code, code.at(worker, Worker.BLOCKS), block)


@routine("ptr", "ptr", "ptr")
def make_lasting(code: Steps, worker: Reg, block: Reg) -> Reg:
    """The block's contents in a block that may outlive the call, or null.

    Its size class then has a block of its own, which later calls take before they turn to the arena.
    """
    code.leave_if(code.is_zero(arena.is_piece(code, block)), block)
    context, size = code.get(worker, Worker.CONTEXT), code.get(block, Block.CAPACITY)
    free_list, capacity = size_class(code, worker, size)
    with code.when(arena.take_chunk_if(code, block, capacity)):
        adopt(code, worker, block)
        code.leave(block)
    # If the class has a free block, a temporary had it. While there is room, a second one spares the next copy.
    must_share = code.binary("and", code.is_set(code.load("ptr", free_list)), exceeds(code, context, capacity))
    (lasting,) = code.choose(
        must_share, lambda: [allocate(code, worker, size)], lambda: [fresh_block(code, worker, capacity)]
    )
    with code.when(code.is_set(lasting)):
        code.copy(code.offset(lasting, "i8", Block.SIZE), code.offset(block, "i8", Block.SIZE), size)
    arena.put_back(code, context, block)
    return lasting


def supersede(code: Steps, worker: Reg, old: Reg, new: Reg) -> None:
    """Frees the block of an earlier result. The next call will want it only if the result has kept its size."""
    context = code.get(worker, Worker.CONTEXT)
    differs = code.compare("ne", code.get(old, Block.CAPACITY), code.get(new, Block.CAPACITY))
    is_unwanted = code.binary("and", differs, exceeds(code, context, 0))
    with code.when(is_unwanted):
        blocks.retire(code, context, old)
    with code.when(code.is_zero(is_unwanted)):
        free(code, worker, old)


def exceeds(code: Steps, context: Reg, extra: Int) -> Reg:
    """Whether so many more bytes would be too many."""
    held = code.mul(code.add(code.observe(context, Context.POOLED), extra), HEADROOM[1])
    return code.compare("sgt", word(held), word(code.mul(code.get(context, Context.NEEDED), HEADROOM[0])))


@routine("void", "ptr", "i64")
def make_room(code: Steps, worker: Reg, extra: Reg) -> None:
    """Discards stale blocks if it must: those of the arena last, since they suit any call."""
    context = code.get(worker, Worker.CONTEXT)
    code.leave_if(code.compare("ne", code.get(worker, Worker.THREADS), code.get(context, Context.THREADS)))

    def once(stage: int, thin: Callable[[], object]) -> None:
        code.leave_if(code.is_zero(exceeds(code, context, extra)))
        with code.when(code.compare("slt", code.get(context, Context.THINNED), stage)):
            code.put(context, Context.THINNED, stage)
            thin()

    once(LISTS_THINNED, lambda: thin_lists(code, context))
    once(ARENA_THINNED, lambda: arena.retire_chunks(code, context, arena.ALL, code.get(context, Context.STAMP)))


@routine("void", "ptr")
def thin_lists(code: Steps, context: Reg) -> None:
    """A free list has its latest block first, so all from its first stale one on are stale."""

    def is_fresh(place: Reg) -> Reg:
        block = code.load("ptr", place)
        is_stale = [lambda: [blocks.is_stale(code, context, block)], lambda: [code.is_zero(block)]]
        return code.is_zero(code.choose(code.is_set(block), *is_stale)[0])

    def thin(free_list: Reg) -> None:
        (place,) = code.repeat([free_list], is_fresh, lambda place: [code.at(code.load("ptr", place), Block.NEXT_FREE)])
        blocks.each_block(code, code.load("ptr", place), lambda it: blocks.retire(code, context, it), Block.NEXT_FREE)
        code.store(NULL, place)

    def thin_all(worker: Reg) -> None:
        code.each(0, SIZE_CLASSES, lambda number: thin(code.offset(code.at(worker, Worker.FREE_LISTS), "ptr", number)))

    each_worker(code, context, thin_all)


def age(code: Steps, context: Reg) -> None:
    """Makes every block that is free now stale. Stamps are negative, and so are no count of references."""
    code.put(context, Context.STAMP, code.sub(code.get(context, Context.STAMP), 1))
    code.put(context, Context.THINNED, 0)


def settle(code: Steps, caller: Reg) -> None:
    """Ends a call that has succeeded."""
    context = code.get(caller, Worker.CONTEXT)
    has_thinned = code.is_set(code.get(context, Context.THINNED))
    with code.when(code.binary("or", has_thinned, exceeds(code, context, 0))):
        make_room(code, caller, 0)
        with code.when(code.compare("eq", code.get(context, Context.THINNED), ARENA_THINNED)):
            needed = code.max(code.get(context, Context.NEEDED), code.get(context, Context.POOLED))
            code.put(context, Context.NEEDED, needed)
    with code.when(code.compare("sge", code.get(context, Context.RETIRED), MIN_RETURNED_BYTES)):
        return_to_system(code, context)


@routine("void", "ptr")
def return_to_system(code: Steps, context: Reg) -> None:
    code.put(context, Context.RETIRED, 0)
    system(code).return_free_memory()


@routine("void", "ptr")
def trim(code: Steps, context: Reg) -> None:
    """Between calls, gives up every free block."""
    code.leave_if(code.is_zero(context))
    age(code, context)
    thin_lists(code, context)
    arena.clear_arena(code, context)
    code.put(context, Context.NEEDED, 0)
    return_to_system(code, context)


def spare(code: Steps, block: Reg) -> None:
    """Marks a block that the next sweep must leave alone. No block on a free list points at itself."""
    code.put(block, Block.NEXT_FREE, block)


def sweep(code: Steps, context: Reg) -> None:
    """Frees every block that was not spared. What a failed call took is no measure of what calls need."""

    def sweep_worker(worker: Reg) -> None:
        def visit(block: Reg) -> None:
            unwanted = code.compare("ne", code.get(block, Block.NEXT_FREE), block)
            code.put(block, Block.NEXT_FREE, NULL)
            with code.when(unwanted):
                free(code, worker, block)

        code.clear(code.at(worker, Worker.FREE_LISTS), WORD * SIZE_CLASSES)
        blocks.each_block(code, code.get(worker, Worker.BLOCKS), visit)

    each_worker(code, context, sweep_worker)
    arena.clear_arena(code, context)
    with code.when(exceeds(code, context, 0)):
        age(code, context)
        thin_lists(code, context)
