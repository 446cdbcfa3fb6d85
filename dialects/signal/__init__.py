"""Fourier transforms."""

from tfc.dialects.signal.fourier import (
    bin_count,
    fit,
    inverse_real_transform,
    inverse_transform,
    real_transform,
    transform,
)

__all__ = ["bin_count", "fit", "inverse_real_transform", "inverse_transform", "real_transform", "transform"]
