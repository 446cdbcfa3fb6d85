"""Dense factorisations of stacks of matrices, as loops, which differentiate to any order like any other."""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import scf, tensor
from tfc.dialects.core import Body, Size, Value
from tfc.dialects.linalg.bands import diagonal


def _repeat(count: Size, initial: Sequence[Value], body: Body) -> Sequence[Value]:
    builder = initial[0].builder
    return scf.for_(builder.size(0), builder.size(count), initial, body)


def _row(x: Value, index: Value) -> Value:
    return tensor.slice_axis(x, x.rank - 2, index, 1)


def _column(x: Value, index: Value) -> Value:
    return tensor.slice_axis(x, x.rank - 1, index, 1)


def _row_numbers(x: Value) -> Value:
    return tensor.positions(x.builder, x.shape[-2], 0, 2)


def eliminate(x: Value) -> tuple[Value, Value]:
    """Gaussian elimination with partial pivoting: the upper triangle, and the sign of the rows' permutation."""
    rows, down = _row_numbers(x), x.rank - 2

    def clear_column(k: Value, x: Value, sign: Value) -> list[Value]:
        best = tensor.argmax(tensor.select(rows >= k, tensor.abs_(_column(x, k)), -1), down)
        pivot_row = tensor.gather(x, best, axis=down, batch=down)
        swapped = tensor.select(tensor.eq(rows, tensor.expand_dims(best, down)), _row(x, k), x)
        pivot = _column(pivot_row, k)
        cleared = swapped - _column(swapped, k) / tensor.select(tensor.eq(pivot, 0), 1, pivot) * pivot_row
        x = tensor.select(rows > k, cleared, tensor.select(tensor.eq(rows, k), pivot_row, x))
        return [x, tensor.select(tensor.eq(tensor.squeeze(best, down), k), sign, -sign)]

    upper, sign = _repeat(x.shape[-2], [x, tensor.full(x.builder, x.shape[:-2], 1, x.dtype)], clear_column)
    return upper, sign


def solve_triangular(a: Value, b: Value, lower: bool) -> Value:
    """Solves `a @ x = b`, and reads only that triangle of `a`. The stacks must have one shape."""
    rows, size = _row_numbers(a), a.shape[-1]

    def substitute(step: Value, x: Value) -> list[Value]:
        k = step if lower else tensor.sub(size - 1, step)
        column = _column(a, k)
        found = _row(x, k) / _row(column, k)
        reduced = tensor.select(rows > k if lower else rows < k, x - column * found, x)
        return [tensor.select(tensor.eq(rows, k), found, reduced)]

    return _repeat(size, [tensor.expect_shape(b, a.shape[:-1])], substitute)[0]


def solve(a: Value, b: Value) -> Value:
    """Solves `a @ x = b`. The stacks must have one shape."""
    last, size = a.rank - 1, a.shape[-1]
    both = eliminate(tensor.concat(a, b, axis=last))[0]
    upper = tensor.slice_axis(both, last, 0, size)
    tensor.assert_(tensor.all_(tensor.ne(diagonal(upper), 0)), "the matrix is singular")
    return solve_triangular(upper, tensor.slice_axis(both, last, size, b.shape[-1]), lower=False)


def cholesky(x: Value) -> Value:
    """The lower factor, from the lower triangle. Its diagonal is all positive only if `x` is positive definite."""
    rows, last = _row_numbers(x), x.rank - 1

    def add_column(k: Value, lower: Value) -> list[Value]:
        column = _column(x, k) - tensor.einsum("...ij,...kj->...ik", lower, _row(lower, k))
        scaled = tensor.select(rows >= k, column / tensor.sqrt(_row(column, k)), 0)
        return [tensor.update_row(lower, k, tensor.squeeze(scaled, last), last)]

    return _repeat(x.shape[-1], [tensor.zeros_like(x)], add_column)[0]


def qr(x: Value, complete: bool) -> tuple[Value, Value]:
    """By Householder's reflections, with LAPACK's signs. Unless `complete`, the factors are as small as they can be."""
    builder, rows, down, (height, width) = x.builder, _row_numbers(x), x.rank - 2, x.shape[-2:]
    count = tensor.compute_size(builder, tensor.minimum, height, width)

    def reflected(y: Value, normal: Value) -> Value:
        return y - normal * tensor.einsum("...ik,...ij->...kj", normal, y)

    def clear_column(k: Value, r: Value, normals: Value) -> list[Value]:
        column = _column(r, k)
        head, below = _row(column, k), tensor.select(rows > k, column, 0)
        rest = tensor.einsum("...ij,...ik->...jk", below, below)
        length = tensor.sqrt(head * head + rest)
        lead = head + tensor.select(head < 0, -length, length)
        normal = tensor.select(tensor.eq(rows, k), lead, below) * tensor.sqrt(2 / (lead * lead + rest))
        normal = tensor.select(tensor.eq(rest, 0), 0, normal)
        return [reflected(r, normal), tensor.update_row(normals, k, tensor.squeeze(normal, down + 1), down + 1)]

    r, normals = _repeat(count, [x, tensor.zeros_like(x)], clear_column)
    inner = height if complete else count
    unit = tensor.cast(tensor.eq(rows, tensor.arange(builder, inner)), dtype=x.dtype)
    start = tensor.broadcast_to(unit, [*x.shape[:-1], inner])
    (q,) = _repeat(count, [start], lambda step, q: [reflected(q, _column(normals, tensor.sub(count - 1, step)))])
    return q, tensor.slice_axis(tensor.select(rows <= tensor.arange(builder, width), r, 0), down, 0, inner)


def det(a: Value) -> Value:
    upper, sign = eliminate(a)
    return sign * tensor.reduce_prod(diagonal(upper), axes=[sign.rank])


def slogdet(a: Value) -> tuple[Value, Value]:
    """The determinant's sign, and the logarithm of its magnitude."""
    upper, sign = eliminate(a)
    pivots, axes = diagonal(upper), [sign.rank]
    logarithm = tensor.reduce_sum(tensor.log(tensor.abs_(pivots)), axes=axes)
    return sign * tensor.reduce_prod(tensor.sign(pivots), axes=axes), logarithm
