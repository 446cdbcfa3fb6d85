"""A run that rounds as badly as a correct compilation might, to see how far that moves the results."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from tfc.check.runs import Outcome, WatchedRun, is_float
from tfc.dialects import kernel, tensor
from tfc.dialects.core import Array, Module, Op, Region, product
from tfc.dialects.core.types import float_limits
from tfc.dialects.tensor import functions
from tfc.lowering import tuning
from tfc.lowering.loops.analysis import loops_in
from tfc.lowering.raising.reductions import find_reductions

APPROXIMATE = {op for op in vars(functions).values() if isinstance(op, tensor.Elementwise)} - {tensor.sqrt}
ROUNDING = {tensor.add, tensor.sub, tensor.mul, tensor.div, tensor.scale, tensor.sqrt, tensor.mod, tensor.cast}
WILD = (math.inf, 1, math.nan)
HEADROOM = 16
"""Terms that rounding has robbed of all their digits may be this much larger in another run."""
MIXER = np.uint64(0x9E3779B97F4A7C15)


def combines(op: Op) -> tuple[str, ...]:
    """How each result gathers many values into one, in an order that a backend may choose."""
    if isinstance(op.definition, tensor.Reduction):
        return (op.definition.combine,)
    how = "add" if op.definition is tensor.contract else op.attrs.get("combine", "set")
    return how if isinstance(how, tuple) else (how,)


def _epsilons(op: Op, terms: float) -> float:
    """How far to move a sum. Errors mostly cancel, but those of equal terms add up along a product's running sum."""
    is_product = op.definition is tensor.contract or kernel.DOT in combines(op)
    return 2 + max(math.sqrt(terms) / 4, min(terms, tuning.PANEL_DEPTH) / 16 if is_product else 0)


