"""The IR and its dialects. Importing this package registers every op."""

from tfc.dialects import ad, func, kernel, linalg, lists, nn, scans, scf, signal, sorting, tensor

__all__ = ["ad", "func", "kernel", "linalg", "lists", "nn", "scans", "scf", "signal", "sorting", "tensor"]
