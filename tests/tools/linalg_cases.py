"""Small uses of TensorFlow's factorisations, in the form of `array_cases.py`. No result depends on a vector's sign."""

import numpy as np
import tensorflow as tf
from array_cases import fixed

RANDOM = np.random.default_rng(0)


def d(*shape):
    return fixed(RANDOM.normal(size=shape))


def eigh(x):
    values, vectors = tf.linalg.eigh(x)
    return vectors**2 + values[..., None, :]


def svd(x):
    values, lefts, rights = tf.linalg.svd(x)
    return tf.matmul(lefts * tf.sqrt(values), rights, transpose_b=True)


def complete_svd(x):
    values, lefts, rights = tf.linalg.svd(x, full_matrices=True)
    return values, abs(lefts), abs(rights)


VALUES = {
    "lu": (lambda x: tuple(tf.linalg.lu(x)), d(2, 5, 5)),
    "values_alone": (lambda x: (tf.linalg.eigvalsh(x), tf.linalg.svd(x, compute_uv=False)), d(3, 3)),
    "complete_svd": (complete_svd, d(2, 3)),
}
GRADIENTS = {
    "eigh": (eigh, d(2, 3, 3)),
    "svd": (svd, d(3, 2)),
    "least_squares": (lambda a, b: tf.linalg.lstsq(a, b, 0.25), d(3, 2), d(3, 1)),
}
