"""The `nn` dialect: neural-network layers, written in primitives."""

from tfc.dialects.nn.activations import (
    elu,
    gelu,
    hard_sigmoid,
    leaky_relu,
    log_sigmoid,
    relu,
    relu6,
    selu,
    silu,
    softplus,
    softsign,
)
from tfc.dialects.nn.convolution import Convolution, conv, convolve, depthwise_as_grouped
from tfc.dialects.nn.ctc import ctc_best_path, ctc_loss
from tfc.dialects.nn.exponentials import cross_entropy, log_softmax, logsumexp, softmax, sparse_cross_entropy
from tfc.dialects.nn.normalisation import batch_norm, layer_norm, lp_norm, mean, moments, rms_norm, sum_neighbours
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
from tfc.dialects.nn.recurrent import gru_step, lstm_step, split_gates, sweep
from tfc.dialects.nn.segments import reduce_segments, segment_count, segment_sizes
from tfc.dialects.nn.transformers import attention, join_heads, rotate_pairs, split_heads
from tfc.dialects.nn.transposed import convolve_transposed
from tfc.dialects.nn.windows import Padding, Windows

__all__ = [
    "Convolution",
    "Padding",
    "Windows",
    "attention",
    "average_pool",
    "average_pool_gradient",
    "batch_norm",
    "conv",
    "convolve",
    "convolve_transposed",
    "cross_entropy",
    "ctc_best_path",
    "ctc_loss",
    "depthwise_as_grouped",
    "elu",
    "first_maxima",
    "gelu",
    "gru_step",
    "hard_sigmoid",
    "is_first_maximum",
    "join_heads",
    "layer_norm",
    "leaky_relu",
    "log_sigmoid",
    "log_softmax",
    "logsumexp",
    "lp_norm",
    "lstm_step",
    "max_pool",
    "max_pool_gradient",
    "mean",
    "moments",
    "multinomial",
    "random_bits",
    "random_integers",
    "random_normal",
    "random_uniform",
    "reduce_segments",
    "relu",
    "relu6",
    "rms_norm",
    "rotate_pairs",
    "segment_count",
    "segment_sizes",
    "selu",
    "silu",
    "softmax",
    "softplus",
    "softsign",
    "sparse_cross_entropy",
    "split_gates",
    "split_heads",
    "sum_neighbours",
    "sweep",
    "truncated_normal",
]
