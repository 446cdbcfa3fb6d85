"""Compiles Python functions when they are first called."""

from tfc.jit.jitted import Jitted, jit, trace

# Pickles find `Jitted` under this package's name.
__all__ = ["Jitted", "jit", "trace"]
