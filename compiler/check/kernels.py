"""Runs native code, and traces a wrong result to one kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfc.backends.llvm.build import generate
from tfc.backends.llvm.host.executable import NativeExecutable
from tfc.backends.llvm.target import runnable_target
from tfc.check.rounding import Allowance, Finding, Verdict, placed
from tfc.check.runs import Outcome, Run, outline, real_view
from tfc.dialects import kernel
from tfc.dialects.core import Array, Module, Op, RunError
from tfc.dialects.core.types import number_kind
from tfc.lowering.memory.ownership import own
from tfc.lowering.schedule import group_kernels, unschedule


def call_native(image: bytes, threads: int, arguments: Sequence[Array]) -> Outcome:
    executable = NativeExecutable(image, threads)
    try:
        results = executable.run([np.array(argument, order="C") for argument in arguments])
    except RunError as error:
        return Outcome(error=str(error).partition("\n")[0])
    variables = [executable.get_variable(variable.name) for variable in executable.signature.variables]
    return Outcome([*map(real_view, (*results, *variables))])


def compare_bits(subject: str, found: Outcome, alone: Outcome) -> Finding:
    def bits(outcome: Outcome) -> object:
        # Which NaN an op passes on is the CPU's choice.
        arrays = (
            np.where(array != array, np.nan, array) if number_kind(array.dtype) == "f" else array
            for array in outcome.arrays
        )
        return outcome.error, [(array.shape, array.tobytes()) for array in arrays]

    if bits(found) == bits(alone):
        return Finding(subject, Verdict.AGREES)
    return Finding(subject, Verdict.DIFFERS, found.error or "the bits are not those that one thread gives")


class KernelSearch(Run):
    """Runs each kernel natively by itself, on the reference's values, until one is wrong."""

    VISITS = 4

    def __init__(self, module: Module, trips: float, cpu: str, threads: int) -> None:
        # A kernel that runs alone must not write over its inputs.
        unowned = group_kernels(unschedule(module.entry()))
        super().__init__(module := Module({unowned.name: unowned}, module.variables), trips)
        self.cpu, self.threads = cpu, threads
        self.compiled: dict[Op, tuple[Module, bytes]] = {}
        self.launches = {op for op in module.entry().body.walk() if kernel.members(op)}
        """A group is tried after its kernels."""
        self.visits: dict[Op, int] = {}
        self.culprit: Finding | None = None

    def blame(self, arguments: Sequence[Array], whole: Finding) -> Finding:
        self.call(self.module.entry().name, arguments)
        if self.culprit:
            return Finding(whole.subject, whole.verdict, f"{whole.detail}\nthe first wrong kernel: {self.culprit}")
        return Finding(whole.subject, whole.verdict, f"{whole.detail}\nno kernel is wrong when it runs alone")

    def step(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        results = super().step(op, operands)
        if op in self.launches and not self.culprit and self.visits.setdefault(op, 0) < self.VISITS:
            self.visits[op] += 1
            finding = self.alone(op, results)
            self.culprit = finding if finding.verdict is Verdict.DIFFERS else None
        return results

    def alone(self, op: Op, results: Sequence[Array]) -> Finding:
        if op not in self.compiled:
            module = Module({"main": outline(op)})
            owned = Module({"main": own(module.entry())})
            self.compiled[op] = module, generate(owned, runnable_target(self.cpu)).image()
        (module, image), inputs = self.compiled[op], [self.values[value] for value in op.inputs]
        names = dict.fromkeys(inner.name.partition(".")[2] for region in op.regions for inner in region.ops)
        subject = placed(f"{op.name} ({', '.join(names)})", op)
        if self.threads > 1:
            return compare_bits(subject, call_native(image, self.threads, inputs), call_native(image, 1, inputs))
        return Allowance(module, "main", inputs, Outcome(list(results))).judge(subject, call_native(image, 1, inputs))
