"""Reverse-mode differentiation, as a pass."""

from tfc.lowering.autodiff.driver import differentiate
from tfc.lowering.autodiff.signature import gradient_function

__all__ = ["differentiate", "gradient_function"]
