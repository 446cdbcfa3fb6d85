"""Turns tensor ops into kernels."""
