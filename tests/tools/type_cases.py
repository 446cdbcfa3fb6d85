"""Complex numbers and bfloat16, in the form of `array_cases.py`."""

import tensorflow as tf
from array_cases import RANDOM, f


def conjugating(a, b):
    """The ops that take a conjugate on the way, and complex values in loops."""
    z = tf.complex(a, b)
    square = tf.matmul(z, z, adjoint_a=True) + tf.eye(3, dtype=z.dtype)
    _, turned = tf.while_loop(lambda i, w: i < 3, lambda i, w: (i + 1, w * z + 1j), (0, z))
    results = [
        *(tf.linalg.adjoint(z), tf.matmul(z[None], z[None], adjoint_b=True)),
        *(tf.sigmoid(z), tf.tanh(z), tf.math.rsqrt(z), tf.sqrt(z), tf.math.reciprocal(z), tf.exp(z) * tf.math.log(z)),
        *(tf.reduce_prod(z, 1), tf.linalg.solve(square, tf.transpose(z), adjoint=True), turned),
    ]
    total = tf.add_n([tf.reduce_sum(result * (1 + at * 1j)) for at, result in enumerate(results)])
    undifferentiated = tf.math.squared_difference(z, z * z), tf.math.reduce_euclidean_norm(z, 0), tf.sign(z), z**z
    return [tf.abs(total), *results, *undifferentiated]


def mixed_bfloat16(x, w):
    x, w = tf.cast(x, tf.bfloat16), tf.cast(w, tf.bfloat16)
    y = tf.nn.relu(tf.nn.bias_add(x * w[0], tf.constant([0.1, -0.2, 0.3], tf.bfloat16)))
    return [tf.cast(each, tf.float32) for each in (y, tf.reduce_max(y / 3, 0), tf.matmul(tf.round(4 * x), tf.sign(w)))]


def complex_input(z):
    return z * tf.constant([1j, 2, -1j]), tf.cast(z, tf.complex64), tf.cast(z, tf.float32)


VALUES = {
    "mixed_bfloat16": (mixed_bfloat16, f(4, 3), f(3, 3)),
    "complex_input": (complex_input, RANDOM.normal(size=3) + 1j * RANDOM.normal(size=3)),
}
GRADIENTS = {"conjugating": (conjugating, RANDOM.normal(size=(2, 3)), RANDOM.normal(size=(2, 3)))}
