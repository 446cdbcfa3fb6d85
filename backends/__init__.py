"""The two ways to run a module: the NumPy reference and native code."""
