"""`np.linalg`, `np.fft`, sorting and sets against NumPy, and `tfc.linalg` against SciPy."""

import re

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
from support.factors import program, random, run

import tfc
from tfc.driver.pipeline import run_passes
from tfc.frontends.python.scipy import counterpart

SQUARE, TALL, STACK = random((5, 5)), random((6, 3)), random((2, 3, 3))
DEFINITE, DEFICIENT = SQUARE @ SQUARE.T + np.eye(5), np.outer([1.0, 2, 3, 4], [1.0, 0, -1])
AWKWARD = np.array([0.0, -0.0, np.nan, np.inf, -np.inf, 1, 1, -2, 3, np.nan], np.float32)
WHOLE = np.random.default_rng(0).integers(-2, 2, (6, 2))
NORMS = ["fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf]


def assert_close(found, expected):
    found, expected = (list(x) if isinstance(x, tuple) else [x] for x in (found, expected))
    for got, wanted in zip(found, map(np.asarray, expected), strict=True):
        tolerance = 500 * np.finfo(wanted.dtype).eps if wanted.dtype.kind in "fc" else 0
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance, strict=True)


CASES = {
    "norms": (lambda a: tuple(np.linalg.norm(a, kind, (2, 0), keepdims=True) for kind in NORMS), STACK),
    "vector norms": (lambda a: tuple(np.linalg.norm(a, kind, 0) for kind in (None, 0, 1, 3, -1.5, np.inf)), TALL * 1j),
    "cond": (lambda a: (np.linalg.cond(a), np.linalg.cond(a, 1), np.linalg.cond(a * 0, "fro")), STACK),
    "solve": (lambda a, b: (np.linalg.solve(a[0], b), np.linalg.solve(a, b[0, 0]), np.linalg.inv(a)), STACK, STACK),
    "det": (lambda a: (np.linalg.det(a), *np.linalg.slogdet(a), *np.linalg.slogdet(a * 0)), random((2, 5, 5), complex)),
    "cholesky": (lambda a: np.linalg.cholesky(np.triu(a), upper=True), DEFINITE),
    "eigvalsh": (lambda a: np.linalg.eigvalsh(a, "U"), SQUARE.astype(np.float32)),
    "pinv": (lambda a: (np.linalg.pinv(a), np.linalg.matrix_rank(a), np.linalg.matrix_rank(a, 99)), DEFICIENT),
    "lstsq": (lambda a, b: (*np.linalg.lstsq(a, b), *np.linalg.lstsq(a.T, b[:3])), TALL, random((6,), seed=1)),
    "powers": (lambda a: tuple(np.linalg.matrix_power(a, n) for n in (0, 1, 5, -2)), np.array([[2, 1], [1, 1]])),
    "tensors": (lambda a: (np.linalg.tensorinv(a, 1), np.linalg.tensorsolve(a, a[:, 0, 0])), random((4, 2, 2))),
    "trace": (lambda a: (np.linalg.trace(a, offset=1), np.linalg.diagonal(a)), STACK),
    "fft": (lambda x: (np.fft.fft(x), np.fft.ifft(x, 9, 0, "ortho"), np.fft.fft2(x), np.fft.ifftn(x)), TALL * (1 + 2j)),
    "rfft": (
        lambda x: (np.fft.rfft(x, 2), np.fft.ihfft(x), np.fft.rfftn(x, (4, 5), (1, 0), "forward")),
        TALL.astype("f"),
    ),
    "irfft": (
        lambda x: (np.fft.irfft(x), np.fft.irfft(x, 7), np.fft.hfft(x, 3), np.fft.irfft2(x)),
        random((4, 3), complex),
    ),
    "shifts": (lambda x: (np.fft.fftshift(x), np.fft.ifftshift(x, 1)), TALL),
    "sort": (lambda x: (np.sort(x, 0), np.argsort(x, None, stable=True), np.sort(x * 1j + x[::-1])), WHOLE),
    "lexsort": (lambda x: (np.lexsort(x.T), np.partition(x[:, 0], 2)[2]), WHOLE),
    "unique": (lambda x: (*np.unique(x, True, True, True), *np.unique_counts(x)), AWKWARD.reshape(2, 5)),
    "unique rows": (lambda x: np.unique(x, True, True, True, axis=0), WHOLE),
    "sets": (
        lambda x, y: (np.isin(x, y), np.union1d(x, y), np.intersect1d(x, y), np.setxor1d(x, y)),
        WHOLE,
        np.arange(3),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_against_numpy(name):
    function, *arrays = CASES[name]
    with np.errstate(all="ignore"):
        assert_close(run(function, *arrays), function(*arrays))


@pytest.mark.parametrize("name", ["irfft", "shifts"])
def test_with_unknown_sizes(name):
    function, *arrays = CASES[name]
    with np.errstate(all="ignore"):
        assert_close(run(function, *arrays, symbolic=True), function(*arrays))


def transforms(x):
    return np.fft.rfft(x), np.fft.ifft(x * (1 + 2j)), np.fft.irfft(x, 2 * x.shape[1] + 1)


@pytest.mark.parametrize("length", [1, 45, 202, 2048])
def test_the_expansion_of_a_known_length(length):
    x = random((2, length))
    module = run_passes(tfc.trace(transforms, [x]), ["expand"])
    assert_close(tfc.compile(module, "numpy")(x), transforms(x))


def test_the_expansion_of_an_unknown_length():
    compiled = tfc.compile(run_passes(tfc.trace(np.fft.rfft, ["f64[R,N]"]), ["expand"]), "numpy")
    for x in (random((2, length)) for length in (1, 2, 97, 211, 1000, 4096)):
        assert_close(compiled(x), np.fft.rfft(x))
    with pytest.raises(tfc.RunError, match="1 point or more"):
        compiled(np.ones((1, 0)))


def test_one_native_program_sorts_any_length():
    def both(keys):
        return np.sort(keys), np.argsort(keys, stable=True)

    compiled = program(both, TALL, symbolic=True, backend="llvm")
    for x in (random((length,)) for length in (0, 1, 50, 211, 4096)):
        # The third row has a wide range, and differs only in its last bits.
        keys = np.array([x, np.resize(AWKWARD, len(x)), 1 + x * 1e-14 + (x > 2), np.ones_like(x)])
        assert_close(compiled(keys), both(keys))


@pytest.mark.parametrize(("dtype", "size"), [(bool, 65), (np.int8, 65), (np.uint64, 65), (np.float16, 30)])
def test_the_expansion_of_a_sort(dtype, size):
    x = np.random.default_rng(0).integers(0, 256, size * np.dtype(dtype).itemsize, np.uint8)
    x = x > 99 if dtype is bool else x.view(dtype)
    module = run_passes(tfc.trace(np.argsort, [x]), ["expand"])
    np.testing.assert_array_equal(tfc.compile(module, "numpy")(x), np.argsort(x, stable=True))


def test_gradients_of_transforms_and_sorts():
    def function(x):
        return np.sum(np.fft.irfft(np.fft.rfft(np.sort(x), 8) ** 2, 5) * np.arange(5)) + abs(np.fft.fft(x)[1])

    x = random((6,))
    estimates = [(function(x + step) - function(x - step)) / 2e-6 for step in 1e-6 * np.eye(6)]
    np.testing.assert_allclose(tfc.grad(function)(x), estimates, rtol=1e-6)


def scipy_calls(library, a, b):
    return (
        library.solve_triangular(a, b, "T", True, True),
        library.cho_solve(library.cho_factor(a), b),
        library.cholesky(a),
        library.lu_solve(library.lu_factor(a * np.arange(1, 6) * (1 + 1j)), b, 2),
        library.expm(-a),
    )


def test_tfc_linalg_against_scipy():
    b = random((5,))
    assert_close(scipy_calls(tfc.linalg, DEFINITE, b), scipy_calls(scipy.linalg, DEFINITE, b))


@pytest.mark.parametrize("name", ["cholesky", "det", "eigvalsh", "inv", "norm", "qr"])
def test_counterparts(name):
    function = getattr(scipy.linalg, name)
    assert_close(run(counterpart(function), DEFINITE / 9), function(DEFINITE / 9))


def test_script_calls_the_counterparts():
    def function(a, b):
        solved = scipy.linalg.cho_solve(scipy.linalg.cho_factor(a), scipy.linalg.solve_triangular(a, b, lower=True))
        return scipy.fft.fft(solved) * np.fft.fftfreq(len(b))

    arguments = DEFINITE[:2, :2], SQUARE[0, :2]
    assert_close(tfc.script(function, backend="numpy")(*arguments), function(*arguments))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: scipy.linalg.solve_triangular(a, a), "solve_triangular cannot be traced; use tfc.linalg.solve_tri"),
        (lambda a: scipy.linalg.eigh(a), "scipy.linalg.eigh cannot be traced; use np.linalg.eigh"),
        (lambda a: scipy.linalg.expm(a), "use tfc.linalg.expm"),
        (lambda a: scipy.fft.rfft(a), "use np.fft.rfft"),
        (lambda a: scipy.linalg.schur(a), "scipy.linalg.schur cannot be traced"),
        (lambda a: np.linalg.inv(a[:2]), r"expected a square matrix or a stack of them, found f64\[2,5\]"),
        (lambda a: np.fft.rfft(a * 1j), "takes real numbers"),
    ],
)
def test_refusals_are_at_the_users_line(call, message):
    with pytest.raises(tfc.TraceError) as caught:
        tfc.trace(call, [SQUARE])
    # The whole error quotes the line, which holds the expected message too.
    assert re.search(message, caught.value.message)
    assert caught.value.location.file == __file__
