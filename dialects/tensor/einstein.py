"""Einstein summation over any number of operands, as a chain of `contract`s."""

from __future__ import annotations

import itertools
import math
import re
import string
from collections.abc import Sequence
from dataclasses import dataclass

from tfc.dialects.core import Size, Value, VerifyError
from tfc.dialects.tensor import arithmetic, basics, contraction, indexing, layout, reductions, shapes

# What a size that is known only at run time counts for, when the order of the products is chosen.
ASSUMED_SIZE = 64


@dataclass(frozen=True)
class _Term:
    """A tensor with a label for each axis."""

    word: str
    value: Value

    @property
    def sizes(self) -> dict[str, Size]:
        return dict(zip(self.word, self.value.shape))

    def arranged(self, word: str) -> _Term:
        return _Term(word, layout.transpose(self.value, axes=[self.word.index(label) for label in word]))

    def summed_to(self, wanted: str) -> _Term:
        axes = [axis for axis, label in enumerate(self.word) if label not in wanted]
        return _Term(_among(self.word, wanted), reductions.reduce_sum(self.value, axes=axes) if axes else self.value)


def einsum(spec: str, *operands: Value, stretch: bool = False, stretch_labels: bool = False) -> Value:
    """As NumPy's. An unknown size broadcasts if it is 1 at run time: under the ellipsis with `stretch`, and elsewhere
    with `stretch_labels`."""
    words, result, batch = _parse(spec, [operand.rank for operand in operands])
    terms = [_diagonals(_Term(word, operand)) for word, operand in zip(words, operands)]
    terms = _broadcast(terms, (batch if stretch else "") + (spec if stretch_labels else ""))
    while len(terms) > 1:
        terms = _contract_pair(terms, result)
    distinct = _among(result, result)
    return _embed(terms[0].summed_to(result).arranged(distinct), result)


def _among(labels: str, wanted: str) -> str:
    return "".join(label for label in dict.fromkeys(labels) if label in wanted)


def _parse(spec: str, ranks: Sequence[int]) -> tuple[list[str], str, str]:
    """The labels of each operand, of the result, and those that stand for the ellipsis."""
    given, arrow, result = "".join(spec.split()).partition("->")
    words = given.split(",")
    if not all(re.fullmatch(r"[a-zA-Z]*(\.\.\.[a-zA-Z]*)?", word) for word in (*words, result)):
        raise VerifyError(f'einsum: expected a specification such as "...ij,jk->...ik", found "{spec}"')
    hidden = [rank - len(word.replace("...", "")) for word, rank in zip(words, ranks)]
    if len(words) != len(ranks) or any(n < 0 or (n and "..." not in word) for n, word in zip(hidden, words)):
        raise VerifyError(f'einsum: "{spec}" does not fit operands of the ranks {list(ranks)}')
    batch = "".join(label for label in string.ascii_letters if label not in spec)[: max(hidden)]
    if not arrow:
        result = "..." + "".join(sorted(label for label in given if label.isalpha() and given.count(label) == 1))
    if missing := set(result) - set(given) - {"."}:
        raise VerifyError(f'einsum: the result\'s label "{min(missing)}" is in no operand of "{spec}"')
    if batch and "..." not in result:
        raise VerifyError(f'einsum: the result of "{spec}" needs "..." for the axes that the operands have there')
    words = [word.replace("...", batch[len(batch) - count :]) for word, count in zip(words, hidden)]
    return words, result.replace("...", batch), batch


def _diagonals(term: _Term) -> _Term:
    """Takes the diagonal wherever a label repeats."""
    word, x = term.word, term.value
    while label := next((label for label in word if word.count(label) > 1), None):
        pair = [word.index(label), word.rindex(label)]
        others = [axis for axis in range(x.rank) if axis not in pair]
        size = x.shape[pair[0]]
        square = basics.expect_shape(layout.transpose(x, axes=pair + others), [size, size])
        x = indexing.gather(square, basics.arange(x.builder, size), axis=1, batch=1)
        word = label + "".join(word[axis] for axis in others)
    return _Term(word, x)


def _broadcast(terms: Sequence[_Term], stretchable: str) -> list[_Term]:
    """Drops each axis of size 1 that meets a longer one, and stretches those that only run time can tell."""
    builder = terms[0].value.builder
    common: dict[str, Size] = {}
    for term in terms:
        for label, size in term.sizes.items():
            known = common.get(label, 1)
            if label in stretchable or 1 in (known, size):
                size = shapes.common_size(builder, known, size)
            common[label] = size

    def fitted(term: _Term) -> _Term:
        kept = {label: size for label, size in term.sizes.items() if size != 1 or common[label] == 1}
        shape = [common[label] if label in stretchable else size for label, size in kept.items()]
        return _Term("".join(kept), layout.broadcast_to(layout.reshape(term.value, shape=kept.values()), shape))

    return [fitted(term) for term in terms]


def _contract_pair(terms: list[_Term], result: str) -> list[_Term]:
    """Multiplies the two terms that take the least work."""

    def work(pair: tuple[_Term, _Term]) -> int:
        sizes = (pair[0].sizes | pair[1].sizes).values()
        return math.prod(size if isinstance(size, int) else ASSUMED_SIZE for size in sizes)

    left, right = min(itertools.combinations(terms, 2), key=work)
    others = [term for term in terms if term is not left and term is not right]
    wanted = result + "".join(term.word for term in others)
    word = _among(wanted, left.word + right.word)
    left, right = left.summed_to(word + right.word), right.summed_to(word + left.word)
    product = contraction.contract(left.value, right.value, spec=f"{left.word},{right.word}->{word}")
    return [*others, _Term(word, product)]


def _embed(term: _Term, result: str) -> Value:
    """A label that repeats in the result puts the values on that diagonal, among zeros."""
    repeats = [axis for axis, label in enumerate(result) if result.index(label) != axis]
    x = layout.expand_dims(term.value, *repeats)
    for axis in repeats:
        size = term.sizes[result[axis]]
        pair = (shapes.positions(x.builder, size, at, x.rank) for at in (result.index(result[axis]), axis))
        x = arithmetic.select(arithmetic.eq(*pair), x, 0)
    return x
