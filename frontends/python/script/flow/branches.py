"""`if`, and every expression that runs only one of its parts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tfc.dialects import scf, tensor
from tfc.dialects.core import Region, Value
from tfc.frontends.python.context import here
from tfc.frontends.python.script.flow.aliases import new_join
from tfc.frontends.python.script.objects.values import DEAD, Conflict
from tfc.frontends.python.script.state import Frame, Place, Unreachable, Variable, state


def changed_places(frame: Frame) -> list[Place]:
    """The places from outside the frame that it gives new contents."""
    return [place for place in frame.contents if place.depth < frame.depth]


def branch(condition: Value | bool, then: Callable[[], Any], otherwise: Callable[[], Any] = lambda: None) -> Any:
    """Runs one of the two functions, and gives what it returns."""
    if isinstance(condition, bool) or condition.constant is not None:
        return then() if (condition if isinstance(condition, bool) else condition.constant) else otherwise()
    result = Variable("the result", DEAD)
    first, is_reached = _trace(then, result)
    if not is_reached:
        _fail_if(condition, first.region)
        return otherwise()
    second, is_reached = _trace(otherwise, result)
    places = list(dict.fromkeys([*changed_places(first), *(changed_places(second) if is_reached else ())]))
    if not is_reached:
        # Nothing comes back from that side, so it may as well hand every object back as it was.
        second.contents = {place: DEAD for place in places if isinstance(place, Variable)}
    join = new_join([first, second], here())
    join.plan(places)
    regions = [first.region, second.region]
    for path, region in enumerate(regions):
        region.results = join.results(path)
    if any(region.ops for region in regions) or any(x.rank or x.is_list for x in first.region.results):
        join.apply(state().builder.attach(scf.if_op, [condition], {}, regions))
    else:
        join.apply([tensor.select(condition, *pair) for pair in zip(*(region.results for region in regions))])
    if isinstance(value := result.load(), Conflict):
        raise value.error()
    return value


def _trace(side: Callable[[], Any], result: Variable) -> tuple[Frame, bool]:
    with state().nested() as frame:
        try:
            result.store(side())
        except Unreachable:
            return frame, False
    return frame, True


def _fail_if(condition: Value, region: Region) -> None:
    """Runs a region that ends in a failure. If that is all it does, it is one assertion."""
    builder = state().builder
    if len(region.ops) == 1:
        (failure,) = region.ops
        with builder.at(failure.location):
            builder.emit(failure.definition, [~condition, *failure.operands[1:]], failure.attrs)
    else:
        builder.attach(scf.if_op, [condition], {}, [region, builder.build_region([], list)])
