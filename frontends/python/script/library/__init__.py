"""What Python's operators, builtins and methods, and NumPy's functions, do with the objects of a scripted function."""

from tfc.frontends.python.script.library import builtins, maths, numpy_views, numpy_writes, random, standard
from tfc.frontends.python.script.library.calls import call

__all__ = ["builtins", "call", "maths", "numpy_views", "numpy_writes", "random", "standard"]
