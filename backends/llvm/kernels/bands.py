"""The generated scheduler for a group that keeps tensors to itself.

Each task runs its block a band of rows at a time, and has a buffer of one band for each such tensor, which so stays in
the cache. A kernel cannot tell: it is given the address at which the whole tensor would start. The first buffer of a
group with a halo slides down the lead's rows, so that only the rows at the start of a block are computed twice.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence

import numpy as np

from tfc.backends.llvm.code import NULL, Code, Int, Reg, Unit, literal, word
from tfc.backends.llvm.emit import memory
from tfc.backends.llvm.kernels import scheduler
from tfc.backends.llvm.kernels.frame import Header
from tfc.backends.llvm.kernels.scheduler import SUCCESS, Cut
from tfc.backends.llvm.runtime.layout import WORD, Status
from tfc.lowering import tuning

LAUNCH = "@launch.bands"
LINE = 64
MAX_BYTES = 1 << 56


class Fixed(enum.IntEnum):
    """The words of a plan's constant part. There follow pairs: a word of the frames, and the buffer it points to."""

    KERNELS = 0
    WORDS = 1
    """Of the whole plan, with its frames."""
    BUFFERS = 2
    USES = 3
    HAS_HALO = 4


class Word(enum.IntEnum):
    """The words that open a plan. There follow two for each buffer, its bytes and its address, and then the frames."""

    FIXED = 0
    ROWS = 1
    BLOCKS = 2
    BAND = 3
    HEIGHT = 4
    LEAD_HEIGHT = 5
    STEP = 6
    LOW = 7
    HIGH = 8


def write_plan(
    code: Code,
    kernels: int,
    frame_words: int,
    sizes: Sequence[Int],
    uses: Sequence[tuple[int, int]],
    halo: Sequence[Int],
) -> tuple[Reg, Reg]:
    """Gives the plan, and where its frames go. `sizes` are the bytes that each buffer's tensor has as a whole."""
    head = len(Word) + 2 * len(sizes)
    fixed = [kernels, head + frame_words, len(sizes), len(uses), bool(halo), *(part for use in uses for part in use)]
    plan = code.scratch(head + frame_words)
    words = {Word.FIXED.value: code.unit.array(np.array(fixed, np.int64)), **dict(enumerate(halo, Word.HEIGHT))}
    for position, value in {**words, **dict(zip(range(len(Word), head, 2), sizes))}.items():
        code.store(value, code.offset(plan, "i64", position))
    return plan, code.offset(plan, "i64", head)


def launch(code: Code, worker: Reg, plan: Reg, cut: Cut) -> Reg:
    if LAUNCH not in code.unit.definitions:
        _define_launch(code.unit)
    return code.call("i32", LAUNCH, worker, plan, *cut)


