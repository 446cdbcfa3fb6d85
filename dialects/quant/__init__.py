"""Quantisation."""

from tfc.dialects.quant.fake import Grid, round_to_range

__all__ = ["Grid", "round_to_range"]
