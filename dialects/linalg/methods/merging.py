"""Divide and conquer, for the eigenvalues of a tridiagonal matrix and the singular values of a bidiagonal one.

Blocks of width 1 are merged in pairs, a whole level at a time. Each merge is a change of rank one to a diagonal matrix.
Its new values are the roots of the secular equation `1 + sum(z**2 / (poles - x)) = 0`, and its new vectors take one
product. Nothing is deflated, so the work does not depend on the data: equal poles are moved apart, and zeros in `z` are
raised, by amounts far below rounding. The vectors are orthogonal however close the roots are, since `z` is computed
again from them, as Gu and Eisenstat showed.

All is in f64. Vectors are rows. The matrix is padded to a power of two with large values, which are then left out.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tfc.dialects import tensor
from tfc.dialects.core import Size, Value, as_size, f64, i64
from tfc.dialects.linalg.matrices import as_column, as_row, like, power_below
from tfc.dialects.linalg.methods.layout import part, places, put, repeat
from tfc.dialects.sorting import ranks

PADDING = 64.0
"""Far above any value of a matrix whose elements are below 2."""
SPACING = 2.0**-140
LEAST_COUPLING = 2.0**-90
LEAST_OFFSET = 2.0**-400
"""With that spacing and coupling, no root is nearer than this to a pole."""
NEGLIGIBLE = 2.0**-60

BISECTIONS, NEWTON_STEPS = 15, 3
"""Bisecting the bits of an offset finds it to 1%. No pole is nearer to the root than the one that the offset is from,
so each of Newton's steps then squares the relative error."""


@dataclass(frozen=True)
class _Roots:
    """The least roots of each block's equation. Each lies at an offset from the nearer of the two poles around it."""

    origins: Value
    offsets: Value
    floors: Value
    ceilings: Value
    vectors: Value
    """`[block, pole, root]`, not normalised."""


def _offsets(weights: Value, distances: Value, signs: Value, limits: Value) -> Value:
    """The roots that lie on those sides of their origins, and within those limits. `distances` lead to the poles."""

    def secular(offsets: Value) -> tuple[Value, Value]:
        inverses = 1 / (distances - as_row(signs * offsets))
        terms = weights * inverses
        return signs * (1 + tensor.reduce_sum(terms, axes=[1])), tensor.reduce_sum(terms * inverses, axes=[1])

    def between(low: Value, high: Value) -> Value:
        low, high = (tensor.bitcast(end, dtype=i64) for end in (low, high))
        return tensor.bitcast(low + ((high - low) >> 1), dtype=f64)

    def step(done: Size, guess: Value, low: Value, high: Value) -> list[Value]:
        value, slope = secular(guess)
        low, high = tensor.select(value < 0, guess, low), tensor.select(value < 0, high, guess)
        tangent = tensor.minimum(tensor.maximum(guess - value / slope, low), high)
        return [tensor.select(guess.builder.size(done) < BISECTIONS, between(low, high), tangent), low, high]

    low = tensor.full(limits.builder, limits.shape, LEAST_OFFSET, f64)
    return signs * repeat(BISECTIONS + NEWTON_STEPS, [between(low, limits), low, limits], step)[0]


def _solve(poles: Value, rank: Value, z: Value, count: Size, minus: Callable[[Value, Value], Value]) -> _Roots:
    """Only the `count` least poles take part. `minus` subtracts two poles, or their squares, without cancelling."""
    builder, is_used = poles.builder, rank < count
    weights = as_column(tensor.select(is_used, tensor.maximum(z * z, LEAST_COUPLING**2), 0))
    ordered = part(tensor.scatter(tensor.zeros_like(poles), poles, rank, axis=1, batch=1), None, (0, count))
    root = tensor.broadcast_to(tensor.arange(builder, count), ordered.shape)
    is_last, following = (
        tensor.eq(root, count - 1),
        tensor.take_along_last(ordered, tensor.minimum(root + 1, count - 1)),
    )

    def distances(origins: Value, numbers: Value) -> Value:
        return minus(as_column(poles), as_row(origins)) + like(as_column(rank) - as_row(numbers), z) * SPACING

    from_floors = distances(ordered, root)
    limits = tensor.select(is_last, tensor.reduce_sum(weights, axes=[1]), (minus(following, ordered) + SPACING) / 2)
    is_high = ~is_last & (tensor.reduce_sum(weights / (from_floors - as_row(limits)), axes=[1]) < -1)
    origins, signs = tensor.select(is_high, following, ordered), 1 - 2 * like(is_high, z)
    from_origins = distances(origins, root + like(is_high, root))
    offsets = _offsets(weights, from_origins, signs, limits)

    gaps = from_origins - as_row(offsets)
    ratios = gaps / tensor.select(tensor.eq(as_column(rank), as_row(root)), 1, from_floors)
    exact = tensor.sqrt(tensor.abs_(tensor.reduce_prod(ratios, axes=[2])))
    vectors = as_column(tensor.select(is_used, tensor.select(z < 0, -exact, exact), 0)) / gaps
    return _Roots(origins, offsets, ordered, tensor.select(is_last, float("inf"), following), vectors)


