"""Conversions between f32 and the bits of an f16 or a bf16. LLVM's own would call helpers that libc lacks."""

from __future__ import annotations

from tfc.backends.llvm.code import Code, Reg
from tfc.backends.llvm.math.real import Real, subroutine
from tfc.backends.llvm.target import SSE2
from tfc.dialects.core import DType, bf16

DROPPED_BITS = 13
REBIAS = (127 - 15) << 23
SMALLEST_NORMAL = 2.0**-14
INFINITY = 0x7C00


def _lacks_instructions(code: Code) -> bool:
    return code.unit.target.isa is SSE2 and not code.unit.target.has("f16c")


def widen(code: Code, bits: Reg, dtype: DType) -> Reg:
    if dtype is bf16:
        return code.convert("bitcast", code.binary("shl", code.convert("zext", bits, "i32"), 16), "float")
    if _lacks_instructions(code):
        return subroutine(code, "widen", _widen, bits)
    return code.convert("fpext", code.convert("bitcast", bits, "half"), "float")


def narrow(code: Code, value: Reg, dtype: DType) -> Reg:
    """The bits of the number of that type which is nearest to an f32."""
    if dtype is bf16:
        return _upper_half(code, value)
    if _lacks_instructions(code):
        return subroutine(code, "narrow", _narrow, value)
    return code.convert("bitcast", code.convert("fptrunc", value, "half"), "i16")


def round_to_half(code: Code, value: Reg, dtype: DType) -> Reg:
    """The number of that type which is nearest to an f32 or f64, as an f32."""
    if value.element == "double":
        value = subroutine(code, "round_to_odd", _round_to_odd, value)
    return widen(code, narrow(code, value, dtype), dtype)


def _upper_half(code: Code, value: Reg) -> Reg:
    """A bf16 is the upper half of an f32. The instructions that convert to one flush subnormals."""
    x = Real(code, value)
    upper = code.binary("lshr", x.bits(), 16)
    nudged = code.binary("add", code.binary("add", x.bits(), code.binary("and", upper, 1)), 0x7FFF)
    has_payload = code.compare("ne", code.binary("and", upper, 0x7F), 0)
    nan = code.select(has_payload, upper, code.binary("or", upper, 0x40))
    return code.convert("trunc", code.select(x.compare("uno", 0), nan, code.binary("lshr", nudged, 16)), "i16")


def _round_to_odd(code: Code, value: Reg) -> Reg:
    """An inexact f32 gets an odd last bit, so that rounding it again gives what rounding once would."""
    exact = Real(code, value)
    nearest = exact.to("float")
    back = nearest.to("double")
    truncated = code.binary("sub", nearest.bits(), code.convert("zext", abs(exact) < abs(back), "i32"))
    is_inexact = code.convert("zext", code.compare("one", back.reg, value), "i32")
    return nearest.from_bits(code.binary("or", truncated, is_inexact)).reg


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
