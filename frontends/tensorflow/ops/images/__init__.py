"""Ops on images."""

from tfc.frontends.tensorflow.ops.images import blocks, boxes, colours, resize, sampling  # noqa: F401
