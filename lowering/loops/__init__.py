"""Loop optimisations. Each is valid for zero trips, and returns the function itself if it finds nothing to do."""

from tfc.lowering.loops.counting import count_trips
from tfc.lowering.loops.deferring import defer_products
from tfc.lowering.loops.hoisting import hoist_invariants
from tfc.lowering.loops.narrowing import narrow_contractions
from tfc.lowering.loops.overwriting import skip_fills
from tfc.lowering.loops.projections import batch_projections
from tfc.lowering.loops.rows import bypass_writes, lists_to_rows
from tfc.lowering.loops.sharding import shard_loops

__all__ = [
    "batch_projections",
    "bypass_writes",
    "count_trips",
    "defer_products",
    "hoist_invariants",
    "lists_to_rows",
    "narrow_contractions",
    "shard_loops",
    "skip_fills",
]
