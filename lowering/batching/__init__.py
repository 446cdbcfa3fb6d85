"""Runs a region for many lanes at once. Each op's own rule does the work; this package adds control flow."""

from tfc.lowering.batching.batcher import vectorise
from tfc.lowering.batching.driver import batch_lanes, lower_vmap

__all__ = ["batch_lanes", "lower_vmap", "vectorise"]
