"""Conversions between f32 and the bits of an f16. LLVM's own would call helpers that libc does not have."""

from __future__ import annotations

from tfc.backends.llvm.code import Code, Reg
from tfc.backends.llvm.math.real import Real, subroutine
from tfc.backends.llvm.target import SSE2

DROPPED_BITS = 13
REBIAS = (127 - 15) << 23
SMALLEST_NORMAL = 2.0**-14
INFINITY = 0x7C00


def _lacks_instructions(code: Code) -> bool:
    return code.unit.target.isa is SSE2 and not code.unit.target.has("f16c")


def widen(code: Code, bits: Reg) -> Reg:
    if _lacks_instructions(code):
        return subroutine(code, "widen", _widen, bits)
    return code.convert("fpext", code.convert("bitcast", bits, "half"), "float")


def narrow(code: Code, value: Reg) -> Reg:
    """The bits of the f16 nearest to an f32."""
    if _lacks_instructions(code):
        return subroutine(code, "narrow", _narrow, value)
    return code.convert("bitcast", code.convert("fptrunc", value, "half"), "i16")


def round_to_half(code: Code, value: Reg) -> Reg:
    """The f16 nearest to an f32 or f64, as an f32."""
    if value.element == "double":
        value = subroutine(code, "round_to_odd", _round_to_odd, value)
    return widen(code, narrow(code, value))


def _round_to_odd(code: Code, value: Reg) -> Reg:
    """An inexact f32 gets an odd last bit, so that rounding it again gives what rounding once would."""
    dropped = (1 << 29) - 1
    bits = Real(code, value).bits()
    sticky = code.binary("or", bits, code.binary("add", code.binary("and", bits, dropped), dropped))
    return Real(code, value).from_bits(code.binary("and", sticky, ~dropped)).to("float").reg


def _widen(code: Code, half: Reg) -> Reg:
    bits = code.convert("sext", half, "i32")
    magnitude = code.binary("and", bits, 0x7FFF)
    moved = code.binary("add", code.binary("shl", magnitude, DROPPED_BITS), REBIAS)
    moved = code.select(code.compare("sge", magnitude, INFINITY), code.binary("add", moved, REBIAS), moved)
    subnormal = Real(code, code.convert("sitofp", magnitude, "float")) * 2.0**-24
    value = subnormal.unless(code.compare("sge", magnitude, 0x400), subnormal.from_bits(moved))
    return value.with_sign(value.from_bits(bits)).reg


def _narrow(code: Code, value: Reg) -> Reg:
    x = Real(code, value)
    size = abs(x).at_most(2.0**16)
    odd = code.binary("and", code.binary("lshr", size.bits(), DROPPED_BITS), 1)
    nudged = code.binary("add", code.binary("add", size.bits(), odd), (1 << DROPPED_BITS - 1) - 1 - REBIAS)
    normal = code.binary("lshr", nudged, DROPPED_BITS)
    # Beside one half, an f32's last bit is worth as much as a subnormal f16's.
    subnormal = code.binary("and", (size + 0.5).bits(), 0x7FF)
    payload = code.binary("and", code.binary("lshr", x.bits(), DROPPED_BITS), 0x3FF)
    nan = code.binary("or", code.select(code.compare("ne", payload, 0), payload, 0x200), INFINITY)
    magnitude = code.select(x.compare("uno", 0), nan, code.select(size < SMALLEST_NORMAL, subnormal, normal))
    sign = code.binary("and", code.binary("lshr", x.bits(), 16), 0x8000)
    return code.convert("trunc", code.binary("or", magnitude, sign), "i16")
