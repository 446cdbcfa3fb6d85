"""Householder's reflections: QR, and the reductions to tridiagonal and bidiagonal form.

A reflection is `I - weight * normal * normal^H`, with LAPACK's signs. Vectors are kept as the rows of a matrix.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from tfc.dialects import tensor
from tfc.dialects.core import Size, Value
from tfc.dialects.linalg.matrices import conj, like, over, power_below, real, squared
from tfc.dialects.linalg.methods.elimination import substitute_rows
from tfc.dialects.linalg.methods.layout import beside, blank, flipped, in_blocks, part, places, put, repeat, times


def _reflection(x: Value, start: Size) -> tuple[Value, Value, Value]:
    """The normal and the weight whose adjoint clears a vector past `start`, and the real number left there."""
    at = places(x)
    unit = power_below(tensor.reduce_max(tensor.select(at >= start, tensor.abs_(x), 0), axes=[0]))
    scaled = over(x, unit)
    head = tensor.reduce_sum(tensor.select(tensor.eq(at, start), scaled, 0), axes=[0])
    rest = tensor.reduce_sum(tensor.select(at > start, squared(scaled), 0), axes=[0])
    length = tensor.sqrt(squared(head) + rest)
    is_clear = tensor.eq(rest, 0) & tensor.eq(head, conj(head))
    left = tensor.select(is_clear, real(head), tensor.select(real(head) < 0, length, -length))
    lead = head - like(left, x)
    tail = tensor.select(at > start, scaled * tensor.select(is_clear, 0, 1 / lead), 0)
    return tensor.select(tensor.eq(at, start), 1, tail), tensor.select(is_clear, 0, over(-lead, left)), left * unit


def _reflect_block(vectors: Value, normals: Value, weights: Value, undo: bool) -> Value:
    """Multiplies each vector by the product of some reflections, or to `undo` them by its adjoint, in two products."""
    weights = beside(conj(weights) if undo else weights)
    overlaps, shadows = (weights * times("ik,jk->ij", conj(normals), each) for each in (normals, vectors))
    return vectors - times("ki,kj->ij", substitute_rows(overlaps, shadows, lower=undo, unit=True), normals)


def reflect(vectors: Value, normals: Value, weights: Value) -> Value:
    """Multiplies each vector by the product of all the reflections. Normal k is zero before its element k."""

    def step(done: Size, count: Size, x: Value) -> list[Value]:
        block, later = (done, count), (done, x.shape[1] - done)
        changed = _reflect_block(part(x, None, later), part(normals, block, later), part(weights, block), undo=False)
        return [put(x, changed, None, later)]

    return in_blocks(normals.shape[0], [vectors], step, backwards=True)[0]


def qr(a: Value, side: Size, kept: Size) -> list[Value]:
    """Q with `kept` columns, and R with that many rows."""
    height, width = a.shape[:2]

    def clear_column(done: Size, panel: Value, normals: Value, weights: Value) -> list[Value]:
        column, later = part(panel, done), (done + 1, panel.shape[0] - done - 1)
        (normal, weight, left), at = _reflection(column, done), places(column)
        cleared = tensor.select(at < done, column, tensor.select(tensor.eq(at, done), like(left, a), 0))
        shadows = -conj(weight) * times("ik,k->i", part(panel, later), conj(normal))
        panel = put(put(panel, cleared, done), beside(shadows) * normal, later, combine="add")
        return [panel, put(normals, normal, done), put(weights, weight, done)]

    def step(done: Size, count: Size, x: Value, normals: Value, weights: Value) -> list[Value]:
        block, below, later = (done, count), (done, height - done), (done + count, width - done - count)
        initial = [part(x, block, below), blank(a, count, height - done), blank(a, count)]
        panel, new_normals, new_weights = repeat(count, initial, clear_column)
        if later[1] != 0:
            x = put(x, _reflect_block(part(x, later, below), new_normals, new_weights, undo=True), later, below)
        return [put(x, panel, block, below), put(normals, new_normals, block, below), put(weights, new_weights, block)]

    r, normals, weights = in_blocks(side, [flipped(a), blank(a, side, height), blank(a, side)], step)
    zeros = blank(a, kept, height)
    q = reflect(tensor.select(tensor.eq(places(zeros), places(zeros, 1)), 1, zeros), normals, weights)
    return [flipped(q), flipped(part(r, None, (0, kept)))]


@dataclass(frozen=True)
class _Deferred:
    """A matrix less a sum of outer products, which wait so that they can all be subtracted as one product."""

    matrix: Value
    left: Value
    right: Value
    count: Size

    def _waiting(self) -> tuple[Value, Value]:
        return part(self.left, (0, self.count)), part(self.right, (0, self.count))

    def flipped(self) -> _Deferred:
        return _Deferred(flipped(self.matrix), self.right, self.left, self.count)

    def row(self, at: Size) -> Value:
        left, right = self._waiting()
        return part(self.matrix, at) - part(left, None, at) @ right

    def times(self, vector: Value) -> Value:
        left, right = self._waiting()
        return self.matrix @ vector - (right @ vector) @ left

    def minus(self, column: Value, row: Value) -> _Deferred:
        left, right = put(self.left, column, self.count), put(self.right, row, self.count)
        return replace(self, left=left, right=right, count=self.count + 1)


_Step = Callable[[_Deferred, Size], tuple[_Deferred, Sequence[Value]]]
"""Clears a row and a column, by two outer products, and gives the numbers and vectors to record."""


def _reduce(a: Value, step: _Step, records: Sequence[Value]) -> Sequence[Value]:
    height, width = a.shape

    def block(done: Size, count: Size, trailing: Value, *records: Value) -> list[Value]:
        trailing = tensor.expect_shape(trailing, [height - done, width - done])

        def one(at: Size, left: Value, right: Value, *records: Value) -> list[Value]:
            rest, found = step(_Deferred(trailing, left, right, 2 * at), at)
            spans = ([(done, size) for size in value.shape] for value in found)
            kept = (put(record, value, done + at, *span) for record, value, span in zip(records, found, spans))
            return [rest.left, rest.right, *kept]

        left, right, *filled = repeat(count, [*(blank(a, 2 * count, size) for size in trailing.shape), *records], one)
        below, later = ((count, size - count) for size in trailing.shape)
        change = times("ki,kj->ij", part(left, None, below), part(right, None, later))
        return [part(trailing, below, later) - change, *filled]

    return in_blocks(width, [a, *records], block)[1:]


def tridiagonalise(a: Value) -> Sequence[Value]:
    """For one Hermitian `a = Q T Q^H`: T's diagonal and the one beside it, which ends in 0, and Q's reflections."""

    def step(x: _Deferred, at: Size) -> tuple[_Deferred, list[Value]]:
        column = conj(x.row(at))
        normal, weight, left = _reflection(column, at + 1)
        image = weight * x.times(normal)
        image -= 0.5 * weight * (conj(image) @ normal) * normal
        return x.minus(normal, conj(image)).minus(image, conj(normal)), [real(part(column, at)), left, normal, weight]

    size = a.shape[0]
    return _reduce(a, step, [*[blank(a, size, real=True)] * 2, blank(a, size, size), blank(a, size)])


def bidiagonalise(a: Value) -> Sequence[Value]:
    """For one tall `a = Q B P^H`: B's diagonal and the one above it, which ends in 0, and Q's and P's reflections."""

    def step(x: _Deferred, at: Size) -> tuple[_Deferred, list[Value]]:
        down, down_weight, on = _reflection(x.flipped().row(at), at)
        x = x.minus(down, conj(down_weight) * x.flipped().times(conj(down)))
        across, across_weight, above = _reflection(conj(x.row(at)), at + 1)
        x = x.minus(across_weight * x.times(across), conj(across))
        return x, [on, above, down, down_weight, across, across_weight]

    height, width = a.shape
    reflections = [blank(a, width, height), blank(a, width), blank(a, width, width), blank(a, width)]
    return _reduce(a, step, [*[blank(a, width, real=True)] * 2, *reflections])
