"""Holds `tfc.script` against CPython."""

import copy
import dataclasses

import numpy as np

import tfc


def assert_same(found, wanted, path="result"):
    """The same nest, shapes, element types and values. An int may have widened to a float."""
    if dataclasses.is_dataclass(wanted):
        assert type(found) is type(wanted), path
        found, wanted = vars(found), vars(wanted)
    if isinstance(wanted, dict):
        assert list(found) == list(wanted), path
        found, wanted = [*found.values()], [*wanted.values()]
    if isinstance(wanted, tuple | list):
        assert type(found) is type(wanted) and len(found) == len(wanted), f"{path}: {found} for {wanted}"
        for position, pair in enumerate(zip(found, wanted)):
            assert_same(*pair, f"{path}[{position}]")
    elif isinstance(wanted, np.ndarray | np.generic | int | float | complex):
        assert np.shape(found) == np.shape(wanted), path
        if isinstance(wanted, np.ndarray):
            assert found.dtype == wanted.dtype, path
        if np.asarray(wanted).dtype.kind in "biu":
            np.testing.assert_array_equal(found, wanted, err_msg=path)
        else:
            tolerance = 1e3 * np.finfo(np.asarray(wanted).dtype).eps
            np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance, err_msg=path)
    else:
        assert found == wanted, path


def check(function, *calls, backend="numpy"):
    """Each call gives CPython's result, and leaves its arguments as CPython does."""
    compiled = tfc.script(function, backend=backend)
    for arguments in calls:
        ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
        assert_same(compiled(*ours), function(*theirs))
        assert_same(ours, theirs, "arguments")


def calls(seed=0):
    """Arguments `(x, A, n)` at three sizes: a vector, a matrix with a row for each of its elements, and an int."""
    random = np.random.default_rng(seed)
    return [(random.normal(size=n), random.normal(size=(n, m)), k) for n, m, k in [(6, 4, 3), (5, 3, 2), (8, 5, 0)]]


def functions_of(namespace):
    """The functions of a test module that take `(x, A, n)`."""
    found = [f for f in namespace.values() if getattr(f, "__module__", "") == namespace["__name__"]]
    return [f for f in found if hasattr(f, "__code__") and f.__code__.co_varnames[:3] == ("x", "A", "n")]
