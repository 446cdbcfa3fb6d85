"""Ops that shape, slice, gather and sort."""

from tfc.frontends.tensorflow.ops.arrays import gathering, segments, shapes, slicing, sorting, sparse  # noqa: F401
