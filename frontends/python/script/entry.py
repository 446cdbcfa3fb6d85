"""Traces one call of a scripted function, from its plain arguments to its plain results."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from tfc.dialects import lists
from tfc.dialects.core import Array, Value
from tfc.frontends.python import trees
from tfc.frontends.python.context import current, definition_of, refuse, user_operation
from tfc.frontends.python.script import library
from tfc.frontends.python.script.boundary import OUTER_CONTAINER, Globals, adopt, plain
from tfc.frontends.python.script.interpreter.functions import Function
from tfc.frontends.python.script.objects.rows import Leaf, Rows
from tfc.frontends.python.script.objects.values import Box, Kind
from tfc.frontends.python.script.objects.views import View
from tfc.frontends.python.script.results import Rebuild, Results
from tfc.frontends.python.script.state import (
    Cell,
    Followed,
    Frame,
    NeedsAliases,
    State,
    Unreachable,
    Variable,
    running_state,
    state,
)
from tfc.frontends.python.script.streams import NeedsSeed, seed_from
from tfc.frontends.python.tracer import Tracer


class Run(State):
    def follow(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        assert isinstance(function, FunctionType)
        return Function.of(function).run(args, kwargs)

    def call_back(self, function: Followed, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if not self.calls:
            raise refuse("a function that compiled code made cannot be called after that code has returned")
        frame = Frame(self.builder.region, len(self.frames), is_sealed=True)
        with self.running(), self.inside(frame), self.along(object()):
            return plain(function.run(adopt(tuple(args)), {name: adopt(x) for name, x in kwargs.items()}))


@dataclass(frozen=True)
class Argument:
    """One of the program's arguments, which stands for an array of the caller's or for a list of Python numbers."""

    value: Value
    is_row_major: bool = True
    is_list: bool = False


@dataclass
class Outcome:
    result: Any = None
    """The plain result, or in a direct call the values that `rebuild` makes it of."""
    rebuild: Rebuild = lambda results, arguments: None
    written: dict[int, Value] = field(default_factory=dict)
    """The last value of each of the program's arguments that was written, by its position."""
    outer_arrays: Sequence[Callable[[], Array]] = ()
    """How to get each array from outside the function. They are the program's last arguments."""
    guards: Sequence[Callable[[], bool]] = ()
    """Each says whether something from outside the function is still as it was."""


def trace_call(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], is_direct: bool = False
) -> Outcome:
    """Builds the call into the trace in progress. A direct one is a whole program, which is called from Python."""
    trace, exact_sites = current(), set[Hashable]()
    builder, count = trace.builder, len(trace.builder.region.arguments)
    seed = None
    while True:
        outer = Globals(takes_arrays=is_direct)
        run = Run(trace, exact_sites, outer)
        run.seed = seed
        try:
            with user_operation(), builder.attempt(), run.running():
                return _run(function, args, kwargs, outer)
        except NeedsAliases as found:
            assert not found.sites <= exact_sites, "an exact join copies nothing"
            exact_sites |= found.sites
            del builder.region.arguments[count:]
        except NeedsSeed as found:
            if found.call is not run:
                raise
            del builder.region.arguments[count:]
            with user_operation():
                seed = seed_from(running_state())
            count = len(builder.region.arguments)
        except RecursionError:
            message = "the function nests too deeply to be compiled; split its longest expression or chain of calls"
            raise refuse(message, ("it is defined here", definition_of(function))) from None


def _run(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], outer: Globals) -> Outcome:
    is_direct, views = outer.takes_arrays, dict[Value, View]()

    def take(leaf: Any) -> Any:
        if not isinstance(leaf, Argument):
            return leaf if isinstance(leaf, Tracer) or not is_direct else outer.read(lambda: leaf)
        if leaf.is_list:
            rows = Rows(Leaf(Kind(leaf.value.dtype, weak=True)), [lists.unstack(leaf.value)])
            return Box(Cell(rows, read_only=OUTER_CONTAINER), list)
        view = views.setdefault(leaf.value, View.new(leaf.value))
        view.cell.is_row_major = leaf.is_row_major
        return view

    given = trees.map_leaves(take, (tuple(args), tuple(kwargs.values())))
    positional, named = adopt(given, OUTER_CONTAINER if is_direct else "")
    Variable("the caller's arrays", (*views.values(),))
    outcome = Outcome(guards=current().guards)
    try:
        result = library.call(function, positional, dict(zip(kwargs, named)))
        cells = [view.cell for view in (*views.values(), *(view for _, view in outer.arrays))]
        positions = {cell: state().builder.region.arguments.index(cell.first) for cell in cells}
        if is_direct:
            results = Results(positions)
            outcome.rebuild, outcome.result = results.plan(result), results.values
        else:
            outcome.result = plain(result)
        outcome.written = {at: View(cell).read() for cell, at in positions.items() if cell.peek() is not cell.first}
    except Unreachable as failure:
        if not is_direct:
            raise refuse(f"this call always fails: {failure}", ("it fails here", failure.location)) from None
    current().guards += outer.guards
    outcome.outer_arrays = [get for get, _ in outer.arrays]
    return outcome
