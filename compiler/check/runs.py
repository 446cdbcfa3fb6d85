"""Runs a module as it stands, at any stage of the pipeline, and records what came of it."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from tfc.backends.numpy.interpreter import MEANINGS, Interpreter
from tfc.dialects import batch, func, kernel, scf, tensor
from tfc.dialects.core import (
    UNKNOWN,
    Array,
    Builder,
    Function,
    ListType,
    Module,
    Op,
    Region,
    Rewriter,
    RunError,
    Size,
    Symbol,
    Type,
    Value,
)
from tfc.dialects.core.types import map_sizes, number_kind
from tfc.driver.pipeline import PASSES, REFERENCE, Pass


@dataclass(frozen=True)
class Decision:
    """A step from floats to something discrete. Two are equal if the same op went the same way."""

    op: Op
    checksum: int
    operands: Sequence[Array] = field(compare=False)


@dataclass
class Outcome:
    """What one call did."""

    arrays: list[Array] = field(default_factory=list)
    """The results, and then the variables, each as `real_view` gives it."""
    error: str | None = None
    is_asserted: bool = False
    """The error is that of an assertion."""
    is_lazy: bool = False
    """An op's failure counted only if its result was needed, since a pass may drop any other op."""
    trips: int = 0
    """How often a while loop went round."""
    decisions: list[Decision] = field(default_factory=list)
    overflowing: Op | None = None
    """A sum that may overflow, depending on its order and on the rounding of its terms."""

    @property
    def allowed_trips(self) -> int:
        """Past this many, another run of the same call counts as endless."""
        return 4 * self.trips + 1000


class Endless(Exception):
    """While loops have used up the trips that they were allowed."""


class _Missing:
    """Stands for the result of an op that failed. Loops and branches can pass it on, but not look at it."""

    def fail(self, *_: object) -> NoReturn:
        raise RunError("it needs the result of an op that failed")

    __bool__ = __int__ = __getattr__ = fail


_MISSING = _Missing()


def _require(values: Iterable[Any]) -> None:
    if any(value is _MISSING for value in values):
        _MISSING.fail()


