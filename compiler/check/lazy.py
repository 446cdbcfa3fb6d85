"""A run in which a failure counts only if its op's result is needed, since a pass may drop any other op."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

from tfc.check.runs import Outcome, Run
from tfc.dialects import kernel
from tfc.dialects.core import Array, Op, RunError


class _Missing:
    """Stands for the result of an op that failed. Loops and branches can pass it on, but not look at it."""

    def fail(self, *_: object) -> NoReturn:
        raise RunError("it needs the result of an op that failed")

    __bool__ = __int__ = __getattr__ = fail


_MISSING = _Missing()


class LazyRun(Run):
    def call(self, entry: str, arguments: Sequence[Array]) -> Outcome:
        outcome = super().call(entry, arguments)
        is_whole = not any(isinstance(array, _Missing) for array in outcome.arrays)
        return outcome if is_whole else Outcome(error="a result is that of an op that failed")

    def check_sizes(self, op: Op) -> None:
        """Left to `step`, which can put the failure off."""

    def step(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        only_passes_on = op.regions and not kernel.is_kernel(op)
        try:
            if not only_passes_on and any(self.values[value] is _MISSING for value in op.inputs):
                _MISSING.fail()
            super().check_sizes(op)
            return super().step(op, operands)
        except (RunError, MemoryError, OverflowError):
            if op.has_effects:
                raise
            return [_MISSING] * len(op.results)
