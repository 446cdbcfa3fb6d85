"""The layers of neural networks."""

from tfc.frontends.tensorflow.ops.nn import (  # noqa: F401
    activations,
    convolution,
    ctc,
    fused,
    normalisation,
    pooling,
    quantisation,
    recurrent,
)
