"""Linear quantisation: the integer q stands for the number `(q - zero) * scale`."""

from __future__ import annotations

import numpy as np

from tfc.dialects import tensor
from tfc.dialects.core import OpDef, Size, TensorType, Typing, Value, f32, i32, u8
from tfc.dialects.tensor.elementwise import broadcast_shape


def centred(q: Value, zero: Value) -> Value:
    """`q - zero` in i32, which is how an integer product takes its operands."""
    return tensor.cast(q, dtype=i32) - tensor.cast(zero, dtype=i32)


def _dequantize_rule(typing: Typing) -> TensorType:
    typing.same_dtype(0, 2)
    typing.require(
        typing.tensor(0).dtype.is_integer and typing.tensor(1).dtype.is_float, "it scales integers by floats"
    )
    return TensorType(typing.tensor(1).dtype, broadcast_shape(typing))


dequantize = OpDef(
    "quant.dequantize",
    "the numbers that integers stand for: `(q - zero) * scale`, for the operands q, scale and zero",
    _dequantize_rule,
    3,
    expand=lambda q, scale, zero: tensor.cast(centred(q, zero), dtype=scale.dtype) * scale,
)


def quantize(x: Value, scale: Value, zero: Value, bits: int | None = None) -> Value:
    """Rounds half to even, and saturates to the type of `zero`, or to fewer bits of it."""
    bits, dtype = bits or zero.dtype.bits, zero.dtype
    lowest = -(2 ** (bits - 1)) if dtype.is_signed else 0
    rounded = tensor.round_(x / scale)
    levels = tensor.cast(rounded, dtype=f32) if x.dtype.bits < 32 else rounded
    levels += tensor.cast(zero, dtype=levels.dtype)
    return tensor.cast(
        levels if bits == dtype.bits else tensor.clamp(levels, lowest, lowest + 2**bits - 1), dtype=dtype
    )


def covering_range(x: Value) -> tuple[Value, Value]:
    """The scale and the zero point with which u8 covers the elements and 0."""
    axes = range(x.rank)
    low, high = tensor.minimum(tensor.reduce_min(x, axes=axes), 0), tensor.maximum(tensor.reduce_max(x, axes=axes), 0)
    scale = tensor.select(tensor.eq(low, high), 1, (high - low) / 255)
    return scale, tensor.cast(tensor.round_(-low / scale), dtype=u8)


def spread_blocks(parameter: Value, axis: int, block: int, size: Size) -> Value:
    """From one scale or zero point for each block along an axis, one for each of `size` elements."""
    before, after = parameter.shape[: axis + 1], parameter.shape[axis + 1 :]
    spread = tensor.broadcast_to(tensor.expand_dims(parameter, axis + 1), [*before, block, *after])
    return tensor.slice_axis(tensor.reshape(spread, shape=[*before[:-1], before[-1] * block, *after]), axis, 0, size)


def unpack_bits(packed: Value, bits: int) -> Value:
    """The fields of so many bits in the bytes along the last axis, the lowest first."""
    shifts = packed.builder.constant(np.arange(0, 8, bits), u8)
    fields = (tensor.expand_dims(packed, packed.rank) >> shifts) & (2**bits - 1)
    return tensor.reshape(fields, shape=[*packed.shape[:-1], packed.shape[-1] * (8 // bits)])
