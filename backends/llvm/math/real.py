"""Floating-point registers with Python's operators, so that a math function reads as its formula."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps

from tfc.backends.llvm.code import Code, Reg, literal, mangle


def subroutine(code: Code, name: str, build: Callable[..., Reg], *operands: Reg, inline: bool = True) -> Reg:
    """Calls the function whose body is `build(code, *parameters)`, which is defined once for each type in the unit."""
    symbol = f"@math.{name}.{mangle(operands[0].type)}"
    if symbol not in code.unit.definitions:
        body = Code(code.unit)
        result = build(body, *(body.parameter(operand.type) for operand in operands))
        body.returns = result.type
        body.do(f"ret {result}")
        code.unit.add(body, symbol, "alwaysinline" if inline else "noinline")
    returns = code.unit.definitions[symbol].removeprefix("define internal ").partition(" @")[0]
    return code.call(returns, symbol, *operands)


def freeze(code: Code, value: Reg) -> Reg:
    """Unused lanes may be poison, which must not reach a branch or a division."""
    return code.op(value.type, f"freeze {value}")


def any_lane(code: Code, condition: Reg) -> Reg:
    condition = freeze(code, condition)
    if not condition.lanes:
        return condition
    return code.external("i1", f"llvm.vector.reduce.or.{mangle(condition.type)}", condition)


def multiply_add(code: Code, a: Reg, b: Reg, c: Reg) -> Reg:
    """a * b + c, rounded once if the target can."""
    if a.element == "i1":
        return code.binary("or", code.binary("and", a, b), c)
    if a.element[0] == "i":
        return code.binary("add", code.binary("mul", a, b), c)
    if code.unit.target.isa.has_fma:
        return code.intrinsic("fma", a, b, c)
    return code.binary("fadd", code.binary("fmul", a, b), c)


@dataclass(frozen=True)
class Format:
    integer: str
    """The integer type of the same width."""
    fraction_bits: int
    bias: int


FORMATS = {"float": Format("i32", 23, 127), "double": Format("i64", 52, 1023)}


@dataclass(frozen=True)
class Real:
    """A scalar or vector of f32 or f64. Comparisons give masks, and are false for NaN."""

    code: Code
    reg: Reg

    @property
    def format(self) -> Format:
        return FORMATS[self.reg.element]

    @property
    def is_single(self) -> bool:
        return self.reg.element == "float"

    def like(self, value: Real | Reg | float) -> Real:
        if isinstance(value, Real):
            return value
        return Real(self.code, value if isinstance(value, Reg) else literal(self.reg.type, value))

    def _binary(self, opcode: str, other: Real | float) -> Real:
        return self.like(self.code.binary(opcode, self.reg, self.like(other).reg))

    def __add__(self, other: Real | float) -> Real:
        return self._binary("fadd", other)

    def __sub__(self, other: Real | float) -> Real:
        return self._binary("fsub", other)

    def __mul__(self, other: Real | float) -> Real:
        return self._binary("fmul", other)

    def __truediv__(self, other: Real | float) -> Real:
        return self._binary("fdiv", other)

    def __rsub__(self, other: float) -> Real:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Real:
        return self.like(other) / self

    def __neg__(self) -> Real:
        return self.like(self.code.op(self.reg.type, f"fneg {self.reg}"))

    def __abs__(self) -> Real:
        return self.intrinsic("fabs")

    def compare(self, predicate: str, other: Real | float) -> Reg:
        return self.code.compare(predicate, self.reg, self.like(other).reg)

    def __lt__(self, other: Real | float) -> Reg:
        return self.compare("olt", other)

    def __gt__(self, other: Real | float) -> Reg:
        return self.compare("ogt", other)

    def intrinsic(self, name: str, *others: Real) -> Real:
        return self.like(self.code.intrinsic(name, self.reg, *(other.reg for other in others)))

    def unless(self, condition: Reg, other: Real | float) -> Real:
        """This value, but `other` where the condition holds."""
        return self.like(self.code.select(condition, self.like(other).reg, self.reg))

    def at_most(self, limit: float) -> Real:
        """NaN stays NaN, here and in `at_least`."""
        return self.unless(self > limit, limit)

    def at_least(self, limit: float) -> Real:
        return self.unless(self < limit, limit)

    def with_sign(self, source: Real) -> Real:
        return self.intrinsic("copysign", source)

    def times_plus(self, factor: Real | float, term: Real | float) -> Real:
        return self.like(multiply_add(self.code, self.reg, self.like(factor).reg, self.like(term).reg))

    def polynomial(self, coefficients: Sequence[float]) -> Real:
        """Horner's rule. The constant term comes first."""
        total = self.like(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = total.times_plus(self, coefficient)
        return total

    def to(self, element: str) -> Real:
        return self.like(self.code.convert("fpext" if self.is_single else "fptrunc", self.reg, element))

    def bits(self) -> Reg:
        return self.code.convert("bitcast", self.reg, self.format.integer)

    def from_bits(self, bits: Reg) -> Real:
        return self.like(self.code.convert("bitcast", bits, self.reg.element))


def routine(*, inline: bool) -> Callable[[Callable[..., Real]], Callable[..., Real]]:
    """Makes a formula a function of the unit, so that its text appears once however often it is used."""

    def decorate(formula: Callable[..., Real]) -> Callable[..., Real]:
        def build(code: Code, *parameters: Reg) -> Reg:
            return formula(*(Real(code, parameter) for parameter in parameters)).reg

        @wraps(formula)
        def call(*operands: Real) -> Real:
            regs = [operand.reg for operand in operands]
            return operands[0].like(subroutine(operands[0].code, formula.__name__, build, *regs, inline=inline))

        return call

    return decorate


def library(name: str, *operands: Real) -> Real:
    """The C library's f64 function, lane by lane."""

    def build(code: Code, *parameters: Reg) -> Reg:
        wide = [code.convert("fpext", parameter, "double") for parameter in parameters]

        def lane(index: Reg, results: Reg) -> list[Reg]:
            result = code.external("double", name, *(code.op("double", f"extractelement {x}, {index}") for x in wide))
            return [code.op(results.type, f"insertelement {results}, {result}, {index}")]

        lanes = wide[0].lanes
        result = code.loop(0, lanes, lane, wide[:1])[0] if lanes else code.external("double", name, *wide)
        return code.convert("fptrunc", result, parameters[0].element)

    regs = [operand.reg for operand in operands]
    return operands[0].like(subroutine(operands[0].code, f"libm.{name}", build, *regs, inline=False))


def library_where(is_rare: Reg, usual: Real, name: str, *operands: Real) -> Real:
    """`usual`, but the C library's result in the lanes that are rare. It is called only if there is one."""
    code = usual.code
    (merged,) = code.choose(
        any_lane(code, is_rare), lambda: [usual.unless(is_rare, library(name, *operands)).reg], lambda: [usual.reg]
    )
    return usual.like(merged)
