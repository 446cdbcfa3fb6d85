"""A heap for debugging, in which a stray access ends the process at once.

Each block has pages of its own between two that cannot be touched, and is unmapped when it is freed. Data stays
aligned, so up to 63 bytes lie between its end and the guard. They and the data start as `POISON`, which reads as NaN
or -1, and freeing checks that they have not changed.
"""

from __future__ import annotations

import mmap

from tfc.backends.llvm.code import NULL, Int, Reg, Unit, word
from tfc.backends.llvm.runtime import blocks, heap
from tfc.backends.llvm.runtime.layout import Block
from tfc.backends.llvm.runtime.routine import Steps, i32, routine
from tfc.backends.llvm.runtime.system import system
from tfc.dialects.core import CompileError

PAGE = mmap.PAGESIZE
POISON = -1
NO_ACCESS, READ_WRITE = 0, 3


def replace_heap(unit: Unit) -> None:
    """Defines these routines first, so that the usual ones of the same names are left out."""
    if unit.target.system == "windows":
        raise CompileError("guard pages need Linux or macOS")
    for replacement in (discard, allocate, free):
        replacement.define(unit)


def _round_up(code: Steps, size: Int, multiple: int) -> Int:
    return code.mul(code.div_up(size, multiple), multiple)


def _accessible_bytes(code: Steps, size: Reg) -> Int:
    return _round_up(code, code.add(size, Block.SIZE), PAGE)


@routine("ptr", "ptr", "i64")
def allocate(code: Steps, worker: Reg, size: Reg) -> Reg:
    code.leave_if(code.compare("ugt", size, blocks.MAX_BYTES), NULL)
    accessible, padded = _accessible_bytes(code, size), _round_up(code, size, Block.SIZE)
    mapped, flags = code.add(accessible, 2 * PAGE), i32(system(code).ANONYMOUS_PRIVATE_MAP)
    mapping = code.external("ptr", "mmap", NULL, mapped, i32(NO_ACCESS), flags, i32(-1), 0)
    code.leave_if(code.compare("eq", code.address(mapping), -1), NULL)
    start = code.offset(mapping, "i8", PAGE)
    with code.when(code.is_set(code.external("i32", "mprotect", start, accessible, i32(READ_WRITE)))):
        code.external("i32", "munmap", mapping, mapped)
        code.leave(NULL)
    code.external("ptr", "memset", start, i32(POISON), accessible)
    block = code.offset(start, "i8", code.sub(code.sub(accessible, padded), Block.SIZE))
    heap.adopt(code, worker, blocks.prepare(code, block, size, mapping))
    return block


@routine("void", "ptr", "ptr")
def free(code: Steps, worker: Reg, block: Reg) -> None:
    size, data = code.get(block, Block.CAPACITY), code.offset(block, "i8", Block.SIZE)

    def inspect(index: Reg) -> None:
        with code.when(code.compare("ne", code.load("i8", code.offset(data, "i8", index)), POISON)):
            code.external("void", "llvm.trap")

    code.each(size, word(_round_up(code, size, Block.SIZE)), inspect)
    blocks.unlink(code, block)
    discard(code, block)


@routine("void", "ptr")
def discard(code: Steps, block: Reg) -> None:
    mapped = code.add(_accessible_bytes(code, code.get(block, Block.CAPACITY)), 2 * PAGE)
    code.external("i32", "munmap", code.get(block, Block.ALLOCATION), mapped)
