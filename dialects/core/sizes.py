"""Sizes: integers, or polynomials over symbols that are known only at run time."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from tfc.dialects.core.ir import Value

TYPICAL_SIZE = 64

_serials = itertools.count()


class Symbol:
    """One run-time integer: the size of `value` along `axis`, or with no axis the integer scalar `value` itself.

    Only a function's arguments give symbols a name. The others print as `?` in types.
    """

    __slots__ = ("axis", "is_nonnegative", "name", "serial", "value")
    value: Value

    def __init__(self, value: Value | None = None, axis: int | None = None, name: str = "") -> None:
        if value is not None:
            self.value = value
        self.axis = axis
        self.is_nonnegative = axis is not None
        self.name = name
        self.serial = next(_serials)

    def __lt__(self, other: Symbol) -> bool:
        return self.serial < other.serial

    @property
    def size(self) -> Poly:
        return Poly({(self,): 1})


Monomial: TypeAlias = tuple[Symbol, ...]


class Poly:
    """A polynomial with at least one symbol. Arithmetic that cancels them all gives a plain `int`."""

    __slots__ = ("_hash", "_symbols", "terms")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms
        self._hash = 0
        self._symbols: tuple[Symbol, ...] = ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Poly) and self.terms == other.terms

    def __hash__(self) -> int:
        self._hash = self._hash or hash(frozenset(self.terms.items()))
        return self._hash

    def __add__(self, other: Size) -> Size:
        if type(other) is int and not other:
            return self
        total = dict(self.terms)
        for monomial, factor in terms(other).items():
            total[monomial] = total.get(monomial, 0) + factor
        return from_terms(total)

    def __mul__(self, other: Size) -> Size:
        if type(other) is int and other:
            return self if other == 1 else Poly({monomial: factor * other for monomial, factor in self.terms.items()})
        total: dict[Monomial, int] = {}
        for right, right_factor in terms(other).items():
            for left, left_factor in self.terms.items():
                monomial = tuple(sorted(left + right)) if right else left
                total[monomial] = total.get(monomial, 0) + left_factor * right_factor
        return from_terms(total)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __repr__(self) -> str:
        return spell(self, lambda symbol: symbol.name) if is_spelt(self) else "?"


Size: TypeAlias = int | Poly
Shape: TypeAlias = tuple[Size, ...]

UNKNOWN = Symbol().size
"""The `?` of a type. A tensor value binds a fresh symbol in its place; a list's elements may each differ there."""


def terms(size: Size) -> dict[Monomial, int]:
    return size.terms if isinstance(size, Poly) else {(): int(size)}


def from_terms(total: dict[Monomial, int]) -> Size:
    kept = {monomial: factor for monomial, factor in total.items() if factor}
    return Poly(kept) if any(kept) else kept.get((), 0)


def symbols(size: Size) -> list[Symbol]:
    if not isinstance(size, Poly):
        return []
    size._symbols = size._symbols or tuple(dict.fromkeys(itertools.chain.from_iterable(size.terms)))
    return list(size._symbols)


def as_symbol(size: Size) -> Symbol | None:
    """The symbol, if `size` is nothing more than one."""
    if not isinstance(size, Poly) or len(size.terms) != 1:
        return None
    ((monomial, factor),) = size.terms.items()
    return monomial[0] if factor == len(monomial) == 1 else None


def is_spelt(size: Size) -> bool:
    """Whether a type can spell this size out, in numbers and named symbols."""
    return all(symbol.name for symbol in symbols(size))


def is_nonnegative(size: Size) -> bool:
    """Whether `size >= 0` whatever the symbols are. False means only that it cannot be shown."""
    return all(
        factor >= 0 and all(symbol.is_nonnegative for symbol in monomial) for monomial, factor in terms(size).items()
    )


def substitute(size: Size, meaning: Callable[[Symbol], Any]) -> Any:
    """Evaluates `size`, with each symbol standing for a size, a number or an array of numbers."""
    if not isinstance(size, Poly):
        return size
    total: Any = 0
    for monomial, factor in size.terms.items():
        term: Any = factor
        for symbol in monomial:
            term = meaning(symbol) * term
        total = term + total
    return total


def typical(size: Size) -> int:
    """A guess at a size, for choices that are made ahead of time and change only the speed."""
    # A difference such as `stop - start` is not taken to cancel.
    added = from_terms({monomial: factor for monomial, factor in terms(size).items() if factor > 0 or not monomial})
    return abs(int(substitute(added if isinstance(added, Poly) else size, lambda symbol: TYPICAL_SIZE)))


def product(sizes: Iterable[Size]) -> Size:
    total: Size = 1
    for size in sizes:
        total = total * size
    return total


def divide_exactly(size: Size, divisor: Size) -> Size | None:
    """The polynomial `size / divisor`, if there is one."""

    def leading(size: Size) -> tuple[Monomial, int]:
        return max(terms(size).items(), key=lambda term: (len(term[0]), term[0]))

    if divisor == 0:
        return None
    if isinstance(size, int) and isinstance(divisor, int):
        return None if size % divisor else size // divisor
    quotient: Size = 0
    removed, by = leading(divisor)
    while size != 0:
        monomial, factor = leading(size)
        if factor % by or any(monomial.count(symbol) < removed.count(symbol) for symbol in removed):
            return None
        rest = list(monomial)
        for symbol in removed:
            rest.remove(symbol)
        term = from_terms({tuple(rest): factor // by})
        quotient, size = quotient + term, size - term * divisor
    return quotient


def spell(size: Size, name: Callable[[Symbol], str]) -> str:
    """The polynomial as text, with its terms in an order that depends on the names alone."""
    spelt = [(sorted(map(name, monomial)), factor) for monomial, factor in terms(size).items()]
    text = ""
    for names, factor in sorted(spelt, key=lambda term: (not term[0], term[1] < 0, term[0])):
        factors = names if names and abs(factor) == 1 else [str(abs(factor)), *names]
        text += (" - " if factor < 0 else " + ") + "*".join(factors)
    return text[3:] if text.startswith(" + ") else "-" + text[3:]
