"""Holds each `ad.grad` against finite differences of its own region, in f64, at the values that reach it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from tfc.check.jitter import combines
from tfc.check.rounding import Finding, Verdict, placed
from tfc.check.runs import Endless, Lowerings, Outcome, WideRun, is_float
from tfc.dialects import ad, tensor
from tfc.dialects.core import Array, Module, Op, Region, RunError
from tfc.dialects.core.types import float_limits

STEPS = (1e-5, 1e-7, 1e-3)
TOLERANCE = 1e-4
VISITS = 2
"""A gradient inside a loop is checked on this many trips."""


def check_gradients(
    module: Module, entry: str, arguments: Sequence[Array], trips: float, lowerings: Lowerings
) -> list[Finding]:
    """For each argument of each gradient that ran, the worst that was found."""
    run = _GradientRun(module, trips, lowerings)
    if has_gradients(module):
        run.call(entry, arguments)
    return list(run.findings.values())


def has_gradients(module: Module) -> bool:
    return any(op.definition in ad.DERIVATIVES for function in module.functions.values() for op in function.body.walk())


def _is_overridden(region: Region, is_inner: bool = False) -> bool:
    """Whether the program may ask for something other than the true derivative, in a way that cannot be followed."""
    for op in region.ops:
        inner = [*op.regions, *([op.attrs["callee"].body] if "callee" in op.attrs else [])]
        if op.definition in ad.CUSTOM or (op.definition is ad.stop and is_inner):
            return True
        if any(_is_overridden(each, is_inner or op.definition in ad.DERIVATIVES) for each in inner):
            return True
    return False


def _chosen(op: Op, operands: Sequence[Any], results: Sequence[Any]) -> list[Array]:
    """If the op has kinks, which elements of each float operand became a result."""
    floats = filter(is_float, operands)
    if isinstance(op.definition, tensor.Elementwise):
        return [x == results[0] for x in floats if op.definition.has_kinks]
    # Each op gathers in its own way, so any result counts. Equal numbers in different rows may thus add or hide a kink.
    return [np.isin(x, results[0]) for x in floats if {"max", "min"} & set(combines(op))]


@dataclass(frozen=True)
class _Line:
    """Along `directions` from `start`, the slope of the sum of a result is claimed to be the sum of `terms`."""

    subject: str
    start: Sequence[Array]
    directions: Mapping[int, Array]
    result: int
    terms: Array

    def at(self, distance: float) -> list[Array]:
        moves = self.directions
        return [np.asarray(x + distance * moves[at]) if at in moves else x for at, x in enumerate(self.start)]


def _tangent_lines(op: Op, operands: list[Array], results: Sequence[Array]) -> Iterator[_Line]:
    """The tangents' own direction, no longer than the arguments, for each float result."""
    arguments, tangents = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    length = max([0.0, *(np.max(abs(t) / (abs(x) + 0.01), initial=0) for x, t in zip(arguments, tangents))]) or 1.0
    yielded = op.regions[0].results
    floats = [position for position, result in enumerate(yielded) if result.dtype.is_float]
    for position, tangent in zip(floats, results[len(yielded) :]):
        directions = {at: each / length for at, each in enumerate(tangents)}
        yield _Line(f"the tangent of result {position + 1}", arguments, directions, position, tangent / length)


