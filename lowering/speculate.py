"""Specialises a function for the usual call, in which no unknown size turns out to be 1 and stretches.

An imported graph cannot tell whether two arguments have the same batch size, so it broadcasts at run time wherever
they meet. Once the arguments' types say that those sizes are equal, all of that folds away. Sizes that are
computed, such as those of slices, are beyond the types. In a function with loops they are assumed equal where they
meet, and a call fails if they are not.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from tfc.dialects import lists, scf, tensor
from tfc.dialects.core import Function, Op, Rewriter, Size, Symbol, Type, Value, as_size
from tfc.dialects.core.sizes import as_symbol, substitute
from tfc.dialects.core.types import map_sizes
from tfc.lowering.expand import inline_calls
from tfc.lowering.simplify import simplify

MAX_ROUNDS = 8
ASSUMPTION = "sizes that were assumed equal"
"""What a failure is blamed on if the call needs the general function."""


def assume_no_stretch(function: Function) -> Function | None:
    """The function for narrower argument types, or None if there is nothing to assume.

    It means the same as the original for every call that fits those types.
    """
    specialised, function = None, inline_calls(function)
    # A loop's results have known sizes only once its carries do, so each round may uncover more.
    for _ in range(MAX_ROUNDS):
        if not (equal := _equal_sizes(function)):
            break
        function = Rewriter().function(function, _argument_types(function, equal))
        if any(lists.is_ragged(op.result.type) for op in function.body.walk() if op.definition is lists.empty_op):
            function = _ListNarrower().function(function)
        specialised = function = simplify(function)
    for _ in range(MAX_ROUNDS):
        if not has_costly_stretch(function):
            break
        specialised = function = simplify(_Assumer().function(function))
    return specialised


def has_costly_stretch(function: Function) -> bool:
    ops = list(function.body.walk())
    return any(map(_may_stretch, ops)) and any(scf.Loop.of(op) for op in ops)


def _may_stretch(op: Op) -> bool:
    if op.definition is tensor.broadcast:
        pairs = zip(reversed(op.operands[0].shape), reversed(op.result.shape))
        return any(found != wanted and not isinstance(found, int) for found, wanted in pairs)
    return op.definition is tensor.meet and not op.result.rank


class _Assumer(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if not _may_stretch(op):
            return self.copy(op)
        source, *others = self.operands(op)
        if others:
            if 1 in map(as_size, (source, *others)):
                return self.copy(op)
            self.assume(as_size(source), as_size(others[0]))
            return [min(source, others[0], key=lambda size: (size.constant is None, size.region.depth))]
        shape = self.attrs(op)["shape"]
        wanted = [
            found if isinstance(found, int) else size
            for found, size in zip(source.shape, shape[len(shape) - source.rank :])
        ]
        for found, size in zip(source.shape, wanted):
            self.assume(found, size)
        return [tensor.broadcast(tensor.expect_shape(source, wanted), shape=shape)]

    def assume(self, first: Size, second: Size) -> None:
        if first != second:
            equal = tensor.eq(self.builder.size(first), self.builder.size(second))
            with self.builder.outside(equal.region.depth):
                tensor.assert_(equal, "they differ", blame=ASSUMPTION)


class _ListNarrower(Rewriter):
    """An empty list fits any type, so one that enters a loop takes the type of what the loop puts in it."""

    def operands(self, op: Op) -> list[Value]:
        operands = super().operands(op)
        if loop := scf.Loop.of(op):
            for position, (initial, yielded) in enumerate(zip(loop.initial, loop.yields), len(loop.bounds)):
                if (empty := initial.made_by(lists.empty_op)) and (write := yielded.made_by(lists.set_)):
                    element = map_sizes(scf.seen_outside(write.operands[1].type, loop.body), self.size)
                    operands[position] = lists.empty(self.builder, element, self.size(empty.attrs["length"]))
        return operands


def _meetings(function: Function) -> Iterator[tuple[Size, Size]]:
    """Pairs of sizes that are equal unless one stretches, as they stand on the first trip of any loop."""
    first: dict[Symbol | None, Size] = {}

    def traced(size: Size) -> Size:
        found: Size = substitute(size, lambda symbol: first.get(symbol, symbol.size))
        return found

    for op in function.body.walk():
        if loop := scf.Loop.of(op):
            for region in op.regions:
                for carry, initial in zip(loop.carries_in(region), loop.initial):
                    first.update({symbol: traced(initial.shape[symbol.axis or 0]) for symbol in carry.bound_symbols()})
        elif op.definition is tensor.meet and not op.result.rank:
            left, right = (traced(as_size(operand)) for operand in op.operands)
            first[as_symbol(as_size(op.result))] = right if left == 1 else left
            if 1 not in (left, right):
                yield left, right
        elif op.definition is tensor.broadcast:
            pairs = zip(reversed(op.operands[0].shape), reversed(op.result.shape))
            yield from ((traced(found), traced(wanted)) for found, wanted in pairs if traced(found) != 1)
        elif op.definition is tensor.expect:
            yield traced(op.operands[0].shape[op.attrs["axis"]]), traced(op.attrs["size"])


def _equal_sizes(function: Function) -> dict[Size, Size]:
    """For each size of an argument that can go, the number or the other such size that takes its place."""
    unknown = {symbol.size for argument in function.body.arguments for symbol in argument.bound_symbols()}
    leaders: dict[Size, Size] = {}

    def leader(size: Size) -> Size:
        while size in leaders:
            size = leaders[size]
        return size

    for pair in _meetings(function):
        kept, replaced = sorted(map(leader, pair), key=lambda size: size in unknown)
        if kept != replaced and replaced in unknown and (kept in unknown or (isinstance(kept, int) and kept >= 0)):
            leaders[replaced] = kept
    return {size: leader(size) for size in leaders}


def _argument_types(function: Function, equal: dict[Size, Size]) -> list[Type]:
    symbols = [symbol for argument in function.body.arguments for symbol in argument.bound_symbols()]
    taken = {symbol.name for symbol in symbols}
    names = (name for number in itertools.count() if (name := f"S{number}") not in taken)
    named: dict[Size, Size] = {symbol.size: Symbol(name=symbol.name or next(names)).size for symbol in symbols}

    def narrowed(size: Size) -> Size:
        size = equal.get(size, size)
        return named.get(size, size)

    return [map_sizes(argument.type, narrowed) for argument in function.body.arguments]
