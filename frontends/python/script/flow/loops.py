"""Loops. A body is traced again until the state that it starts from holds the state that it ends in."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tfc.dialects import scf, tensor
from tfc.dialects.core import Region, Size, TensorType, Value, as_size, i64
from tfc.dialects.core.sizes import symbols
from tfc.frontends.python.context import here, refuse
from tfc.frontends.python.operands import lift
from tfc.frontends.python.script.flow.aliases import TOO_TANGLED, new_join
from tfc.frontends.python.script.flow.branches import branch, changed_places
from tfc.frontends.python.script.flow.joins import Join
from tfc.frontends.python.script.objects.values import Exit, Flow, Kind, is_number
from tfc.frontends.python.script.state import Cell, Frame, Unreachable, Variable, state, tick
from tfc.frontends.python.tracer import Tracer

# Each trace widens a type or finds another alias, so few are needed unless the aliases never settle.
MAX_TRACES = 12
RUNNING = Flow.of(Exit.NONE)


@dataclass(frozen=True)
class Loop:
    """What the regions of one loop statement or comprehension share."""

    flow: Variable
    """Says how a trip was left. The body ends with no exit, a break or a return, and any but the first stops it."""
    assigned: Sequence[Variable] = ()
    """The variables that the body is expected to change. Knowing them saves a trace."""
    tidy: Callable[[], None] = lambda: None
    """Marks the variables that are dead between two trips."""

    @staticmethod
    def alone() -> Loop:
        """For a body that takes no exits."""
        return Loop(Variable("the exit", RUNNING))

    def if_running(self, run: Callable[[], None], tidy: Callable[[], None] = lambda: None) -> None:
        """Runs the function unless an exit has been taken. `tidy` ends both paths."""
        flow = self.flow.load()
        if flow.possible == {Exit.NONE}:
            run()
        elif Exit.NONE in flow.possible:

            def side(known: Flow, rest: Callable[[], None]) -> None:
                self.flow.store(known)
                rest()
                tidy()

            stopped = flow.without(Exit.NONE)
            branch(lift(flow.code == 0), lambda: side(RUNNING, run), lambda: side(stopped, lambda: None))

    def counted(self, start: Size, stop: Size, body: Callable[[Tracer], None]) -> None:
        """Runs the body for each index in a range, or until it takes an exit."""
        _Tracing(self, (start, stop), body).run()

    def conditional(self, test: Callable[[], Value | bool] | None, body: Callable[[], None]) -> None:
        """Runs the body while the test holds, or until it takes an exit. The test must change nothing."""
        _Tracing(self, None, lambda _: body(), test).run()


class HasEffects(Exception):
    """A loop's test changes something, so it has to be a part of the body."""


