"""Every number that was chosen by measurement, for the passes and for the LLVM backend.

Work and costs are counted in vector instructions.
"""

# Fusion. The limits bound register pressure, and the depth of recursion in building a kernel.

MAX_RECOMPUTED_COST = 3
MAX_INLINED_OPS = 40
MAX_STEP_OPS = 160
MAX_STEP_MEMBERS = 16

MIN_UNPADDED_CHANNELS = 8
"""With fewer channels, a padded copy of an image costs less than a test of the border for each tap of a window."""

# Products.

TILE_ROWS = {
    "avx512": {4: 6, 5: 5, 3: 8, 2: 8, 1: 8},
    "avx2": {2: 6, 3: 4, 1: 8},
    "sse2": {2: 4, 1: 8},
    "neon": {4: 5, 3: 8, 2: 8, 1: 8},
}
"""For a register tile that is so many vectors wide, how many rows it has. This holds for f32 and f64 alike."""

USUAL_TILE_VECTORS = {"avx512": 4, "avx2": 2, "sse2": 2, "neon": 4}
SHORT_TILE_ROWS = (4, 3, 2, 1)
"""The heights of the tiles that take the rows which are left over."""

UNROLLED_STEPS = {"avx2": 4}
"""A small tile's counters take issue slots from its floats, most of all when the core runs a second thread."""

TILE_OVERHEAD = 0.6
"""Loading the left operand costs a tile as much as being this many vectors wider."""

MIN_TILE_SUMS = 4
"""A tile with fewer vectors of sums waits for each one's last addition."""

MIN_TILED_COLUMNS = 3

STRIP_BYTES = 64
PANEL_STRIPS = 4
PANEL_DEPTH = 512
"""How many products a tile sums before it goes back to memory. A packed panel this deep stays in the L2 cache."""

MIN_WIDE_COLUMNS = 960
WIDE_PANELS = {"avx512": 4, "avx2": 2, "sse2": 2, "neon": 2}
"""An unpacked operand with so many columns has panels that are this much wider, so that the left one is read less."""

PACKING_COST = 4
SMALL_OPERAND = 32_768
"""A right operand with no more elements than this is cheap enough to pack again for each block of rows."""

MIN_TURNED_PRODUCT = (128, 64, 256)
"""From so many rows, terms and columns, it pays to copy a left operand that lies by columns."""

TILED_GRAIN = 48
MIN_TILED_ROWS = 4
"""A block of a product's rows should be `TILED_GRAIN` tall, to pay for streaming the right operand. With fewer than
`MIN_TILED_ROWS` for each thread, the product is shared out by columns."""

CACHED_OPERAND_BYTES = 1 << 19
STREAMED_GRAIN = 192
MIN_STREAMED_ROWS = 48
"""The same, for a packed operand of more than `CACHED_OPERAND_BYTES`, which each block fetches anew."""

REPACKED_CHUNK = 480
"""A product that packs its panels as it goes takes this many rows over each before its epilogue runs."""

STREAMING_ROWS = 2
"""Reading a product's right operand from the cache takes as long as this many more rows would."""

MAX_STREAMING_ROWS = 4
MIN_STREAMED_ELEMENTS = 1 << 20
STREAMED_COLUMNS = 512
STREAMS = 8
"""So few rows read so large an unpacked operand along its own rows, `STREAMS` of them at once, in shares that are at
least `STREAMED_COLUMNS` wide."""

SLIDING_OUTPUTS = 8
SLIDING_COST = 2
MIN_SLIDING_COLUMNS = 4
MAX_SLIDING_WINDOW = 32
"""A depthwise convolution's tile has up to `SLIDING_OUTPUTS` sums, and is written out along its window."""

# Groups.

MAX_ROW_BYTES = 1 << 16
"""A kernel does not join a group if that would take longer rows than this, where shorter ones served."""

MIN_BANDED_BYTES = 1 << 18
"""An image this large is made a band at a time, just ahead of the window that reads it."""

BAND_BYTES = 1 << 17
"""The tensors that a group keeps to itself take this much for each band of rows."""

BUFFER_GAP = 576
"""Buffers lie this far apart, so that streams through them use different cache sets."""

ROWS_PER_HALO = 16
MIN_ROWS_PER_HALO = 3
"""For each row that two blocks both compute, a block should have `ROWS_PER_HALO`, and must have the minimum."""

MIN_UNEVEN_PIECES = 3
"""Pieces that the threads cannot share evenly must be at least this many for each."""

ALIGNED_ROWS = 24
MIN_ALIGNED_PIECES = 8
"""Blocks that are at least `MIN_ALIGNED_PIECES` times `ALIGNED_ROWS` tall start at a multiple of it."""

# Compiling.

USUAL_PARTS = 6
MIN_PART_LINES = 300
MAX_PART_LINES = 2000
"""A program is cut into parts of so many lines of LLVM's text, for threads to compile."""

# Memory, threads and other kernels.

JOURNAL_FRACTION = 2
"""A variable's journal takes at most this fraction of its bytes, which bounds it however long a loop runs."""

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

SHARED_TRIPS_WORK = 30_000
MAX_SHARED_BLOCKS = 64
"""A loop whose trips go to the threads is cut into blocks of at least `SHARED_TRIPS_WORK` scalar instructions."""

MIN_SHARED_KERNEL_TRIPS = 16
"""With fewer trips, the threads are better spent inside each of the loop's kernels."""

KEPT_SLACK_BYTES = 64 << 10
"""What is computed from weights is kept between calls if it is at most this much larger than they are."""

SHUFFLED_STRIDES = (-1, 2, 3, 4)
"""A load with one of these strides reads whole vectors and shuffles them."""

MIN_TURNED_LANES = 4
TURNING_COST = 6
TURNED_BAND = 32
TURNED_GRAIN = 96
"""A transpose goes along the vector axis for a band of the other at a time, in blocks of about `TURNED_GRAIN` rows."""
