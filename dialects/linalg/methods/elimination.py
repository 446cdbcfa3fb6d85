"""Substitution, and Cholesky's and Gauss's eliminations.

Each takes a block of rows at a time. One product brings the block up to date with all that is finished, and only what
lies inside the block is done row by row.
"""

from __future__ import annotations

from collections.abc import Sequence

from tfc.dialects import tensor
from tfc.dialects.core import Size, Value, as_size, i64
from tfc.dialects.linalg.matrices import conj, like, over, real
from tfc.dialects.linalg.methods.layout import (
    BLOCK,
    beside,
    flipped,
    in_blocks,
    is_small,
    less,
    part,
    places,
    put,
    repeat,
    times,
)


def substitute_rows(a: Value, b: Value, lower: bool, unit: bool) -> Value:
    """Solves a triangular system one row at a time."""
    size = a.shape[0]

    def step(done: Size, x: Value) -> list[Value]:
        row = done if lower else size - 1 - done
        known = (0 if lower else row + 1, done)
        rest = part(x, row) - times("k,kj->j", part(a, row, known), part(x, known))
        return [put(x, rest if unit else rest / part(a, row, row), row)]

    return repeat(size, [b], step)[0]


def substitute(a: Value, b: Value, lower: bool, unit: bool) -> Sequence[Value]:
    size = a.shape[0]

    def step(done: Size, count: Size, x: Value) -> list[Value]:
        block, known = ((done, count), (0, done)) if lower else ((size - done - count, count), (size - done, done))
        rest = less(part(x, block), done, lambda: times("ik,kj->ij", part(a, block, known), part(x, known)))
        return [put(x, substitute_rows(part(a, block, block), rest, lower, unit), block)]

    return in_blocks(size, [b], step)


def cholesky(a: Value) -> list[Value]:
    """The factor is built as its transpose, so that its columns run along memory."""
    size = a.shape[0]

    def finish_row(row: Size, panel: Value) -> list[Value]:
        rest = part(panel, row) - times("k,kj->j", conj(part(panel, (0, row), row)), part(panel, (0, row)))
        root, at = tensor.sqrt(real(part(rest, row))), places(rest)
        finished = tensor.select(at > row, over(rest, root), tensor.select(tensor.eq(at, row), like(root, a), 0))
        return [put(panel, finished, row)]

    def step(done: Size, count: Size, upper: Value) -> list[Value]:
        block, later, known = (done, count), (done, size - done), (0, done)
        given = flipped(part(a, later, block))
        panel = less(
            given, done, lambda: times("ki,kj->ij", conj(part(upper, known, block)), part(upper, known, later))
        )
        return [put(upper, repeat(count, [panel], finish_row)[0], block, later)]

    return [flipped(in_blocks(size, [tensor.zeros_like(a)], step)[0])]


def pivot_size(x: Value) -> Value:
    """What pivots are chosen by, as in LAPACK."""
    return tensor.abs_(tensor.real(x)) + tensor.abs_(tensor.imag(x)) if x.dtype.is_complex else tensor.abs_(x)


def _swap_columns(x: Value, first: Size, second: Value) -> Value:
    if not second.rank:
        taken, given = part(x, None, as_size(second)), part(x, None, first)
        return put(put(x, taken, None, first), given, None, as_size(second))
    # Each lane has a column of its own.
    is_second = tensor.eq(places(x, 1), second)
    taken = tensor.reduce_sum(tensor.select(is_second, x, 0), axes=[1])
    given = tensor.select(is_second, part(x, None, (first, 1)), x)
    return tensor.select(tensor.eq(places(x, 1), first), beside(taken), given)


def _factor_panel(given: Value, side: Size) -> list[Value]:
    """LU by one column at a time, on the transpose."""
    builder, (height, width, *lanes) = given.builder, given.shape

    def step(done: Size, panel: Value, pivots: Value, order: Value) -> list[Value]:
        best = tensor.argmax(pivot_size(part(panel, done, (done, height - done))), 0) + done
        panel, order = _swap_columns(panel, done, best), _swap_columns(order, done, best)
        below, later, pivot = (done + 1, height - done - 1), (done + 1, width - done - 1), part(panel, done, done)
        ratios = part(panel, done, below) / tensor.select(tensor.eq(pivot, 0), 1, pivot)
        change = beside(-part(panel, later, done)) * ratios
        panel = put(put(panel, change, later, below, combine="add"), ratios, done, below)
        return [panel, put(pivots, best, done), order]

    panel = flipped(given)
    unmoved = tensor.broadcast_to(places(panel, 1), [1, height, *lanes])
    panel, pivots, order = repeat(side, [panel, tensor.full(builder, [side, *lanes], 0, i64), unmoved], step)
    return [flipped(panel), pivots, part(order, 0)]


def lu(a: Value, side: Size) -> Sequence[Value]:
    """Crout's order: each step finishes a block of L's columns, and then the same block of U's rows."""
    if is_small(a, BLOCK, slice(2)):
        return _factor_panel(a, side)
    builder, (height, width) = a.builder, a.shape

    def step(done: Size, count: Size, x: Value, pivots: Value, order: Value) -> list[Value]:
        known, block = (0, done), (done, count)
        below, later = (done, height - done), (done + count, width - done - count)
        given = less(part(x, below, block), done, lambda: part(x, below, known) @ part(x, known, block))
        panel, chosen, local = _factor_panel(given, count)

        moved = tensor.concat(tensor.arange(builder, count), chosen, axis=0)
        sources = tensor.gather(local, moved) + done
        x, order = (tensor.scatter(y, tensor.gather(y, sources), moved + done) for y in (x, order))
        x = put(x, panel, below, block)

        rest = less(part(x, block, later), done, lambda: part(x, block, known) @ part(x, known, later))
        solved = substitute_rows(part(panel, (0, count)), rest, lower=True, unit=True)
        return [put(x, solved, block, later), put(pivots, chosen + done, block), order]

    return in_blocks(side, [a, tensor.full(builder, [side], 0, i64), tensor.arange(builder, height)], step)
