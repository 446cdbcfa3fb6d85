"""LLVM code for the elementwise ops, on scalars and on vectors of any length. Every lane gives the same bits."""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tfc.backends.llvm.code import Code, Reg, literal
from tfc.backends.llvm.math import angles, exact, exponential, half, hyperbolic, integers, logarithm, trigonometry
from tfc.backends.llvm.math.real import Real, any_lane, multiply_add
from tfc.backends.llvm.target import AVX2
from tfc.dialects import random, tensor
from tfc.dialects.core import Array, DType, OpDef, bf16, bool_, f32, f64, i64
from tfc.dialects.core.types import float_limits

__all__ = [
    "emit_elementwise",
    "from_memory",
    "memory_type",
    "multiply_add",
    "register_type",
    "scalar_constant",
    "to_memory",
]

COMPARISONS: dict[OpDef, tuple[str, str, str]] = {
    # The predicates for floats, signed integers and unsigned ones.
    tensor.eq: ("oeq", "eq", "eq"),
    tensor.ne: ("une", "ne", "ne"),
    tensor.lt: ("olt", "slt", "ult"),
    tensor.le: ("ole", "sle", "ule"),
    tensor.gt: ("ogt", "sgt", "ugt"),
    tensor.ge: ("oge", "sge", "uge"),
}

UNROUNDED_OPS: dict[OpDef, Callable[..., Real]] = {
    # These give an f16 when their operands are f16s.
    tensor.neg: operator.neg,
    tensor.abs_: abs,
    tensor.sign: exact.sign,
    tensor.maximum: partial(exact.extreme, "gt"),
    tensor.minimum: partial(exact.extreme, "lt"),
    tensor.floor: exact.floor,
    tensor.ceil: exact.ceil,
    tensor.trunc: exact.trunc,
    tensor.round_: exact.nearest,
    tensor.rem: exact.remainder,
}

ROUNDED_OPS: dict[OpDef, Callable[..., Real]] = {
    tensor.add: operator.add,
    tensor.sub: operator.sub,
    tensor.mul: operator.mul,
    tensor.div: operator.truediv,
    tensor.scale: exact.scale,
    tensor.mod: exact.modulo,
    tensor.sqrt: lambda x: x.intrinsic("sqrt"),
    tensor.exp: exponential.exp,
    tensor.expm1: exponential.expm1,
    tensor.sigmoid: exponential.sigmoid,
    tensor.tanh: exponential.tanh,
    tensor.erf: exponential.erf,
    tensor.log: logarithm.log,
    tensor.log1p: logarithm.log1p,
    tensor.sin: trigonometry.sin,
    tensor.cos: trigonometry.cos,
    tensor.pow_: logarithm.power,
    tensor.sinh: hyperbolic.sinh,
    tensor.cosh: hyperbolic.cosh,
    tensor.asinh: hyperbolic.asinh,
    tensor.acosh: hyperbolic.acosh,
    tensor.atanh: hyperbolic.atanh,
    tensor.tan: trigonometry.tan,
    tensor.asin: angles.asin,
    tensor.acos: angles.acos,
    tensor.atan: angles.atan,
    tensor.atan2: angles.atan2,
    tensor.erfc: exponential.erfc,
}

INTEGER_OPS: dict[OpDef, Callable[..., Reg]] = {
    tensor.add: lambda code, signed, x, y: code.binary("add", x, y),
    tensor.sub: lambda code, signed, x, y: code.binary("sub", x, y),
    tensor.mul: lambda code, signed, x, y: code.binary("mul", x, y),
    tensor.neg: lambda code, signed, x: code.binary("sub", literal(x.type, 0), x),
    tensor.abs_: lambda code, signed, x: code.intrinsic("abs", x, literal("i1", 0)) if signed else x,
    tensor.sign: integers.sign,
    tensor.div: lambda *arguments: integers.divide(*arguments)[0],
    tensor.rem: lambda *arguments: integers.divide(*arguments)[1],
    tensor.floordiv: lambda *arguments: integers.divide_down(*arguments)[0],
    tensor.mod: lambda *arguments: integers.divide_down(*arguments)[1],
    tensor.pow_: lambda code, signed, x, y: integers.power(code, x, y),
    tensor.maximum: lambda code, signed, x, y: code.intrinsic("smax" if signed else "umax", x, y),
    tensor.minimum: lambda code, signed, x, y: code.intrinsic("smin" if signed else "umin", x, y),
    tensor.and_: lambda code, signed, x, y: code.binary("and", x, y),
    tensor.or_: lambda code, signed, x, y: code.binary("or", x, y),
    tensor.xor: lambda code, signed, x, y: code.binary("xor", x, y),
    tensor.not_: lambda code, signed, x: code.binary("xor", x, -1),
    tensor.shl: lambda code, signed, x, y: integers.shift(code, signed, "shl", x, y),
    tensor.shr: lambda code, signed, x, y: integers.shift(code, signed, "ashr" if signed else "lshr", x, y),
    random.threefry: lambda code, signed, key, counter: integers.threefry(code, key, counter),
    tensor.meet: lambda code, signed, x, y: code.select(code.compare("eq", x, 1), y, x),
}


