"""The factorisations' backward errors on hard matrices, their agreement with SciPy, and their derivatives."""

import itertools

import numpy as np
import pytest
import scipy.linalg
from support.factors import adjoint, assert_orthonormal, assert_small, hard_matrices, program, random, run
from support.transforms import check_batching, check_modes_agree

import tfc
from tfc.dialects import linalg

F32, F64, C128 = np.float32, np.float64, np.complex128
# Unrolled, and across the lanes. Larger ones cost more, and have tests of their own.
RECTANGLES = [(3, 2, C128), (5, 8, F32)]


def check_lu(a, packed, pivots):
    (height, width), side = a.shape[-2:], min(a.shape[-2:])
    swapped = a.copy()
    for matrix, swaps in zip(swapped, pivots):
        for row, other in enumerate(swaps):
            matrix[[row, other]] = matrix[[other, row]]
    lower = np.tril(packed[..., :side], -1) + np.eye(height, side, dtype=a.dtype)
    assert abs(lower).max(initial=0) <= 1.5 and width == packed.shape[-1]
    assert_small(lower @ np.triu(packed[:, :side]) - swapped, a)


def check_qr(a, q, r):
    assert_orthonormal(q)
    assert_small(q @ r - a, a)
    assert not np.tril(r, -1).any()


def check_eigh(a, values, vectors):
    assert_orthonormal(vectors)
    assert_small(a @ vectors - vectors * values[:, None], values[:, None])
    assert_small((values - [*map(scipy.linalg.eigvalsh, a)])[:, None], values[:, None])
    assert (np.diff(values) >= 0).all()


def check_svd(a, lefts, values, rights):
    side = values.shape[-1]
    assert_orthonormal(lefts)
    assert_orthonormal(adjoint(rights))
    assert_small(lefts[..., :side] * values[:, None] @ rights[:, :side] - a, values[:, None])
    assert_small((values - [*map(scipy.linalg.svdvals, a)])[:, None], values[:, None])
    assert (np.diff(values) <= 0).all() and (values >= 0).all()


@pytest.mark.parametrize(("height", "width", "dtype"), RECTANGLES)
def test_lu_and_qr(height, width, dtype):
    a = hard_matrices(height, width, dtype)
    check_lu(a, *run(tfc.linalg.lu_factor, a))
    check_qr(a, *run(lambda a: np.linalg.qr(a, "complete"), a))
    plain, tolerance = random((height, width), dtype), 1000 * np.finfo(dtype).eps
    found = run(lambda a: (*tfc.linalg.lu_factor(a), *np.linalg.qr(a)), plain)
    for got, wanted in zip(found, (*scipy.linalg.lu_factor(plain), *np.linalg.qr(plain))):
        np.testing.assert_allclose(got, wanted, atol=tolerance)


@pytest.mark.parametrize(("size", "dtype"), [(3, F32), (6, C128), (33, F64)])
def test_solves_and_cholesky(size, dtype):
    a, b = hard_matrices(size, size, dtype)[[0, 2, 3, 9]], random((4, size, 2), dtype)
    a += np.finfo(dtype).eps * 16 * np.eye(size, dtype=dtype)
    x = run(np.linalg.solve, a, b)
    assert_small(a @ x - b, abs(a) @ abs(x))
    for lower, trans in [(True, "N"), (True, "C")]:
        x = run(lambda a, b: tfc.linalg.solve_triangular(a, b, trans, lower), a, b)  # noqa: B023
        used = np.tril(a) if lower else np.triu(a)
        used = adjoint(used) if trans == "C" else used
        assert_small(used @ x - b, abs(used) @ abs(x))
    definite = hard_matrices(size, size, dtype, True)[[0, 1, 2, 6]] + 16 * size * np.finfo(dtype).eps * np.eye(
        size, dtype=dtype
    )
    factor = run(np.linalg.cholesky, np.where(np.tri(size, dtype=bool), definite, np.nan))
    assert_small(factor @ adjoint(factor) - definite, definite)
    assert not np.triu(factor, 1).any()


@pytest.mark.parametrize(("size", "dtype"), [(1, F64), (5, C128), (8, F32)])
def test_eigh(size, dtype):
    a = hard_matrices(size, size, dtype, hermitian=True)
    check_eigh(a, *run(np.linalg.eigh, np.tril(a)))


@pytest.mark.parametrize(("height", "width", "dtype"), RECTANGLES)
def test_svd(height, width, dtype):
    a = hard_matrices(height, width, dtype)
    check_svd(a, *run(np.linalg.svd, a))


