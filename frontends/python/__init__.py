"""Traces NumPy code to IR."""