def register_type(dtype: DType) -> str:
    """An f16 or a bf16 is held as the f32 of the same value."""
    if dtype.is_float:
        return "double" if dtype is f64 else "float"
    return "i1" if dtype is bool_ else f"i{dtype.bits}"


def memory_type(dtype: DType) -> str:
    return f"i{dtype.bits}" if dtype.is_half or dtype is bool_ else register_type(dtype)


def from_memory(code: Code, stored: Reg, dtype: DType) -> Reg:
    if dtype is bool_:
        return code.compare("ne", stored, 0)
    return half.widen(code, stored, dtype) if dtype.is_half else stored


def to_memory(code: Code, value: Reg, dtype: DType) -> Reg:
    if dtype is bool_:
        return code.convert("zext", value, "i8")
    return half.narrow(code, value, dtype) if dtype.is_half else value


def scalar_constant(array: Array) -> Reg:
    dtype = DType.of(array.dtype)
    if not dtype.is_float or dtype is f64 or not np.isnan(array):
        return literal(register_type(dtype), array.item())
    # LLVM spells a float as a double, and converting a NaN to one could change its bits.
    bits, fraction_bits = int(array.view(f"u{dtype.bytes}")), float_limits(array.dtype).nmant
    wide = (bits >> dtype.bits - 1) << 63 | 0x7FF << 52 | bits % (1 << fraction_bits) << 52 - fraction_bits
    return Reg("float", "0x" + struct.pack(">Q", wide).hex())


def emit_elementwise(code: Code, definition: OpDef, operands: Sequence[Reg], dtype: DType, result_dtype: DType) -> Reg:
    """The operands all have the same lanes, and `dtype` is the element type of the last."""
    if definition is tensor.select:
        return code.select(*operands)
    if definition is tensor.cast:
        return _cast(code, operands[0], dtype, result_dtype)
    if definition is tensor.bitcast:
        stored = code.convert("bitcast", to_memory(code, operands[0], dtype), memory_type(result_dtype))
        return from_memory(code, stored, result_dtype)
    if definition in COMPARISONS:
        return code.compare(COMPARISONS[definition]["fiu".find(dtype.kind)], *operands)
    if not dtype.is_float:
        return INTEGER_OPS[definition](code, dtype.is_signed, *operands)
    if definition is tensor.floordiv:
        working = f32 if dtype is bf16 else dtype
        quotient = emit_elementwise(code, tensor.div, operands, working, working)
        return _cast(code, exact.floor(Real(code, quotient)).reg, working, dtype)
    reals = [Real(code, operand) for operand in operands]
    if definition in UNROUNDED_OPS:
        return UNROUNDED_OPS[definition](*reals).reg
    result = ROUNDED_OPS[definition](*reals).reg
    return half.round_to_half(code, result, dtype) if dtype.is_half else result


def _cast(code: Code, x: Reg, source: DType, target: DType) -> Reg:
    element = register_type(target)
    if source is target:
        return x
    if target is bool_:
        return code.compare("une" if source.is_float else "ne", x, 0)
    if target.is_integer and source.is_float:
        return _to_integer(Real(code, x), target)
    if target.is_integer:
        widen = "sext" if source.is_signed else "zext"
        return code.convert("trunc" if target.bits < source.bits else widen, x, element)
    if not source.is_float:
        x = code.convert("sitofp" if source.is_signed else "uitofp", x, element)
    return half.round_to_half(code, x, target) if target.is_half else Real(code, x).to(element).reg


def _to_integer(x: Real, dtype: DType) -> Reg:
    """Before AVX-512, x86 makes vectors of i32 alone from floats. Most numbers that become indices fit those."""
    code = x.code
    if dtype is not i64 or x.reg.lanes < 4 or code.unit.target.isa is not AVX2:
        return _saturate(x, dtype)

    def small() -> list[Reg]:
        return [code.convert("sext", code.convert("fptosi", x.reg, "i32"), "i64")]

    return code.choose(any_lane(code, abs(x).compare("uge", 2.0**31)), lambda: [_saturate(x, dtype)], small)[0]


def _saturate(x: Real, dtype: DType) -> Reg:
    """LLVM's own saturating conversion works a lane at a time on x86."""
    code, limits = x.code, np.iinfo(dtype.numpy)
    inside = x.at_least(limits.min).unless(x.compare("uno", 0), 0)
    whole = code.convert("fptosi" if dtype.is_signed else "fptoui", inside.reg, register_type(dtype))
    return code.select(x.compare("ult", limits.max + 1), whole, limits.max)
