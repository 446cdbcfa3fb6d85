"""A program for this process alone: several objects, which threads compile at once, and arrays that LLVM never sees.

A bundle is the manifest, the objects, the arrays, and a table: where each of those starts, where the last ends, and
the number of objects and of arrays. Only the cache stores one, so its layout may change.
"""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from tfc.backends.llvm.code import Unit
from tfc.backends.llvm.object import parts
from tfc.backends.llvm.object.codegen import compilation
from tfc.backends.llvm.object.manifest import Manifest, sealed
from tfc.backends.llvm.object.services import runtime_objects
from tfc.backends.llvm.runtime.context import PROGRAM
from tfc.dialects.core import Array
from tfc.dialects.core.forking import no_fork
from tfc.dialects.core.weights import immutable


def pack(unit: Unit, manifest: Manifest) -> bytes:
    functions = parts.separable(unit, PROGRAM.name)
    hot, cold = ([name for name in functions if (name in unit.hot) == is_hot] for is_hot in (True, False))
    lots = parts.deal(unit, cold)
    lots[-1].append(PROGRAM.name)
    jobs: list[Callable[[], list[bytes]]] = [
        *(partial(_compile, unit, lot, set(), True) for lot in parts.deal(unit, hot)),
        *(partial(_compile, unit, lot, set(functions), False) for lot in lots),
        runtime_objects,
    ]
    objects = [each for made in _run_on_threads(jobs) for each in made]
    arrays = [_contents(array) for array in unit.arrays.values()]
    head = manifest.encode()
    starts = accumulate(map(len, [*objects, *arrays]), initial=len(head))
    table = np.array([*starts, len(objects), len(arrays)], np.int64)
    return sealed(head, *objects, *arrays, table.tobytes())


def unpack(image: bytes) -> tuple[list[bytes], dict[str, Array]]:
    """The objects of an intact bundle, and its arrays by their symbols."""
    data = np.frombuffer(image, np.uint8)
    objects, arrays = data[-16:].view(np.int64).tolist()
    starts = data[-8 * (objects + arrays + 3) : -16].view(np.int64)
    pieces = [data[start:end] for start, end in pairwise(starts)]
    named = {f"array.{number}": immutable(piece) for number, piece in enumerate(pieces[objects:])}
    return [piece.tobytes() for piece in pieces[:objects]], named


def _contents(array: Array) -> memoryview:
    return np.ascontiguousarray(array, array.dtype.newbyteorder("=")).reshape(-1).view(np.uint8).data


def _compile(unit: Unit, own: Sequence[str], elsewhere: set[str], is_hot: bool) -> list[bytes]:
    with compilation(unit.target) as compiler, compiler.parse(parts.part(unit, own, elsewhere)) as module:
        (compiler.optimise if is_hot else compiler.tidy)(module)
        return [compiler.emit(module)]


def _run_on_threads(jobs: Sequence[Callable[[], list[bytes]]]) -> list[list[bytes]]:
    """A `ThreadPoolExecutor` would refuse work from a thread that outlives the main one."""
    futures = [Future[list[bytes]]() for _ in jobs]
    waiting = deque(zip(jobs, futures))

    def work() -> None:
        while True:
            try:
                job, future = waiting.popleft()
            except IndexError:
                return
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    helpers = [threading.Thread(target=work, name="tfc compiler") for _ in range(min(cores, len(jobs)) - 1)]
    with no_fork:
        try:
            for helper in helpers:
                helper.start()
            work()
        finally:
            waiting.clear()
            for helper in filter(threading.Thread.is_alive, helpers):
                helper.join()
    return [future.result() for future in futures]
