"""Holds each `ad.grad` against finite differences of its own region, in f64, at the values that reach it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from tfc.check.rounding import Finding, Verdict, placed
from tfc.check.runs import Endless, Outcome, WideRun, is_float
from tfc.dialects import ad
from tfc.dialects.core import Array, Module, Op, RunError
from tfc.pipeline import Pass

STEPS = (1e-5, 1e-7, 1e-3)
TOLERANCE = 1e-4
VISITS = 2
"""A gradient inside a loop is checked on this many trips."""


def check_gradients(
    module: Module, entry: str, arguments: Sequence[Array], trips: float, passes: Mapping[str, Pass]
) -> list[Finding]:
    """For each argument of each gradient that ran, the worst that was found."""
    run = _GradientRun(module, trips, passes)
    run.call(entry, arguments)
    return list(run.findings.values())


def _is_overridden(op: Op) -> bool:
    """Whether the program asks for something other than the true derivative."""
    regions = [*op.regions, *([op.attrs["callee"].body] if "callee" in op.attrs else [])]
    is_custom = op.name.startswith("ad.") and op.definition is not ad.grad_op
    return is_custom or any(_is_overridden(inner) for region in regions for inner in region.ops)


class _GradientRun(WideRun):
    def __init__(self, module: Module, trips: float, passes: Mapping[str, Pass]) -> None:
        super().__init__(module, trips, passes)
        self.findings: dict[tuple[Op, int], Finding] = {}
        self.visits: Counter[Op] = Counter()
        self.random = np.random.default_rng(0)
        self.largest = 0.0
        """The greatest magnitude met, beside which a small step is lost."""

    def step(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        results = super().step(op, operands)
        for result in filter(is_float, results):
            self.largest = float(np.max(abs(result), where=np.isfinite(result), initial=self.largest))
        if op.definition is ad.grad_op and self.visits[op] < VISITS:
            self.visits[op] += 1
            for position, gradient in enumerate(results[-len(operands) :]):
                name = op.regions[0].arguments[position].name or op.operands[position].name
                subject = placed(f"the gradient for {f'%{name}' if name else f'argument {position + 1}'}", op)
                latest = Finding(subject, *self.compare(op, operands, position, gradient))
                earlier = self.findings.get((op, position), latest)
                self.findings[op, position] = max(earlier, latest, key=lambda each: list(Verdict).index(each.verdict))
        return results

    def value(self, op: Op, operands: Sequence[Array]) -> tuple[Array, object]:
        """What the region yields, and the decisions that it made on the way."""
        outer, self.outcome = self.outcome, Outcome()
        try:
            return self.run(op.regions[0], operands)[0], self.outcome.decisions
        except (RunError, Endless):
            return np.asarray(np.nan), None
        finally:
            self.outcome = outer

    def compare(self, op: Op, operands: list[Array], position: int, gradient: Array) -> tuple[Verdict, str]:
        """Along one random direction. Only two step sizes that agree with each other can overrule the gradient."""
        if _is_overridden(op):
            return Verdict.INCONCLUSIVE, "its region stops or replaces a derivative"
        x = operands[position]
        direction = self.random.uniform(0.5, 1, x.shape) * self.random.choice([-1, 1], x.shape) * (abs(x) + 0.01)
        claimed, size = float(np.sum(gradient * direction)), float(np.sum(abs(gradient * direction)))
        # Derivative rules hold constants that are rounded to the program's own types.
        types = {result.dtype for inner in op.regions[0].walk() for result in inner.results if result.dtype.is_float}
        tolerance = max([TOLERANCE, *(8 * float(np.finfo(dtype.numpy).eps) for dtype in types)])
        outer, self.largest = self.largest, 0
        middle, decisions = self.value(op, operands)
        rounding = 1e-14 * (float(np.sum(abs(middle))) + self.largest)
        self.largest = max(outer, self.largest)
        slopes: list[float] = []
        for step in STEPS:
            (above, decided_above), (below, decided_below) = (
                self.value(op, [*operands[:position], np.asarray(x + move * direction), *operands[position + 1 :]])
                for move in (step, -step)
            )
            if not above.shape == middle.shape == below.shape:
                continue
            ahead, behind = float(np.sum(above - middle)) / step, float(np.sum(middle - below)) / step
            slope, noise = (ahead + behind) / 2, rounding / step
            if abs(slope - claimed) <= tolerance * size + min(noise, 1e-6) < math.inf:
                return Verdict.AGREES, ""
            is_smooth = decided_above == decisions == decided_below and abs(ahead - behind) < abs(slope - claimed) / 4
            slopes += [slope] if is_smooth and abs(slope - claimed) > noise else []
        for low, high in pairwise(sorted(slopes)):
            if high - low <= min(abs(low), abs(low - claimed)) / 100 and math.isfinite(claimed):
                return Verdict.DIFFERS, f"its slope along a random line is {claimed:.6g}; differences give {low:.6g}"
        return Verdict.INCONCLUSIVE, "the function is not smooth or not finite at these arguments"
