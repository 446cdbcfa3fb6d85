"""Linear algebra, signals and special functions."""

from tfc.frontends.tensorflow.ops.numerics import audio, fourier, matrices, solvers, special  # noqa: F401
