"""Hard matrices, and the backward errors of their factorisations."""

import numpy as np
import scipy.linalg

import tfc
from tfc.dialects.core import DType


def program(function, *arrays, symbolic=False, backend="numpy"):
    """The function, compiled for these arrays, or for any of their ranks."""
    shapes = (
        [f"N{at}_{axis}" if symbolic else size for axis, size in enumerate(x.shape)] for at, x in enumerate(arrays)
    )
    types = [f"{DType.of(x.dtype)}[{','.join(map(str, shape))}]".removesuffix("[]") for x, shape in zip(arrays, shapes)]
    return tfc.compile(tfc.trace(function, types), backend)


def run(function, *arrays, **options):
    return program(function, *arrays, **options)(*arrays)


def adjoint(x):
    return x.conj().swapaxes(-1, -2)


def random(shape, dtype=np.float64, seed=0):
    real, imag = np.random.default_rng(seed).normal(size=(2, *shape))
    return (real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)


def with_spectrum(values, height, width, dtype, hermitian=False):
    left, right = (
        scipy.linalg.qr(random((n, n), dtype, n + at))[0][:, : len(values)] for at, n in enumerate((height, width))
    )
    return (left * values @ adjoint(left if hermitian else right)).astype(dtype)


def hard_matrices(height, width, dtype=np.float64, hermitian=False):
    """Ill-conditioned, singular, with repeated values, already reduced, and near both ends of the exponent's range."""
    side, limits = min(height, width), np.finfo(dtype)
    steps = np.arange(side)
    spectra = [
        np.geomspace(1, limits.eps / 10, side),
        steps < side // 2,
        np.ones(side),
        1 + steps % 2 - 3 * (steps == 2),
    ]
    plain = with_spectrum(random((side,)), height, width, dtype, hermitian)
    row, column = np.ogrid[:height, :width]
    wilkinson = (abs(row - column) == 1) + (row == column) * abs(row - side // 2)
    structured = [0 * plain, np.eye(height, width), np.ones((height, width)), 1 / (1 + row + column), wilkinson]
    scaled = [plain, plain * float(limits.max) ** 0.8, plain * float(limits.tiny) ** 0.8]
    return np.array(
        [*(with_spectrum(s, height, width, dtype, hermitian) for s in spectra), *structured, *scaled], dtype
    )


def assert_small(error, reference, units=4):
    """Each matrix of errors is within so many roundings for each row or column, beside its reference."""
    allowed = units * max(*error.shape[-2:], 4) * np.finfo(error.dtype).eps * abs(reference).max((-2, -1), initial=0)
    found = abs(error).max((-2, -1), initial=0)
    assert (found <= allowed).all(), (found, allowed)


def assert_orthonormal(x):
    unit = np.eye(x.shape[-1], dtype=x.dtype)
    assert_small(adjoint(x) @ x - unit, unit)
