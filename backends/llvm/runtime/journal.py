"""What a call has overwritten in its variables, so that a failure can put it back.

The journal is a chain of blocks, the latest first. Each holds an `Entry` and then its runs: an address, followed by
the bytes that were there, padded to a whole word.
"""

from __future__ import annotations

from tfc.backends.llvm.code import NULL, Code, Int, Reg
from tfc.backends.llvm.runtime import heap
from tfc.backends.llvm.runtime.layout import WORD, Entry, Worker
from tfc.backends.llvm.runtime.routine import HOT, Steps, routine


def run_stride(code: Code, run_bytes: Int) -> Int:
    return code.mul(code.add(code.div_up(run_bytes, WORD), 1), WORD)


@routine("void", "ptr", "ptr", "i64", "i64", kind=HOT)
def remember(code: Steps, worker: Reg, block: Reg, runs: Reg, run_bytes: Reg) -> None:
    """Adds a block whose runs are filled in."""
    code.put(block, Entry.EARLIER, code.get(worker, Worker.JOURNAL))
    code.put(block, Entry.RUNS, runs)
    code.put(block, Entry.RUN_BYTES, run_bytes)
    code.put(worker, Worker.JOURNAL, block)


@routine("void", "ptr")
def undo(code: Steps, worker: Reg) -> None:
    """Puts everything back. The blocks are left for the sweep that follows a failure."""

    def restore(block: Reg) -> list[Reg]:
        size, first = code.get(block, Entry.RUN_BYTES), code.offset(block, "i8", Entry.SIZE)

        def one_run(number: Reg) -> None:
            run = code.offset(first, "i8", code.mul(number, run_stride(code, size)))
            code.copy(code.load("ptr", run), code.offset(run, "i8", WORD), size)

        code.each(0, code.get(block, Entry.RUNS), one_run)
        return [code.get(block, Entry.EARLIER)]

    code.repeat([_detach(code, worker)], code.is_set, restore)


@routine("void", "ptr")
def forget(code: Steps, worker: Reg) -> None:
    def drop(block: Reg) -> list[Reg]:
        earlier = code.get(block, Entry.EARLIER)
        heap.free(code, worker, block)
        return [earlier]

    code.repeat([_detach(code, worker)], code.is_set, drop)


def _detach(code: Steps, worker: Reg) -> Reg:
    latest = code.get(worker, Worker.JOURNAL)
    code.put(worker, Worker.JOURNAL, NULL)
    return latest
