"""Tells a wrong result from one that rounding explains."""

from __future__ import annotations

import enum
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import product, zip_longest

import numpy as np

from tfc.check.jitter import GuidedRun, JitteredRun
from tfc.check.runs import Outcome, Run, WatchedRun, WideRun, is_float
from tfc.dialects.core import Array, Module, Op, Value
from tfc.dialects.core.types import float_limits
from tfc.driver.pipeline import REFERENCE, run_passes
from tfc.lowering.complex import computes_complex

MARGIN = 8
"""A result may be this many times as far from the reference as any probe went."""
PROBE_PAIRS = 24
"""Two moves of an element cancel in about half of the probes. Of a million elements, few are then left unmoved."""
GUIDED_PAIRS = 2
FAILURE = -1
"""Among the positions of a call's arrays, this one stands for whether the call fails."""


class Verdict(enum.Enum):
    AGREES = "agrees"
    INCONCLUSIVE = "is inconclusive"
    DIFFERS = "differs"


@dataclass(frozen=True)
class Finding:
    subject: str
    verdict: Verdict
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.subject} {self.verdict.value}{': ' if self.detail else ''}{self.detail}"


def placed(text: str, op: Op) -> str:
    return f"{text} at {op.location}" if str(op.location) else text


def distance(first: Array, second: Array) -> Array:
    """How far apart the elements are. NaN matches NaN alone, and unequal integers are at least 1 apart."""
    with np.errstate(all="ignore"):
        gap = np.nan_to_num(np.abs(first.astype(np.float64) - second), nan=np.inf, posinf=np.inf)
    same = (first == second) | ((first != first) & (second != second))
    return np.where(same, 0, gap if is_float(first) else np.maximum(gap, 1))


def _form(outcome: Outcome) -> object:
    return outcome.error is None, [array.shape for array in outcome.arrays]


