"""A small builder of LLVM's text form. It is several times faster than `llvmlite.ir`, and can set any attribute."""

from __future__ import annotations

import functools
import re
import struct
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from tfc.backends.llvm.target import Target
from tfc.dialects.core import Array

# Several of LLVM's passes take quadratic time, so a function past these lengths is not optimised. Its kernels are.
MAX_BLOCK_LINES = 100
MAX_OPTIMISED_STRAIGHT = 2500
MAX_OPTIMISED_LINES = 50_000
MAX_OPTIMISED_ONCE = 1500
"""Nor is a longer one with no loop, since each of its lines runs only once in a call."""


class Reg(NamedTuple):
    """An LLVM value: a register, a global or a literal. It prints with its type, as operands are written."""

    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    @property
    def lanes(self) -> int:
        """0 for a scalar."""
        return int(self.type[1 : self.type.index(" ")]) if self.type[0] == "<" else 0

    @property
    def element(self) -> str:
        return self.type[self.type.rindex(" ") + 1 : -1] if self.type[0] == "<" else self.type

    def type_like(self, element: str) -> str:
        """The type with as many lanes, of another element."""
        return vector(element, self.lanes)


NULL = Reg("ptr", "null")
Int = Reg | int
"""Where an i64 is wanted, a Python integer serves."""


def vector(element: str, lanes: int) -> str:
    return f"<{lanes} x {element}>" if lanes else element


def literal(type: str, number: float) -> Reg:
    """A constant, the same in each lane. A `float` is rounded to single precision."""
    shape = Reg(type, "")
    if shape.element == "float":
        number = struct.unpack("f", struct.pack("f", number))[0]
    is_float = shape.element in ("float", "double")
    text = "0x" + struct.pack(">d", number).hex() if is_float else str(int(number))
    return Reg(type, f"splat ({shape.element} {text})" if shape.lanes else text)


def word(value: Int) -> Reg:
    return value if isinstance(value, Reg) else Reg("i64", str(value))


def mangle(type: str) -> str:
    """How a type is spelt in the name of an overloaded intrinsic."""
    shape = Reg(type, "")
    element = {"float": "f32", "double": "f64", "half": "f16", "ptr": "p0"}.get(shape.element, shape.element)
    return f"v{shape.lanes}{element}" if shape.lanes else element


def escape(data: bytes) -> str:
    return re.sub(r"[^ !#-\[\]-~]", lambda match: f"\\{ord(match[0]):02X}", data.decode("latin-1"))


class Unit:
    """One LLVM module in the making."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.definitions: dict[str, str] = {}
        """The text of each global, by name: functions, declarations and strings."""
        self.arrays: dict[str, Array] = {}
        """Read-only data, aligned to 64 bytes, by name. Writing the object file lays it out."""
        self.hot: set[str] = set()
        """The functions that are worth the whole of LLVM's optimiser."""
        self._array_names: dict[int, str] = {}
        self._named: dict[str, str] = {}

    def string(self, text: str) -> Reg:
        data = text.encode(errors="replace").replace(b"\0", b" ") + b"\0"
        return self._once("text", f'private unnamed_addr constant [{len(data)} x i8] c"{escape(data)}"', "{name} = ")

    def array(self, array: Array) -> Reg:
        name = self._array_names.setdefault(id(array), f"@array.{len(self._array_names)}")
        self.arrays[name] = array
        return Reg("ptr", name)

    def add(self, code: Code, name: str = "", attributes: str = "") -> Reg:
        """Defines an internal function. Without a name it gets one, and equal functions are defined once."""
        head = f"define internal {code.returns} {{name}}"
        attributes = "noinline optnone" if code.is_huge else attributes
        rest = f"({', '.join(code.declared)}) {attributes} #0 {{\n{code.text()}\n}}"
        if not name:
            return self._once("code", rest, head)
        self.definitions[name] = head.format(name=name) + rest
        return Reg("ptr", name)

    def _once(self, stem: str, rest: str, head: str) -> Reg:
        name = self._named.setdefault(head + rest, f"@{stem}.{len(self._named)}")
        self.definitions[name] = head.format(name=name) + rest
        return Reg("ptr", name)