class _GradientRun(WideRun):
    def __init__(self, module: Module, trips: float, lowerings: Lowerings) -> None:
        super().__init__(module, trips, lowerings)
        self.findings: dict[tuple[Op, int], Finding] = {}
        self.visits: Counter[Op] = Counter()
        self.stops: Counter[Op] = Counter()
        self.stopped: dict[tuple[Op, int], Any] = {}
        self.random = np.random.default_rng(0)
        self.magnitudes: list[float] | None = None
        """While this is a list, it takes each value's greatest magnitude, beside which a small step is lost."""

    def step(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        if op.definition is ad.stop:
            # What is stopped keeps the value that it had before the arguments moved.
            self.stops[op] += 1
            return [self.stopped.setdefault((op, self.stops[op]), operands[0])]
        results = super().step(op, operands)
        for chosen in _chosen(op, operands, results):
            # Kinks may cancel, as in relu(x) - relu(-x), and the chain rule need not give the slope of what is left.
            self.record(op, (), chosen)
        if self.magnitudes is not None:
            self.magnitudes += [abs(x[np.isfinite(x)]).max(initial=0) for x in results if is_float(x)]
        if op.definition in ad.DERIVATIVES and self.visits[op] < VISITS:
            self.visits[op] += 1
            outer, self.stopped = (self.stops, self.stopped), {}
            lines = self.gradient_lines if op.definition is ad.grad_op else _tangent_lines
            for position, line in enumerate(lines(op, operands, results)):
                latest = Finding(placed(line.subject, op), *self.compare(op, line))
                earlier = self.findings.get((op, position), latest)
                self.findings[op, position] = max(earlier, latest, key=lambda each: list(Verdict).index(each.verdict))
            self.stops, self.stopped = outer
        return results

    def gradient_lines(self, op: Op, operands: list[Array], results: Sequence[Array]) -> Iterator[_Line]:
        """A random direction in each argument."""
        for position, (x, gradient) in enumerate(zip(operands, results[-len(operands) :])):
            name = op.regions[0].arguments[position].name or op.operands[position].name
            subject = f"the gradient for {f'%{name}' if name else f'argument {position + 1}'}"
            direction = self.random.uniform(0.5, 1, x.shape) * self.random.choice([-1, 1], x.shape) * (abs(x) + 0.01)
            yield _Line(subject, operands, {position: direction}, 0, gradient * direction)

    def value(self, op: Op, operands: Sequence[Array], position: int) -> tuple[Array, object]:
        """What the region yields, and the decisions that it made on the way."""
        outer, self.outcome, self.stops = self.outcome, Outcome(), Counter()
        try:
            return self.run(op.regions[0], operands)[position], self.outcome.decisions
        except (RunError, Endless):
            return np.asarray(np.nan), None
        finally:
            self.outcome = outer

    def compare(self, op: Op, line: _Line) -> tuple[Verdict, str]:
        """Only two step sizes that agree with each other can overrule the derivative."""
        claimed, size = float(np.sum(line.terms)), float(np.sum(abs(line.terms)))
        # Derivative rules hold constants that are rounded to the program's own types.
        types = {result.dtype for inner in op.regions[0].walk() for result in inner.results if result.dtype.is_float}
        tolerance = max([TOLERANCE, *(8 * float(float_limits(dtype.numpy).eps) for dtype in types)])
        outer, self.magnitudes = self.magnitudes, [0]
        middle, decisions = self.value(op, line.start, line.result)
        rounding = 1e-14 * (float(np.sum(abs(middle))) + float(max(self.magnitudes)))
        self.magnitudes = outer
        slopes: list[float] = []
        for step in STEPS:
            (above, decided_above), (below, decided_below) = (
                self.value(op, line.at(move), line.result) for move in (step, -step)
            )
            if not above.shape == middle.shape == below.shape:
                continue
            ahead, behind = float(np.sum(above - middle)) / step, float(np.sum(middle - below)) / step
            slope, noise = (ahead + behind) / 2, rounding / step
            if abs(slope - claimed) <= tolerance * size + min(noise, 1e-6) < math.inf:
                return Verdict.AGREES, ""
            is_smooth = decided_above == decisions == decided_below and abs(ahead - behind) < abs(slope - claimed) / 4
            slopes += [slope] if is_smooth and abs(slope - claimed) > noise else []
        if _is_overridden(op.regions[0]):
            return Verdict.INCONCLUSIVE, "it is not the true derivative, but the program has rules of its own"
        for low, high in pairwise(sorted(slopes)):
            if high - low <= min(abs(low), abs(low - claimed)) / 100 and math.isfinite(claimed):
                return Verdict.DIFFERS, f"its slope along a random line is {claimed:.6g}; differences give {low:.6g}"
        return Verdict.INCONCLUSIVE, "the function is not smooth or not finite at these arguments"
