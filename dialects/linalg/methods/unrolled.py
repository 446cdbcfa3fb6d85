"""The eliminations written out, for tiny matrices of fixed size.

Each entry is a value of the stack's shape. So there is no loop: one matrix is scalar arithmetic, and a stack of them is
one elementwise kernel.
"""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import tensor
from tfc.dialects.core import Value, i64
from tfc.dialects.linalg.matrices import as_column, as_matrix, as_row, conj, like, over, real
from tfc.dialects.linalg.methods.elimination import pivot_size
from tfc.dialects.linalg.methods.layout import is_small

MAX_SIDE = 4

Entries = list[list[Value]]


def is_tiny(x: Value) -> bool:
    return is_small(x, MAX_SIDE) and 0 not in x.shape[-2:]


def _pieces(x: Value, axis: int) -> list[Value]:
    """Slices, which fold away against the `concat` that made `x`."""
    count = x.shape[axis]
    assert isinstance(count, int)
    return [tensor.slice_axis(x, axis, at, 1) for at in range(count)]


def entries(x: Value) -> Entries:
    stack = x.shape[:-2]
    return [[tensor.reshape(each, shape=stack) for each in _pieces(row, x.rank - 1)] for row in _pieces(x, x.rank - 2)]


def _vector(items: Sequence[Value]) -> Value:
    return tensor.concat(*map(as_column, items), axis=items[0].rank)


def _matrix(items: Entries) -> Value:
    rank = items[0][0].rank
    return tensor.concat(*(tensor.concat(*map(as_matrix, row), axis=rank + 1) for row in items), axis=rank)


def _rows(b: Value) -> list[Value]:
    """The rows of a right-hand side: single entries if it is one column, and vectors if it is more."""
    shape = b.shape[:-2] if b.shape[-1] == 1 else (*b.shape[:-2], b.shape[-1])
    return [tensor.reshape(row, shape=shape) for row in _pieces(b, b.rank - 2)]


def _from_rows(rows: Sequence[Value], b: Value) -> Value:
    return tensor.concat(*(as_row(row) if b.shape[-1] != 1 else as_matrix(row) for row in rows), axis=b.rank - 2)


def _against(entry: Value, row: Value) -> Value:
    return as_column(entry) if entry.rank and row.rank > entry.rank else entry


def substitute(a: Value, b: Value, lower: bool, unit: bool, transposed: bool) -> Value:
    matrix, x = entries(a), _rows(b)
    matrix = [list(column) for column in zip(*matrix)] if transposed else matrix
    order = range(len(x)) if lower != transposed else range(len(x) - 1, -1, -1)
    for done, row in enumerate(order):
        for known in order[:done]:
            x[row] -= _against(matrix[row][known], x[row]) * x[known]
        x[row] = x[row] if unit else x[row] / _against(matrix[row][row], x[row])
    return _from_rows(x, b)


def permute(b: Value, order: Value, backwards: bool) -> Value:
    """The rows of `b` in that order, or else put back from it."""
    given, sources = _rows(b), [tensor.squeeze(each, order.rank - 1) for each in _pieces(order, order.rank - 1)]
    moved = [given[0]] * len(given)
    for row in range(len(given)):
        for other in range(1, len(given)):
            is_source = tensor.eq(sources[other], row) if backwards else tensor.eq(sources[row], other)
            moved[row] = tensor.select(_against(is_source, given[0]), given[other], moved[row])
    return _from_rows(moved, b)


def cholesky(a: Value) -> Value:
    x = entries(a)
    for column in range(len(x)):
        for row in range(column, len(x)):
            for known in range(column):
                x[row][column] -= x[row][known] * conj(x[column][known])
        root = tensor.sqrt(real(x[column][column]))
        for row in range(len(x)):
            x[row][column] = over(x[row][column], root) if row > column else like(tensor.zeros_like(root), a)
        x[column][column] = like(root, a)
    return _matrix(x)


def lu(a: Value) -> list[Value]:
    def number(row: int) -> Value:
        return tensor.full(a.builder, a.shape[:-2], row, i64)

    # Each row carries its number with it, as a last column.
    x, pivots = [[*row, number(at)] for at, row in enumerate(entries(a))], []
    height, width = len(x), len(x[0]) - 1
    for done in range(min(height, width)):
        best, greatest = number(done), pivot_size(x[done][done])
        for row in range(done + 1, height):
            wins = (size := pivot_size(x[row][done])) > greatest
            best, greatest = tensor.select(wins, row, best), tensor.select(wins, size, greatest)
        pivots.append(best)
        displaced = x[done]
        for row in range(done + 1, height):
            is_best = tensor.eq(best, row)
            x[done] = [tensor.select(is_best, own, other) for own, other in zip(x[row], x[done])]
            x[row] = [tensor.select(is_best, other, own) for own, other in zip(x[row], displaced)]
        pivot = tensor.select(tensor.eq(x[done][done], 0), 1, x[done][done])
        for below in x[done + 1 :]:
            below[done] /= pivot
            for column in range(done + 1, width):
                below[column] -= below[done] * x[done][column]
    return [_matrix([row[:-1] for row in x]), _vector(pivots), _vector([row[-1] for row in x])]