class Code:
    """One function's instructions, appended to the current block. Attribute group #0 names the target's CPU."""

    def __init__(self, unit: Unit, returns: str = "void") -> None:
        self.unit = unit
        self.returns = returns
        self.declared: list[str] = []
        self.prologue: list[str] = []
        self.lines: list[str] = []
        self.block = "entry"
        self._count = 0
        self._known: ChainMap[str, Reg] = ChainMap()
        self._scratch_words = 0
        self._block_start = self._straight_start = self._longest_straight = 0

    def text(self) -> str:
        scratch = [f"  %scratch = alloca i64, i32 {self._scratch_words}, align 64"] if self._scratch_words else []
        return "\n".join(["entry:", *scratch, *self.prologue, *self.lines])

    def fresh(self, stem: str) -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def parameter(self, type: str, attributes: str = "") -> Reg:
        reg = Reg(type, self.fresh("%p"))
        self.declared.append(f"{type} {attributes} {reg.name}")
        return reg

    def do(self, text: str) -> None:
        self.lines.append("  " + text)

    def op(self, type: str, text: str) -> Reg:
        name = self.fresh("%v")
        self.lines.append(f"  {name} = {text}")
        return Reg(type, name)

    def pure(self, type: str, text: str) -> Reg:
        """An instruction that depends on its operands alone. One that has been emitted on every path here serves."""
        if text not in self._known:
            self._known[text] = self.op(type, text)
        return self._known[text]

    @contextmanager
    def _conditional(self) -> Iterator[None]:
        """Code that may be skipped, so that nothing after it can use its instructions."""
        self._known = self._known.new_child()
        yield
        self._known = self._known.parents

    def binary(self, opcode: str, left: Reg, right: Reg | float) -> Reg:
        return self.pure(left.type, f"{opcode} {left}, {_like(left, right).name}")

    def compare(self, predicate: str, left: Reg, right: Reg | float) -> Reg:
        opcode = "fcmp" if left.element in ("float", "double") else "icmp"
        return self.pure(left.type_like("i1"), f"{opcode} {predicate} {left}, {_like(left, right).name}")

    def select(self, condition: Reg, chosen: Reg, other: Reg | float) -> Reg:
        return self.pure(chosen.type, f"select {condition}, {chosen}, {_like(chosen, other)}")

    def convert(self, opcode: str, value: Reg, element: str) -> Reg:
        type = value.type_like(element)
        return value if type == value.type else self.pure(type, f"{opcode} {value} to {type}")

    def splat(self, scalar: Reg, lanes: int) -> Reg:
        if scalar.lanes or not lanes:
            return scalar
        type = vector(scalar.type, lanes)
        if scalar.name[0] != "%":
            return Reg(type, f"splat ({scalar})")
        first = self.pure(type, f"insertelement {type} poison, {scalar}, i64 0")
        return self.pure(type, f"shufflevector {first}, {type} poison, <{lanes} x i32> zeroinitializer")

    def shuffle(self, first: Reg, second: Reg, lanes: Sequence[int]) -> Reg:
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        return self.pure(vector(first.element, len(lanes)), f"shufflevector {first}, {second}, {mask}")

    def add(self, left: Int, right: Int) -> Int:
        if isinstance(left, int) and isinstance(right, int):
            return left + right
        return left if right == 0 else right if left == 0 else self.binary("add", word(left), word(right))

    def sub(self, left: Int, right: Int) -> Int:
        return self.add(left, -right) if isinstance(right, int) else self.binary("sub", word(left), right)

    def mul(self, left: Int, right: Int) -> Int:
        if isinstance(left, int) and isinstance(right, int):
            return left * right
        if 0 in (left, right):
            return 0
        return left if right == 1 else right if left == 1 else self.binary("mul", word(left), word(right))

    def div(self, left: Int, right: Int) -> Int:
        """For a dividend that is not negative and a positive divisor, as are `rem` and `div_up`."""
        if isinstance(left, int) and isinstance(right, int):
            return left // right
        return left if right == 1 else self.binary("udiv", word(left), word(right))

    def rem(self, left: Int, right: Int) -> Int:
        return self.sub(left, self.mul(self.div(left, right), right))

    def div_up(self, left: Int, right: Int) -> Int:
        return self.div(self.add(left, self.sub(right, 1)), right)

    def min(self, left: Int, right: Int) -> Int:
        if isinstance(left, int) and isinstance(right, int):
            return min(left, right)
        return self.intrinsic("smin", word(left), word(right))

    def max(self, left: Int, right: Int) -> Int:
        if isinstance(left, int) and isinstance(right, int):
            return max(left, right)
        return self.intrinsic("smax", word(left), word(right))

    def call(self, returns: str, callee: Reg | str, *arguments: Int) -> Reg:
        name = callee.name if isinstance(callee, Reg) else callee
        text = f"call {returns} {name}({', '.join(str(word(argument)) for argument in arguments)})"
        if returns != "void":
            return self.op(returns, text)
        self.do(text)
        return Reg("void", "")

    def external(self, returns: str, name: str, *arguments: Int) -> Reg:
        """Declares and calls a function of LLVM's or of the C library."""
        types = ", ".join(word(argument).type for argument in arguments)
        self.unit.definitions.setdefault(f"@{name}", f"declare {returns} @{name}({types})")
        return self.call(returns, f"@{name}", *arguments)

    def intrinsic(self, name: str, *arguments: Reg) -> Reg:
        """A pure intrinsic that is overloaded on its first argument's type, and returns it."""
        returns, callee = arguments[0].type, f"@llvm.{name}.{mangle(arguments[0].type)}"
        self.unit.definitions.setdefault(callee, f"declare {returns} {callee}({', '.join(a.type for a in arguments)})")
        return self.pure(returns, f"call {returns} {callee}({', '.join(map(str, arguments))})")

    def stack(self, type: str, count: int = 1, align: int = 8) -> Reg:
        name = self.fresh("%s")
        self.prologue.append(f"  {name} = alloca {type}, i32 {count}, align {align}")
        return Reg("ptr", name)

    def scratch(self, words: int) -> Reg:
        """Stack space that every use shares, so that a long function's frame stays small."""
        self._scratch_words = max(self._scratch_words, words, 1)
        return Reg("ptr", "%scratch")

    def offset(self, pointer: Reg, type: str, index: Int) -> Reg:
        """The address of `pointer[index]`; a vector of indices gives a vector of addresses."""
        if index == 0:
            return pointer
        return self.pure(word(index).type_like("ptr"), f"getelementptr {type}, {pointer}, {word(index)}")

    def load(self, type: str, pointer: Reg) -> Reg:
        return self.op(type, f"load {type}, {pointer}, align {alignment(type)}")

    def store(self, value: Int, pointer: Reg) -> None:
        self.do(f"store {word(value)}, {pointer}, align {alignment(word(value).type)}")

    def start(self, label: str) -> None:
        """Starts a block that may be reached from anywhere."""
        self._known = ChainMap(*({} for _ in self._known.maps))
        self._start(label)

    def _start(self, label: str) -> None:
        self.block = label
        self.lines.append(f"{label}:")
        self._block_start = self._straight_start = len(self.lines)

    def cut_long_block(self) -> None:
        if len(self.lines) - self._block_start > MAX_BLOCK_LINES:
            start, label = self._straight_start, self.fresh("more")
            self.jump(label)
            self._start(label)
            self._straight_start = start
            self._longest_straight = max(self._longest_straight, len(self.lines) - start)

    @property
    def is_huge(self) -> bool:
        return self._longest_straight > MAX_OPTIMISED_STRAIGHT or len(self.lines) > MAX_OPTIMISED_LINES

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def branch(self, condition: Reg, then: str, otherwise: str) -> None:
        self.do(f"br {condition}, label %{then}, label %{otherwise}")

    @contextmanager
    def when(self, condition: Reg) -> Iterator[None]:
        then, after = self.fresh("then"), self.fresh("after")
        self.branch(condition, then, after)
        self._start(then)
        with self._conditional():
            yield
        self.jump(after)
        self._start(after)

    def return_if(self, condition: Reg, result: Reg | Callable[[], Reg]) -> None:
        leave, after = self.fresh("leave"), self.fresh("after")
        self.branch(condition, leave, after)
        self._start(leave)
        with self._conditional():
            self.do(f"ret {result if isinstance(result, Reg) else result()}")
        self._start(after)

    def jump_if(self, condition: Reg, label: str) -> None:
        after = self.fresh("after")
        self.branch(condition, label, after)
        self._start(after)

    def phi(self, sources: Sequence[tuple[Reg, str]]) -> Reg:
        return self.op(sources[0][0].type, _phi(sources))

    def switch(self, index: Reg, arms: Sequence[Callable[[], Sequence[Reg]]]) -> list[Reg]:
        """Runs the arm with that index, or else the last, and merges what the arms return."""
        labels, after = [self.fresh("arm") for _ in arms], self.fresh("after")
        cases = " ".join(f"{index.type} {number}, label %{label}" for number, label in enumerate(labels[:-1]))
        self.do(f"switch {index}, label %{labels[-1]} [{cases}]")
        exits = []
        for label, arm in zip(labels, arms):
            self._start(label)
            with self._conditional():
                exits.append([(value, self.block) for value in arm()])
            self.jump(after)
        self._start(after)
        return [self.phi(sources) for sources in zip(*exits)]

    def choose(
        self, condition: Reg, then: Callable[[], Sequence[Reg]], otherwise: Callable[[], Sequence[Reg]]
    ) -> list[Reg]:
        return self.switch(condition, [otherwise, then])

    def repeat(
        self, initial: Sequence[Reg], condition: Callable[..., Reg], body: Callable[..., Sequence[Reg]]
    ) -> list[Reg]:
        """A while loop. Both callbacks take the carried values; `body` returns the next ones."""
        before, head, trip, after = self.block, self.fresh("head"), self.fresh("trip"), self.fresh("after")
        self.jump(head)
        self._start(head)
        first_phi = len(self.lines)
        carried = [self.op(value.type, "") for value in initial]
        self.branch(condition(*carried), trip, after)
        self._start(trip)
        with self._conditional():
            following = body(*carried)
        for line, (first, last) in enumerate(zip(initial, following, strict=True), first_phi):
            self.lines[line] += _phi([(first, before), (last, self.block)])
        self.jump(head)
        self._start(after)
        return carried

    def loop(
        self,
        start: Int,
        stop: Int,
        body: Callable[..., Sequence[Reg] | None],
        carried: Sequence[Reg] = (),
        step: Int = 1,
    ) -> list[Reg]:
        """A counted loop: `body(index, *carried)` returns the next carried values."""
        if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int) and stop <= start + step:
            return list(carried if stop <= start else body(word(start), *carried) or ())

        def trip(index: Reg, *values: Reg) -> list[Reg]:
            following = body(index, *values) or ()
            return [self.binary("add nsw", index, word(step)), *following]

        return self.repeat([word(start), *carried], lambda index, *_: self.compare("slt", index, word(stop)), trip)[1:]


@functools.cache
def alignment(type: str) -> int:
    """Data is aligned to its elements and no further."""
    element = Reg(type, "").element
    return {"float": 4, "double": 8, "ptr": 8, "half": 2}.get(element) or max(int(element[1:]) // 8, 1)


def _like(model: Reg, value: Reg | float) -> Reg:
    return value if isinstance(value, Reg) else literal(model.type, value)


def _phi(sources: Sequence[tuple[Reg, str]]) -> str:
    return f"phi {sources[0][0].type} " + ", ".join(f"[{value.name}, %{block}]" for value, block in sources)
