"""The generated scheduler, which shares a group of kernels out among threads.

One task takes a block of rows through all the kernels while it is in the cache, and threads meet once for the group.
With too few rows for that, the kernels run one by one, each cut by its own rows or along a second axis.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tfc.backends.llvm.code import Code, Int, Reg, Unit, literal, word
from tfc.backends.llvm.kernels.frame import WHOLE, Header
from tfc.lowering import tuning

LAUNCH, RUN_BLOCK = "@launch", "@launch.block"
SUCCESS = literal("i32", 0)


class Cut(NamedTuple):
    """What decides how rows are cut into blocks."""

    rows: Int
    work: Int
    grain: Int
    """How many rows a block should have."""
    least: Int
    """With fewer rows than this for each thread, the rows are not shared out."""

    def threads(self, code: Code, worker: Reg) -> Reg:
        wanted = code.max(code.div(self.work, tuning.MIN_PARALLEL_WORK // 2), 1)
        return word(code.min(code.call("i64", "@rt.threads", worker), wanted))

    def has_rows_for(self, code: Code, threads: Reg) -> Reg:
        is_enough = code.compare("sge", word(self.rows), word(code.mul(threads, self.least)))
        is_shared = code.binary("and", is_enough, _divides_well(code, self.rows, threads))
        return code.binary("or", is_shared, code.compare("eq", threads, 1))

    def pieces(self, code: Code, threads: Reg) -> Int:
        """How many tasks the work is worth."""
        return code.mul(
            code.div_up(code.min(code.div_up(self.work, tuning.BLOCK_WORK), tuning.MAX_BLOCKS), threads), threads
        )

    def blocks(self, code: Code, threads: Reg) -> Int:
        most = code.mul(code.max(code.div(self.rows, code.mul(self.grain, threads)), 1), threads)
        return code.min(self.pieces(code, threads), most)


def _divides_well(code: Code, pieces: Int, threads: Reg) -> Reg:
    is_exact = code.compare("eq", word(code.rem(pieces, threads)), 0)
    return code.binary(
        "or", is_exact, code.compare("sge", word(pieces), word(code.mul(threads, tuning.MIN_UNEVEN_PIECES)))
    )


def launch(code: Code, worker: Reg, frames: Reg, count: Int, cut: Cut) -> Reg:
    """Runs `count` kernels, whose frames lie end to end, and gives the status."""
    if LAUNCH not in code.unit.definitions:
        _define_launch(code.unit)
    return code.call("i32", LAUNCH, worker, frames, count, *cut)


def header(code: Code, frame: Reg, field: Header) -> Reg:
    return code.load("ptr" if field is Header.FUNCTION else "i64", code.offset(frame, "i64", int(field)))


def next_frame(code: Code, frame: Reg) -> Reg:
    return code.offset(frame, "i64", header(code, frame, Header.WORDS))


def return_failure(code: Code, status: Reg) -> None:
    code.return_if(code.compare("ne", status, 0), status)


def _each_frame(code: Code, frames: Reg, count: Reg, run: Callable[[Reg], Reg]) -> None:
    def one(_: Reg, frame: Reg) -> list[Reg]:
        return_failure(code, run(frame))
        return [next_frame(code, frame)]

    code.loop(0, count, one, [frames])


def run_block(
    code: Code, worker: Reg, frames: Reg, count: Int, rows: Sequence[Int], share: Sequence[Int] = (0, WHOLE)
) -> Reg:
    """Takes one range of rows through the kernels, and gives the status."""
    if RUN_BLOCK not in code.unit.definitions:
        _define_run_block(code.unit)
    return code.call("i32", RUN_BLOCK, worker, frames, count, *rows, *share)


def _define_run_block(unit: Unit) -> None:
    code = Code(unit, "i32")
    worker, frames = code.parameter("ptr"), code.parameter("ptr")
    count, first, end, *share = (code.parameter("i64") for _ in range(5))

    def run(frame: Reg) -> Reg:
        scale = header(code, frame, Header.SCALE)
        rows = code.mul(first, scale), code.mul(end, scale)
        return code.call("i32", header(code, frame, Header.FUNCTION), worker, frame, *rows, *share)

    _each_frame(code, frames, count, run)
    code.do(f"ret {SUCCESS}")
    unit.add(code, RUN_BLOCK, "noinline")


def launch_alone(code: Code, worker: Reg, frame: Reg, rows: Int) -> Reg:
    """Runs one kernel of a group by itself, in its own rows."""
    own = code.mul(rows, header(code, frame, Header.SCALE))
    code.store(1, code.offset(frame, "i64", int(Header.SCALE)))
    cut = Cut(own, *(header(code, frame, field) for field in (Header.WORK, Header.GRAIN, Header.LEAST)))
    return launch(code, worker, frame, 1, cut)


def block_bounds(code: Code, rows: Int, block: Int, blocks: Int) -> list[Int]:
    """Tall blocks start at a multiple of a tile's height, so that only the last has a ragged tile."""
    is_tall = code.compare("sge", word(rows), word(code.mul(blocks, tuning.ALIGNED_ROWS * tuning.MIN_ALIGNED_PIECES)))

    def bound(number: Int) -> Int:
        even = code.div(code.mul(rows, number), blocks)
        aligned = code.min(
            code.mul(code.div(code.add(even, tuning.ALIGNED_ROWS // 2), tuning.ALIGNED_ROWS), tuning.ALIGNED_ROWS), rows
        )
        return code.select(code.binary("and", is_tall, code.compare("slt", word(even), rows)), word(aligned), even)

    return [bound(block), bound(code.add(block, 1))]


def _define_task(unit: Unit) -> Reg:
    """The job is five words: the frames, their count, the rows, and how many blocks and shares to cut them into."""
    code = Code(unit, "i32")
    worker, job, index = code.parameter("ptr"), code.parameter("ptr"), code.parameter("i64")
    frames = code.load("ptr", job)
    count, rows, blocks, shares = (code.load("i64", code.offset(job, "i64", position)) for position in range(1, 5))
    block, share = code.div(index, shares), code.rem(index, shares)
    fractions = [code.div_up(code.mul(WHOLE, code.add(share, end)), shares) for end in (0, 1)]
    code.do(f"ret {run_block(code, worker, frames, count, block_bounds(code, rows, block, blocks), fractions)}")
    return unit.add(code, "@launch.task")


def _define_launch(unit: Unit) -> None:
    unit.definitions[LAUNCH] = ""
    code = Code(unit, "i32")
    worker, frames, count = code.parameter("ptr"), code.parameter("ptr"), code.parameter("i64")
    cut = Cut(*(code.parameter("i64") for _ in Cut._fields))
    is_light = code.compare("ult", word(cut.work), tuning.MIN_PARALLEL_WORK)
    code.return_if(is_light, lambda: run_block(code, worker, frames, count, [0, cut.rows]))

    def one_by_one() -> Reg:
        _each_frame(code, frames, count, lambda frame: launch_alone(code, worker, frame, cut.rows))
        return SUCCESS

    threads = cut.threads(code, worker)
    by_rows = cut.has_rows_for(code, threads)
    is_group = code.binary(
        "or", code.compare("sgt", count, 1), code.compare("ne", header(code, frames, Header.SCALE), 1)
    )
    code.return_if(code.select(by_rows, literal("i1", 0), is_group), one_by_one)

    def cut_columns() -> list[Reg]:
        shares = word(code.max(code.min(cut.pieces(code, threads), header(code, frames, Header.COLUMNS)), 1))
        halves = word(code.max(code.min(cut.rows, threads), 1))
        return [code.select(_divides_well(code, shares, threads), word(1), halves), shares]

    blocks, shares = code.choose(by_rows, lambda: [word(cut.blocks(code, threads)), word(1)], cut_columns)
    job = code.stack("i64", 5)
    for position, value in enumerate([frames, count, cut.rows, blocks, shares]):
        code.store(value, code.offset(job, "i64", position))
    code.do(f"ret {code.call('i32', '@rt.parallel', worker, _define_task(unit), job, code.mul(blocks, shares))}")
    unit.add(code, LAUNCH, "noinline")