class _Tracing:
    def __init__(
        self,
        loop: Loop,
        bounds: tuple[Size, Size] | None,
        body: Callable[[Any], None],
        test: Callable[[], Value | bool] | None = None,
    ) -> None:
        self.loop, self.bounds, self.body, self.test = loop, bounds, body, test
        self.state, self.builder = state(), state().builder
        self.site = here()
        self.key: Hashable = (self.state.path, self.site, len(self.state.frames))

    def run(self) -> None:
        self.loop.tidy()
        since, join = tick(), self._first_guess()
        for _ in range(MAX_TRACES):
            frame, flow = self._trace(join)
            header, join = join, new_join([self.state.frames[-1], frame], self.site)
            join.plan((place for place in changed_places(frame) if not _is_carried(frame, place)), since)
            if join.signature == header.signature:
                return self._finish(join, frame, flow)
        raise refuse(TOO_TANGLED)

    def _first_guess(self) -> Join:
        """Makes carries of the numbers that the body assigns, in the types that they had when it was last traced."""
        hints = self.state.hints.get(self.key, {})
        with self.state.nested() as guess:
            for variable in self.loop.assigned:
                if is_number(value := variable.load()):
                    guess.contents[variable] = hints.get(variable.name, Kind.of(value))
        join = new_join([self.state.frames[-1], guess], self.site)
        join.plan(guess.contents)
        return join

    def _enter(self, join: Join) -> Tracer | None:
        """Gives a new region its arguments, and the places their contents at the head of the loop."""
        index = None
        if self.bounds:
            index = Tracer(self.builder.argument(TensorType(i64)), weak=True)
            self.state.trace.loop_starts[symbols(as_size(index.value))[0]] = self.bounds[0]
        join.apply([self.builder.argument(type) for type in join.types])
        return index

    def _trace(self, join: Join) -> tuple[Frame, Flow]:
        with self.state.nested(is_loop=True) as frame:
            index = self._enter(join)
            before = dict(frame.contents)
            try:
                self.body(index)
            except Unreachable:
                frame.contents = before | {cell: carry for cell, (_, carry) in frame.carried.items()}
            self.loop.tidy()
            flow = self.loop.flow.load()
            frame.contents.pop(self.loop.flow, None)
            return frame, flow

    def _finish(self, join: Join, frame: Frame, flow: Flow) -> None:
        region, exits = frame.region, flow.possible != {Exit.NONE}
        initial, region.results = join.results(0), join.results(1)
        written = self._keep_written(frame)
        initial += [frame.carried[cell][0] for cell in written]
        region.results += [frame.contents[cell] for cell in written]
        if self.bounds and not exits:
            results = self.builder.attach(scf.for_op, [*map(self.builder.size, self.bounds), *initial], {}, [region])
        else:
            if exits:
                with self.state.reopened(frame):
                    self.builder.argument(TensorType(i64))
                    region.results.append(lift(flow.code, i64))
                initial.append(self.builder.size(0))
            if self.bounds:
                with self.state.reopened(frame):
                    region.results.insert(0, tensor.add(region.arguments[0], 1))
                initial.insert(0, self.builder.size(self.bounds[0]))
            condition = self._condition(join, written, exits)
            results = self.builder.attach(scf.while_op, initial, {}, [condition, region])[bool(self.bounds) :]
        join.apply(results)
        self.state.frames[-1].contents.update(zip(written, results[len(join.types) :]))
        if exits:
            self.loop.flow.store(Flow.of(Exit.NONE, *flow.possible, code=Tracer(results[-1], weak=True)))
        numbers = {variable.name: variable.load() for variable in self.loop.assigned}
        self.state.hints[self.key] = {name: Kind.of(value) for name, value in numbers.items() if is_number(value)}

    def _keep_written(self, frame: Frame) -> list[Any]:
        """The arrays that the body writes. It reads the others from outside, as if they had never been carries."""
        carried = frame.carried.items()
        unwritten = {carry: before for cell, (before, carry) in carried if frame.contents[cell] is carry and carry.rank}
        _substitute(frame.region, unwritten)
        frame.region.arguments = [argument for argument in frame.region.arguments if argument not in unwritten]
        for cell, (_, carry) in frame.carried.items():
            if frame.contents[cell] in unwritten and carry not in unwritten:
                frame.contents[cell] = unwritten[frame.contents[cell]]
        return [cell for cell, (_, carry) in frame.carried.items() if carry not in unwritten]

    def _condition(self, join: Join, written: Sequence[Cell], exits: bool) -> Region:
        with self.state.nested() as frame:
            index = self._enter(join)
            frame.contents.update({cell: self.builder.argument(cell.peek().type) for cell in written})
            is_running = tensor.eq(self.builder.argument(TensorType(i64)), 0) if exits else lift(True)
            if self.bounds and index is not None:
                holds = is_running & (index.value < self.builder.size(self.bounds[1]))
            else:
                holds = self._test(frame, is_running) if self.test else is_running
            frame.region.results = [holds]
        return frame.region

    def _test(self, frame: Frame, is_running: Value) -> Value:
        def test() -> Any:
            assert self.test is not None
            holds = self.test()
            return holds if isinstance(holds, bool) else Tracer(holds)

        before, moment = dict(frame.contents), tick()
        try:
            holds = lift(branch(is_running, test, lambda: False))
        except Unreachable:
            return lift(False)
        if any(
            content is not before.get(place) for place, content in frame.contents.items() if place.created_at < moment
        ):
            raise HasEffects
        return holds


def _is_carried(frame: Frame, place: Any) -> bool:
    return place in frame.carried and isinstance(frame.contents[place], Value)


def _substitute(region: Region, values: Mapping[Value, Value]) -> None:
    """Replaces uses of tensors that bind no sizes, in a region that is not yet part of an op."""
    if values:
        region.results = [values.get(result, result) for result in region.results]
        for op in region.ops:
            op.use(values)
            for inner in op.regions:
                _substitute(inner, values)
