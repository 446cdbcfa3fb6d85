"""Twins of the composite ops that keep their identity, and so their closed-form derivatives, on complex numbers.

A twin takes the real parts of its original's operands, then the imaginary parts of the complex ones, and gives its
results likewise. Its expansion and its derivative are the original's, split as they are built.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tfc.dialects import tensor
from tfc.dialects.core import Builder, Op, OpDef, Tangents, TensorType, Type, Typing, Value, at_least, lanewise
from tfc.lowering.complex.pairs import Pair

Item = Value | Pair
Apply = Callable[[Builder, Callable[..., Sequence[Value]], Sequence[Item]], Sequence[Item]]
"""Builds a function of complex values, given their parts, and gives the parts of its results."""


def parts_of(items: Sequence[Item]) -> list[Value]:
    pairs = [item for item in items if isinstance(item, Pair)]
    return [*(item.real if isinstance(item, Pair) else item for item in items), *(pair.imag for pair in pairs)]


def items_of(parts: Sequence[Value], are_complex: Sequence[bool]) -> list[Item]:
    imaginary = iter(parts[len(are_complex) :])
    return [Pair(part, next(imaginary)) if is_complex else part for part, is_complex in zip(parts, are_complex)]


def _listed(results: Any) -> list[Any]:
    return list(results) if isinstance(results, Sequence) else [results]


class Twin:
    """For an op of fixed arity whose inexact operands are all complex, or else all real."""

    def __init__(self, original: OpDef, apply: Apply) -> None:
        assert isinstance(original.arity, int)
        self.original, self.arity, self.apply = original, original.arity, apply
        self.definition = OpDef(
            f"{original.name}_split",
            f"`{original.name}` on complex numbers: the real parts, and then the imaginary ones",
            self.rule,
            at_least(self.arity + 1),
            original.attributes,
            expand=self.expand,
            jvp=self.jvp if original.jvp else None,
            vjp=self.vjp if original.vjp else None,
            batch=lanewise(),
        )

    def kinds(self, operands: Sequence[Value]) -> list[bool]:
        return [operand.dtype.is_float for operand in operands[: self.arity]]

    def result_types(self, operands: Sequence[Value], attrs: Any) -> tuple[Sequence[Type], Any]:
        joined = [
            Value(TensorType(x.dtype.complex, x.shape), x.region) if is_complex else x
            for x, is_complex in zip(operands, self.kinds(operands))
        ]
        return self.original.infer(Op(self.original, joined, attrs))

    def rule(self, typing: Typing) -> list[TensorType]:
        reals = [at for at, is_complex in enumerate(self.kinds(typing.operands)) if is_complex]
        typing.require(len(typing.operands) == self.arity + len(reals), "each float operand needs an imaginary part")
        for imaginary, at in enumerate(reals, self.arity):
            typing.same_dtype(at, imaginary)
            typing.require(typing.tensor(at).rank == typing.tensor(imaginary).rank, "the parts' ranks must agree")
            for axis, size in enumerate(typing.tensor(at).shape):
                typing.expect(imaginary, axis, size)
        types, needs = self.result_types(typing.operands, typing.attrs)
        typing.needs += needs
        leaves = [type.leaf for type in types]
        return [
            TensorType(each.dtype.real, each.shape) for each in (*leaves, *(t for t in leaves if t.dtype.is_complex))
        ]

    def expand(self, *operands: Value, **attrs: Any) -> list[Value]:
        def build(*joined: Value) -> list[Value]:
            assert self.original.expand
            return _listed(self.original.expand(*joined, **attrs))

        return parts_of(self.apply(operands[0].builder, build, items_of(operands, self.kinds(operands))))

    def result_kinds(self, op: Op) -> list[bool]:
        return [type.leaf.dtype.is_complex for type in self.result_types(op.operands, op.attrs)[0]]

    def through(self, op: Op, seeds: Sequence[Item | None], rule: Callable[[Op, Tangents], Any]) -> list[Item | None]:
        """Applies one of the original's rules to tangents or cotangents."""
        known = [*items_of(op.operands, self.kinds(op.operands)), *items_of(op.results, self.result_kinds(op))]
        answers: list[Value | None] = []

        def build(*joined: Value) -> list[Value]:
            whole, given = Op(self.original, joined[: self.arity], op.attrs), iter(joined[len(known) :])
            whole.results = joined[self.arity : len(known)]
            answers.extend(_listed(rule(whole, [next(given) if seed else None for seed in seeds])))
            return [answer for answer in answers if answer]

        found = iter(self.apply(op.operands[0].builder, build, [*known, *(seed for seed in seeds if seed)]))
        return [answer and next(found) for answer in answers]

    def jvp(self, op: Op, tangents: Tangents) -> Tangents:
        assert self.original.jvp
        found = self.through(op, _seeds(tangents, self.kinds(op.operands)), self.original.jvp)
        return _spread(found, self.result_kinds(op))

    def vjp(self, op: Op, cotangent: Any, position: int) -> Value | None:
        """A complex cotangent is the conjugate of its parts' cotangents."""
        kinds = self.kinds(op.operands)
        operand = [*range(self.arity), *(at for at, is_complex in enumerate(kinds) if is_complex)][position]

        def rule(whole: Op, seeds: Tangents) -> Value | None:
            assert self.original.vjp
            return self.original.vjp(whole, tuple(seeds) if len(seeds) > 1 else seeds[0], operand)

        seeds = _seeds(_listed(cotangent), self.result_kinds(op))
        (found,) = self.through(op, [seed.conjugate() if isinstance(seed, Pair) else seed for seed in seeds], rule)
        return found if not isinstance(found, Pair) else found.real if position < self.arity else -found.imag


def _seeds(parts: Tangents, are_complex: Sequence[bool]) -> list[Item | None]:
    """Pairs of parts, of which either may be None for zero."""
    imaginary, seeds = iter(parts[len(are_complex) :]), list[Item | None]()
    for real, is_complex in zip(parts, are_complex):
        imag = next(imaginary) if is_complex else None
        if is_complex and (either := real or imag):
            seeds.append(Pair(real or tensor.zeros_like(either), imag or tensor.zeros_like(either)))
        else:
            seeds.append(real)
    return seeds


def _spread(items: Sequence[Item | None], are_complex: Sequence[bool]) -> Tangents:
    reals = [item.real if isinstance(item, Pair) else item for item in items]
    pairs = [item for item, is_complex in zip(items, are_complex) if is_complex]
    return [*reals, *(pair.imag if isinstance(pair, Pair) else None for pair in pairs)]
