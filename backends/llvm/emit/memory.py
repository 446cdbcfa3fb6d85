"""Reference-counted blocks, on top of the runtime's pools.

A tensor is a pointer to its data and the block that keeps the data alive, its owner. Arguments, variables and
constants have no owner, so they are never written, except as `patches` allows. A list is a block of slots, each of
which starts with an owner.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import NamedTuple

from tfc.backends.llvm.code import NULL, Code, Int, Reg, literal

HEADER_BYTES = 64


class Field(enum.IntEnum):
    """The words of a block's header."""

    COUNT = 0
    CAPACITY = 1
    SLOT_WORDS = 2
    LENGTH = 3
    """Of a list; 0 for a tensor's block."""


class Held(NamedTuple):
    """A tensor or a list in generated code. A list's `data` means nothing."""

    owner: Reg
    data: Reg


def field(code: Code, block: Reg, which: Field) -> Reg:
    return code.offset(block, "i64", int(which))


def data_of(code: Code, block: Reg) -> Reg:
    return code.offset(block, "i8", HEADER_BYTES)


def call_routine(code: Code, returns: str, name: str, define: Callable[..., Reg | None], *arguments: Reg) -> Reg:
    """Calls a shared function. At its first use `define(code, *parameters)` writes it, and gives what it returns."""
    if name not in code.unit.definitions:
        code.unit.definitions[name] = ""
        inner = Code(code.unit, returns)
        inner.do(f"ret {define(inner, *(inner.parameter(argument.type) for argument in arguments)) or 'void'}")
        code.unit.add(inner, name, "noinline")
    return code.call(returns, name, *arguments)


def allocate(code: Code, worker: Reg, size: Reg) -> Reg:
    """A tensor's block, or null."""

    def define(code: Code, worker: Reg, size: Reg) -> Reg:
        block = code.call("ptr", "@rt.allocate", worker, size)
        with code.when(code.compare("ne", block, NULL)):
            code.store(0, field(code, block, Field.LENGTH))
        return block

    return call_routine(code, "ptr", "@block.allocate", define, worker, size)


def retain(code: Code, owner: Reg) -> None:
    def define(code: Code, block: Reg) -> None:
        with code.when(code.compare("ne", block, NULL)):
            code.store(code.add(code.load("i64", block), 1), block)

    if owner != NULL:
        call_routine(code, "void", "@block.retain", define, owner)


def release(code: Code, worker: Reg, owner: Reg) -> None:
    def define(code: Code, worker: Reg, block: Reg) -> None:
        with code.when(code.compare("ne", block, NULL)):
            count = code.binary("sub", code.load("i64", block), 1)
            code.store(count, block)
            with code.when(code.compare("eq", count, 0)):
                length = code.load("i64", field(code, block, Field.LENGTH))
                code.loop(0, length, lambda at: release(code, worker, code.load("ptr", slot(code, block, at))))
                code.call("void", "@rt.free", worker, block)

    if owner != NULL:
        call_routine(code, "void", "@block.release", define, worker, owner)


def slot(code: Code, block: Reg, index: Int) -> Reg:
    return code.offset(
        data_of(code, block), "i64", code.mul(index, code.load("i64", field(code, block, Field.SLOT_WORDS)))
    )


def copy_bytes(code: Code, target: Reg, source: Reg, size: Int) -> None:
    code.external("void", "llvm.memcpy.p0.p0.i64", target, source, size, literal("i1", 0))


def reuse_or_allocate(code: Code, worker: Reg, owner: Reg, size: Reg) -> Reg:
    """The block itself if the caller's reference is the only one, or else a new block, or null."""

    def define(code: Code, worker: Reg, owner: Reg, size: Reg) -> Reg:
        with code.when(code.compare("ne", owner, NULL)):
            code.return_if(code.compare("eq", code.load("i64", owner), 1), owner)
        return allocate(code, worker, size)

    return call_routine(code, "ptr", "@block.reuse", define, worker, owner, size)


def writable(code: Code, worker: Reg, tensor: Held, size: Reg) -> Held:
    """Gives up one reference to a tensor for one that nobody else holds, copying if it must. Its owner may be null."""

    def define(code: Code, worker: Reg, owner: Reg, data: Reg, size: Reg) -> Reg:
        block = reuse_or_allocate(code, worker, owner, size)
        with code.when(code.binary("and", code.compare("ne", block, NULL), code.compare("ne", block, owner))):
            copy_bytes(code, data_of(code, block), data, size)
            release(code, worker, owner)
        return block

    owner = call_routine(code, "ptr", "@block.writable", define, worker, *tensor, size)
    return Held(owner, code.select(code.compare("eq", owner, tensor.owner), tensor.data, data_of(code, owner)))