class _Plan:
    """A plan, in the generated code that reads it."""

    def __init__(self, code: Code, words: Reg) -> None:
        self.code, self.words = code, words
        self.fixed = code.load("ptr", words)
        self.kernels, self.length, self.buffers, self.uses, self.leads = (
            code.load("i64", code.offset(self.fixed, "i64", int(field))) for field in Fixed
        )
        self.has_halo = code.compare("ne", self.leads, 0)
        self.frames = self.entry(self.buffers)

    def __getitem__(self, field: Word) -> Reg:
        return self.code.load("i64", self.code.offset(self.words, "i64", int(field)))

    def __setitem__(self, field: Word, value: Int) -> None:
        self.code.store(value, self.code.offset(self.words, "i64", int(field)))

    def entry(self, buffer: Int, part: int = 0) -> Reg:
        return self.code.offset(self.words, "i64", self.code.add(self.code.mul(buffer, 2), len(Word) + part))

    def bytes_of(self, buffer: Int) -> Reg:
        """Of the whole tensor at first, and of one row once the plan is handed to tasks."""
        return self.code.load("i64", self.entry(buffer))

    def for_buffer(self, buffer: Reg, lead: Int, other: Int) -> Reg:
        return self.code.select(self.code.compare("slt", buffer, self.leads), word(lead), other)

    def lead_rows(self, rows: Int) -> Reg:
        """The rows of the first kernel."""
        code = self.code
        return code.choose(
            self.has_halo,
            lambda: [word(code.mul(code.div(rows, code.max(self[Word.HEIGHT], 1)), self[Word.LEAD_HEIGHT]))],
            lambda: [word(rows)],
        )[0]

    def followers(self) -> tuple[Reg, Int]:
        """The frames of the kernels but the lead, and their number."""
        second = scheduler.next_frame(self.code, self.frames)
        return self.code.select(self.has_halo, second, self.frames), self.code.sub(self.kernels, self.leads)

    def lay_out(self, rows: Callable[[Reg], Int], place: Callable[[Reg, Reg], None] | None = None) -> Reg:
        """Goes through the buffers with the offset of each, for so many rows, and gives the bytes of them all."""
        code = self.code

        def one(buffer: Reg, offset: Reg) -> list[Reg]:
            if place:
                place(buffer, offset)
            size = code.mul(code.intrinsic("umin", self.bytes_of(buffer), word(MAX_BYTES)), rows(buffer))
            end = code.add(offset, code.mul(code.div_up(code.add(size, tuning.BUFFER_GAP), LINE), LINE))
            return [word(code.min(end, MAX_BYTES))]

        return code.loop(0, self.buffers, one, [word(0)])[0]

    def point(self, start: Reg, rows: Callable[[Reg], Int], first_row: Callable[[Reg], Int]) -> None:
        """Has the frames point at buffers from `start` on, which hold so many rows from these first ones."""
        code = self.code

        def place(buffer: Reg, offset: Reg) -> None:
            shifted = code.sub(offset, code.mul(first_row(buffer), self.bytes_of(buffer)))
            code.store(code.offset(start, "i8", shifted), self.entry(buffer, 1))

        def use(number: Reg) -> None:
            pair = code.offset(self.fixed, "i64", code.add(code.mul(number, 2), len(Fixed)))
            position, buffer = (code.load("i64", code.offset(pair, "i64", part)) for part in range(2))
            code.store(code.load("ptr", self.entry(buffer, 1)), code.offset(self.frames, "i64", position))

        self.lay_out(rows, place)
        code.loop(0, self.uses, use)


def _allocate(code: Code, worker: Reg, size: Int) -> Reg:
    block = code.call("ptr", "@rt.allocate", worker, size)
    code.return_if(code.compare("eq", block, NULL), literal("i32", Status.OUT_OF_MEMORY))
    return block


def _define_launch(unit: Unit) -> None:
    code = Code(unit, "i32")
    worker, plan = code.parameter("ptr"), _Plan(code, code.parameter("ptr"))
    cut = Cut(*(code.parameter("i64") for _ in Cut._fields))
    total = plan.lay_out(lambda buffer: 1)
    is_large = code.binary("and", code.compare("sgt", total, tuning.BAND_BYTES), code.compare("slt", total, MAX_BYTES))
    with code.when(code.binary("and", is_large, code.compare("sgt", word(cut.rows), 0))):
        _run_tasks(plan, worker, cut)

    block = _allocate(code, worker, total)
    plan.point(memory.data_of(code, block), lambda buffer: 1, lambda buffer: 0)
    with code.when(plan.has_halo):
        scheduler.return_failure(code, scheduler.launch_alone(code, worker, plan.frames, plan.lead_rows(cut.rows)))
    work = code.sub(cut.work, code.mul(plan.leads, scheduler.header(code, plan.frames, Header.WORK)))
    status = scheduler.launch(code, worker, *plan.followers(), cut._replace(work=work))
    code.call("void", "@rt.free", worker, block)
    code.do(f"ret {status}")
    unit.add(code, LAUNCH, "noinline")


def _run_tasks(plan: _Plan, worker: Reg, cut: Cut) -> None:
    """Returns from the launch, unless there are too few rows for the threads."""
    code, threads = plan.code, cut.threads(plan.code, worker)

    def halo_sizes() -> list[Reg]:
        step = word(code.max(plan[Word.STEP], 1))
        return [step, word(code.div_up(code.max(code.sub(code.sub(plan[Word.HIGH], plan[Word.LOW]), step), 0), step))]

    step, overlap = code.choose(plan.has_halo, halo_sizes, lambda: [word(1), word(0)])
    shared = cut._replace(
        grain=code.max(cut.grain, code.mul(overlap, tuning.ROWS_PER_HALO)),
        least=code.max(cut.least, code.mul(overlap, tuning.MIN_ROWS_PER_HALO)),
    )

    def run() -> Reg:
        lead_rows = code.max(plan.lead_rows(cut.rows), 1)

        def to_rows(buffer: Reg, band_bytes: Reg) -> list[Reg]:
            size = code.div(plan.bytes_of(buffer), plan.for_buffer(buffer, lead_rows, cut.rows))
            code.store(size, plan.entry(buffer))
            return [word(code.add(band_bytes, code.mul(size, plan.for_buffer(buffer, step, 1))))]

        (row_bytes,) = code.loop(0, plan.buffers, to_rows, [word(1)])
        band = word(code.max(code.div(tuning.BAND_BYTES, row_bytes), cut.grain))
        is_tall = code.compare("sge", band, tuning.ALIGNED_ROWS)
        plan[Word.BAND] = code.select(is_tall, word(code.sub(band, code.rem(band, tuning.ALIGNED_ROWS))), band)
        plan[Word.ROWS], plan[Word.BLOCKS] = cut.rows, code.max(shared.blocks(code, threads), 1)
        return code.call("i32", "@rt.parallel", worker, _define_task(code.unit), plan.words, plan[Word.BLOCKS])

    code.return_if(shared.has_rows_for(code, threads), run)


