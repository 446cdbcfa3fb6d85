"""The `scf` dialect: loops and branches, as regions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tfc.dialects.core import (
    UNKNOWN,
    Attrs,
    Body,
    Builder,
    Op,
    OpDef,
    Region,
    Size,
    TensorType,
    Type,
    Typing,
    Value,
    VerifyError,
    always,
    as_size,
    at_least,
    bool_,
    declared_type,
)
from tfc.dialects.core.attributes import BOOL
from tfc.dialects.core.sizes import symbols
from tfc.dialects.core.types import join, map_sizes


def seen_outside(type: Type, region: Region) -> Type:
    """The type with `?` for each size that means something only inside the region."""

    def visible(size: Size) -> Size:
        return UNKNOWN if any(symbol.value.region is region for symbol in symbols(size)) else size

    return map_sizes(type, visible)


def _next_carries(types: Sequence[Type], body: Region) -> list[Type]:
    """The types that hold the carries both before a trip and after it."""
    if len(body.results) != len(types):
        raise VerifyError(f"the loop carries {len(types)} values, but its body yields {len(body.results)}", body.end)
    joined = []
    for position, (type, result) in enumerate(zip(types, body.results), 1):
        if (both := join(type, seen_outside(result.type, body))) is None:
            message = f"carry {position} enters the loop as {type}, but its body yields {result.type}"
            raise VerifyError(message, body.end, [("the loop starts here", body.location)])
        joined.append(both)
    return joined


def _settle(initial: Sequence[Value], build: Callable[[Sequence[Type]], Region]) -> tuple[list[Type], Region]:
    """Builds a body for the carries' first types, and again with `?` for each size that a trip changes."""
    types = [value.type for value in initial]
    while (joined := _next_carries(types, body := build(types))) != types:
        types = joined
    return types, body


def _carry_types(typing: Typing, initial: Sequence[Value], carries: Sequence[Value], body: Region) -> list[Type]:
    types = [declared_type(carry) for carry in carries]
    typing.require(len(types) == len(initial), "each carry needs an initial value")
    entered = [join(type, value.type) for type, value in zip(types, initial)]
    typing.require(entered == types == _next_carries(types, body), f"the carries must stay within {types}")
    return types


def _index_type(operands: Sequence[Value]) -> Type:
    types = [operand.type for operand in operands[:2]]
    if (
        len(types) < 2
        or types[0] != types[1]
        or types[0] != TensorType(operands[0].dtype)
        or not operands[0].dtype.is_integer
    ):
        raise VerifyError(f"the bounds must be integer scalars of one type, found {' and '.join(map(str, types))}")
    return types[0]


def _build_for(builder: Builder, operands: Sequence[Value], attrs: Attrs, bodies: Sequence[Body]) -> list[Region]:
    index = _index_type(operands)

    def body(counter: Value, *carries: Value) -> Sequence[Value]:
        (symbol,) = symbols(as_size(counter))
        symbol.is_nonnegative = (
            counter.dtype.is_signed and (first := operands[0].constant) is not None and first.item() >= 0
        )
        return bodies[0](counter, *carries)

    return [_settle(operands[2:], lambda types: builder.build_region([index, *types], body))[1]]


def _for_rule(typing: Typing) -> list[Type]:
    (body,) = typing.regions
    typing.require(body.arguments[0].type == _index_type(typing.operands), "the index must be of the bounds' type")
    return _carry_types(typing, typing.operands[2:], body.arguments[1:], body)


def _build_while(builder: Builder, operands: Sequence[Value], attrs: Attrs, bodies: Sequence[Body]) -> list[Region]:
    types, body = _settle(operands, lambda types: builder.build_region(types, bodies[1]))
    return [builder.build_region(types, bodies[0]), body]


def _while_rule(typing: Typing) -> list[Type]:
    condition, body = typing.regions
    if [result.type for result in condition.results] != [TensorType(bool_)]:
        found = ", ".join(str(result.type) for result in condition.results) or "nothing"
        raise VerifyError(f"the condition of scf.while must be one bool scalar, found {found}", condition.end)
    types = _carry_types(typing, typing.operands, body.arguments, body)
    typing.require(list(map(declared_type, condition.arguments)) == types, "both regions must take the carries")
    return types


def _build_branches(builder: Builder, operands: Sequence[Value], attrs: Attrs, bodies: Sequence[Body]) -> list[Region]:
    return [builder.build_region([], body) for body in bodies]


