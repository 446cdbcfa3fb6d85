"""Fourier transforms, and spectrograms."""

from tfc.dialects.signal.fourier import (
    bin_count,
    from_half_spectrum,
    inverse_real_transform,
    inverse_transform,
    real_transform,
    scaled,
    spectrum,
    transform,
)
from tfc.dialects.signal.methods import fit

__all__ = [
    "bin_count",
    "fit",
    "from_half_spectrum",
    "inverse_real_transform",
    "inverse_transform",
    "real_transform",
    "scaled",
    "spectrum",
    "transform",
]