class _Outliner(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        # A weight's constant may have become an argument, and nothing here asks for a weight by its name.
        return self.operands(op) if op.definition is func.weight else self.copy(op)


def outline(op: Op) -> Function:
    """A function of the op's `inputs` that runs it alone. Sizes that were equal stay equal."""
    names: dict[Size, Size] = {}

    def rename(size: Size) -> Size:
        return size if isinstance(size, int) else names.setdefault(size, Symbol(name=f"n{len(names)}").size)

    def loosen(type: Type) -> Type:
        if isinstance(type, ListType):
            return map_sizes(type, lambda size: size if isinstance(size, int) else UNKNOWN)
        return map_sizes(type, rename)

    rewriter = _Outliner(Builder(strict=False, location=op.location))
    rewriter.bind(op.inputs, [rewriter.builder.argument(loosen(value.type)) for value in op.inputs])
    results = rewriter.rewrite(op)
    arguments = [f"input{position}" for position in range(len(op.inputs))]
    return rewriter.builder.finish("main", arguments, [f"result{at}" for at in range(len(results))], results)


class Lowerings(dict[Op, Region]):
    """Gradients and composite ops, each lowered alone when it is first asked for."""

    def __init__(self, passes: Mapping[str, Pass] = PASSES) -> None:
        self.passes = passes

    def __missing__(self, op: Op) -> Region:
        function = outline(op)
        for name in REFERENCE:
            function = function if name == "simplify" else self.passes[name](function)
        return self.setdefault(op, function.body)


class Run(Interpreter):
    """The reference, extended to gradients and composite ops by lowering each one alone when it is reached.

    No pass sees the whole program, so a pass's fault cannot reach the answer that it is held against.
    """

    def __init__(self, module: Module, trips: float = math.inf, lowerings: Lowerings | None = None) -> None:
        super().__init__(dict(module.variables))
        self.module = module
        self.trips = trips
        self.lowerings = Lowerings() if lowerings is None else lowerings
        self.outcome = Outcome()
        self._loop_bodies: set[Region] = set()

    def call(self, entry: str, arguments: Sequence[Array], is_lazy: bool = False) -> Outcome:
        self.outcome.is_lazy = is_lazy
        try:
            with np.errstate(all="ignore"):
                results = self.run(self.module.entry(entry).body, arguments)
            _require(results)
            self.outcome.arrays = [*map(real_view, (*results, *{**self.variables, **self.written}.values()))]
        except RunError as error:
            self.outcome.error = str(error).partition("\n")[0]
        except Endless:
            self.outcome.error = f"a while loop is still running after {self.trips:,} trips"
        return self.outcome

    def run(self, region: Region, arguments: Sequence[Any]) -> list[Any]:
        if region in self._loop_bodies:
            self.outcome.trips += 1
            if self.outcome.trips > self.trips:
                raise Endless
        return super().run(region, arguments)

    def perform(self, op: Op) -> Sequence[Any]:
        if not self.outcome.is_lazy:
            return super().perform(op)
        only_passes_on = op.definition is func.call or (op.regions and not kernel.is_kernel(op))
        try:
            if (side := self._only_side(op)) is not None:
                return [self.values[side]]
            _require(() if only_passes_on else (self.values[value] for value in op.inputs))
            return super().perform(op)
        except RunError:
            if op.has_effects:
                raise
            return [_MISSING] * len(op.results)

    def _only_side(self, op: Op) -> Value | None:
        """The operand that a select takes whole, if there is one."""
        if op.definition is not tensor.select:
            return None
        condition = self.values[op.operands[0]]
        side = op.operands[1 if condition.all() else 2]
        return side if (condition.all() or not condition.any()) and side.type == op.result.type else None

    def step(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        if op.definition is scf.while_op:
            self._loop_bodies.add(op.regions[-1])
        if op.definition is tensor.assertion:
            self.outcome.is_asserted = not operands[0]
        if op.definition is batch.vmap_op and (count := self.size(op.attrs["count"])):
            return self._lane_by_lane(op, operands, count)
        if op.definition.evaluate is None and op.definition not in MEANINGS:
            return self.run(self.lowerings[op], [self.values[value] for value in op.inputs])
        return super().step(op, operands)

    def _lane_by_lane(self, op: Op, operands: list[Any], count: int) -> list[Any]:
        rows = ([x if x is _MISSING else x[lane, ...] for x in operands] for lane in range(count))
        results: list[Any] = []
        for position, lanes in enumerate(zip(*(self.run(op.regions[0], row) for row in rows))):
            if any(lane is _MISSING for lane in lanes):
                results.append(_MISSING)
            elif len({lane.shape for lane in lanes}) > 1:
                raise RunError(f"{op.name}: the lanes give results of different shapes", op.location)
            else:
                results.append(lanes[0] if position in op.attrs["shared"] else np.stack(lanes))
        return results


class WatchedRun(Run):
    """Also records the decisions."""

    def step(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        return self.decide(op, operands) if _is_decision(op) else super().step(op, operands)

    def decide(self, op: Op, operands: list[Array]) -> Sequence[Array]:
        results = super().step(op, operands)
        self.record(op, operands, results[0].astype(np.float64))
        return results

    def record(self, op: Op, operands: Sequence[Array], way: Array) -> None:
        self.outcome.decisions.append(Decision(op, zlib.crc32(way.tobytes()), operands))


def _is_decision(op: Op) -> bool:
    if not isinstance(op.definition, tensor.Elementwise) or not op.operands[-1].dtype.is_float:
        return False
    return op.definition.is_stepwise or not op.result.dtype.is_float


class WideRun(WatchedRun):
    """Holds every float as an f64."""

    def run(self, region: Region, arguments: Sequence[Any]) -> list[Any]:
        return super().run(region, list(map(_widen, arguments)))

    def step(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        if op.definition is tensor.cast and op.result.dtype.is_float:
            return [operands[0].astype(np.float64)]
        if op.definition is tensor.bitcast:
            operands = [operands[0].astype(op.operands[0].dtype.numpy)]
        return list(map(_widen, super().step(op, operands)))


def real_view(array: Array) -> Array:
    """Complex numbers are compared part by part, along a last axis."""
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def is_float(value: object) -> bool:
    return isinstance(value, np.ndarray) and number_kind(value.dtype) == "f"


def _widen(value: Any) -> Any:
    return value.astype(np.float64, copy=False) if is_float(value) else value
