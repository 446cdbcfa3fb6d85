"""Verifies the reference counting that `own` writes. On every path through the function:

1. no value is used after its reference has been given up;
2. a region gives up only the references that it holds, and a loop's body holds only its carries and what it makes;
3. every reference is given up.
"""

from __future__ import annotations

from collections.abc import Iterable

from tfc.dialects import func, kernel, scf
from tfc.dialects.core import Function, Location, Op, Region, Value, VerifyError


def is_counted(value: Value) -> bool:
    """Constants and the function's arguments have no owner."""
    return kernel.is_in_memory(value) and (value.constant is None if value.op else value.region.depth > 0)


def verify_ownership(function: Function) -> None:
    _region(function.body, set(), set())


def _error(value: Value, fault: str, location: Location) -> VerifyError:
    return VerifyError(f"%{value.name or 'value'} {fault}", location, [("it is defined here", value.location)])


def _use(values: Iterable[Value], held: set[Value], borrowed: set[Value], location: Location) -> None:
    for value in filter(is_counted, values):
        if value not in held and value not in borrowed:
            raise _error(value, "is used after its reference has been given up", location)


def _give_up(values: Iterable[Value], held: set[Value], location: Location) -> None:
    for value in filter(is_counted, values):
        if value not in held:
            raise _error(value, "has no reference to give up here; it needs a buffer.share", location)
        held.remove(value)


def _region(region: Region, held: set[Value], borrowed: set[Value]) -> set[Value]:
    """Gives the references of outer values that are still held at its end."""
    for op in region.ops:
        if scf.is_branch(op):
            left, *others = (_region(arm, set(held), borrowed) for arm in op.regions)
            for value in (value for other in others for value in other ^ left):
                raise _error(value, "is given up in only some of the branches", op.location)
            held = left
        elif loop := scf.Loop.of(op):
            _give_up(op.operands, held, op.location)
            for inner in op.regions:
                carries = set(filter(is_counted, loop.carries_in(inner)))
                _region(
                    inner,
                    carries if inner is loop.body else set(),
                    borrowed | held | (set() if inner is loop.body else carries),
                )
        elif op.definition is func.cached:
            _region(op.regions[0], set(), borrowed | held)
        elif kernel.members(op):
            _launch(op, held, borrowed)
        elif op.definition.consumes or op.definition is kernel.release:
            _give_up(op.operands, held, op.location)
        else:
            _use(op.operands, held, borrowed, op.location)
        held.update(filter(is_counted, op.results))
    _give_up(region.results, held, region.end)
    for value in (value for value in held if value.region is region):
        raise _error(value, "is never released", region.end)
    return held


def _launch(op: Op, held: set[Value], borrowed: set[Value]) -> None:
    """A group's kernels run at the same time. Only a kernel that reuses a tensor's memory may read what it consumes."""

    def outer(values: Iterable[Value]) -> list[Value]:
        return [value for value in values if value.region not in op.regions]

    for member in kernel.members(op):
        _give_up(outer(member.operands), held, member.location)
    for member in kernel.members(op):
        loads = (inner for region in member.regions for inner in region.ops if inner.definition in kernel.LOADS)
        reused = member.operands if member.definition is kernel.make else ()
        _use(
            outer(load.operands[0] for load in loads if load.operands[0] not in reused), held, borrowed, member.location
        )
