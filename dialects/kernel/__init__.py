"""The `kernel` and `buffer` dialects: fused loop nests, their schedule, and the memory that they run in.

Kernels never fail and never read out of range: the checks of the ops that they replace stay outside, as assertions.
Tiles and vectors are the backend's business.
"""

from tfc.dialects.kernel.buffers import allocate, is_in_memory, release, share, unique
from tfc.dialects.kernel.groups import Halo, group, inherited, is_kernel, launches, maker, members, written_over
from tfc.dialects.kernel.nest import Axis, Nest, Store, offset_of
from tfc.dialects.kernel.ops import (
    DOT,
    LOADS,
    OWNERSHIP_ATTRIBUTES,
    TIMINGS,
    load,
    load_packed,
    load_padded,
    make,
    store,
    timings,
    update,
    view,
)
from tfc.dialects.kernel.products import Factor, Product, epilogue_of, pack, product, sliding_steps, sums_of

FUSED = (make, update, product, load, store, view, unique)
"""The ops that only fusion and the passes after it build."""

__all__ = [
    "DOT",
    "FUSED",
    "LOADS",
    "OWNERSHIP_ATTRIBUTES",
    "TIMINGS",
    "Axis",
    "Factor",
    "Halo",
    "Nest",
    "Product",
    "Store",
    "allocate",
    "epilogue_of",
    "group",
    "inherited",
    "is_in_memory",
    "is_kernel",
    "launches",
    "load",
    "load_packed",
    "load_padded",
    "make",
    "maker",
    "members",
    "offset_of",
    "pack",
    "product",
    "release",
    "share",
    "sliding_steps",
    "store",
    "sums_of",
    "timings",
    "unique",
    "update",
    "view",
    "written_over",
]
