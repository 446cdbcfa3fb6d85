"""The runtime's structures. Every field is made of 64-bit words, so each has the same layout on all targets."""

from __future__ import annotations

import enum
from typing import NamedTuple

from tfc.dialects.core.types import MAX_RANK

WORD = 8
LINE = 128
"""What different threads write is this far apart, as processors fetch cache lines in pairs."""

MAX_THREADS = 1024
C_RANK = 8
"""How many sizes a `tfc_tensor` has room for."""
SIZE_CLASSES = 160
MESSAGE_BYTES = 4096


class Status(enum.IntEnum):
    OK = 0
    BAD_ARGUMENT = 1
    FAILED = 2
    OUT_OF_MEMORY = 3
    INTERRUPTED = 4
    UNSUPPORTED_CPU = 5


class Field(NamedTuple):
    offset: int
    type: str = "i64"


class Tensor:
    """A `tfc_tensor`. Python passes longer ones, for ranks above `C_RANK`."""

    DATA = Field(0, "ptr")
    SHAPE = Field(8)
    SIZE = 8 + WORD * MAX_RANK


class Record:
    """An input or output of the generated function: a tensor, and the block that holds its data, if any does."""

    OWNER = Field(0, "ptr")
    DATA = Field(8, "ptr")
    SHAPE = Field(16)
    SIZE = 8 + Tensor.SIZE


class Block:
    """The header in front of each allocation. While it is in use, bytes 16 to 31 belong to generated code."""

    REFERENCES = Field(0)  # Or the stamp of the call that freed it.
    CAPACITY = Field(8)
    NEXT_HOLE = Field(16, "ptr")
    NEXT_FREE = Field(32, "ptr")
    NEXT = Field(40, "ptr")  # All of a worker's blocks form a chain, whether they are free or not.
    REFERRER = Field(48, "ptr")  # The word of that chain which points here.
    ALLOCATION = Field(56, "ptr")  # What the system gave; null for a piece of the arena.
    SIZE = 64


class Entry:
    """A block of the journal."""

    EARLIER = Field(Block.SIZE, "ptr")
    RUNS = Field(Block.SIZE + 8)
    RUN_BYTES = Field(Block.SIZE + 16)
    SIZE = Block.SIZE + 24


class Worker:
    """One thread's state. Other threads touch only the first line, which is its share of a parallel call."""

    SHARE = Field(0)  # The next index in the low half, and the end in the high half.
    TASK = Field(8, "ptr")
    ARGUMENTS = Field(16, "ptr")

    CONTEXT = Field(LINE, "ptr")
    NUMBER = Field(LINE + 8)
    THREADS = Field(LINE + 16)  # How many a parallel call from here would use.
    HANDLE = Field(LINE + 24, "ptr")
    FAILED_INDEX = Field(LINE + 32)
    FAILED_STATUS = Field(LINE + 40, "i32")
    BLOCKS = Field(LINE + 48, "ptr")
    STAGGER = Field(LINE + 56)
    POOL_CHECKED = Field(LINE + 64)  # Whether this call has made sure of the threads.
    JOURNAL = Field(LINE + 72, "ptr")  # The latest `Entry`. Only the caller has any.
    TURN = Field(LINE + 80)  # Which way the last product went over its panels.
    FREE_LISTS = Field(2 * LINE, "ptr")
    MESSAGE = Field(FREE_LISTS.offset + WORD * SIZE_CLASSES, "i8")
    SIZE = MESSAGE.offset + MESSAGE_BYTES


class Context:
    """What a caller holds. The workers follow it in memory, the caller's own first, and then the records."""

    STOP = Field(0)
    THREADS = Field(8)
    ALLOCATION = Field(16, "ptr")
    INPUTS = Field(24, "ptr")  # Records of the arguments, then the variables, then the results that are still valid.
    OUTPUTS = Field(32, "ptr")
    CPU_FITS = Field(40)
    PROCESS = Field(48)  # The process that the threads were started in, or 0.
    STARTED = Field(56)
    CLOSING = Field(64)
    ASLEEP = Field(72)
    FIRST_FAILURE = Field(80)

    PENDING = Field(LINE)  # How many tasks of the parallel call have not finished.

    MUTEX = Field(2 * LINE)
    CONDITION = Field(3 * LINE)

    ARENA = Field(4 * LINE)  # A `Block` with no data, which starts the arena's two chains.
    ARENA_LOCK = Field(4 * LINE + 64)

    STAMP = Field(5 * LINE)  # Minus the number of the present call.
    POOLED = Field(5 * LINE + 8)  # The bytes of all blocks and chunks.
    NEEDED = Field(5 * LINE + 16)  # The most that a call is known to have needed.
    THINNED = Field(5 * LINE + 24)  # Which stale blocks have gone in this call.
    RETIRED = Field(5 * LINE + 32)  # The bytes that the C library has got back, and may still hold.

    WORKERS = Field(6 * LINE)


class Program:
    """The constant `@rt.program`, which is all that the runtime knows of the program that it serves."""

    BODY = Field(0, "ptr")
    ARGUMENTS = Field(8)
    VARIABLES = Field(16)  # The last of them are the cached values.
    RESULTS = Field(24)
    SLOTS = Field(32, "ptr")  # One for each record of `Context.INPUTS`.
    CACHED = Field(40)


class Slot:
    """The description of an argument, a variable or a result."""

    NAME = Field(0, "ptr")
    RANK = Field(8)
    ELEMENT_BYTES = Field(16)
    AXES = Field(24, "ptr")
    INITIAL = Field(32, "ptr")
    NULL_MESSAGE = Field(40, "ptr")
    RANGE_MESSAGE = Field(48, "ptr")
    IS_WEIGHT = Field(56)  # Whether it is a variable that calls do not write, and cached values may come from.
    SIZE = 64


class Axis:
    """What one size of a tensor that is passed in must be."""

    NUMBER = Field(0)  # Negative if the size is not fixed.
    SOURCE = Field(8)  # Where in `Context.INPUTS` the size that it must equal is; for a free size, its own place.
    MESSAGE = Field(16, "ptr")
    SIZE = 24
