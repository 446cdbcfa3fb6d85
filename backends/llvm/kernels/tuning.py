"""Every number that was chosen by measurement. Work is counted in vector instructions."""

from __future__ import annotations

from tfc.backends.llvm.target import AVX2, AVX512, NEON, SSE2, InstructionSet

TILE_ROWS: dict[InstructionSet, dict[int, int]] = {
    AVX512: {1: 8, 2: 8, 3: 8, 4: 6},
    AVX2: {1: 8, 2: 6},
    SSE2: {1: 8, 2: 4},
    NEON: {1: 8, 2: 8, 3: 8, 4: 5},
}
"""For a register tile that is so many vectors wide, how many rows it has. This holds for f32 and f64 alike."""

ROW_VECTORS: dict[InstructionSet, int] = {AVX512: 16, AVX2: 8, SSE2: 0, NEON: 16}
"""How many vectors of sums a product with a single row keeps in registers."""

PANEL_BYTES = 256
PANEL_DEPTH = 512
"""How many products a tile sums before it goes back to memory. A packed panel this deep stays in the L2 cache."""

SMALL_OPERAND = 32_768
"""A right operand with no more elements than this is cheap enough to pack again for each block of rows."""

TILED_GRAIN = 48
"""A block of a product's rows should be this tall, to pay for streaming the right operand."""

MIN_TILED_ROWS = 4
"""With fewer rows than this for each thread, a product is shared out by columns."""

STREAMING_ROWS = 2
"""Reading a product's right operand from the cache takes as long as this many more rows would."""

CACHED_BYTES = 1 << 21
PREFETCHED_BYTES = 8192
"""A thread with more than `CACHED_BYTES` fetches this much of a tensor that it takes from a list. The hardware finds
the rest of a longer one."""

MIN_PARALLEL_WORK = 12_000
BLOCK_WORK = 120_000
"""The work of one task. Kernels that run block by block find each other's results in the cache."""

MAX_BLOCKS = 1024

MAX_PARTIAL_RESULTS = 128
PARTIAL_WORK = 16_000
MAX_PARTIALS = 32
"""A long reduction to few results is cut into parts of `PARTIAL_WORK` or more, whatever the number of threads."""

SHORT_SUM = 32
"""A long sum is made in runs of this many additions. The sums of such runs are added up in f64."""

WIDE_BODY = 24
"""A body of at most this cost that reduces down columns takes several vectors at once, to hide their latency."""

MAX_UNROLLED_OPS = 40
GATHER_COST = 24

TRIPS_BETWEEN_POLLS = 1 << 16
