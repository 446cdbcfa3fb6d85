"""Large temporaries, which are cut from shared chunks and merge again when they are freed.

So a layer can use the memory of earlier layers of other sizes, and a call that of earlier calls. The arena's chain
has each chunk's pieces in the order of their addresses, and then a header that marks the end and owns the chunk. Free
pieces, the holes, also form a chain of their own. Nothing in the arena outlives a call.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tfc.backends.llvm.code import NULL, Int, Reg, word
from tfc.backends.llvm.runtime import blocks
from tfc.backends.llvm.runtime.blocks import LARGE_BYTES, MAX_BYTES, STAGGER, link, unlink
from tfc.backends.llvm.runtime.layout import Block, Context, Worker
from tfc.backends.llvm.runtime.routine import Steps, routine
from tfc.backends.llvm.runtime.system import system

ALL = 2**62


def is_piece(code: Steps, block: Reg) -> Reg:
    return code.is_zero(code.get(block, Block.ALLOCATION))


def _is_hole(code: Steps, block: Reg) -> Reg:
    return code.compare("slt", code.get(block, Block.REFERENCES), 0)


def _span(code: Steps, piece: Reg) -> Reg:
    return word(code.sub(code.sub(code.address(code.get(piece, Block.NEXT)), code.address(piece)), Block.SIZE))


def _fills_chunk(code: Steps, piece: Reg) -> Reg:
    end = code.get(piece, Block.NEXT)
    is_as_long = code.compare("eq", code.get(end, Block.CAPACITY), _span(code, piece))
    return code.binary("and", code.is_zero(is_piece(code, end)), is_as_long)


def _add_hole(code: Steps, context: Reg, piece: Reg) -> None:
    blocks.mark_free(code, context, piece)
    link(code, code.at(code.at(context, Context.ARENA), Block.NEXT_HOLE), piece, Block.NEXT_HOLE)


def _first_hole(code: Steps, context: Reg) -> Reg:
    return code.get(code.at(context, Context.ARENA), Block.NEXT_HOLE)


@contextmanager
def _locked(code: Steps, context: Reg) -> Iterator[None]:
    def wait() -> list[Reg]:
        system(code).yield_thread()
        return []

    code.repeat([], lambda: code.is_set(code.update("xchg", context, Context.ARENA_LOCK, 1)), wait)
    yield
    code.publish(context, Context.ARENA_LOCK, 0)


@routine("ptr", "ptr", "i64")
def cut(code: Steps, context: Reg, size: Reg) -> Reg:
    """A piece from the smallest hole that is large enough, or null. A hole that nearly fits is taken whole."""
    size = word(code.mul(code.div_up(size, Block.SIZE), Block.SIZE))
    snug = word(code.add(size, code.max(code.div(size, 4), LARGE_BYTES)))

    def may_improve(hole: Reg, best: Reg, span: Reg) -> Reg:
        return code.binary("and", code.is_set(hole), code.compare("ugt", span, snug))

    def compare(hole: Reg, best: Reg, span: Reg) -> list[Reg]:
        own = _span(code, hole)
        wins = code.binary("and", code.compare("uge", own, size), code.compare("ult", own, span))
        return [code.get(hole, Block.NEXT_HOLE), code.select(wins, hole, best), code.select(wins, own, span)]

    with _locked(code, context):
        _, piece, span = code.repeat([_first_hole(code, context), NULL, word(4 * MAX_BYTES)], may_improve, compare)
        with code.when(code.is_set(piece)):
            unlink(code, piece, Block.NEXT_HOLE)
            blocks.prepare(code, piece, size, NULL)
            with code.when(code.compare("ugt", span, snug)):
                rest = blocks.prepare(code, code.offset(piece, "i8", code.add(size, STAGGER)), 0, NULL)
                link(code, code.at(piece, Block.NEXT), rest)
                _add_hole(code, context, rest)
    return piece


@routine("void", "ptr", "ptr")
def put_back(code: Steps, context: Reg, piece: Reg) -> None:
    with _locked(code, context):
        after = code.get(piece, Block.NEXT)
        before = code.offset(code.get(piece, Block.REFERRER), "i8", -Block.NEXT.offset)
        with code.when(_is_hole(code, after)):
            unlink(code, after, Block.NEXT_HOLE)
            unlink(code, after)
        joins = _is_hole(code, before)
        with code.when(joins):
            unlink(code, before, Block.NEXT_HOLE)
            unlink(code, piece)
        _add_hole(code, context, code.select(joins, before, piece))


@routine("i1", "ptr", "i64")
def extend(code: Steps, worker: Reg, capacity: Reg) -> Reg:
    """Adds a chunk, and tells whether the system had the memory.

    Free chunks, which are all too small, make way for it. It is no smaller than they were together, so each extension
    leaves more bytes or fewer chunks, and calls of a steady size soon need none.
    """
    context = code.get(worker, Worker.CONTEXT)
    with _locked(code, context):
        span = code.max(capacity, retire_chunks(code, context, capacity, 0))
        piece = blocks.obtain(code, worker, span)
        with code.when(code.is_set(piece)):
            end = code.offset(piece, "i8", code.add(span, Block.SIZE))
            blocks.prepare(code, end, span, code.get(piece, Block.ALLOCATION))
            blocks.prepare(code, piece, span, NULL)
            for block in (end, piece):
                link(code, code.at(code.at(context, Context.ARENA), Block.NEXT), block)
            _add_hole(code, context, piece)
    return code.is_set(piece)


@routine("i64", "ptr", "i64", "i64")
def retire_chunks(code: Steps, context: Reg, enough: Reg, spared_stamp: Reg) -> Reg:
    """Discards free chunks until `enough` bytes have gone, and tells how many have."""

    def goes_on(hole: Reg, total: Reg) -> Reg:
        return code.binary("and", code.is_set(hole), code.compare("slt", total, enough))

    def visit(hole: Reg, total: Reg) -> list[Reg]:
        following, end, span = code.get(hole, Block.NEXT_HOLE), code.get(hole, Block.NEXT), _span(code, hole)
        is_unwanted = code.compare("ne", code.get(hole, Block.REFERENCES), spared_stamp)
        goes = code.binary("and", _fills_chunk(code, hole), is_unwanted)
        with code.when(goes):
            unlink(code, hole, Block.NEXT_HOLE)
            unlink(code, hole)
            blocks.retire(code, context, end)
        return [following, code.select(goes, word(code.add(total, span)), total)]

    return code.repeat([_first_hole(code, context), word(0)], goes_on, visit)[1]


def take_chunk_if(code: Steps, piece: Reg, capacity: Int) -> Reg:
    """Makes an ordinary block of a piece that fills a chunk of this capacity, and tells whether it did."""
    end = code.get(piece, Block.NEXT)
    fits = code.binary("and", _fills_chunk(code, piece), code.compare("eq", _span(code, piece), word(capacity)))
    with code.when(fits):
        unlink(code, piece)
        unlink(code, end)
        blocks.prepare(code, piece, capacity, code.get(end, Block.ALLOCATION))
    return fits


@routine("void", "ptr")
def clear_arena(code: Steps, context: Reg) -> None:
    """Discards every chunk, whatever is in it."""
    head = code.at(context, Context.ARENA)

    def visit(block: Reg) -> None:
        with code.when(is_piece(code, block)):
            unlink(code, block)
        with code.when(code.is_zero(is_piece(code, block))):
            blocks.retire(code, context, block)

    blocks.each_block(code, code.get(head, Block.NEXT), visit)
    code.put(head, Block.NEXT_HOLE, NULL)
