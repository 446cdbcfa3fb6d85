"""Finds the carries that only gather terms, such as a running sum. Their trips may be taken in any order."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from tfc.dialects import scf, tensor
from tfc.dialects.core import Op, OpDef, Region, Value, bool_

_WAYS: dict[OpDef, str] = {tensor.sub: "add", **{op: how for how, op in tensor.COMBINERS.items()}}
_LOGICAL_WAYS: dict[OpDef, str] = {tensor.or_: "max", tensor.and_: "min"}


@dataclass(frozen=True)
class Reduction:
    combine: str
    steps: list[Op]
    """The ops that each take in a term."""


def neutral(combine: str, like: Value) -> Value:
    """The scalar that changes no bit of what it is combined with."""
    number = -0.0 if combine == "add" and like.dtype.is_float else tensor.identity(combine, like.dtype)
    return like.builder.constant(number, like.dtype)


def find_reductions(loop: scf.Loop) -> dict[int, Reduction]:
    """By their positions among the carries."""
    uses = _Uses(loop)
    found = {position: uses.follow(position) for position, carry in enumerate(loop.carries) if not carry.is_list}
    return {position: reduction for position, reduction in found.items() if reduction}


class _Uses:
    def __init__(self, loop: scf.Loop) -> None:
        self.loop = loop
        self.of: dict[Value, list[Op]] = defaultdict(list)
        self.merges: dict[Value, list[Value]] = {}
        """The values that are just one or another of some others."""
        self.heirs: dict[Value, list[Value]] = defaultdict(list)
        for op in (loop.op, *(op for region in loop.op.regions for op in region.walk())):
            self._record(op)

    def _record(self, op: Op) -> None:
        read = list(op.operands)
        if inner := scf.Loop.of(op):
            read = [*inner.bounds, *(result for region in op.regions[:-1] for result in region.results)]
            for heirs in (op.results, *map(inner.carries_in, op.regions)):
                for heir, initial, yielded in zip(heirs, inner.initial, inner.yields):
                    self._merge(heir, [yielded] if op is self.loop.op else [initial, yielded])
        elif scf.is_branch(op):
            for heir, *options in zip(op.results, *(region.results for region in op.regions)):
                self._merge(heir, options)
        elif op.definition is tensor.select:
            self._merge(op.result, read[1:])
            read = read[:1]
        else:
            read += [result for region in op.regions for result in region.results]
        for value in (*read, *op.size_inputs()):
            self.of[value].append(op)

    def _merge(self, heir: Value, options: list[Value]) -> None:
        self.merges[heir] = options
        for option in options:
            self.heirs[option].append(heir)

    def follow(self, position: int) -> Reduction | None:
        """The running total may be passed on, and have terms merged in, but nothing may look at it."""
        carry, regions = self.loop.carries[position], self.loop.op.regions
        ways = _LOGICAL_WAYS | _WAYS if carry.dtype is bool_ else _WAYS
        chain, steps, pending = set[Value](), dict[Op, None](), [carry]
        while pending:
            if (value := pending.pop()) in chain:
                continue
            if value.type != carry.type or any(op.definition not in ways for op in self.of[value]):
                return None
            chain.add(value)
            steps |= dict.fromkeys(self.of[value])
            pending += [*self.heirs[value], *(op.result for op in self.of[value])]

        def takes_one_term(op: Op) -> bool:
            first, second = (operand in chain for operand in op.operands)
            return first != second and (first or op.definition is not tensor.sub)

        def stays_in_its_place(region: Region) -> bool:
            return [at for at, other in enumerate(self.loop.carries_in(region)) if other in chain] == [position]

        is_closed = all(option in chain for value in chain for option in self.merges.get(value, ()))
        combines = {ways[op.definition] for op in steps}
        if (
            is_closed
            and len(combines) == 1
            and all(map(takes_one_term, steps))
            and all(map(stays_in_its_place, regions))
        ):
            return Reduction(combines.pop(), list(steps))
        return None
