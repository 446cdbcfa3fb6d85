"""The generated scheduler, which shares a group of kernels out among threads.

The kernels of a group have the same rows, and each reads only its own rows of the others' results. So one task takes a
block of rows through all of them while it is in the cache, and threads meet once for the group. With too few rows
for that, the kernels run one by one, cut along their second axis.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tfc.backends.llvm.code import Code, Int, Reg, Unit, literal, word
from tfc.backends.llvm.kernels import tuning
from tfc.backends.llvm.kernels.frame import WHOLE, Header

LAUNCH = "@launch"


def launch(code: Code, worker: Reg, frames: Reg, count: int, rows: Int, work: Int, grain: int) -> Reg:
    """Runs `count` kernels, whose frames lie end to end, and gives the status."""
    if LAUNCH not in code.unit.definitions:
        _define_launch(code.unit)
    return code.call("i32", LAUNCH, worker, frames, count, rows, work, grain)


def _field(code: Code, frame: Reg, field: Header) -> Reg:
    return code.load("ptr" if field is Header.FUNCTION else "i64", code.offset(frame, "i64", int(field)))


def _each_frame(code: Code, frames: Reg, count: Reg, run: Callable[[Reg], Reg]) -> None:
    def one(_: Reg, frame: Reg) -> list[Reg]:
        status = run(frame)
        code.return_if(code.compare("ne", status, 0), status)
        return [code.offset(frame, "i64", _field(code, frame, Header.WORDS))]

    code.loop(0, count, one, [frames])


def _run_block(code: Code, worker: Reg, frames: Reg, count: Reg, block: Sequence[Int]) -> None:
    _each_frame(
        code, frames, count, lambda frame: code.call("i32", _field(code, frame, Header.FUNCTION), worker, frame, *block)
    )


def _define_task(unit: Unit) -> Reg:
    """The job is five words: the frames, their count, the rows, and how many blocks and shares to cut them into."""
    code = Code(unit, "i32")
    worker, job, index = code.parameter("ptr"), code.parameter("ptr"), code.parameter("i64")
    frames = code.load("ptr", job)
    count, rows, blocks, shares = (code.load("i64", code.offset(job, "i64", position)) for position in range(1, 5))
    block, share = code.div(index, shares), code.rem(index, shares)
    bounds = [code.div(code.mul(rows, code.add(block, end)), blocks) for end in (0, 1)]
    fractions = [code.div_up(code.mul(WHOLE, code.add(share, end)), shares) for end in (0, 1)]
    _run_block(code, worker, frames, count, [*bounds, *fractions])
    code.do("ret i32 0")
    return unit.add(code, "@launch.task")


def _define_launch(unit: Unit) -> None:
    code, success = Code(unit, "i32"), literal("i32", 0)
    worker, frames = code.parameter("ptr"), code.parameter("ptr")
    count, rows, work, grain = (code.parameter("i64") for _ in range(4))

    def finish_if(condition: Reg, last: Callable[[], None]) -> None:
        with code.when(condition):
            last()
            code.return_if(literal("i1", 1), success)

    def divides_well(pieces: Int, threads: Reg) -> Reg:
        is_exact = code.compare("eq", word(code.rem(pieces, threads)), 0)
        return code.binary("or", is_exact, code.compare("sge", word(pieces), word(code.mul(threads, 3))))

    def launch_alone(frame: Reg) -> Reg:
        return code.call(
            "i32", LAUNCH, worker, frame, 1, rows, *(_field(code, frame, at) for at in (Header.WORK, Header.GRAIN))
        )

    is_light = code.compare("ult", work, tuning.MIN_PARALLEL_WORK)
    finish_if(is_light, lambda: _run_block(code, worker, frames, count, [0, rows, 0, WHOLE]))

    available = code.call("i64", "@rt.threads", worker)
    threads = word(code.min(available, code.div(work, tuning.MIN_PARALLEL_WORK // 2)))
    least = code.select(code.compare("sgt", grain, 1), word(tuning.MIN_TILED_ROWS), 1)
    has_rows = code.binary(
        "and", code.compare("sge", rows, word(code.mul(threads, least))), divides_well(rows, threads)
    )
    by_rows = code.binary("and", has_rows, code.compare("ne", grain, 0))
    is_group = code.compare("sgt", count, 1)
    finish_if(code.select(by_rows, literal("i1", 0), is_group), lambda: _each_frame(code, frames, count, launch_alone))

    wanted = code.mul(code.div_up(code.min(code.div_up(work, tuning.BLOCK_WORK), tuning.MAX_BLOCKS), threads), threads)

    def cut_rows() -> list[Reg]:
        most = code.mul(code.max(code.div(rows, code.mul(grain, threads)), 1), threads)
        return [word(code.min(wanted, most)), word(1)]

    def cut_columns() -> list[Reg]:
        shares = word(code.max(code.min(wanted, _field(code, frames, Header.COLUMNS)), 1))
        return [code.select(divides_well(shares, threads), word(1), word(code.max(code.min(rows, threads), 1))), shares]

    blocks, shares = code.choose(by_rows, cut_rows, cut_columns)
    job = code.stack("i64", 5)
    for position, value in enumerate([frames, count, rows, blocks, shares]):
        code.store(value, code.offset(job, "i64", position))
    code.do(f"ret {code.call('i32', '@rt.parallel', worker, _define_task(unit), job, code.mul(blocks, shares))}")
    unit.add(code, LAUNCH, "noinline")
