"""Holds every pass, instruction set and thread count against the program as it was written."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tfc.backends.llvm.build import generate
from tfc.backends.llvm.target import host_cpus, runnable_target
from tfc.check.gradients import check_gradients, has_gradients
from tfc.check.kernels import KernelSearch, call_native, compare_bits
from tfc.check.rounding import Allowance, Finding, Verdict
from tfc.check.runs import Lowerings, Outcome, Run
from tfc.dialects.core import Array, CompileError, Module
from tfc.driver.activity import announce
from tfc.driver.pipeline import NATIVE, PASSES, REFERENCE, Pass, run_passes, stages

THREADS = (1, 2, 5)


class Checker:
    """Compiles once, and checks any number of calls."""

    def __init__(
        self,
        module: Module,
        entry: str | None = None,
        passes: Mapping[str, Pass] = PASSES,
        cpus: Sequence[str] = (),
        guard_pages: bool = False,
    ) -> None:
        self.module, self.entry, self.passes = module, module.entry(entry).name, passes
        self.cpus, self.guard_pages = cpus or host_cpus(), guard_pages
        self.stages: list[tuple[str, Module]] = []
        self.breakage: Finding | None = None
        self._images: dict[str, bytes] = {}
        self._lowerings = Lowerings(passes)
        self._real = run_passes(module, ["split-complex"], entry)
        try:
            for _, made in stages(module, NATIVE, entry, passes):
                self.stages.append((self._pass_name(), made))
        except CompileError as error:
            if error.__cause__ is None:
                raise  # The program is refused, which is no fault of the pass.
            self.breakage = Finding(self._pass_name(), Verdict.DIFFERS, str(error))

    def _pass_name(self) -> str:
        return f"pass {len(self.stages) + 1}, '{NATIVE[len(self.stages)]}',"

    def findings(self, arguments: Sequence[Array]) -> Iterator[Finding]:
        """One for each thing checked, in the pipeline's order, as far as the first that differs."""
        for finding in self._findings(arguments):
            yield finding
            if finding.verdict is Verdict.DIFFERS:
                return

    def image(self, cpu: str) -> bytes:
        if cpu not in self._images:
            self._images[cpu] = generate(self.stages[-1][1], runnable_target(cpu), guard_pages=self.guard_pages).image()
        return self._images[cpu]

    def _run(
        self, module: Module, arguments: Sequence[Array], trips: float = math.inf, is_lazy: bool = False
    ) -> Outcome:
        return Run(module, trips, self._lowerings).call(self.entry, arguments, is_lazy)

    def _expected(self, arguments: Sequence[Array]) -> Outcome:
        """What the program gives as written, or without its failures if a pass drops them and nothing needs them."""
        written = self._run(self.module, arguments)
        trips = written.allowed_trips
        outcomes = (self._run(module, arguments, trips) for _, module in self.stages)
        if written.error is None or all(each.error is not None and each.trips <= trips for each in outcomes):
            return written
        needed = self._run(self.module, arguments, is_lazy=True)
        if needed.error is not None and not needed.is_asserted:
            # A run cannot see all that algebra can, such as that only a tensor's size is used.
            needed = self._run(run_passes(self.module, REFERENCE, self.entry), arguments, is_lazy=True)
        return needed if needed.error is None else written

    def _findings(self, arguments: Sequence[Array]) -> Iterator[Finding]:
        announce("running the reference")
        allowance = Allowance(self.module, self.entry, arguments, self._expected(arguments))
        finding, before, may_fail = Finding("", Verdict.AGREES), self.module, allowance.expected.is_lazy
        for subject, module in self.stages:
            if module.entry(self.entry) is not before.entry(self.entry):
                announce(f"running what {subject} made")
                outcome = self._run(module, arguments, allowance.trips)
                if may_fail := may_fail and outcome.error is not None:
                    needed = self._run(module, arguments, allowance.trips, is_lazy=True)
                    outcome = needed if needed.error is None else allowance.expected
                finding = allowance.judge(subject, outcome)
                if finding.verdict is Verdict.DIFFERS and _moves_nans(before, arguments, allowance.expected, outcome):
                    finding = Finding(subject, Verdict.INCONCLUSIVE, "a zero in a gradient meets an infinity or a NaN")
                    allowance = Allowance(module, self.entry, arguments, outcome)
            yield replace(finding, subject=subject)
            before = module
        if self.breakage:
            yield self.breakage
        announce("checking gradients")
        yield from check_gradients(self._real, self.entry, arguments, allowance.trips, self._lowerings)
        for cpu in self.cpus:
            announce(f"running native code for {cpu}")
            yield from self._native(cpu, arguments, allowance)

    def _native(self, cpu: str, arguments: Sequence[Array], allowance: Allowance) -> Iterator[Finding]:
        lowered = self.stages[-1][1]
        alone = call_native(self.image(cpu), THREADS[0], arguments)
        finding = allowance.judge(f"{cpu} code", alone)
        if finding.verdict is Verdict.DIFFERS:
            search = KernelSearch(lowered, allowance.trips, cpu, THREADS[0])
            finding = search.blame(arguments, finding)
        yield finding
        for threads in THREADS[1:]:
            finding = compare_bits(
                f"{cpu} code on {threads} threads", call_native(self.image(cpu), threads, arguments), alone
            )
            if finding.verdict is Verdict.DIFFERS:
                finding = KernelSearch(lowered, allowance.trips, cpu, threads).blame(arguments, finding)
            yield finding


def _moves_nans(before: Module, arguments: Sequence[Array], expected: Outcome, found: Outcome) -> bool:
    """Differentiation skips the products with what it can see is zero, so a pass ahead of it may move a NaN.

    That excuses nothing where all is finite without the pass, as when `select` keeps a NaN out of a gradient.
    """
    is_finite = all(np.isfinite(array).all() for array in (*arguments, *expected.arrays))
    is_moved = any(not np.array_equal(a != a, b != b) for a, b in zip(expected.arrays, found.arrays))
    return has_gradients(before) and not is_finite and is_moved