class JitteredRun(WatchedRun):
    """Moves each result that is not defined to the bit, and each that is rounded from one. It takes primitives.

    Runs with the same seed and opposite directions move every value opposite ways, so one of them flips a near tie.
    With `is_loose`, no rounded result counts as defined to the bit.
    """

    def __init__(self, module: Module, trips: float, is_loose: bool, seed: int, direction: int) -> None:
        super().__init__(module, trips)
        self.is_loose, self.seed, self.direction = is_loose, seed, direction
        self.random = np.random.default_rng(seed)
        self.inexact: WeakValueDictionary[int, Array] = WeakValueDictionary()
        self.yielded: dict[Region, Sequence[Any]] = {}
        loops = (loop for function in module.functions.values() for loop in loops_in(function.body) if loop.bounds)
        self.running = {op for loop in loops for each in find_reductions(loop).values() for op in each.steps}
        """The steps of the sums and products that loops carry, whose trips may be taken in any order."""

    def run(self, region: Region, arguments: Sequence[Any]) -> list[Any]:
        return list(self.yielded[region]) if region in self.yielded else super().run(region, arguments)

    def step(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        results = super().step(op, operands)
        if (op.regions and op.definition not in (kernel.make, kernel.update)) or not any(map(is_float, results)):
            return results
        is_inexact = self.is_loose or op in self.running or any(id(operand) in self.inexact for operand in operands)
        if op.definition in APPROXIMATE or (is_inexact and op.definition in ROUNDING):
            results, is_inexact = [self.nudge(results[0], 3 if op.definition in APPROXIMATE else 1)], True
        elif set(combines(op)) != {"set"}:
            results, is_inexact = [self.reorder(op, operands, at, each) for at, each in enumerate(results)], True
        if is_inexact:
            self.inexact.update({id(result): result for result in results if is_float(result)})
        return results

    def nudge(self, x: Array, epsilons: int) -> Array:
        """Equal numbers move alike, as they do in a real function: ties stay ties, and errors add up."""
        mixed = (x.view(f"u{x.itemsize}").astype(np.uint64) + np.uint64(self.seed)) * MIXER
        mixed = (mixed ^ mixed >> np.uint64(29)) * MIXER
        return self.move(x, epsilons * np.abs(np.nan_to_num(x, posinf=0, neginf=0), dtype=np.float64), mixed / 2.0**64)

    def move(self, x: Array, magnitude: Array, chance: Any) -> Array:
        """x moved by between a half and the whole of `magnitude` epsilons, the way that `chance` says."""
        info = float_limits(x.dtype)
        reach = magnitude * float(info.eps) + float(info.smallest_subnormal)
        moved = x + self.direction * reach * np.where(chance < 0.5, chance - 1, chance)
        if self.seed % 2 and self.direction < 0:
            # Where the sign is in doubt, both ends may saturate a later function that 0 does not.
            moved = np.where(reach > abs(x), 0, moved)
        result: Array = np.where(magnitude == 0, x, moved).astype(x.dtype)
        return result

    def reorder(self, op: Op, operands: list[Any], position: int, x: Array) -> Array:
        how = combines(op)[position]
        if how == "set" or not is_float(x) or not x.size:
            return x
        chance = self.random.random(x.shape)
        x = np.where(x == 0, np.copysign(x, self.direction * (chance - 0.5)), x).astype(x.dtype)
        if how in ("max", "min"):
            return x

        def redo(low: float, high: float) -> Array:
            return np.asarray(self.on_magnitudes(op, operands, low, high)[position], np.float64)

        if how == "mul":
            magnitude = np.abs(np.nan_to_num(x, posinf=0, neginf=0), dtype=np.float64)
            is_unstable = np.isinf(redo(1, math.inf)) | (redo(0, 1) < float_limits(x.dtype).tiny)
        else:
            magnitude = redo(0, math.inf)
            is_unstable = np.isinf(magnitude)
            if magnitude.max() > float(float_limits(x.dtype).max) / HEADROOM:
                self.outcome.overflowing = self.outcome.overflowing or op
        moved = self.move(x, magnitude * _epsilons(op, self.terms(op, operands) / x.size), chance)
        # Where some order overflows or underflows on the way, any result may come.
        return np.where(is_unstable, self.direction * WILD[self.seed % len(WILD)], moved).astype(x.dtype)

    def on_magnitudes(self, op: Op, operands: list[Any], low: float, high: float) -> Sequence[Any]:
        """The op again, on the clipped magnitudes of its terms. Zeros, infinities and NaNs are exact, and drop out."""
        neutral = int("mul" in combines(op))

        def magnitude(x: Any) -> Any:
            if not is_float(x):
                return x
            return np.where(np.isfinite(x) & (x != 0), np.clip(np.abs(x), low, high), neutral).astype(x.dtype)

        self.yielded = {body: [magnitude(self.values.get(value)) for value in body.results] for body in op.regions}
        results = super().step(op, list(map(magnitude, operands)))
        self.yielded = {}
        return results

    def terms(self, op: Op, operands: list[Any]) -> int:
        """How many values the op combines, over all of its result."""
        if kernel.is_kernel(op):
            return int(self.size(product(op.attrs["extents"])))
        if op.definition is tensor.contract:
            labels = op.attrs["spec"].replace(",", "")
            return math.prod(dict(zip(labels, operands[0].shape + operands[1].shape)).values())
        return int(sum(operand.size for operand in operands[:2]))


class GuidedRun(JitteredRun):
    """Decides on the operands that a plain run had, plus `lean` times what the jitter has added to them.

    A lean of 0 keeps ties, which jitter breaks, and so shows the rounding of what follows them. A lean of -1 reaches
    a step that jitter only moves away from, as at the peak of a sine.
    """

    def __init__(
        self, module: Module, trips: float, is_loose: bool, seed: int, direction: int, plain: Outcome, lean: int
    ) -> None:
        super().__init__(module, trips, is_loose, seed, direction)
        self.script, self.lean = iter(plain.decisions), lean

    def decide(self, op: Op, operands: list[Array]) -> Sequence[Array]:
        scripted = next(self.script, None)
        grounds = scripted.operands if scripted and scripted.op is op else ()
        if grounds and all(x.shape == plain.shape for x, plain in zip(operands, grounds)):
            shifts = [self.lean * (x - plain) for x, plain in zip(operands, grounds)]
            operands = [np.where(abs(shift) > 0, plain + shift, plain) for plain, shift in zip(grounds, shifts)]
        return super().decide(op, operands)