def _in_order(values: Value, roots: _Roots) -> Value:
    return tensor.minimum(tensor.maximum(values, roots.floors), roots.ceilings)


def _normalised(vectors: Value) -> Value:
    return vectors * as_row(1 / tensor.sqrt(tensor.reduce_sum(vectors * vectors, axes=[1])))


@dataclass(frozen=True)
class _Level:
    """One level: so many pairs of blocks of a width, of whose merged vectors only `kept` are needed."""

    pairs: Size
    width: Size
    kept: Size

    def joined(self, x: Value) -> Value:
        return tensor.reshape(x, shape=[self.pairs, 2 * self.width])

    def at_seams(self, diagonal: Value) -> Value:
        return part(self.joined(diagonal), None, (self.width - 1, 1))

    def ends(self, ends: Value) -> tuple[Value, Value]:
        """From the first and last element of every vector: those at the seam, and those at the pair's own two ends."""
        both = tensor.reshape(ends, shape=[self.pairs, 2, 2, self.width])
        first, last = (self.joined(part(both, None, None, end)) for end in (0, 1))
        is_left = self.is_left(first)
        outer = tensor.stack([tensor.select(is_left, first, 0), tensor.select(is_left, 0, last)], 1)
        return tensor.select(is_left, last, first), outer

    def is_left(self, x: Value) -> Value:
        return places(x, 1) < self.width

    def mixed(self, mixing: Value, vectors: Value) -> Value:
        """The merged vectors: each half comes from the vectors of one block."""
        mixing = tensor.reshape(mixing, shape=[self.pairs, 2, self.width, self.kept])
        vectors = tensor.reshape(vectors, shape=[self.pairs, 2, self.width, self.width])
        merged = tensor.contract(mixing, vectors, spec="bhjk,bhjc->bkhc")
        return tensor.reshape(merged, shape=[self.pairs, self.kept, 2 * self.width])


def _merge_all(
    values: Value, levels: Value, needed: Size, bases: int, merge: Callable[..., Sequence[Value]]
) -> Sequence[Value]:
    """Merges blocks of width 1 into one. A caller that drops a basis does not pay for it, since the ends are apart."""
    builder, (size,) = values.builder, values.shape

    def step(done: Size, *state: Value) -> Sequence[Value]:
        width, pairs = as_size(tensor.shl(1, builder.size(done))), as_size(builder.size(size) >> (done + 1))
        return merge(_Level(pairs, width, tensor.compute_size(builder, tensor.minimum, 2 * width, needed)), *state)

    ones = [tensor.full(builder, [size, count, 1], 1, f64) for count in (2, *[1] * bases)]
    values, _, *vectors = repeat(as_size(levels), [as_column(values), *ones], step)
    return [part(x, 0) for x in (values, *vectors)]


def _prepared(on: Value, off: Value, needed: Size, fills: Sequence[float]) -> tuple[Value, Value, Value, Value]:
    """Both diagonals, scaled and padded; the scale; and the number of levels."""
    builder, (size,), (on, off) = on.builder, on.shape, (tensor.cast(each, dtype=f64) for each in (on, off))
    unit = power_below(tensor.reduce_max(tensor.maximum(tensor.abs_(on), tensor.abs_(off)), axes=[0]))
    levels = tensor.bit_length(builder, needed - 1)
    margin = [(0, as_size(tensor.shl(1, levels)) - size)]
    return tensor.pad(on / unit, margin, fills[0]), tensor.pad(off / unit, margin, fills[1]), unit, levels


