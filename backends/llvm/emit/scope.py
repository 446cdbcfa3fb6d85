"""What the code of a function knows as it is emitted: where each value is, each size, and how to fail."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from tfc.backends.llvm.code import NULL, Code, Int, Reg, literal, word
from tfc.backends.llvm.emit import memory
from tfc.backends.llvm.emit.memory import Held
from tfc.backends.llvm.emit.sizes import emit_size, widen
from tfc.backends.llvm.runtime import Status
from tfc.dialects.core import NOWHERE, Op, Size, Symbol, Value
from tfc.dialects.kernel import is_in_memory

Key = TypeVar("Key")
Item = TypeVar("Item")


def is_scalar(value: Value) -> bool:
    """Scalars live in registers."""
    return not is_in_memory(value)


class Imports(dict[Key, Item]):
    """What a function knows, which it fetches from its caller at the first need."""

    def __init__(self, fetch: Callable[[Key], Item]) -> None:
        super().__init__()
        self.fetch = fetch

    def __missing__(self, key: Key) -> Item:
        self[key] = self.fetch(key)
        return self[key]


class Scope:
    def __init__(self, code: Code, worker: Reg) -> None:
        self.code, self.worker = code, worker
        self.scalars: dict[Value, Reg] = {}
        self.held: dict[Value, Held] = {}
        self.symbols: dict[Symbol, Int] = {}
        self.op: Op | None = None
        self._exhaustions: list[tuple[Reg, str]] = []

    def symbol(self, symbol: Symbol) -> Int:
        if symbol.axis is None:
            return widen(self.code, self.scalars[symbol.value], symbol.value.dtype)
        return self.symbols[symbol]

    def size(self, size: Size) -> Int:
        return emit_size(self.code, size, self.symbol)

    def flatten(self, value: Value, receiver: Value) -> list[Reg]:
        """The registers that carry `value` across a jump to become `receiver`, with the sizes that that binds."""
        if is_scalar(value):
            return [self.scalars[value]]
        sizes = [self.size(value.shape[symbol.axis or 0]) for symbol in receiver.bound_symbols()]
        return [*self.held[value], *map(word, sizes)]

    def unflatten(self, receivers: Sequence[Value], registers: Sequence[Reg]) -> None:
        remaining = iter(registers)
        for receiver in receivers:
            if is_scalar(receiver):
                self.scalars[receiver] = next(remaining)
            else:
                self.held[receiver] = Held(next(remaining), next(remaining))
                self.symbols.update((symbol, next(remaining)) for symbol in receiver.bound_symbols())

    def byte_count(self, value: Value) -> Reg:
        """Saturates, so that an overflow is an allocation that fails."""
        total = word(value.dtype.bytes * math.prod(size for size in value.shape if isinstance(size, int)))
        for size in value.shape:
            if not isinstance(size, int):
                total = self.code.intrinsic("umul.fix.sat", total, word(self.size(size)), literal("i32", 0))
        return total

    def allocate(self, size: Int) -> Held:
        block = self.allocated(memory.allocate(self.code, self.worker, word(size)))
        return Held(block, memory.data_of(self.code, block))

    def allocated(self, block: Reg) -> Reg:
        self.exhausted_if(self.code.compare("eq", block, NULL))
        return block

    def writable(self, tensor: Held, size: Reg) -> Held:
        unique = memory.writable(self.code, self.worker, tensor, size)
        self.allocated(unique.owner)
        return unique

    def target_of(self, write: Op) -> Held:
        """The memory of the op's first operand if nothing else holds it, or else a copy."""
        held = self.held[write.operands[0]]
        return held if write.attrs.get("in_place") else self.writable(held, self.byte_count(write.result))

    def recycle(self, old: Held, size: Reg) -> tuple[Held, Reg]:
        """Memory for a new tensor, which is the old one's if nobody else holds it; and what is left to release."""
        code = self.code
        owner = self.allocated(memory.reuse_or_allocate(code, self.worker, old.owner, size))
        is_reused = code.compare("eq", owner, old.owner)
        data = code.select(is_reused, old.data, memory.data_of(code, owner))
        return Held(owner, data), code.select(is_reused, NULL, old.owner)

    def poll(self) -> None:
        """Returns at once if the call has been told to stop."""
        status = self.code.call("i32", "@rt.poll", self.worker)
        self.code.return_if(self.code.compare("ne", status, 0), status)

    def fail_if(self, condition: Reg, cause: str, shown: Sequence[Int] = ()) -> None:
        """Returns at once. The caller reclaims every block, so nothing needs releasing."""
        self.code.return_if(condition, lambda: self._report(Status.FAILED, self._message(cause), shown))

    def exhausted_if(self, condition: Reg) -> None:
        """Nearly every kernel can run out of memory, so they share one way out, which `close` writes."""
        self._exhaustions.append((self._message("out of memory"), self.code.block))
        self.code.jump_if(condition, "exhausted")

    def close(self) -> None:
        if self._exhaustions:
            self.code.start("exhausted")
            self.code.do(f"ret {self._report(Status.OUT_OF_MEMORY, self.code.phi(self._exhaustions), ())}")

    def _message(self, cause: str) -> Reg:
        place = str(self.op.location if self.op else NOWHERE).replace("{}", "{ }")
        return self.code.unit.string(": ".join(part for part in (place, self.op and self.op.blame, cause) if part))

    def _report(self, status: Status, message: Reg, shown: Sequence[Int]) -> Reg:
        code = self.code
        values = code.scratch(len(shown))
        for position, value in enumerate(shown):
            code.store(value, code.offset(values, "i64", position))
        return code.call("i32", "@rt.fail", self.worker, literal("i32", status), message, values, len(shown))
