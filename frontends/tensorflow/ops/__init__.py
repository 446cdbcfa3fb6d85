"""TensorFlow's ops, expanded into primitives."""

from tfc.frontends.tensorflow.ops import (  # noqa: F401
    arithmetic,
    blocks,
    gathering,
    matrices,
    reductions,
    segments,
    shapes,
    slicing,
    sorting,
)