def _finished(values: Value, unit: Value) -> Value:
    return tensor.select(tensor.abs_(values) < NEGLIGIBLE, 0, values) * unit


def eigh(on: Value, off: Value) -> list[Value]:
    """The eigenvalues, from the least up, and their vectors. `off` ends in a spare 0."""
    (size,) = on.shape
    on, off, unit, levels = _prepared(on, off, size, [PADDING, 0])

    def merge(level: _Level, values: Value, ends: Value, vectors: Value) -> list[Value]:
        poles, coupling, (seam, outer) = level.joined(values), level.at_seams(off), level.ends(ends)
        z = tensor.select(level.is_left(seam) | (coupling >= 0), seam, -seam) * tensor.sqrt(tensor.abs_(coupling))
        roots = _solve(poles, ranks(poles), z, level.kept, tensor.sub)
        mixing = _normalised(roots.vectors)
        return [_in_order(roots.origins + roots.offsets, roots), outer @ mixing, level.mixed(mixing, vectors)]

    torn = on - tensor.abs_(off) - tensor.abs_(tensor.roll(off, 0, 1))
    values, vectors = _merge_all(torn, levels, size, 1, merge)
    return [_finished(part(values, (0, size)), unit), part(vectors, (0, size), (0, size))]


def svd(on: Value, above: Value) -> list[Value]:
    """The singular values, from the least up, and their left and right vectors. `above` ends in a spare 0.

    A block's last row joins it to the next block, and is not yet part of it. So it has a null vector, which it keeps
    first, and the left vector in that place is this last row.
    """
    (size,) = on.shape
    on, above, unit, levels = _prepared(on, above, size + 1, [0, PADDING])

    def merge(level: _Level, values: Value, ends: Value, lefts: Value, rights: Value) -> list[Value]:
        (seam, outer), width = level.ends(ends), level.width
        z = seam * tensor.select(level.is_left(seam), level.at_seams(on), level.at_seams(above))

        # Of the two null vectors, one rotated copy meets the new row, and the other stays null.
        first, second = (part(z, None, (at, 1)) for at in (0, width))
        greater = tensor.maximum(tensor.abs_(first), tensor.abs_(second))
        first, second = tensor.select(greater > 0, first / greater, 1), tensor.select(greater > 0, second / greater, 0)
        length = tensor.sqrt(first * first + second * second)
        cosine, sine = as_column(first / length), as_column(second / length)
        poles = tensor.select(tensor.eq(places(z, 1), width), 4 * PADDING, level.joined(values))
        z, rank = tensor.select(tensor.eq(places(z, 1), 0), length * greater, z), ranks(poles)
        roots = _solve(poles, rank, z, level.kept - 1, lambda x, y: (x - y) * (x + y))

        is_first, is_second = (tensor.eq(places(roots.vectors, 1), at) for at in (0, width))
        spaced = as_column(tensor.sqrt(poles * poles + like(rank, z) * SPACING))
        left, right = _normalised(tensor.select(is_first, -1, spaced * roots.vectors)), _normalised(roots.vectors)
        met = part(right, None, (0, 1))
        right = tensor.select(is_first, cosine * met, tensor.select(is_second, sine * met, right))
        null = tensor.select(is_first, -sine, tensor.select(is_second, cosine, 0))
        left = tensor.concat(tensor.broadcast_to(like(is_second, z), null.shape), left, axis=2)
        right = tensor.concat(null, right, axis=2)

        found = _in_order(tensor.sqrt(tensor.maximum(roots.origins * roots.origins + roots.offsets, 0)), roots)
        values = put(tensor.full(z.builder, [level.pairs, level.kept], 0, f64), found, None, (1, level.kept - 1))
        return [values, outer @ right, level.mixed(left, lefts), level.mixed(right, rights)]

    values, *vectors = _merge_all(tensor.zeros_like(on), levels, size + 1, 2, merge)
    return [_finished(part(values, (1, size)), unit), *(part(each, (1, size), (0, size)) for each in vectors)]
