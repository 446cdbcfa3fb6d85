"""Random numbers, with JAX's names and arguments. Each function works on arrays and on traced values.

A draw is a pure function of its key, which is a u32[2]: use each key once, and get more from `split` or `fold_in`.
"""

from __future__ import annotations

from tfc.frontends.python import random
from tfc.transforms import anywhere

__all__ = [
    "PRNGKey",
    "bernoulli",
    "bits",
    "categorical",
    "choice",
    "exponential",
    "fold_in",
    "gamma",
    "key",
    "key_data",
    "normal",
    "permutation",
    "poisson",
    "randint",
    "split",
    "uniform",
]

bernoulli = anywhere(random.bernoulli)
bits = anywhere(random.bits)
categorical = anywhere(random.categorical)
choice = anywhere(random.choice)
exponential = anywhere(random.exponential)
fold_in = anywhere(random.fold_in)
gamma = anywhere(random.gamma)
key = anywhere(random.key)
key_data = anywhere(random.key_data)
normal = anywhere(random.normal)
permutation = anywhere(random.permutation)
poisson = anywhere(random.poisson)
randint = anywhere(random.randint)
split = anywhere(random.split)
uniform = anywhere(random.uniform)
PRNGKey = key
