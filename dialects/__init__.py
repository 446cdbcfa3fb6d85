"""The IR and its dialects. Importing this package registers every op."""

from tfc.dialects import ad, algorithms, func, kernel, lists, nn, scf, tensor

__all__ = ["ad", "algorithms", "func", "kernel", "lists", "nn", "scf", "tensor"]
