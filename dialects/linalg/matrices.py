"""What the factorisations share: small operations on stacks of matrices, and the parts of their type rules."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from tfc.dialects import tensor
from tfc.dialects.core import DTYPES, Shape, Size, TensorType, Typing, Value, f32, f64, i64
from tfc.dialects.linalg.bands import band_part, grid


def conj(x: Value) -> Value:
    return tensor.conj(x) if x.dtype.is_complex else x


def real(x: Value) -> Value:
    return tensor.real(x) if x.dtype.is_complex else x


def like(x: Value, other: Value) -> Value:
    """`x` in the other's element type."""
    return x if x.dtype is other.dtype else tensor.cast(x, dtype=other.dtype)


def squared(x: Value) -> Value:
    """The square of the magnitude."""
    return squared(tensor.real(x)) + squared(tensor.imag(x)) if x.dtype.is_complex else x * x


def by_parts(change: Callable[[Value], Value], x: Value) -> Value:
    """Applies a function of real numbers to `x`, or to both its parts."""
    return tensor.complex(change(tensor.real(x)), change(tensor.imag(x))) if x.dtype.is_complex else change(x)


def over(x: Value, divisor: Value) -> Value:
    """`x` over a real divisor."""
    return by_parts(lambda part: part / divisor, x)


def power_below(x: Value) -> Value:
    """A magnitude rounded down to a power of two, but not below the least normal number. Scaling by it is exact."""
    limits, bits = np.finfo(x.dtype.numpy), DTYPES[f"i{x.dtype.bits}"]
    exponent = tensor.bitcast(x, dtype=bits) & (((1 << limits.nexp) - 1) << limits.nmant)
    return tensor.maximum(tensor.bitcast(exponent, dtype=x.dtype), float(limits.tiny))


def epsilon(x: Value) -> float:
    return float(np.finfo(widened(x).dtype.real.numpy).eps)


def widened(x: Value) -> Value:
    """The factorisations work in f32 or wider."""
    return tensor.cast(x, dtype=f32) if x.dtype.is_float and x.dtype.bits < 32 else x


def transposed(x: Value) -> Value:
    return tensor.move_axis(x, x.rank - 1, x.rank - 2)


def adjoint(x: Value) -> Value:
    return conj(transposed(x))


def as_row(vectors: Value) -> Value:
    return tensor.expand_dims(vectors, vectors.rank - 1)


def as_column(vectors: Value) -> Value:
    return tensor.expand_dims(vectors, vectors.rank)


def as_matrix(numbers: Value) -> Value:
    return as_row(as_column(numbers))


def rows(x: Value, start: Size, count: Size) -> Value:
    return tensor.slice_axis(x, x.rank - 2, start, count)


def columns(x: Value, start: Size, count: Size) -> Value:
    return tensor.slice_axis(x, x.rank - 1, start, count)


def take_rows(x: Value, order: Value) -> Value:
    return tensor.gather(x, order, axis=x.rank - 2, batch=x.rank - 2)


def shorter_side(x: Value) -> Size:
    return tensor.compute_size(x.builder, tensor.minimum, *x.shape[-2:])


def on_diagonal(x: Value) -> Value:
    return tensor.eq(*grid(x.builder, *x.shape[-2:]))


def diagonal(x: Value) -> Value:
    """The main diagonal of square matrices."""
    return tensor.einsum("...ii->...i", x)


def identity_like(x: Value) -> Value:
    return tensor.broadcast_to(like(on_diagonal(x), x), x.shape)


def triangle(x: Value, lower: bool, strict: bool = False) -> Value:
    return band_part(x, None, -strict) if lower else band_part(x, -strict, None)


def hermitian(x: Value) -> Value:
    """The Hermitian matrices that have this lower triangle."""
    mirrored = tensor.select(tensor.gt(*grid(x.builder, *x.shape[-2:])), x, adjoint(x))
    return tensor.select(on_diagonal(x), like(real(x), x), mirrored) if x.dtype.is_complex else mirrored


def total(x: Value) -> Value:
    """The sum of each matrix."""
    return tensor.reduce_sum(x, axes=[x.rank - 2, x.rank - 1])


def restacked(x: Value, stack: Shape, rank: int = 2) -> Value:
    """A stack of items of that rank, broadcast to another stack."""
    return tensor.broadcast_to(x, [*stack, *x.shape[x.rank - rank :]])


def common_stack(*matrices: Value) -> Shape:
    stacks = tensor.align(*(tensor.full(x.builder, x.shape[:-2], 0, i64) for x in matrices))
    return sum(stacks[1:], stacks[0]).shape


def matrix_type(typing: Typing, index: int = 0, square: bool = False) -> TensorType:
    """The type of an operand that must be matrices, in a stack and an element type like those of the first."""
    first, type = typing.tensor(0), typing.tensor(index)
    typing.require(type.dtype.real in (f32, f64), "the matrices must hold f32, f64, c64 or c128")
    typing.require(type.rank >= 2 and type.rank == first.rank, "expected matrices, or stacks of them of one rank")
    typing.same_dtype(0, index)
    for axis in range(type.rank - 2):
        typing.agree([(0, axis), (index, axis)])
    if square:
        typing.agree([(index, type.rank - 2), (index, type.rank - 1)])
    return type


def expect_type(typing: Typing, index: int, wanted: TensorType) -> None:
    found = typing.tensor(index)
    typing.require((found.dtype, found.rank) == (wanted.dtype, wanted.rank), f"operand {index + 1} must be {wanted}")
    for axis, size in enumerate(wanted.shape):
        typing.expect(index, axis, size)


def stated_side(typing: Typing) -> Size:
    """The attribute `side`. A type cannot say "the lesser of two sizes", so an op is told it, and checks it."""
    (side,) = typing.shape((typing.attrs["side"],))
    spare = tuple(size - side for size in typing.tensor(0).shape[-2:])
    typing.need("`side` is {}, which is more than a side of the matrix", side, nonnegative=spare)
    typing.need("`side` is {}, which is not a side of the matrix", side, unless_zero=spare)
    return side


def length(x: Value, axes: Sequence[int]) -> Value:
    """The Euclidean norm. Its slope at zero is zero, which is right for its square."""
    square = tensor.reduce_sum(squared(widened(x)), axes=axes)
    return tensor.cast(tensor.root(square), dtype=x.dtype.real)
