"""ONNX's ops: each decodes its node and calls the op library."""

from tfc.frontends.onnx.nodes import CONVERTERS
from tfc.frontends.onnx.ops import (  # noqa: F401
    arithmetic,
    control_flow,
    convolution,
    images,
    indexing,
    microsoft,
    normalisation,
    quantisation,
    random,
    recurrent,
    reductions,
    sequences,
    shapes,
    signal,
)

__all__ = ["CONVERTERS"]
