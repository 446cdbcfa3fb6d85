"""The reference backend. It runs the IR after any pass, and is the specification of what a program means."""

from tfc.backends.numpy.interpreter import interpret

__all__ = ["interpret"]
