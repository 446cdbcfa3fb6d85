"""Times each kernel of a program."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfc.backends.llvm.build import build_executable
from tfc.dialects import kernel, tensor
from tfc.dialects.core import Array, Function, Module, Op, Rewriter
from tfc.driver import pipeline
from tfc.driver.activity import announce
from tfc.lowering.memory.ownership import own
from tfc.program import Program

NANOSECONDS = kernel.TIMINGS.index("nanoseconds")


@dataclass(frozen=True)
class KernelTime:
    """One kernel's figures for one call of the program."""

    source: str
    kernel: str
    runs: int
    seconds: float
    share: float
    gflops: float
    gigabytes_per_second: float


def profile(
    module: Module,
    arguments: Mapping[str, Any],
    entry: str | None = None,
    threads: int | None = None,
    cpu: str | None = None,
    seconds: float = 0.5,
) -> list[KernelTime]:
    """The kernels that ran, slowest first, each with its best time over the calls that fit in `seconds`."""
    lowered = pipeline.run_passes(module, [name for name in pipeline.NATIVE if name not in ("group", "own")], entry)
    timed = own(_with_timings(lowered.entry()))
    announce("generating code")
    program = Program(lambda: build_executable(Module({timed.name: timed}, lowered.variables), threads, cpu))

    def table() -> Any:
        results = program(**arguments)
        return results[-1] if isinstance(results, tuple) else results

    announce("timing the kernels")
    table()  # The first call takes its memory from the system and starts the threads.
    best = undisturbed(table, seconds)
    total = max(best[:, NANOSECONDS].sum(), 1)
    times = [
        KernelTime(
            str(op.location),
            _describe(op),
            int(runs),
            took / 1e9,
            took / total,
            done / max(took, 1),
            moved / max(took, 1),
        )
        for op, (runs, took, done, moved) in zip(_kernels(timed), best.tolist())
        if runs
    ]
    return sorted(times, key=lambda each: -each.seconds)


def undisturbed(call: Callable[[], Array], seconds: float) -> Array:
    """Each kernel's row from the call in which it was quickest, since other work can only slow it down.

    A long kernel is interrupted in every call. So the times shrink to what the calling thread really ran for.
    """
    deadline, start = time.perf_counter() + seconds, time.thread_time_ns()
    best, calls = call().astype(np.float64), 1
    while time.perf_counter() < deadline:
        table, calls = call(), calls + 1
        # With random numbers or state, a kernel may run in some calls alone.
        is_better = (table[:, NANOSECONDS] < best[:, NANOSECONDS]) | ~best.any(axis=1)
        best = np.where((is_better & table.any(axis=1))[:, None], table, best)
    running, timed = (time.thread_time_ns() - start) / calls, best[:, NANOSECONDS].sum()
    if 0 < running < timed:
        best[:, NANOSECONDS] *= running / timed
    return best


def _kernels(function: Function) -> list[Op]:
    return list(kernel.launches(function.body))


def _describe(op: Op) -> str:
    """Such as `add[N,128] exp sub`: how it combines, its extents, and its costliest arithmetic first."""
    combine = op.attrs.get("combine", [kernel.DOT])
    ways = ["update", combine] if isinstance(combine, str) else sorted(set(combine) - {"set"}) or ["map"]
    inside = [inner.definition for region in op.regions for inner in region.ops]
    costs = {each.name.removeprefix("tensor."): each.cost for each in inside if isinstance(each, tensor.Elementwise)}
    extents = ",".join(map(str, op.attrs["extents"] + op.attrs.get("summed", ())))
    return " ".join([f"{'+'.join(ways)}[{extents}]", *sorted(costs, key=lambda name: -costs[name])[:4]])


def _with_timings(function: Function) -> Function:
    rewriter = Rewriter()
    copy = rewriter.function(function)
    (table,) = rewriter.builder.emit(kernel.timings, (), {"count": len(_kernels(copy))})
    return rewriter.builder.finish(
        copy.name, copy.argument_names, [*copy.result_names, "timings"], [*copy.body.results, table]
    )
