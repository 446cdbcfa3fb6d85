"""Differentiation, in reverse mode and in forward mode, as passes."""

from tfc.lowering.autodiff.driver import differentiate, push_tangents
from tfc.lowering.autodiff.signature import gradient_function, tangent_function

__all__ = ["differentiate", "gradient_function", "push_tangents", "tangent_function"]