def test_blocked_qr_and_merged_eigh():
    a = hard_matrices(35, 34)[:1]
    check_qr(a, *run(np.linalg.qr, a))
    a = hard_matrices(17, 17, np.complex64, hermitian=True)[[0, 1, 3, 8]]
    check_eigh(a, *run(np.linalg.eigh, a))


def test_one_native_program_serves_every_size():
    def factorise(a):
        return tuple(np.linalg.svd(a, full_matrices=False))

    compiled = program(factorise, np.ones((1, 1, 1)), symbolic=True, backend="llvm")
    for height, width in [(1, 1), (2, 3), (8, 8), (21, 21), (64, 64), (40, 97)]:
        a = hard_matrices(height, width)
        check_svd(a, *compiled(a))
    assert [x.shape for x in compiled(np.ones((2, 3, 0)))] == [(2, 3, 0), (2, 0), (2, 0, 0)]
    assert all(np.isnan(x).all() for x in compiled(np.full((1, 3, 3), np.inf)))
    # Jacobi's method, for a known size, gives the vectors the same signs, although their elements tie in magnitude.
    a = scipy.linalg.toeplitz([2.0, -1, 0, 0.25])[None]
    np.testing.assert_allclose(compiled(a)[0], run(factorise, a)[0], atol=1e-13)


def test_failures():
    with pytest.raises(tfc.RunError, match="singular"):
        run(np.linalg.inv, np.array([[1.0, 2], [2, 4]]))
    pair = np.array([np.eye(5), np.ones((5, 5))])
    with pytest.raises(tfc.RunError, match="not positive definite"):
        run(np.linalg.cholesky, pair)
    np.testing.assert_array_equal(tfc.linalg.cholesky(pair), [np.eye(5), np.triu(np.full((5, 5), np.nan))])


def assert_slopes(function, a, orders=1):
    """Holds each derivative against finite differences of the one below, along a random direction."""

    def scalar(x):
        results = function(x)
        parts = results if isinstance(results, tuple) else [results]
        return sum(np.sum(np.sin(np.real(y * random(y.shape, y.dtype, 1)))) for y in parts if y.dtype.kind in "fc")

    direction = random(a.shape, a.dtype, 2)
    values = [scalar]
    for _ in range(orders):
        values.append(lambda x, below=values[-1]: np.real(np.sum(tfc.grad(below)(x) * direction)))
    for below, above in itertools.pairwise(program(value, a) for value in values):
        estimate = (below(a + 1e-6 * direction) - below(a - 1e-6 * direction)) / 2e-6
        np.testing.assert_allclose(above(a), estimate, rtol=2e-5, atol=1e-7, equal_nan=False)


def definite(a):
    return a + 9 * np.eye(a.shape[0])


DERIVATIVES = {
    "slogdet": (lambda a: tuple(np.linalg.slogdet(a)), (3, 3)),
    "triangular": (lambda a: tfc.linalg.solve_triangular(a, a[0], "T", unit_diagonal=True), (3, 3)),
    "cholesky": (lambda a: np.linalg.cholesky(definite(a)), (3, 3)),
    "tall lu": (tfc.linalg.lu_factor, (3, 2)),
    "complete qr": (lambda a: tuple(np.linalg.qr(a, "complete")), (4, 2)),
    "wide qr": (lambda a: tuple(np.linalg.qr(a)), (2, 3)),
    "eigh": (lambda a: tuple(np.linalg.eigh(a)), (3, 3)),
    "tall svd": (lambda a: tuple(np.linalg.svd(a, full_matrices=False)), (3, 2)),
    "lstsq": (lambda a: np.linalg.lstsq(a[:, :2], a[:, 2])[0], (4, 3)),
    "expm": (lambda a: tfc.linalg.expm(3 * a) / 20, (2, 2)),
}


@pytest.mark.parametrize("name", DERIVATIVES)
def test_derivatives(name):
    function, shape = DERIVATIVES[name]
    assert_slopes(function, random(shape), orders=2 if name in ("cholesky", "eigh") else 1)


@pytest.mark.parametrize("name", ["cholesky", "eigh"])
def test_complex_derivatives(name):
    function, shape = DERIVATIVES[name]
    assert_slopes(function, random(shape, C128))