class Allowance:
    """What a call should give, and how far rounding can take each element from that.

    The reach comes from probes: a run in f64, and runs with jitter. They are made only as they are needed.
    """

    def __init__(self, module: Module, entry: str, arguments: Sequence[Array], expected: Outcome) -> None:
        self.module, self.entry, self.arguments, self.expected = module, entry, arguments, expected
        self.names = [*module.entry(entry).result_names, *module.variables]
        self.trips = expected.allowed_trips
        self.reach = [np.zeros(array.shape) for array in expected.arrays]
        self.flipped: Op | None = None
        self.steered: set[int] = set()
        """The positions of the arrays that depend on a flipped scalar or integer."""
        self.overflowing: Op | None = None
        self.is_form_unstable = False
        self._probes = self._probe()

    def judge(self, subject: str, found: Outcome) -> Finding:
        while fault := self._fault(found):
            if self.is_form_unstable or not next(self._probes, False):
                break
        if fault and self.overflowing and not self._fault(found, self.steered, is_finite_only=True):
            cause = placed(f"{self.overflowing.name} may overflow", self.overflowing)
            return Finding(subject, Verdict.INCONCLUSIVE, cause)
        if fault and not self.is_form_unstable and (unexplained := self._fault(found, self.steered)):
            return Finding(subject, Verdict.DIFFERS, unexplained)
        if self.flipped and (fault or not all(map(_is_near, found.arrays, self.expected.arrays))):
            return Finding(subject, Verdict.INCONCLUSIVE, placed(f"rounding flips {self.flipped.name}", self.flipped))
        return Finding(subject, Verdict.INCONCLUSIVE if fault else Verdict.AGREES, fault)

    def _fault(self, found: Outcome, excused: Container[int] = (), is_finite_only: bool = False) -> str:
        if FAILURE in excused and (found.error is None) != (self.expected.error is None):
            return ""
        if found.error is not None and self.expected.error is None:
            return f"it fails where the reference does not: {found.error}"
        if found.error is None and self.expected.error is not None:
            return f"it gives results where the reference fails: {self.expected.error}"
        compared = zip(self.names, found.arrays, self.expected.arrays, self.reach)
        for name, array, wanted, reach in (each for position, each in enumerate(compared) if position not in excused):
            if (array.dtype, array.shape) != (wanted.dtype, wanted.shape):
                return f"'{name}' is {array.dtype}{list(array.shape)}, expected {wanted.dtype}{list(wanted.shape)}"
            if np.array_equal(array, wanted):
                continue
            with np.errstate(over="ignore"):
                allowed = MARGIN * reach + _last_places(wanted)
            counted = np.isfinite(array) & np.isfinite(wanted) if is_finite_only else True
            if (wrong := (distance(array, wanted) > allowed) & counted).any():
                at = tuple(np.argwhere(wrong)[0].tolist())
                slack = f" ± {allowed[at]:.2g}" if allowed[at] else ""
                count = f" ({wrong.sum()} of {wrong.size} elements differ)" if at else ""
                return f"'{name}'{list(at) if at else ''} is {array[at]!s}, expected {wanted[at]!s}{slack}{count}"
        return ""

    def _probe(self) -> Iterator[bool]:
        """Probes are measured from a plain run of the same primitives, so a wrong expansion widens nothing."""
        module = run_passes(self.module, ["split-complex", *REFERENCE, "expand", "accumulate"], self.entry)
        # The reference has its own formulas for complex arithmetic, which round in other places.
        is_loose = computes_complex(self.module.entry(self.entry))
        plain = self._call(WatchedRun(module, self.trips))
        self._widen(module, plain, self._call(WideRun(module, self.trips)))
        yield True
        for seed in range(PROBE_PAIRS):
            for direction in (1, -1):
                self._widen(module, plain, self._call(JitteredRun(module, self.trips, is_loose, seed, direction)))
            yield True
        for lean, seed, direction in product((0, -1), range(GUIDED_PAIRS if plain.decisions else 0), (1, -1)):
            self._widen(
                module, plain, self._call(GuidedRun(module, self.trips, is_loose, seed, direction, plain, lean))
            )
            yield True

    def _call(self, probe: Run) -> Outcome:
        return probe.call(self.entry, self.arguments, self.expected.is_lazy)

    def _widen(self, module: Module, plain: Outcome, probe: Outcome) -> None:
        flips = _flips(plain, probe)
        self.flipped = max(filter(None, (self.flipped, *flips)), key=_steers, default=None)
        self.steered |= _dependents(module, self.entry, set(filter(_steers, flips)))
        self.overflowing = self.overflowing or probe.overflowing
        if _form(probe) != _form(plain):
            self.is_form_unstable = True
        elif _form(plain) == _form(self.expected):
            self.reach = list(map(np.maximum, self.reach, map(distance, plain.arrays, probe.arrays)))


def _flips(plain: Outcome, probe: Outcome) -> list[Op]:
    """The decisions that went another way."""
    return [ours.op for ours, theirs in zip_longest(plain.decisions, probe.decisions) if ours and ours != theirs]


def _steers(decision: Op) -> bool:
    """A scalar or an integer picks a branch, a trip count or an index, and the probes see only a few of the ways on."""
    return not decision.result.rank or decision.result.dtype.numpy.kind in "iu"


def _dependents(module: Module, entry: str, causes: set[Op]) -> set[int]:
    """The positions of the results and variables that these ops can change. A loop or branch counts as a whole."""
    body, changed, positions = module.entry(entry).body, set[Value](), set[int]()
    for op in body.ops:
        parts = [op, *(inner for region in op.regions for inner in region.walk())]
        if not causes.isdisjoint(parts) or not changed.isdisjoint(op.inputs):
            changed.update(op.results)
            written = {part.attrs.get("variable") for part in parts}
            positions.update(at for at, name in enumerate(module.variables, len(body.results)) if name in written)
            positions.update([FAILURE] if op.can_fail or op.has_effects else [])
    return positions | {at for at, result in enumerate(body.results) if result in changed}


def _last_places(array: Array) -> Array | int:
    if not is_float(array):
        return 0
    info, sizes = float_limits(array.dtype), np.abs(np.nan_to_num(array, posinf=0, neginf=0), dtype=np.float64)
    return np.asarray(4 * (float(info.eps) * sizes + float(info.smallest_subnormal)))


def _is_near(found: Array, wanted: Array) -> bool:
    """Whether half the digits agree, so that no flipped decision matters."""
    share = float(float_limits(wanted.dtype).eps) ** 0.5 if is_float(wanted) else 0
    largest = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
    return bool((distance(found, wanted) <= share * largest).all())
