"""Random numbers, as pure functions: generators make u64 words of random bits, and distributions turn each word into
one number. TensorFlow's and ONNX's own way is in `nn/random.py`."""

from tfc.dialects.random.continuous import exponential, gamma, gumbel, log_gamma, normal, open_uniform, uniform
from tfc.dialects.random.discrete import below, binomial, poisson, shuffled_order, weighted_choice, weighted_sample
from tfc.dialects.random.generators import STRIDE, counters, scramble, threefry
from tfc.dialects.random.ziggurat import scalar_normal

__all__ = [
    "STRIDE",
    "below",
    "binomial",
    "counters",
    "exponential",
    "gamma",
    "gumbel",
    "log_gamma",
    "normal",
    "open_uniform",
    "poisson",
    "scalar_normal",
    "scramble",
    "shuffled_order",
    "threefry",
    "uniform",
    "weighted_choice",
    "weighted_sample",
]
