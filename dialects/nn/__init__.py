"""The `nn` dialect: neural-network layers, written in primitives."""

from tfc.dialects.nn.activations import elu, gelu, leaky_relu, log_sigmoid, relu, relu6, selu, silu, softplus, softsign
from tfc.dialects.nn.convolution import Convolution, conv, convolve, depthwise_as_grouped
from tfc.dialects.nn.exponentials import cross_entropy, log_softmax, logsumexp, softmax, sparse_cross_entropy
from tfc.dialects.nn.normalisation import batch_norm, layer_norm, mean, moments
from tfc.dialects.nn.pooling import (
    average_pool,
    average_pool_gradient,
    first_maxima,
    is_first_maximum,
    max_pool,
    max_pool_gradient,
)
from tfc.dialects.nn.random import (
    multinomial,
    random_bits,
    random_integers,
    random_normal,
    random_uniform,
    truncated_normal,
)
from tfc.dialects.nn.windows import Padding, Windows

__all__ = [
    "Convolution",
    "Padding",
    "Windows",
    "average_pool",
    "average_pool_gradient",
    "batch_norm",
    "conv",
    "convolve",
    "cross_entropy",
    "depthwise_as_grouped",
    "elu",
    "first_maxima",
    "gelu",
    "is_first_maximum",
    "layer_norm",
    "leaky_relu",
    "log_sigmoid",
    "log_softmax",
    "logsumexp",
    "max_pool",
    "max_pool_gradient",
    "mean",
    "moments",
    "multinomial",
    "random_bits",
    "random_integers",
    "random_normal",
    "random_uniform",
    "relu",
    "relu6",
    "selu",
    "silu",
    "softmax",
    "softplus",
    "softsign",
    "sparse_cross_entropy",
    "truncated_normal",
]
