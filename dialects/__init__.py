"""The IR and its dialects. Importing this package registers every op."""

from tfc.dialects import ad, func, kernel, lists, nn, scf, tensor

__all__ = ["ad", "func", "kernel", "lists", "nn", "scf", "tensor"]
