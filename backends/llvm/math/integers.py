"""Integer ops that LLVM leaves undefined somewhere, or does not have. None of them traps, whatever the operands."""

from __future__ import annotations

from tfc.backends.llvm.code import Code, Reg, literal
from tfc.backends.llvm.math.real import any_lane, freeze, subroutine
from tfc.dialects.random import generators


def _width(x: Reg) -> int:
    return int(x.element[1:])


def divide(code: Code, signed: bool, x: Reg, y: Reg) -> tuple[Reg, Reg]:
    """The quotient rounded towards zero, and the remainder. Dividing by 1 in place of -1 wraps the least integer."""
    is_wide = x.lanes > 2 and y.name[0] == "%"  # LLVM multiplies in place of dividing by a constant.
    x, y = freeze(code, x), freeze(code, y)
    safe = code.compare("ne", y, 0)
    if signed:
        fits = code.binary("or", code.compare("ne", y, -1), code.compare("ne", x, -(1 << _width(x) - 1)))
        safe = code.binary("and", safe, fits)
    divisor = code.select(safe, y, 1)
    quotient = (
        _in_floats(code, signed, x, divisor) if is_wide else code.binary("sdiv" if signed else "udiv", x, divisor)
    )
    return quotient, code.binary("sub", x, code.binary("mul", quotient, y))


def _in_floats(code: Code, signed: bool, x: Reg, y: Reg) -> Reg:
    """No CPU divides vectors of integers. Below 2**53, the quotient in f64 has the right whole part."""
    kind = "s" if signed else "u"
    top, bottom = (code.convert(f"{kind}itofp", each, "double") for each in (x, y))

    def quick() -> list[Reg]:
        return [code.convert(f"fpto{kind}i", code.binary("fdiv", top, bottom), x.element)]

    if _width(x) < 64:
        return quick()[0]
    is_large = any_lane(code, code.compare("oge", code.intrinsic("fabs", top), 2.0**52))
    return code.choose(is_large, lambda: [code.binary(f"{kind}div", x, y)], quick)[0]


def divide_down(code: Code, signed: bool, x: Reg, y: Reg) -> tuple[Reg, Reg]:
    """The quotient rounded down, and the remainder. An index that wraps round a period needs no division."""
    if not signed or _width(x) < 32 or y.name[0] != "%":
        return _divide_down(code, signed, x, y)
    x, y = freeze(code, x), freeze(code, y)
    is_past, is_before = code.compare("sge", x, y), code.compare("slt", x, 0)
    wrapped = code.select(is_before, code.binary("add", x, y), code.select(is_past, code.binary("sub", x, y), x))
    is_far = code.binary("or", code.compare("slt", wrapped, 0), code.compare("sge", wrapped, y))

    def near() -> list[Reg]:
        return [code.select(is_before, literal(x.type, -1), code.convert("zext", is_past, x.element)), wrapped]

    quotient, remainder = code.choose(any_lane(code, is_far), lambda: _divide_down(code, signed, x, y), near)
    return quotient, remainder


def _divide_down(code: Code, signed: bool, x: Reg, y: Reg) -> tuple[Reg, Reg]:
    quotient, remainder = divide(code, signed, x, y)
    if not signed:
        return quotient, remainder
    opposed = code.compare("slt", code.binary("xor", remainder, y), 0)
    too_high = code.binary("and", opposed, code.compare("ne", remainder, 0))
    return (
        code.select(too_high, code.binary("sub", quotient, 1), quotient),
        code.select(too_high, code.binary("add", remainder, y), remainder),
    )


def shift(code: Code, signed: bool, opcode: str, x: Reg, count: Reg) -> Reg:
    if signed:
        count = code.intrinsic("smax", count, literal(x.type, 0))
    return code.binary(opcode, x, code.intrinsic("umin", count, literal(x.type, _width(x) - 1)))


def sign(code: Code, signed: bool, x: Reg) -> Reg:
    if not signed:
        return code.intrinsic("umin", x, literal(x.type, 1))
    return code.intrinsic("smax", code.intrinsic("smin", x, literal(x.type, 1)), literal(x.type, -1))


def power(code: Code, x: Reg, y: Reg) -> Reg:
    """Squares and multiplies, reading the exponent as unsigned."""
    return subroutine(code, "power", _power, x, y, inline=False)


def _power(code: Code, x: Reg, y: Reg) -> Reg:
    def unfinished(product: Reg, square: Reg, exponent: Reg) -> Reg:
        return any_lane(code, code.compare("ne", exponent, 0))

    def step(product: Reg, square: Reg, exponent: Reg) -> list[Reg]:
        factor = code.select(code.convert("trunc", exponent, "i1"), square, 1)
        return [
            code.binary("mul", product, factor),
            code.binary("mul", square, square),
            code.binary("lshr", exponent, 1),
        ]

    return code.repeat([literal(x.type, 1), x, freeze(code, y)], unfinished, step)[0]


def threefry(code: Code, key: Reg, counter: Reg) -> Reg:
    return subroutine(code, "threefry", _threefry, key, counter)


def _threefry(code: Code, key: Reg, counter: Reg) -> Reg:
    def halves(word: Reg) -> list[Reg]:
        return [code.convert("trunc", half, "i32") for half in (code.binary("lshr", word, 32), word)]

    def combine(opcode: str, x: Reg, y: Reg | int) -> Reg:
        if opcode == "rotate":
            return code.intrinsic("fshl", x, x, literal(x.type, y) if isinstance(y, int) else y)
        return code.binary(opcode, x, y)

    high, low = (code.convert("zext", x, "i64") for x in generators.encrypt(combine, halves(key), halves(counter)))
    return code.binary("or", code.binary("shl", high, 32), low)
