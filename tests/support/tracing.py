"""Comparisons of traced code with the same code run by NumPy."""

import functools

import numpy as np

from tfc.frontends.python import trees


def assert_same(found, expected):
    """The same nest, element types and shapes, and the same values but for rounding."""
    leaves, structure = trees.flatten(expected)
    for got, wanted in zip(trees.flatten_like(structure, found), map(np.asarray, leaves)):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind in "fc":
            tolerance = 32 * np.finfo(wanted.dtype).eps if wanted.itemsize > 2 else 4e-3
            np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(got, wanted)


def counted(function):
    """The function, with `calls` for how many times Python has run it."""

    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        wrapper.calls += 1
        return function(*args, **kwargs)

    wrapper.calls = 0
    return wrapper
