"""Turns complex numbers into pairs of real ones: `pairs` and `functions` hold the mathematics, `split` the pass."""

from tfc.lowering.complex.split import computes_complex, split_complex

__all__ = ["computes_complex", "split_complex"]