def _define_task(unit: Unit) -> Reg:
    code = Code(unit, "i32")
    worker, given, index = code.parameter("ptr"), _Plan(code, code.parameter("ptr")), code.parameter("i64")
    first, end = scheduler.block_bounds(code, given[Word.ROWS], index, given[Word.BLOCKS])
    # The last band takes what is left if that is only half as much again, so that none is very short.
    usual = given[Word.BAND]
    band = word(code.min(code.add(usual, code.div(usual, 2)), code.sub(end, first)))

    def span() -> list[Reg]:
        needed = code.add(code.mul(code.sub(band, 1), given[Word.STEP]), code.sub(given[Word.HIGH], given[Word.LOW]))
        return [word(code.max(code.min(needed, given[Word.LEAD_HEIGHT]), 0))]

    (lead_band,) = code.choose(given.has_halo, span, lambda: [band])

    def capacity(buffer: Reg) -> Int:
        return given.for_buffer(buffer, lead_band, band)

    plan_bytes = code.mul(code.div_up(code.mul(given.length, WORD), LINE), LINE)
    block = _allocate(code, worker, code.add(plan_bytes, given.lay_out(capacity)))
    memory.copy_bytes(code, memory.data_of(code, block), given.words, code.mul(given.length, WORD))
    plan = _Plan(code, memory.data_of(code, block))
    buffers = code.offset(plan.words, "i8", plan_bytes)

    def band_end(top: Reg, limit: Int) -> Reg:
        return code.select(code.compare("sle", word(code.sub(limit, top)), band), word(limit), code.add(top, usual))

    def slide(top: Reg, held_from: Reg, held_to: Reg) -> list[Reg]:
        """Keeps the lead's rows that this band shares with the last. No band goes on into another image."""
        height, lead_height = plan[Word.HEIGHT], plan[Word.LEAD_HEIGHT]
        image = code.div(top, height)
        origin = code.mul(image, height)
        bottom = band_end(top, code.min(end, code.add(origin, height)))

        def lead_row(row: Int, shift: Word) -> Int:
            within = code.add(code.mul(code.sub(row, origin), plan[Word.STEP]), plan[shift])
            return code.add(code.mul(image, lead_height), code.max(code.min(within, lead_height), 0))

        low, size = lead_row(top, Word.LOW), plan.bytes_of(0)
        high, fresh = code.max(lead_row(code.sub(bottom, 1), Word.HIGH), low), code.max(held_to, low)
        kept = code.offset(buffers, "i8", code.mul(code.sub(low, held_from), size))
        code.external(
            "void", "llvm.memmove.p0.p0.i64", buffers, kept, code.mul(code.sub(fresh, low), size), literal("i1", 0)
        )
        return [bottom, word(low), word(fresh), word(code.max(high, fresh))]

    def one_band(top: Reg, *held: Reg) -> list[Reg]:
        bottom, low, fresh, high = code.choose(
            plan.has_halo, lambda: slide(top, *held), lambda: [band_end(top, end), top, top, top]
        )
        plan.point(buffers, capacity, lambda buffer: plan.for_buffer(buffer, low, top))
        scheduler.return_failure(code, scheduler.run_block(code, worker, plan.frames, plan.leads, [fresh, high]))
        scheduler.return_failure(code, scheduler.run_block(code, worker, *plan.followers(), [top, bottom]))
        return [bottom, low, high]

    code.repeat([word(first), word(0), word(0)], lambda top, *_: code.compare("slt", top, end), one_band)
    code.call("void", "@rt.free", worker, block)
    code.do(f"ret {SUCCESS}")
    return unit.add(code, "@launch.bands.task")
