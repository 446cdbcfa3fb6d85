"""Translates a lowered function to LLVM code: control flow, scalars, lists and calls of kernels."""