def _branch_types(branches: Sequence[Region]) -> list[Type]:
    first = branches[0]
    types = [seen_outside(result.type, first) for result in first.results]
    for branch in branches[1:]:
        notes = [("the first branch yields here", first.end)]
        if len(branch.results) != len(types):
            message = f"this branch yields {len(branch.results)} values, but the first yields {len(types)}"
            raise VerifyError(message, branch.end, notes)
        for position, result in enumerate(branch.results):
            if (both := join(types[position], seen_outside(result.type, branch))) is None:
                message = f"this branch yields {result.type} as result {position + 1}"
                raise VerifyError(f"{message}, but the first yields {first.results[position].type}", branch.end, notes)
            types[position] = both
    return types


def _if_rule(typing: Typing) -> list[Type]:
    typing.require(typing.tensor(0) == TensorType(bool_), "the condition must be a bool scalar")
    typing.require(len(typing.regions) == 2, "there must be two branches")
    return _branch_types(typing.regions)


def _case_rule(typing: Typing) -> list[Type]:
    index = typing.tensor(0)
    typing.require(index.dtype.is_integer and not index.rank, "the index must be an integer scalar")
    typing.require(typing.regions, "there must be a branch")
    return _branch_types(typing.regions)


for_op = OpDef(
    "scf.for",
    "runs its body for each index from the first bound to below the second, carrying values; `parallel` promises "
    "that each trip only writes a part of the carries that no other touches",
    _for_rule,
    at_least(2),
    {"parallel": BOOL.optional(False)},
    consumes=True,
    build_regions=_build_for,
    terminators=("scf.yield",),
)
while_op = OpDef(
    "scf.while",
    "runs its body while the condition holds, carrying values",
    _while_rule,
    at_least(0),
    consumes=True,
    build_regions=_build_while,
    terminators=("scf.condition", "scf.yield"),
    can_fail=always,
)
if_op = OpDef("scf.if", "runs one of two branches", _if_rule, build_regions=_build_branches, terminators=("scf.yield",))
case_op = OpDef(
    "scf.case",
    "runs the branch with that index, or the last if there is none",
    _case_rule,
    build_regions=_build_branches,
    terminators=("scf.yield",),
)


def for_(start: Value, stop: Value, initial: Sequence[Value], body: Body) -> Sequence[Value]:
    """`body(index, *carries)` returns the next carries."""
    return start.builder.emit(for_op, [start, stop, *initial], bodies=[body])


def while_(builder: Builder, initial: Sequence[Value], condition: Callable[..., Value], body: Body) -> Sequence[Value]:
    return builder.emit(while_op, initial, bodies=[lambda *carries: [condition(*carries)], body])


def if_(condition: Value, then: Body, otherwise: Body) -> Sequence[Value]:
    return condition.builder.emit(if_op, [condition], bodies=[then, otherwise])


def case(index: Value, branches: Sequence[Body]) -> Sequence[Value]:
    return index.builder.emit(case_op, [index], bodies=branches)


@dataclass(frozen=True)
class Loop:
    """What `for` and `while` have in common. Carry k is `initial[k]`, `carries[k]`, `yields[k]` and `op.results[k]`."""

    op: Op

    @staticmethod
    def of(op: Op) -> Loop | None:
        return Loop(op) if op.definition in (for_op, while_op) else None

    @property
    def bounds(self) -> Sequence[Value]:
        return self.op.operands[: len(self.op.operands) - len(self.op.results)]

    @property
    def body(self) -> Region:
        return self.op.regions[-1]

    @property
    def initial(self) -> Sequence[Value]:
        return self.op.operands[len(self.bounds) :]

    @property
    def carries(self) -> Sequence[Value]:
        return self.carries_in(self.body)

    @property
    def yields(self) -> Sequence[Value]:
        return self.body.results

    def carries_in(self, region: Region) -> Sequence[Value]:
        return region.arguments[len(region.arguments) - len(self.op.results) :]


def is_branch(op: Op) -> bool:
    return op.definition in (if_op, case_op)


def is_parallel(op: Op) -> bool:
    return op.definition is for_op and op.attrs["parallel"]


def passed_on(op: Op) -> list[list[Value]]:
    """For a loop or a branch, the sets of values that are one thing under several names."""
    if loop := Loop.of(op):
        return [list(names) for names in zip(loop.initial, loop.yields, op.results, *map(loop.carries_in, op.regions))]
    return [list(names) for names in zip(op.results, *(region.results for region in op.regions))]


def deciders(op: Op) -> list[Value]:
    """For a loop or a branch, the values that decide which regions run, and how often."""
    if loop := Loop.of(op):
        return [*loop.bounds, *(value for region in op.regions[:-1] for value in region.results)]
    return list(op.operands)


def chosen_branch(selector: int | bool, definition: OpDef, count: int) -> int:
    """Which region of an `if` or a `case` runs."""
    if definition is if_op:
        return 0 if selector else 1
    return int(selector) if 0 <= selector < count else count - 1
