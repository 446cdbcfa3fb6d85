"""TensorFlow's ops: each decodes its node and calls the op library."""

from tfc.frontends.tensorflow.ops import arithmetic, arrays, images, nn, numerics, random, reductions  # noqa: F401
