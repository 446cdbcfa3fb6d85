"""Quantisation."""

from tfc.dialects.quant.fake import Grid, round_to_range
from tfc.dialects.quant.linear import centred, covering_range, dequantize, quantize, spread_blocks, unpack_bits

__all__ = [
    "Grid",
    "centred",
    "covering_range",
    "dequantize",
    "quantize",
    "round_to_range",
    "spread_blocks",
    "unpack_bits",
]
