"""Lists in generated code. They hold references, so taping a tensor copies nothing.

A slot is some words: the element's owner, whether there is an element, its data or a scalar's value, and its sizes.
"""

from __future__ import annotations

from collections.abc import Callable

from tfc.backends.llvm.code import NULL, Code, Int, Reg, literal, word
from tfc.backends.llvm.emit import memory
from tfc.backends.llvm.emit.elementwise import register_type
from tfc.backends.llvm.emit.memory import Field, Held, field
from tfc.backends.llvm.emit.scope import Scope, is_scalar
from tfc.dialects import lists
from tfc.dialects.core import ListType, Op, OpDef, Value

OWNER, PRESENT, PAYLOAD, SIZES = range(4)
MAX_LENGTH = 2**48
MIN_SLOTS = 8


def _length(code: Code, block: Reg) -> Reg:
    return code.load("i64", field(code, block, Field.LENGTH))


def _mark_empty(code: Code, slot: Reg) -> None:
    code.store(NULL, slot)
    code.store(0, code.offset(slot, "i64", PRESENT))


def _define_resize(code: Code, worker: Reg, old: Reg, length: Reg, words: Reg) -> Reg:
    """Gives up a reference to a list, or null, for an unshared one that is `length` long. Null if memory runs out."""
    code.return_if(code.compare("sgt", length, MAX_LENGTH), NULL)
    slot_bytes = code.mul(words, 8)

    def state() -> list[Reg]:
        capacity = code.load("i64", field(code, old, Field.CAPACITY))
        fits = code.compare("sle", word(code.mul(length, slot_bytes)), capacity)
        return [_length(code, old), code.binary("and", fits, code.compare("eq", code.load("i64", old), 1))]

    had, is_reusable = code.choose(code.compare("ne", old, NULL), state, lambda: [word(0), literal("i1", 0)])

    def trimmed() -> list[Reg]:
        code.loop(length, had, lambda at: memory.release(code, worker, code.load("ptr", memory.slot(code, old, at))))
        return [old]

    def copied() -> list[Reg]:
        kept = code.min(had, length)
        room = code.max(
            code.select(code.compare("sgt", length, had), word(code.mul(had, 2)), 0), code.max(length, MIN_SLOTS)
        )
        block = memory.allocate(code, worker, word(code.mul(room, slot_bytes)))
        code.return_if(code.compare("eq", block, NULL), NULL)
        code.store(words, field(code, block, Field.SLOT_WORDS))
        memory.copy_bytes(code, memory.data_of(code, block), memory.data_of(code, old), code.mul(kept, slot_bytes))
        code.loop(0, kept, lambda at: memory.retain(code, code.load("ptr", memory.slot(code, block, at))))
        memory.release(code, worker, old)
        return [block]

    (block,) = code.choose(is_reusable, trimmed, copied)
    code.loop(had, length, lambda at: _mark_empty(code, memory.slot(code, block, at)))
    code.store(length, field(code, block, Field.LENGTH))
    return block


def _resized(scope: Scope, result: Value, old: Reg, length: Int) -> Reg:
    assert isinstance(result.type, ListType)
    words = SIZES + (0 if isinstance(result.type.element, ListType) else result.rank)
    block = memory.call_routine(
        scope.code, "ptr", "@list.resize", _define_resize, scope.worker, old, word(length), word(words)
    )
    scope.held[result] = Held(scope.allocated(block), NULL)
    return block


def _find(scope: Scope, op: Op) -> Reg:
    """The slot that the op asks about, or null if it holds nothing."""

    def define(code: Code, block: Reg, index: Reg) -> Reg:
        code.return_if(code.compare("uge", index, _length(code, block)), NULL)
        slot = memory.slot(code, block, index)
        return code.select(code.compare("ne", code.load("i64", code.offset(slot, "i64", PRESENT)), 0), slot, NULL)

    index = word(scope.size(op.attrs["index"]))
    return memory.call_routine(scope.code, "ptr", "@list.find", define, scope.held[op.operands[0]].owner, index)


def _empty(scope: Scope, op: Op) -> None:
    _resized(scope, op.result, NULL, scope.size(op.attrs["length"]))


def _resize(scope: Scope, op: Op) -> None:
    _resized(scope, op.result, scope.held[op.operands[0]].owner, scope.size(op.attrs["length"]))


def _count(scope: Scope, op: Op) -> None:
    scope.scalars[op.result] = _length(scope.code, scope.held[op.operands[0]].owner)


def _has(scope: Scope, op: Op) -> None:
    scope.scalars[op.result] = scope.code.compare("ne", _find(scope, op), NULL)


def _get(scope: Scope, op: Op) -> None:
    code, result, slot = scope.code, op.result, _find(scope, op)

    def stored() -> list[Reg]:
        payload = code.offset(slot, "i64", PAYLOAD)
        if is_scalar(result):
            return [code.load(register_type(result.dtype), payload)]
        memory.retain(code, owner := code.load("ptr", slot))
        axes = [symbol.axis or 0 for symbol in result.bound_symbols()]
        return [
            owner,
            code.load("ptr", payload),
            *(code.load("i64", code.offset(slot, "i64", SIZES + axis)) for axis in axes),
        ]

    def default() -> list[Reg]:
        if not is_scalar(result):
            memory.retain(code, scope.held[op.operands[1]].owner)
        return scope.flatten(op.operands[1], result)

    if op.operands[1:]:
        scope.unflatten([result], code.choose(code.compare("ne", slot, NULL), stored, default))
    else:
        scope.fail_if(code.compare("eq", slot, NULL), lists.MISSING, [scope.size(op.attrs["index"])])
        scope.unflatten([result], stored())


def _set(scope: Scope, op: Op) -> None:
    code, (source, element), index = scope.code, op.operands, scope.size(op.attrs["index"])
    owner, payload = (NULL, scope.scalars[element]) if is_scalar(element) else scope.held[element]
    old = scope.held[source].owner
    length = code.max(_length(code, old), code.add(code.min(index, MAX_LENGTH), 1))
    slot = memory.slot(code, _resized(scope, op.result, old, length), index)
    if not is_scalar(element):
        memory.release(code, scope.worker, code.load("ptr", slot))
    sizes = [] if element.is_list else map(scope.size, element.shape)
    contents: list[Int] = [owner, 1, payload, *sizes]
    for position, value in enumerate(contents):
        code.store(value, code.offset(slot, "i64", position))


def _clear(scope: Scope, op: Op) -> None:
    code, index, old = scope.code, word(scope.size(op.attrs["index"])), scope.held[op.operands[0]].owner
    length = _length(code, old)
    block = _resized(scope, op.result, old, length)

    def vacate() -> list[Reg]:
        slot = memory.slot(code, block, index)
        memory.release(code, scope.worker, code.load("ptr", slot))
        _mark_empty(code, slot)
        return []

    code.choose(code.compare("ult", index, length), vacate, list)


EMITTERS: dict[OpDef, Callable[[Scope, Op], None]] = {
    lists.empty_op: _empty,
    lists.resize: _resize,
    lists.length: _count,
    lists.has: _has,
    lists.get: _get,
    lists.set_: _set,
    lists.clear: _clear,
}
