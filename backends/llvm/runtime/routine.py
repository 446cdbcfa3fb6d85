"""How the runtime is written: as Python functions that emit LLVM functions, each into the units that call it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from tfc.backends.llvm.code import NULL, Code, Int, Reg, Unit, literal, word
from tfc.backends.llvm.runtime.layout import Field

COLD = "noinline optnone"
"""Unoptimised code compiles several times sooner, and most of the runtime runs once in a call or less."""
HOT = "noinline"
INLINE = "alwaysinline"


def i32(number: int) -> Reg:
    return literal("i32", number)


class Steps(Code):
    """`Code`, with structures, early returns and atomics."""

    def at(self, base: Reg, field: Field) -> Reg:
        return self.offset(base, "i8", field.offset)

    def get(self, base: Reg, field: Field) -> Reg:
        return self.load(field.type, self.at(base, field))

    def put(self, base: Reg, field: Field, value: Int) -> None:
        self.store(value, self.at(base, field))

    def item(self, array: Reg, size: int, index: Int) -> Reg:
        """The address of one of an array's structures, which have `size` bytes each."""
        return self.offset(array, "i8", self.mul(index, size))

    def observe(self, base: Reg, field: Field) -> Reg:
        """Reads a word that other threads change."""
        return self.op("i64", f"load atomic i64, {self.at(base, field)} seq_cst, align 8")

    def publish(self, base: Reg, field: Field, value: Int) -> None:
        """Writes a word. A thread that observes it also sees all that was written before."""
        self.do(f"store atomic {word(value)}, {self.at(base, field)} release, align 8")

    def update(self, how: str, base: Reg, field: Field, value: Int) -> Reg:
        """Changes a word atomically, and gives what it was."""
        return self.op("i64", f"atomicrmw {how} {self.at(base, field)}, {word(value)} seq_cst")

    def is_zero(self, value: Reg) -> Reg:
        return self.compare("eq", value, NULL if value.type == "ptr" else 0)

    def is_set(self, value: Reg) -> Reg:
        return self.compare("ne", value, NULL if value.type == "ptr" else 0)

    def address(self, pointer: Reg) -> Reg:
        return self.convert("ptrtoint", pointer, "i64")

    def copy(self, target: Reg, source: Reg, size: Int) -> None:
        self.external("ptr", "memmove", target, source, size)

    def clear(self, target: Reg, size: Int) -> None:
        self.external("ptr", "memset", target, i32(0), size)

    def leave(self, value: Reg | None = None) -> None:
        self.do(f"ret {value or 'void'}")
        self.start(self.fresh("unreached"))

    def leave_if(self, condition: Reg, value: Reg | None = None) -> None:
        with self.when(condition):
            self.leave(value)

    def forever(self, body: Callable[[], None]) -> None:
        """Repeats `body` until it leaves the routine."""
        head = self.fresh("again")
        self.jump(head)
        self.start(head)
        body()
        self.jump(head)
        self.start(self.fresh("unreached"))

    def each(self, start: Int, stop: Int, body: Callable[[Reg], object]) -> None:
        def trip(index: Reg) -> None:
            body(index)

        self.loop(start, stop, trip)


@dataclass(frozen=True)
class Routine:
    """A function of the runtime. Attribute group #1 keeps it to instructions that every CPU of its family has."""

    name: str
    returns: str
    parameters: tuple[str, ...]
    attributes: str
    write: Callable[..., Reg | None]

    def define(self, unit: Unit) -> Reg:
        """Adds it to the unit, unless that has a function of this name already."""
        if self.name not in unit.definitions:
            code = Steps(unit, self.returns)
            result = self.write(code, *map(code.parameter, self.parameters))
            code.do(f"ret {result or 'void'}")
            head = f"define internal {self.returns} {self.name}({', '.join(code.declared)}) {self.attributes} #1"
            unit.definitions[self.name] = f"{head} {{\n{code.text()}\n}}"
        return Reg("ptr", self.name)

    def declare(self, unit: Unit) -> None:
        unit.definitions.setdefault(self.name, f"declare {self.returns} {self.name}({', '.join(self.parameters)})")

    def __call__(self, code: Code, *arguments: Int) -> Reg:
        return code.call(self.returns, self.define(code.unit), *arguments)


def routine(returns: str, *parameters: str, kind: str = COLD) -> Callable[[Callable[..., Reg | None]], Routine]:
    """Makes `@rt.<name>` of a function that takes `Steps` and a register for each parameter."""
    return lambda write: Routine(f"@rt.{write.__name__}", returns, parameters, kind, write)
