"""Complex numbers: the ops that make and take them apart, and the real ops extended to them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from tfc.dialects import tensor
from tfc.dialects.core import Value, f32, f64
from tfc.dialects.signal.pairs import conjugate, each, from_real, multiply, turn
from tfc.frontends.tensorflow.ops import arithmetic, arrays, numerics, reductions  # noqa: F401
from tfc.frontends.tensorflow.ops.pairs import pair
from tfc.frontends.tensorflow.ops.registry import CONVERTERS, Complex, Converter, Node, converts

PART_TYPES = {"complex64": f32, "complex128": f64}

Extension = Callable[[Node, Converter], Any]
"""Converts a node with complex inputs, given the converter for real ones."""


def _on_part(node: Node, real: Converter, part: str) -> Any:
    inputs = [getattr(item, part) if isinstance(item, Complex) else item for item in node.inputs]
    return real(replace(node, inputs=inputs))


def _linear(node: Node, real: Converter) -> Any:
    reals, imags = _on_part(node, real, "real"), _on_part(node, real, "imag")
    return Complex(reals, imags) if isinstance(reals, Value) else list(map(Complex, reals, imags))


def _product(node: Node, real: Converter) -> Complex:
    factors = [
        conjugate(pair(node, at)) if node.attr(name, False) else pair(node, at)
        for at, name in enumerate(["adj_x", "adj_y"])
    ]
    return multiply(factors[0], factors[1], lambda x, y: real(replace(node, inputs=[x, y])))


def _quotient(z: Complex, w: Complex) -> Complex:
    square = w.real * w.real + w.imag * w.imag
    times = partial(arithmetic.elementwise, tensor.mul)
    return multiply(z, each(lambda part: part / square, conjugate(w)), times)


def _quotient_or_zero(z: Complex, w: Complex) -> Complex:
    is_zero = tensor.eq(w.real, 0) & tensor.eq(w.imag, 0)
    return each(lambda part: tensor.select(tensor.broadcast_to(is_zero, part.shape), 0, part), _quotient(z, w))


def _magnitude(z: Complex) -> Value:
    """Its gradient at 0 is 0. No square of an f32 overflows an f64."""
    wide = each(partial(tensor.cast, dtype=f64), z)
    square = wide.real * wide.real + wide.imag * wide.imag
    return tensor.cast(tensor.select(tensor.eq(square, 0), 0, tensor.sqrt(square)), dtype=z.real.dtype)


def _angle(z: Complex) -> Value:
    return tensor.atan2(z.imag, z.real)


def _one(z: Complex) -> Complex:
    return from_real(tensor.full(z.real.builder, z.real.shape, 1, z.real.dtype))


def _of_pairs(function: Callable[..., Any], count: int = 1) -> Extension:
    return lambda node, real: function(*(pair(node, position) for position in range(count)))


def _cast(node: Node, real: Converter) -> Any:
    z, wanted = node.inputs[0], node.attr("DstT")
    if wanted not in PART_TYPES:
        return _on_part(node, real, "real")
    return each(partial(tensor.cast, dtype=PART_TYPES[wanted]), z if isinstance(z, Complex) else from_real(z))


LINEAR = """
    Add AddN AddV2 BroadcastTo Concat ConcatV2 Cumsum ExpandDims Fill Gather GatherNd GatherV2 Mean MirrorPad Neg Pack
    Pad PadV2 Reshape ReverseV2 Roll Select SelectV2 Slice Split SplitV Squeeze StridedSlice StridedSliceGrad Sub Sum
    Tile Transpose Unpack UnsortedSegmentSum ZerosLike
"""

EXTENSIONS: dict[str, Extension] = {
    **dict.fromkeys(LINEAR.split(), _linear),
    **dict.fromkeys(["Shape", "ShapeN", "Size", "Rank"], partial(_on_part, part="real")),
    **dict.fromkeys(["Mul", "MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"], _product),
    **dict.fromkeys(["Div", "RealDiv"], _of_pairs(_quotient, 2)),
    "Cast": _cast,
    "ConjugateTranspose": lambda node, real: conjugate(_linear(node, real)),
    "DivNoNan": _of_pairs(_quotient_or_zero, 2),
    "Exp": _of_pairs(lambda z: each(partial(tensor.mul, tensor.exp(z.real)), turn(z.imag))),
    "Log": _of_pairs(lambda z: Complex(tensor.log(_magnitude(z)), _angle(z))),
    "OnesLike": _of_pairs(_one),
    "Reciprocal": _of_pairs(lambda z: _quotient(_one(z), z)),
    "Sqrt": _of_pairs(lambda z: each(partial(tensor.mul, tensor.sqrt(_magnitude(z))), turn(_angle(z) * 0.5))),
    "Square": _of_pairs(lambda z: multiply(z, z)),
}


def _extended(extension: Extension, real: Converter, node: Node) -> Any:
    is_complex = any(isinstance(item, Complex) for item in node.inputs) or node.attr("DstT", None) in PART_TYPES
    return extension(node, real) if is_complex else real(node)


CONVERTERS.update({op: partial(_extended, extension, CONVERTERS[op]) for op, extension in EXTENSIONS.items()})

UNARY: dict[str, Callable[[Complex], Any]] = {
    "Angle": _angle,
    "ComplexAbs": _magnitude,
    "Conj": conjugate,
    "Imag": lambda z: z.imag,
    "Real": lambda z: z.real,
}


@converts(*UNARY)
def _unary(node: Node) -> Any:
    return UNARY[node.op](pair(node, 0))


@converts("Complex")
def _join(node: Node) -> Complex:
    real, imag = tensor.align(*node.inputs)
    return each(partial(tensor.broadcast_to, shape=(real + imag).shape), Complex(real, imag))