def test_derivatives_at_singular_and_repeated_values():
    gradient = run(tfc.grad(np.linalg.det), np.array([[0.0, 1], [0, 3]]))
    np.testing.assert_array_equal(gradient, [[3, 0], [-1, 0]])
    singular = np.array(
        [np.zeros((3, 3)), np.ones((3, 3)), np.arange(1.0, 10).reshape(3, 3), np.eye(3, k=1), np.eye(3)]
    )
    assert_slopes(np.linalg.det, singular, orders=2)
    assert_slopes(np.linalg.pinv, np.eye(3, 2))
    assert_slopes(lambda a: np.linalg.eigh(a)[1][:, -1], np.diag([0.0, 0, 1]))


@pytest.mark.parametrize(
    ("pivots", "cofactors"),
    [
        (F32([1e-25, 1e-25]), [1e-25, 1e-25]),
        (F64([[1e200, 1e200], [1e-320, 1]]), [[1e200, 1e200], [1, 1e-320]]),
        (C128([1e200j, 1e200]), [1e200, 1e200j]),
        (
            F64([[1e200, 1e200, 1e-200, 1e-200], [1e200, 1e200, 1e-200, 0]]),
            [[1e-200, 1e-200, 1e200, 1e200], [0, 0, 0, 1e200]],
        ),
        (np.repeat(F32([2**30, 2**-30]), 17), np.repeat([2**-30, 2**30], 17)),
    ],
)
def test_determinants_and_cofactors_near_the_ends_of_the_range(pivots, cofactors):
    unit = np.eye(pivots.shape[-1], dtype=pivots.dtype)
    a, tolerance = pivots[..., None] * unit, 4 * np.finfo(pivots.dtype).eps
    total, gradient = run(tfc.value_and_grad(lambda a: np.linalg.det(a).sum(), holomorphic=a.dtype == C128), a)
    np.testing.assert_allclose(gradient, np.array(cofactors)[..., None] * unit, tolerance)
    if len(unit) > 2:
        np.testing.assert_allclose(total, 1, tolerance)


def second_slope(function, outer, inner):
    """Along one direction twice, in these two modes."""

    def along(below, mode):
        if mode == "forward":
            return lambda x: tfc.jvp(below, (x,), (random(x.shape, seed=2),))[1]
        return lambda x: np.sum(tfc.grad(below)(x) * random(x.shape, seed=2))

    return along(along(function, inner), outer)


MODES = list(itertools.product(["forward", "reverse"], repeat=2))
TURN = scipy.linalg.qr(random((3, 3)))[0]
SIMPLE = {
    "value": (lambda x: np.log(np.linalg.eigvalsh(x + x.T)[-1]), np.diag([2.0, 1, 1]), MODES),
    "complex vector": (lambda x: np.linalg.eigh(x + 1j * x.T)[1][1, -1].imag, np.diag([2.0, 1, 1]), MODES[1:2]),
    "norm": (lambda x: np.linalg.norm(x, 2), np.diag([2.0, 1, 1]), MODES[1:2]),
    "vector": (lambda x: np.linalg.eigh(x)[1][0, -1], TURN * [2, 1, 1] @ TURN.T, MODES[1::2]),
    "singular vector": (
        lambda x: np.linalg.svd(x + 1j * x * x, False)[0][1, 0].real,
        np.eye(3, 2) * [2, 0],
        MODES[1:2],
    ),
}


@pytest.mark.parametrize("name", SIMPLE)
def test_a_simple_value_has_second_derivatives_beside_repeated_ones(name):
    function, a, modes = SIMPLE[name]
    value, step = program(function, a), 1e-4 * random(a.shape, seed=2)
    estimate = (value(a + step) - 2 * value(a) + value(a - step)) / 1e-8
    for mode in modes:
        np.testing.assert_allclose(run(second_slope(function, *mode), a), estimate, rtol=1e-5)


@pytest.mark.parametrize("mode", MODES)
def test_a_second_derivative_that_uses_repeated_values_is_nan(mode):
    """The cotangent of the values is zero here, and rounding parts those of the second matrix."""
    penalty = second_slope(lambda x: np.sum((np.linalg.eigvalsh(x) - 1) ** 2), *mode)
    compiled = program(penalty, np.eye(2))
    assert np.isnan([compiled(np.eye(2)), compiled(np.diag([1, 1 + 2**-52]))]).all()


def test_batching_and_both_modes():
    def body(a, b):
        packed, _, _ = linalg.lu(a)
        return linalg.solve(a, b) * linalg.det(a) + packed @ linalg.qr(b)[0]

    arguments = [random((2, 2)), random((2, 2), seed=1)]
    check_batching(body, ["f64[2,2]"] * 2, arguments)
    check_modes_agree(body, ["f64[2,2]"] * 2, arguments)
