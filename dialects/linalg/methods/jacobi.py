"""Jacobi's methods, for the eigenvalues and singular values of small matrices.

A sweep rotates each pair of rows once, in rounds of disjoint pairs. That order does not depend on the data, so many
matrices go through it together. One that has converged is rotated by the identity, so its neighbours change no bit of
it. The matrices must be scaled so that their greatest element is about 1.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tfc.dialects import scf, tensor
from tfc.dialects.core import Builder, Size, Value
from tfc.dialects.linalg.matrices import conj, epsilon, like, over, real, squared
from tfc.dialects.linalg.methods.layout import beside, blank, flipped, part, places, repeat, times

MAX_SWEEPS = 60
"""Convergence is quadratic, and takes about 7. This bounds the work if rounding should ever stall it."""


@dataclass(frozen=True)
class _Round:
    """The pairs of one round, and for each row its partner and its pair. A row that sits out is its own partner."""

    low: Value
    high: Value
    partner: Value
    pair: Value

    def rotation(self, first: Value, second: Value, coupling: Value, is_wanted: Value) -> Callable[[Value], Value]:
        """Rotates rows, so as to diagonalise each pair's Hermitian `[[first, coupling], [.., second]]`."""
        gap = (second - first) * 0.5
        reach = tensor.sqrt(gap * gap + squared(coupling))
        tangent = tensor.select(is_wanted, over(coupling, gap + tensor.select(gap < 0, -reach, reach)), 0)
        cosines = 1 / tensor.sqrt(1 + squared(tangent))
        cosine, sine = (tensor.gather(each, self.pair) for each in (cosines, tangent * like(cosines, tangent)))
        row, partner = places(sine), tensor.along_rows(self.partner, sine.rank)
        cosine = beside(like(tensor.select(tensor.eq(row, partner), 1, cosine), sine))
        sine = beside(tensor.select(row < partner, -sine, tensor.select(row > partner, conj(sine), 0)))
        return lambda x: cosine * x + sine * tensor.gather(x, self.partner)


def _schedule(builder: Builder, size: int) -> list[Value]:
    """The fields of `_Round` for a whole round-robin tournament."""
    rounds = size - 1 + size % 2
    turn, row = np.ogrid[:rounds, :size]
    partner = (2 * turn - row) % rounds
    if size % 2 == 0:
        partner = np.where(row == rounds, turn, np.where(row == turn, rounds, partner))
    low = np.nonzero(row < partner)[1].reshape(rounds, size // 2)
    high = np.take_along_axis(partner, low, 1)
    pair = ((low[:, None] == row[..., None]) | (high[:, None] == row[..., None])).argmax(2)
    return [builder.constant(table.astype(np.int64)) for table in (low, high, partner, pair)]


def _sweeps(
    x: Value, unsettled: Callable[[Value], Value], rotate: Callable[[_Round, Value, Value], list[Value]]
) -> Sequence[Value]:
    """Rotates `x`, and an identity matrix with it, until nothing in it is unsettled."""
    builder, size = x.builder, x.shape[0]
    assert isinstance(size, int)
    zeros = blank(x, size, size)
    identity = tensor.select(tensor.eq(places(zeros), places(zeros, 1)), 1, zeros)
    if size < 2:
        return [x, identity]
    tables = _schedule(builder, size)

    def goes_on(sweep: Value, x: Value, basis: Value) -> Value:
        return (sweep < MAX_SWEEPS) & ~tensor.all_(~(unsettled(x) & (places(zeros) < places(zeros, 1))))

    def one_round(at: Size, x: Value, basis: Value) -> list[Value]:
        return rotate(_Round(*(part(table, at) for table in tables)), x, basis)

    def one_sweep(sweep: Value, *state: Value) -> list[Value]:
        return [sweep + 1, *repeat(tables[0].shape[0], state, one_round)]

    return scf.while_(builder, [builder.size(0), x, identity], goes_on, one_sweep)[1:]


def _elements(x: Value, row: Value, column: Value) -> Value:
    flat = tensor.reshape(x, shape=[x.shape[0] * x.shape[1], *x.shape[2:]])
    return tensor.gather(flat, row * x.shape[1] + column)


def eigh(a: Value) -> list[Value]:
    """The eigenvalues in no order, and the eigenvectors as columns."""

    def unsettled(x: Value) -> Value:
        return squared(x) > (epsilon(a) / 4) ** 2

    def rotate(pairs: _Round, x: Value, basis: Value) -> list[Value]:
        first, second = (real(_elements(x, at, at)) for at in (pairs.low, pairs.high))
        coupling = _elements(x, pairs.low, pairs.high)
        turn = pairs.rotation(first, second, coupling, unsettled(coupling))
        turned, partner = turn(conj(flipped(turn(x)))), tensor.along_rows(pairs.partner, x.rank)
        is_cleared = tensor.eq(partner, places(x, 1)) & tensor.ne(partner, places(x))
        return [tensor.select(is_cleared, 0, turned), turn(basis)]

    x, basis = _sweeps(a, unsettled, rotate)
    each = tensor.arange(a.builder, a.shape[0])
    return [real(_elements(x, each, each)), conj(flipped(basis))]


def orthogonalise(a: Value) -> list[Value]:
    """Hestenes's one-sided method: `a @ v`, whose columns are orthogonal, and the unitary `v`."""
    height = a.shape[0]
    assert isinstance(height, int)

    def lengths(x: Value) -> Value:
        return tensor.reduce_sum(squared(x), axes=[1])

    def is_oblique(first: Value, second: Value, overlap: Value, margin: int) -> Value:
        matters = tensor.minimum(first, second) > (margin * epsilon(a) / 16) ** 2
        return matters & (squared(overlap) > height * (margin * epsilon(a)) ** 2 * first * second)

    def unsettled(x: Value) -> Value:
        """It is the looser test, so that a pair that fails it is sure to be rotated."""
        return is_oblique(beside(lengths(x)), lengths(x), times("ik,jk->ij", x, conj(x)), 2)

    def rotate(pairs: _Round, x: Value, basis: Value) -> list[Value]:
        low, high = tensor.gather(x, pairs.low), tensor.gather(x, pairs.high)
        gram = lengths(low), lengths(high), tensor.reduce_sum(low * conj(high), axes=[1])
        turn = pairs.rotation(*gram, is_oblique(*gram, 1))
        return [turn(x), turn(basis)]

    return [flipped(each) for each in _sweeps(flipped(a), unsettled, rotate)]
